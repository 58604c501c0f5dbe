"""Predictions from the plain design, against Bambi's and SciPy's from the same made-up draws."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats

import bayestwin as bt
from bayestwin.formulas.building import build
from bayestwin.formulas.prediction import DRAWS, Predictor
from bayestwin.formulas.specification import Specification


def made_up(plots, formula, family, **fixed):
    """Return what was built, its predictor, and the same draws as Bambi takes them."""
    built, rng = build(Specification.of(formula, family), plots), np.random.default_rng(0)
    model, draws, labelled = built.model.backend.model, {}, {}
    for rv in model.free_RVs:
        name, dims = rv.name.removesuffix("_offset"), model.named_vars_to_dims.get(rv.name, ())
        shape = [len(model.coords[dim]) for dim in dims]
        value = rng.normal(0, 0.2, shape) + rng.normal(0, 0.02, (DRAWS, *shape))
        if name == "threshold":
            value += 2 * np.arange(shape[0]) - 1
        elif name.endswith("_sigma") or name in built.model.marginal_parameters:
            value = 0.6 + 0.1 * abs(value)
        draws[name] = np.full_like(value, fixed[name]) if name in fixed else value
        labelled[name] = (["chain", "draw", *dims], draws[name][None])
    coords = {dim: list(model.coords[dim]) for dim in model.coords if dim != "__obs__"}
    posterior = xr.Dataset(labelled, {"chain": [0], "draw": np.arange(DRAWS), **coords})
    posterior = posterior.transpose(..., *(dim for dim in coords if dim.endswith("__factor_dim")))
    return built, Predictor(built.design, draws), xr.DataTree.from_dict({"posterior": posterior})


def bambis(built, tree, rows):
    found = built.model.predict(tree, data=rows, inplace=False)["posterior"]
    return found[built.model.family.likelihood.parent].transpose("chain", "draw", "__obs__", ...)[0]


@pytest.fixture
def new(plots):
    return plots.iloc[[3, 9, 20, 41]].assign(x=[0.9, 2.2, 1.7, 9.0], z=[0.1, 1.5, -0.4, 2.0])


@pytest.mark.parametrize(
    "right",
    [
        "scale(x) * soil + center(log(x)):z + I(z ** 2 - 1)",
        "poly(x, 3) + poly(z, 2, raw=True)",
        "bs(x, df=5) + np.sqrt(x)",
        "0 + soil + T(dose, 5) + S(block)",
        "C(soil, Treatment('loam')) + I(x > 2)",
        "x + (z|site) + (1|block:dose)",
        "1 + (soil|site) + (1|block/dose)",
    ],
)
def test_new_rows_get_the_means_that_bambi_gives(plots, new, right):
    built, predict, tree = made_up(plots, f"y ~ {right}", "gaussian")
    means, found = bambis(built, tree, new), predict(new, 0.9)
    np.testing.assert_allclose(found["prediction"], means.mean("draw"), rtol=1e-9)
    ends = np.quantile(means, [0.05, 0.95], axis=0).T
    np.testing.assert_allclose(found[["mean_lower", "mean_upper"]], ends, rtol=1e-9)


@pytest.mark.parametrize(
    ("left", "family"),
    [("soil", "categorical"), ("grade", "cumulative"), ("grade", "sratio"), ("alive", "bernoulli")],
)
def test_classes_get_the_probabilities_that_bambi_gives(plots, new, left, family):
    built, predict, tree = made_up(plots, f"{left} ~ x + C(dose) + (1|site)", family)
    expected, found = bambis(built, tree, new).mean("draw").to_numpy(), predict(new, 0.9)
    if family == "bernoulli":
        expected = np.column_stack([1 - expected, expected])
    classes = np.unique(plots[left])
    np.testing.assert_allclose(found[[f"probability[{each}]" for each in classes]], expected)
    assert list(found["prediction"]) == list(classes[expected.argmax(axis=1)])


@pytest.mark.parametrize(
    ("formula", "family", "fixed", "outcome"),
    [
        ("y ~ 1", "gaussian", {"sigma": 0.7}, stats.norm(1.2, 0.7)),
        ("y ~ 1", "lognormal", {"sigma": 0.4}, stats.lognorm(0.4, scale=np.exp(1.2))),
        ("y ~ 1", "gamma", {"alpha": 5}, stats.gamma(5, scale=1 / 1.2 / 5)),
        ("count ~ offset(log(x))", "poisson", {}, stats.poisson(9 * np.exp(1.2))),
        ("count ~ 1", "negativebinomial", {"alpha": 3}, stats.nbinom(3, 3 / (3 + np.exp(1.2)))),
        ("p(hits, trials) ~ 1", "binomial", {}, stats.binom(40, special.expit(1.2))),
        ("p(hits, 12) ~ 1", "binomial", {}, stats.binom(12, special.expit(1.2))),
    ],
)
def test_the_interval_is_that_of_a_new_outcome(plots, formula, family, fixed, outcome):
    _, predict, _ = made_up(plots, formula, family, Intercept=1.2, **fixed)
    found = predict(pd.DataFrame({"x": [9.0], "trials": [40]}), 0.8).iloc[0]
    assert found["prediction"] == pytest.approx(outcome.mean())
    # 20,000 simulated outcomes put a tail probability of 0.1 within 0.002 or so.
    for end, tail in (("lower", 0.1), ("upper", 0.9)):
        assert outcome.ppf(tail - 0.008) <= found[end] <= outcome.ppf(tail + 0.008)


@pytest.mark.parametrize("family", ["zero_inflated_poisson", "hurdle_poisson"])
def test_extra_zeros_lower_the_mean(plots, family):
    _, predict, _ = made_up(plots, "count ~ 1", family, Intercept=2.0, psi=0.6)
    found = predict(plots.head(1)[[]], 0.9).iloc[0]
    assert found["prediction"] == pytest.approx(0.6 * np.exp(2), abs=0.15)
    assert found["lower"] == 0


def test_a_new_group_is_drawn_from_the_population(plots):
    fixed = {"Intercept": 1.2, "1|site_sigma": 0.5, "z|site_sigma": 0.2}
    _, predict, _ = made_up(plots, "count ~ (z|site)", "poisson", **fixed)
    with pytest.warns(bt.BayestwinWarning, match="groups of 'site' that the fit did not see"):
        found = predict(pd.DataFrame({"site": ["west"], "z": [3.0]}), 0.9).iloc[0]
    expected = stats.norm(1.2, np.hypot(0.5, 3 * 0.2)).ppf([0.05, 0.5, 0.95])
    ends = np.log(found[["mean_lower", "prediction", "mean_upper"]])
    np.testing.assert_allclose(ends, expected, atol=0.08)


def test_a_rows_answer_does_not_depend_on_the_other_rows(plots, new):
    _, predict, _ = made_up(plots, "y ~ scale(x) + (1|site)", "gaussian")
    pd.testing.assert_frame_equal(predict(new[::-1][:2], 0.9), predict(new, 0.9)[::-1][:2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"soil": "peat"}, "'soil' has the level 'peat' at position 0"),
        ({"x": [1, 1, 0, 1]}, r"'log\(x\)' is not a finite number at position 2"),
        ({"x": np.nan}, "column 'x' has 4 missing cells"),
        ({"trials": 2.5}, "the number of trials has 4 negative or fractional"),
    ],
)
def test_a_row_that_has_no_answer_is_refused(plots, new, change, message):
    _, predict, _ = made_up(plots, "p(hits, trials) ~ log(x) + soil", "binomial")
    with pytest.raises(bt.InputError, match=message):
        predict(new.assign(**change), 0.9)
