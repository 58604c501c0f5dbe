import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayestwin as bt
from bayestwin import marginals
from bayestwin.interface.contrasts import contrast, difference, ratio
from bayestwin.marginals import Marginal
from tests.families import correlated_columns

PROBABILITIES = np.array([1e-4, 0.025, 0.3, 0.5, 0.975])


def assert_same_distribution(found, expected, rtol=1e-7):
    x = expected.ppf(PROBABILITIES)
    assert_allclose(found.quantile(PROBABILITIES), x, rtol=rtol, atol=1e-9 * (x[3] - x[2]))
    assert_allclose(found.cdf(x), PROBABILITIES, rtol=rtol)
    assert_allclose(found.pdf(x), expected.pdf(x), rtol=100 * rtol)
    moments = np.array([expected.mean(), expected.std()])
    assert_allclose([found.mean(), found.sd()], np.where(np.isinf(moments), np.nan, moments), 1e-6)
    assert_allclose(found.quantile([0, 1]), expected.support())


def test_two_quantities_of_one_fit_are_taken_jointly(rng):
    model = bt.BayesianLinearRegression("reference").fit(*correlated_columns(rng, 15))
    later, earlier = (model.contrast({"intercept": 1, "coef[x0]": at}) for at in (5, 4))
    slope = model.posterior_.marginal("coef[x0]")
    assert_allclose(difference(later, earlier).interval(), slope.quantile([0.025, 0.975]))
    doubled = model.contrast({"intercept": 2, "coef[x0]": 10})
    assert_allclose(ratio(later, doubled).interval(), 0.5)
    draws = model.posterior_.sample(100_000, rng)
    found = ratio(slope, model.posterior_.marginal("noise_variance"))
    assert_allclose(np.mean(draws[:, 1] / draws[:, -1] < found.quantile(0.3)), 0.3, atol=0.01)
    with pytest.raises(bt.InputError, match="already a difference or a ratio"):
        difference(found, doubled)
    with pytest.raises(bt.InputError, match="same quantity"):
        difference(model, slope, "coef[x0]")


@pytest.mark.parametrize("width", [1e-6, 0.7, 1e6])
def test_differences_that_algebra_knows(width):
    normal = difference(Marginal(marginals.Normal(3.1, 1.9)), Marginal(marginals.Normal(1, width)))
    assert_same_distribution(normal, stats.norm(2.1, np.hypot(1.9, width)))
    first, second = (Marginal(marginals.StudentT(1, *each)) for each in ((3.1, 1.9), (1, width)))
    assert_same_distribution(difference(first, second), stats.cauchy(2.1, 1.9 + width))
    assert normal.error < 1e-6


def test_a_difference_of_densities_with_edges():
    first, second = (Marginal(marginals.Gamma(1, 0.4)) for _ in range(2))
    assert_same_distribution(difference(first, second), stats.laplace(0, 2.5))


@pytest.mark.parametrize("shapes", [(0.5, 0.5), (3.2, 1), (0.5, 1.5), (7.3, 2.5), (4e5, 3e4)])
def test_a_ratio_of_rates_is_beta_prime(shapes):
    first, second = (Marginal(marginals.Gamma(*each)) for each in zip(shapes, (2, 7), strict=True))
    assert_same_distribution(ratio(first, second), stats.betaprime(*shapes, scale=3.5), 1e-6)


def test_a_ratio_whose_denominator_may_be_zero_has_no_moments():
    found = ratio(Marginal(marginals.Normal(0, 3)), Marginal(marginals.Normal(0, 2)))
    assert_same_distribution(found, stats.cauchy(0, 1.5))
    assert "P(> 1)" in repr(found)


@pytest.mark.parametrize("counts", [(12.5, 30.5, 7.5, 41.5), (0.5, 9.5, 6.5, 0.5)])
def test_two_proportions_against_adaptive_quadrature(counts):
    first, second = stats.beta(*counts[:2]), stats.beta(*counts[2:])
    both = Marginal(marginals.Beta(*counts[:2])), Marginal(marginals.Beta(*counts[2:]))
    above = integrate.quad(lambda u: first.sf(second.ppf(u)), 0, 1, epsabs=1e-11)[0]
    assert difference(*both).probability_above() == pytest.approx(above, abs=1e-8)
    assert ratio(*both).probability_above(1) == pytest.approx(above, abs=1e-8)
    inverse = (sum(counts[2:]) - 1) / (counts[2] - 1)
    assert ratio(*both).mean() == pytest.approx(first.mean() * inverse)


def test_two_fitted_means_give_the_behrens_fisher_distribution(rng):
    groups = rng.normal(5, 1, 6), rng.normal(4, 3, 9)
    fits = [bt.BayesianGaussian("reference").fit(group) for group in groups]
    first, second = (stats.t(len(each) - 1, each.mean(), stats.sem(each)) for each in groups)
    for end, share in zip(difference(*fits).interval(0.9), (0.05, 0.95), strict=True):
        assert second.expect(lambda x, end=end: first.cdf(end + x)) == pytest.approx(share)


def test_draws_state_their_error(rng):
    posterior = bt.BayesianLinearRegression().fit(*correlated_columns(rng, 30)).posterior_
    weights = {"coef[x0]": 2, "noise_variance": -0.5}
    found = contrast(posterior, weights)
    exact = sum(weight * posterior.marginal(label).mean() for label, weight in weights.items())
    assert found.method == "Monte Carlo"
    assert found.error == pytest.approx(100_000**-0.5, rel=0.2)
    assert abs(found.mean() - exact) < 4 * found.error * found.sd()
    x = np.linspace(*found.interval(0.9), 200)
    assert np.trapezoid(found.pdf(x), x) == pytest.approx(0.9, abs=0.01)
    sticky = np.repeat(posterior.sample(1000, rng), 10, axis=0)
    assert contrast(posterior, weights, sticky).error == pytest.approx(1000**-0.5, rel=0.25)


def test_draws_claim_no_moment_that_does_not_exist(rng):
    posterior = bt.BayesianLinearRegression("reference").fit(*correlated_columns(rng, 7)).posterior_
    found = contrast(posterior, {"coef[x0]": 1, "noise_variance": 1})
    assert np.isfinite(found.mean())
    assert np.isnan(found.sd())


def test_a_multiple_of_one_parameter_needs_no_draws():
    found = contrast(bt.BayesianPoisson("reference").fit([3, 0, 4]).posterior_, {"rate": -2})
    assert (found.method, found.error) == ("algebra", 0)
    assert_allclose(-found.interval()[::-1], stats.gamma(7.5, scale=2 / 3).interval(0.95))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"rates": 1}, "did you mean 'rate'"),
        ({"rate": np.nan}, "finite number"),
        ({"rate": 0}, "not 0"),
        ([1], "rows of summary"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(bt.InputError, match=message):
        contrast(bt.BayesianPoisson().fit([3, 0, 4]).posterior_, weights)


def test_two_fits_must_be_two_and_say_which_parameter(rng):
    first, second = (bt.BayesianLinearRegression().fit(*correlated_columns(rng, 9)) for _ in "ab")
    with pytest.raises(bt.InputError, match="set parameter to one of 'intercept'"):
        difference(first, second)
    with pytest.raises(bt.InputError, match="separate fits"):
        ratio(first, first, "coef[x0]")
    found = difference(first, second, "coef[x0]")
    assert found.mean() == pytest.approx(first.coef_[0] - second.coef_[0])


@pytest.mark.parametrize("family", ["regression", "multilevel", "logistic"])
def test_a_baselines_coefficient_is_zero(rng, family):
    X = pd.DataFrame({"g": np.resize(list("abc"), 60)})
    y, prefix = rng.normal(size=60), ""
    if family == "logistic":
        model, y, prefix = bt.BayesianLogisticRegression(), rng.choice(list("uvw"), 60), "v, "
    elif family == "multilevel":
        model, X["site"] = bt.BayesianMultilevelRegression("site"), np.arange(60) // 12
    else:
        model = bt.BayesianLinearRegression()
    a, b = f"coef[{prefix}g=a]", f"coef[{prefix}g=b]"
    gap, row = model.fit(X, y).contrast({b: 1, a: -1}), model.summary().loc[b]
    assert_allclose([gap.mean(), gap.sd()], row[["mean", "sd"]], atol=1e-6 + gap.error * row["sd"])
    with pytest.raises(bt.InputError, match="is a baseline"):
        model.contrast({a: 1})


def test_a_missing_moment_has_its_reason():
    first, second = (bt.BayesianGaussian("reference").fit(x) for x in ([1, 2, 4, 8], [3, 1, 2, 7]))
    assert bt.difference(first, second).notes == []
    assert bt.difference(first, second, "variance").notes == [
        "The sd does not exist: a tail is too heavy."
    ]
    assert "The mean does not exist: the denominator" in bt.ratio(first, second).notes[0]
