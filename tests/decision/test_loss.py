import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB

import bayestwin as bt
from bayestwin.decision.loss import average

CHANCES = {"A": 0.6, "B": 0.3, "C": 0.1}
COSTS = pd.DataFrame([[0, 1, 20], [1, 0, 20], [1, 1, 0]], index=list("ABC"), columns=list("ABC"))


def test_a_costly_class_is_chosen_though_least_probable():
    assert_allclose(bt.risk(CHANCES, COSTS), [[2.3, 2.6, 0.9]])
    assert bt.decide(CHANCES, COSTS).tolist() == ["C"]
    assert bt.decide(CHANCES, COSTS.T).tolist() == ["A"]


def test_an_action_need_not_be_a_class():
    loss = COSTS.astype(float)
    loss.loc["refer"] = 0.5
    assert bt.decide(CHANCES, loss).tolist() == ["refer"]


def test_the_loss_is_read_by_label():
    shuffled = COSTS.loc[["C", "A", "B"], ["B", "C", "A"]]
    assert bt.risk(CHANCES, shuffled).iloc[0].to_dict() == pytest.approx(
        {"A": 2.3, "B": 2.6, "C": 0.9}
    )


@pytest.mark.parametrize(
    ("probabilities", "classes"),
    [
        (pd.Series(CHANCES), None),
        (pd.DataFrame([CHANCES]), None),
        (pl.DataFrame([CHANCES]), None),
        ([0.1, 0.6, 0.3], ["C", "A", "B"]),
        (np.array([[0.6, 0.3, 0.1]], dtype=np.float32), np.array(list("ABC"))),
    ],
)
def test_probabilities_come_in_any_form(probabilities, classes):
    assert_allclose(bt.risk(probabilities, COSTS, classes=classes), [[2.3, 2.6, 0.9]], rtol=1e-6)


def test_rows_keep_their_index():
    assert bt.risk(pd.DataFrame([CHANCES], index=["Ann"]), COSTS).index.tolist() == ["Ann"]


def test_zero_one_loss_gives_any_classifiers_predictions():
    X, y = load_iris(return_X_y=True)
    model = GaussianNB().fit(X, y)
    decided = bt.decide(model.predict_proba(X), "zero-one", classes=model.classes_)
    assert_array_equal(decided, model.predict(X), strict=True)


def test_a_loss_from_a_file_serves_numbered_classes():
    loss = pd.read_csv(io.StringIO("action,1,0\nact,0,1\nwait,9,0\n"), index_col=0)
    assert_allclose(bt.risk([[0.8, 0.2]], loss, classes=[0, 1]), [[0.8, 1.8]])


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (COSTS.rename(columns={"C": "D"}), "lacks 'C' and it also has 'D'"),
        (COSTS[["A", "B"]].rename(columns=str.lower), "transpose the table"),
        (COSTS.to_numpy(), "DataFrame"),
        (COSTS.iloc[:0], "no rows"),
        (COSTS.rename(index={"B": "A"}), "'A' comes more than once"),
        (COSTS.replace(20, np.inf), "action 'A' when the class is 'C'"),
        (COSTS.astype(object).replace(20, "much"), "not 'much'"),
    ],
)
def test_a_bad_loss_is_refused(loss, message):
    with pytest.raises(bt.InputError, match=message):
        bt.risk(CHANCES, loss)


@pytest.mark.parametrize(
    ("probabilities", "classes", "message"),
    [
        ([[0.6, 0.3, 0.1]], None, "no labels"),
        ([[0.6, 0.4]], "ABC", "2 probabilities a row but 3 classes"),
        ([[0.6, 0.3, 0.3]], "ABC", "add up to 1"),
        ([[1.2, -0.3, 0.1]], "ABC", "0 or more"),
        ([[np.nan, 0.5, 0.5]], "ABC", "row 0"),
        (CHANCES, "CBA", "leave classes out"),
    ],
)
def test_bad_probabilities_are_refused(probabilities, classes, message):
    with pytest.raises(bt.InputError, match=message):
        bt.risk(probabilities, COSTS, classes=classes and list(classes))


def test_a_weight_counts_as_copies_in_an_average(rng):
    values, weights = rng.normal(size=7), np.array([0, 3, 1, 2, 5, 1, 1])
    copies = pd.Series(values.repeat(weights))
    assert_allclose(average(values, weights), [copies.mean(), copies.sem(), 13])
