import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from bayestwin.decision.duplicates import near_duplicates
from bayestwin.tables.table import as_table


def search(X, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    pairs, notes = near_duplicates(as_table(X, sparse=True), y, weights, np.random.default_rng(0))
    return {(pair.first, pair.second): pair.association for pair in pairs}, notes


@pytest.fixture
def y(rng):
    return rng.integers(3, size=400)


def test_copies_of_every_kind_are_found_through_holes(rng, y):
    height, age = rng.normal(y, 1), rng.uniform(0, 80, 400)
    colour = rng.integers(4, size=400)
    X = pd.DataFrame(
        {
            "height": height,
            "age": age,
            "colour": np.array(list("rgby"))[colour],
            "noise": rng.normal(size=400),
            "shortness": np.exp(-height),
            "decade": pd.Categorical(age // 10),
            "paint": np.array(list("zqxw"))[colour],
            "id": [f"row {row}" for row in range(400)],
            "constant": 1.0,
            "empty": None,
        }
    )
    found, notes = search(X.mask(rng.random(X.shape) < 0.25), y)
    assert found.keys() == {("height", "shortness"), ("age", "decade"), ("colour", "paint")}
    assert not notes


def test_columns_that_only_follow_the_class_are_innocent(rng, y):
    X = pd.DataFrame({"a": rng.normal(20 * y), "b": rng.normal(20 * y), "c": y.astype(str), "d": y})
    assert X.a.corr(X.b) > 0.99
    assert search(X, y)[0] == {}


def test_in_one_class_the_measures_are_the_familiar_ones(rng):
    a, level = rng.normal(size=300), rng.integers(3, size=300)
    other = np.where(rng.random(300) < 0.05, rng.integers(3, size=300), level)
    X = pd.DataFrame(
        {"a": a, "b": rng.normal(a, 0.3), "c": level.astype(str), "d": other.astype(str)}
    )
    assert search(X, np.zeros(300, int))[0] == pytest.approx(
        {
            ("a", "b"): stats.spearmanr(X.a, X.b).statistic,
            ("c", "d"): stats.contingency.association(pd.crosstab(X.c, X.d).to_numpy()),
        }
    )


def test_few_rows_raise_no_alarm_by_chance(rng):
    X = rng.normal(size=(8, 60))
    assert np.abs(np.triu(stats.spearmanr(X).statistic, 1)).max() > 0.9
    assert search(X, np.arange(8) % 2)[0] == {}


def test_a_weight_counts_as_copies(rng, y):
    X = rng.normal(rng.normal(size=(400, 1)), 0.2, (400, 2))
    weights = rng.integers(4, size=400)
    found = search(X, y, weights.astype(float))[0]
    assert found
    assert found == pytest.approx(search(X.repeat(weights, axis=0), y.repeat(weights))[0])


def test_a_wide_sparse_table_is_searched_in_its_fullest_columns(rng, y):
    words = sparse.random_array((400, 50_000), density=0.002, rng=rng)
    common = sparse.csr_array(rng.poisson(0.5, (400, 1)))
    found, notes = search(sparse.hstack([words, common, common]), y)
    assert found == pytest.approx({("x50000", "x50001"): 1})
    assert "fullest 1,000 of 50,002" in notes[0]
