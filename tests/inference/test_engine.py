import arviz as az
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayestwin as bt
from bayestwin.inference.engine import Engine, as_tree
from bayestwin.inference.row_groups import add_row_groups
from tests.families import fitted


def map_error(model):
    found = Engine(model._collapsed()).find_map()
    return np.abs((found - model.posterior_.mode()) / model.posterior_.spread()).max()


@pytest.mark.parametrize(
    ("origin", "unit", "weight"), [(0, 1e-40, 1), (0, 1e40, 1), (1e9, 1, 1), (5, 1, 1e9)]
)
def test_the_map_is_found_at_any_scale(rng, origin, unit, weight):
    X = origin + unit * rng.normal(size=(12, 3))
    y = X @ [1, -2, 0.5] + unit * rng.normal(size=12)
    assert map_error(bt.BayesianGaussian().fit(y, sample_weight=weight)) < 1e-3
    assert map_error(bt.BayesianLinearRegression().fit(X, y, sample_weight=weight)) < 1e-3
    assert map_error(bt.BayesianGaussian().fit(X, sample_weight=weight)) < 1e-3


@pytest.mark.parametrize(("rows", "columns", "noise"), [(50, 100, 1), (40, 3, 0)])
def test_the_lassos_map_is_found_on_wide_tables_and_exact_fits(rng, rows, columns, noise):
    X = rng.normal(size=(rows, columns))
    y = X[:, :3].sum(axis=1) + noise * rng.normal(size=rows)
    assert map_error(bt.BayesianLasso().fit(X, y)) < 1e-3


@pytest.mark.parametrize("unit", [1e-120, 1e120])
def test_a_density_that_overflows_is_refused(rng, unit):
    with pytest.raises(bt.InputError, match="rescale the columns"):
        bt.compare(bt.BayesianGaussian(), unit * rng.normal(size=20))


def test_a_class_without_rows_puts_the_map_on_the_boundary():
    model, X, y = fitted("gaussian-bayes")
    assert map_error(model.partial_fit(X[:0], y[:0], classes=["absent"])) < 1e-3


def test_one_compiled_function_serves_any_rows_and_columns(rng):
    models = [
        bt.BayesianLinearRegression().fit(rng.normal(size=shape), rng.normal(size=shape[0]))
        for shape in ((9, 1), (500, 40))
    ]
    narrow, wide = (Engine(model._collapsed()).model for model in models)
    assert narrow.graphs is wide.graphs
    assert narrow.graphs is not Engine(fitted("gaussian")[0]._collapsed()).model.graphs
    for model in (narrow, wide):
        assert len(model.objective(jacobian=True).function.signatures) == 1


def test_seeds_settle_the_draws_and_threads_do_not(monkeypatch):
    model = fitted("regression")[0]
    first = model.sample(seed=1)["posterior"]
    assert first["coef"].shape == (4, 1000, 3)
    assert not first.equals(model.sample(seed=2)["posterior"])
    monkeypatch.setattr("bayestwin.inference.samplers.thread_count", lambda: 3)
    assert first.equals(model.sample(seed=1)["posterior"])


def test_short_chains_and_coarse_floats_raise_warnings():
    with pytest.warns(bt.BayestwinWarning):
        fitted("gaussian")[0].sample(draws=20, seed=1)
    with pytest.warns(bt.BayestwinWarning) as caught:
        bt.BayesianGaussian().fit(1e15 + np.arange(9.0)).sample(seed=1)
    assert "beyond float64" in str(caught[0].message)


@pytest.mark.parametrize("name", ["regression", "naive-bayes-five-likelihoods", "gaussian-bayes"])
def test_row_groups_hold_each_rows_likelihood(name):
    model, X, y = fitted(name)
    points = model.posterior_.sample((2, 30), seed=1)
    tree = as_tree(model.posterior_.layout, points, {})
    add_row_groups(tree, model._textbook(X, y, None), seed=1)
    (pointwise,) = tree["log_likelihood"].to_dataset().values()
    assert pointwise.shape == (2, 30, len(X))
    assert_allclose(pointwise.to_numpy().sum(axis=-1), -model.negative_log_likelihood(points))
    assert set(tree["posterior_predictive"]) == set(tree["observed_data"])
    assert set(tree["prior"]) == set(tree["posterior"])


def test_arviz_reads_the_draws():
    model, x, _ = fitted("gaussian")
    tree = model.sample(x, draws=500, seed=1)
    assert list(az.summary(tree).index) == ["location", "variance"]
    assert az.loo(tree).p == pytest.approx(2, abs=1)
    assert (az.bfmi(tree)["energy"] > 0.3).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": "nutpy"}, "did you mean 'nutpie'"),
        ({"draws": 0}, "draws must be a whole number"),
        ({"seed": -1}, "seed must be"),
        ({"draws": 10**9}, "more than the limit"),
        ({"tune": 10**9}, "more than the limit"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(bt.InputError, match=message):
        fitted("gaussian")[0].sample(**options)
