"""Each fault, planted in each model, must fail the checks that ought to see it and no others."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

import bayestwin as bt
from bayestwin.inference import optimiser
from bayestwin.inference.engine import Engine, as_tree
from bayestwin.inference.flat_model import FlatModel
from tests.families import fitted

GAUSSIAN = "gaussian-informative"
REGRESSION = "regression-informative"
NAIVE_BAYES = "naive-bayes-informative"
MODELS = [GAUSSIAN, REGRESSION, NAIVE_BAYES]
DENSITIES = {"textbook density", "collapsed density"}


@cache
def sound(name):
    model, X, y = fitted(name)
    return bt.compare(model, X, y, seed=1)


@pytest.fixture
def compare(monkeypatch, name):
    """Compare a family under whatever has been patched, reusing sound draws unless told not to."""
    draws = sound(name).draws
    model, X, y = fitted(name)

    def run(*, spoil=None, resample=False):
        layout = model.posterior_.layout
        points = layout.flatten({each: draws["posterior"][each].values for each in layout.slices})
        if spoil:
            spoil(points, model.posterior_)
        if not resample:
            monkeypatch.setattr(Engine, "sample", lambda *_: as_tree(layout, points, {}))
        return bt.compare(model, X, y, seed=1).audit

    return run


def failed(audit):
    return {check.name for check in audit.checks if check.verdict == "fail"}


def wrap(monkeypatch, name, method, wrapper):
    """Replace a method of the family's estimator by ``wrapper(original, self, ...)``."""
    owner = type(sound(name).estimator)
    original = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *arguments: wrapper(original, *arguments))


def with_moments(statistics, change):
    """Return statistics whose Gaussian ``count`` and ``scatter`` have been changed."""
    field = "moments" if hasattr(statistics, "moments") else "gaussian"
    moments = getattr(statistics, field)
    return replace(statistics, **{field: replace(moments, **change(moments))})


@pytest.mark.parametrize("name", MODELS)
def test_without_a_fault_every_check_passes(name):
    checks = sound(name).audit.checks
    assert {check.name: check.verdict for check in checks} == dict.fromkeys(
        [*DENSITIES, "mode", "draws"], "pass"
    )


# Faults in the closed form. PyMC keeps the right prior and the right statistics.


def rate_for_scale(prior):
    return replace(prior, variance_scale=1 / prior.variance_scale)


def variance_for_sd(prior):
    field = "mean_count" if hasattr(prior, "mean_count") else "intercept_variance"
    return replace(prior, **{field: getattr(prior, field) ** 2})


def half_a_unit_of_shape(prior):
    return replace(prior, variance_shape=prior.variance_shape + 0.5)


@pytest.mark.parametrize("misread", [rate_for_scale, variance_for_sd, half_a_unit_of_shape])
@pytest.mark.parametrize("name", MODELS)
def test_a_closed_form_that_misreads_the_prior(name, misread, compare, monkeypatch):
    def solve(original, model, statistics):
        prior = model.prior
        if name == NAIVE_BAYES:
            prior = prior | {"height": misread(prior["height"])}
        else:
            prior = misread(prior)
        wrong = original(model.__sklearn_clone__().set_params(prior=prior), statistics)
        return replace(wrong, prior=original(model, statistics).prior)

    wrap(monkeypatch, name, "_solve", solve)
    assert failed(compare()) >= {*DENSITIES, "mode"}


@pytest.mark.parametrize("name", MODELS)
def test_a_closed_form_with_n_off_by_one(name, compare, monkeypatch):
    def solve(original, model, statistics):
        wrong = original(model, with_moments(statistics, lambda m: {"count": m.count - 1}))
        if name == NAIVE_BAYES:  # its collapsed model reads the statistics from here
            wrong.posterior.statistics = original(model, statistics).posterior.statistics
        return wrong

    wrap(monkeypatch, name, "_solve", solve)
    assert failed(compare()) >= {*DENSITIES, "mode"}


# Faults in the statistics, which only the model on raw rows does not share.


@pytest.mark.parametrize("name", MODELS)
def test_a_bug_in_the_shared_statistics(name, compare, monkeypatch):
    def summarise(original, *arguments):
        return with_moments(original(*arguments), lambda m: {"scatter": m.scatter * 30 / 29})

    wrap(monkeypatch, name, "_summarise", summarise)
    assert failed(compare(resample=True)) == {"textbook density"}


@pytest.mark.parametrize("name", [NAIVE_BAYES])
def test_swapped_class_labels(name, compare, monkeypatch):
    def summarise(original, model, X, y, *rest):
        first, second = np.unique(y)[:2]
        swapped = np.where(y == first, second, np.where(y == second, first, y))
        return original(model, X, swapped, *rest)

    wrap(monkeypatch, name, "_summarise", summarise)
    assert failed(compare(resample=True)) == {"textbook density"}


# Faults in inference.


@pytest.mark.parametrize("name", MODELS)
def test_a_dropped_jacobian(name, compare, monkeypatch):
    arguments = FlatModel.arguments
    monkeypatch.setattr(
        FlatModel, "arguments", lambda *given, jacobian: arguments(*given, jacobian=False)
    )
    audit = compare(resample=True)
    assert failed(audit) == {"draws"}
    assert audit.findings[0].property == "centre"


@pytest.mark.parametrize("name", MODELS)
def test_an_optimiser_stopped_early(name, compare, monkeypatch):
    monkeypatch.setattr(optimiser, "peaks", partial(optimiser.peaks, rounds=1))
    assert failed(compare()) == {"mode"}


def test_an_optimiser_stopped_early_on_three_rows(monkeypatch):
    prior = bt.priors.NormalInverseGamma(mean=2, mean_count=1, variance_shape=1, variance_scale=2)
    monkeypatch.setattr(optimiser._Separate, "improve", one_step(optimiser._Separate.improve))
    monkeypatch.setattr(optimiser, "peaks", partial(optimiser.peaks, rounds=1))
    assert "mode" in failed(bt.compare(bt.BayesianGaussian(prior), [1, 2, 3], seed=1).audit)


def one_step(improve):
    return lambda self, objective, u, iterations: improve(self, objective, u, 1)


# Faults in the draws.


def too_narrow(points, posterior):
    points -= 0.05 * (points - posterior.marginals.mean())


def off_centre(points, posterior):
    points[..., 0] += 0.1 * posterior.spread()[0]


def shuffled(points, posterior):
    points[..., 0] = np.random.default_rng(1).permuted(points[..., 0], axis=1)


@pytest.mark.parametrize(
    ("spoil", "property_"),
    [(too_narrow, "spread"), (off_centre, "centre"), (shuffled, "dependence")],
)
@pytest.mark.parametrize("name", MODELS)
def test_spoilt_draws(name, spoil, property_, compare):
    audit = compare(spoil=spoil)
    assert failed(audit) == {"draws"}
    assert property_ in {finding.property for finding in audit.findings}
    assert audit.table["r_hat"].max() < 1.01
