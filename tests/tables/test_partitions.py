import os
import signal
from itertools import pairwise
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

import bayestwin as bt
from tests.families import FAMILIES, fitted

NAMES = ["gaussian", "gaussian-columns", "gaussian-bayes", "regression-labels", "naive-bayes"]


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def lopsided(name):
    """Return a single fit and its rows, sorted so that most partitions lack a class or level."""
    model, X, y = fitted(name, 60)
    frame = pd.DataFrame(X).rename(columns=lambda c: f"x{c}" if isinstance(c, int) else c)
    frame = frame.assign(target=0 if y is None else y)
    return model, frame.sort_values("soil" if "soil" in frame else "target"), y is not None


def partitions(frame):
    cuts = [0, 0, 1, 9, 9, 14, 20, 27, 33, 41, 48, 60, 60]
    return [frame.iloc[start:end] for start, end in pairwise(cuts)]


def split(frame, name, supervised):
    X = frame["x0"] if name == "gaussian" else frame.drop(columns="target")
    return X, frame["target"] if supervised else None


@pytest.mark.parametrize("name", NAMES)
def test_a_cluster_gives_the_single_fit_and_its_predictions(client, name):
    single, frame, supervised = lopsided(name)
    lazy = dd.from_map(pd.DataFrame, partitions(frame), meta=frame.iloc[:0])
    X, y = split(lazy, name, supervised)
    model = FAMILIES[name].estimator().fit(X, y)
    assert_frame_equal(model.summary(), single.summary(), rtol=1e-9)
    rows = split(frame, name, supervised)[0]
    for method in {"predict", "predict_proba", "score_samples"} & set(dir(model)):
        lazily, expected = getattr(model, method)(X), getattr(model, method)(rows)
        assert isinstance(lazily, da.Array)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(lazily.compute(), expected)
        else:
            np.testing.assert_array_equal(lazily.compute(), expected)


def die_once(rows, marker):
    if len(rows) == 8 and not Path(marker).exists():
        Path(marker).write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGKILL)
    return rows


def test_a_worker_killed_midway_changes_nothing(client, tmp_path):
    single, frame, _ = lopsided("naive-bayes")
    marker = tmp_path / "killed"
    lazy = dd.from_map(die_once, partitions(frame), args=[str(marker)], meta=frame.iloc[:0])
    model = bt.NaiveBayes().fit(*split(lazy, "naive-bayes", True))
    assert int(marker.read_text()) != os.getpid()
    assert_frame_equal(model.summary(), single.summary(), rtol=1e-9)


def test_arrays_of_any_chunks_with_weights(client, rng):
    _, X, y = fitted("regression", 50)
    weights = rng.integers(0, 4, 50)
    single = bt.BayesianLinearRegression().fit(X, y, weights)
    lazy = da.from_array(X, chunks=(7, 2))
    model = bt.BayesianLinearRegression().fit(lazy, da.from_array(y, chunks=11), weights)
    assert_frame_equal(model.summary(), single.summary(), rtol=1e-9)
    np.testing.assert_allclose(model.predict_interval(lazy).compute(), single.predict_interval(X))


def test_risks_keep_the_index(client):
    model, X, _ = fitted("naive-bayes")
    lazily = model.risk(dd.from_pandas(X, npartitions=3), "zero-one")
    assert_frame_equal(lazily.compute(), model.risk(X, "zero-one"), check_column_type=False)


def test_what_cannot_be_distributed_is_refused():
    _, X, y = fitted("logistic")
    lazy = da.from_array(X, chunks=10)
    with pytest.raises(bt.InputError, match=r"compute\(\)"):
        bt.BayesianLogisticRegression().fit(lazy, y)
    with pytest.raises(bt.InputError, match="30 rows but y has 29"):
        bt.NaiveBayes().fit(lazy, y[1:])
    with pytest.raises(bt.InputError, match="3 partitions but y has 2"):
        bt.NaiveBayes().fit(lazy, dd.from_pandas(pd.Series(y), npartitions=2))
