"""Class probabilities that are averaged over the posterior."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.datasets import load_wine
from sklearn.metrics import log_loss
from statsmodels.api import Logit

import bayestwin as bt
from bayestwin import BayesianLogisticRegression as Logistic
from bayestwin.closed_form import logistic_predictive
from bayestwin.closed_form.hamiltonian import hamiltonian_draws

HOURS, PASSED = np.arange(1.0, 7)[:, None], ["no", "no", "yes", "no", "yes", "yes"]


def test_six_rows_against_a_plain_grid():
    level, slope = np.meshgrid(np.linspace(-15, 15, 301), np.linspace(-5, 9, 281))
    masses = stats.norm.pdf(level, 0, 10) * stats.norm.pdf(slope, 0, 2.5 / HOURS.std())
    for hours, passed in zip(HOURS[:, 0], PASSED, strict=True):
        masses *= special.expit((1 if passed == "yes" else -1) * (level + slope * (hours - 3.5)))
    new = np.array([[-3.0], [2], [4.5], [10]])
    fails = [np.average(special.expit(-level - slope * (x - 3.5)), weights=masses) for x in new]
    assert fails[-1] == pytest.approx(0.042, abs=5e-4)

    model = Logistic().fit(HOURS, PASSED)
    assert_allclose(model.predict_proba(new)[:, 0], fails, atol=0.002)
    loss = pd.DataFrame({"no": [100, 0], "yes": [0, 1]}, index=["admit", "test"])
    assert model.risk([[10]], loss)["admit"].item() == pytest.approx(4.2, abs=0.2)
    assert model.decide([[10]], loss).tolist() == ["test"]
    model.set_params(estimate="map")
    assert model.predict_proba([[10]])[0, 0] == pytest.approx(0.0024, abs=5e-5)
    assert model.decide([[10]], loss).tolist() == ["admit"]
    with pytest.raises(bt.InputError, match="unknown estimate 'mode'"):
        model.set_params(estimate="mode").predict([[10]])


@pytest.mark.parametrize(("n_rows", "n_classes"), [(25, 2), (400, 2), (90, 3)])
def test_few_points_give_the_average_over_all_the_draws(rng, n_rows, n_classes):
    y = np.resize(range(n_classes), n_rows)
    model = Logistic().fit(rng.normal(0.7 * y[:, None], 1, (n_rows, 4)), y)
    new = rng.normal(size=(200, 4)) * np.geomspace(0.1, 1e4, 200)[:, None]
    found = model.predict_proba(new)
    pool = (
        model.solution_.digest.draws if model.solution_.chains is None else model.solution_.chains
    )
    assert_allclose(found, model.predict_proba(new, draws=pool), atol=0.005)
    assert_allclose(found.sum(axis=1), 1)
    assert_allclose(model.predict_proba(new[7:8]), found[7:8])
    assert np.isfinite(model.predict_log_proba(new)).all()


def test_a_long_table_has_a_posterior_and_cheap_predictions(rng, monkeypatch):
    X = rng.normal(size=(20_001, 3))
    y = X @ [1, -0.5, 0] + rng.logistic(size=len(X)) > 0.3
    model, classical = Logistic().fit(X, y), Logit(y, np.insert(X, 0, 1, axis=1)).fit(disp=0)
    assert "posterior" not in vars(model.solution_)
    tracemalloc.start()
    table = model.summary()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert most < 100e6
    assert_allclose((table["mean"] - classical.params) / classical.bse, 0, atol=0.05)
    assert_allclose(table["sd"], classical.bse, rtol=0.02)
    ends = table[["lower", "upper"]] - classical.conf_int()
    assert_allclose(ends / classical.bse[:, None], 0, atol=0.08)

    work, log_mean = [], logistic_predictive._log_mean

    def counted(design, matrices):
        work.append(len(design) * matrices.shape[-1])
        return log_mean(design, matrices)

    monkeypatch.setattr(logistic_predictive, "_log_mean", counted)
    assert_allclose(model.predict_proba(X)[:, 1], classical.predict(), atol=1e-3)
    assert sum(work) == 32 * len(X)


def test_the_chains_agree_with_the_integral(rng):
    y = np.resize(range(3), 12)
    model = Logistic().fit(rng.normal(2 * y[:, None] + 50, 1, (12, 1)), y)
    density, marginals = model.solution_.density, model.posterior_.marginals
    draws = density.values(hamiltonian_draws(density.log_density, density.gradient, 32, 4))
    assert_allclose((draws.mean(axis=0) - marginals.mean()) / marginals.sd(), 0, atol=0.12)
    assert_allclose(draws.std(axis=0), marginals.sd(), rtol=0.1)


def test_nearly_separable_classes_are_predicted_without_integrating():
    X, y = load_wine(return_X_y=True)
    model = Logistic().fit(X[::2], y[::2])
    assert log_loss(y[1::2], model.predict_proba(X[1::2])) < 0.2
    assert "posterior" not in vars(model.solution_)


def test_a_posterior_that_is_not_integrated_still_predicts_and_is_saved(rng, tmp_path):
    """On six rows, draws of the prior that are weighted by the likelihood give the answer."""
    X, y = rng.normal(size=(6, 20)), [0, 1] * 3
    fit = Logistic(bt.priors.Normal(coef_sd=3), fit_intercept=False).fit(X, y)
    state = fit.solution_.state
    model = fit.restore(replace(state, obstacle="It is too wide."), fit.solution_.density.rows)
    coef, new = rng.normal(0, 3, (200_000, 20)), rng.normal(size=(5, 20))
    weights = special.expit(coef @ X.T * np.array([-1, 1] * 3)).prod(axis=1)
    expected = np.average(special.expit(coef @ new.T), axis=0, weights=weights)
    assert_allclose(model.predict_proba(new)[:, 1], expected, atol=0.05)
    assert model.summary().iloc[:, 1:].notna().all(axis=None)
    bt.save(model, tmp_path / "wide.btwin")
    assert_array_equal(
        bt.load(tmp_path / "wide.btwin").predict_proba(new), model.predict_proba(new)
    )
