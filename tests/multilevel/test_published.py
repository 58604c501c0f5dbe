"""The fits of lme4, MixedModels.jl, bayesmeta and bridgesampling."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayestwin as bt
from tests.multilevel.published import STUDIES, gap_to_twin, study

MIXED = [name for name in STUDIES if not name.startswith("rubin")]


@pytest.fixture(scope="module")
def answers(data):
    return json.loads((data / "multilevel/answers.json").read_text("utf-8"))


def figures(entries):
    return {
        key: entry.get("recomputed", entry.get("recomputed_only"))
        for key, entry in entries.items()
        if isinstance(entry, dict)
    }


def by_our_names(fit):
    names = {
        "coef[intercept]": "intercept",
        "correlation": "group_correlation[Subject, Days|Subject]",
    }
    named = {
        names.get(key, key).replace("sd[", "group_sd["): value
        for key, value in fit.items()
        if key.startswith(("coef", "sd[", "correlation"))
    }
    if "group_sd[batch]" in named:
        named["group_sd[batch:cask]"] = named.pop("group_sd[sample]")
    return pd.Series(named | {"noise_variance": fit["residual_sd"] ** 2})


@pytest.mark.parametrize("name", [name for name in MIXED if name != "radon"])
def test_the_mle_is_the_published_one(data, answers, name):
    model, published = study(data, name)[0], figures(answers[name]["ml"])
    mle, expected = model.summary()["mle"], by_our_names(published)
    assert_allclose(mle[expected.index], expected, rtol=2e-5, atol=2e-6)
    assert_allclose(2 * model.negative_log_likelihood(mle), published["deviance"], rtol=1e-10)


@pytest.mark.parametrize("name", ["dyestuff", "dyestuff2", "penicillin", "pastes", "radon"])
def test_the_likelihood_without_coefficients_is_the_reml_criterion(data, answers, name):
    model, published = study(data, name)[0], figures(answers[name]["reml"])
    labels = model.posterior_.layout.labels
    point = by_our_names(published).reindex(labels, fill_value=0).to_numpy()
    # The likelihood is Gaussian in the coefficients, so second differences integrate it exactly.
    steps = np.eye(len(labels))[: 1 + len(model.coef_)]
    fall = model.negative_log_likelihood
    precision = fall(point + steps[:, None] + steps) - fall(point + steps[:, None] - steps)
    precision /= 2
    criterion = 2 * fall(point) + np.linalg.slogdet(precision / (2 * np.pi))[1]
    assert_allclose(criterion, published["reml_criterion"], rtol=1e-8)
    errors = [value for key, value in published.items() if key.startswith("se[")]
    assert_allclose(np.sqrt(np.linalg.inv(precision).diagonal()), errors, rtol=1e-6)


def test_a_group_sd_whose_mle_is_zero_has_an_ordinary_posterior(data):
    table = study(data, "dyestuff2")[0].summary()
    row = table.loc["group_sd[Batch]"]
    assert row["mle"] == 0 < row["lower"] < row["mean"] < row["upper"] < 5
    notes = " ".join(table.attrs["notes"])
    assert "The MLE is singular" in notes
    assert "integrate the group effects out" in notes


def test_the_eight_schools_are_those_of_bayesmeta(data, answers):
    model, published = study(data, "rubin1981_half_cauchy")[0], answers["rubin1981_half_cauchy"]
    found = {
        "tau": model.posterior_.marginal("group_sd[school]"),
        "mu": model.posterior_.marginal("intercept"),
        "theta_new": model.predictive(pd.DataFrame({"school": ["another"]})),
    }
    for school in "AGH":
        found[f"theta[{school}]"] = model.predictive(pd.DataFrame({"school": [school]}))
    for name, ours in found.items():
        for key, value in figures(published[name]).items():
            got = ours.quantile(float(key[1:]) / 100) if key[0] == "q" else getattr(ours, key)()
            assert_allclose(got, value, atol=2e-4 * np.max(ours.sd()), err_msg=f"{name} {key}")
    assert_allclose(model.log_evidence_, figures(published)["log_evidence"], atol=1e-6)
    assert model.notes_ == []


def test_the_evidence_is_that_of_bridge_sampling(data, answers):
    y = pd.read_csv(data / "multilevel/bridge_normal.csv")["y"]
    prior = bt.priors.Multilevel(
        coefficients=bt.priors.NormalCoefficients(coef_sd={}, intercept_sd=1),
        group_sd=bt.priors.InverseGammaVariance(shape=1, scale=1),
    )
    model = bt.BayesianMultilevelRegression("unit", prior=prior)
    model.fit({"unit": y.index}, y, standard_error=1)
    expected = figures(answers["bridge_normal"])["log_evidence_mu_standard_normal"]
    assert_allclose(model.log_evidence_, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["rubin1981_half_cauchy", "dyestuff2"])
def test_the_posterior_is_the_twin_of_its_own_pymc_model(data, name):
    assert gap_to_twin(data, name) < 1e-3
