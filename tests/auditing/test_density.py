import numpy as np
import pytest
from scipy import special, stats

import bayestwin as bt
from bayestwin.auditing import check_density
from tests.auditing.toys import Correlated, Unnormalised, dirichlet, found

PRIOR = bt.priors.NormalInverseGamma(
    mean=0.7, mean_count=2.3, variance_shape=3.1, variance_scale=1.9
)
ROWS = np.array([1.3, 2.9, 0.4, 3.8, 2.2])


def gaussian(copies=1, *, offset=0.0):
    """Return a fit on copies of the rows, and its log joint density by SciPy."""
    rows = ROWS + offset
    prior = bt.priors.NormalInverseGamma(**vars(PRIOR) | {"mean": 0.7 + offset})
    model = bt.BayesianGaussian(prior).fit(rows, sample_weight=np.full(5, copies))

    def log_joint(points):
        location, variance = points.T
        return (
            stats.invgamma.logpdf(variance, 3.1, scale=1.9)
            + stats.norm.logpdf(location, prior.mean, np.sqrt(variance / 2.3))
            + copies * stats.norm.logpdf(rows[:, None], location, np.sqrt(variance)).sum(axis=0)
        )

    return model, log_joint


@pytest.mark.parametrize(("copies", "offset"), [(1, 0), (2e8, 0), (1, 1e9), (200, 1e9)])
def test_the_tolerance_passes_rounding_and_catches_one_row_too_many(copies, offset):
    model, log_joint = gaussian(copies, offset=offset)
    for seed in range(5):
        right = check_density(
            log_joint, model.posterior_, log_evidence=model.log_evidence_, seed=seed
        )
        assert right.verdict == "pass", right
        wrong = check_density(
            lambda points: log_joint(points) - np.log(points[:, 1]) / 2, model.posterior_, seed=seed
        )
        assert wrong.verdict == "fail", wrong


def test_a_jacobian_is_traced_to_its_parameter_and_power():
    model, log_joint = gaussian()
    check = check_density(lambda at: log_joint(at) + np.log(at[:, 1]), model.posterior_, seed=1)
    assert found(check) == [("variance", "density")]
    assert "variance to the power 1," in check.findings[0].cause


def test_the_size_is_the_shift_in_sds():
    check = check_density(Correlated(1, mean=3.02).logpdf, Correlated(1), seed=1)
    assert check.findings[0].size == pytest.approx(0.01, rel=0.5)


def test_the_constant_must_be_the_evidence():
    model, log_joint = gaussian()
    evidence = model.log_evidence_ + 1e-6
    check = check_density(log_joint, model.posterior_, log_evidence=evidence, seed=1)
    assert check.verdict == "fail"
    assert "normalising constant" in check.reasons[0]


def test_an_unnormalised_density_serves():
    assert check_density(Correlated(3).logpdf, Unnormalised(3), seed=1).verdict == "pass"
    assert check_density(Correlated(3, 0.61).logpdf, Unnormalised(3), seed=1).verdict == "fail"


@pytest.mark.parametrize("concentration", [[1e-4, 3, 1e-3], [1e-5, 1e-5], [0.5, 4, 1]])
def test_draws_on_the_boundary_do_no_harm(concentration):
    def log_joint(extra):
        return lambda points: special.xlogy(np.add(concentration, extra - 1), points).sum(axis=1)

    assert check_density(log_joint(0), dirichlet(concentration), seed=1).verdict == "pass"
    assert check_density(log_joint(1e-4), dirichlet(concentration), seed=1).verdict == "fail"


def test_beyond_float64_is_inconclusive():
    model, log_joint = gaussian(1e4, offset=1e13)
    check = check_density(log_joint, model.posterior_, seed=1)
    assert check.verdict == "inconclusive"
    assert "beyond float64" in check.reasons[0]


@pytest.mark.parametrize(("value", "verdict"), [(np.nan, "inconclusive"), (-np.inf, "fail")])
def test_a_model_that_is_not_finite_never_passes(value, verdict):
    exact = Correlated(1)
    check = check_density(lambda x: np.where(x[:, 0] > 3, value, exact.logpdf(x)), exact, seed=1)
    assert check.verdict == verdict


def test_the_model_must_return_a_value_for_each_point():
    with pytest.raises(bt.InputError, match="one value for each"):
        check_density(lambda points: 0.0, Correlated(2), seed=1)
