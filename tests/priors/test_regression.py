import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayestwin as bt
from bayestwin import priors
from benchmarks import interval_coverage
from tests.families import correlated_columns


@pytest.mark.parametrize("noise_share", [1, 0.5, 1e-4, 1e-10])
def test_default_intervals_cover_at_any_signal_to_noise_ratio(rng, noise_share):
    covered, _ = interval_coverage.simulate(interval_coverage.bayestwin, 4, noise_share, 200, rng)
    assert 0.87 < covered.mean() < 0.93


@pytest.mark.parametrize("shape", [(12, 3), (5, 20), (1, 2)])
@pytest.mark.parametrize("exact", [False, True])
def test_the_default_prior_follows_units_and_column_order(rng, shape, exact):
    X, new = rng.normal(size=shape), rng.normal(size=(4, shape[1]))
    y = X.sum(axis=1) + (not exact) * rng.normal(size=len(X))
    units = 10.0 ** rng.uniform(-9, 9, shape[1]) if len(X) > 1 else 1
    plain = bt.BayesianLinearRegression().fit(X, y)
    moved = bt.BayesianLinearRegression().fit(((X + 3) * units)[:, ::-1], y + 5)
    ends = moved.predict_interval(((new + 3) * units)[:, ::-1]) - 5
    assert_allclose(ends, plain.predict_interval(new), rtol=1e-9)
    assert_allclose(np.diff(ends), np.diff(plain.predict_interval(new)), rtol=1e-5)


@pytest.mark.parametrize(
    ("X", "y", "note"),
    [
        ([[0], [1], [2], [3]], [1, 3, 5, 7], "fit is exact"),
        ([[0], [1], [2], [3]], [4, 4, 4, 4], "target is constant"),
        ([[0], [1]], [1, 3], "no degrees of freedom"),
        ([[0, 5], [1, 5], [2, 5], [3, 5]], [1, 3, 2, 7], "do not vary in 'x1'"),
        ([[0, 0], [1, 2], [2, 4], [3, 6]], [1, 3, 2, 7], "'x0', 'x1' are collinear"),
        ([[0, 0], [1, 2], [2, 4], [3, 6]], [1, 3, 5, 7], "fit is exact"),
    ],
)
def test_degenerate_rows_get_a_posterior_and_a_note(X, y, note):
    model = bt.BayesianLinearRegression().fit(X, y)
    lower, upper = model.predict_interval(X).T
    assert ((lower < y) & (y < upper) & (upper - lower < 30)).all()
    assert np.isfinite(model.log_evidence_)
    assert any(note in each for each in model.notes_)


@pytest.mark.parametrize(
    "fields",
    [
        {"coef_covariance": 0},
        {"coef_covariance": [1, -1]},
        {"coef_covariance": [[1, 2], [2, 1]]},
        {"coef_mean": [np.nan]},
        {"intercept_variance": np.inf},
        {"noise_variance": "1"},
    ],
)
def test_an_invalid_field_is_named(fields):
    with pytest.raises(bt.InputError, match=next(iter(fields))):
        priors.RegressionKnownVariance(**{"coef_covariance": 1, "noise_variance": 1} | fields)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"coef_mean": [1, 2]}, "coef_mean has 2 entries"),
        ({"coef_covariance": np.eye(4)}, "from_joint"),
    ],
)
def test_a_prior_of_the_wrong_size_is_refused(rng, fields, message):
    prior = priors.RegressionKnownVariance(**{"coef_covariance": 1, "noise_variance": 1} | fields)
    with pytest.raises(bt.InputError, match=message):
        bt.BayesianLinearRegression(prior).fit(*correlated_columns(rng, 9))


def test_a_shifted_prior_is_no_ridge_penalty():
    prior = priors.RegressionKnownVariance(coef_mean=2, coef_covariance=1, noise_variance=1)
    with pytest.raises(bt.InputError, match="coef_mean 0"):
        priors.ridge_penalty(prior)
