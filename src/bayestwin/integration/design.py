"""Where to fit a field's Gaussians: at the hyperparameters' mode, along its ridges, and between."""

from collections.abc import Sequence

import numpy as np
from scipy import special
from scipy.interpolate import Akima1DInterpolator
from scipy.stats import qmc

from bayestwin._support.typing import Floats, Integers
from bayestwin.errors import ImproperPosteriorError, quote
from bayestwin.integration.laplace import Gaussians, Laplace
from bayestwin.integration.modes import Mode, differences
from bayestwin.integration.newton import newton
from bayestwin.integration.nodes import IntegrationError, name_of

_RADII = np.array([1, 2, 3.1, 4.4, 6, 8, 11, 15, 20, 28, 40, 60])  # in sds, along each axis
_DEPTH = 9.0  # the fall in log density at which the fits end
_LONGEST = 1.5  # step in a hyperparameter, which is mostly a logarithm
_RIVAL, _VALLEY = 12.0, 5.0  # falls in log density: to a mode that counts, and between two
_BENT_AXES = 3  # the widest axes, along which the others are kept to the ridge
_ASIDE = 1.5  # in sds: how far beside a ridge it is measured


def _centre(laplace: Laplace, start: Floats) -> Mode:
    """Return the rough mode of the hyperparameters, by differences about an sd wide.

    This puts them in order of their widths.
    """
    basis = np.eye(len(start)) / 2

    def height(x: Floats, _: Integers | None = None) -> Floats:
        return laplace.fit(x).log_density

    def step(x: Floats, _: Integers) -> tuple[Floats, Floats]:
        nonlocal basis
        for _attempt in range(4):
            _value, (slope,), (hessian,) = differences(height, x, basis[None], 1.0)
            if np.isfinite(hessian).all():
                break
            basis = basis / 3
        else:
            return x, np.full(1, np.nan)
        curvature, axes = np.linalg.eigh(-hessian)
        turn = axes / np.sqrt(np.maximum(abs(curvature), 0.3))
        basis, slope = basis @ turn, slope @ turn
        move = basis @ slope
        share = 1 / np.max(
            abs(move) / np.maximum(np.linalg.norm(basis, axis=1), _LONGEST), initial=1
        )
        # The basis is trusted only once it has measured itself to be about right.
        return share * move[None], np.array(
            [slope @ slope + (abs(np.log(abs(curvature))) > 2).any()]
        )

    (point,), (top,), _ = newton(height, step, start[None], tolerance=0.5, most_steps=15)
    # The least determined has the longest tail, and the others are simplest given it.
    order = np.argsort(-np.linalg.norm(basis, axis=1))
    laplace.hyperparameters = laplace.hyperparameters[order]
    return Mode(point[order], basis[order], float(top)).triangular()


def _walk(
    laplace: Laplace, centre: Mode, axis: int, side: int, name: str, fits: list[Gaussians]
) -> Floats:
    """Follow a ridge until the density has fallen, adding to the fits.

    Return a row for each step: the log density, and the place in the centre's sds.
    """
    axes, top = np.eye(len(centre.point)), fits[0].log_density[0]
    place, heading, steps = 0 * axes[axis], side * axes[axis], []
    for radius, stride in zip(_RADII, np.diff(_RADII, prepend=0), strict=True):
        aside = _ASIDE * axes[axis + 1 :] if axis < _BENT_AXES and radius > 1 else axes[:0]
        ahead = place + stride * heading
        fits.append(laplace.fit(centre.unwhiten(np.vstack([ahead, ahead + aside, ahead - aside]))))
        (height,), up, down = np.split(fits[-1].log_density, [1, 1 + len(aside)])
        if not np.isfinite(height):
            break
        # The top of a parabola through each three fits, if that lies near them.
        slopes, bends = (up - down) / 2, np.fmax(2 * height - up - down, 0.1)
        shares = np.clip(np.nan_to_num(slopes / bends), -2, 2)
        ahead, height = ahead + shares @ aside, height + np.nansum(shares * slopes) / 2
        place, heading = ahead, (ahead - place) / stride
        steps.append([height, *place])
        if top - height > _DEPTH:
            break
    else:
        raise ImproperPosteriorError(
            "the posterior is improper, or too wide to integrate: its density hardly falls along "
            f"{quote(name)}, over {radius:.0f} times its width at the highest point found; give "
            "that a narrower prior"
        )
    return np.reshape(steps, (-1, 1 + len(axes)))[::side]


class Ridges:
    """A map from normal scores to hyperparameters, each of which moves them along a ridge.

    ``paths`` hold the rows of `_walk` along each axis, from one end to the other.
    """

    def __init__(self, centre: Mode, paths: Sequence[Floats]) -> None:
        self.centre, self._tables = centre, []
        for axis, path in enumerate(paths):
            along = np.interp(
                np.linspace(1, len(path), 400), range(1, len(path) + 1), path[:, 1 + axis]
            )
            heights, *places = Akima1DInterpolator(path[:, 1 + axis], path, method="makima")(
                along
            ).T
            density = np.exp(np.maximum(heights - heights.max(), -20))
            # Past each end the density is taken to fall by e over a third of the last step.
            tails = density[[0, -1]] * np.diff(path[:, 1 + axis])[[0, -1]] / 3
            masses = np.r_[tails[0], np.diff(along) * (density[1:] + density[:-1]) / 2, tails[1]]
            table = np.array([special.ndtri(masses.cumsum()[:-1] / masses.sum()), *places])
            straight = table[:, [0, -1]] + 1e4 * (table[:, [0, -1]] - table[:, [20, -21]])
            self._tables.append(np.insert(table, [0, len(along)], straight, axis=1))

    def __call__(self, scores: Floats) -> tuple[Floats, Floats]:
        """Return the hyperparameters at rows of scores, and the log Jacobian there."""
        places, log_slopes = np.zeros(scores.shape), np.full(len(scores), self.centre.log_volume)
        for axis, (own, table) in enumerate(zip(scores.T, self._tables, strict=True)):
            at = np.clip(table[0].searchsorted(own), 1, table.shape[1] - 1)
            slopes = (table[1:, at] - table[1:, at - 1]) / (table[0, at] - table[0, at - 1])
            places += (table[1:, at] + slopes * (own - table[0, at])).T
            log_slopes += np.log(slopes[axis])
        return self.centre.unwhiten(places), log_slopes


def _rival_in_field(laplace: Laplace, first: Gaussians, starts: Floats) -> Floats:
    """Return the ways, in sds, to other modes of the field to which climbs from the starts lead."""
    others = laplace.fit(first.vectors[:, laplace.hyperparameters].repeat(len(starts), 0), starts)
    gaps = (others.vectors - first.vectors)[:, laplace.field]
    scores = np.hstack([laplace.precision.scores(each.factor.T, gaps) for each in (first, others)])
    rival = (abs(scores).max(axis=1) > 4) & (others.log_density > first.log_density - _RIVAL)
    return ((others.vectors - first.vectors) / first.scales)[rival]


def _rival_hyperparameters(laplace: Laplace, first: Gaussians, starts: Floats) -> Floats:
    """Return the ways to those of the starts' hyperparameters that lie high beyond a valley."""
    gaps, (centre,) = np.zeros(starts.shape), first.vectors[:, laplace.hyperparameters]
    gaps[:, laplace.hyperparameters] = ways = starts[:, laplace.hyperparameters] - centre
    heights = np.minimum(laplace.fit(centre + ways).log_density, first.log_density)
    if not (high := heights > first.log_density - _RIVAL).any():
        return gaps[high]
    return gaps[high][laplace.fit(centre + ways[high] / 2).log_density < heights[high] - _VALLEY]


def _check_one_mode(
    laplace: Laplace, first: Gaussians, starts: Floats, labels: Sequence[str]
) -> None:
    """Refuse a density in which some other start finds another mode of any weight."""
    core = np.append(laplace.hyperparameters, laplace.field)
    searches = (_rival_in_field, laplace.field), (_rival_hyperparameters, laplace.hyperparameters)
    for search, coordinates in searches:
        if len(coordinates) and len(gaps := search(laplace, first, starts)):
            name = name_of(gaps[0, core], [labels[at] for at in core])
            raise IntegrationError(
                "the posterior has several modes or a flat ridge, since it is about as high at "
                f"points far apart in {name}; fix a sign or an order if they mirror each other, "
                "and otherwise drop a redundant term or give it a proper prior"
            )


def design(
    laplace: Laplace, starts: Floats, mirrors: Floats, labels: Sequence[str]
) -> tuple[Ridges, Gaussians]:
    """Return coordinates for the hyperparameters, and fits that cover them, the central first.

    ``starts`` are vectors, of which the first is taken to be sensible. Rows of ``mirrors`` are
    signs by which a mode may have an image, and ``labels`` name the coordinates.
    """
    start = starts[0, laplace.hyperparameters]
    centre = _centre(laplace, start) if len(start) else Mode(start, np.zeros((0, 0)))
    fits, paths = [laplace.fit(centre.point[None])], []
    if not np.isfinite(top := fits[0].log_density[0]):
        raise IntegrationError(
            "Newton's method found no mode of the effects and coefficients from the initial "
            "values; if those are far from the likely ones, set initval"
        )
    _check_one_mode(laplace, fits[0], np.vstack([starts[1:], mirrors * fits[0].vectors]), labels)
    for axis, at in enumerate(laplace.hyperparameters):
        left, right = (_walk(laplace, centre, axis, side, labels[at], fits) for side in (-1, 1))
        paths.append(np.vstack([left, [top, *0 * start], right]))
        if len(paths[-1]) < 3:
            raise IntegrationError(
                f"the density cannot be computed an sd from its mode in {quote(labels[at])}; see "
                "that it has no bound there but those of its prior"
            )
    ridges, size = Ridges(centre, paths), len(paths)
    if size > 1:
        between = qmc.Halton(size, rng=0).random(min(5 * size * (size - 1), 128))
        fits.append(laplace.fit(ridges(1.4 * special.ndtri(between))[0]))
    heights = np.concatenate([each.log_density for each in fits])
    return ridges, Gaussians.joined(fits, heights > top - 5 * _DEPTH)
