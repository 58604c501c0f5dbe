import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import bayestwin as bt
from bayestwin import marginals
from bayestwin.interface.summaries import shortest_intervals

PRIOR = bt.priors.NormalInverseGamma(mean=2, mean_count=1, variance_shape=2, variance_scale=2)
VARIANCE = stats.invgamma(3.5, scale=3)


@pytest.fixture
def model():
    return bt.BayesianGaussian(PRIOR).fit([1, 2, 3])


def test_one_marginal_by_label(model):
    variance, x = model.posterior_.marginal("variance"), np.array([0.4, 1.1, 6.0])
    assert_allclose([variance.pdf(x), variance.cdf(x)], [VARIANCE.pdf(x), VARIANCE.cdf(x)])
    ours = variance.mean(), variance.sd(), variance.quantile(0.5)
    assert_allclose(ours, [VARIANCE.mean(), VARIANCE.std(), VARIANCE.median()])
    with pytest.raises(bt.InputError, match="did you mean 'variance'"):
        model.posterior_.marginal("varience")


def test_highest_density_intervals_are_the_shortest(model):
    def width(below):
        return VARIANCE.ppf(below + 0.9) - VARIANCE.ppf(below)

    below = optimize.minimize_scalar(width, bounds=(0, 0.1), options={"xatol": 1e-12}).x
    table = model.intervals(0.9)
    assert_allclose(table.iloc[1, 2:4], VARIANCE.ppf([below, below + 0.9]), rtol=1e-6)
    assert_allclose(table.iloc[0, 2:4], table.iloc[0, :2])


def test_a_monotone_density_has_its_interval_at_the_edge():
    ends = shortest_intervals(marginals.Beta([1, 4], [4, 0.5]), 0.9)
    assert_allclose(ends.T, [[0, 1 - 0.1**0.25], [stats.beta.ppf(0.1, 4, 0.5), 1]])


@pytest.mark.parametrize(
    ("options", "function", "expected"),
    [
        ({"loss": "squared"}, lambda a, t: (a - t) ** 2, VARIANCE.mean()),
        ({"loss": "absolute"}, lambda a, t: abs(a - t), VARIANCE.median()),
        (
            {"loss": "linear", "under": 4},
            lambda a, t: np.where(a < t, 4 * (t - a), a - t),
            VARIANCE.ppf(0.8),
        ),
    ],
)
def test_bayes_estimates(model, options, function, expected):
    assert model.bayes_estimate(**options)["variance"] == pytest.approx(expected)
    assert model.bayes_estimate(function)["variance"] == pytest.approx(expected, rel=2e-3)


def test_a_relative_loss(model):
    estimate = model.bayes_estimate(lambda a, t: (a - t) ** 2 / (1e-12 + t**2))["variance"]
    expected = VARIANCE.expect(lambda t: 1 / t) / VARIANCE.expect(lambda t: t**-2)
    assert estimate == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.summary(95), "between 0 and 1"),
        (lambda model: model.bayes_estimate("square"), "did you mean 'squared'"),
        (lambda model: model.bayes_estimate(under=2), "loss='linear'"),
        (lambda model: model.bayes_estimate("linear", over=0), "positive costs"),
        (lambda model: model.bayes_estimate(lambda a, t: 1.0), "for each entry"),
        (lambda model: model.negative_log_likelihood({"location": 1}), "no value for 'variance'"),
        (lambda model: model.negative_log_likelihood([1, -1]), "out of range"),
    ],
)
def test_bad_arguments_name_their_cause(model, call, message):
    with pytest.raises(bt.InputError, match=message):
        call(model)
