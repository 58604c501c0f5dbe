"""A PyMC model as a function of one unconstrained vector."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pymc.logprob.transforms import LogTransform

from bayestwin._support.typing import Floats, Mask
from bayestwin.inference.compiled import compile_model
from bayestwin.inference.whitening import Whitening
from bayestwin.target import Target


@dataclass(frozen=True, eq=False)
class LogDensity:
    """A compiled log density and its gradient, as a function of one vector.

    ``function`` takes each free variable, which is a slice of the vector, and then ``fixed``.
    """

    function: Callable[..., Any]
    slices: list[slice]
    shapes: list[tuple[int, ...]]
    fixed: list[np.ndarray]

    def split(self, u: Floats) -> list[Floats]:
        """Return the free variables."""
        return _split(u, self.slices, self.shapes)

    def __call__(self, u: Floats) -> tuple[float, Floats]:
        """Return the log density and its gradient."""
        value, *slopes = self.function(*self.split(u), *self.fixed)
        return float(value), np.concatenate(slopes, axis=None)


def _split(u: Floats, slices: Iterable[slice], shapes: list[tuple[int, ...]]) -> list[Floats]:
    places = zip(slices, shapes, strict=True)
    return [u[..., where].reshape(u.shape[:-1] + shape) for where, shape in places]


class FlatModel:
    """A target's transformed free variables, end to end in a vector ``u``.

    Sampling needs ``machine_code``. For a few hundred evaluations, NumPy is done sooner than the
    compiler.

    Attributes
    ----------
    starts
        The target's starting values, as such vectors.
    """

    def __init__(self, target: Target, *, machine_code: bool) -> None:
        self.target, self._machine_code = target, machine_code
        self.functions, self._data = compile_model(target.model, list(target.layout.slices))
        self._free = target.model.free_RVs
        self._shapes = [value.shape for value in self._transformed(target.starts[0])]
        ends = np.cumsum([prod(shape) for shape in self._shapes]).tolist()
        self._slices = {
            rv.name: slice(end - prod(shape), end)
            for rv, shape, end in zip(self._free, self._shapes, ends, strict=True)
        }
        self.size: int = ends[-1]
        self.starts = [self._unconstrain(start) for start in target.starts]

    def _transformed(self, free: Mapping[str, ArrayLike]) -> list[Floats]:
        values = [np.asarray(free[rv.name], dtype=float) for rv in self._free]
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.functions.unconstrain(*values, *self._data)

    def _unconstrain(self, free: Mapping[str, ArrayLike]) -> Floats:
        return np.concatenate([value.ravel() for value in self._transformed(free)])

    def _split(self, u: Floats) -> list[Floats]:
        return _split(u, self._slices.values(), self._shapes)

    def mask(self, chosen: Callable[[str], bool]) -> Mask:
        """Mark the coordinates of the free variables whose names are chosen."""
        return np.repeat([chosen(name) for name in self._slices], list(map(prod, self._shapes)))

    def _transform(self, name: str) -> Any:
        return self.target.model.rvs_to_transforms[self.target.model[name]]

    @cached_property
    def logarithmic(self) -> Mask:
        """The coordinates that are logarithms of positive variables."""
        return self.mask(lambda name: isinstance(self._transform(name), LogTransform))

    @cached_property
    def curved(self) -> Mask:
        """The coordinates without units, in which a step of much more than 1 is a leap."""
        if self.target.separable:
            return self.mask(lambda name: name not in self.target.scaled_by)
        return self.mask(lambda name: self._transform(name) is not None)

    def whitening(self, centre: Floats, matrix: Floats, *, scaled: bool) -> Whitening:
        """Return coordinates about ``centre``; ``scaled`` applies the target's ``scaled_by``."""
        scaled_by, power = np.zeros(self.size, dtype=np.int64), np.zeros(self.size)
        shapes = dict(zip(self._slices, self._shapes, strict=True))
        for name, scale in self.target.scaled_by.items() if scaled else ():
            if isinstance(scale, str):
                scale = scale, np.arange(prod(shapes[scale])).reshape(shapes[scale])
            variance, within = scale
            within = np.broadcast_to(within, shapes[name]).ravel()
            scaled_by[self._slices[name]] = self._slices[variance].start + within
            power[self._slices[name]] = 0.5
        return Whitening(centre=centre.copy(), matrix=matrix, scaled_by=scaled_by, power=power)

    @cached_property
    def _fixed_terms(self) -> list[Any]:
        return self.functions.fixed_terms(self._data)

    def objective(self, *, jacobian: bool) -> LogDensity:
        """Return the log density and its gradient, as a function of ``u``."""
        fixed = [np.array(float(jacobian)), *self._fixed_terms]
        arguments = *self._split(self.starts[0]), *fixed
        function = self.functions.gradient(*arguments, machine_code=self._machine_code)
        return LogDensity(function, list(self._slices.values()), self._shapes, fixed)

    def points(self, u: Floats) -> Floats:
        """Map unconstrained vectors, with any leading axes, to points of the target's layout."""
        rows = u.reshape(-1, self.size)
        with np.errstate(over="ignore", divide="ignore"):
            values = self.functions.parameters(*self._split(rows), *self._data)
        points = self.target.layout.flatten(dict(zip(self.functions.names, values, strict=True)))
        return points.reshape(*u.shape[:-1], -1)

    def log_joint(self, points: Floats) -> Floats:
        """Return the log of prior times likelihood at each point."""
        target = self.target
        vectors = [
            self._unconstrain(target.to_free(target.layout.unflatten(point))) for point in points
        ]
        volume = target.log_volume(target.layout.unflatten(points)) if target.log_volume else 0.0
        if self._machine_code:  # check the very function that the optimiser and the sampler run
            objective = self.objective(jacobian=False)
            return np.array([objective(u)[0] for u in vectors], dtype=float) + volume
        with np.errstate(all="ignore"):
            values = [self.functions.log_density(*self._split(u), *self._data) for u in vectors]
        return np.array(values, dtype=float).ravel() + volume
