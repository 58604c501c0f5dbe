"""Several Gaussian columns in PyMC, alone or with a location and covariance for each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCovTransform
from scipy import special, stats

from bayestwin._support.typing import Floats, Integers
from bayestwin.layout import Layout
from bayestwin.priors import Improper, NormalInverseWishart
from bayestwin.pymc_models._shared import observe
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.target import LOG_JACOBIAN, Target

type Prior = NormalInverseWishart | Improper


@dataclass(frozen=True)
class _Kernel:
    """A prior on the covariance: ``exp(constant - trace(scale / cov) / 2) * det(cov)**-power``."""

    constant: float
    power: float
    scale_root: Floats

    @classmethod
    def of(cls, prior: Prior, size: int) -> "_Kernel":
        if isinstance(prior, Improper):
            return cls(0.0, prior.variance_power, np.zeros((size, size)))
        half, root = prior.covariance_dof / 2, np.linalg.cholesky(prior.covariance_scale)
        log_det = 2 * np.log(root.diagonal()).sum()
        constant = half * (log_det - size * np.log(2)) - special.multigammaln(half, size)
        return cls(constant, half + (size + 1) / 2, root)


def _covariance(name: str, prior: Prior, start: Floats) -> Any:
    """Add an inverse-Wishart variable, which PyMC lacks.

    A Wishart precision would sample the same posterior, but its MAP is not the covariance's.
    """
    kernel = _Kernel.of(prior, len(start))

    def logp(value: Any, scale_root: Any) -> Any:
        root = pt.linalg.cholesky(value)
        trace = (pt.linalg.solve_triangular(root, scale_root, lower=True) ** 2).sum()
        return kernel.constant - 2 * kernel.power * pt.log(pt.diag(root)).sum() - trace / 2

    def random(scale_root: Floats, rng: np.random.Generator, size: Any) -> Floats:
        if isinstance(prior, Improper):
            raise NotImplementedError("an improper prior cannot be drawn from")
        draw = stats.invwishart.rvs(prior.covariance_dof, prior.covariance_scale, size or 1, rng)
        return np.reshape(draw, (*(size or ()), *scale_root.shape))

    return pm.CustomDist(
        name,
        kernel.scale_root,
        logp=logp,
        random=random,
        signature="(p,p)->(p,p)",
        default_transform=CholeskyCovTransform(n=len(start)),
        initval=start,
    )


def _rough_variance(variance: Floats, prior: Prior) -> Floats:
    fallback = 1.0 if isinstance(prior, Improper) else prior.covariance_scale.diagonal()
    return np.where(variance > 0, variance, fallback)


def _class_odds(counts: Floats, concentration: float) -> tuple[Any, Any]:
    """Add the classes' Dirichlet prior and likelihood; return probabilities and log Jacobian.

    The free variables are each class's odds against all later ones, so one class has none.
    """
    odds = pm.HalfFlat("class_odds", dims="split")
    powers = counts + concentration - 1
    onward = np.cumsum(powers[::-1])[:0:-1]
    constant = special.gammaln(concentration * len(counts))
    constant -= len(counts) * special.gammaln(concentration)
    log_total = pt.log1p(odds)
    kernel = pm.Data("own", powers[:-1]) * pt.log(odds) - pm.Data("onward", onward) * log_total
    pm.Potential("y", pm.Data("dirichlet", constant) + kernel.sum())
    left = pt.concatenate([[1.0], pt.cumprod(1 / (1 + odds))])
    probability = left * pt.concatenate([odds / (1 + odds), [1.0]])
    return probability, -(pm.Data("n_onward", np.arange(len(counts), 1, -1.0)) * log_total).sum()


def textbook(
    rows: Floats,
    groups: Integers,
    weights: Floats | None,
    priors: Sequence[Prior],
    layout: Layout,
    concentration: float = 1.0,
) -> Target:
    """Return the model on raw rows. ``groups`` gives each row's class, and so its prior."""
    classified = "class" in layout.coords
    suffixes = [f"_{group}" for group in range(len(priors))] if classified else [""]
    owners = {}
    with pm.Model(coords=layout.coords, model=None) as model:
        start = {"class_probability": np.full(len(priors), 1 / len(priors))}
        if "class_probability" in layout.slices:
            a = np.full(len(priors), concentration)
            p = pm.Dirichlet("class_probability", a=a, dims="class")
            observe("y", pm.Categorical, groups, weights, p=p)
        for group, (suffix, prior) in enumerate(zip(suffixes, priors, strict=True)):
            own = np.flatnonzero(groups == group)
            like = rows[own] if len(own) else rows
            start[f"location{suffix}"] = like.mean(axis=0)
            start[f"covariance{suffix}"] = np.diag(_rough_variance(like.var(axis=0), prior))
            covariance = _covariance(f"covariance{suffix}", prior, start[f"covariance{suffix}"])
            model.named_vars_to_dims[covariance.name] = ("column", "other_column")
            if isinstance(prior, Improper):
                location = pm.Flat(f"location{suffix}", dims="column")
            else:
                spread = covariance / prior.mean_count
                location = pm.MvNormal(f"location{suffix}", prior.mean, cov=spread, dims="column")
            if len(own):
                shares = None if weights is None else weights[own]
                observe(f"x{suffix}", pm.MvNormal, rows[own], shares, mu=location, cov=covariance)
                owners[f"x{suffix}"] = own
        for name in ("location", "covariance") if classified else ():
            each = [model[name + suffix] for suffix in suffixes]
            pm.Deterministic(name, pt.stack(each), dims=layout.dims[name])

    def to_free(values: dict[str, Floats]) -> dict[str, Floats]:
        free = dict(values)
        for group, suffix in enumerate(suffixes if classified else ()):
            free[f"location{suffix}"] = values["location"][..., group, :]
            free[f"covariance{suffix}"] = values["covariance"][..., group, :, :]
        return free

    rows_of = owners if classified else {}
    return Target(model=model, layout=layout, starts=[start], to_free=to_free, rows=rows_of)


def collapsed(
    groups: Sequence[Moments], priors: Sequence[Prior], layout: Layout, concentration: float = 1.0
) -> Target:
    """Return the same density from the statistics.

    The free variables describe a chain of regressions, of each column on those before it:
    ``slopes``, ``residual_variance``, and an ``intercept`` about the group's mean. Given the
    variances the density is quadratic, and it needs no matrix to be factored.
    """
    n_groups, size = len(groups), len(groups[0].mean)
    kernels = [_Kernel.of(prior, size) for prior in priors]
    means = np.array([group.mean for group in groups])
    proper = [prior for prior in priors if isinstance(prior, NormalInverseWishart)]
    mean_counts = np.array([prior.mean_count for prior in proper] or [0.0] * n_groups)
    prior_gaps = means - [prior.mean for prior in proper] if proper else 0 * means
    # A proper prior on the location counts as one more Gaussian row, with its own constant.
    constant = sum(kernel.constant for kernel in kernels)
    constant += sum(size / 2 * np.log(prior.mean_count / (2 * np.pi)) for prior in proper)
    powers = np.array([kernel.power + bool(proper) / 2 for kernel in kernels])
    roots = [np.hstack([k.scale_root, g.root().T]) for k, g in zip(kernels, groups, strict=True)]
    later, earlier = np.tril_indices(size, -1)

    counts = np.array([group.count for group in groups])

    sizes = {"group": range(n_groups), "split": range(n_groups - 1), "pair": range(len(later))}
    with pm.Model(coords=layout.coords | sizes, model=None) as model:
        count = pm.Data("count", counts)
        probability, odds_jacobian = _class_odds(counts, concentration)
        if "class_probability" in layout.slices:
            pm.Deterministic("class_probability", probability, dims="class")
        intercept = pm.Flat("intercept", dims=("group", "column"))
        slopes = pm.Flat("slopes", dims=("group", "pair"))
        variance = pm.HalfFlat("residual_variance", dims=("group", "column"))

        identity = pm.Data("identity", np.tile(np.eye(size), (n_groups, 1, 1)))
        chain = identity[:, pm.Data("later", later), pm.Data("earlier", earlier)].set(-slopes)
        prior_residual = intercept + (chain * pm.Data("prior_gap", prior_gaps)[:, None]).sum(-1)
        squares = (
            ((chain @ pm.Data("roots", np.array(roots))) ** 2).sum(axis=-1)
            + count[:, None] * intercept**2
            + pm.Data("mean_count", mean_counts)[:, None] * prior_residual**2
        )
        log_variance = pt.log(variance)
        volume = count[:, None] * (log_variance + np.log(2 * np.pi)) / 2
        volume += pm.Data("power", powers)[:, None] * log_variance
        pm.Potential("x", pm.Data("constant", constant) - (squares / variance / 2 + volume).sum())
        chain_jacobian = (pm.Data("n_later", np.arange(size - 1, -1, -1.0)) * log_variance).sum()
        pm.Potential(LOG_JACOBIAN, odds_jacobian + chain_jacobian)

        unchain = pt.linalg.solve_triangular(chain, identity, lower=True)
        location = pm.Data("mean", means) + (unchain * intercept[:, None]).sum(axis=-1)
        covariance = (unchain * variance[:, None]) @ unchain.mT
        for name, value in (("location", location), ("covariance", covariance)):
            shown = value if "class" in layout.coords else value[0]
            pm.Deterministic(name, shown, dims=layout.dims[name])

    def to_free(values: dict[str, Floats]) -> dict[str, Floats]:
        leading = values["location"].shape[: -len(layout.dims["location"])]
        gap = values["location"].reshape(*leading, n_groups, size) - means
        root = np.linalg.cholesky(values["covariance"].reshape(*gap.shape, size))
        sd = np.diagonal(root, axis1=-2, axis2=-1)
        chain = sd[..., None] * np.linalg.inv(root / sd[..., None]) / sd[..., None, :]
        shares = values.get("class_probability", np.ones((*leading, 1)))
        return {
            "class_odds": shares[..., :-1] / np.cumsum(shares[..., :0:-1], axis=-1)[..., ::-1],
            "intercept": (chain @ gap[..., None])[..., 0],
            "slopes": -chain[..., later, earlier],
            "residual_variance": sd**2,
        }

    spreads = [group.scatter.diagonal() / (group.count or 1) for group in groups]
    start = {
        "class_odds": np.ones(n_groups - 1),
        "intercept": np.zeros((n_groups, size)),
        "slopes": np.zeros((n_groups, len(later))),
        "residual_variance": np.array(list(map(_rough_variance, spreads, priors))),
    }
    of_slopes = np.arange(n_groups)[:, None] * size + later
    return Target(
        model=model,
        layout=layout,
        starts=[start],
        scaled_by={"intercept": "residual_variance", "slopes": ("residual_variance", of_slopes)},
        to_free=to_free,
    )
