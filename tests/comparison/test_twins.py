import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import Ridge

import bayestwin as bt
from bayestwin.comparison import twins
from bayestwin.comparison.rows import Rows
from bayestwin.priors import Mixture, NormalInverseGamma
from bayestwin.tables.design import Design, Indicators
from tests.comparison.outside import FixedEffect
from tests.families import fitted

COLUMNS = "mle exact_map pymc_map exact_mean sampled_mean mcse exact_sd sampled_sd ess r_hat"
TWO_MODES = Mixture(
    components=[
        NormalInverseGamma(mean=mean, mean_count=400, variance_shape=30, variance_scale=90)
        for mean in (-2, 2)
    ],
    weights=[1, 2],
)


def test_the_result_holds_the_table_the_checks_and_a_seed_that_repeats_it():
    _, X, y = fitted("regression")
    estimator, stages = bt.BayesianLinearRegression(), []
    result = bt.compare(estimator, X, y, progress=stages.append)
    assert list(result.table.columns) == COLUMNS.split()
    names = [check.name for check in result.audit.checks]
    assert names == ["textbook density", "collapsed density", "mode", "draws"]
    assert "Sampling" in stages
    assert not hasattr(estimator, "coef_")
    assert bt.compare(estimator, X, y, seed=result.seed).table.equals(result.table)


@pytest.mark.parametrize("options", [{"sampler": "pymc"}, {"sampler": "smc"}, {"form": "textbook"}])
def test_every_sampler_and_form_passes(options):
    result = bt.compare(bt.BayesianGaussian(), fitted("gaussian")[1], seed=1, **options)
    assert result.verdict == "pass", result.reasons


def test_draws_are_added_until_the_error_asked_about_would_show():
    estimator, x = bt.BayesianGaussian(), fitted("gaussian")[1]
    result = bt.compare(estimator, x, detect=0.04, seed=1)
    assert result.verdict == "pass", result.reasons
    assert result.draws["posterior"].sizes["draw"] == result.settings.draws > 1000
    assert max(result.audit.detectable.values()) <= 0.04
    hopeless = bt.compare(estimator, x, detect=1e-6, seed=1)
    assert hopeless.verdict == "inconclusive"
    assert "fall short of detect=1e-06" in hopeless.reasons[0]
    assert hopeless.predictive_check.sentences == result.predictive_check.sentences


@pytest.mark.parametrize(
    "model", [bt.BayesianLinearRegression, bt.BayesianLasso, bt.BayesianLogisticRegression]
)
def test_swapped_indicators_fail_the_textbook_check(monkeypatch, model):
    _, X, y = fitted("regression-labels")
    y, parts = y > np.median(y) if "Logistic" in model.__name__ else y, Design.parts

    def swapped(*args, **kwargs):
        return [
            replace(part, codes=np.choose(part.codes, [0, 2, 1, -1], mode="wrap"))
            if isinstance(part, Indicators)
            else part
            for part in parts(*args, **kwargs)
        ]

    rows = Rows(X, y)
    assert twins._check_textbook(rows.fit(model()), rows, 1).verdict == "pass"
    monkeypatch.setattr(Design, "parts", swapped)
    assert twins._check_textbook(rows.fit(model()), rows, 1).verdict == "fail"


def test_two_modes_defeat_nuts_but_not_smc():
    estimator, x = bt.BayesianGaussian(TWO_MODES), [0.3, -0.1]
    assert bt.compare(estimator, x, seed=1).verdict != "pass"
    result = bt.compare(estimator, x, sampler="smc", seed=1)
    assert result.verdict == "pass", result.reasons
    assert "2 modes" in " ".join(result.notes)


def test_a_problem_beyond_float64_is_inconclusive():
    stages = []
    result = bt.compare(
        bt.BayesianGaussian(), 1e15 + np.arange(9.0), seed=1, progress=stages.append
    )
    assert result.verdict == "inconclusive"
    assert "beyond float64" in " ".join(result.reasons)
    assert any("beyond float64" in stage for stage in stages)


def test_many_rows_check_the_textbook_model_on_a_subsample(monkeypatch):
    monkeypatch.setattr(twins, "_TEXTBOOK_CELLS", 600)
    _, X, y = fitted("regression-labels", 1000)
    result = bt.compare(bt.BayesianLinearRegression(), X, y, seed=1)
    assert result.verdict == "pass", result.reasons
    assert "subsample of 200 rows" in " ".join(result.reasons)
    assert result.estimator.n_samples_seen_ == 1000


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (Ridge(), {}, "a bayestwin estimator"),
        (bt.BayesianGaussian(), {"form": "text"}, "did you mean 'textbook'"),
        (bt.BayesianGaussian(), {"false_alarm_rate": 5}, "between 0 and 1"),
    ],
)
def test_bad_arguments_are_refused(estimator, options, message):
    with pytest.raises(bt.InputError, match=message):
        bt.compare(estimator, [1.0, 2.0, 4.0], **options)


def test_a_model_from_outside_needs_only_a_posterior_and_a_textbook_form():
    rng = np.random.default_rng(0)
    errors = np.geomspace(0.01, 5, 60)
    effects = rng.normal(2, errors)
    result = bt.compare(FixedEffect(), effects, standard_error=errors, seed=1)
    assert [check.verdict for check in result.audit.checks] == ["pass", *["skipped"] * 2, "pass"]
    assert result.form == "textbook"
    assert result.table[["mle", "exact_map", "pymc_map"]].isna().all(axis=None)
    assert result.predictive_check.variables
    assert not result.predictive_check.warnings
    assert "A fixed effect" in repr(result)
    assert "A fixed effect" in result.to_html(figures="brief")
    assert json.loads(result.to_json())["verdict"] == "pass"
    assert result.data_hash != Rows(effects, per_row={"standard_error": 2 * errors}).digest()
    with pytest.raises(TypeError, match="no argument 'trials'"):
        bt.compare(FixedEffect(), effects, trials=errors)


@pytest.mark.parametrize(
    ("X", "place"),
    [
        (np.zeros(4), "at position 3"),
        (pd.DataFrame({"x": np.zeros(4)}), "at position 3"),
        (pa.table({"x": np.zeros(4), "z": list("abcd")}), "at position 3"),
        (pd.Series(0.0, index=list("abcd")), "at index 'd'"),
        (pd.Series(0.0, index=[3, 2, 0, 1]), "at index 1"),
    ],
)
def test_a_subsample_keeps_each_rows_name_and_values(X, place):
    some = Rows(X, per_row={"trials": [5, 6, 7, 8], "exposure": 2.0}).take(np.array([1, 3]))
    assert some.place(1) == place
    assert (list(some.per_row["trials"]), some.per_row["exposure"]) == ([6, 8], 2.0)
