"""Labelled priors are matched to the columns by label, as tables and losses are."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.base import clone

import bayestwin as bt
from bayestwin import priors
from tests.families import COEF_PRIOR, fitted

NAMES, OTHER_ORDER = ["a", "b", "c"], ["c", "a", "b"]
MEAN, MATRIX = np.array(COEF_PRIOR["coef_mean"]), np.array(COEF_PRIOR["coef_covariance"])


def wishart(vector, matrix):
    return priors.NormalInverseWishart(
        mean=vector, mean_count=2.3, covariance_dof=4.1, covariance_scale=matrix
    )


MODELS = {
    "regression": lambda vector, matrix: bt.BayesianLinearRegression(
        priors.RegressionKnownVariance(coef_mean=vector, coef_covariance=matrix, noise_variance=9)
    ),
    "lasso": lambda vector, _: bt.BayesianLasso(priors.Laplace(coef_scale=abs(vector))),
    "logistic": lambda vector, _: bt.BayesianLogisticRegression(priors.Normal(coef_sd=abs(vector))),
    "gaussian": lambda *given: bt.BayesianGaussian(wishart(*given)),
    "gaussian-bayes": lambda *given: bt.GaussianBayesClassifier(wishart(*given)),
}


@pytest.fixture
def rows():
    _, X, y = fitted("regression", 12)
    return pd.DataFrame(X, columns=NAMES), (y > np.median(y)).astype(int)


@pytest.mark.parametrize("build", MODELS.values(), ids=list(MODELS))
def test_the_order_of_labels_is_irrelevant(build, rows, tmp_path):
    vector = pd.Series(MEAN, NAMES)[OTHER_ORDER]
    matrix = pd.DataFrame(MATRIX, NAMES, NAMES).loc[["b", "c", "a"], NAMES[::-1]]
    expected = build(MEAN, MATRIX).fit(*rows).summary()
    travelled = clone(pickle.loads(pickle.dumps(build(vector, matrix))))
    bt.save(travelled.fit(*rows), tmp_path / "model.btwin")
    assert_frame_equal(bt.load(tmp_path / "model.btwin").summary(), expected)


def test_dicts_and_rows_of_a_summary_are_labels_too(rows):
    by_name = dict(zip(OTHER_ORDER, MEAN[[2, 0, 1]], strict=True))
    for vector in (by_name, pd.Series(by_name).rename("coef[{}]".format), pd.Series(MEAN)):
        assert_allclose(MODELS["regression"](vector, 1e-12).fit(*rows).coef_, MEAN, atol=1e-9)


def test_a_joint_prior_keeps_its_labels(rows):
    mean = pd.Series([*MEAN[[2, 0, 1]], 5], [*OTHER_ORDER, "intercept"])
    prior = priors.RegressionKnownVariance.from_joint(
        mean=mean, covariance=1e-12 * np.eye(4), noise_variance=9
    )
    assert_allclose(bt.BayesianLinearRegression(prior).fit(*rows).coef_, MEAN, atol=1e-9)


def test_other_labels_are_read_in_order_with_a_warning(rows):
    with pytest.warns(bt.BayestwinWarning, match="labels 'p', 'q', 'r', not 'a', 'b', 'c'"):
        model = MODELS["regression"](pd.Series(MEAN, list("pqr")), 1e-12).fit(*rows)
    assert_allclose(model.coef_, MEAN, atol=1e-9)
    with pytest.raises(bt.InputError, match="has 2 entries"):
        MODELS["regression"]({"a": 1, "b": 2}, 1.0).fit(*rows)


def test_a_dict_needs_the_right_keys_even_if_they_are_numbers(rows):
    X, y = rows[0].set_axis([2021, 2020, 2019], axis=1), rows[1]
    model = MODELS["regression"]({2019: 0.3, 2020: 0.2, 2021: 0.1}, 1e-12)
    assert_allclose(model.fit(X, y).coef_, [0.1, 0.2, 0.3], atol=1e-9)
    for other in (rows[0], X.to_numpy()):
        with pytest.raises(bt.InputError, match="just those keys"):
            model.fit(other, y)


def test_plain_lists_follow_the_columns_whatever_stands_beside_them(rows):
    zeros, tight = pd.Series(0.0, OTHER_ORDER), [1e-12, 9, 9]
    beside = priors.RegressionKnownVariance(
        coef_mean=zeros, coef_covariance=tight, noise_variance=1
    )
    replaced = replace(beside, coef_covariance=zeros + 1)
    for prior in (beside, replace(replaced, coef_covariance=tight)):
        coef = bt.BayesianLinearRegression(prior).fit(*rows).coef_
        assert (abs(coef) < 1e-9).tolist() == [True, False, False]


def test_labels_tell_priors_apart_only_where_both_have_them(rows):
    plain, named, other = (
        priors.Normal(coef_sd=each)
        for each in ([1, 2, 3], pd.Series([1, 2, 3], NAMES), pd.Series([1, 2, 3], OTHER_ORDER))
    )
    assert plain == named != other
    assert (named.coef_sd[0], type(named.coef_sd.sum())) == (1, np.float64)
    on_array = bt.BayesianLogisticRegression(other).fit(rows[0].to_numpy(), rows[1])
    assert_allclose(on_array.coef_, bt.BayesianLogisticRegression(plain).fit(*rows).coef_)
