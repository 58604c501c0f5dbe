"""Posteriors that mislead an integrator, each as a PyMC model and as a SciPy density on a grid.

A function returns the model, the grid's axes by row of the summary, and the log density on them.
"""

import numpy as np
import pymc as pm
from scipy import special, stats


def _middles(low, high, count=1500):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def two_modes():
    """The sign is known only from the prior, which gives one mode a sixth of the mass."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 0.3, 1) ** 2, 0.8, observed=7.0)

    def density(x):
        return stats.norm.logpdf(x, 0.3) + stats.norm.logpdf(7, x**2, 0.8)

    return model, {"x": _middles(-5, 5, 20_000)}, density


def far_modes():
    """Two narrow modes, 400 of their sds apart."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 5, 20) ** 2, 4, observed=400.0)

    def density(x):
        return stats.norm.logpdf(x, 5, 20) + stats.norm.logpdf(400, x**2, 4)

    return model, {"x": _middles(-22, 22, 20_000)}, density


def label_switching():
    rng = np.random.default_rng(0)
    y = np.append(rng.normal(-1.5, 1, 12), rng.normal(1.5, 1, 8))
    with pm.Model() as model:
        pm.NormalMixture("y", [0.5, 0.5], pm.Normal("mu", 0, 3, shape=2), 1, observed=y)

    def density(first, second):
        rows = sum(np.logaddexp(*(stats.norm.logpdf(v, mu) for mu in (first, second))) for v in y)
        priors = stats.norm.logpdf(first, 0, 3) + stats.norm.logpdf(second, 0, 3)
        return priors + rows + len(y) * np.log(0.5)

    return model, {"mu[0]": _middles(-18, 18, 900), "mu[1]": _middles(-18, 18, 900)}, density


def product():
    """The data know only the product of two coefficients: the mass lies along two hyperbolas."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 0.5, 2) * pm.Normal("b", 0, 2), 0.5, observed=[2.8, 3.3])

    def density(a, b):
        rows = stats.norm.logpdf(2.8, a * b, 0.5) + stats.norm.logpdf(3.3, a * b, 0.5)
        return stats.norm.logpdf(a, 0.5, 2) + stats.norm.logpdf(b, 0, 2) + rows

    return model, {"a": _middles(-14, 14), "b": _middles(-14, 14)}, density


def heavy_tails():
    """Cauchy rows in two clumps. The posterior has two humps, and tails that fall as a power."""
    y = np.array([-4.0, -3.0, 3.5, 5.0])
    with pm.Model() as model:
        pm.Cauchy("y", pm.Cauchy("centre", 0, 10), 1, observed=y)

    def density(centre):
        return stats.cauchy.logpdf(centre, 0, 10) + sum(stats.cauchy.logpdf(v, centre) for v in y)

    return model, {"centre": _middles(-500, 500, 100_000)}, density


def boundary():
    """No success in 30 trials, and no excess variance: both modes are at zero."""
    with pm.Model() as model:
        pm.Binomial("k", 30, pm.Uniform("p"), observed=0)
        pm.Normal("y", 0, pm.math.sqrt(1 + pm.Exponential("excess", 1)), observed=[0.3, -0.5, 0.1])

    def density(p, excess):
        rows = sum(stats.norm.logpdf(v, 0, np.sqrt(1 + excess)) for v in (0.3, -0.5, 0.1))
        return 30 * np.log1p(-p) - excess + rows

    return model, {"p": _gauss(0, 1), "excess": _gauss(0, 40)}, density


def kink():
    """A Laplace prior, whose kink lies in the bulk of the posterior."""
    with pm.Model() as model:
        pm.Normal("y", pm.Laplace("x", 0, 0.5), 1, observed=1.2)

    def density(x):
        return stats.laplace.logpdf(x, 0, 0.5) + stats.norm.logpdf(1.2, x)

    return model, {"x": _middles(-10, 10, 200_000)}, density


def distant_kink():
    """A line that bends only where probes near the initial point do not reach."""
    with pm.Model() as model:
        pm.Normal("y", pm.math.minimum(pm.Normal("x", 0, 100), 52), 3, observed=50.0)

    def density(x):
        return stats.norm.logpdf(x, 0, 100) + stats.norm.logpdf(50, np.minimum(x, 52), 3)

    return model, {"x": _middles(0, 800, 200_000)}, density


def banana():
    with pm.Model() as model:
        x = pm.Normal("x", 0, 1)
        pm.StudentT("y", nu=8, mu=pm.Normal("z", 0, 3) - x**2, sigma=0.4, observed=0.5)

    def density(x, z):
        row = stats.t.logpdf(0.5, 8, z - x**2, 0.4)
        return stats.norm.logpdf(x) + stats.norm.logpdf(z, 0, 3) + row

    return model, {"x": _middles(-7, 7), "z": _middles(-20, 25)}, density


def _gauss(low, high):
    """Return Gauss-Legendre nodes and weights, for a density that is high at an end."""
    nodes, weights = special.roots_legendre(400)
    return low + (high - low) * (nodes + 1) / 2, weights * (high - low) / 2


MODELS = [
    two_modes,
    far_modes,
    label_switching,
    product,
    heavy_tails,
    boundary,
    kink,
    distant_kink,
    banana,
]


def brute_force(axes, density):
    """Return the log evidence, and each axis's mean and sd."""
    rules = [
        each if isinstance(each, tuple) else (each, np.gradient(each)) for each in axes.values()
    ]
    nodes, widths = (np.meshgrid(*each, indexing="ij") for each in zip(*rules, strict=True))
    logs = density(*nodes) + np.log(widths).sum(axis=0)
    weights, moments = special.softmax(logs), {}
    for label, values in zip(axes, nodes, strict=True):
        mean = (weights * values).sum()
        moments[label] = mean, np.sqrt((weights * (values - mean) ** 2).sum())
    return special.logsumexp(logs), moments


def gap(twin, axes, density):
    """Return the twin's greatest error in a mean or an sd, in sds, or in the log evidence."""
    log_evidence, moments = brute_force(axes, density)
    gaps = [twin.log_evidence - log_evidence]
    for label, (mean, sd) in moments.items():
        marginal = twin.marginal(label)
        gaps += [(marginal.mean() - mean) / sd, marginal.sd() / sd - 1]
    return np.abs(gaps).max()
