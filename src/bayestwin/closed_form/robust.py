"""Regression with Student-t noise: its log density, and its mode and MLE by Newton's method.

A *free point* holds the intercept and coefficients, the log of the noise scale and, unless it is
fixed, the log of the degrees of freedom less 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special
from scipy.linalg import block_diag, solve_triangular

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats
from bayestwin.closed_form.known_mode import OfRows
from bayestwin.closed_form.solution import Estimate
from bayestwin.errors import InputError, listing
from bayestwin.layout import Layout
from bayestwin.marginals import Gamma, InverseGamma, Normal, StudentT
from bayestwin.priors.robust_default import ResistantLine
from bayestwin.priors.shrinkage import DOF_RATE, DOF_SHAPE, Robust
from bayestwin.sufficient_statistics.least_squares import LeastSquares
from bayestwin.sufficient_statistics.moments import Moments

_MOST_STEPS = 200
_LONGEST_LOG_STEP = 2.0
_FARTHEST_LOG_DOF = 12.0  # a climb past this, either way, is heading for a limit
_NORMAL_DOF = 1e12
_RIVAL_NATS = 7.0  # a second mode with under a thousandth of the first one's mass is ignored
_BLOCK_CELLS = 2**16


@dataclass(frozen=True, kw_only=True, eq=False)
class Rows:
    """The terms and targets, each row's copies and precision weight, and their moments."""

    terms: Floats
    targets: Floats
    copies: Floats
    precisions: Floats
    moments: Moments
    intercept: bool

    def log_likelihood(self, lines: Floats, scales: Floats, dofs: Floats) -> Floats:
        """Return the rows' log density, for each row of ``lines`` with its scale and dof."""
        table = np.column_stack([self.terms, self.targets])
        combinations = np.column_stack([-lines[:, self.intercept :], np.ones(len(lines))])
        if self.intercept:  # residuals about the means keep their digits at a far origin
            table = np.column_stack([table - self.moments.mean, np.ones(len(table))])
            gaps = combinations @ self.moments.mean - lines[:, 0]
            combinations = np.column_stack([combinations, gaps])
        table, combinations = table.T * self.precisions**0.5, combinations / scales[:, None]
        totals = np.empty(len(lines))
        for block in blocks(len(lines), len(self.copies), _BLOCK_CELLS):
            squares = (combinations[block] @ table) ** 2 / dofs[block, None]
            totals[block] = np.log1p(squares) @ self.copies
        peaks = self.copies.sum() * StudentT(dofs, 0.0, scales).logpdf(0.0)
        return peaks + self.moments.log_precision / 2 - (dofs + 1) / 2 * totals


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RobustDensity(OfRows[Rows]):
    """Prior times likelihood, with the ``curvature_root`` of free points.

    ``dof`` is None unless it is fixed.
    """

    prior: Robust
    dof: float | None
    concave = False

    @property
    def cost(self) -> int:  # noqa: D102
        return len(self.require_rows().copies)

    def split(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the lines, scales and degrees of freedom in rows of points."""
        at = self.layout.slices["noise_scale"].start
        dofs = points[:, -1] if self.dof is None else np.full(len(points), self.dof)
        return points[:, :at], points[:, at], dofs

    def points_at(self, scores: Floats) -> Floats:  # noqa: D102
        points, at = self._deviations(scores), self.layout.slices["noise_scale"].start
        floors = np.arange(self.layout.size - at)
        # The line is as uncertain as the noise is wide, which on few rows makes a funnel.
        points[:, :at] = self.peak[:at] + points[:, :at] * np.exp(points[:, at, None])
        points[:, at:] = floors + (self.peak[at:] - floors) * np.exp(points[:, at:])
        if self.dof is None:  # the rows determine scale * (1 + 1 / dof) apart from the dof
            points[:, at] *= (1 + 1 / self.peak[-1]) / (1 + 1 / points[:, -1])
        return points

    def log_volume(self, points: Floats) -> Floats:  # noqa: D102
        at = self.layout.slices["noise_scale"].start
        noise, widths = points[:, at:], points[:, at] / self.peak[at]
        if self.dof is None:
            widths *= (1 + 1 / points[:, -1]) / (1 + 1 / self.peak[-1])
        logs = np.log(noise - np.arange(noise.shape[1])).sum(axis=1) + at * np.log(widths)
        return super().log_volume(points) + logs

    def spread(self) -> Floats:  # noqa: D102
        spread, at = super().spread(), self.layout.slices["noise_scale"].start
        spread[at:] *= self.peak[at:] - np.arange(self.layout.size - at)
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


class _Climb:
    """Newton's method from a resistant line, in coordinates that its weighted rows whiten.

    Without a ``prior`` it climbs the likelihood, and the terms must be independent.
    """

    def __init__(
        self, rows: Rows, start: ResistantLine, prior: Robust | None, dof: float | None
    ) -> None:
        self.rows, self.start, self.prior, self.dof = rows, start, prior, dof
        first, size = int(rows.intercept), len(start.coef) + rows.intercept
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
        self.whitener = np.linalg.qr(np.vstack([trusted, penalty]), "r")
        self.design, self.penalty = (
            solve_triangular(self.whitener, each.T, trans=1).T for each in (design, penalty)
        )

    def _expand(self, at: Floats) -> tuple[float, Floats, Floats]:
        """Return the log density, up to a constant, with its gradient and minus its Hessian."""
        size, copies = len(self.line), self.rows.copies
        count, scale, excess = copies.sum(), np.exp(at[size]), np.exp(at[-1])
        dof, design = self.dof or 1 + excess, self.design / scale
        z = self.residuals / scale - design @ at[:size]
        squares, logs = z**2, copies @ np.log1p(z**2 / dof)
        height = count * StudentT(dof, 0.0, scale).logpdf(0.0)[0] - (dof + 1) / 2 * logs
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
            height -= gaps @ gaps / 2 + 2 * at[size] + push
            gradient[: size + 1] += np.append(-gaps @ self.penalty, push - 2)
            curvature[: size + 1, : size + 1] += block_diag(self.penalty.T @ self.penalty, push)
            if self.dof is None:
                height += (DOF_SHAPE - 1) * at[-1] - DOF_RATE * excess
                gradient[-1] += DOF_SHAPE - 1 - DOF_RATE * excess
                curvature[-1, -1] += DOF_RATE * excess
        return height, gradient, curvature

    def summit(self) -> tuple[Floats, Floats] | None:
        """Return a mode, and the root of the curvature of free points there, or None if none."""
        size, previous = len(self.line), np.inf
        at = np.append(np.zeros(size + 1), [1.0] if self.dof is None else [])
        height, gradient, curvature = self._expand(at)
        for _ in range(_MOST_STEPS):
            units = np.sqrt(np.abs(curvature.diagonal())) + 1e-100
            values, vectors = np.linalg.eigh(curvature / units / units[:, None])
            # Where the density is not concave, the curvature's size still gives a way uphill.
            step = vectors @ (gradient / units @ vectors / (np.abs(values) + 1e-14)) / units
            near = values[0] > 0 and (gain := gradient @ step) < 1e-6
            if near and not 1e-20 < gain < previous / 4:  # as near as rounding lets it come
                return self._natural(at + step, np.linalg.cholesky(curvature).T)
            previous = float(gain) if near else np.inf
            step /= max(np.abs(step[size:]).max() / _LONGEST_LOG_STEP, 1)
            while not (trial := self._expand(at + step))[0] >= height and not near:
                step /= 2
            at, (height, gradient, curvature) = at + step, trial
            if self.prior is None and np.abs(at[size:]).max() > _FARTHEST_LOG_DOF:
                break
        return None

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
    """Return the density, with the highest of the modes that the starts lead to."""
    summits = (_Climb(rows, start, prior, dof).summit() for start in starts)
    modes = [
        RobustDensity(
            layout=layout, peak=peak, curvature_root=root, prior=prior, dof=dof, rows=rows
        )
        for peak, root in filter(None, summits)
    ]
    if not modes:
        raise InputError("the search for the mode did not settle; rescale or drop extreme rows")
    best = max(modes, key=lambda mode: float(mode.logpdf(mode.peak)))
    masses = [mode.log_density_at(np.zeros((1, layout.size)))[0] for mode in (best, *modes)]
    for mode, mass in zip(modes, masses[1:], strict=True):
        apart = np.abs(mode.peak - best.peak) > 3 * np.maximum(mode.spread(), best.spread())
        if apart.any() and mass > masses[0] - _RIVAL_NATS:
            at = int(apart.argmax())
            rival = (
                f"The rows support more than one line: {layout.labels[at]!r} is "
                f"{best.peak[at]:.4g} at the highest mode, and {mode.peak[at]:.4g} at another. "
                "Look for two kinds of row; of the samplers, only 'smc' can weigh the modes."
            )
            return replace(best, obstacle=rival)
    return best


def mle(density: RobustDensity) -> Estimate:
    """Return the likelihood's local maximum beside the mode, NaN where there is none.

    There may be no global one, as a line through a few rows gains without bound as its scale falls.
    """
    rows, layout = density.require_rows(), density.layout
    blank = np.full(layout.size, np.nan)
    span = LeastSquares.resolved(rows.moments, centred=rows.intercept)
    if not span.independent.all():
        names = listing(layout.coords["term"][at] for at in np.flatnonzero(span.undetermined()))
        return Estimate(blank, [f"The MLE is not unique: {names} are collinear or constant."])
    (line,), (scale,), _ = density.split(density.peak[None])
    coef, centre = line[layout.slices["coef"]], rows.moments.mean[:-1] * int(rows.intercept)
    height = line[0] + centre @ coef if rows.intercept else 0.0
    trust = 1 / (1 + ((rows.targets - height - (rows.terms - centre) @ coef) / scale) ** 2)
    start = ResistantLine(centre=centre, height=height, coef=coef, scale=scale, trust=trust)
    if found := _Climb(rows, start, None, density.dof).summit():
        return Estimate(found[0])
    if density.dof is None:
        heavy = density.peak[-1] < 2
        if found := _Climb(rows, start, None, 1.0 if heavy else _NORMAL_DOF).summit():
            limit = "1, its least value" if heavy else "infinity, where the noise is normal"
            note = f"The likelihood rises as noise_dof goes to {limit}; the MLE is of that limit."
            return Estimate(np.append(found[0], np.nan), [note])
    return Estimate(blank, ["So many rows fit exactly that the likelihood has no maximum."])
