"""No regression's default prior overrules rows that determine the fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bayestwin as bt

YEARS = np.arange(2000, 2021, 2.0)
CURVE = np.column_stack([YEARS, YEARS**2])
HUMP = np.array([3, 10, 21, 28, 32, 33, 32, 28, 21, 10, 3])
MODELS = [
    bt.BayesianLinearRegression,
    bt.BayesianLasso,
    bt.BayesianRobustRegression,
    bt.BayesianLogisticRegression,
]


def test_a_hump_over_the_years_is_kept():
    as_trials = bt.BayesianLogisticRegression(estimate="map").fit(CURVE, HUMP, trials=40)
    as_rows = bt.BayesianLogisticRegression(estimate="map").fit(
        np.tile(CURVE, (2, 1)), np.repeat([1, 0], 11), np.append(HUMP, 40 - HUMP)
    )
    for model in (as_trials, as_rows):
        assert_allclose(model.predict_proba(CURVE)[[0, 5], 1], [0.073, 0.823], atol=5e-4)
        assert "widened for 'x0', 'x1'" in " ".join(model.notes_)


def test_the_lasso_keeps_the_curve_too():
    expected = np.polynomial.Polynomial.fit(YEARS, HUMP, 2)(YEARS)
    assert_allclose(bt.BayesianLasso().fit(CURVE, HUMP).predict(CURVE), expected, atol=0.02)


def random_design(rng):
    """Return raw powers and products of two columns, and a standardised signal in their span."""
    n = rng.choice([200, 600, 2000])
    a, b = rng.uniform(-1, 1, (2, n))
    powers = [(1, 0), (0, 1), (2, 0), (1, 1), (0, 2), (3, 0)][: rng.integers(1, 7)]
    origin, unit = rng.choice([0, 3, 30, 200], 2), 10 ** rng.uniform(-3, 3, 2)
    first, second = (a + origin[0]) * unit[0], (b + origin[1]) * unit[1]
    X = np.column_stack([first**i * second**j for i, j in powers])
    signal = np.column_stack([a**i * b**j for i, j in powers]) @ rng.normal(size=len(powers))
    return X, (signal - signal.mean()) / signal.std()


def cost(kind, seed):
    """Return the log likelihood that the MAP gives up, on a random well-determined table."""
    rng = np.random.default_rng(seed)
    X, signal = random_design(rng)
    if kind is bt.BayesianLogisticRegression:
        y = rng.random(len(X)) < special.expit(rng.uniform(-2, 2) + rng.uniform(0, 6) * signal)
    else:
        y = rng.choice([0, 1e4]) + 10 ** rng.uniform(-1, 4) * signal + rng.standard_t(4, len(X))
    pair = kind().fit(X, y).twin_pair()
    best = np.nan_to_num(pair.mle().point, nan=1e8)  # noise_dof, where the noise looks normal
    return pair.log_likelihood(best) - pair.log_likelihood(mode_of(pair))


def mode_of(pair):
    p = getattr(pair.solution, "density", None) or pair.reference
    return p.mode()


@pytest.mark.parametrize("kind", MODELS, ids=lambda kind: kind.__name__)
def test_curves_interactions_and_far_origins_cost_few_nats(kind):
    costs = np.array([cost(kind, seed) for seed in range(40)])
    assert costs.min() > -1e-3
    assert costs.max() < 4
