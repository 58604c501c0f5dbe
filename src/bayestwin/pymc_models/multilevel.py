"""Multilevel regression, in PyMC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayestwin._support.typing import Floats, Integers
from bayestwin.layout import Layout
from bayestwin.priors.multilevel import Multilevel
from bayestwin.priors.scales import Exponential, HalfStudentT, InverseGammaVariance, ScalePrior
from bayestwin.pymc_models._shared import observe
from bayestwin.pymc_models.nesting import Nest, faint_nests
from bayestwin.pymc_models.terms import named_terms
from bayestwin.sufficient_statistics.multilevel.arrangement import Arrangement
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics
from bayestwin.sufficient_statistics.multilevel.groupings import ONES, ROW, predictors
from bayestwin.tables.table import Table
from bayestwin.target import Target

type Constant = Callable[[str, Any], Any]


def _as_it_is(name: str, value: Any) -> Any:
    return value


def _sd(name: str, prior: ScalePrior, constant: Constant) -> Any:
    """Add a free variable, which is an sd or else a variance, and return the sd."""
    scale = constant(f"{name}_scale", prior.scale)
    if isinstance(prior, InverseGammaVariance):
        shape = constant(f"{name}_shape", prior.shape)
        return pt.sqrt(pm.InverseGamma(f"{name}_squared", alpha=shape, beta=scale))
    if isinstance(prior, HalfStudentT):
        return pm.HalfStudentT(name, nu=constant(f"{name}_dof", prior.dof), sigma=scale)
    if isinstance(prior, Exponential):
        return pm.Exponential(name, scale=scale)
    return pm.HalfNormal(name, sigma=scale)


def _free_sd(name: str, prior: ScalePrior, sd: Any) -> tuple[dict[str, Any], Any]:
    """Invert `_sd`, and give the log Jacobian."""
    if isinstance(prior, InverseGammaVariance):
        return {f"{name}_squared": sd**2}, np.log(2 * sd)
    return {name: sd}, 0.0


@dataclass(frozen=True, eq=False)
class _Parameters:
    """The prior, and the map from the parameters as named to its free variables.

    Grouping g has, for its term k, an sd ``sd_g_k`` and standard normal ``offset_g_k``, both at
    the prior's origin. Its LKJ prior is built from independent partial correlations, each twice a
    ``partial_g_j_k`` less one.

    Offsets suit NUTS where a group has few rows, and the effects themselves where it has many. So
    given each effect's ``information``, the offset is stretched to whichever lies between. In
    the ``nests``, an inner offset also absorbs the line and the outer effects, since the rows fix
    little but their sum.
    """

    prior: Multilevel
    statistics: MultilevelStatistics
    layout: Layout
    information: list[Floats] | None = None
    nests: Sequence[Nest] = ()

    @property
    def correlated(self) -> bool:
        return "group_correlation" in self.layout.slices

    def model(self) -> pm.Model:
        factors = enumerate(self.statistics.factors)
        levels = {f"group_{g}": list(map(str, factor.levels)) for g, factor in factors}
        return pm.Model(coords=self.layout.coords | levels, model=None)

    def _around(self, g: int, intercept: Any, coef: Any, effects: Any, constant: Constant) -> Any:
        """Return what a grouping's offsets absorb, from arrays or tensors of the parameters."""
        if not (nests := [nest for nest in self.nests if nest.inner == g]):
            return 0.0
        centre = self.statistics.centre
        height = intercept - constant(f"height_{g}", centre[-1])
        if coef is not None:
            height = height + (constant(f"centre_{g}", centre[1:-1]) * coef).sum(axis=-1)
        total = height[..., None]
        for nest in nests:
            held = effects[nest.outer][..., constant(f"holders_{g}_{nest.outer}", nest.holders)]
            total = total + (held * constant(f"terms_{g}_{nest.outer}", nest.terms)).sum(axis=-2)
        return total

    def add(self, constant: Constant) -> tuple[Any, Any, Any, Any]:
        """Add the intercept, any coefficients, the effects, and the noise's or the rows' sd."""
        prior, labels = self.prior, list(self.statistics.coef_labels)
        _, means, sds = prior.coefficients.stated(labels, intercept=True)
        coef, centre = None, constant("intercept_mean", means[0])
        if labels:
            mean, sd = constant("coef_mean", means[1:]), constant("coef_sd", sds[1:])
            coef = pm.Normal("coef", mu=mean, sigma=sd, dims="term")
            centre -= (constant("origin", prior.origin_of(labels)) * coef).sum()
        intercept = pm.Normal("intercept", mu=centre, sigma=constant("intercept_sd", sds[0]))
        noise_sd = 1.0
        if prior.noise_sd is not None:
            noise_sd = _sd("noise_sd", prior.noise_sd, constant)
            pm.Deterministic("noise_variance", noise_sd**2)
        factors, inner = self.statistics.factors, {nest.inner for nest in self.nests}
        added: dict[int, Any] = {}
        flat: dict[int, Any] = {}
        for g in sorted(range(len(factors)), key=lambda g: (g in inner) * len(factors[g].levels)):
            added[g] = self._grouping(g, constant, self._around(g, intercept, coef, flat, constant))
            flat[g] = pt.concatenate(added[g][2])
        group_sds, correlations, effects = (
            list(chain(*each)) for each in zip(*(added[g] for g in sorted(added)), strict=True)
        )
        if self.statistics.row_effects:
            group_sds.append(noise_sd := _sd("row_sd", prior.group_sd[ROW], constant))
        pm.Deterministic("group_sd", pt.stack(group_sds), dims="group_term")
        if correlations:
            pm.Deterministic("group_correlation", pt.stack(correlations), dims="group_pair")
        effect = pm.Deterministic("group_effect", pt.concatenate(effects), dims="effect")
        return intercept, coef, effect, noise_sd

    def _grouping(self, g: int, constant: Constant, around: Any) -> tuple[list[Any], ...]:
        factor, prior = self.statistics.factors[g], self.prior
        q, effects, rows = len(factor.terms), [], []
        offsets: list[Any] = []
        for k, label in enumerate(factor.labels):
            sd, row = _sd(f"sd_{g}_{k}", prior.group_sd[label], constant), [0.0] * q
            for j in range(k if self.correlated else 0):
                shape = constant(f"shape_{g}_{j}_{k}", prior.concentration + (q - 2 - j) / 2)
                partial = 2 * pm.Beta(f"partial_{g}_{j}_{k}", shape, shape) - 1
                row[j], sd = sd * partial, sd * pt.sqrt(1 - partial**2)
            row[k], name, dims = sd, f"offset_{g}_{k}", f"group_{g}"
            expected = sum(weight * each for weight, each in zip(row, offsets, strict=False))
            if self.information is None:
                offsets.append(pm.Normal(name, dims=dims))
            else:
                information = constant(f"information_{g}_{k}", self.information[g][k])
                stretch = pt.sqrt(1 + information * sd**2)
                shift = (expected if k else around) * information * sd / stretch
                offsets.append((pm.Normal(name, shift, stretch, dims=dims) - shift) / stretch)
            effects.append(expected + sd * offsets[k])
            rows.append(pt.stack(row))
        for k, origin in enumerate(prior.origin_of(factor.labels[1:]), 1):
            place = constant(f"origin_{g}_{k}", origin)
            effects[0], rows[0] = effects[0] - place * effects[k], rows[0] - place * rows[k]
        sds = [pt.sqrt((row**2).sum()) for row in rows]
        pairs = factor.pairs if self.correlated else []
        return sds, [(rows[j] * rows[k]).sum() / (sds[j] * sds[k]) for j, k in pairs], effects

    def _inverted(self, values: dict[str, Floats]) -> tuple[dict[str, Floats], Floats]:
        free = {name: value for name, value in values.items() if name in ("intercept", "coef")}
        volume: Any = 0.0
        if self.prior.noise_sd is not None:
            sd = np.sqrt(values["noise_variance"])
            entry, volume = _free_sd("noise_sd", self.prior.noise_sd, sd)
            free, volume = free | entry, volume - np.log(2 * sd)
        sds, effects = values["group_sd"], values["group_effect"]
        if self.statistics.row_effects:
            entry, volume = _free_sd("row_sd", self.prior.group_sd[ROW], sds[..., -1])
            free |= entry
        flat = np.split(effects, np.cumsum([each.size for each in self.statistics.factors]), -1)
        correlations = iter(np.moveaxis(values.get("group_correlation", sds), -1, 0))
        for g, factor in enumerate(self.statistics.factors):
            q, leading = len(factor.terms), sds.shape[:-1]
            (named, sds), (own, effects) = (
                np.split(sds, [q], -1),
                np.split(effects, [factor.size], -1),
            )
            matrix, move = np.tile(np.eye(q), (*leading, 1, 1)), np.eye(q)
            for j, k in factor.pairs if self.correlated else []:
                matrix[..., j, k] = matrix[..., k, j] = next(correlations)
            move[0, 1:] = self.prior.origin_of(factor.labels[1:])
            upper = np.linalg.qr((move @ (named[..., None] * np.linalg.cholesky(matrix))).mT, "r")
            root = upper.mT * np.sign(np.diagonal(upper, 0, -2, -1))[..., None, :]
            if not self.correlated:  # the terms are independent at the origin, wherever that lies
                squares = named**2
                squares[..., 0] -= squares[..., 1:] @ move[0, 1:] ** 2
                root = np.sqrt(squares)[..., None] * np.eye(q)
            own = move @ own.reshape(*leading, q, -1)
            offsets = np.linalg.solve(root, own)
            around = self._around(g, values["intercept"], values.get("coef"), flat, _as_it_is)
            for k, label in enumerate(factor.labels):
                sd = np.linalg.norm(root[..., k, :], axis=-1)
                entry, change = _free_sd(f"sd_{g}_{k}", self.prior.group_sd[label], sd)
                power = q if self.correlated else 1
                free, volume = free | entry, volume + change + power * np.log(named[..., k] / sd)
                for j in range(k if self.correlated else 0):
                    partial = root[..., k, j] / np.linalg.norm(root[..., k, j:], axis=-1)
                    free[f"partial_{g}_{j}_{k}"] = (1 + partial) / 2
                    volume = volume - np.log(2) - (q - 2 - j) / 2 * np.log1p(-(partial**2))
                offset, sd = offsets[..., k, :], root[..., k, k, None]
                information = 0 * offset if self.information is None else self.information[g][k]
                stretch = np.sqrt(1 + information * sd**2)
                shift = (own[..., k, :] - sd * offset if k else around) * information * sd / stretch
                free[f"offset_{g}_{k}"] = shift + stretch * offset
                volume = volume + np.log(stretch / sd).sum(axis=-1)
        return free, volume

    def target(self, model: pm.Model, noise_sd: float = 0.0) -> Target:
        """Start from a level line, and groups that are all alike."""
        noise_sd, sds = self.statistics.rough_sds(noise_sd)
        start = self.layout.unflatten(np.zeros(self.layout.size))
        start |= {"intercept": self.statistics.centre[-1], "noise_variance": np.square(noise_sd)}
        with np.errstate(invalid="ignore"):  # these sds are at the origin, and are set below
            free = self._inverted(start | {"group_sd": sds})[0]
        free = {name: np.nan_to_num(value) for name, value in free.items()}
        spreads = iter(sds)
        for g, factor in enumerate(self.statistics.factors):
            for k, label in enumerate(factor.labels):
                free |= _free_sd(f"sd_{g}_{k}", self.prior.group_sd[label], next(spreads))[0]
        return Target(
            model=model,
            layout=self.layout,
            starts=[free | {name: 0.5 for name in free if name.startswith("partial")}],
            to_free=lambda values: self._inverted(values)[0],
            log_volume=lambda values: self._inverted(values)[1],
        )


def _line(terms: Floats, codes: Integers, statistics: MultilevelStatistics, effect: Any) -> Any:
    """Return the groups' part of each row's mean. ``terms`` has the intercept's column first."""
    total, start = 0.0, 0
    for g, factor in enumerate(statistics.factors):
        for term in factor.terms:
            total += effect[start + codes[:, g]] * terms[:, term]
            start += pm.modelcontext(None).dim_lengths[f"group_{g}"]
    return total


def textbook(
    table: Table,
    y: Floats,
    weights: Floats | None,
    precisions: Floats | None,
    prior: Multilevel,
    statistics: MultilevelStatistics,
    layout: Layout,
) -> Target:
    """Return the non-centred model with stock distributions on the raw rows."""
    parameters, others = (
        _Parameters(prior, statistics, layout),
        predictors(table, statistics.groupings, statistics.main_effects),
    )
    labelled = [at for at, levels in enumerate(statistics.pooled.design.levels) if levels]
    X = named_terms(others, [ONES, *statistics.coef_labels], labelled)[:, 1:]
    pairs = zip(statistics.groupings, statistics.levels, strict=True)
    codes = np.column_stack([each.labels(table, "").recode(levels) for each, levels in pairs])
    with parameters.model() as model:
        model.add_coord("grouping", [factor.name for factor in statistics.factors])
        intercept, coef, effect, noise_sd = parameters.add(_as_it_is)
        groups = pm.Data("groups", codes.astype(int), dims=("row", "grouping"))
        terms, mu = pt.ones((groups.shape[0], 1)), intercept
        if coef is not None:
            columns = pm.Data("X", X, dims=("row", "term"))
            terms, mu = pt.concatenate([terms, columns], axis=1), mu + pt.dot(columns, coef)
        mu = pm.Deterministic("mu", mu + _line(terms, groups, statistics, effect), dims="row")
        if statistics.known_noise and precisions is not None:
            errors = pm.Data("standard_error", precisions**-0.5, dims="row")
            noise_sd = pt.sqrt(errors**2 + noise_sd**2) if statistics.row_effects else errors
        elif precisions is not None:
            noise_sd /= pt.sqrt(pm.Data("precision_weight", precisions, dims="row"))
        observe("y", pm.Normal, y, weights, mu=mu, sigma=noise_sd, dims="row")
    return parameters.target(model)


def collapsed(prior: Multilevel, statistics: MultilevelStatistics, layout: Layout) -> Target:
    """Return the same density from the statistics, in coordinates that suit groups of any size."""
    rows, codes = statistics.uncentred, statistics.codes
    rough = statistics.rough_sds(Arrangement.of(statistics).noise_sd)[0]
    information = []
    if statistics.row_effects:  # a row's own effect hides its group's, as noise does
        row_sd = statistics.rough_sds(0.0)[1][-1]
        rough = np.sqrt(1 + statistics.row_precisions * row_sd**2)
    for factor, own in zip(statistics.factors, codes.T, strict=True):
        columns = rows[:, factor.terms] - rows[:, :1] * np.append(
            0, prior.origin_of(factor.labels[1:])
        )
        information.append(np.array([np.bincount(own, each) for each in (columns.T / rough) ** 2]))
    for nest in (nests := faint_nests(statistics)):
        information[nest.outer][0] = np.minimum(information[nest.outer][0], nest.information)
    parameters = _Parameters(prior, statistics, layout, information, nests)
    with parameters.model() as model:
        intercept, coef, effect, noise_sd = parameters.add(pm.Data)
        terms, count = pm.Data("terms", rows[:, :-1]), pm.Data("count", statistics.count)
        mu = intercept * terms[:, 0] + _line(terms, pm.Data("groups", codes), statistics, effect)
        if coef is not None:
            mu += pt.dot(pm.Data("X", rows[:, 1:-1]), coef)
        if statistics.row_effects:
            noise_sd = pt.sqrt(1 + pm.Data("precisions", statistics.row_precisions) * noise_sd**2)
            volume = (pm.Data("copies", statistics.sizes) * pt.log(noise_sd)).sum()
        else:
            volume = count * pt.log(noise_sd)
        squares = (((pm.Data("targets", rows[:, -1]) - mu) / noise_sd) ** 2).sum()
        logs = pm.Data("log_precision", statistics.log_precision) - count * np.log(2 * np.pi)
        pm.Potential("y", (logs - squares) / 2 - volume)
    return parameters.target(model, 0.0 if statistics.row_effects else rough)
