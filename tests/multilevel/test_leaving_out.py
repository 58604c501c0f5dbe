"""Rows and groups left out, beside the ratio of the evidences with and without them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.base import clone

import bayestwin as bt
from bayestwin import priors
from bayestwin.closed_form.multilevel import leave_out
from tests.multilevel.test_estimator import STATED, Multilevel, clinics

KNOWN_NOISE = priors.Multilevel(**vars(STATED) | {"noise_sd": None})


def by_refitting(model, X, y, copies, **per_row):
    """Return the log density of the copies that are missing, under the fitted prior."""
    without = clone(model).set_params(prior=model.prior_).fit(X, y, copies, **per_row)
    return model.log_evidence_ - without.log_evidence_


@pytest.fixture
def by_algebra_alone(monkeypatch):
    monkeypatch.delattr(leave_out, "_log_evidence")


@pytest.mark.parametrize("name", ["precision_weight", "standard_error"])
def test_leaving_one_out_is_a_ratio_of_evidences(name):
    X, y = clinics(5, 3)
    X.loc[2, "clinic"] = 77
    model = Multilevel("clinic", prior=KNOWN_NOISE if name[0] == "s" else STATED)
    given, copies = {name: np.linspace(0.4, 1.9, len(y))}, np.resize([1, 3, 1, 0], len(y))
    densities = model.fit(X, y, copies, **given).leave_one_out(X, y, copies, **given)
    assert densities.index.tolist() == np.flatnonzero(copies).tolist()
    for row in range(3):
        expected = by_refitting(model, X, y, copies - (X.index == row), **given)
        assert_allclose(densities[row], expected, atol=1e-4)
    with pytest.raises(bt.InputError, match="rows and weights that were fitted"):
        model.leave_one_out(X, y + 1, copies, **given)


def test_leaving_one_out_of_many_rows_is_a_ratio_of_evidences():
    X, y = clinics(150, 2)
    y[1] += 6
    model = Multilevel("clinic", prior=STATED).fit(X, y)
    expected = [by_refitting(model, X, y, X.index != row) for row in range(13)]
    assert_allclose(model.leave_one_out(X, y)[:13], expected, atol=1e-4)


@pytest.mark.usefixtures("by_algebra_alone")
def test_groups_of_one_row_lose_no_digits():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=40), "plot": np.arange(40)})
    model = Multilevel("plot").fit(X, y := X["x"] + 1.5 * rng.normal(size=40))
    densities = model.leave_one_out(X, y)
    expected = [by_refitting(model, X, y, X.index != row) for row in range(4)]
    assert_allclose(densities[:4], expected, atol=1e-3)
    pooled = bt.BayesianLinearRegression().fit(X[["x"]], y).leave_one_out(X[["x"]], y)
    assert densities.sum() == pytest.approx(pooled.sum(), abs=0.5)
    assert_allclose(model.leave_one_out(X, y, by="plot"), densities)


@pytest.mark.parametrize("fault", ["outlier", "slight noise"])
def test_a_row_that_decides_too_much_is_fitted_without(fault):
    X, y = clinics(8, 6)
    if fault == "outlier":
        y[0] += 200
    else:
        X.loc[0, "clinic"] = 99
        y = 1e-6 * y + np.sin(X["clinic"].to_numpy())
    model = Multilevel("clinic").fit(X, y)
    expected = by_refitting(model, X, y, X.index != 0)
    assert_allclose(model.leave_one_out(X, y)[0], expected, atol=1e-3)


@pytest.mark.usefixtures("by_algebra_alone")
@pytest.mark.parametrize(
    ("groups", "by", "name"),
    [
        ("clinic", "clinic", "precision_weight"),
        ("clinic", "clinic", "standard_error"),
        (["clinic", "nurse"], "nurse", "precision_weight"),
        (["clinic", "nurse"], "clinic", "precision_weight"),
        (["clinic", "region"], "region", "precision_weight"),
    ],
)
def test_leaving_a_group_out_is_a_ratio_of_evidences(groups, by, name):
    (X, y), rng = clinics(70, 4), np.random.default_rng(1)
    X = X.assign(nurse=rng.integers(0, 33, len(y)), region=X["clinic"] // 2)
    y += rng.normal(size=33)[X["nurse"]] + rng.normal(size=35)[X["region"]]
    X = X[["dose", *np.atleast_1d(groups)]]
    given, copies = {name: np.linspace(0.4, 1.9, len(y))}, np.resize([1, 2, 1], len(y))
    model = Multilevel(groups).fit(X, y, copies, **given)
    densities = model.leave_one_out(X, y, copies, by=by, **given)
    assert densities.index.equals(pd.Index(np.unique(X[by]), name=by))
    for group in (0, 5):
        expected = by_refitting(model, X, y, copies * (X[by] != group), **given)
        assert_allclose(densities[group], expected, atol=1e-3)


def test_one_of_two_groups_can_leave():
    X, y = clinics(2, 8)
    model = Multilevel("clinic").fit(X, y)
    expected = [by_refitting(model, X, y, X["clinic"] != group) for group in (0, 1)]
    assert_allclose(model.leave_one_out(X, y, by="clinic"), expected, atol=1e-3)


@pytest.mark.parametrize("by", ["dose", "clinc", ["clinic"]])
def test_only_a_grouping_can_leave(by):
    X, y = clinics()
    with pytest.raises(bt.InputError, match=r"unknown grouping.*'clinic'"):
        Multilevel("clinic").fit(X, y).leave_one_out(X, y, by=by)


@pytest.mark.parametrize("prior", ["auto", "reference"])
def test_a_linear_regression_predicts_a_groups_rows_one_after_another(prior):
    X, y = clinics(4, 5)
    weights, model = np.linspace(0.5, 2, len(y)), bt.BayesianLinearRegression(prior)
    model.fit(X[["dose"]], y, precision_weight=weights)
    densities = model.leave_one_out(X, y, by="clinic", precision_weight=weights)
    fixed = clone(model).set_params(prior=model.prior_)
    for group in range(4):
        seen, total = (X["clinic"] != group).to_numpy(copy=True), 0.0
        for row in np.flatnonzero(~seen):
            fixed.fit(X[["dose"]], y, seen, precision_weight=weights)
            total += fixed.predictive(X[["dose"]], precision_weight=weights).logpdf(y)[row]
            seen[row] = True
        assert densities[group] == pytest.approx(total)


def test_models_are_compared_on_whole_groups():
    X, y = clinics()
    copies = np.resize([1, 2], len(y))
    models = {
        "pooled": bt.BayesianLinearRegression().fit(X[["dose"]], y, copies),
        "grouped": Multilevel("clinic").fit(X, y, copies),
    }
    table = bt.compare_models(models, X, y, copies, by="clinic")
    assert table.index.tolist() == ["grouped", "pooled"]
    for name, model in models.items():
        each = model.leave_one_out(X, y, copies, by="clinic")
        assert_allclose(table.loc[name, ["elpd", "se"]], [each.sum(), each.std() * 12**0.5])
    with pytest.raises(bt.InputError, match="'pooled': unknown column 'ward'"):
        bt.compare_models(models, X, y, copies, by="ward")

    class RowsOnly(bt.BayesianLinearRegression):
        def leave_one_out(self, X, y, sample_weight=None):
            return super().leave_one_out(X, y, sample_weight)

    with pytest.raises(bt.InputError, match="cannot leave out whole groups"):
        bt.compare_models({"rows": RowsOnly().fit(X[["dose"]], y)}, X, y, by="clinic")


def joint_density(model, values, X, y):
    """Return the log density of rows at each draw, with SciPy's distributions."""
    line = values["intercept"] + X[["dose"]].to_numpy() @ values["coef"].T
    if isinstance(model, bt.BayesianLogisticRegression):
        return stats.bernoulli.logpmf(y[:, None], special.expit(line))
    if isinstance(model, bt.BayesianLasso):
        return stats.norm.logpdf(y[:, None], line, values["noise_variance"] ** 0.5)
    return stats.t.logpdf(y[:, None], values["noise_dof"], line, values["noise_scale"])


@pytest.mark.parametrize("n_groups", [4, 16])
@pytest.mark.parametrize(
    "kind", [bt.BayesianRobustRegression, bt.BayesianLasso, bt.BayesianLogisticRegression]
)
def test_a_group_leaves_as_if_the_rest_were_fitted_and_predicted_it(kind, n_groups):
    X, y = clinics(n_groups, 6)
    y = np.asarray(y > np.median(y) if kind is bt.BayesianLogisticRegression else y)
    copies = np.resize([1, 2, 1, 0, 1], len(y))
    model = kind().fit(X[["dose"]], y, copies)
    densities = model.leave_one_out(X, y, copies, by="clinic")
    assert densities.index.equals(pd.Index(range(n_groups), name="clinic"))
    assert len(densities.attrs["notes"]) == 1
    for group in (0, 3):
        own = (X["clinic"] == group).to_numpy()
        rest = kind(prior=model.prior_).fit(X[["dose"]], y, copies * ~own).posterior_
        values = rest.layout.unflatten(rest.sample(50_000, seed=1))
        logs = copies[own] @ joint_density(model, values, X[own], y[own])
        # The average over draws has an error of its own, which is large for a group far out.
        mean, error = (
            special.logsumexp(logs, b=1 / len(logs)),
            np.linalg.norm(special.softmax(logs)),
        )
        assert densities[group] == pytest.approx(mean, abs=0.05 + 3 * error)


@pytest.mark.parametrize("kind", [bt.BayesianLinearRegression, bt.BayesianLogisticRegression])
def test_a_group_without_which_the_posterior_is_improper_is_refused(kind):
    X = pd.DataFrame({"z": [1] * 6 + [0] * 18, "site": np.repeat(list("abcd"), 6)})
    y = np.array([0, 1, 0, 1, 1, 0] * 4)
    with pytest.raises(bt.InputError, match="without the group 'a' the posterior is improper"):
        kind(prior="reference").fit(X[["z"]], y).leave_one_out(X, y, by="site")
    assert np.isfinite(kind().fit(X[["z"]], y).leave_one_out(X, y, by="site")).all()


@pytest.mark.parametrize("kind", [bt.BayesianLinearRegression, bt.BayesianRobustRegression])
def test_a_by_that_cannot_be_used_is_refused_with_its_cause(kind):
    X, y = clinics()
    X = X[["dose", "clinic"]]
    model = kind().fit(X[["dose"]], y)
    with pytest.raises(bt.InputError, match="not fitted on 'ward'"):
        model.leave_one_out(X.assign(ward=1), y, by="clinic")
    with pytest.raises(bt.InputError, match=r"must name one column of X.*not be a Series$"):
        model.leave_one_out(X, y, by=X["clinic"])
    with pytest.raises(bt.InputError, match="give X as a frame"):
        bt.compare(kind(), X.to_numpy(), y, by="x1")
    with pytest.raises(bt.InputError, match="unknown column 'Clinic'"):
        bt.compare(kind(), X.assign(clinic=pd.to_datetime(X["clinic"])), y, by="Clinic")


@pytest.mark.parametrize("grouped", [True, False])
def test_a_comparison_reports_the_groups_left_out(grouped):
    X, y = clinics()
    model = Multilevel("clinic") if grouped else bt.BayesianLinearRegression()
    result = bt.compare(model, X, y, by="clinic", draws=100, seed=1)
    expected = model.fit(X if grouped else X[["dose"]], y).leave_one_out(X, y, by="clinic")
    assert_allclose(result.summaries["left_out"]["log_density"], expected)
    total = f"the elpd, is {expected.sum():.1f}".replace("-", "−")
    assert total in result.to_html(figures="none").replace("-", "−")


def test_groups_with_different_rows_are_not_compared():
    X, y = clinics()
    X.loc[3, "dose"] = np.nan
    model = Multilevel("clinic", missing="drop")
    models = {"dose": clone(model).fit(X, y), "level": model.fit(X[["clinic"]], y)}
    with pytest.raises(bt.InputError, match="'dose' left out rows that another model kept"):
        bt.compare_models(models, X, y, by="clinic")
