import numpy as np
import pytest

import bayestwin as bt
from bayestwin.formulas.building import build
from bayestwin.formulas.specification import Specification


def built(frame, formula, family="gaussian", **more):
    return build(Specification.of(formula, family, **more), frame)


def observed(result):
    model = result.model.backend.model
    return model.rvs_to_values[model.observed_RVs[0]].data


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ print(x)",
        "y ~ I(x + np.load('x'))",
        "y ~ log(x, out=pd.read_csv('x'))",
        "y ~ (1|logging.getLogger('x'))",
        "y ~ (open('x')|site)",
        "deepcopy(y) ~ x",
    ],
)
def test_a_formula_calls_only_the_listed_functions(formula):
    with pytest.raises(bt.InputError, match="unknown function in the formula"):
        Specification.of(formula)


def test_every_other_name_is_a_column():
    formula = Specification.of("p(a, b) ~ I(np * c) + C(d, Sum) + (`e f`|g:h)", "binomial").formula
    assert formula.columns == ("a", "b", "np", "c", "d", "g", "h", "e f")
    assert formula.groups == ("g", "h")


@pytest.mark.parametrize(
    ("formula", "family", "more", "message"),
    [
        ("y ~ x z", "gaussian", {}, "'z' is out of place"),
        ("y ~ `x", "gaussian", {}, "ends too soon"),
        ("y ~ (x||site)", "gaussian", {}, "write one bar"),
        ("x + z", "gaussian", {}, "has no outcome"),
        ("cbind(hits, trials) ~ x", "binomial", {}, r"as p\(successes, trials\)"),
        ("hits ~ x", "binomial", {}, "family='bernoulli'"),
        ("p(hits, trials) ~ x", "gaussian", {}, "family='binomial'"),
        ("p(trials, hits) ~ x", "binomial", {}, "cannot be greater"),
        ("y ~ x", "poison", {}, "did you mean 'poisson'"),
        ("y ~ x", "poisson", {"link": "logit"}, "unknown link of poisson"),
        ("y ~ x", "poisson", {}, "whole numbers from 0, but 'y' is .* at position 0"),
        ("z ~ x", "gamma", {}, "above 0, but 'z' is -"),
        ("log(count) ~ x", "gaussian", {}, "finite, but 'log.count.' is -inf"),
        ("y ~ log(count)", "gaussian", {}, "'log.count.' is not a finite number"),
        ("alive ~ x", "gaussian", {}, "holds labels.*family='bernoulli'"),
        ("soil ~ x", "bernoulli", {}, r"3 levels.*soil\['clay'\]"),
        ("soil['peat'] ~ x", "bernoulli", {}, "is never 'peat'"),
        ("block ~ x", "bernoulli", {}, r"not always 0 or 1.*block\['3'\]"),
        ("C(block) ~ x", "categorical", {}, "takes a plain column"),
        ("C(block) ~ x", "gaussian", {}, "holds labels"),
        ("y ~ (1|I(x > 0))", "gaussian", {}, "only one group"),
        ("soil ~ x", "cumulative", {}, "put the levels of 'soil' in order"),
        ("y ~ soil", "gaussian", {"options": {"levels": {"soil": ["clay"]}}}, "must list each"),
        ("y ~ x", "gaussian", {"options": {"mising": "drop"}}, "did you mean 'missing'"),
        ("y ~ x", "gaussian", {"prior": "reference"}, "a table by term"),
        ("y ~ x", "gaussian", {"prior": {"x": {"distribution": "sample"}}}, "unknown distribution"),
        ("y ~ x", "gaussian", {"prior": {"z": {"distribution": "Flat"}}}, "unknown term"),
        ("y ~ x", "gaussian", {"prior": {"x": {"distribution": "Normal", "mu": "0"}}}, "numbers"),
    ],
)
def test_what_cannot_be_meant_is_refused(plots, formula, family, more, message):
    with pytest.raises(bt.InputError, match=message):
        built(plots, formula, family, **more)


@pytest.mark.parametrize(
    ("labels", "left", "event"),
    [
        (["no", "yes"], "alive", "yes"),
        (["FALSE", "TRUE"], "alive", "TRUE"),
        (["dead", "living"], "alive", "dead"),
        (["dead", "living"], "alive[living]", "living"),
        ([0, 1], "alive", 1),
    ],
)
def test_the_event_is_the_one_that_the_notes_name(plots, labels, left, event):
    plots["alive"] = np.where(plots["alive"] == "no", *labels)
    result = built(plots, f"{left} ~ x", "bernoulli")
    np.testing.assert_array_equal(observed(result), plots["alive"] == event)
    assert f"the chance that 'alive' is {event!r}" in result.notes[0]
    assert set(result.design.classes) == set(labels)


@pytest.mark.parametrize("left", ["block['3']", "I(block > 2)"])
def test_the_event_may_be_a_number(plots, left):
    result = built(plots, f"{left} ~ x", "bernoulli")
    np.testing.assert_array_equal(observed(result), plots["block"] == 3)


def test_levels_put_an_ordinal_outcome_in_order(plots):
    order = ["sand", "clay", "loam"]
    result = built(plots, "soil ~ x", "cumulative", options={"levels": {"soil": order}})
    np.testing.assert_array_equal(observed(result), plots["soil"].map(order.index))


def test_the_prior_of_a_varying_term_is_that_of_its_sd(plots):
    prior = {"1|site": {"distribution": "Exponential", "lam": 3}}
    model = built(plots, "y ~ (1|site)", prior=prior).model.backend.model
    assert model["1|site_sigma"].owner.op.name == "exponential"


def test_columns_may_have_the_names_of_bambis_own_variables(plots):
    frame = plots.rename(columns={"y": "mu", "x": "sigma", "z": "mg/L"})
    model = built(frame, "mu ~ sigma + `mg/L`").model.backend.model
    assert {rv.name for rv in model.basic_RVs} == {"mu_", "sigma", "sigma_", "mg÷L", "Intercept"}


@pytest.mark.parametrize("right", ["poly(x, 2)", "bs(x, df=4)"])
def test_a_curve_can_predict_yes_or_no(plots, right):
    model = built(plots, f"alive ~ {right}", "bernoulli").model
    term = model.parameters["p"].terms[right]
    np.testing.assert_allclose(term.prior.args["sigma"] * term.data.std(axis=0), 1)


def test_a_design_past_the_limit_is_refused_before_it_is_made(plots):
    wide = plots.assign(a=np.arange(60), b=np.arange(60), c=np.arange(60))
    with pytest.raises(bt.InputError, match="cells in a formula's design matrices"):
        built(wide, "y ~ (1|a:b:c)")
