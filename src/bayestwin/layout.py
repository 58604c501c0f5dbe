"""Named, labelled parameters, and their places in a flat vector."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from bayestwin._support.typing import Floats, Integers
from bayestwin.errors import InputError, listing


@dataclass(frozen=True)
class Parameter:
    """One variable of a model.

    Attributes
    ----------
    name
        Its name in tables and in draws.
    coords
        The labels along each of its dimensions, in order. A scalar has none.
    symmetric
        Whether the last two dimensions form a symmetric matrix, of which only the upper triangle
        counts as components.
    """

    name: str
    coords: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    symmetric: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one value."""
        return tuple(len(labels) for labels in self.coords.values())

    @property
    def size(self) -> int:
        """The number of components."""
        if not self.symmetric:
            return prod(self.shape)
        return prod(self.shape[:-1]) * (self.shape[-1] + 1) // 2

    @cached_property
    def positions(self) -> Integers:
        """Where each component lies in a value flattened in C order."""
        every = np.arange(prod(self.shape))
        if not self.symmetric:
            return every
        rows, columns = np.triu_indices(self.shape[-1])
        return every.reshape(self.shape)[..., rows, columns].ravel()

    @property
    def labels(self) -> list[str]:
        """A label for each component, such as ``covariance[a, b]``."""
        if not self.coords:
            return [self.name]
        cells = list(map(", ".join, product(*self.coords.values())))
        if self.symmetric:
            cells = [cells[position] for position in self.positions.tolist()]
        return [f"{self.name}[{cell}]" for cell in cells]


@dataclass(frozen=True)
class Layout:
    """A model's parameters, in the order in which their components fill a *point*.

    A point is a vector with one entry for each row of the model's tables. Arrays of points keep
    the components on their last axis.
    """

    parameters: tuple[Parameter, ...]

    @cached_property
    def size(self) -> int:
        """The number of components."""
        return sum(parameter.size for parameter in self.parameters)

    @cached_property
    def labels(self) -> list[str]:
        """A label for each component."""
        return [label for parameter in self.parameters for label in parameter.labels]

    @cached_property
    def slices(self) -> dict[str, slice]:
        """The components of each parameter."""
        ends = np.cumsum([parameter.size for parameter in self.parameters]).tolist()
        return {
            parameter.name: slice(end - parameter.size, end)
            for parameter, end in zip(self.parameters, ends, strict=True)
        }

    @property
    def coords(self) -> dict[str, tuple[str, ...]]:
        """The labels along each dimension, as PyMC and ArviZ take them."""
        return {dim: labels for each in self.parameters for dim, labels in each.coords.items()}

    @property
    def dims(self) -> dict[str, list[str]]:
        """The dimensions of each parameter, as ArviZ takes them."""
        return {parameter.name: list(parameter.coords) for parameter in self.parameters}

    def flatten(self, values: Mapping[str, ArrayLike] | ArrayLike) -> Floats:
        """Turn values by name, with any common leading axes, into points. Points pass through."""
        if not isinstance(values, Mapping):
            points = np.asarray(values, dtype=float)
            if points.shape[-1:] != (self.size,):
                raise InputError(
                    f"a point has {self.size} components ({listing(self.labels)}), "
                    f"but the array has shape {points.shape}"
                )
            return points
        if missing := [name for name in self.slices if name not in values]:
            raise InputError(f"no value for {listing(missing)}; got {listing(values)}")
        pieces = []
        for parameter in self.parameters:
            value = np.asarray(values[parameter.name], dtype=float)
            leading = value.shape[: max(value.ndim - len(parameter.shape), 0)]
            if value.shape[len(leading) :] != parameter.shape:
                raise InputError(
                    f"{parameter.name} must have shape {parameter.shape}, not {value.shape}"
                )
            flat = value.reshape(*leading, prod(parameter.shape))
            pieces.append(flat[..., parameter.positions] if parameter.symmetric else flat)
        leading = np.broadcast_shapes(*(piece.shape[:-1] for piece in pieces))
        return np.concatenate(
            [np.broadcast_to(piece, (*leading, piece.shape[-1])) for piece in pieces], axis=-1
        )

    def unflatten(self, points: Floats) -> dict[str, Floats]:
        """Turn points into values by name, keeping their leading axes."""
        leading = points.shape[:-1]
        values = {}
        for parameter in self.parameters:
            piece = points[..., self.slices[parameter.name]]
            if parameter.symmetric:
                place = np.zeros(parameter.shape, dtype=int)
                place.flat[parameter.positions] = np.arange(parameter.size)
                piece = piece[..., np.maximum(place, place.swapaxes(-1, -2)).ravel()]
            values[parameter.name] = piece.reshape((*leading, *parameter.shape))
        return values
