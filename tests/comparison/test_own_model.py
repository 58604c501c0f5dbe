import numpy as np
import pymc as pm
import pytest

import bayestwin as bt
from tests.families import fitted

X = np.array([24851.0, 24826, 24833, 24824, 24834])
PRIOR = bt.priors.NormalInverseGamma(
    mean=24800.7, mean_count=2.3, variance_shape=3.1, variance_scale=1.9
)


def by_hand(sd_of=lambda variance: variance**0.5):
    with pm.Model() as model:
        s2 = pm.InverseGamma("s2", 3.1, 1.9)
        mu = pm.Normal("mu", 24800.7, (s2 / 2.3) ** 0.5)
        pm.Normal("x", mu, sd_of(s2), observed=X)
    return model


def in_sds(power):
    with pm.Model() as model:
        sd = pm.HalfFlat("sd")
        pm.Potential("prior", -power * pm.math.log(sd))
        pm.Deterministic("variance", sd**2)
        pm.Normal("x", pm.Flat("location"), sd, observed=X)
    return model


def test_a_right_model_passes_and_is_left_alone():
    model, posterior = by_hand(), bt.BayesianGaussian(PRIOR).fit(X).posterior_
    result = bt.audit_model(model, posterior, names={"location": "mu", "variance": "s2"})
    assert [check.verdict for check in result.checks] == ["pass", "pass"]
    assert set(model.named_vars) == {"s2", "mu", "x"}


def test_a_variance_given_as_an_sd_fails_both_checks():
    posterior = bt.BayesianGaussian(PRIOR).fit(X).posterior_
    names = {"location": "mu", "variance": "s2"}
    result = bt.audit_model(by_hand(lambda variance: variance), posterior, names=names)
    assert [check.verdict for check in result.checks] == ["fail", "fail"]


@pytest.mark.parametrize(("power", "verdict"), [(1, "pass"), (2, "fail")])
def test_another_scale_brings_its_jacobian(power, verdict):
    posterior = bt.BayesianGaussian("reference").fit(X).posterior_
    options = {"names": {"variance": "sd"}, "transforms": {"variance": np.square}}
    result = bt.audit_model(in_sds(power), posterior, **options)
    assert [check.verdict for check in result.checks] == [verdict] * 2


@pytest.mark.parametrize("name", ["regression", "naive-bayes", "gaussian-columns"])
def test_the_textbook_models_pass(name):
    model, X, y = fitted(name, 60)
    result = bt.audit_model(model.pymc_model(X, y), model.posterior_)
    assert result.verdict == "pass", result.reasons


def test_a_model_of_other_variables_is_an_error_and_not_a_failure():
    posterior = bt.BayesianGaussian("reference").fit(X).posterior_
    with pytest.raises(bt.InputError, match="no variable 'location', 'variance'"):
        bt.audit_model(by_hand(), posterior)
    with pytest.raises(bt.InputError, match="'variance' is computed from"):
        bt.audit_model(in_sds(1), posterior)
    with by_hand() as wider:
        pm.Normal("drift")
    with pytest.raises(bt.InputError, match="no counterpart of the free 'drift'"):
        bt.audit_model(wider, posterior, names={"location": "mu", "variance": "s2"})
