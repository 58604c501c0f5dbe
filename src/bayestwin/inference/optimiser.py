"""Newton's method that whitens as it goes, from the model's own gradients.

A quasi-Newton optimiser on raw columns can stop hundreds of posterior sds from the mode and report
success. Here every Hessian is measured in the coordinates that the last one whitened, so each round
removes up to ten orders of magnitude of ill conditioning. Log variances are solved for in turn with
the rest, because the joint Hessian is indefinite away from the mode.

There are three kinds of step: a diagonal one, whose cost is linear in the parameters; a dense one;
and a proximal one, which lands exactly on a kink. None is shared with the exact side.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import lsq_linear, minimize

from bayestwin._support.typing import Floats, Mask
from bayestwin.inference.flat_target import FlatTarget
from bayestwin.inference.whitening import Objective

MAX_ROUNDS = 60
_TOLERANCE = 1e-7  # of a Newton step, in posterior sds
_ROUGH_TOLERANCE = 1e-5  # for a model that may keep fewer digits than ours do
_LOGIT_RANGE = 36.0  # a mode on the boundary of a simplex is reached, to rounding, at this logit
_LOG_RANGE = 700.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Mode:
    """A local maximum, and the Gaussian that matches its curvature.

    Attributes
    ----------
    root
        A square root of that Gaussian's covariance; a vector if it is diagonal.
    resolution
        How many conditional sds lie between neighbouring floats, in the worst coordinate.
    """

    position: Floats
    log_density: float
    root: Floats
    resolution: float


class _Diagonal:
    """Coordinates that do not interact, so that three gradients give all their curvatures."""

    def __init__(self, model: FlatTarget, where: Mask, u: Floats) -> None:
        self.where = where
        self.longest = np.where(model.curved, 1.0, np.inf)[where]
        reach = np.where(model.logarithmic, _LOG_RANGE, _LOGIT_RANGE)
        self.bound = np.where(model.curved, reach, np.inf)[where]
        self.root = _first_steps(u[where])

    @property
    def inverse_sds(self) -> Floats:
        return 1 / self.root

    def improve(self, objective: Objective, u: Floats, iterations: int) -> float:
        """Move ``u`` to the best values given the others, and return how many sds it moved."""
        before = u[self.where]
        for _ in range(iterations):
            probe = np.zeros_like(u)
            probe[self.where] = reach = np.minimum(0.1 * self.root, 0.05 * self.longest)
            behind, slope, ahead = (objective(u + k * probe)[1][self.where] for k in (-1, 0, 1))
            curvature = (behind - ahead) / (2 * reach)
            concave = curvature > 0
            previous = self.root
            self.root = np.where(
                concave, np.abs(curvature) ** -0.5, np.minimum(previous, 1e100) * 10
            )
            linear = np.where(np.abs(slope) > 1e-12, np.sign(slope), 0) * np.isfinite(self.longest)
            step = np.clip(
                np.where(concave, slope / curvature, linear), -self.longest, self.longest
            )
            moved = np.clip(u[self.where] + np.nan_to_num(step), -self.bound, self.bound)
            distance = np.abs(moved - u[self.where]) / self.root
            settled = distance < np.maximum(_TOLERANCE, 4 * np.spacing(np.abs(moved)) / self.root)
            u[self.where] = moved
            if settled.all() and (self.root < 2 * previous)[concave].all():
                break
        return float((np.abs(u[self.where] - before) / self.root).max())


class _Dense:
    """Coordinates with a full Hessian, kept as a whitening matrix and its inverse."""

    def __init__(self, model: FlatTarget, where: Mask, u: Floats) -> None:
        self.where, self.curved = where, model.curved[where]
        steps = _first_steps(u[where])
        self.root, self.inverse = np.diag(steps), np.diag(1 / steps)

    @property
    def inverse_sds(self) -> Floats:
        return np.linalg.norm(self.inverse, axis=0)

    def _embed(self, step: Floats) -> Floats:
        """Return a step in these coordinates as one in all of them."""
        full = np.zeros(len(self.where))
        full[self.where] = step
        return full

    def whiten(self, objective: Objective, u: Floats, reach: float = 0.1) -> float:
        """Whiten by the curvature at ``u``, and return how far from white it was."""
        for _ in range(20):
            reaches = np.minimum(reach, 0.05 / np.abs(self.root[self.curved]).max(0, initial=0))
            changes = [
                objective(u - probe)[1][self.where] - objective(u + probe)[1][self.where]
                for probe in map(self._embed, (self.root * reaches).T)
            ]
            hessian = np.array(changes) @ self.root / (2 * reaches[:, None])
            # An overflow means a probe far too long, and no change at all one far too short.
            diagonal = np.nan_to_num(np.abs(np.diag(hessian)), nan=1e12, posinf=1e12)
            scale = np.sqrt(np.where(diagonal > 0, diagonal, 1e-12))
            self.root, self.inverse = self.root / scale, self.inverse * scale[:, None]
            if np.isfinite(hessian).all() and np.abs(np.log10(scale)).max() < 2:
                break
        else:
            return np.inf
        hessian = (hessian + hessian.T) / 2
        values, vectors = np.linalg.eigh(hessian / scale / scale[:, None])
        roots = np.sqrt(np.maximum(np.abs(values), 1e-10 * np.abs(values).max()))
        self.root = self.root @ vectors / roots
        self.inverse = roots[:, None] * vectors.T @ self.inverse
        return float(np.abs(hessian - np.eye(len(hessian))).max())

    def improve(self, objective: Objective, u: Floats, iterations: int) -> float:
        """Take a damped Newton step, and return its full length in sds (1 or more if not white)."""
        departure = self.whiten(objective, u)
        log_density, gradient = objective(u)
        direction = np.nan_to_num(gradient[self.where] @ self.root)
        length = float(np.abs(direction).max())
        step = self.root @ direction
        longest = np.abs(step[self.curved]).max(initial=0)
        share = 2 / max(longest, 2)

        def value_at(share: float) -> float:
            return objective(u + self._embed(share * step))[0]

        # A short step is safe, and rounding may hide what it gains.
        while share * length > 1e-2 and not value_at(share) > log_density:
            share /= 2
        # Newton's steps only creep towards a mode on the boundary, so stretch them while it pays.
        while 0.4 < share * longest < 5 and value_at(2 * share) > value_at(share):
            share *= 2
        u += self._embed(share * step)
        # On a boundary the curvature never settles, so there a vanishing step is enough.
        on_boundary = length < _TOLERANCE and self.curved.any()
        return length if departure < 0.1 or on_boundary else max(length, 1)


def _first_steps(u: Floats) -> Floats:
    """Return guesses at the sds, before any curvature is measured."""
    return 1e-2 * np.maximum(np.abs(u), 1)


def _resolution(groups: list[_Diagonal | _Dense], u: Floats) -> float:
    """Return the greatest gap between neighbouring floats at ``u``, in conditional sds."""
    return max(
        float((each.inverse_sds * np.spacing(np.abs(u[each.where]))).max()) for each in groups
    )


def _tilted(model: FlatTarget, objective: Objective, u: Floats) -> Objective:
    """Return the objective plus the log Jacobian of `Whitening`'s stretch.

    At its mode each variance is at its marginal mode, which is the better centre for a sampler.
    """
    frame = model.whitening(u, u, scaled=True)
    tilt = np.bincount(frame.scaled_by, frame.power, minlength=model.size)

    def tilted(u: Floats) -> tuple[float, Floats]:
        log_density, gradient = objective(u)
        return log_density + float(tilt @ u), gradient + tilt

    return tilted


def _climb_kinked(objective: Objective, u: Floats, group: _Dense, kinked: Mask) -> None:
    """Move ``u`` to the mode of a smooth density times ``exp(-rate * |u|)``, by proximal Newton."""
    sides = [objective(np.where(kinked, side * 1e-300, u))[1] for side in (-1, 1)]
    rate = np.where(kinked, (sides[0] - sides[1]) / 2, 0)

    def smooth(at: Floats, pull: float = 1e-6) -> tuple[float, Floats]:
        # The slight pull towards u keeps the Hessian definite with more columns than rows, and
        # vanishes at the solution.
        return np.nan, objective(at)[1] + rate * np.sign(at) - pull * rate**2 * (at - u)

    inside, free = kinked[group.where], np.flatnonzero(group.where)
    for _ in range(MAX_ROUNDS):
        departure = group.whiten(smooth, u, reach=1.0)
        slope = smooth(u)[1][free] @ group.root
        pulls = group.root[inside].T * rate[kinked]
        # The dual problem: each kink pulls back with a share of its rate between -1 and 1.
        aim = slope + group.inverse @ u[free]
        dual = lsq_linear(pulls, aim, (-1, 1), method="bvls", tol=1e-15, max_iter=50 * len(free))
        step = slope - pulls @ dual.x
        u[free] += group.root @ step
        # Beside a likelihood that is all but exact, a rate is lost to rounding and holds nothing.
        u[np.flatnonzero(kinked)[(dual.active_mask == 0) & (rate[kinked] > 0)]] = 0
        if departure < 0.1 and np.abs(step).max() < _TOLERANCE:
            break
    # For the sampler, each kink counts as a normal with the variance of its Laplace distribution.
    for _ in range(3):
        group.whiten(partial(smooth, pull=0.5), u, reach=1.0)


def climb(model: FlatTarget, start: Floats, *, jacobian: bool, rounds: int = MAX_ROUNDS) -> Mode:
    """Find the local mode: the MAP or, with ``jacobian``, the centre to sample around."""
    objective: Objective = model.objective(jacobian=jacobian)
    if jacobian:
        objective = _tilted(model, objective, start)
    u, rest = start.copy(), ~model.logarithmic
    groups: list[_Diagonal | _Dense] = []
    if model.logarithmic.any():
        groups.append(_Diagonal(model, model.logarithmic, u))
    if rest.any():
        groups.append((_Diagonal if model.target.separable else _Dense)(model, rest, u))

    with np.errstate(all="ignore"):
        if model.target.kinked and isinstance(last := groups[-1], _Dense):
            for _ in range(rounds):  # in turn with any variances
                _climb_kinked(objective, u, last, model.mask(model.target.kinked.__contains__))
                if all(each.improve(objective, u, rounds) < 1e-5 for each in groups[:-1]):
                    break
        else:
            previous = np.inf
            for _ in range(rounds):
                moved = max(group.improve(objective, u, 4 * rounds) for group in groups)
                stalled = previous / 2 < moved < max(1e-4, 30 * _resolution(groups, u))
                if moved < _TOLERANCE or stalled:
                    break
                previous = moved

    root = np.zeros(model.size) if model.target.separable else np.zeros((model.size,) * 2)
    for group in groups:
        if root.ndim == 1:
            root[group.where] = group.root
        else:
            block = group.root if group.root.ndim == 2 else np.diag(group.root)
            root[np.ix_(group.where, group.where)] = block
    log_density = float(objective(u)[0])
    return Mode(position=u, log_density=log_density, root=root, resolution=_resolution(groups, u))


def smooth_mode(model: FlatTarget) -> Floats | None:
    """Find a mode of any model by L-BFGS and then Newton's method; None if it never settles."""
    objective = model.objective(jacobian=False)

    def loss(u: Floats) -> tuple[float, Floats]:
        log_density, gradient = objective(u)
        return (-log_density, -gradient) if np.isfinite(log_density) else (np.inf, np.zeros_like(u))

    with np.errstate(all="ignore"):
        u = minimize(loss, model.starts[0], jac=True, method="L-BFGS-B", options={"maxfun": 500}).x
        group = _Dense(model, np.ones(model.size, bool), u)
        for _ in range(MAX_ROUNDS // 3):
            if group.improve(objective, u, 1) < _ROUGH_TOLERANCE:
                # A saddle, or a slope that flattens towards a boundary, is higher on some side.
                sides = [objective(u + side * axis)[0] for axis in group.root.T for side in (-1, 1)]
                inside = np.abs(group.root[group.curved]).max(initial=0) < _LOGIT_RANGE
                return u if inside and not (sides >= np.float64(objective(u)[0])).any() else None
    return None


def modes(model: FlatTarget, *, jacobian: bool, rounds: int = MAX_ROUNDS) -> list[Mode]:
    """Climb from each start, and return the distinct modes that matter, the highest first."""
    found = [climb(model, start, jacobian=jacobian, rounds=rounds) for start in model.starts]
    best, *rest = sorted(found, key=lambda mode: -np.nan_to_num(mode.log_density, nan=-np.inf))
    kept = [best]
    for mode in rest:
        gaps = [np.linalg.solve(each.root, mode.position - each.position) for each in kept]
        if mode.log_density > best.log_density - 25 and np.abs(gaps).max(axis=1).min() > 0.1:
            kept.append(mode)
    return kept
