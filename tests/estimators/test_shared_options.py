"""Options and methods that mean the same in every estimator that has them."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, cross_val_score

import bayestwin as bt
from bayestwin.comparison.predictive import check_predictions
from bayestwin.comparison.result import Rows
from tests.families import FAMILIES, fitted

ONE_OF_EACH = [
    *("gaussian", "gaussian-columns", "poisson", "regression", "lasso"),
    *("gaussian-bayes", "logistic", "naive-bayes"),
]
CLASSIFIERS = [name for name in ONE_OF_EACH if is_classifier(FAMILIES[name].estimator())]
HOLES = [0, 7, 8]


def with_holes(name):
    """Return a model that drops rows, rows of which it must drop `HOLES`, and the other rows."""
    _, X, y = fitted(name, 40)
    X, y = pd.Series(X) if X.ndim == 1 else pd.DataFrame(X), None if y is None else pd.Series(y)
    complete = X.drop(index=HOLES), None if y is None else y.drop(index=HOLES)
    in_target = [] if y is None else HOLES if name == "naive-bayes" else HOLES[:1]
    X = X.astype(float) if X.ndim == 1 else X.copy()
    X.iloc[[at for at in HOLES if at not in in_target]] = np.nan
    y = None if y is None else y.mask(y.index.isin(in_target))
    return FAMILIES[name].estimator().set_params(missing="drop"), (X, y), complete


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_dropping_rows_is_deleting_them_and_saying_so(name, tmp_path):
    model, rows, complete = with_holes(name)
    with pytest.raises(bt.InputError, match="missing='drop'"):
        FAMILIES[name].estimator().fit(*rows)
    expected = FAMILIES[name].estimator().fit(*complete)
    assert_frame_equal(model.fit(*rows).summary(), expected.summary())
    assert "3 rows with missing cells were left out." in model.notes_
    assert model.score(*rows) == pytest.approx(expected.score(*complete))
    assert np.isfinite(cross_val_score(model, *rows, cv=2, error_score="raise")).all()
    bt.save(model, tmp_path / "model.btwin")
    assert bt.load(tmp_path / "model.btwin").n_dropped_ == 3
    if hasattr(model, "merge"):
        assert model.merge(model).partial_fit(*rows).n_dropped_ == 9


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_the_pymc_twin_drops_the_same_rows_and_keeps_their_numbers(name):
    model, rows, complete = with_holes(name)
    model.fit(*rows).set_params(missing="raise")  # which waits for the next fit
    target = model._textbook(*rows, None)
    owners = np.unique(np.concatenate(list(target.rows.values())))
    assert owners.tolist() == complete[0].index.tolist()
    points = model.posterior_.probes(400, seed=1)[None]
    assert check_predictions(model, Rows(*rows), points, seed=1).variables


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_held_out_scores_pass_over_rows_that_do_not_count(name):
    model, rows, complete = with_holes(name)
    weights = 1.0 - rows[0].index.isin(HOLES)
    strict = FAMILIES[name].estimator().fit(*rows, weights)
    for found in (model.fit(*rows).diagnose(*rows, None, 1), strict.diagnose(*rows, weights, 1)):
        assert found.held_out.rows.tolist() == complete[0].index.tolist()


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_score_counts_a_weight_as_copies(name):
    model, X, y = fitted(name)
    weights = np.resize([0, 1, 3], len(X))
    copies = np.repeat(np.arange(len(X)), weights)
    repeated = X.iloc[copies] if hasattr(X, "iloc") else X[copies], None if y is None else y[copies]
    assert model.score(X, y, sample_weight=weights) == pytest.approx(model.score(*repeated))


def test_the_gaussian_classifier_predicts_from_draws():
    model, X, _ = fitted("gaussian-bayes")
    points = model.posterior_.sample(200, seed=1)
    values = model.posterior_.layout.unflatten(points)
    joint = np.array(
        [
            [p * stats.multivariate_normal(*each).pdf(X) for p, *each in zip(*draw, strict=True)]
            for draw in zip(*values.values(), strict=True)
        ]
    )
    averaged = joint.sum(axis=0) / joint.sum(axis=(0, 1))
    assert_allclose(model.predict_proba(X, draws=points), averaged.T)
    ends = np.quantile(joint / joint.sum(axis=1, keepdims=True), [0.1, 0.9], axis=0)
    assert_allclose(model.predict_proba_interval(X, 0.8, draws=points), ends.T, atol=1e-12)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_no_rows_give_no_predictions(name):
    model, X, _ = fitted(name)
    draws = model.posterior_.probes(5, seed=1)
    assert model.predict_proba(X[:0], draws=draws).shape == (0, 3)
    assert model.predict_proba_interval(X[:0], draws=draws).shape == (0, 3, 2)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_binned_classes_become_text_with_a_warning(name):
    model, X, _ = fitted(name)
    y = pd.qcut(pd.DataFrame(X).iloc[:, 0].fillna(0), 2)
    with pytest.warns(bt.BayestwinWarning, match="of type Interval"):
        model = clone(model).fit(X, y)
    assert model.score(X, y) == (model.predict(X) == y.astype(str)).mean() > 0.5


def test_a_search_can_vary_a_field_of_the_prior():
    _, X, y = fitted("regression", 60)
    model = bt.BayesianLasso(bt.priors.Laplace(coef_scale=1), noise_variance=2.6)
    search = GridSearchCV(model, {"prior__coef_scale": [1e-4, 2.0]}, error_score="raise").fit(X, y)
    assert search.best_estimator_.prior == bt.priors.Laplace(coef_scale=2.0)
    with pytest.raises(bt.InputError, match="did you mean 'coef_scale'"):
        model.set_params(prior__coef_scales=2)
    with pytest.raises(bt.InputError, match="only a prior record"):
        bt.BayesianLasso().set_params(prior__coef_scale=2)


@pytest.mark.parametrize("kind", [bt.BayesianLinearRegression, bt.BayesianLasso])
def test_coefficients_have_names(kind):
    _, X, y = fitted("regression-labels")
    model = kind().fit(X[["soil", "rain"]], y)
    assert model.coef_names_.tolist() == ["soil=loam", "soil=sand", "rain"]
    assert len(model.coef_) == 3


@pytest.mark.parametrize("kind", [bt.BayesianLinearRegression, bt.BayesianLogisticRegression])
def test_columns_that_are_labels_by_accident_are_noted(kind, rng):
    X = pd.DataFrame(
        {
            "power": rng.choice(["90", "110", "130", "?"], 30),
            "plate": [f"k{at}" for at in range(30)],
            "maker": rng.choice(["ford", "fiat"], 30),
        }
    )
    y = np.resize([0, 1], 30)
    notes = " ".join(kind().fit(X, y).notes_)
    assert "count as labels in 'power'. " in notes
    assert "'plate' has 30 levels in 30 rows" in notes
    assert "count as labels in 'power'. " in " ".join(bt.NaiveBayes().fit(X, y).notes_)


def test_logistic_regression_says_whose_odds_it_gives():
    y = pd.Series(pd.Categorical(["low", "low", "high", "low", "high"], ["low", "high"]))
    model = bt.BayesianLogisticRegression().fit(np.arange(5.0)[:, None], y)
    assert model.coef_[0, 0] < 0
    assert "The parameters give the log odds of 'low' against 'high'." in model.notes_


def test_quantiles_refuse_what_is_no_probability():
    model, X, _ = fitted("regression")
    for distribution in (model.predictive(X), model.posterior_.marginal("noise_variance")):
        with pytest.raises(bt.InputError, match="between 0 and 1"):
            distribution.quantile(95)
    with pytest.raises(bt.InputError, match="pass a column"):
        model.predictive(X).quantile([0.05, 0.95])


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_a_score_refuses_a_target_of_another_length(missing):
    model, X, y = fitted("regression")
    with pytest.raises(ValueError, match=r"inconsistent numbers|has 20 rows"):
        model.set_params(missing=missing).fit(X, y).score(X[:20], y, np.resize([0, 1], 20))


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_subclass_need_not_take_every_argument(name):
    model, X, y = fitted(name)

    class Own(type(model)):
        def __init__(self, prior=model.prior, concentration=1.0):
            vars(self).update(model.get_params(), prior=prior, concentration=concentration)
            del self.missing

    assert Own().fit(X, y).score(X, y) == model.score(X, y)


def test_weights_routed_to_the_fit_need_not_reach_the_score(rng):
    X, weights = rng.normal(size=(20, 2)), rng.uniform(1, 2, 20)
    with sklearn.config_context(enable_metadata_routing=True):
        model = bt.BayesianGaussian().set_fit_request(sample_weight=True)
        scores = cross_val_score(model, X, params={"sample_weight": weights}, cv=2)
    assert scores[0] == bt.BayesianGaussian().fit(X[10:], sample_weight=weights[10:]).score(X[:10])


def test_one_draw_that_rules_a_row_out_spoils_intervals_but_not_the_average():
    model = bt.NaiveBayes("bernoulli").fit([[1], [1], [0], [1]], [0, 0, 1, 1])
    draws = {"class_probability": [0.5, 0.5], "success_probability": [[[1], [1]], [[0.8], [0.4]]]}
    assert_allclose(model.predict_proba([[0]], draws=draws), [[0.25, 0.75]])
    with pytest.raises(bt.InputError, match="position 1 is impossible"):
        model.predict_proba_interval([[1], [0]], draws=draws)


def test_a_level_of_dropped_rows_only_does_not_reach_the_folds():
    _, X, y = fitted("logistic-quadrature", 60)
    X = pd.DataFrame({"x": X[:, 0], "group": np.resize(["u", "v", "v"], 60)})
    X.loc[0] = np.nan, "rare"
    model = bt.BayesianLogisticRegression("reference", missing="drop").fit(X, y)
    assert len(model.diagnose(X, y, None, 1).held_out.rows) == 59
