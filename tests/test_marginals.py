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
