"""The lasso's log density and exact mode."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from bayestwin._support.typing import Floats, Mask
from bayestwin.closed_form.active_set import minimise
from bayestwin.closed_form.known_mode import KnownMode, upper_root
from bayestwin.closed_form.lasso_mixture import ScaleMixture
from bayestwin.closed_form.regression_classical import Classical
from bayestwin.errors import listing
from bayestwin.integration import IntegratedPosterior, integrate
from bayestwin.layout import Layout, Parameter
from bayestwin.marginals import InverseGamma, Normal
from bayestwin.priors import Laplace
from bayestwin.priors.shrinkage_default import Unshrunk
from bayestwin.sufficient_statistics.least_squares import LeastSquares, cross_products

_MOST_ROUNDS = 1000
_SETTLED = 1e-12  # a relative change in the noise variance


def _noise_prior(likelihood: Classical, prior: Laplace) -> tuple[float, float]:
    """Return the number of rows with those that the noise's prior is worth, and their squares."""
    assert prior.variance_shape is not None
    assert prior.variance_scale is not None
    return likelihood.moments.n_observations + 2 * prior.variance_shape, 2 * prior.variance_scale


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LassoDensity(KnownMode):
    """Prior times likelihood. Its free variables are the line and any log noise variance.

    Attributes
    ----------
    fit
        Least squares on the likelihood's moments.
    undetermined
        Marks the components in which equally high modes differ.
    """

    likelihood: Classical
    fit: LeastSquares
    prior: Laplace
    undetermined: Mask

    @property
    def line(self) -> Floats:
        """The intercept, if any, and the coefficients at the mode."""
        return self.map_point[: self.layout.slices["coef"].stop]

    @property
    def noise_variance(self) -> float:
        """The noise variance: known, or at the mode."""
        return self.likelihood.noise_variance or float(self.map_point[-1])

    @cached_property
    def misfit(self) -> tuple[Floats, Floats]:
        """A and b, such that ``line + step`` adds ``|A @ step - b|**2`` to the least squares."""
        moments, fit = self.likelihood.moments, self.fit
        root, coef = fit.root[fit.independent], self.map_point[self.layout.slices["coef"]]
        gaps = root @ (fit.coef.high - coef)
        if not self.likelihood.intercept:
            return root, gaps
        level = np.sqrt(moments.count) * np.append(1, moments.mean)
        matrix = np.vstack([level[:-1], np.column_stack([np.zeros(len(root)), root])])
        return matrix, np.append(level[-1] - level[:-1] @ self.line, gaps)

    @property
    def squares(self) -> float:
        """The residual sum of squares at the mode."""
        return self.fit.squares + float(np.sum(self.misfit[1] ** 2))

    def log_likelihood(self, points: Floats) -> Floats:
        """Return the log density of the rows at each point."""
        return self.likelihood.log_likelihood(points)

    def _logpdf(self, points: Floats) -> Floats:
        prior, coef = self.prior, points[..., self.layout.slices["coef"]]
        logs = -np.abs(coef) / prior.coef_scale - np.log(2 * prior.coef_scale)
        at, means, sds = prior.normal_part(self.layout.coords["column"])
        logs[..., at] = Normal(means, sds).logpdf(coef[..., at])
        total = logs.sum(axis=-1)
        if (variance := prior.intercept_variance) is not None:
            gap = points[..., 0] + coef @ prior.origin - prior.intercept_mean
            total = total - (gap**2 / variance + np.log(2 * np.pi * variance)) / 2
        if self.likelihood.noise_variance is not None:
            return total + self.log_likelihood(points)
        noise = InverseGamma(prior.variance_shape, prior.variance_scale)
        with np.errstate(all="ignore"):
            total = total + noise.logpdf(points[..., -1:])[..., 0] + self.log_likelihood(points)
        return np.where(points[..., -1] <= 0, -np.inf, total)

    def mode(self) -> Floats:  # noqa: D102
        return np.where(self.undetermined, np.nan, self.map_point)

    @property
    def notes(self) -> list[str]:  # noqa: D102
        tied = listing(self.layout.labels[index] for index in np.flatnonzero(self.undetermined))
        note = (
            f"The mode is not unique in {tied}: collinear columns can trade places. coef_ holds "
            "one of the modes, which all fit the rows alike."
        )
        return [note, *super().notes] if tied else super().notes

    @cached_property
    def _informed(self) -> tuple[Floats, Floats]:
        """The rows' share of the precision along some axes of the line's scores, and those axes."""
        root = self.curvature_root[: len(self.line), : len(self.line)]
        rows = solve_triangular(root, self.misfit[0].T, trans=1)
        shares, axes = np.linalg.eigh(rows @ rows.T / self.noise_variance)
        return np.clip(shares, 0, 1), axes[::-1]

    def _widths(self, log_ratios: Floats) -> Floats:
        """Return the sd along those axes, at so many times the mode's noise variance."""
        shares = self._informed[0]
        return (1 - shares + shares * np.exp(-log_ratios[:, None])) ** -0.5

    def values(self, x: Floats) -> Floats:
        """Map rows of scores to points. The line spreads with the noise, so leaves no funnel."""
        if self.likelihood.noise_variance is not None:
            return super().values(x)
        logs, axes = x[:, 0] / self.curvature_root[-1, -1], self._informed[1]
        spread = x[:, 1:] @ axes * self._widths(logs) @ axes.T
        points = super().values(np.column_stack([x[:, 0], spread]))
        points[:, -1] = self.noise_variance * np.exp(logs)
        return points

    def scores(self, points: Floats) -> Floats:  # noqa: D102
        x = super().scores(points)
        if self.likelihood.noise_variance is not None:
            return x
        logs, axes = np.log(points[:, -1] / self.noise_variance), self._informed[1]
        line = x[:, 1:] @ axes / self._widths(logs) @ axes.T
        return np.column_stack([logs * self.curvature_root[-1, -1], line])

    def log_volume(self, x: Floats) -> Floats:  # noqa: D102
        if self.likelihood.noise_variance is not None:
            return super().log_volume(x)
        logs = x[:, 0] / self.curvature_root[-1, -1]
        stretch = np.log(self._widths(logs)).sum(axis=1)
        return super().log_volume(x) + stretch + logs + np.log(self.noise_variance)

    @property
    def centre(self) -> Floats:
        """The mode's scores, with the noise variance raised for the line's degrees of freedom."""
        x = super().centre
        if self.likelihood.noise_variance is None:
            count = _noise_prior(self.likelihood, self.prior)[0]
            spare = max(count - self._informed[0].sum(), 1)
            x[0] = np.log((count + 2) / spare) * self.curvature_root[-1, -1]
        return x

    def spread(self) -> Floats:  # noqa: D102
        spread = super().spread()
        spread[len(self.line) :] *= self.noise_variance
        return spread

    def integrate(self) -> IntegratedPosterior:
        """Integrate. Kinks slow a lattice, but importance sampling does not mind them."""
        mixture = ScaleMixture(self)
        return (
            integrate(mixture, tolerance=mixture.tolerance)
            if mixture.is_small
            else super().integrate()
        )


def _layout(likelihood: Classical) -> Layout:
    first = [Parameter("intercept")] if likelihood.intercept else []
    last = [Parameter("noise_variance")] if likelihood.noise_variance is None else []
    return Layout((*first, Parameter("coef", {"column": likelihood.labels}), *last))


def _given_variance(
    likelihood: Classical, fit: LeastSquares, prior: Laplace, start: Floats
) -> LassoDensity:
    """Return the density for a known noise variance, searching from the coefficients ``start``."""
    moments, intercept, scale = likelihood.moments, likelihood.intercept, prior.coef_scale
    assert likelihood.noise_variance is not None
    # In units of the noise and of the prior's scales, every penalty is 1.
    matrix = fit.root[fit.independent] * scale / np.sqrt(likelihood.noise_variance)
    target = matrix @ (fit.coef.high / scale)

    # The rows say how high the line is at their centre, and the prior how high at its origin.
    centre, height = moments.mean[:-1], moments.mean[-1]
    variance = likelihood.noise_variance / moments.count
    if prior.intercept_variance is not None:
        run, rise = prior.origin - centre, prior.intercept_mean - height
        both = variance + prior.intercept_variance
        if run.any():  # two heights imply a slope, which counts as one more row
            matrix = np.vstack([matrix, run * scale / np.sqrt(both)])
            target = np.append(target, rise / np.sqrt(both))
        share = variance / both
        centre, height = centre + share * run, height + share * rise
        variance = share * prior.intercept_variance

    at, means, sds = prior.normal_part(likelihood.labels)
    identity, shrunk = np.eye(len(start)), np.ones(len(start), dtype=bool)
    if len(at):  # a normal prior counts as a row too
        matrix = np.vstack([identity[at] * scale / sds[:, None], matrix])
        target, shrunk[at] = np.append(means / sds, target), False
    coef, undetermined = minimise(matrix, target, start / scale, shrunk)
    # A normal prior stands in for the Laplace one, which curves less the farther it is from zero.
    root = upper_root(np.vstack([matrix, (identity / np.sqrt(2 + coef**2))[shrunk]])) / scale
    line = coef * scale
    if intercept:
        level = np.append(1, centre) / np.sqrt(variance)
        root = np.vstack([level, np.column_stack([np.zeros(len(root)), root])])
        line = np.append(height - centre @ line, line)
        shifts = centre[undetermined].any() and np.isnan(likelihood.estimates().point[0])
        undetermined = np.append(shifts, undetermined)
    return LassoDensity(
        layout=_layout(likelihood),
        map_point=line,
        curvature_root=root,
        likelihood=likelihood,
        fit=fit,
        prior=prior,
        undetermined=undetermined,
    )


def _joint_modes(likelihood: Classical, fit: LeastSquares, prior: Laplace) -> list[LassoDensity]:
    """Return the modes of least and of most noise, or just one if they are the same.

    The best line for a noise variance, and the best variance for a line, are found in turn. More
    noise means more shrinkage and a worse fit, so the rounds move steadily from either end.
    """
    moments = likelihood.moments
    count, prior_squares = _noise_prior(likelihood, prior)

    def alternate(squares: float, coef: Floats, known: Any = None) -> list[LassoDensity]:
        for _ in range(_MOST_ROUNDS):
            variance = (squares + prior_squares) / (count + 2)
            given = _given_variance(replace(likelihood, noise_variance=variance), fit, prior, coef)
            coef, change = given.line[likelihood.intercept :], given.squares - squares
            # With the signs fixed, the rounds have only one point at which to settle.
            if change <= 0 and np.array_equal(np.sign(coef), known):
                return []
            if abs(change) <= _SETTLED * variance * count:
                break
            squares += change
        return [
            replace(
                given,
                layout=_layout(likelihood),
                likelihood=likelihood,
                map_point=np.append(given.line, variance),
                curvature_root=block_diag(
                    given.curvature_root, np.sqrt(max(count - fit.rank, 1) / 2)
                ),
                undetermined=np.append(given.undetermined, False),
            )
        ]

    (quiet,) = alternate(fit.squares, fit.coef.high)
    coef = quiet.line[likelihood.intercept :]
    most = max(
        moments.count * moments.spreads(centred=likelihood.intercept)[-1] ** 2, quiet.squares
    )
    return [quiet, *alternate(most, coef, np.sign(coef))]


def solve(likelihood: Classical, prior: Laplace, fit: LeastSquares) -> LassoDensity:
    """Return the posterior density, for an expanded prior.

    ``fit`` is `LeastSquares.resolved` of the likelihood's moments.
    """
    moments = likelihood.moments
    if moments.epsilons is not None:  # the mode is that of the rows as rounded
        fit = LeastSquares.of(cross_products(moments, centred=likelihood.intercept))
    if likelihood.noise_variance is not None:
        return _given_variance(likelihood, fit, prior, fit.coef.high)
    return LassoDensity.highest(_joint_modes(likelihood, fit, prior))


def unshrunk(density: LassoDensity, fit: LeastSquares) -> Unshrunk:
    """Return what this least-squares fit makes of the rows, beside this mode."""
    likelihood, coef = density.likelihood, density.map_point[density.layout.slices["coef"]]
    moments, intercept = likelihood.moments, likelihood.intercept
    assert likelihood.noise_variance is not None
    misfit = fit.root @ (fit.coef.high - coef)
    spreads = moments.spreads(centred=intercept)[:-1]
    spreads = np.where(spreads > 0, spreads, 1)
    sizes = np.abs(fit.shortest_coef(spreads)) / spreads
    sizes[density.prior.normal_part(density.layout.coords["column"])[0]] = 0
    return Unshrunk(
        sizes=sizes,
        gain=misfit @ misfit / (2 * likelihood.noise_variance),
        extra_dof=fit.rank - int(np.count_nonzero(coef)),
        n_rows=moments.n_observations,
        rank=fit.rank + intercept,
    )


def path(density: LassoDensity) -> tuple[Floats, Floats]:
    """Return multiples of the penalty, up to one that leaves only zeros, and the coef at each."""
    likelihood = replace(density.likelihood, noise_variance=density.noise_variance)
    prior, layout = density.prior, density.layout
    pulls = cross_products(likelihood.moments, centred=likelihood.intercept).high[:-1, -1]
    last = (np.abs(pulls) * prior.coef_scale).max(initial=0) / density.noise_variance or 1.0
    multiples = np.geomspace(min(last / 1000, 0.5), max(1.5 * last, 2), 40)
    priors = [replace(prior, coef_scale=prior.coef_scale / multiple) for multiple in multiples]
    lines = np.array([solve(likelihood, each, density.fit).line for each in priors])
    return multiples, lines[:, layout.slices["coef"]]
