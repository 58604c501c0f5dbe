import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.exceptions import NotFittedError

import bayestwin as bt
from bayestwin.priors import Gamma, Improper

COUNTS = np.array([3, 0, 7, 2, 2])
PRIOR = Gamma(shape=2.6, rate=0.7)
TABLE = pd.DataFrame({"calls": COUNTS, "fires": [0, 1, 0, 0, 2]})


def integral(function, prior_density=lambda rate: stats.gamma.pdf(rate, 2.6, scale=1 / 0.7)):
    """Integrate against prior times likelihood, knowing nothing of conjugacy."""

    def integrand(rate):
        return function(rate) * prior_density(rate) * stats.poisson.pmf(COUNTS, rate).prod()

    return integrate.quad(integrand, 0, 30, epsabs=0, epsrel=1e-10)[0]


def test_evidence_moments_and_predictive_match_quadrature():
    model, evidence = bt.BayesianPoisson(PRIOR).fit(COUNTS), integral(lambda _: 1)
    mean = integral(lambda rate: rate) / evidence
    sd = np.sqrt(integral(lambda rate: (rate - mean) ** 2) / evidence)
    assert_allclose(model.log_evidence_, np.log(evidence))
    assert_allclose(model.summary().loc["rate", ["mle", "mean", "sd"]], [2.8, mean, sd])
    chances = [integral(lambda rate, k=k: stats.poisson.pmf(k, rate)) / evidence for k in (0, 9)]
    assert_allclose(model.score_samples([0, 9]), np.log(chances))
    assert_allclose(model.score([0, 9]), np.log(chances).mean())


def test_the_reference_prior_is_jeffreys():
    model = bt.BayesianPoisson("reference").fit(COUNTS)
    mass, moment = (integral(f, lambda rate: rate**-0.5) for f in (np.ones_like, np.asarray))
    assert_allclose(model.bayes_estimate()["rate"], moment / mass)
    assert np.isnan(model.log_evidence_)


def test_a_flat_prior_makes_the_map_the_mle():
    table = bt.BayesianPoisson(Improper(variance_power=0)).fit(TABLE).summary()
    assert_allclose(table["map"], TABLE.mean())


def test_the_interval_cuts_the_predictive_tails():
    model = bt.BayesianPoisson().fit(10 * COUNTS)
    lower, upper = model.predict_interval(0.8).astype(int)
    below = np.exp(model.score_samples(np.arange(100))).cumsum()
    assert below[lower - 1] < 0.1 <= below[lower]
    assert below[upper - 1] < 0.9 <= below[upper]


def test_the_predictive_of_very_many_rows_is_poisson():
    model = bt.BayesianPoisson().fit(COUNTS, sample_weight=1e12)
    assert_allclose(model.score_samples([0, 4]), stats.poisson.logpmf([0, 4], 2.8), rtol=1e-9)


def test_confidence_limits_invert_the_poisson_tails():
    table = bt.BayesianPoisson().fit(TABLE.assign(fires=0)).intervals(0.9)
    lower, upper = 5 * table["confidence_lower"], 5 * table["confidence_upper"]
    assert_allclose(stats.poisson.sf(14 - 1, lower["rate[calls]"]), 0.05)
    assert_allclose(stats.poisson.cdf([14, 0], upper), 0.05)
    assert lower["rate[fires]"] == 0


def test_a_table_is_its_columns_side_by_side():
    whole = bt.BayesianPoisson().fit(TABLE)
    apart = {name: bt.BayesianPoisson().fit(column) for name, column in TABLE.items()}
    assert list(whole.summary().index) == ["rate[calls]", "rate[fires]"]
    assert whole.prior_ == {name: each.prior_ for name, each in apart.items()}
    assert_allclose(whole.summary(), pd.concat(each.summary() for each in apart.values()))
    assert_allclose(whole.predict_interval(), [each.predict_interval() for each in apart.values()])
    scores = sum(each.score_samples(TABLE[name]) for name, each in apart.items())
    assert_allclose(whole.score_samples(TABLE[["fires", "calls"]]), scores)
    at_rates = -stats.poisson.logpmf(TABLE, [2.2, 0.4]).sum()
    assert_allclose(whole.negative_log_likelihood({"rate": [2.2, 0.4]}), at_rates)


@pytest.mark.parametrize("rate", [0, 0.3, 1e6])
def test_the_default_prior_moves_the_mean_by_less_than_an_sd(rate, rng):
    row = bt.BayesianPoisson().fit(rng.poisson(rate, 9)).summary().loc["rate"]
    assert 0 < row["mean"] - row["mle"] <= row["sd"]


def test_counts_that_are_all_zero():
    assert "on the boundary" in bt.BayesianPoisson().fit([0, 0]).summary().attrs["notes"][-1]
    assert np.isnan(bt.BayesianPoisson("reference").fit([0, 0]).summary().loc["rate", "map"])
    with pytest.raises(bt.InputError, match="add up to more than 0"):
        bt.BayesianPoisson(Improper(variance_power=1)).fit([0, 0])


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (-1, "Negative .* 'fires' has -1.0 at position 2"),
        (0.5, "Fractions .* 'fires' has 0.5 at position 2"),
        (1e300, "above 2"),
        (np.nan, "'fires' has 1 missing"),
        (np.inf, "'fires' has 1 infinite"),
    ],
)
def test_what_is_not_a_count_is_refused_unless_its_weight_is_zero(cell, message):
    model, broken = bt.BayesianPoisson().fit(TABLE), TABLE.assign(fires=[0, 1, cell, 0, 2])
    for method in (model.partial_fit, model.score_samples, model.pymc_model):
        with pytest.raises(bt.InputError, match=message):
            method(broken)
    assert model.fit(broken, sample_weight=[1, 1, 0, 1, 1]).n_samples_seen_ == 4


def test_misuse_is_named():
    with pytest.raises(bt.InputError, match="Gamma or Improper"):
        bt.BayesianPoisson("jeffreys").fit(COUNTS)
    with pytest.raises(NotFittedError):
        bt.BayesianPoisson().summary()
    with pytest.raises(bt.InputError, match="no rows"):
        bt.BayesianPoisson().partial_fit([]).summary()
    with pytest.raises(bt.InputError, match="out of range"):
        bt.BayesianPoisson().fit([0, 0]).negative_log_likelihood({"rate": -1})


EXPOSURE = np.array([1.5, 0.2, 4.0, 0.9, 2.3])


def test_an_exposure_multiplies_the_rate():
    def joint(rate):
        likelihood = stats.poisson.pmf(COUNTS, rate * EXPOSURE).prod()
        return stats.gamma.pdf(rate, 2.6, scale=1 / 0.7) * likelihood

    evidence = integrate.quad(joint, 0, 30, epsabs=0)[0]
    new = integrate.quad(lambda r: joint(r) * stats.poisson.pmf(5, 3 * r), 0, 30, epsabs=0)[0]
    model = bt.BayesianPoisson(PRIOR).partial_fit(COUNTS[:2], exposure=EXPOSURE[:2])
    model.partial_fit(COUNTS[2:], exposure=EXPOSURE[2:])
    assert_allclose(model.log_evidence_, np.log(evidence))
    assert_allclose(model.score_samples([5], exposure=3), np.log(new / evidence))
    assert_allclose(model.summary()["mle"], 14 / 8.9)
    lower, upper = model.predict_interval(0.8, exposure=[3, 40])[1].astype(int)
    below = np.exp(model.score_samples(np.arange(200), exposure=40)).cumsum()
    assert below[lower - 1] < 0.1 <= below[lower]
    assert below[upper - 1] < 0.9 <= below[upper]
    result = bt.compare(bt.BayesianPoisson(PRIOR), COUNTS, exposure=EXPOSURE, seed=1)
    assert result.verdict == "pass", result.reasons


def test_the_default_prior_follows_the_units_of_the_exposure():
    years, days = (bt.BayesianPoisson().fit(COUNTS, exposure=k * EXPOSURE) for k in (1, 365))
    assert_allclose(years.summary(), 365 * days.summary())


def test_large_counts_keep_their_digits():
    model = bt.BayesianPoisson().pymc_model([3e9, 3e9])
    assert model.rvs_to_values[model["x"]].eval().tolist() == [3_000_000_000] * 2
    for n_rows in (1, 2):  # so large a count is normal, with the variance of the noise and the rate
        density = bt.BayesianPoisson().fit([1e15] * n_rows).score_samples([1e15 + 3e7])
        sd = np.sqrt(1e15 * (1 + 1 / n_rows))
        assert_allclose(density, stats.norm.logpdf(3e7, scale=sd), atol=1e-6)
