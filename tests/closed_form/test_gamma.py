import numpy as np
from numpy.testing import assert_allclose
from scipy import integrate, stats

from bayestwin.closed_form.gamma import GammaPosterior, log_normaliser
from bayestwin.layout import Layout, Parameter

SHAPE, RATE = np.array([3.1, 1.0, 0.4]), np.array([1.9, 0.3, 2.6])
POSTERIOR = GammaPosterior(
    layout=Layout((Parameter("rate", {"column": ("a", "b", "c")}),)), shape=SHAPE, rate=RATE
)


def test_density_draws_and_scores_are_scipys():
    reference = stats.gamma(SHAPE, scale=1 / RATE)
    draws = POSTERIOR.sample(5000, seed=1)
    assert stats.kstest(reference.cdf(draws), "uniform").pvalue.min() > 1e-4
    assert_allclose(POSTERIOR.logpdf(draws), reference.logpdf(draws).sum(axis=1), atol=1e-10)
    assert_allclose(POSTERIOR.normal_scores(draws), stats.norm.ppf(reference.cdf(draws)), atol=1e-8)


def test_the_mode_is_inside_on_the_boundary_or_absent():
    grid = np.linspace(0, 5, 50_001)
    peak = grid[stats.gamma(3.1, scale=1 / 1.9).pdf(grid).argmax()]
    assert_allclose(POSTERIOR.mode(), [peak, 0, np.nan], atol=1e-4)
    absent, boundary = POSTERIOR.notes
    assert "no mode for 'rate[c]'" in absent
    assert "'rate[b]' is on the boundary" in boundary


def test_the_normaliser_is_the_integral():
    area, _ = integrate.quad(lambda x: x**2.1 * np.exp(-1.9 * x), 0, np.inf)
    assert_allclose(log_normaliser(3.1, 1.9), np.log(area), rtol=1e-8)
