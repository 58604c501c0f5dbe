"""Importance sampling, against distributions that SciPy knows."""

import numpy as np
import pytest
from scipy import special, stats

from bayestwin.integration import integrate
from tests.integration.toys import Toy, worst_gap

CASES = {
    "skewed": (lambda x: (1.5 * x - np.exp(x)).sum(axis=1), 12, np.exp, stats.gamma(1.5)),
    "heavy": (lambda x: -6.5 * np.log1p((x * x).sum(axis=1) / 8), 5, lambda x: x, stats.t(8)),
    "funnel": (
        lambda x: (
            -(x[:, 0] ** 2) / 2 - 2.5 * x[:, 0] - (x[:, 1:] ** 2).sum(1) / np.exp(x[:, 0]) / 2
        ),
        6,
        lambda x: x[:, :1],
        stats.norm(),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_error_covers_moments_and_intervals_and_the_draws_follow(name):
    log_density, size, values, known = CASES[name]
    posterior = integrate(Toy(log_density, np.ones(size), values))
    assert posterior.method == "importance sampling"
    assert worst_gap(posterior, known) < posterior.error <= 0.03
    assert stats.kstest(posterior.sample(4000, 0)[:, 0], known.cdf).pvalue > 1e-3


def test_a_moment_that_does_not_exist_is_nan_and_the_others_are_right():
    shapes = np.array([1.5, 3, 3, 5, 5])
    toy = Toy(lambda x: (-shapes * x - np.exp(-x)).sum(axis=1), np.ones(5), np.exp)
    posterior, known = integrate(toy), stats.invgamma(shapes[1:])
    assert np.isnan(posterior.marginals.sd()[0])
    assert posterior.marginals.sd()[1:] == pytest.approx(known.std(), rel=posterior.error)


def test_distant_modes_are_weighed():
    def log_density(x):
        return np.logaddexp(-(x * x).sum(axis=1) / 2, 3 - 2 * ((x - 30) ** 2).sum(axis=1))

    posterior = integrate(Toy(log_density, np.array([[0.0] * 5, [29.0] * 5])))
    share = special.expit(3 - 5 * np.log(2))
    assert posterior.marginals.cdf(15.0) == pytest.approx(np.full(5, 1 - share), abs=2e-3)
    assert stats.binomtest((posterior.sample(4000, 0)[:, 0] > 15).sum(), 4000, share).pvalue > 1e-3


def test_a_nearly_normal_density_is_evaluated_a_few_hundred_times():
    toy, counts = (
        Toy(lambda x: -(x * x).sum(axis=1) / 2 + 1e-4 * (x**3).sum(axis=1), np.ones(20)),
        [],
    )
    density = toy.log_density
    toy.log_density = lambda x: counts.append(len(x)) or density(x)
    posterior = integrate(toy)
    posterior.sample(4000, 0)
    assert sum(counts) < 600
    assert worst_gap(posterior, stats.norm()) < posterior.error
