import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayestwin as bt
from bayestwin.closed_form.dirichlet import BetaPosterior
from tests.auditing.toys import (
    Correlated,
    Scalar,
    Unnormalised,
    autoregressive,
    dirichlet,
    found,
    two_modes,
    vector,
)
from tests.families import FAMILIES, fitted

SHAPE = (4, 1000)


def audit(points, posterior, **options):
    return bt.audit(posterior.layout.unflatten(points), posterior, **options)


def shrunk(points, factor=0.95):
    centre = points.mean(axis=(0, 1))
    return centre + factor * (points - centre)


# False alarms.


@pytest.mark.parametrize("name", FAMILIES)
def test_exact_draws_of_every_family_pass(name, rng):
    posterior = fitted(name)[0].posterior_
    if not hasattr(posterior, "marginals"):
        pytest.skip("this model has no exact draws")
    # The rate is shared among the families.
    result = audit(posterior.sample(SHAPE, rng), posterior, false_alarm_rate=1e-4)
    assert result.verdict == "pass", result


@pytest.mark.parametrize(("size", "correlation"), [(1, 0.0), (3, -0.5), (3, 0.4), (12, 0.0)])
def test_false_alarms_follow_the_rate_asked_for(rng, size, correlation):
    posterior, runs, rate = Correlated(size), 100, 0.3
    chains = (autoregressive(rng, (4, 500, size), correlation) for _ in range(runs))
    verdicts = [
        audit(posterior.colour(z), posterior, false_alarm_rate=rate).verdict for z in chains
    ]
    assert 0.1 * rate * runs < verdicts.count("fail") <= stats.binom.isf(1e-3, runs, rate)
    assert verdicts.count("inconclusive") <= 3


def test_the_same_draws_get_the_same_audit(rng):
    posterior = Scalar(stats.Binomial(n=6, p=0.3))
    points = posterior.sample(SHAPE, rng)
    assert audit(points, posterior).table.equals(audit(points, posterior).table)


# Faults, and how they are named.


def test_converged_but_wrong_fails_though_r_hat_is_one(rng):
    posterior = BetaPosterior(layout=vector("p", 1), successes=np.r_[3.0], failures=np.r_[2.0])
    result = audit(0.6 + 0.95 * (rng.beta(3, 2, (*SHAPE, 1)) - 0.6), posterior)
    assert result.verdict == "fail"
    assert result.table["r_hat"].item() < 1.005
    assert found(result) == [("p[i0]", "spread")]


def test_a_shift_is_named_sized_and_ranked_first(rng):
    posterior = Correlated(6)
    points = posterior.sample(SHAPE, rng)
    points[..., 4] -= 0.2 * posterior.sd
    result = audit(points, posterior)
    assert found(result) == [("x[i4]", "centre")]
    assert result.findings[0].size == pytest.approx(-0.2, abs=0.06)
    assert result.table["discrepancy"].idxmax() == "x[i4]"
    assert "too low" in str(result)
    assert "Likely cause" in str(result)


@pytest.mark.parametrize("factor", [0.95, 1.05])
def test_a_small_error_in_every_sd_adds_up(rng, factor):
    posterior = Correlated(8)
    result = audit(shrunk(posterior.sample(SHAPE, rng), factor), posterior)
    (overall,) = (each for each in result.findings if each.parameter == "all parameters")
    assert overall.property == "spread"
    assert overall.size == pytest.approx(factor - 1, abs=0.015)


def test_a_shuffled_coordinate_fails_on_dependence_alone(rng):
    posterior = Correlated(3)
    points = posterior.sample(SHAPE, rng)
    points[..., 1] = rng.permuted(points[..., 1], axis=1)
    assert {each.property for each in audit(points, posterior).findings} == {"dependence"}


def test_a_variance_cut_loose_from_many_coefficients_is_caught(rng):
    X = rng.normal(size=(600, 20))
    posterior = bt.BayesianLinearRegression().fit(X, rng.normal(size=600)).posterior_
    points = posterior.sample(SHAPE, rng)
    points[..., -1] = rng.permuted(points[..., -1], axis=1)
    assert found(audit(points, posterior))[0] == ("noise_variance", "dependence")


def test_a_shift_along_a_narrow_direction_is_caught(rng):
    posterior = Correlated(2, correlation=0.9999)
    result = audit(posterior.colour(rng.normal(size=(*SHAPE, 2)) + np.array([0, 0.3])), posterior)
    assert found(result) == [("x[i1]", "dependence")]


def test_a_missing_tail_is_caught(rng):
    posterior = Correlated(1)
    scores = stats.truncnorm(-np.inf, 2.55).rvs((*SHAPE, 1), random_state=rng)
    result = audit(posterior.colour(scores), posterior)
    assert found(result) == [("x[i0]", "tail")]
    assert "upper tail is too light" in result.reasons[0]


def test_one_draw_outside_the_support_fails(rng):
    posterior = fitted("gaussian")[0].posterior_
    points = posterior.sample(SHAPE, rng)
    points[2, 77, 1] = -0.1
    result = audit(points, posterior)
    assert found(result) == [("variance", "tail")]
    assert "outside the support" in result.reasons[0]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [(np.sqrt, "square root"), (np.reciprocal, "reciprocal"), (np.log, "logarithm")],
)
def test_a_variance_on_another_scale_is_recognised(rng, mistake, words):
    posterior = fitted("gaussian")[0].posterior_
    points = posterior.sample(SHAPE, rng)
    points[..., 1] = mistake(points[..., 1])
    assert words in audit(points, posterior).findings[0].cause


def test_swapped_labels_are_recognised(rng):
    posterior = dirichlet([30, 12, 5])
    result = audit(posterior.sample(SHAPE, rng)[..., [1, 0, 2]], posterior)
    causes = {each.parameter: each.cause for each in result.findings if each.property == "centre"}
    assert causes["p[i0]"] == "swapped labels, for these draws fit p[i1]"


# Awkward posteriors.


@pytest.mark.parametrize(
    "simplexes",
    [([4, 2, 1], [7], [1.5, 30]), ([0.001, 5, 0.002], [0.004, 3]), ([0.01, 0.01, 0.01],)],
    ids=["ragged", "tiny", "all tiny"],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_simplexes_drawn_by_numpy_pass(rng, simplexes, dtype):
    points = np.concatenate([rng.dirichlet(each, SHAPE) for each in simplexes], axis=-1)
    result = bt.audit({"p": points.astype(dtype)}, dirichlet(*simplexes))
    assert result.verdict == "pass", result


def test_a_wrong_tiny_concentration_fails(rng):
    result = audit(rng.dirichlet([0.002, 5, 0.002], SHAPE), dirichlet([0.001, 5, 0.002]))
    assert (result.verdict, result.findings[0].parameter) == ("fail", "p[i0]")


def test_a_certain_component_must_keep_its_value(rng):
    posterior = dirichlet([7], [3, 4])
    points = posterior.sample(SHAPE, rng)
    points[..., 0] = 0.5
    assert found(audit(points, posterior)) == [("p[i0]", "centre")]


def test_covariance_matrices_drawn_by_scipy(rng):
    prior = bt.priors.NormalInverseWishart(
        mean=[0, 0], mean_count=1, covariance_dof=4, covariance_scale=np.eye(2)
    )
    posterior = bt.BayesianGaussian(prior).fit([[1, 0], [0, 1], [-1, -1]]).posterior_

    def draws(dof):
        covariance = stats.invwishart(dof, [[3, 1], [1, 3]]).rvs(SHAPE, rng)
        location = np.linalg.cholesky(covariance / 4) @ rng.normal(size=(*SHAPE, 2, 1))
        return {"location": location[..., 0], "covariance": covariance}

    assert bt.audit(draws(7), posterior).verdict == "pass"
    assert bt.audit(draws(7.5), posterior).verdict == "fail"
    indefinite = draws(7)
    indefinite["covariance"][1, 5] = [[0.5, 0.6], [0.6, 0.5]]
    assert found(bt.audit(indefinite, posterior)) == [("covariance", "dependence")]


def test_discrete_draws(rng):
    posterior = Scalar(stats.Binomial(n=6, p=0.3))
    assert bt.audit({"x": rng.binomial(6, 0.3, SHAPE)}, posterior).verdict == "pass"
    assert bt.audit({"x": rng.binomial(6, 0.33, SHAPE)}, posterior).verdict == "fail"


def test_tails_without_moments(rng):
    posterior = bt.BayesianGaussian("reference").fit([1.0, 2.5]).posterior_
    points = posterior.sample(SHAPE, rng)
    result = audit(points, posterior)
    assert result.verdict == "pass"
    assert result.table[["exact_mean", "exact_sd", "mcse"]].isna().all(axis=None)
    assert "too heavy" in result.table.attrs["notes"][0]
    assert audit(points * [1, 1.5], posterior).verdict == "fail"


@pytest.mark.parametrize(
    ("exact", "sampled", "verdict"),
    [(0.3, 0.3, "pass"), (0.3, 0.0, "fail"), (0.3, 0.4, "fail"), (0.01, 0.0, "fail")],
)
def test_two_modes_must_have_their_weights(rng, exact, sampled, verdict):
    left = rng.random(SHAPE) < sampled
    draws = np.where(left, rng.normal(-6, 1, SHAPE), rng.normal(6, 0.5, SHAPE))
    assert bt.audit({"x": draws}, two_modes(exact)).verdict == verdict


def test_chains_stuck_in_modes_do_not_pass_even_in_the_right_proportion(rng):
    draws = rng.normal([[-6], [6], [6], [6]], [[1], [0.5], [0.5], [0.5]], SHAPE)
    assert bt.audit({"x": draws}, two_modes(0.25)).verdict == "inconclusive"


@pytest.mark.parametrize(("floor", "shift", "fault"), [(-0.8, 0, "tail"), (-9, 1.5, "centre")])
def test_slow_chains_fail_if_they_miss_decisively(rng, floor, shift, fault):
    scores = autoregressive(rng, SHAPE, 0.9)
    assert bt.audit(scores, stats.norm()).verdict == "inconclusive"
    result = bt.audit(stats.truncnorm(floor, 9).ppf(stats.norm.cdf(scores)) + shift, stats.norm())
    assert result.table["ess"].item() < 400
    assert ("x", fault) in found(result)


@pytest.mark.parametrize(("length", "correlation"), [(12, 0), (200, 0.9), (1000, 0.995)])
def test_slow_chains_that_are_right_keep_to_the_false_alarm_rate(rng, length, correlation):
    runs, rate, posterior = 100, 0.05, Correlated(1)
    chains = (autoregressive(rng, (4, length, 1), correlation) for _ in range(runs))
    verdicts = [
        audit(posterior.colour(z), posterior, false_alarm_rate=rate).verdict for z in chains
    ]
    assert "pass" not in verdicts
    assert verdicts.count("fail") <= stats.binom.isf(1e-3, runs, rate)


def test_resampled_particles_count_for_less(rng):
    posterior = Correlated(4)
    ancestors = posterior.sample((4, 300), rng)
    points = np.stack([rng.choice(chain, 3000) for chain in ancestors])
    assert audit(points, posterior).verdict == "pass"
    assert audit(points + 0.4 * posterior.sd, posterior).verdict == "fail"


# Inconclusive.


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda x: x[:, :50], "Too few effective"),
        (lambda x: x[:1, :1], "Too few draws"),
        (lambda x: x[[0, 0, 1, 2]], "copies"),
        (lambda x: x + np.arange(4)[:, None, None], "not converged"),
        (lambda x: np.where(x > 9, np.nan, x), "NaN"),
        (lambda x: np.where(x > 9, np.inf, x), "infinite"),
        (lambda x: x * [1, 0], "never moved"),
    ],
)
def test_draws_that_prove_nothing_are_inconclusive(rng, spoil, words):
    posterior = Correlated(2)
    result = audit(spoil(posterior.sample(SHAPE, rng)), posterior)
    assert result.verdict == "inconclusive"
    assert words in " ".join(result.reasons)
    assert result.findings == []


@pytest.mark.parametrize(
    ("posterior", "dtype"),
    [
        (Correlated(2, mean=1e9, sd=2e-7), "float64"),
        (Correlated(2, mean=1e9, sd=0.1, correlation=1 - 1e-12), "float64"),
        (Correlated(2, mean=1e4, sd=2e-3), "float32"),
    ],
    ids=["narrow", "thin", "single precision"],
)
def test_posteriors_beyond_floating_point_are_inconclusive(rng, posterior, dtype):
    result = bt.audit({"x": posterior.sample(SHAPE, rng).astype(dtype)}, posterior)
    assert result.verdict == "inconclusive"
    assert f"beyond {dtype}" in result.reasons[0]


def test_without_an_exact_answer_only_convergence_is_judged(rng):
    density, points = Unnormalised(2), rng.normal(size=(*SHAPE, 2))
    result = audit(points, density)
    assert (result.verdict, result.checks[0].verdict) == ("inconclusive", "skipped")
    assert "no exact answer" in result.reasons[0]
    assert audit(points[:, :30], density).checks[0].verdict == "inconclusive"


def test_divergences_alone_fail_nothing_but_count_where_nothing_else_can(rng):
    posterior = Correlated(2)
    draws = {
        "posterior": {"x": posterior.sample(SHAPE, rng)},
        "sample_stats": {"diverging": np.arange(4000).reshape(SHAPE) < 60},
    }
    result = bt.audit(draws, posterior)
    assert result.verdict == "pass"
    assert (result.divergences.count, result.divergences.harmful) == (60, False)
    assert bt.audit(draws, Unnormalised(2)).divergences.harmful is None
    assert "60 of 4000 transitions diverged" in result.reasons[-1]
    assert bt.audit(draws, Unnormalised(2)).checks[0].verdict == "inconclusive"


# What a pass reports.


def test_a_pass_states_an_error_that_it_would_have_caught(rng):
    posterior = Correlated(1)
    reason = audit(posterior.sample(SHAPE, rng), posterior).reasons[1]
    stated = float(reason.split("mean off by ")[1].split()[0])

    def caught(shift):
        runs = (posterior.sample(SHAPE, rng) + shift * posterior.sd for _ in range(40))
        return sum(audit(points, posterior).verdict == "fail" for points in runs)

    assert caught(stated) >= stats.binom.ppf(1e-3, 40, 0.95)
    assert caught(stated / 2) < 20


def test_as_many_draws_as_an_audit_asks_for_show_the_error(rng):
    posterior = Correlated(1)
    first = audit(posterior.sample(SHAPE, rng), posterior)
    needed = first.draws_needed(0.04)
    assert first.detectable["sd"] > 0.04
    assert first.draws_needed(0.2) < 1000 < needed < 10_000
    runs = (shrunk(posterior.sample((4, needed), rng), 0.96) for _ in range(30))
    caught = sum(audit(points, posterior).verdict == "fail" for points in runs)
    assert caught >= stats.binom.ppf(1e-3, 30, 0.95)


def test_the_table_keeps_its_digits_far_from_zero(rng):
    posterior = Correlated(2, mean=1e9, sd=0.01)
    offsets = posterior.colour(autoregressive(rng, (*SHAPE, 2), 0.5)) - 1e9
    table = audit(offsets + 1e9, posterior).table
    assert list(table.index) == ["x[i0]", "x[i1]"]
    assert_allclose(table["sampled_mean"] - 1e9, offsets.mean(axis=(0, 1)), atol=2e-7)
    assert_allclose(table["sampled_sd"], offsets.std(axis=(0, 1), ddof=1))
    assert_allclose(table["mcse"], 0.01 * np.sqrt(3 / 4000), rtol=0.2)


def test_the_audit_imports_no_sampler_and_no_arviz():
    code = "import sys, bayestwin.auditing; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    heavy = {"pymc", "pytensor", "arviz", "arviz_stats", "xarray", "scipy.stats"}
    assert not heavy & set(loaded.stdout.split())
