"""Whatever holds a table, every registered estimator makes the same of it, or says why not."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.base import is_classifier, is_regressor

import bayestwin as bt
from bayestwin.interface import registry
from bayestwin.interface.protocols import Streams

ALL = list(registry.BUILT_IN)
ONLY_NUMBERS = ("gaussian", "poisson", "binomial", "gaussian-bayes")


def build(name, **options):
    kind = registry.estimator_type(name)
    return kind(groups="town", **options) if name == "multilevel" else kind(**options)


def is_supervised(name):
    return is_classifier(build(name)) or is_regressor(build(name))


SUPERVISED = [name for name in ALL if is_supervised(name)]
WITH_LABELS = [name for name in ALL if name not in ONLY_NUMBERS]
STREAMING = [name for name in ALL if isinstance(build(name), Streams)]


def rows(name, seed=0, n=40):
    """Return a frame that suits the model, and a target or None."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(3, 2, n).round(9), "count": rng.poisson(6, n)})
    y = (X["x"] - 0.3 * X["count"] + rng.normal(0, 2, n)).round(9).rename("y")
    if name == "poisson":
        X["x"] = rng.poisson(2, n)
    if name == "binomial":
        X = (X.median() < X).astype(int)
    if name in WITH_LABELS:
        X["town"] = rng.permutation(np.resize(["Köln", "a, b", 'the "end"', "青岛"], n))
    if is_classifier(build(name)):
        y = (y > y.median()) * 7 + 3
    return X, y if is_supervised(name) else None


def answers(model, X):
    if is_classifier(model):
        return model.predict_proba(X)
    return model.predict(X) if is_regressor(model) else model.score_samples(X)


def assert_same_fit(model, expected, X):
    assert model.twin_pair().layout.labels == expected.twin_pair().layout.labels
    assert_allclose(answers(model, X), answers(expected, X), rtol=1e-7)
    if is_classifier(model):
        assert model.classes_.tolist() == expected.classes_.tolist()


def arrow(frame, text):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    columns = [
        text(column) if pa.types.is_large_string(column.type) else column for column in table
    ]
    return pa.table(columns, names=table.column_names)


def saved_as(suffix, write):
    def convert(frame, folder):
        write(frame, path := folder / f"table.{suffix}")
        return bt.read_table(path)

    return convert


def relabelled(frame):
    return frame.set_axis(np.random.default_rng(0).permutation(len(frame)))


CONTAINERS = {
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow dtypes": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "dict": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_records(index=False),
    "polars": pl.from_pandas,
    "polars, wide": lambda frame: pl.from_pandas(frame).cast(
        {pl.Int64: pl.Int128, pl.String: pl.Categorical}
    ),
    "arrow with an index": lambda frame: pa.table(relabelled(frame)),
    "record batch": pa.RecordBatch.from_pandas,
    "string views": lambda frame: arrow(frame, lambda column: column.cast(pa.string_view())),
    "dictionaries": lambda frame: arrow(frame, lambda column: column.dictionary_encode()),
    "xarray": xr.Dataset.from_dataframe,
}
FILES = {
    "csv": saved_as("csv", lambda frame, path: frame.to_csv(path, index=False)),
    "german csv": saved_as("txt", lambda frame, path: frame.to_csv(path, sep=";", decimal=",")),
    "parquet": saved_as("parquet", lambda frame, path: relabelled(frame).to_parquet(path)),
    "workbook": saved_as("xlsx", lambda frame, path: frame.to_excel(path, index=False)),
}


@pytest.mark.parametrize("name", ALL)
def test_every_container_and_file_gives_the_same_fit(name, tmp_path, subtests):
    X, y = rows(name, seed=ALL.index(name))
    expected = build(name).fit(X, y)
    for label, convert in CONTAINERS.items():
        with subtests.test(label):
            held = convert(X)
            target = None if y is None else convert(y.to_frame())
            assert_same_fit(build(name).fit(held, target), expected, held)
            assert expected.score(held, target) == pytest.approx(expected.score(X, y))
    for label, convert in FILES.items():
        with subtests.test(label):
            frame = convert(pd.concat([X, y], axis=1), tmp_path)
            target = None if y is None else frame.pop("y")
            assert_same_fit(build(name).fit(frame, target), expected, frame)


@pytest.mark.parametrize("name", ALL)
def test_columns_are_matched_by_name_and_a_bare_array_is_told(name):
    X, y = rows(name)
    model = build(name).fit(pa.table(X), y)
    expected = answers(model, X)
    assert_allclose(answers(model, pa.RecordBatch.from_pandas(X.iloc[:, ::-1])), expected)
    with pytest.warns(bt.BayestwinWarning, match="no column names.*'x', 'count'"):
        assert_allclose(answers(model, X.to_numpy()), expected)


@pytest.mark.parametrize("name", ALL)
def test_rows_in_another_order_than_their_target_or_weights_are_told(name):
    X, y = rows(name)
    model, weights = build(name).fit(X, y), pd.Series(np.arange(len(X)) % 3 + 1)
    for method in {"fit", "partial_fit", "score"} & set(dir(model)):
        with pytest.warns(bt.BayestwinWarning, match="X and sample_weight .* different orders"):
            getattr(model, method)(X, y, sample_weight=weights[::-1])
        if y is not None:
            with pytest.warns(bt.BayestwinWarning, match="X and y .* different orders"):
                getattr(model, method)(X.sort_values("x"), y)


@pytest.mark.parametrize("name", ALL)
def test_weights_that_sum_to_one_are_told(name):
    X, y = rows(name)
    with pytest.warns(bt.BayestwinWarning, match="40 rows count as 1, .* copies of a row"):
        build(name).fit(X, y, sample_weight=np.full(40, 1 / 40))


@pytest.mark.parametrize("name", WITH_LABELS)
@pytest.mark.parametrize(
    ("form", "remedy"),
    [
        ("2024-03-{:02}", "types={'z': 'date'}"),
        ("{}.5", "types={'z': 'number'}"),
        ("{} kg", "unit"),
    ],
)
def test_dates_and_quantities_as_text_are_told(name, form, remedy):
    X, y = rows(name, n=42)
    X["z"] = [form.format(row // 3 + 1) for row in range(42)]
    assert any("'z'" in note and remedy in note for note in build(name).fit(X, y).notes_)


@pytest.mark.parametrize("name", WITH_LABELS)
def test_an_ordered_dictionary_keeps_its_order(name, tmp_path):
    X, y = rows(name)
    doses = ["lo", "mid", "hi"]
    X["dose"] = pd.Categorical(np.resize(doses[::-1], len(X)), doses, ordered=True)
    expected = build(name).fit(X, y)
    for held in (pa.table(X), FILES["parquet"](X, tmp_path)):
        assert_same_fit(build(name).fit(held, y), expected, X)


@pytest.mark.parametrize("name", ALL)
def test_percent_signs_beside_a_fit_without_them_are_refused(name, tmp_path):
    X, y = rows(name)
    bt.save(build(name).fit(X, y), tmp_path / "model.btwin")
    model = bt.load(tmp_path / "model.btwin")
    X.assign(count=(100 * X["count"]).astype(str) + "%").to_csv(path := tmp_path / "new.csv")
    with pytest.raises(bt.InputError, match="'count' has percent signs"):
        model.fitted_table(bt.read_table(path))
    fractions = bt.read_table(path, percent="fraction")
    assert_allclose(answers(model, fractions), answers(model, X))
    assert build(name).fit(fractions, y).readings_["count"] == {"sign": "%", "percent": "fraction"}


@pytest.mark.parametrize("name", ALL)
def test_a_frame_without_columns_is_an_intercept_alone_or_refused(name):
    X, y = rows(name)
    if name in ("regression", "logistic", "robust"):
        assert np.ptp(answers(build(name).fit(X[[]], y), X[[]]), axis=0).max() == 0
    else:
        with pytest.raises(bt.InputError, match=r"0 feature|no column|'town'"):
            build(name).fit(X[[]], y)


class TestDask:
    @pytest.fixture(autouse=True)
    def one_thread(self):
        with dask.config.set(scheduler="synchronous"):
            yield

    @pytest.mark.parametrize("name", STREAMING)
    def test_files_beside_an_array_fit_and_score_as_one_frame(self, name, tmp_path):
        X, y = rows(name)
        if name not in ONLY_NUMBERS[:3]:
            X.loc[5, "x"] = np.nan
        y = None if y is None else y.to_numpy()
        dd.from_pandas(X, npartitions=8).to_parquet(tmp_path)
        lazy, expected = dd.read_parquet(tmp_path), build(name, missing="drop").fit(X, y)
        model = build(name, missing="drop").fit(lazy, y)
        assert_same_fit(model, expected, X.dropna())
        assert model.score(lazy, y) == pytest.approx(expected.score(X, y))

    @pytest.mark.parametrize("name", ALL)
    def test_a_lazy_result_keeps_the_fit_that_made_it(self, name):
        X, y = rows(name)
        model = build(name).fit(X, y)
        expected, lazy = answers(model, X), answers(model, dd.from_pandas(X, npartitions=2))
        getattr(model, "partial_fit", model.fit)(*rows(name, seed=1))
        model.fit(*rows(name, seed=2))
        assert_allclose(lazy.compute(), expected)

    @pytest.mark.parametrize("name", sorted({*STREAMING} & {*SUPERVISED}))
    def test_rows_that_dask_sorted_are_refused(self, name):
        X, y = (relabelled(each) for each in rows(name))
        for target in (y, y.to_numpy()):
            with pytest.raises(bt.InputError, match="from_pandas sorts"):
                build(name).fit(dd.from_pandas(X, npartitions=3), target)
        model = build(name).fit(dd.from_pandas(X, npartitions=3, sort=False), y)
        assert_same_fit(model, build(name).fit(X, y), X)
        with pytest.raises(bt.InputError, match="from_pandas sorts"):
            model.score(dd.from_pandas(X, npartitions=3), y)

    def test_rows_that_dask_may_have_reordered_are_told(self):
        X, y = rows("gaussian-bayes")
        model, shuffled = bt.GaussianBayesClassifier(), relabelled(y)
        with pytest.warns(bt.BayestwinWarning, match="may have their rows in different orders"):
            model.fit(dd.from_pandas(relabelled(X), npartitions=2).values, shuffled)
        with pytest.warns(bt.BayestwinWarning, match="may have their rows in different orders"):
            model.fit(*(dd.from_pandas(each, 2, sort=False) for each in (X, shuffled)))
        model.fit(da.from_array(X.to_numpy(), 20), shuffled)

    def test_values_of_unknown_length(self):
        X, y = rows("gaussian-bayes")
        expected = bt.GaussianBayesClassifier().fit(X.to_numpy(), y)
        lazy = dd.from_pandas(X.assign(y=y), npartitions=3)
        values = lazy[list(X)].values
        for target in (y.to_numpy(), lazy["y"], lazy["y"].values, da.from_array(y.to_numpy(), 7)):
            model = bt.GaussianBayesClassifier().fit(values, target)
            assert_allclose(answers(model, values).compute(), answers(expected, X.to_numpy()))
            assert model.score(values, target) == expected.score(X.to_numpy(), y)

    def test_only_the_columns_in_use_are_read(self, rng):
        frame, asked = pd.DataFrame(rng.normal(size=(20, 24))).add_prefix("c"), set()

        def read(start, columns=None):
            asked.update(frame if columns is None else columns)
            return frame[start : start + 10][list(frame) if columns is None else columns]

        lazy = dd.from_map(read, [0, 10], meta=frame[:0])
        model = bt.BayesianLinearRegression().fit(lazy[["c3"]], lazy["c7"])
        model.predict(lazy[["c3"]]).compute()
        model.score(lazy[["c3"]], lazy["c7"])
        assert asked == {"c3", "c7"}
