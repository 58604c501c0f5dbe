"""Hierarchical models on simulated rows. Those with a ``collapsed`` form have it in closed form."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special


def batting(collapsed=False, players=18):
    rng = np.random.default_rng(1)
    tries = rng.integers(20, 90, players)
    hits = rng.binomial(tries, rng.beta(8, 22, players))
    with pm.Model() as model:
        mean, size = pm.Uniform("mean", 0, 1), pt.exp(pm.Exponential("log_size", 1.5))
        if collapsed:
            pm.BetaBinomial("y", mean * size, (1 - mean) * size, tries, observed=hits)
        else:
            rate = pm.Beta("rate", mean * size, (1 - mean) * size, shape=players)
            pm.Binomial("y", tries, rate, observed=hits)
    return model


def pumps(collapsed=False, count=10):
    rng = np.random.default_rng(1)
    hours = rng.uniform(1, 60, count)
    failures = rng.poisson(hours * rng.gamma(0.8, 0.6, count))
    with pm.Model() as model:
        shape, scale = pm.Gamma("shape", 2, 1), pm.Exponential("scale", 1)
        if collapsed:
            pm.NegativeBinomial("y", mu=shape * scale * hours, alpha=shape, observed=failures)
        else:
            rate = pm.Gamma("rate", shape, 1 / scale, shape=count)
            pm.Poisson("y", rate * hours, observed=failures)
    return model


def heavy_tailed_effects(centred=False, groups=30):
    rng = np.random.default_rng(1)
    successes = rng.binomial(25, special.expit(0.7 * rng.standard_t(3, groups)))
    with pm.Model() as model:
        a, s, nu = pm.Normal("a", 0, 2.5), pm.HalfNormal("s", 2.5), 1 + pm.Gamma("nu", 2, 0.2)
        if centred:
            eta = pm.StudentT("eta", nu, a, sigma=s, shape=groups)
        else:
            eta = pm.Deterministic("eta", a + s * pm.StudentT("z", nu, sigma=1, shape=groups))
        pm.Binomial("y", 25, logit_p=eta, observed=successes)
    return model


def item_response(discriminating=False, people=300, items=12):
    rng = np.random.default_rng(1)
    slopes = rng.lognormal(0, 0.3, items) if discriminating else 1.2
    right = rng.random((people, items)) < special.expit(
        slopes * rng.normal(size=(people, 1)) - rng.normal(size=items)
    )
    with pm.Model() as model:
        difficulty = pm.Normal("difficulty", 0, 2, shape=items)
        if discriminating:
            ability = pm.Normal("ability", shape=people)[:, None]
            eta = pm.LogNormal("discrimination", 0, 0.5, shape=items) * (ability - difficulty)
        else:
            eta = pm.Normal("ability", 0, pm.HalfNormal("s", 2), shape=people)[:, None] - difficulty
        pm.Bernoulli("y", logit_p=eta, observed=right)
    return model


def many_groups(family, rows, groups):
    rng = np.random.default_rng(1)
    X, group = rng.normal(size=(rows, 3)), rng.integers(groups, size=rows)
    eta = X @ [0.5, -0.3, 0.1] + rng.normal(-0.5, 0.8, groups)[group]
    with pm.Model() as model:
        effects = pm.HalfNormal("s", 2.5) * pm.Normal("z", shape=groups)
        line = pm.Normal("a", 0, 2.5) + X @ pm.Normal("coef", 0, 2.5, shape=3) + effects[group]
        if family == "logistic":
            pm.Bernoulli("y", logit_p=line, observed=rng.random(rows) < special.expit(eta))
        else:
            pm.Poisson("y", pt.exp(line), observed=rng.poisson(np.exp(eta)))
    return model


def stochastic_volatility(steps=400):
    rng = np.random.default_rng(1)
    returns = rng.normal(0, np.exp(np.cumsum(rng.normal(0, 0.1, steps))))
    with pm.Model() as model:
        start = pm.Normal.dist(0, 2)
        walk = pm.GaussianRandomWalk(
            "h", sigma=pm.Exponential("s", 10), init_dist=start, shape=steps
        )
        pm.Normal("y", 0, pt.exp(walk), observed=returns)
    return model


def horseshoe(rows=100, columns=20):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, columns))
    with pm.Model() as model:
        widths = pm.HalfCauchy("tau", 0.1) * pm.HalfCauchy("local", 1, shape=columns)
        coef = pm.Deterministic("coef", widths * pm.Normal("z", shape=columns))
        pm.Normal(
            "y", X @ coef, pm.HalfNormal("sigma", 2), observed=rng.normal(X[:, :3] @ [2, -1, 1])
        )
    return model
