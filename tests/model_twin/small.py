"""Small random-intercept models, with their posteriors from a dense grid in plain NumPy."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from scipy import special, stats

ENDS = np.array([0.025, 0.975])
KINDS = ["ordinary", "few groups", "empty groups", "separated", "large sd", "no variation"]
_SCALE = 2.5  # of the priors on the intercept and on the sd


@dataclass(frozen=True)
class Groups:
    """Counts with the linear predictor ``a + s * z``: of so many trials each, or else Poisson."""

    counts: np.ndarray
    trials: int | None

    @classmethod
    def simulate(cls, kind, rng):
        size = rng.integers(3, 5) if kind == "few groups" else rng.integers(5, 13)
        trials = rng.choice([2, 5, 20, 50]) if kind == "separated" or rng.random() < 0.6 else None
        sd = {"large sd": 3.0 if trials else 2.0, "no variation": 0.0, "separated": 50.0}.get(
            kind, 0.8
        )
        eta = rng.normal(-3 if kind == "empty groups" else rng.normal(0.5), sd, size)
        counts = (
            rng.binomial(trials, special.expit(eta))
            if trials
            else rng.poisson(np.exp(np.minimum(eta, 4)))
        )
        return cls(counts, trials)

    def model(self, centred):
        with pm.Model() as model:
            a, s = pm.Normal("a", 0, _SCALE), pm.HalfNormal("s", _SCALE)
            if centred:
                eta = pm.Normal("eta", a, s, shape=len(self.counts))
            else:
                eta = pm.Deterministic("eta", a + s * pm.Normal("z", shape=len(self.counts)))
            if self.trials:
                pm.Binomial("y", self.trials, logit_p=eta, observed=self.counts)
            else:
                pm.Poisson("y", pm.math.exp(eta), observed=self.counts)
        return model

    def _likelihoods(self, eta):
        if self.trials:
            return stats.binom.pmf(self.counts[:, None], self.trials, special.expit(eta))
        return stats.poisson.pmf(self.counts[:, None], np.exp(np.minimum(eta, 50)))

    def truth(self, step=0.02):
        """Return the mean, sd and interval of ``a``, ``s`` and each ``eta``, and the log evidence.

        At each s, a group's likelihood is convolved with the normal on a grid of the predictor.
        """
        size = int(2 ** np.ceil(np.log2(160 / step)))
        eta = (np.arange(size) - size // 2) * step
        edges = 14 * np.linspace(0, 1, int(8 / step) + 1) ** 2
        s, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        likelihoods, prior = self._likelihoods(eta), stats.norm.pdf(eta, 0, _SCALE) * step
        spectra, frequencies = np.fft.rfft(likelihoods), 2 * np.pi * np.fft.rfftfreq(size, step)
        of_a, of_s, of_eta = np.zeros(size), np.zeros(len(s)), np.zeros(likelihoods.shape)
        for at, mass in enumerate(stats.halfnorm.pdf(s, scale=_SCALE) * widths):
            kernel = np.exp(-((frequencies * s[at]) ** 2) / 2)
            summed = np.maximum(np.fft.irfft(spectra * kernel), 1e-300)
            joint = mass * prior * summed.prod(axis=0)
            of_a, of_s[at] = of_a + joint, joint.sum()
            of_eta += likelihoods * np.fft.irfft(np.fft.rfft(joint / summed) * kernel).clip(0)
        cells = np.append(eta - step / 2, eta[-1] + step / 2)
        rows = {"a": _figures(cells, of_a), "s": _figures(edges, of_s)}
        rows |= {f"eta[{at}]": _figures(cells, masses) for at, masses in enumerate(of_eta)}
        return rows, np.log(of_s.sum())


EIGHT = Groups(np.array([11, 8, 13, 5, 12, 14, 6, 12]), 50)


def _figures(edges, masses):
    middles, masses = (edges[1:] + edges[:-1]) / 2, masses / masses.sum()
    mean, below = masses @ middles, np.append(0, masses.cumsum())
    return np.array([mean, np.sqrt(masses @ (middles - mean) ** 2), *np.interp(ENDS, below, edges)])


def true_error(twin, truth):
    """Return the greatest error of a mean, an sd, an interval's end or the log evidence."""
    (rows, log_evidence), gaps = truth, []
    for label, known in rows.items():
        found = twin.marginal(label)
        gaps.append(
            abs(np.array([found.mean(), found.sd(), *found.quantile(ENDS)]) - known) / known[1]
        )
    return max(np.max(gaps), abs(twin.log_evidence - log_evidence))
