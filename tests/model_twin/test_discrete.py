"""Discrete variables are summed out, and get their posteriors back. The answers are by algebra."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayestwin as bt

YEARS = np.arange(40)
COUNTS = np.random.default_rng(3).poisson(np.where(YEARS < 15, 3.2, 1.3))


def segment(counts):
    """Return the log evidence and the mean rate of Poisson counts, under a Gamma(2, 1) prior."""
    shape, rate = 2 + counts.sum(), 1 + len(counts)
    log_evidence = special.gammaln(shape) - shape * np.log(rate) - special.gammaln(counts + 1).sum()
    return log_evidence, shape / rate


def switch_point(indexed=False):
    with pm.Model() as model:
        switch, rates = pm.DiscreteUniform("switch", 3, 37), pm.Gamma("rates", 2, 1, shape=2)
        late = switch <= YEARS
        rate = rates[late.astype(int)] if indexed else pt.switch(late, rates[1], rates[0])
        pm.Poisson("counts", pm.Deterministic("rate", rate), observed=COUNTS)
    return model


def assert_mean(twin, label, values, weights):
    mean = weights @ values
    assert abs(twin.marginal(label).mean() - mean) <= twin.error * twin.marginal(label).sd()


@pytest.mark.parametrize("indexed", [False, True])
def test_a_switch_point(indexed, tmp_path):
    twin, switches = bt.twin(switch_point(indexed)), np.arange(3, 38)
    parts = np.array([[segment(COUNTS[:at]), segment(COUNTS[at:])] for at in switches])
    weights = special.softmax(logs := parts[..., 0].sum(axis=1))
    assert twin.log_evidence == pytest.approx(special.logsumexp(logs) - np.log(35), abs=1e-3)
    assert_mean(twin, "switch", switches, weights)
    assert_mean(twin, "rates[0]", parts[:, 0, 1], weights)
    assert_allclose(twin.marginal("switch").pdf(switches), weights, atol=twin.error / 2)
    assert twin.summary().loc["switch", "map"] == switches[weights.argmax()]

    draws = twin.sample(seed=1)["posterior"].to_dataset().stack(n=["chain", "draw"])
    assert draws["switch"].dtype.kind == "i"
    shares = (draws["switch"].to_numpy() == switches[:, None]).mean(axis=1)
    assert_allclose(shares, weights, atol=0.03)
    late = draws["switch"].to_numpy() <= YEARS[:, None]
    assert_allclose(draws["rate"], np.where(late, draws["rates"][1], draws["rates"][0]))
    bt.save(twin, tmp_path / "switch.btwin")
    assert bt.load(tmp_path / "switch.btwin").summary()[2:].equals(twin.summary()[2:])


def test_pymcs_compound_sampler_is_audited():
    result = bt.compare(switch_point(), seed=1, chains=2, draws=2000, tune=500)
    assert result.verdict == "pass"
    assert result.settings.sampler == "pymc"
    assert "switch" in result.draws["posterior"]
    assert result.predictive_check.variables
    assert not result.predictive_check.warnings


VALUES = np.array([-0.3, 0.4, 1.7, 2.9, 4.8, 1.2])


def enumerated(values, groups):
    """Return all labellings of the groups, and the log density of each with the values."""
    labels = np.array(list(product([0, 1], repeat=groups.max() + 1)))
    ones = labels.sum(axis=1)
    priors = special.betaln(2 + ones, 3 + labels.shape[1] - ones) - special.betaln(2, 3)
    rows = [
        stats.multivariate_normal(3 * own, np.eye(len(own)) + np.outer(own, own)).logpdf(values)
        for own in labels[:, groups]
    ]
    return labels, priors + rows


@pytest.mark.parametrize("groups", [np.arange(6), np.array([0, 0, 1, 2, 2, 1])])
def test_mixture_labels(groups):
    with pm.Model() as model:
        share, far = pm.Beta("share", 2, 3), pm.Normal("far", 3)
        label = pm.Categorical("label", pt.stack([1 - share, share]), shape=len(set(groups)))
        pm.Normal("y", pt.stack([0, far])[label[groups]], observed=VALUES)
    twin, (labels, logs) = bt.twin(model), enumerated(VALUES, groups)
    assert twin.log_evidence == pytest.approx(special.logsumexp(logs), abs=1e-3)
    for at, own in enumerate(labels.T):
        assert_mean(twin, f"label[{at}]", own, special.softmax(logs))
    others = [enumerated(np.delete(VALUES, at), np.delete(groups, at))[1] for at in range(5)]
    exact = [special.logsumexp(logs) - special.logsumexp(each) for each in others]
    assert_allclose(twin.leave_one_out()[:5], exact, atol=0.08)


def test_entries_that_depend_on_each_other_are_summed_together():
    X = np.random.default_rng(0).normal(size=(6, 3))
    with pm.Model() as model:
        included = pm.Bernoulli("included", 0.3, shape=3)
        pm.Normal("y", pm.Normal("size", 1) * (X @ included), 2, observed=VALUES)
    subsets = np.array(list(product([0, 1], repeat=3)))
    logs = stats.bernoulli.logpmf(subsets, 0.3).sum(axis=1) + [
        stats.multivariate_normal(x, 4 * np.eye(6) + np.outer(x, x)).logpdf(VALUES)
        for x in subsets @ X.T
    ]
    twin = bt.twin(model)
    assert twin.log_evidence == pytest.approx(special.logsumexp(logs), abs=1e-3)
    assert_mean(twin, "included[1]", subsets[:, 1], special.softmax(logs))


def test_states_that_the_data_rule_out():
    seen, grid = np.array([0, 2, 0, 1, 3, 0, 0]), (np.arange(400) + 0.5) / 400
    with pm.Model() as model:
        present = pm.Bernoulli("present", pm.Beta("share", 1, 1), shape=7)
        pm.Binomial("seen", 3, present * pm.Beta("chance", 1, 1), observed=seen)
    share, chance = (each.ravel() for each in np.meshgrid(grid, grid))
    there = share * stats.binom.pmf(seen[:, None], 3, chance)
    either = there + (1 - share) * (seen[:, None] == 0)
    twin, weights = bt.twin(model), either.prod(axis=0) / either.prod(axis=0).sum()
    assert_mean(twin, "present[0]", there[0] / either[0], weights)
    assert twin.marginal("present[1]").mean() == pytest.approx(1)
    assert_allclose(twin.leave_one_out(), -np.log((1 / either) @ weights), atol=0.08)


def chained():
    states = pm.Bernoulli("states", 0.5, shape=40)
    pm.Normal("y", pm.Normal("step") * states.cumsum(), observed=COUNTS)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (chained, "'states', whose entries depend on each other"),
        (lambda: pm.Uniform("x", 0, 1 + pm.Bernoulli("z", 0.5)), "bounds of 'x'"),
        (lambda: pm.Bernoulli("z", 0.5), "continuous variable besides 'z'"),
    ],
)
def test_what_cannot_be_summed_is_refused(build, cause):
    with pm.Model() as model:
        build()
    with pytest.raises(bt.InputError, match=cause):
        bt.twin(model)


def test_the_separate_modes_of_a_smooth_change_point_are_weighed():
    y = np.repeat([0, 1, 2.05], [12, 16, 12]) + 0.05 * np.sin(YEARS)
    with pm.Model() as model:
        late = pm.math.sigmoid(2 * (YEARS - pm.Uniform("change", 0, 39)))
        levels = pm.Normal("levels", 0, 2, shape=2)
        pm.Normal("y", levels[0] + levels[1] * late, 0.5, observed=y)
    changes = (np.arange(780) + 0.5) / 20
    logs = [
        stats.multivariate_normal.logpdf(y, cov=np.eye(40) / 4 + 4 + 4 * np.outer(late, late))
        for late in special.expit(2 * (YEARS - changes[:, None]))
    ]
    twin, weights = bt.twin(model), special.softmax(logs)
    assert weights[changes < 20].sum() == pytest.approx(0.5, abs=0.35)
    assert weights[400] < 0.01 * weights.max()
    assert twin.marginal("change").cdf(20) == pytest.approx(weights[changes < 20].sum(), abs=2e-3)
    assert_mean(twin, "change", changes, weights)


def test_bounded_counts_are_summed():
    with pm.Model() as model:
        k, j = pm.Binomial("k", 12, pm.Beta("p", 2, 3)), pm.BetaBinomial("j", 1.5, 2, 3)
        pm.Normal("y", k + j, observed=5.4)
    k, j = np.mgrid[:13, :4].reshape(2, -1)
    joint = stats.betabinom.pmf(k, 12, 2, 3) * stats.betabinom.pmf(j, 3, 1.5, 2)
    joint *= stats.norm.pdf(5.4, k + j)
    twin = bt.twin(model)
    assert_mean(twin, "k", k, joint / joint.sum())
    assert_mean(twin, "j", j, joint / joint.sum())
