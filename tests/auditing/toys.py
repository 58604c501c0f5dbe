"""Small exact posteriors built on SciPy, and chains with known autocorrelation."""

import numpy as np
from scipy import signal, special, stats

from bayestwin import marginals
from bayestwin.closed_form.dirichlet import DirichletPosterior
from bayestwin.layout import Layout, Parameter
from bayestwin.posterior import Density, Posterior


def vector(name, size):
    return Layout((Parameter(name, {"item": tuple(f"i{at}" for at in range(size))}),))


def autoregressive(rng, shape, correlation):
    """Stationary standard normal chains of shape (chain, draw, component)."""
    noise = rng.standard_normal(shape)
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise, axis=1)


def dirichlet(*simplexes):
    cells = np.concatenate(simplexes).astype(float)
    sizes = np.array([len(each) for each in simplexes])
    return DirichletPosterior(layout=vector("p", len(cells)), concentration=cells, sizes=sizes)


class Correlated(Posterior):
    """Normal components with one correlation between every pair."""

    def __init__(self, size, correlation=0.6, mean=3.0, sd=2.0):
        self.layout, self.mean, self.sd = vector("x", size), np.full(size, mean), sd
        self.covariance = sd**2 * (correlation + (1 - correlation) * np.eye(size))
        self.root = np.linalg.cholesky(self.covariance)

    @property
    def marginals(self):
        return marginals.Normal(self.mean, self.sd)

    def mode(self):
        return self.mean.copy()

    def colour(self, scores):
        return self.mean + scores @ self.root.T

    def _logpdf(self, points):
        return stats.multivariate_normal(self.mean, self.covariance).logpdf(points)

    def _sample(self, shape, rng):
        return self.colour(rng.standard_normal((*shape, len(self.mean))))

    def _normal_scores(self, points):
        return (points - self.mean) @ np.linalg.inv(self.root).T


class Unnormalised(Density):
    """The same distribution, with only its mode and density on offer."""

    def __init__(self, size):
        self._full = Correlated(size)
        self.layout = self._full.layout

    def _logpdf(self, points):
        return self._full.logpdf(points) + 12.5

    def mode(self):
        return self._full.mode()

    def spread(self):
        return self._full.spread()

    def probes(self, size, seed=None):
        return self._full.probes(size, seed)


class _Frozen(marginals.Marginals):
    def __init__(self, distribution):
        self.distribution = distribution

    def __len__(self):
        return 1

    def take(self, indices):
        return self

    def mean(self):
        return np.array([self.distribution.mean()])

    def sd(self):
        return np.array([self.distribution.standard_deviation()])

    def logpdf(self, x):
        return self.distribution.logpdf(x)

    def cdf(self, x):
        if isinstance(self.distribution, stats.Binomial):
            x = np.floor(x)  # SciPy interpolates between whole numbers
        return self.distribution.cdf(x)

    def quantile(self, probability):
        return self.distribution.icdf(probability)


class Scalar(Posterior):
    """One parameter ``x`` with any of SciPy's random variables as its distribution."""

    layout = Layout((Parameter("x"),))

    def __init__(self, distribution):
        self.distribution = distribution

    @property
    def marginals(self):
        return _Frozen(self.distribution)

    def mode(self):
        return np.array([self.distribution.mode()])

    def _logpdf(self, points):
        return self.distribution.logpdf(points[..., 0])

    def _sample(self, shape, rng):
        return self.distribution.sample((*shape, 1), rng=rng).astype(float)

    def _normal_scores(self, points):
        return special.ndtri(self.distribution.cdf(points))


def two_modes(weight):
    modes = [stats.Normal(mu=-6, sigma=1), stats.Normal(mu=6, sigma=0.5)]
    return Scalar(stats.Mixture(modes, weights=[weight, 1 - weight]))


def found(result):
    """The (parameter, property) of each finding."""
    return [(finding.parameter, finding.property) for finding in result.findings]
