import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayestwin import marginals

A, B = np.array([2.7, 9.1]), np.array([1.9, 0.6])
PAIRS = {
    "normal": (marginals.Normal(A, B), stats.norm(A, B)),
    "student": (marginals.StudentT(A, -B, B), stats.t(A, -B, B)),
    "gamma": (marginals.Gamma(A, B), stats.gamma(A, scale=1 / B)),
    "inverse gamma": (marginals.InverseGamma(A, B), stats.invgamma(A, scale=B)),
    "beta": (marginals.Beta(B, A), stats.beta(B, A)),
    "joined": (
        marginals.Joined([marginals.Normal(2.7, 1.9), marginals.StudentT(1e15, 9.1, 0.6)]),
        stats.norm(A, B),
    ),
}


@pytest.mark.parametrize(("ours", "theirs"), PAIRS.values(), ids=list(PAIRS))
def test_families_match_scipy(ours, theirs):
    probabilities = np.array([[1e-9], [0.3], [0.98]])
    x = np.vstack([theirs.ppf(probabilities), [[-1.5, -0.5]]])
    assert_allclose(ours.quantile(probabilities), x[:-1], rtol=1e-9)
    for method in ("logpdf", "cdf", "sf"):
        assert_allclose(getattr(ours, method)(x), getattr(theirs, method)(x), rtol=1e-9)
    assert_allclose([ours.mean(), ours.sd()], [theirs.mean(), theirs.std()])
    assert_allclose(ours.take([1]).mean(), theirs.mean()[1:])
    assert_allclose(ours.normal_scores(theirs.isf(1e-18)), stats.norm.isf(1e-18), rtol=1e-6)


def test_moments_that_do_not_exist_are_nan():
    for heavy in (marginals.StudentT([1, 2], 0, 1), marginals.InverseGamma([1, 2], 1)):
        assert np.isnan(heavy.mean()).tolist() == [True, False]
        assert np.isnan(heavy.sd()).all()


HARD_MIXTURES = {
    "far apart": (marginals.Normal, stats.norm, ([-20, 20.0], [1, 0.1])),
    "far from 0": (marginals.Normal, stats.norm, ([1e6, 1e6 + 30], [1, 3.0])),
    "no moments": (marginals.StudentT, stats.t, ([0.7, 1.5], [-3, 8.0], [0.2, 4.0])),
    "many decades": (
        marginals.InverseGamma,
        lambda shape, scale: stats.invgamma(shape, scale=scale),
        ([0.1, 3.0], [1e-30, 1e8]),
    ),
}


@pytest.mark.parametrize(("ours", "theirs", "fields"), HARD_MIXTURES.values(), ids=HARD_MIXTURES)
def test_a_mixtures_quantiles_have_their_probabilities(ours, theirs, fields):
    weights, fields = np.array([0.3, 0.7]), [np.c_[each] for each in fields]
    mixture, theirs = marginals.Mixture.of(weights, ours, fields), theirs(*fields)
    tails = np.array([1e-10, 0.025, 0.299, 0.31, 0.5])
    below, above = (mixture.quantile(np.c_[each])[:, 0] for each in (tails, 1 - tails))
    assert_allclose(weights @ theirs.cdf(below), tails, rtol=1e-7)
    assert_allclose(weights @ theirs.sf(above), 1 - (1 - tails), rtol=1e-7)
    assert_allclose(mixture.quantile([[0], [1]])[:, 0], np.array(theirs.support())[:, 0, 0])
    assert np.isnan(mixture.quantile(np.nan))


def test_a_mixtures_density_does_not_underflow():
    mixture = marginals.Mixture.of(np.array([0.3, 0.7]), marginals.Normal, ([[0], [1]], 1))
    assert_allclose(mixture.logpdf(200), np.log(0.7) + stats.norm.logpdf(199))


def test_empirical_marginals_are_those_of_each_column(rng):
    draws = rng.gamma([2, 9], size=(500, 2))
    ours, levels = marginals.Empirical(draws), np.array([0.025, 0.4])
    assert_allclose(ours.quantile(levels[:, None]), np.quantile(draws, levels, axis=0))
    assert_allclose(ours.cdf(np.quantile(draws, 0.4, axis=0)), 0.4)
