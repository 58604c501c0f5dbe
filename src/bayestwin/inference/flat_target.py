"""A `Target` as functions of one unconstrained vector, with what it says of its own geometry."""

from collections.abc import Callable
from functools import cached_property
from math import prod

import numpy as np
from pymc.logprob.transforms import LogTransform

from bayestwin._support.typing import Floats, Mask
from bayestwin.inference.batched import evaluate
from bayestwin.inference.flat_model import FlatModel
from bayestwin.inference.graphs import cached_graphs
from bayestwin.inference.isolation import isolated
from bayestwin.inference.whitening import Objective, Whitening
from bayestwin.target import Target


class FlatTarget(FlatModel):
    """A target's transformed free variables, end to end in a vector ``u``.

    Sampling needs ``compiled``. For a few hundred evaluations, NumPy is done sooner than the
    compiler.

    Attributes
    ----------
    starts
        The target's starting values, as such vectors.
    """

    @isolated()
    def __init__(self, target: Target, *, compiled: bool) -> None:
        self.target, self._compiled = target, compiled
        graphs, data = cached_graphs(target.model, list(target.layout.slices))
        free, values = graphs.unconstrained
        given = [[start[rv.name] for rv in target.model.free_RVs] for start in target.starts]
        starts = [evaluate(values, data | dict(zip(free, each, strict=True))) for each in given]
        super().__init__(graphs, starts[0], data)
        self.starts = [np.concatenate(start, axis=None) for start in starts]

    def mask(self, chosen: Callable[[str], bool]) -> Mask:
        """Mark the coordinates of the free variables whose names are chosen."""
        return np.repeat(list(map(chosen, self.slices)), list(map(prod, self.packing.shapes)))

    def _transform(self, name: str) -> object:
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
        shapes = dict(zip(self.slices, self.packing.shapes, strict=True))
        for name, scale in self.target.scaled_by.items() if scaled else ():
            if isinstance(scale, str):
                scale = scale, np.arange(prod(shapes[scale])).reshape(shapes[scale])
            variance, within = scale
            within = np.broadcast_to(within, shapes[name]).ravel()
            scaled_by[self.slices[name]] = self.slices[variance].start + within
            power[self.slices[name]] = 0.5
        return Whitening(centre=centre.copy(), matrix=matrix, scaled_by=scaled_by, power=power)

    def objective(self, *, jacobian: bool) -> Objective:
        """Return the log density and its gradient, as a function of ``u``."""
        if self._compiled:
            return self.machine_code(jacobian=jacobian)

        def in_numpy(u: Floats) -> tuple[float, Floats]:
            values, gradients = self.density(u[None], jacobian=jacobian)
            return float(values[0]), gradients[0]

        return in_numpy

    def points(self, u: Floats) -> Floats:
        """Map unconstrained vectors, with any leading axes, to points of the target's layout."""
        layout = self.target.layout
        points = layout.flatten(self.values(list(layout.slices), u.reshape(-1, self.size)))
        return points.reshape(*u.shape[:-1], -1)

    def log_joint(self, points: Floats) -> Floats:
        """Return the log of prior times likelihood at each point."""
        target = self.target
        free = [target.to_free(target.layout.unflatten(point)) for point in points]
        vectors = self.unconstrain({name: [each[name] for each in free] for name in self.slices})
        volume = target.log_volume(target.layout.unflatten(points)) if target.log_volume else 0.0
        if self._compiled:  # check the very function that the optimiser and the sampler run
            objective = self.objective(jacobian=False)
            return np.array([objective(u)[0] for u in np.ascontiguousarray(vectors)]) + volume
        return self.log_density(vectors, jacobian=False) + volume
