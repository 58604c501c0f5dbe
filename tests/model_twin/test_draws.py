"""A twin's draws stand in for the sampler's, and the user's model is left alone."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayestwin as bt
from bayestwin.model_twin.progress import Progress
from tests.model_twin import models


@pytest.fixture(scope="module")
def schools():
    model = models.eight_schools()
    return model, bt.twin(model)


def test_draws_are_independent_labelled_and_follow_the_marginals(schools):
    _, twin = schools
    draws = twin.sample(seed=1)
    posterior = draws["posterior"]
    assert set(posterior.data_vars) == {"mu", "tau", "theta_raw", "theta"}
    assert posterior["theta"].sizes == {"chain": 4, "draw": 1000, "school": 8}
    built = posterior["mu"] + posterior["tau"] * posterior["theta_raw"]
    np.testing.assert_allclose(posterior["theta"], built)
    assert az.summary(draws)["ess_bulk"].min() > 3000
    for label, values in [("tau", posterior["tau"]), ("theta[0]", posterior["theta"][..., 0])]:
        assert stats.kstest(np.ravel(values), twin.marginal(label).cdf).pvalue > 1e-3
    assert draws.equals(twin.sample(seed=1))


def test_pymc_predicts_from_the_draws(schools):
    model, twin = schools
    options = {"progressbar": False, "random_seed": 1, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    predicted = pm.sample_posterior_predictive(twin.sample(250, seed=1), model, **options)
    first, theta = predicted["posterior_predictive"]["y"][..., 0], twin.marginal("theta[0]")
    assert first.std() == pytest.approx(np.hypot(theta.sd(), 15), rel=0.1)


@pytest.mark.parametrize("count", [0, 2.5, True, 10**10])
def test_a_bad_number_of_draws_is_refused(schools, count):
    with pytest.raises(bt.InputError):
        schools[1].sample(count)


def test_an_interrupt_stops_the_work(schools, monkeypatch):
    def interrupt(self, count):
        if count:
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        bt.twin(schools[0])


def test_a_twin_keeps_the_data_that_the_model_had_and_adds_nothing_to_an_open_one():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=pm.Data("rows", [1.0, 2.0, 3.0]))
        before = bt.twin(model)
        pm.set_data({"rows": [5.0, 7.0, 8.0]})
        after = bt.twin(model)
    assert list(model.named_vars) == ["mu", "rows", "y"]
    assert before.marginal("mu").mean() == pytest.approx(6 / 4)
    assert after.marginal("mu").mean() == pytest.approx(20 / 4)
    assert after.summary().loc["mu", ["map", "sd"]].tolist() == pytest.approx([5, 0.5])
    evidence = stats.multivariate_normal.logpdf([5, 7, 8], cov=np.eye(3) + 1)
    assert after.log_evidence == pytest.approx(evidence)


def test_sleepstudy_through_bambi_has_the_intercept_that_its_fit_reports(data):
    pytest.importorskip("bambi")
    model = models.sleepstudy_bambi(data)
    twin = bt.twin(model)
    assert not model.built
    table = twin.summary()
    assert table.loc["Intercept", "mean"] == pytest.approx(251.405, abs=0.05)  # lme4's
    assert table.loc["Days", "mean"] == pytest.approx(10.467, abs=0.01)

    draws = twin.sample(50, seed=1)
    assert not [name for name in draws["posterior"].data_vars if name.endswith("_offset")]
    model.build()
    rows = pd.DataFrame({"Days": [0, 9], "Subject": [308, 308]})
    mean = model.predict(draws, data=rows, inplace=False)["posterior"]["mu"]
    posterior = draws["posterior"]
    own = posterior["Intercept"] + posterior["1|Subject"][..., 0] + 9 * posterior["Days"]
    np.testing.assert_allclose(mean[..., 1], own)


def test_a_deterministic_that_varies_only_by_rounding_is_a_constant():
    with pm.Model() as model:
        shares = pm.Dirichlet("shares", [2, 3, 4])
        pm.Deterministic("one", shares.sum())
        pm.Deterministic("none", shares.sum() - 1)
        pm.Deterministic("tiny", 1e-20 * shares[0])
    twin = bt.twin(model)
    sds = twin.summary().loc[["one", "none", "tiny"], "sd"]
    np.testing.assert_allclose(sds, [0, 0, 1e-20 * np.sqrt(2 * 7 / 810)], rtol=1e-3)
    draws = {"shares": np.random.default_rng(0).dirichlet([2, 3, 4], (4, 1000))}
    assert bt.audit(draws, twin).verdict == "pass"
