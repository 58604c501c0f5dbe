"""`compare` on a user's own model."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayestwin as bt
from tests.model_twin.models import eight_schools


@pytest.fixture(scope="module")
def centred():
    return bt.compare(eight_schools(centred=True), seed=1)


def test_the_report_says_what_the_divergences_did_and_where_the_twin_comes_from(centred):
    assert centred.verdict != "pass"
    assert centred.audit.divergences.count == centred.draws["sample_stats"]["diverging"].sum() > 0
    assert centred.table["exact_mean"]["tau"] == pytest.approx(3.60, abs=0.01)  # posteriordb's
    html = centred.to_html(figures="brief")
    assert 'alt="Pairs"' in html
    for text in (str(centred), html, centred.to_markdown(), centred._repr_html_()):
        top = " ".join(text.split("Estimates")[0].split())
        assert str(centred.audit.divergences) in top
        assert "own density" in top
    record = json.loads(centred.to_json())
    assert {"density", "mode"} <= record["unchecked"].keys()
    assert record["divergences"]["count"] == centred.audit.divergences.count


def test_plots_of_parameters_apply_and_those_of_estimators_say_that_they_do_not(centred):
    assert bt.plots.intervals(centred).axes[-1].get_yticklabels()[0].get_text() == "theta[0]"
    for plot in (bt.plots.prior_posterior, bt.plots.forest, bt.plots.quantiles, bt.plots.trace):
        assert plot(centred, parameters="tau").axes
    for plot in (bt.plots.fit, bt.plots.confusion, bt.plots.groups):
        with pytest.raises(bt.InputError, match="not Twin"):
            plot(centred)


def test_a_twin_gets_its_map_checked_and_an_outlier_named_by_its_coordinate(rng):
    y = pd.Series(np.append(rng.normal(size=39), 12), [f"plot {at}" for at in range(40)])
    with pm.Model(coords={"plot": y.index}) as model:
        pm.Normal("crop", pm.Normal("mean", 0, 10), 1, observed=y, dims="plot")
    result = bt.compare(bt.twin(model), detect=0.05, seed=1)
    assert (result.verdict, result.audit.checked) == ("pass", ["mode", "draws"]), result.reasons
    assert result.table["pymc_map"]["mean"] == pytest.approx(y.sum() / 40.01)
    assert max(result.audit.detectable.values()) <= 0.05
    assert "(at index 'plot 39') is an outlier" in result.predictive_check.warnings[0]
    assert "Try Student-t noise" in result.predictive_check.warnings[0]
    np.testing.assert_array_equal(result.draws["observed_data"]["crop"], y)


def test_a_bambi_models_draws_are_those_that_its_predict_takes(rng):
    bambi = pytest.importorskip("bambi")
    rows = pd.DataFrame({"x": rng.normal(50, 2, 30)})
    rows["y"] = 3 * rows["x"] + rng.normal(size=30)
    model = bambi.Model("y ~ x", rows)
    result = bt.compare(model, seed=1)
    assert result.verdict == "pass", result.reasons
    assert set(result.draws["posterior"].data_vars) == {"Intercept", "x", "sigma"}
    model.build()
    predicted = model.predict(result.draws, inplace=False)["posterior"]["mu"].mean(
        ["chain", "draw"]
    )
    line = np.polyval(np.polyfit(rows["x"], rows["y"], 1), rows["x"])
    np.testing.assert_allclose(predicted, line, atol=0.05)


def test_rows_are_refused_for_a_model_and_required_for_an_estimator():
    with pytest.raises(bt.InputError, match="holds its own data, so compare takes no 'X'"):
        bt.compare(eight_schools(), [1.0, 2.0])
    with pytest.raises(bt.InputError, match="pass the rows as X"):
        bt.compare(bt.BayesianGaussian())
