"""A numerical reference passes right draws, though a density has a spike or an atom at a bound."""

from functools import cache

import numpy as np
import pymc as pm
import pytest

import bayestwin as bt

Y = np.array([0.1, -0.2, 0.3])
FUNCTIONS = {
    "turns": lambda r: 1 - r**2,
    "turns_up": lambda r: (r - 0.1) ** 4,
    "clipped": lambda r: r.clip(-0.15, 0.35),
    "floored": lambda r: r.clip(0, 2),
    "positive": lambda r: 1.0 * (r > 0),
}


@cache
def twin():
    with pm.Model() as model:
        r = pm.Uniform("r", -1, 1)
        pm.Normal("y", r, 0.5, observed=Y)
        for name, function in FUNCTIONS.items():
            pm.Deterministic(name, function(r))
    return bt.twin(model, progress=False)


def by_rejection(seed, shift=0.0):
    r = np.random.default_rng(seed).normal(Y.mean() + shift, 0.5 / 3**0.5, 5000)
    r = r[abs(r) < 1][:4000].reshape(4, 1000)
    return {"r": r} | {name: function(r) for name, function in FUNCTIONS.items()}


@pytest.mark.parametrize("seed", range(2))
def test_right_draws_pass(seed):
    assert (result := bt.audit(by_rejection(seed), twin())), result
    assert (result := bt.audit(twin().sample(seed=seed), twin())), result


def test_wrong_draws_of_such_a_quantity_still_fail():
    right = by_rejection(0)
    past = right["turns"].copy()
    past[0, 5] = 1.05
    for wrong in (past, by_rejection(1, shift=0.15)["turns"], np.minimum(right["turns"], 0.98)):
        found = bt.audit(right | {"turns": wrong}, twin()).findings
        assert {finding.parameter for finding in found} == {"turns"}


def test_a_correlation_matrix_passes():
    with pm.Model() as model:
        pm.LKJCorr("c", n=2, eta=2)
    reference = bt.twin(model, progress=False)
    assert (result := bt.audit(reference.sample(seed=0), reference)), result
