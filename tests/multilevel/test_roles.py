"""What the argument `groups` makes of each column, and which sources of variation a model has."""

import json
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.base import clone

import bayestwin as bt
from bayestwin import priors
from bayestwin.extend import checks
from bayestwin.sufficient_statistics.multilevel.groupings import label_columns
from tests.families import farms
from tests.multilevel.test_estimator import Multilevel, clinics
from tests.test_storage import rewrite


def plots(n_sites=6, labels=("a", "b", "c"), size=3):
    rng = np.random.default_rng(4)
    X = pd.MultiIndex.from_product([range(n_sites), labels, range(size)]).to_frame(index=False)
    X = X.set_axis(["site", "kind", "x"], axis=1)
    cell = rng.normal(size=n_sites * len(labels)).repeat(size)
    return X, rng.normal(cell + rng.normal(size=n_sites)[X["site"]])


# Columns that are named only inside a:b.


@pytest.mark.parametrize("groups", [["Worker", "Worker:Machine"], "Worker/Machine"])
def test_a_treatment_inside_a_grouping_keeps_its_coefficients(data, groups):
    rows = pd.read_csv(data / "mixed/machines.csv")
    model = Multilevel(groups).fit(rows[["Worker", "Machine"]], rows["score"])
    new = pd.DataFrame({"Worker": 99, "Machine": list("ABC")})
    assert_allclose(model.predict(new), [52.4, 60.3, 66.3], atol=0.06)
    lme4 = json.loads((data / "mixed/answers.json").read_text("utf-8"))["machines"]["ml"]["ml"]
    inner, outer = lme4["sd"].values()
    expected = [*lme4["coef"].values(), lme4["residual_sd"] ** 2, outer, inner]
    assert_allclose(model.summary()["mle"][:6], expected, rtol=1e-5)
    assert any("main_effects=False" in note for note in model.notes_)


@pytest.mark.parametrize(
    "labels",
    [
        ("a", "b", "c"),
        (1, 2.5, 4),
        (False, True),
        pd.CategoricalIndex(["hi", "lo"], ["lo", "no", "hi"]),
    ],
)
def test_a_main_effect_is_that_of_a_copy_of_the_column(labels):
    X, y = plots(labels=labels)
    model = Multilevel("site/kind").fit(X, y)
    copy = X["kind"].astype("category").cat.remove_unused_categories()
    copied = X[["site"]].assign(copy=copy, kind=X["kind"], x=X["x"])
    other = Multilevel("site/kind").fit(copied, y)
    assert len(model.coef_) == len(other.coef_) == len(labels)
    assert_allclose(model.summary(), other.summary(), rtol=1e-4, atol=1e-6)
    assert any("collinear with other columns" in note for note in other.notes_)


@pytest.mark.parametrize(
    ("main_effects", "count"), [("auto", 8), (True, 8), (False, 1), (["kind"], 3), ("site", 6)]
)
def test_main_effects_can_be_chosen(main_effects, count):
    assert len(Multilevel("site:kind", main_effects=main_effects).fit(*plots()).coef_) == count


def test_only_columns_inside_a_grouping_can_be_chosen():
    with pytest.raises(bt.InputError, match="named only inside 'a:b', unlike 'site'"):
        Multilevel("site/kind", main_effects=["site"]).fit(*plots())


def test_labels_that_name_the_groups_get_no_coefficients():
    X, y = plots()
    X["kind"] += X["site"].astype(str)
    assert Multilevel("site/kind").fit(X, y).coef_names_.tolist() == ["x"]


def test_batches_agree_on_which_columns_have_too_many_labels():
    X, y = plots(120, size=2)
    model = Multilevel("site:kind")
    whole = clone(model).fit(X, y)
    assert whole.coef_names_.tolist() == ["kind=b", "kind=c", "x"]
    assert any("'site' gets no coefficients" in note for note in whole.notes_)
    for part in (slice(12), slice(12, 700), slice(700, None)):
        model.partial_fit(X[part], y[part])
    checks.assert_same_fit(model, whole)


def test_a_new_label_of_a_main_effect_is_a_new_group():
    X, y = plots()
    model = Multilevel("site/kind").fit(X.assign(soil=np.resize(["clay", "sand"], len(y))), y)
    new = pd.DataFrame({"site": 99, "kind": list("abcz"), "x": 1, "soil": "clay"})
    with pytest.warns(bt.BayestwinWarning, match="'z', which the fit never saw"):
        *known, other = model.predict(new)
    assert other == pytest.approx(np.mean(known))
    with pytest.raises(bt.InputError, match="'soil' has 'peat'"):
        model.predict(new.assign(soil="peat"))


# Labels.


@pytest.mark.parametrize(
    ("groups", "columns"),
    [
        ("a/b/c", ["a", "b", "c"]),
        ({"b:a": ["c"], "km/h": []}, ["b", "a", "km/h"]),
        (["km/h:c", "other"], ["km/h", "c"]),
        (None, []),
    ],
)
def test_the_columns_of_labels(groups, columns):
    assert label_columns(groups, ["a", "b", "c", "km/h"]) == columns


def test_a_slash_nests_and_each_level_gets_the_slopes():
    X, y = plots()
    summarised = Multilevel({"site/kind": "x"}).summarise(X, y, None, None)
    assert [each.labels for each in summarised.factors] == [
        ["site", "x|site"],
        ["site:kind", "x|site:kind"],
    ]


@pytest.mark.parametrize(
    "convert",
    [
        lambda days: days,
        lambda days: days.dt.date,
        lambda days: days.dt.tz_localize("Asia/Tokyo"),
        lambda days: days.dt.to_period("D"),
    ],
)
def test_dates_are_labels(convert):
    X, y = clinics()
    days = pd.Timestamp("2024-02-25") + pd.to_timedelta(X["clinic"], "D")
    dated, text = (X.assign(clinic=each) for each in (convert(days), days.dt.strftime("%Y-%m-%d")))
    model, plain = (Multilevel("clinic").fit(each, y) for each in (dated, text))
    assert_frame_equal(model.group_effects(), plain.group_effects())
    assert model.score(dated, y) == plain.score(text, y)
    leap = {"dose": [1.0], "clinic": [date(2024, 2, 29)]}
    assert model.predict(leap) == plain.predict(leap | {"clinic": ["2024-02-29"]})


def test_times_of_day_stay_apart_and_a_missing_date_can_be_dropped():
    X, y = clinics()
    X["clinic"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(X["clinic"].mask(X.index == 5), "h")
    model = Multilevel("clinic", missing="drop").fit(X, y)
    assert (len(model.group_effects()), model.n_dropped_) == (12, 1)
    assert len(model.leave_one_out(X, y)) == len(y) - 1


@pytest.mark.parametrize("label", ["c2 ", "C2", "c\u00a02", "\ufeffc2"])
def test_a_new_group_that_is_nearly_a_fitted_one_is_warned_of(label):
    X, y = clinics()
    model = Multilevel("clinic").fit(X.assign(clinic="c" + X["clinic"].astype(str)), y)
    population = model.predict({"dose": [1.0], "clinic": ["c99"]})
    with pytest.warns(bt.BayestwinWarning, match="which the fit never saw, though it saw 'c2'"):
        assert model.predict({"dose": [1.0], "clinic": [label]}) == population


# Meta-analyses with several rows a study.


def studies(n_studies=4, size=6):
    rng, study = np.random.default_rng(0), np.arange(n_studies * size) // size
    y = rng.normal(rng.normal(0.3, 0.2, n_studies)[study], 0.6)
    return pd.DataFrame({"study": study}), y, rng.uniform(0.08, 0.2, len(y))


@pytest.mark.parametrize("shape", [(4, 6), (320, 2)])
def test_rows_of_one_study_get_an_sd_of_their_own(shape):
    X, y, errors = studies(*shape)
    model = Multilevel("study").fit(X, y, standard_error=errors)
    named = Multilevel(["study", "effect"]).fit(X.assign(effect=X.index), y, standard_error=errors)
    ours = model.summary()
    assert ours.index[2] == "group_sd[(row)]"
    assert "group_sd[(row)]" not in named.summary().index
    assert_allclose(ours, named.summary()[: len(ours)], rtol=1e-4, atol=1e-5)
    assert model.log_evidence_ == pytest.approx(named.log_evidence_, abs=1e-4)
    new = pd.DataFrame({"study": [1, -1]})
    for error in (None, 0.3):
        expected = named.predict_interval(new.assign(effect=-1), standard_error=error)
        assert_allclose(model.predict_interval(new, standard_error=error), expected, atol=1e-4)
    assert model.predictive(new, noise=False).sd()[0] < 0.6 * model.predictive(new).sd()[0]


def test_row_effects_keep_the_rules_and_can_be_left_out():
    X, y, errors = studies()
    case = checks.Case(Multilevel("study"), X, y, {"standard_error": errors})
    for check in (checks.check_batches, checks.check_weights, checks.check_saving):
        check(case)
    plain = Multilevel("study", row_effects=False).fit(X, y, standard_error=errors)
    weights = pd.Series(errors**-2).groupby(X["study"]).sum()
    means = pd.Series(y / errors**2).groupby(X["study"]).sum() / weights
    pooled = clone(plain).set_params(prior=plain.prior_)
    pooled.fit({"study": means.index}, means, standard_error=weights**-0.5)
    assert_allclose(plain.summary(), pooled.summary(), rtol=1e-4, atol=1e-5)


def test_the_twins_agree_on_row_effects_and_main_effects():
    X, y, errors = studies(8, 6)
    X["arm"] = np.resize([1, 2], len(y))
    result = bt.compare(Multilevel("study/arm"), X, y, standard_error=errors, seed=1)
    assert result.verdict == "pass", result.reasons
    assert {"coef[arm=2]", "group_sd[(row)]"} <= set(result.table.index)


# Origins and priors.


@pytest.fixture
def far_sleep(data):
    rows = pd.read_csv(data / "multilevel/sleepstudy.csv")
    return rows[["Subject"]].assign(Days=rows["Days"] + 2000), rows["Reaction"]


@pytest.mark.parametrize(
    "prior",
    [
        priors.Multilevel(group_sd=priors.HalfNormal(scale=100)),
        priors.Multilevel(coefficients=priors.NormalCoefficients(coef_sd={"Days": 1e-6})),
    ],
)
def test_the_mle_owes_nothing_to_the_prior(far_sleep, prior):
    mle = Multilevel({"Subject": ["Days"]}, prior=prior).fit(*far_sleep).summary()["mle"]
    assert_allclose(mle[["noise_variance", "group_sd[Days|Subject]"]], [654.94, 5.717], rtol=5e-5)


def test_independent_slopes_far_from_the_origin_are_told_and_have_a_weak_prior(far_sleep):
    X, y = far_sleep
    model = Multilevel({"Subject": ["Days"]}, correlated=False).fit(X, y)
    assert any("depends on the origin" in note for note in model.notes_)
    own_lines = [np.polyfit(X["Days"][at], y[at], 1) for at in X.groupby("Subject").groups.values()]
    assert model.prior_.group_sd["Subject"].scale > 2 * np.std(own_lines, axis=0)[1]
    centred = clone(model).fit(X.assign(Days=X["Days"] - 2004), y)
    assert not any("depends on the origin" in note for note in centred.notes_)


def test_independent_slopes_at_a_stated_origin_are_those_of_shifted_rows():
    X, y = clinics(slopes=0.9)
    model = Multilevel({"clinic": "dose"}, correlated=False)
    shifted = clone(model).fit(X.assign(dose=X["dose"] - 3), y)
    model.set_params(prior=priors.Multilevel(origin={"dose|clinic": 3})).fit(X, y)
    assert model.log_evidence_ == pytest.approx(shifted.log_evidence_, abs=1e-4)
    ours, theirs = (
        each.negative_log_likelihood(each.summary()["mle"]) for each in (model, shifted)
    )
    assert ours == pytest.approx(theirs, abs=1e-6)
    assert bt.compare(model, X, y, seed=1).verdict == "pass"


def test_a_model_saved_in_format_3_keeps_its_terms():
    model = bt.load(Path(__file__).parents[1] / "fixtures/format_3/multilevel-nested.btwin")
    assert model.coef_names_.tolist() == ["dose"]
    assert model.main_effects is False


def test_a_model_saved_in_format_3_merges_with_a_new_one():
    old = bt.load(Path(__file__).parents[1] / "fixtures/format_3/multilevel.btwin")
    new = Multilevel("farm").fit(*farms(np.random.default_rng(1), 20))
    assert old.merge(new).n_samples_seen_ == old.n_samples_seen_ + 20


@pytest.mark.parametrize("known_noise", [False, True])
def test_a_migration_states_the_former_prior_of_independent_heights(known_noise, tmp_path):
    X, y = clinics(4, 2)
    model = Multilevel({"clinic": "dose"}, correlated=False, row_effects=False)
    bt.save(model.fit(X, y, standard_error=0.7 if known_noise else None), path := tmp_path / "m")
    rewrite(path, format_version=3)
    loaded = bt.load(path)
    former = 2.5 * np.hypot(y.std(), 0.7 * known_noise)
    assert loaded.prior_.group_sd["clinic"].scale == pytest.approx(former)
    assert loaded.prior_.group_sd["dose|clinic"] == model.prior_.group_sd["dose|clinic"]
    assert loaded.confounded == ("raise" if known_noise else "prior")
