"""The local maxima of a log density, by Newton's method from many starts at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.errors import ImproperPosteriorError
from bayestwin.integration.nodes import Batched, IntegrationError, name_of

_STEP = 0.02  # of finite differences, in sds
_MULTIPLES = np.array([1 / 256, 1 / 32, 1 / 4, 1, 2.5, 8, 32])
NEGLIGIBLE = 16.0  # a fall in log mass past which a mode does not count


@dataclass(frozen=True, eq=False)
class Mode:
    """A local maximum, its log density, and a square root of the covariance near it.

    ``root @ root.T`` is roughly the inverse of minus the Hessian.
    """

    point: Floats
    root: Floats
    log_density: float = 0.0

    @cached_property
    def log_volume(self) -> float:
        """The log determinant of ``root``."""
        return float(np.linalg.slogdet(self.root)[1])

    @property
    def log_mass(self) -> float:
        """Laplace's approximation to the log integral, less a constant."""
        return self.log_density + self.log_volume

    def triangular(self) -> "Mode":
        """Return it with a lower triangular root, whose axes follow the variables in turn."""
        upper = np.linalg.qr(self.root.T, mode="r")
        return Mode(self.point, upper.T * np.sign(upper.diagonal()), self.log_density)

    def whiten(self, points: Floats) -> Floats:
        """Return the deviations of points (m, d) from the mode, in its sds."""
        return np.linalg.solve(self.root, (points - self.point).T).T

    def unwhiten(self, deviations: Floats) -> Floats:
        """Invert `whiten`."""
        return (self.root @ deviations.T).T + self.point


def _at(function: Batched, points: Floats) -> Floats:
    values = function(points.reshape(-1, points.shape[-1]))
    return values.reshape(*points.shape[:-1], *values.shape[1:])


@cache
def _stencil(size: int) -> tuple[Floats, Integers, Integers]:
    """Return no move and then moves both ways, along each axis and each of these pairs of axes."""
    (first, second), axes = np.triu_indices(size, 1), np.eye(size)
    moves = np.vstack([axes, axes[first] + axes[second]])
    return np.vstack([np.zeros(size), moves, -moves]), first, second


def differences(
    function: Batched, x: Floats, basis: Floats, step: float = _STEP
) -> tuple[Floats, Floats, Floats]:
    """Return values, slopes and Hessians at points (m, d), along each basis's columns."""
    moves, first, second = _stencil(size := basis.shape[2])
    values = _at(function, x[:, None] + step * moves @ basis.mT)
    up, down = (values[:, 1:] - values[:, :1]).reshape(len(x), 2, -1).swapaxes(0, 1)
    bends = (up + down) / step**2
    hessian = bends[:, :size, None] * np.eye(size)
    mixed = (bends[:, size:] - bends[:, first] - bends[:, second]) / 2
    hessian[:, first, second] = hessian[:, second, first] = mixed
    return values[:, 0], (up - down)[:, :size] / (2 * step), hessian


def _gradient_differences(gradient: Batched, x: Floats, basis: Floats) -> tuple[Floats, Floats]:
    size, steps = x.shape[1], _STEP * basis.mT
    slopes = _at(gradient, x[:, None] + np.hstack([0 * steps[:, :1], steps, -steps])) @ basis
    hessian = (slopes[:, 1 : size + 1] - slopes[:, size + 1 :]) / (2 * _STEP)
    return slopes[:, 0], (hessian + hessian.mT) / 2


def climb(
    log_density: Batched,
    starts: Floats,
    gradient: Batched | None = None,
    known: Sequence[Mode] = (),
    iterations: int = 100,
) -> tuple[list[Mode], list[Mode]]:
    """Climb from each start. Return the new modes, and the ends of climbs that found no mode.

    Each Hessian is measured in the coordinates that the last one whitened, so units do not matter.
    """
    x = np.array(starts, dtype=float, ndmin=2)
    modes: list[Mode] = []
    with np.errstate(all="ignore"):
        value = log_density(x)
        x, value = x[np.isfinite(value)], value[np.isfinite(value)]
        basis = np.tile(np.eye(x.shape[1]), (len(x), 1, 1))
        for _ in range(iterations):
            if not len(x):
                break
            if gradient is None:
                _, slope, hessian = differences(log_density, x, basis)
            else:
                slope, hessian = _gradient_differences(gradient, x, basis)
            lost = ~np.isfinite(hessian).all(axis=(1, 2)) | ~np.isfinite(slope).all(axis=1)
            slope[lost], hessian[lost] = 0, -100 * np.eye(x.shape[1])
            curvature, axes = np.linalg.eigh(-hessian)
            turn = axes / np.sqrt(np.clip(abs(curvature), 1e-2, 1e12))[:, None]
            basis, slope = basis @ turn, np.vecmat(slope, turn)
            trials = x[:, None] + _MULTIPLES[:, None] * np.matvec(basis, slope)[:, None]
            heights = _at(log_density, trials)
            heights = np.where(np.isfinite(heights), heights, -np.inf)
            # Stop at the first maximum along the line, so that each start keeps to its own hill.
            falls = np.isfinite(heights)
            falls[:, :-1] = heights[:, 1:] < heights[:, :-1] - 1e-9
            best = np.arange(len(x)), falls.argmax(axis=1)
            gain = heights[best] - value
            x = np.where(gain[:, None] > 0, trials[best], x)
            value = np.maximum(value, heights[best])
            steepness = np.linalg.norm(slope, axis=1)
            overshot = (gain < 1e-7) & (steepness > 1 + np.sqrt(x.shape[1]))
            basis[overshot] /= steepness[overshot, None, None]
            # A step that gains just what a quadratic foretells has reached the top.
            level = (gain < 1e-7) | (abs(gain - steepness**2 / 2) < 1e-7)
            done = level & ~overshot & ((curvature > 0.2) & (curvature < 5)).all(axis=1)
            for at in np.flatnonzero(done):
                found = Mode(x[at], basis[at], float(value[at]))
                if not any(_same(mode, found) for mode in modes):
                    modes.append(found)
            for mode in (*known, *modes):
                done |= _on_its_slope(mode, x, value)
            x, value, basis = x[~done], value[~done], basis[~done]
    return modes, [Mode(*end) for end in zip(x, basis, value.tolist(), strict=True)]


def _squares(mode: Mode, points: Floats) -> Floats:
    return (mode.whiten(points) ** 2).sum(axis=1)


def _on_its_slope(mode: Mode, points: Floats, values: Floats) -> Mask:
    """Say which points lie within 2 sds of a mode, at the height that its curvature implies."""
    squares, fall = _squares(mode, points), mode.log_density - values
    return (squares < 4) & (fall > -0.01) & (abs(fall - squares / 2) < 0.2)


def _same(one: Mode, other: Mode) -> bool:
    """Say whether each mode lies within an sd of the other, as a spike on a slope does not."""
    return bool(_squares(one, other.point[None]) < 1 and _squares(other, one.point[None]) < 1)


def _widened(mode: Mode, log_density: Batched) -> Mode:
    """Rescale each axis by the fall over a whole sd, which suits a kink or a flat top too."""
    root = mode.root
    for _ in range(6):
        with np.errstate(all="ignore"):
            ends = _at(log_density, mode.point + np.stack([root.T, -root.T]))
        fall = np.clip(np.nan_to_num(2 * mode.log_density - ends.sum(axis=0), nan=16), 1 / 16, 16)
        if (abs(np.log(fall)) < 0.5).all():
            break
        root = root / np.sqrt(fall)
    return Mode(mode.point, root, mode.log_density)


def find_modes(
    log_density: Batched,
    starts: Floats,
    *,
    gradient: Batched | None = None,
    names: Sequence[str] | None = None,
) -> list[Mode]:
    """Return the modes that hold any mass, the greatest first.

    Parameters
    ----------
    log_density
        Maps points of shape (m, d) to m values. NaN means that it cannot be computed there.
    starts
        Of shape (any, d). More are added far out along the axes of the greatest mode, and more
        again for as long as they lead to new modes.
    gradient
        Maps points to gradients. Without it, an iteration costs d² values.
    names
        Of the hyperparameters, for messages.
    """
    starts = np.array(starts, dtype=float, ndmin=2)
    found, ends = climb(log_density, starts, gradient)

    def real(found: list[Mode]) -> list[Mode]:
        return [mode for mode in found if not _past_rounding(log_density, starts[0], mode.point)]

    found = (real(found) or found) if len(found) > 1 else found
    rng, modes = np.random.default_rng(0), _distinct(found, log_density)
    for count in (2, 16, 32, 64):
        if not modes:
            break
        size = len(modes[0].point)
        directions = np.linalg.qr(rng.standard_normal((size, size)))[0][:4] @ modes[0].root.T
        reach = np.geomspace(6, 40, count)[:, None, None] * np.vstack([directions, -directions])
        if count > 2:
            reach *= rng.uniform(0.1, 2, reach.shape)
        far = modes[0].point + reach.reshape(-1, size)
        more, more_ends = climb(log_density, far, gradient, known=modes)
        before, ends = modes, ends + more_ends
        modes = _distinct(modes + real(more), log_density) if more else modes
        if len(modes) == len(before) and (len(modes) == 1 or count > 2):
            break
    else:
        raise IntegrationError(
            "every wider search for modes ended at further points, which differ in "
            f"{name_of(modes[0].point - modes[-1].point, names)}: the density has many modes, or "
            "steps, a ridge or a funnel"
        )
    top = max((mode.log_density for mode in modes), default=-np.inf)
    for end in sorted(ends, key=lambda end: -end.log_density):
        if end.log_density > top + 0.1 and not (
            modes and _past_rounding(log_density, starts[0], end.point)
        ):
            name = name_of(abs(end.root).max(axis=1), names)
            raise ImproperPosteriorError(
                "no mode was found, as happens where a posterior is improper, ends at a wall or "
                f"has steps: the search did not settle in {name}; "
                "see that its prior is proper, and that the density is smooth in it"
            )
    if not modes:
        raise IntegrationError("the log density is not finite at any starting point")
    return modes


def _past_rounding(log_density: Batched, start: Floats, point: Floats) -> bool:
    """Say whether the way to a point leads through noise, as a difference of huge log gammas is."""
    with np.errstate(all="ignore"):
        values = log_density(np.linspace(start, point, 400))
    changes = np.diff(values[np.isfinite(values)])
    return bool((np.diff(np.sign(changes[abs(changes) > 1])) != 0).sum() > 8)


def _distinct(found: list[Mode], log_density: Batched) -> list[Mode]:
    """Drop repeats and modes of no mass."""
    modes: list[Mode] = []
    for mode in sorted(found, key=lambda mode: -mode.log_density):
        if not any(_same(other, mode) for other in modes):
            wide = _widened(mode, log_density)
            if not any(_same(other, wide) for other in modes):
                modes.append(wide)
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - NEGLIGIBLE]
