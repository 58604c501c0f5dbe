"""Regression with Student-t noise: its log density, and its mode and MLE by Newton's method.

A *free point* holds the intercept and coefficients, the log of the noise scale and, unless it is
fixed, the log of the degrees of freedom less 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special
from scipy.linalg import block_diag, lapack, solve_triangular

from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.known_mode import NEGLIGIBLE, OfRows, row_blocks, upper_root
from bayestwin.closed_form.solution import Estimate
from bayestwin.errors import InputError, listing
from bayestwin.integration import Mode, newton, uphill
from bayestwin.layout import Layout
from bayestwin.marginals import Gamma, InverseGamma, Normal, StudentT
from bayestwin.priors.robust_default import ResistantLine
from bayestwin.priors.shrinkage import DOF_RATE, DOF_SHAPE, Robust
from bayestwin.sufficient_statistics.least_squares import LeastSquares
from bayestwin.sufficient_statistics.moments import Moments

_LONGEST_LOG_STEP = 2.0
_FARTHEST_LOG_DOF = 12.0  # a climb past this, either way, is heading for a limit
_NORMAL_DOF = 1e12
_FAR_RIVAL = 10.0  # in sds
_LIGHT_TAILS = 1 + DOF_SHAPE / DOF_RATE  # the prior's mean dof
_APART = 3.0  # the sds within which one proposal serves two modes
_SHORT = 2000  # rows, past which the tails are known too well to leave a shelf


@dataclass(frozen=True, kw_only=True, eq=False)
class Rows:
    """The terms and targets, each row's copies and precision weight, and their moments."""

    terms: Floats
    targets: Floats
    copies: Floats
    precisions: Floats
    moments: Moments
    intercept: bool

    @cached_property
    def _centre(self) -> Floats:
        """The terms' means and the target's median, or zeros without an intercept."""
        return np.append(self.moments.mean[:-1], np.median(self.targets)) * self.intercept

    @cached_property
    def _table(self) -> Floats:
        """Ones, terms and target, times the root of the precision. Centring keeps their digits."""
        table = np.column_stack([np.ones(len(self.terms)), self.terms, self.targets])
        table[:, 1:] -= self._centre
        return table * np.sqrt(self.precisions)[:, None]

    def log_likelihood(self, lines: Floats, scales: Floats, dofs: Floats) -> Floats:
        """Return the rows' log density, for each row of ``lines`` with its scale and dof."""
        slopes = np.column_stack([-lines[:, self.intercept :], np.ones(len(lines))])
        gaps = slopes @ self._centre - lines[:, : self.intercept].sum(axis=1)
        combinations = np.column_stack([gaps, slopes]) / (scales * np.sqrt(dofs))[:, None]
        totals = np.zeros(len(lines))
        for at, rows in row_blocks(len(lines), len(self.copies)):
            terms = combinations[at] @ self._table[rows].T
            totals[at] += np.log1p(np.square(terms, out=terms), out=terms) @ self.copies[rows]
        tops = self.copies.sum() * StudentT(dofs, 0.0, scales).logpdf(0.0)
        return tops + self.moments.log_precision / 2 - (dofs + 1) / 2 * totals


def _softened(dofs: Floats) -> Floats:
    """Return an unconstrained variable: the log of the dof less 1 if small, its root if large."""
    roots = np.sqrt((dofs - 1) * DOF_RATE)
    return roots + np.log(-np.expm1(-roots))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RobustDensity(OfRows[Rows]):
    """Prior times likelihood, with the ``curvature_root`` of free points.

    ``dof`` is None unless it is fixed.
    """

    prior: Robust
    dof: float | None

    @property
    def cost(self) -> int:  # type: ignore[override]  # noqa: D102
        return len(self.require_rows().copies)

    @property
    def line(self) -> Floats:
        """The intercept, if any, and the coefficients at the mode."""
        return self.split(self.map_point[None])[0][0]

    @property
    def noise(self) -> tuple[float, float]:
        """The scale and the degrees of freedom at the mode."""
        _, (scale,), (dof,) = self.split(self.map_point[None])
        return scale, dof

    def split(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the lines, scales and degrees of freedom in rows of points."""
        at = self.layout.slices["noise_scale"].start
        dofs = points[:, -1] if self.dof is None else np.full(len(points), self.dof)
        return points[:, :at], points[:, at], dofs

    # The scores are bent in three ways, none of which shows at the mode. The line is as uncertain
    # as the noise is wide. A large dof goes as a square, which makes its gamma tail a normal
    # one. And the rows determine scale * (1 + 1 / dof) apart from the dof.

    @cached_property
    def _funnel(self) -> float:
        """The power of the scale by which the line spreads: 0 if that would bend a far mode."""
        gaps = (abs(each.map_point - self.map_point) / self.spread() for each in self.rivals)
        return float(all(gap[: len(self.line)].max(initial=0) < _FAR_RIVAL for gap in gaps))

    @property
    def _slant(self) -> float:
        """The rise in the log scale, at the mode, that keeps up with the log of the dof less 1."""
        dof = self.noise[1]
        return 0.0 if self.dof is not None else (dof - 1) / (dof * (dof + 1))

    @cached_property
    def _dof_variable(self) -> tuple[float, float]:
        """The `_softened` dof at the mode, and its slope in the log of the dof less 1."""
        if self.dof is not None:
            return 0.0, 1.0
        at = float(_softened(np.array(self.noise[1])))
        return at, np.logaddexp(0, at) / (2 * special.expit(at))

    def _unbent(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the deviations of the line and of the noise's log width, and the softened dof."""
        free, at, (start, slope) = self.deviations(x), len(self.line), self._dof_variable
        tails = free[:, at + 1 :].sum(axis=1)
        return free[:, :at], free[:, at] - self._slant * tails, start + slope * tails

    def values(self, x: Floats) -> Floats:  # noqa: D102
        (lines, widths, softened), (scale, dof) = self._unbent(x), self.noise
        dofs = (
            np.full(len(x), self.dof) if self.dof else 1 + np.logaddexp(0, softened) ** 2 / DOF_RATE
        )
        scales = scale * np.exp(widths) * (1 + 1 / dof) / (1 + 1 / dofs)
        lines = self.line + lines * np.exp(self._funnel * widths)[:, None]
        return np.column_stack([lines, scales, dofs])[:, : self.layout.size]

    def scores(self, points: Floats) -> Floats:  # noqa: D102
        (lines, scales, dofs), (scale, dof) = self.split(points), self.noise
        widths = np.log(scales / scale * (1 + 1 / dofs) / (1 + 1 / dof))
        start, slope = self._dof_variable
        tails = 0 * scales if self.dof else (_softened(dofs) - start) / slope
        lines = (lines - self.line) * np.exp(-self._funnel * widths)[:, None]
        free = np.column_stack([lines, widths + self._slant * tails, tails])
        return self.whitened(free[:, : self.layout.size])

    def log_volume(self, x: Floats) -> Floats:  # noqa: D102
        (_, widths, softened), (_, scales, _) = self._unbent(x), self.split(self.values(x))
        logs = super().log_volume(x) + self._funnel * len(self.line) * widths + np.log(scales)
        if self.dof is None:
            logs += np.log(2 * np.logaddexp(0, softened) / DOF_RATE * self._dof_variable[1])
            logs += special.log_expit(softened)
        return logs

    @cached_property
    def modes(self) -> list[Mode]:
        """The modes of `log_density`, and any shelf that lies far from them.

        On a short table, outliers may also be taken for wide noise with light tails. That is seldom
        a mode, but it can hold a share of the mass.
        """
        rows, found = self.require_rows(), list[Mode]()
        climbs = [(each, self.dof) for each in (self, *self.rivals)]
        climbs += [(self, _LIGHT_TAILS)] if self.dof is None and self.cost <= _SHORT else []
        for near, dof in climbs:
            objective = _Objective(rows, near.start(rows), self.prior, dof, jacobian=True)
            point, root = objective.maximum(near.noise[1]) or (near.map_point, near.curvature_root)
            if len(point) < self.layout.size:
                point, root = np.append(point, _LIGHT_TAILS), block_diag(root, np.sqrt(DOF_SHAPE))
            mode = self._seen_from_here(
                replace(self, map_point=point, curvature_root=root, rivals=())
            )
            if all(np.linalg.norm(other.whiten(mode.point[None])) > _APART for other in found):
                found.append(mode)
        found.sort(key=lambda mode: -mode.log_mass)
        return [mode for mode in found if mode.log_mass > found[0].log_mass - NEGLIGIBLE]

    def spread(self) -> Floats:  # noqa: D102
        spread, at = super().spread(), len(self.line)
        spread[at:] *= self.map_point[at:] - np.arange(self.layout.size - at)
        return spread

    def log_likelihood(self, points: Floats) -> Floats:
        """Return the log density of the rows at each point."""
        parts = self.split(points.reshape(-1, self.layout.size))
        return self.require_rows().log_likelihood(*parts).reshape(points.shape[:-1])

    def _logpdf(self, points: Floats) -> Floats:
        prior, (lines, scales, dofs) = self.prior, self.split(points.reshape(-1, self.layout.size))
        coef = lines[:, self.layout.slices["coef"]]
        total = Normal(prior.coef_mean, prior.coef_sd).logpdf(coef).sum(axis=1)
        if prior.intercept_variance is not None:
            heights = lines[:, 0] + coef @ prior.origin
            total += Normal(prior.intercept_mean, prior.intercept_variance**0.5).logpdf(heights)
        total += InverseGamma(1.0, prior.scale_guess).logpdf(scales)
        if self.dof is None:
            total += Gamma(DOF_SHAPE, DOF_RATE).logpdf(dofs - 1)
        with np.errstate(all="ignore"):
            totals = total.reshape(points.shape[:-1]) + self.log_likelihood(points)
        return np.where(np.isfinite(total).reshape(totals.shape), totals, -np.inf)

    def start(self, rows: Rows) -> ResistantLine:
        """Return the line at the mode, as a start for a climb on these rows."""
        line, scale = self.line, self.noise[0]
        coef, centre = (
            line[self.layout.slices["coef"]],
            rows.moments.mean[:-1] * int(rows.intercept),
        )
        height = line[0] + centre @ coef if rows.intercept else 0.0
        trust = 1 / (1 + ((rows.targets - height - (rows.terms - centre) @ coef) / scale) ** 2)
        return ResistantLine(centre=centre, height=height, coef=coef, scale=scale, trust=trust)

    def on(self, rows: Rows) -> "RobustDensity | None":
        """Return the density of other rows, about the mode that is reached from this one."""
        found = _Objective(rows, self.start(rows), self.prior, self.dof).maximum(self.noise[1])
        return found and replace(
            self, map_point=found[0], curvature_root=found[1], rivals=(), rows=rows
        )

    def mle(self) -> Estimate:
        """Return the likelihood's local maximum beside the mode, NaN where there is none.

        There may be no global one: a line through a few rows gains for ever as its scale falls.
        """
        rows, layout = self.require_rows(), self.layout
        blank = np.full(layout.size, np.nan)
        span = LeastSquares.resolved(rows.moments, centred=rows.intercept)
        if not span.independent.all():
            names = listing(layout.coords["term"][at] for at in np.flatnonzero(span.undetermined()))
            return Estimate(blank, [f"The MLE is not unique: {names} are collinear or constant."])
        start = self.start(rows)
        if found := _Objective(rows, start, None, self.dof).maximum():
            return Estimate(found[0])
        if self.dof is None:
            heavy = self.noise[1] < 2
            if found := _Objective(rows, start, None, 1.0 if heavy else _NORMAL_DOF).maximum():
                limit = "1, its least value" if heavy else "infinity, where the noise is normal"
                note = (
                    f"The likelihood rises as noise_dof goes to {limit}; the MLE is of that limit."
                )
                return Estimate(np.append(found[0], np.nan), [note])
        return Estimate(blank, ["So many rows fit exactly that the likelihood has no maximum."])


class _Objective:
    """The log density of free points, in coordinates that a resistant line's weighted rows whiten.

    Without a ``prior`` it is the log likelihood, and the terms must be independent. The
    ``jacobian`` moves its maximum from the MAP to where the mass is.
    """

    def __init__(
        self,
        rows: Rows,
        start: ResistantLine,
        prior: Robust | None,
        dof: float | None,
        *,
        jacobian: bool = False,
    ) -> None:
        self.rows, self.start, self.prior, self.dof = rows, start, prior, dof
        first, size = int(rows.intercept), len(start.coef) + rows.intercept
        self.tilt = np.append(np.zeros(size), [size + 1, 1][: 1 + (dof is None)]) * jacobian
        design = np.column_stack([np.ones((len(rows.terms), first)), rows.terms - start.centre])
        self.line = np.append(np.full(first, start.height), start.coef)
        unit = np.sqrt(rows.precisions) / start.scale
        self.residuals = (rows.targets - design @ self.line) * unit
        design *= unit[:, None]
        penalty, self.prior_gaps = np.zeros((size, size)), np.zeros(size)
        if prior is not None:
            penalty, scores = prior.whitened(start.centre, intercept=rows.intercept)
            self.prior_gaps = penalty @ self.line - scores
        trusted = design * np.sqrt(rows.copies * start.trust)[:, None]
        self.whitener = upper_root(np.vstack([trusted, penalty]))
        self.design, self.penalty = (
            solve_triangular(self.whitener, each.T, trans=1).T for each in (design, penalty)
        )

    def _standardised(self, at: Floats) -> tuple[Floats, float, float]:
        """Return the residuals in noise scales, the scale over the start's, and the dof."""
        size = len(self.line)
        scale, dof = np.exp(at[size]), self.dof or 1 + np.exp(at[-1])
        return (self.residuals - self.design @ at[:size]) / scale, scale, dof

    def _height(self, at: Floats) -> float:
        """Return the log density, up to a constant."""
        (z, scale, dof), size, copies = self._standardised(at), len(self.line), self.rows.copies
        height = self.tilt @ at + copies.sum() * StudentT(dof, 0.0, scale).logpdf(0.0)[0]
        height -= (dof + 1) / 2 * copies @ np.log1p(z**2 / dof)
        if self.prior is None:
            return height
        gaps = self.prior_gaps + self.penalty @ at[:size]
        height -= (
            gaps @ gaps / 2 + 2 * at[size] + self.prior.scale_guess / (self.start.scale * scale)
        )
        return height + (self.dof is None) * ((DOF_SHAPE - 1) * at[-1] - DOF_RATE * (dof - 1))

    def _derivatives(self, at: Floats) -> tuple[Floats, Floats]:
        """Return the log density's gradient, and minus its Hessian."""
        (z, scale, dof), size, copies = self._standardised(at), len(self.line), self.rows.copies
        count, excess, design = copies.sum(), np.exp(at[-1]), self.design / scale
        squares, logs = z**2, copies @ np.log1p(z**2 / dof)
        pulls = copies * (dof + 1) / (dof + squares)
        slopes = np.column_stack([design, z])  # of -z, along the line and the log scale
        gradient, curvature = np.zeros(len(at)), np.zeros((len(at), len(at)))
        gradient[: size + 1] = (pulls * z) @ slopes
        bends = pulls * (dof - squares) / (dof + squares)
        curvature[: size + 1, : size + 1] = (slopes.T * bends) @ slopes
        curvature[size] += gradient
        curvature[:size, size] += gradient[:size]
        gradient[size] -= count
        if self.dof is None:
            shifts = copies * (squares - 1) / (dof + squares) ** 2  # of the pulls, along the dof
            halves, tail = np.array([dof + 1, dof]) / 2, pulls @ squares / dof
            digammas, trigammas = (special.polygamma(order, halves) @ [1, -1] for order in (0, 1))
            first = (count * (digammas - 1 / dof) - logs + tail) / 2
            second = count * (trigammas / 4 + 0.5 / dof**2)
            second += (shifts @ squares - tail / (dof + 1)) / (2 * dof)
            gradient[-1], curvature[-1, -1] = excess * first, -excess * (first + excess * second)
            curvature[-1, :-1] = curvature[:-1, -1] = -excess * (shifts * z) @ slopes
        if self.prior is not None:
            gaps = self.prior_gaps + self.penalty @ at[:size]
            push = self.prior.scale_guess / (self.start.scale * scale)
            gradient[: size + 1] += np.append(-gaps @ self.penalty, push - 2)
            curvature[: size + 1, : size + 1] += block_diag(self.penalty.T @ self.penalty, push)
            if self.dof is None:
                gradient[-1] += DOF_SHAPE - 1 - DOF_RATE * excess
                curvature[-1, -1] += DOF_RATE * excess
        return gradient + self.tilt, curvature

    def _step(self, points: Floats, _: Integers) -> tuple[Floats, Floats]:
        """Return Newton's step from one point, shortened if it is long in a log, and its gain."""
        (at,), size = points, len(self.line)
        gradient, curvature = self._derivatives(at)
        lost = self.prior is None and np.abs(at[size:]).max() > _FARTHEST_LOG_DOF
        if lost or not np.isfinite(curvature).all():
            return points, np.array([np.nan])
        step = uphill(gradient, curvature)
        longest = max(np.abs(step[size:]).max() / _LONGEST_LOG_STEP, 1)
        # Towards a limit of the dof the gains vanish, but the steps do not.
        return step[None] / longest, np.array([max(gradient @ step, step[-1] ** 2)])

    def maximum(self, first_dof: float = 1 + np.e) -> tuple[Floats, Floats] | None:
        """Return a mode, and the root of the curvature of free points there, or None if none."""
        start = np.append(
            np.zeros(len(self.line) + 1), [np.log(first_dof - 1)] if self.dof is None else []
        )
        with np.errstate(all="ignore"):
            (at,), _, (settled,) = newton(
                lambda points, _: np.array([self._height(points[0])]), self._step, start[None]
            )
            root, failed = lapack.dpotrf(self._derivatives(at)[1])
        return self._natural(at, root) if settled and not failed else None

    def _natural(self, at: Floats, root: Floats) -> tuple[Floats, Floats]:
        size, centring = len(self.line), np.eye(len(self.line))
        if self.rows.intercept:
            centring[0, 1:] = self.start.centre
        line = solve_triangular(centring, self.line + solve_triangular(self.whitener, at[:size]))
        point = np.concatenate([line, np.exp(at[size:][:1]) * self.start.scale])
        whitener = block_diag(self.whitener @ centring, np.eye(len(at) - size))
        return np.append(point, 1 + np.exp(at[size + 1 :])), root @ whitener


def solve(
    rows: Rows, starts: Sequence[ResistantLine], prior: Robust, dof: float | None, layout: Layout
) -> RobustDensity:
    """Return the density about the highest of the modes that the starts lead to."""
    found = (_Objective(rows, start, prior, dof).maximum() for start in starts)
    modes = [
        RobustDensity(
            layout=layout, map_point=point, curvature_root=root, prior=prior, dof=dof, rows=rows
        )
        for point, root in filter(None, found)
    ]
    if not modes:
        raise InputError("the search for the mode did not settle; rescale or drop extreme rows")
    return RobustDensity.highest(modes)
