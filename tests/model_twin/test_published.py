"""Twins against published figures and dense algebra. `benchmarks.posteriordb` runs every model."""

import json

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayestwin as bt
from tests.model_twin import models

QUICK = [
    "kidiq-kidscore_momiq",
    "kilpisjarvi_mod-kilpisjarvi",
    "eight_schools-eight_schools_noncentered",
    "gp_pois_regr-gp_regr",
    "radon_mn-radon_hierarchical_intercept_centered",
]


@pytest.mark.parametrize("name", QUICK)
def test_posteriordb_is_reproduced(data, name):
    entry = models.references(data)[name]
    gaps = models.gaps(bt.twin(models.posteriordb(data, name, "radon" in name)), entry)
    assert gaps["recomputed"] < 1e-3 + entry.get("quadrature_change_in_sd", 0)
    assert gaps["draws"] < 4 or "reference" not in entry


def test_the_eight_schools_do_not_depend_on_centring():
    centred, other = (bt.twin(models.eight_schools(centred)) for centred in (True, False))
    table = centred.summary()
    gaps = (other.summary().loc[table.index] - table).drop(columns="map").div(table["sd"], axis=0)
    assert abs(gaps[["mean", "sd"]].to_numpy()).max() < 1e-5
    assert abs(gaps.to_numpy()).max() < 1e-3
    assert centred.log_evidence == pytest.approx(other.log_evidence, abs=1e-6)
    assert (centred.method, centred.gaussian) == ("quadrature", ["mu", "theta"])
    assert table["map"].isna().all()
    assert "no joint mode" in " ".join(table.attrs["notes"])


@pytest.mark.parametrize("mean", ["zero", "standard_normal"])
def test_the_evidences_of_the_bridge_sampling_vignette(data, mean):
    answers = json.loads((data / "multilevel/answers.json").read_text())["bridge_normal"]
    twin = bt.twin(models.bridge_normal(data, free_mean=mean != "zero"))
    assert twin.log_evidence == pytest.approx(answers[f"log_evidence_mu_{mean}"]["recomputed"])


def test_a_bayes_factor_between_models_that_share_an_improper_prior(data):
    effect, none = (bt.twin(models.paired_t_test(data, each)) for each in (True, False))
    assert np.exp(effect.log_integral - none.log_integral) == pytest.approx(17.25888, rel=1e-4)
    assert np.isnan(effect.log_evidence)


def test_a_random_walk_equals_its_dense_smoother():
    twin = bt.twin(model := models.random_walk(40))
    y, steps = model.rvs_to_values[model["y"]].data, np.arange(40)
    logs, last = [], []
    sds = (np.arange(90) + 0.5) / 45
    for drift in sds:
        level = 25 + drift**2 * np.minimum.outer(steps, steps)
        for noise in sds:
            total = level + noise**2 * np.eye(40)
            pull = np.linalg.solve(total, y)
            prior = stats.halfnorm.logpdf([drift, noise], scale=[1, 2]).sum()
            logs.append(prior - (y @ pull + np.linalg.slogdet(2 * np.pi * total)[1]) / 2)
            last.append(level[-1] @ pull)
    found = twin.marginal("level[39]")
    assert found.mean() == pytest.approx(special.softmax(logs) @ last, abs=1e-4 * found.sd())
    assert twin.log_evidence == pytest.approx(special.logsumexp(logs) - 2 * np.log(45), abs=1e-4)


def test_a_poisson_regression_agrees_with_statsmodels_and_is_importance_sampled():
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    X = sm.add_constant(rng.standard_normal((400, 5)))
    y = rng.poisson(np.exp(5 + 0.2 * X.sum(axis=1)))
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(X @ pm.Flat("beta", shape=6)), observed=y)
    twin, fit = bt.twin(model), sm.GLM(y, X, sm.families.Poisson()).fit()
    table = twin.summary()
    assert twin.method == "importance sampling"
    np.testing.assert_allclose(table["map"], fit.params, atol=1e-3 * fit.bse.min())
    # With 80,000 counts the posterior is normal to about 1 / sqrt(80,000) sd.
    np.testing.assert_allclose((table["mean"] - fit.params) / fit.bse, 0, atol=0.01 + twin.error)
    np.testing.assert_allclose(table["sd"], fit.bse, rtol=0.01 + twin.error)
