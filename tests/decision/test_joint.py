import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayestwin as bt

TEST = pd.DataFrame({"positive": [0.05, 0.9], "negative": [0.95, 0.1]}, index=["well", "ill"])


def test_bayes_theorem_inverts_a_conditional():
    table = bt.JointTable.from_conditional(
        {"ill": 0.01, "well": 0.99}, TEST, names=("health", "test")
    )
    # Of 10,000 people, 90 ill and 495 well ones test positive.
    assert table.marginal("test")["positive"] == pytest.approx(585 / 10_000)
    assert table.given("test", "positive")["ill"] == pytest.approx(90 / 585)
    assert table.conditional(given="test").loc["negative", "ill"] == pytest.approx(10 / 9415)
    assert_allclose(table.conditional(given="health").loc[TEST.index], TEST)


def test_two_columns_agree_with_pandas(rng):
    rows = pd.DataFrame({"色泽": rng.choice(list("abc"), 50), "size": rng.integers(4, size=50)})
    weights = rng.integers(3, size=50)
    table = bt.JointTable.from_columns(rows["色泽"], rows["size"], sample_weight=weights)
    copies = rows.loc[rows.index.repeat(weights)].reset_index()
    assert table.names == ("色泽", "size")
    assert "色泽" in repr(table)
    for ours, way in [(table.probabilities, "all"), (table.conditional(given="size").T, "columns")]:
        theirs = pd.crosstab(copies["色泽"], copies["size"], normalize=way)
        pd.testing.assert_frame_equal(ours, theirs)


def test_nothing_is_conditioned_on_the_impossible():
    table = bt.JointTable(pd.DataFrame({"a": [1, 0], "b": [3, 0]}, index=["x", "y"]))
    conditional = table.conditional(given="row")
    assert_allclose(conditional, [[0.25, 0.75], [np.nan, np.nan]])
    assert "'y'" in conditional.attrs["notes"][0]
    with pytest.raises(bt.InputError, match="never 'y'"):
        table.given("row", "y")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bt.JointTable([[1, 2]]), "DataFrame"),
        (lambda: bt.JointTable(-TEST), "0 or more"),
        (lambda: bt.JointTable(0 * TEST), "no counts"),
        (lambda: bt.JointTable(TEST, names=("a", "a")), "different names"),
        (lambda: bt.JointTable(TEST.loc[["ill", "ill"]]), "twice"),
        (lambda: bt.JointTable(TEST).marginal("rows"), "did you mean 'row'"),
        (lambda: bt.JointTable(TEST).given("row", "dead"), "unknown level"),
        (lambda: bt.JointTable.from_columns(["a", None], [1, 2]), "1 missing"),
        (lambda: bt.JointTable.from_columns(["a"], [1, 2]), "differ in length"),
        (lambda: bt.JointTable.from_columns(range(4000), range(4000)), "limit"),
        (lambda: bt.JointTable.from_conditional({"ill": 1.0}, TEST), "a row for each"),
        (lambda: bt.JointTable.from_conditional({"ill": 0.5, "well": 0.6}, TEST), "marginal must"),
        (lambda: bt.JointTable.from_conditional({"ill": 1, "well": 0}, 2 * TEST), "row 'well'"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(bt.InputError, match=message):
        call()
