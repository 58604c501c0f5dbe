"""PyMC and Bambi models, written as their users write them, for the tests and the benchmarks.

``data`` is the folder of reference data. Models that need none simulate their rows.
"""

import json
import re
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
STANDARD_ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def group_effects(name, mean, sd, dims, centred):
    if centred:
        return pm.Normal(name, mean, sd, dims=dims)
    return pm.Deterministic(name, mean + sd * pm.Normal(f"{name}_raw", dims=dims), dims=dims)


def eight_schools(centred=False):
    with pm.Model(coords={"school": range(8)}) as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = group_effects("theta", mu, tau, "school", centred)
        pm.Normal("y", theta, STANDARD_ERRORS, observed=EFFECTS, dims="school")
    return model


def references(data):
    """Return the entries of posteriordb's 37 posteriors and of the radon models, by name."""
    files = ("reference", "reference_more", "radon")
    entries = [json.loads((data / f"posteriordb/{file}.json").read_text()) for file in files]
    return {name: entry for each in entries for name, entry in each.items()}


def gaps(twin, entry):
    """Return the twin's greatest gaps from an entry of `references`; NaN where it has no figure.

    Those from recomputed means, sds and quantiles are in sds, and those from the means of reference
    draws are in Monte Carlo standard errors.
    """

    def marginal(name):
        return twin.marginal(re.sub(r"\[(\d+)\]", lambda at: f"[{int(at[1]) - 1}]", name))

    recomputed = []
    for name, figures in (entry.get("recomputed") or entry["recomputed_only"]).items():
        one = marginal(name)
        ours = {"mean": one.mean(), "sd": one.sd()}
        ours |= dict(zip(("q5", "q50", "q95"), one.quantile([0.05, 0.5, 0.95]), strict=True))
        recomputed += [abs(ours[key] - value) / figures["sd"] for key, value in figures.items()]
    draws = [
        abs(marginal(name).mean() - figures["mean"]) / figures["mcse_mean"]
        for name, figures in entry.get("reference", {}).items()
    ]
    evidence = entry.get("log_evidence", {}).get("recomputed_only", np.nan)
    return {
        "recomputed": np.max(np.nan_to_num(recomputed, nan=np.inf)),
        "draws": max(draws, default=np.nan),
        "evidence": abs(twin.log_evidence - evidence),
    }


def _column(formula, table):
    functions = {"log": np.log, "log10": np.log10, "mean": np.mean, "sd": partial(np.std, ddof=1)}
    return np.ones(len(table)) * np.asarray(eval(formula, functions, dict(table)), dtype=float)


def _regression(name, entry, table):
    X = np.column_stack([_column(formula, table) for formula in entry["design"].values()])
    if name.startswith("diamonds"):
        b, intercept = pm.Normal("b", shape=24), pm.StudentT("Intercept", nu=3, mu=8, sigma=10)
        mean, sigma = intercept + X[:, :24] @ b, pm.HalfStudentT("sigma", nu=3, sigma=10)
    elif name.startswith("kilpisjarvi"):
        alpha, beta = pm.Normal("alpha", 9.31290322580645, 100), pm.Normal("beta", 0, 1 / 30)
        mean, sigma = alpha + beta * X[:, 1], pm.HalfFlat("sigma")
    elif name.startswith("sblr"):
        mean, sigma = X @ pm.Normal("beta", 0, 10, shape=5), pm.HalfNormal("sigma", 10)
    else:
        mean = X @ pm.Flat("beta", shape=X.shape[1])
        sigma = pm.HalfFlat("sigma") if entry["closed_form"] else pm.HalfCauchy("sigma", 2.5)
    pm.Normal("y", mean, sigma, observed=_column(entry["response"], table))


def _autoregression(y):
    lags = np.column_stack([y[5 - lag : -lag] for lag in range(1, 6)])
    mean = pm.Normal("alpha", 0, 10) + lags @ pm.Normal("beta", 0, 10, shape=5)
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 2.5), observed=y[5:])


def _arma(y):
    import pytensor

    mu, phi, theta = pm.Normal("mu", 0, 10), pm.Normal("phi", 0, 2), pm.Normal("theta", 0, 2)
    surprises = y - mu - phi * pt.concatenate([[mu], y[:-1]])
    errors = pytensor.scan(
        lambda surprise, last, theta: surprise - theta * last,
        sequences=surprises,
        outputs_info=pt.zeros(()),
        non_sequences=theta,
        return_updates=False,
    )
    pm.Potential("y", pm.logp(pm.Normal.dist(0, pm.HalfCauchy("sigma", 2.5)), errors))


def _marginal_process(x, y):
    rho, alpha = pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2)
    covariance = (alpha**2 * pm.gp.cov.ExpQuad(1, rho))(x[:, None])
    pm.MvNormal("y", 0, covariance + pm.HalfNormal("sigma", 1) * np.eye(len(x)), observed=y)


def _radon(name, table, centred):
    def varying(term):
        mean, sd = pm.Normal(f"mu_{term}", 0, 10), pm.HalfNormal(f"sigma_{term}", 1)
        return group_effects(term, mean, sd, "county", centred)[table.county_idx.to_numpy() - 1]

    floor = table.floor_measure.to_numpy()
    pooled = name.endswith(("radon_pooled", "variable_slope_centered"))
    mean = pm.Normal("alpha", 0, 10) if pooled else varying("alpha")
    if "hierarchical" in name:
        mean += table[["log_uppm", "floor_measure"]].to_numpy() @ pm.Normal("beta", 0, 10, shape=2)
    elif "partially" not in name:
        mean += floor * (varying("beta") if "slope" in name else pm.Normal("beta", 0, 10))
    pm.Normal("y", mean, pm.HalfNormal("sigma_y", 1), observed=table.log_radon)


def posteriordb(data, name, centred=False):
    """Return one of the models of `references`. ``centred`` matters only where there are groups."""
    if name.startswith("eight_schools"):
        return eight_schools(centred)
    entry = references(data)[name]
    table = pd.read_csv(data / "posteriordb" / entry["file"])
    with pm.Model(coords={"county": range(85)} if "radon" in name else None) as model:
        if "radon" in name:
            _radon(name, table, centred)
        elif name.startswith("arK"):
            _autoregression(table.y.to_numpy())
        elif name.startswith("arma"):
            _arma(table.y.to_numpy())
        elif name.startswith("gp_"):
            _marginal_process(table.x.to_numpy(float), table.y.to_numpy())
        else:
            _regression(name, entry, table)
    return model


def sleepstudy_bambi(data, term="(1|Subject)"):
    import bambi

    table = pd.read_csv(data / "multilevel/sleepstudy.csv")
    return bambi.Model(f"Reaction ~ Days + {term}", table, categorical="Subject")


def sleepstudy_lkj(data):
    table = pd.read_csv(data / "multilevel/sleepstudy.csv")
    subject, subjects = pd.factorize(table.Subject)
    with pm.Model(coords={"subject": subjects, "term": ["intercept", "slope"]}) as model:
        beta = pm.Normal("beta", [250, 0], [100, 50], dims="term")
        sd = pm.HalfNormal.dist([50, 20])
        root = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=sd)[0]
        raw = pm.Normal("raw", dims=("subject", "term"))
        effect = pm.Deterministic("effect", raw @ root.T, dims=("subject", "term"))
        line = (beta + effect)[subject]
        mean = line[:, 0] + line[:, 1] * table.Days.to_numpy()
        pm.Normal("y", mean, pm.HalfNormal("sigma", 50), observed=table.Reaction)
    return model


def bridge_normal(data, free_mean):
    y = pd.read_csv(data / "multilevel/bridge_normal.csv").y
    with pm.Model() as model:
        mu, tau2 = pm.Normal("mu") if free_mean else 0, pm.InverseGamma("tau2", 1, 1)
        pm.Normal("y", pm.Normal("theta", mu, pt.sqrt(tau2), shape=len(y)), 1, observed=y)
    return model


def paired_t_test(data, effect):
    """The prior on the variance is Jeffreys's, under both hypotheses."""
    extra = pd.read_csv(data / "model_choice/sleep.csv").pivot(index="ID", columns="group").extra
    with pm.Model() as model:
        sigma = pt.exp(pm.Flat("log_variance") / 2)
        delta = pm.Cauchy("delta", 0, np.sqrt(0.5)) if effect else 0
        pm.Normal("y", delta * sigma, sigma, observed=extra[2] - extra[1])
    return model


def random_intercepts(groups=1000, centred=False):
    rng = np.random.default_rng(0)
    group, x = rng.integers(groups, size=10 * groups), rng.standard_normal(10 * groups)
    y = rng.normal(3 + 0.7 * rng.standard_normal(groups)[group] + 0.4 * x, 1.3)
    with pm.Model(coords={"group": range(groups)}) as model:
        mu, tau = pm.Normal("mu", 0, 10), pm.HalfNormal("tau", 2)
        mean = group_effects("alpha", mu, tau, "group", centred)[group] + pm.Normal("beta") * x
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=y)
    return model


def random_walk(steps=200):
    rng = np.random.default_rng(0)
    y = rng.normal(rng.normal(0, 0.3, steps).cumsum(), 0.8)
    with pm.Model() as model:
        start, drift = pm.Normal.dist(0, 5), pm.HalfNormal("step_sd", 1)
        level = pm.GaussianRandomWalk("level", sigma=drift, init_dist=start, shape=steps)
        pm.Normal("y", level, pm.HalfNormal("sigma", 2), observed=y)
    return model


def gaussian_process(latent=True, rows=25):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 10, rows))[:, None]
    y = rng.normal(np.sin(x[:, 0]), 0.3)
    with pm.Model() as model:
        length, height = pm.Gamma("length", 4, 2), pm.HalfNormal("height", 2)
        kernel, sigma = height**2 * pm.gp.cov.Matern52(1, length), pm.HalfNormal("sigma", 1)
        if latent:
            pm.Normal("y", pm.gp.Latent(cov_func=kernel).prior("f", x), sigma, observed=y)
        else:
            pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x, y, sigma)
    return model


def poisson_regression(columns=5):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150, columns))
    y = rng.poisson(np.exp(0.5 + X @ rng.normal(0, 0.3, columns)))
    with pm.Model() as model:
        rate = pt.exp(pm.Normal("intercept", 0, 2) + X @ pm.Normal("beta", shape=columns))
        pm.Poisson("y", rate, observed=y)
    return model


def logistic_regression():
    """The 30 columns of the Wisconsin breast cancer data."""
    from sklearn.datasets import load_breast_cancer

    X, y = load_breast_cancer(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    with pm.Model() as model:
        logit = pm.Normal("intercept", 0, 2.5) + X @ pm.Normal("beta", shape=30)
        pm.Bernoulli("y", logit_p=logit, observed=y)
    return model
