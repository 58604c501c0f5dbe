"""The generalised mixed models of the reference data, in PyMC and in Bambi."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

NAMES = [
    "cbpp", "seeds", "contraception", "toenail", "epil", "grouseticks", "salamanders",
    "salamanders_zip", "wine", "lip_cancer", "verbagg",
]  # fmt: skip
_SPECIES = ["PR", "DM", "EC-A", "EC-L", "DES-L", "DF"]


def answer(data, name):
    return json.loads((data / "mixed" / "answers.json").read_text())[name]


def table(data, name):
    """Return the rows, with the outcome as ``y``; the coefficients' columns; and the groupings."""
    t = pd.read_csv(data / "mixed" / answer(data, name)["file"])
    match name:
        case "cbpp":
            columns = {f"period{k}": t.period == k for k in (2, 3, 4)}
            return t.assign(y=t.incidence, n=t["size"]), columns, ["herd"]
        case "seeds":
            seed, cucumber = t.seed == "O73", t.extract == "cucumber"
            columns = {"seedO73": seed, "extractcucumber": cucumber}
            columns["seedO73:extractcucumber"] = seed & cucumber
            return t.assign(y=t.germinated), columns, ["plate"]
        case "contraception":
            columns = {"age": t.age / 10, "I(age^2)": (t.age / 10) ** 2, "urbanY": t.urban == "Y"}
            columns |= {f"livch{k}": t.livch == k for k in ("1", "2", "3+")}
            return t.assign(y=1 * (t.use == "Y"), urban=1.0 * (t.urban == "Y")), columns, []
        case "toenail":
            treated = t.treatment == "terbinafine"
            columns = {"treatmentterbinafine": treated, "time": t.time}
            columns["treatmentterbinafine:time"] = treated * t.time
            return t.assign(y=1 * (t.outcome == "moderate or severe")), columns, ["patientID"]
        case "epil":
            treated = t.trt == "progabide"
            columns = {"lbase": t.lbase, "trtprogabide": treated, "lage": t.lage, "V4": t.V4}
            columns["lbase:trtprogabide"] = t.lbase * treated
            return t.assign(obs=np.arange(len(t)) + 1), columns, ["subject", "obs"]
        case "grouseticks":
            columns = {f"YEAR{k}": k == t.YEAR for k in (96, 97)}
            columns["height"] = (t.HEIGHT - 460) / 100
            return t.assign(y=t.TICKS), columns, ["BROOD", "INDEX", "LOCATION"]
        case "salamanders" | "salamanders_zip":
            columns = {f"spp{k}": t.spp == k for k in _SPECIES} | {"minedno": t.mined == "no"}
            return t.assign(y=t["count"]), columns, ["site"]
        case "wine":
            columns = {"tempwarm": t.temp == "warm", "contactyes": t.contact == "yes"}
            return t.assign(y=t.rating - 1), columns, ["judge"]
        case "lip_cancer":
            return t.assign(y=t.observed), {"aff": t.aff / 10}, []
        case "verbagg":
            columns = {"anger": (t.Anger - 20) / 5, "GenderM": t.Gender == "M"}
            columns |= {f"btype{k}": t.btype == k for k in ("scold", "shout")}
            columns["situself"] = t.situ == "self"
            return t.assign(y=1 * (t.r2 == "Y")), columns, ["id", "item"]


def _codes(labels):
    codes, levels = pd.factorize(labels, sort=True)
    pm.modelcontext(None).add_coord(labels.name, levels)
    return codes


def effects(name, mean, sd, dims, centred):
    if centred:
        return pm.Normal(name, mean, sd, dims=dims)
    return pm.Deterministic(name, mean + sd * pm.Normal(f"z_{name}", dims=dims), dims=dims)


def _correlated_slopes(t, centred):
    codes = _codes(t.district)
    sd, sd_urban = pm.HalfNormal("sd_district", 2.5), pm.HalfNormal("sd_urban", 2.5)
    r = pm.Deterministic("correlation", 2 * pm.Beta("unit", 2, 2) - 1)
    heights = effects("u_district", 0, sd, "district", centred)
    mean, spread = r * sd_urban / sd * heights, sd_urban * pt.sqrt(1 - r**2)
    slopes = effects("u_urban", mean, spread, "district", centred)
    return heights[codes] + slopes[codes] * t.urban.to_numpy()


def _bym2(data, t, centred):
    first, second = pd.read_csv(data / "mixed" / "lip_cancer_edges.csv").to_numpy().T - 1
    links = np.zeros((len(t), len(t)))
    links[first, second] = links[second, first] = 1
    values, vectors = np.linalg.eigh(np.diag(links.sum(axis=0)) - links)
    basis = vectors[:, 1:] / np.sqrt(values[1:])
    basis /= np.exp(np.log((basis**2).sum(axis=1)).mean() / 2)
    codes, sd, rho = _codes(t.district), pm.HalfNormal("sd_district", 2.5), pm.Beta("rho", 1, 1)
    spatial = sd * pt.sqrt(rho) * (basis @ pm.Normal("phi", shape=len(t) - 1))
    return effects("u_district", spatial, sd * pt.sqrt(1 - rho), "district", centred)[codes]


def in_pymc(data, name, centred=False):
    t, columns, groups = table(data, name)
    X = pd.DataFrame(columns if name == "wine" else {"(Intercept)": 1} | columns, dtype=float)
    with pm.Model(coords={"term": X.columns}) as model:
        eta = X.to_numpy() @ pm.Normal("coef", 0, 2.5, dims="term")
        for group in groups:
            codes = _codes(t[group])
            eta += effects(f"u_{group}", 0, pm.HalfNormal(f"sd_{group}", 2.5), group, centred)[
                codes
            ]
        if name == "contraception":
            eta += _correlated_slopes(t, centred)
        if name == "lip_cancer":
            eta += _bym2(data, t, centred) + np.log(t.expected.to_numpy())
        match name:
            case "cbpp" | "seeds":
                pm.Binomial("y", t.n.to_numpy(), logit_p=eta, observed=t.y)
            case "contraception" | "toenail" | "verbagg":
                pm.Bernoulli("y", logit_p=eta, observed=t.y)
            case "salamanders":
                pm.NegativeBinomial(
                    "y", mu=pt.exp(eta), alpha=pm.Gamma("alpha", 2, 0.5), observed=t.y
                )
            case "salamanders_zip":
                psi = pm.math.sigmoid(-pm.Normal("zero_logit", 0, 2.5))
                pm.ZeroInflatedPoisson("y", psi, pt.exp(eta), observed=t.y)
            case "wine":
                model.add_coord("cut", ["1|2", "2|3", "3|4", "4|5"])
                ordered = pm.distributions.transforms.ordered
                cuts = pm.Normal(
                    "cutpoint", 0, 5, dims="cut", transform=ordered, initval=[-2, -1, 1, 2]
                )
                pm.OrderedLogistic("y", eta, cuts, observed=t.y, compute_p=False)
            case _:
                pm.Poisson("y", pt.exp(eta), observed=t.y)
    return model


BAMBI_FAMILIES = {
    "cbpp": "binomial", "seeds": "binomial", "toenail": "bernoulli", "epil": "poisson",
    "grouseticks": "poisson", "salamanders": "negativebinomial",
    "salamanders_zip": "zero_inflated_poisson", "wine": "cumulative", "verbagg": "bernoulli",
}  # fmt: skip


def in_bambi(data, name, centred=False):
    """Return the model, and the twin's label for each of the reference's that Bambi has."""
    import bambi as bmb

    t, columns, groups = table(data, name)
    terms = {f"x{at}": key for at, key in enumerate(columns)}
    t = t.assign(**{term: 1.0 * columns[key] for term, key in terms.items()})
    wide, scale = bmb.Prior("Normal", mu=0, sigma=2.5), bmb.Prior("HalfNormal", sigma=2.5)
    priors = dict.fromkeys(["Intercept", *terms], wide)
    priors |= {f"1|{group}": bmb.Prior("Normal", mu=0, sigma=scale) for group in groups}
    labels = {f"coef[{key}]": term for term, key in terms.items()} | {
        "coef[(Intercept)]": "Intercept"
    }
    for group in groups:
        labels[f"sd_{group}"] = f"1|{group}_sigma"
        labels |= {f"u_{group}[{level}]": f"1|{group}[{level}]" for level in t[group]}
    if name == "salamanders":
        priors["alpha"], labels["alpha"] = bmb.Prior("Gamma", alpha=2, beta=0.5), "alpha"
    if name == "salamanders_zip":
        priors["psi"] = bmb.Prior("LogitNormal", mu=0, sigma=2.5)
    if name == "wine":
        ordered = pm.distributions.transforms.ordered
        priors["threshold"] = bmb.Prior(
            "Normal", mu=0, sigma=5, transform=ordered, initval=[-2, -1, 1, 2]
        )
        t["y"] = pd.Categorical(t.y, ordered=True)
        del priors["Intercept"]
    outcome = "p(y, n)" if BAMBI_FAMILIES[name] == "binomial" else "y"
    formula = f"{outcome} ~ " + " + ".join([*terms, *(f"(1|{group})" for group in groups)])
    options = {"priors": priors, "noncentered": not centred, "center_predictors": False}
    return bmb.Model(formula, t, family=BAMBI_FAMILIES[name], **options), labels


def gaps(twin, reference, labels=None):
    """Return each mean's and sd's gap from a long NUTS run's, and that run's own error, in sds."""
    rows = {}
    for label, known in reference["posterior"]["summary"].items():
        if labels is None or label in labels:
            found = twin.marginal(labels[label] if labels else label)
            differences = found.mean() - known["mean"], found.sd() - known["sd"], known["mcse_mean"]
            rows[label] = np.abs(differences) / known["sd"]
    return pd.DataFrame.from_dict(rows, "index", columns=["mean", "sd", "mcse"])


def robust_radon(data, centred=False):
    """Return Student-t noise about correlated intercepts and slopes, by county."""
    t = pd.read_csv(data / "posteriordb" / "radon_mn.csv")
    with pm.Model() as model:
        codes, mean = _codes(t.county_idx), pm.Normal("coef", 0, 2.5, shape=2)
        spreads, shape = pm.HalfNormal.dist(1, shape=2), (codes.max() + 1, 2)
        root, *_ = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=spreads)
        if centred:
            lines = pm.MvNormal("lines", mean, chol=root, shape=shape)
        else:
            lines = pm.Deterministic("lines", mean + pm.Normal("z", shape=shape) @ root.T)
        nu, sigma = pm.Gamma("nu", 2, 0.1), pm.HalfNormal("sigma", 1)
        line = lines[codes, 0] + lines[codes, 1] * t.floor_measure.to_numpy()
        pm.StudentT("y", nu, line, sigma=sigma, observed=t.log_radon)
    return model
