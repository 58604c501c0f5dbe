"""Mixtures on a few of a lattice's nodes, against SciPy's own quadrature and root finder."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate as adaptive
from scipy import optimize, stats

from bayestwin.integration import find_modes, quadrature
from bayestwin.integration.importance import importance_sample
from bayestwin.integration.many_mixtures import many_mixtures
from bayestwin.integration.nodes import without_field
from bayestwin.marginals import Mixture, Normal
from tests.integration.toys import Toy

COUNT = 6000


@pytest.fixture(scope="module")
def rule():
    def log_density(x):
        return -(x**2).sum(axis=1) / 2

    modes = find_modes(log_density, np.ones(2))
    return quadrature(without_field(log_density), modes, values=lambda x: x)


def unlike(odd):
    """Quantities N(x / 10, 1), but for some whose sd follows the other scalar."""

    def given(entries, points):
        logs = points[:, 1:] * np.isin(entries, odd) / 2
        return points[:, :1] / 10 + 0 * logs, np.exp(2 * logs)

    return given


def odd_cdf(value):
    def part(y):
        return stats.norm.pdf(y) * stats.norm.cdf(value / np.sqrt(0.01 + np.exp(y)))

    return adaptive.quad(part, -12, 12)[0]


# Every 500th quantity is probed, so these are not. The second lot need sets of their own.
@pytest.mark.parametrize("odd", [[7], np.arange(1, COUNT, 5)], ids=["one", "many"])
def test_quantities_unlike_the_probed_ones_are_right(rule, odd):
    many, plain = many_mixtures(rule, unlike(odd), COUNT), np.sqrt(1.01)
    is_odd = np.isin(np.arange(COUNT), odd)
    assert_allclose(many.sd(), np.where(is_odd, np.sqrt(0.01 + np.exp(0.5)), plain), rtol=2e-5)
    expected = np.where(is_odd, odd_cdf(-1.3), stats.norm.cdf(-1.3 / plain))
    assert_allclose(many.cdf(-1.3), expected, atol=1e-5)
    upper = optimize.brentq(lambda value: odd_cdf(value) - 0.975, 0, 9)
    assert_allclose(many.quantile(0.975), np.where(is_odd, upper, 1.959964 * plain), atol=5e-5)


def test_a_far_tail_takes_only_a_part_of_a_large_importance_sample():
    toy = Toy(lambda x: (1.5 * x - np.exp(x)).sum(axis=1), np.ones(5), np.exp)
    nodes, sizes = importance_sample(toy, tolerance=0.002), []

    def given(entries, points):
        sizes.append(len(points))
        variances = np.exp(points[:, :1]) + 0 * entries
        return 0 * variances, variances

    def below(variance):
        return stats.gamma.pdf(variance, 1.5) * stats.norm.cdf(-7 / variance**0.5)

    expected = stats.norm.ppf(adaptive.quad(below, 0, 60)[0])
    assert expected < -3.5
    assert_allclose(many_mixtures(nodes, given, 3).normal_scores(-7.0), expected, atol=0.1)
    assert max(sizes) < len(nodes.weights) / 4


def test_quantiles_of_mixtures_near_and_far_from_normal():
    weights = np.array([0.3, 0.7])
    means = np.array([[0.0, 0.0, -20.0, 0.0], [1e-3, 0.5, 20.0, 0.0]])
    sds = np.array([[1.0, 1.2, 1.0, 1e-4], [1.0, 1.0, 0.1, 5.0]])
    mean = weights @ means
    moments = mean, np.sqrt(weights @ ((means - mean) ** 2 + sds**2))
    levels = np.array([[1e-9], [0.025], [0.31], [0.5], [0.975]])
    mixture = Mixture(weights, Normal, (means, sds), moments)
    reached = weights @ stats.norm.cdf(mixture.quantile(levels)[:, None], means, sds)
    assert_allclose(reached, levels + np.zeros(4), rtol=1e-7)
    assert mixture.quantile([[0], [1]]).tolist() == [[-np.inf] * 4, [np.inf] * 4]
