from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bayestwin.closed_form.known_mode import KnownMode
from bayestwin.integration.panels import Quadrature
from bayestwin.layout import Layout, Parameter

CHANCES = np.array([[1e-5], [0.025], [0.4], [0.975]])


@dataclass(frozen=True, kw_only=True, eq=False)
class Given(KnownMode):
    function: object

    def _logpdf(self, points):
        return self.function(*np.moveaxis(points, -1, 0)) + 7.0


def integrate(function, peak, root, kinked=()):
    layout = Layout(tuple(Parameter(name) for name in "ab"[: len(peak)]))
    density = Given(
        layout=layout, peak=np.array(peak), curvature_root=np.array(root), function=function
    )
    return Quadrature(density, kinked=kinked)


def assert_marginals(posterior, expected):
    ours = posterior.marginals
    ends = np.hstack([each.ppf(CHANCES) for each in expected])
    sd = np.array([each.std() for each in expected])
    assert_allclose(posterior.log_integral, 7, atol=1e-8)
    assert_allclose((ours.mean() - [each.mean() for each in expected]) / sd, 0, atol=1e-8)
    assert_allclose(ours.sd(), sd, rtol=1e-8)
    assert_allclose((ours.quantile(CHANCES) - ends) / sd, 0, atol=1e-5)
    assert_allclose(ours.cdf(ends) - CHANCES, 0, atol=1e-9)
    heights = np.hstack([each.logpdf(each.ppf(CHANCES)) for each in expected])
    assert_allclose(ours.logpdf(ends), heights, atol=1e-4)


@pytest.mark.parametrize("sharpness", [1e-3, 1, 1e3])
def test_a_lopsided_kink_from_any_guess_at_its_scale(sharpness):
    expected = stats.laplace_asymmetric(30)
    posterior = integrate(expected.logpdf, [0.0], [[sharpness]], kinked=("a",))
    assert_marginals(posterior, [expected])
    assert posterior.marginals.cdf([[-np.inf], [np.inf]])[:, 0] == pytest.approx([0, 1], abs=1e-12)
    assert posterior.marginals.logpdf(1e6) == -np.inf


def test_a_narrow_ridge_far_from_zero(rng):
    def function(a, b):
        return stats.norm.logpdf(b, 3, 2) + stats.norm.logpdf(a, -1e4 * b, 0.5)

    posterior = integrate(function, [-3e4, 3.0], [[2.0, 2e4], [0, 0.5]])
    assert_marginals(posterior, [stats.norm(-3e4, np.hypot(2e4, 0.5)), stats.norm(3, 2)])
    scores = rng.normal(size=(5, 7, 2))
    b = 3 + 2 * scores[..., 1]
    points = np.stack([0.5 * scores[..., 0] - 1e4 * b, b], axis=-1)
    assert_allclose(posterior.normal_scores(points), scores, atol=1e-6)


def test_draws_of_a_skewed_dependent_pair():
    """b is the log of a gamma variate, and a is b plus logistic noise."""
    last = stats.loggamma(1.7)

    def function(a, b):
        return last.logpdf(b) + stats.logistic.logpdf(a - b)

    posterior = integrate(function, [np.log(1.7)] * 2, [[0.7, -0.7], [0, 1.3]])
    assert_allclose(posterior.marginals.sd() ** 2, last.var() + np.array([np.pi**2 / 3, 0]))
    a, b = posterior.sample(3000, seed=1).T
    assert stats.kstest(b, last.cdf).pvalue > 1e-3
    assert stats.kstest(a - b, special.expit).pvalue > 1e-3
    assert_allclose(posterior.logpdf({"a": a, "b": b}), function(a, b), atol=1e-8)
