"""Each fault, planted in each model where it applies, must fail the check that ought to see it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.base import clone

import bayestwin as bt
from bayestwin.inference import optimiser
from bayestwin.inference.engine import Engine, as_tree
from bayestwin.inference.flat_target import FlatTarget
from tests.families import fitted


def wishart(X):
    size = X.shape[1]
    return bt.priors.NormalInverseWishart(
        mean=np.full(size, 0.7),
        mean_count=2.3,
        covariance_dof=5.1,
        covariance_scale=1.9 * np.eye(size),
    )


# The family that lends each model its rows, and an explicit prior where that family has none.
MODELS = {
    "gaussian": ("gaussian-informative", None),
    "regression": ("regression-informative", None),
    "naive-bayes": (
        "naive-bayes",
        bt.priors.NormalInverseGamma(
            mean=0.7, mean_count=0.03, variance_shape=3.1, variance_scale=1.9
        ),
    ),
    "multivariate": ("gaussian-columns", wishart),
    "gaussian-bayes": ("gaussian-bayes", wishart),
    "poisson": ("poisson", bt.priors.Gamma(shape=2.6, rate=0.7)),
    "lasso": ("lasso", bt.priors.Laplace(coef_scale=0.6)),
    "logistic": ("logistic", bt.priors.Normal(coef_sd=0.7)),
}
CONJUGATE = [name for name in MODELS if name not in ("lasso", "logistic")]
DENSITIES = {"textbook density", "collapsed density"}


@cache
def sound(name):
    """Return the comparison without a fault. Few parameters need more draws to show a 5% error."""
    family, prior = MODELS[name]
    model, X, y = fitted(family)
    if callable(prior):
        prior = prior(X)
    draws = 4000 if model.posterior_.layout.size < 8 else 1000
    return bt.compare(model.set_params(prior=prior or model.prior), X, y, draws=draws, seed=1)


@cache
def sound_targets(name):
    model, rows = sound(name).estimator, sound(name).rows
    return model._textbook(rows.X, rows.y, None), model._collapsed()


class Bench:
    """Runs `bt.compare` on one model, with chosen stages replaced."""

    def __init__(self, name, monkeypatch):
        self.sound, self._targets, self._monkeypatch = sound(name), sound_targets(name), monkeypatch
        self.model, self.rows = self.sound.estimator, self.sound.rows
        self.patch("_textbook", lambda *_: self._targets[0])
        if self.sound.diagnostics:
            self.patch("diagnose", lambda *_: self.sound.diagnostics)

    def patch(self, method, replacement):
        self._monkeypatch.setattr(type(self.model), method, replacement)

    def keep_pymc_sound(self, spoil=None):
        """Hold the PyMC twin and its draws to those of the sound comparison."""
        posterior, draws = self.model.posterior_, self.sound.draws["posterior"]
        points = posterior.layout.flatten({name: draws[name].values for name in draws})
        if spoil:
            spoil(points, posterior)
        self.patch("_collapsed", lambda _: self._targets[1])
        self._monkeypatch.setattr(
            Engine, "sample", lambda *_: as_tree(posterior.layout, points, {})
        )

    def compare(self, model=None, **changes):
        given = {"X": self.rows.X, "y": self.rows.y} | changes
        return bt.compare(model or self.model, **given, seed=1).audit


@pytest.fixture
def bench(name, monkeypatch):
    return Bench(name, monkeypatch)


def failed(audit):
    return {check.name for check in audit.checks if check.verdict == "fail"}


def swapped(y):
    first, second = np.unique(y)[:2]
    return np.where(y == first, second, np.where(y == second, first, y))


@pytest.mark.parametrize("name", MODELS)
def test_without_a_fault_every_check_passes(name):
    verdicts = {check.name: check.verdict for check in sound(name).audit.checks}
    assert verdicts == dict.fromkeys([*DENSITIES, "mode", "draws"], "pass")


# Faults in the closed form.

MISREADINGS = {
    "rate for scale": (
        lambda value: np.linalg.inv(value) if np.ndim(value) == 2 else 1 / value,
        ["variance_scale", "covariance_scale", "rate", "coef_scale"],
    ),
    "variance for sd": (np.square, ["mean_count", "coef_sd", "intercept_variance"]),
    "half a unit of shape": (
        lambda value: value + 0.5,
        ["variance_shape", "covariance_dof", "shape"],
    ),
}
INAPPLICABLE = {
    "poisson": ["variance for sd"],
    "lasso": ["variance for sd", "half a unit of shape"],
    "logistic": ["rate for scale", "half a unit of shape"],
}


@pytest.mark.parametrize(
    ("name", "fault"),
    [(n, fault) for n in MODELS for fault in MISREADINGS if fault not in INAPPLICABLE.get(n, [])],
)
def test_a_closed_form_that_misreads_the_prior(bench, fault):
    misread, fields = MISREADINGS[fault]
    prior = bench.model.prior
    field = next(field for field in fields if getattr(prior, field, None) is not None)
    wrong = replace(prior, **{field: misread(getattr(prior, field))})
    bench.keep_pymc_sound()
    assert failed(bench.compare(clone(bench.model).set_params(prior=wrong))) >= DENSITIES


@pytest.mark.parametrize("name", MODELS)
def test_a_closed_form_with_n_off_by_one(bench):
    bench.keep_pymc_sound()
    assert failed(bench.compare(sample_weight=np.full(30, 31 / 30))) >= DENSITIES


@pytest.mark.parametrize("name", ["logistic"])
def test_a_closed_form_that_swaps_class_labels(bench):
    bench.keep_pymc_sound()
    assert failed(bench.compare(y=swapped(bench.rows.y))) == {*DENSITIES, "mode", "draws"}


# Faults in the statistics, which only the model on raw rows does not share.


@pytest.mark.parametrize("name", [*CONJUGATE, "lasso"])
def test_statistics_that_count_a_row_twice(bench):
    summarise, weights = type(bench.model).summarise, np.r_[2.0, np.ones(29)]
    bench.patch("summarise", lambda self, X, y, _, earlier: summarise(self, X, y, weights, earlier))
    assert failed(bench.compare()) == {"textbook density"}


@pytest.mark.parametrize("name", ["naive-bayes", "gaussian-bayes"])
def test_statistics_that_swap_class_labels(bench):
    summarise = type(bench.model).summarise
    bench.patch("summarise", lambda self, X, y, *a, **k: summarise(self, X, swapped(y), *a, **k))
    assert failed(bench.compare(draws=100)) - {"draws"} == {"textbook density"}


# Faults in inference.


@pytest.mark.parametrize("name", CONJUGATE)
def test_a_dropped_jacobian(bench, monkeypatch):
    objective = FlatTarget.objective
    monkeypatch.setattr(
        FlatTarget, "objective", lambda *given, jacobian: objective(*given, jacobian=False)
    )
    audit = bench.compare(draws=bench.sound.settings.draws)
    assert failed(audit) == {"draws"}
    assert audit.findings[0].property == "centre"


@pytest.mark.parametrize("name", MODELS)
def test_an_optimiser_stopped_early(bench, monkeypatch):
    climb = optimiser.climb

    def nine_tenths_of_the_way(model, start, *, jacobian, **options):
        peak = climb(model, start, jacobian=jacobian, **options)
        return peak if jacobian else replace(peak, position=0.9 * peak.position + 0.1 * start)

    monkeypatch.setattr(optimiser, "climb", nine_tenths_of_the_way)
    bench.keep_pymc_sound()
    assert failed(bench.compare()) == {"mode"}


def test_an_optimiser_allowed_one_iteration(monkeypatch):
    improve, modes = optimiser._Diagonal.improve, optimiser.modes
    monkeypatch.setattr(optimiser._Diagonal, "improve", lambda *given: improve(*given[:-1], 1))
    monkeypatch.setattr(
        optimiser, "modes", lambda *given, **options: modes(*given, **options, rounds=1)
    )
    prior = bt.priors.NormalInverseGamma(mean=2, mean_count=1, variance_shape=1, variance_scale=2)
    assert "mode" in failed(bt.compare(bt.BayesianGaussian(prior), [1, 2, 3], seed=1).audit)


# Faults in the draws.


def too_narrow(points, posterior):
    points -= 0.05 * (points - posterior.marginals.mean())


def off_centre(points, posterior):
    points[..., 0] += 0.1 * posterior.spread()[0]


def far_off_centre(points, posterior):
    """Importance sampling has an error of its own, which the audit allows for."""
    points[..., 0] += 0.25 * posterior.spread()[0]


def shuffled(points, posterior):
    points[..., 0] = np.random.default_rng(1).permuted(points[..., 0], axis=1)


PROPERTIES = {too_narrow: "spread", off_centre: "centre", shuffled: "dependence"}


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        *(
            (n, each)
            for n in CONJUGATE
            for each in PROPERTIES
            if (n, each) != ("poisson", shuffled)
        ),
        *((name, far_off_centre) for name in ("lasso", "logistic")),
    ],
)
def test_spoilt_draws(bench, spoil):
    bench.keep_pymc_sound(spoil)
    audit = bench.compare()
    assert failed(audit) == {"draws"}
    assert PROPERTIES.get(spoil, "centre") in {finding.property for finding in audit.findings}
    assert audit.table["r_hat"].max() < 1.01
