"""Evaluates a PyTensor graph at many points at once, in NumPy, with nothing to compile.

PyTensor's own NumPy mode takes softplus, scatters and solves an entry or a point at a time, and its
Numba mode takes seconds to compile and has no vectorised exp or log.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph import node_rewriter
from pytensor.graph.rewriting.basic import EquilibriumGraphRewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.scalar import Second
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.shape import Shape, Shape_i

from bayestwin._support.blocks import blocks
from bayestwin._support.threads import in_threads
from bayestwin._support.typing import Floats
from bayestwin.inference.operations import Array, in_numpy
from bayestwin.inference.point_by_point import PointByPoint, dense, reads_ragged, stacked

# glibc keeps freed memory up to twice the largest block that it has freed, of at most 32 MB. With
# less, each temporary array is paged in afresh, which triples the time on 1e5 rows.
np.empty(2**25 - 2**16, np.uint8)


class Packing:
    """Arrays of some shapes, end to end along the last axis of one array."""

    def __init__(self, shapes: Iterable[tuple[int, ...]]) -> None:
        self.shapes = list(shapes)
        ends = [0, *accumulate(map(prod, self.shapes))]
        self.slices, self.size = list(map(slice, ends, ends[1:])), ends[-1]

    def split(self, packed: Floats) -> list[Floats]:
        """Return the arrays, with any leading axes kept."""
        places = zip(self.slices, self.shapes, strict=True)
        return [packed[..., where].reshape(packed.shape[:-1] + shape) for where, shape in places]


class _Step(NamedTuple):
    function: Callable[..., Any]
    reads: list[Any]
    writes: Any


class Batched:
    """A graph as a function from rows of packed inputs to rows of packed outputs, in float64.

    What does not depend on the inputs is computed here, once. Calls are safe from any thread.

    Parameters
    ----------
    inputs
        Each input, with a value that gives its shape. That of a random generator is a seed.
    data
        The values of any other inputs.
    """

    def __init__(
        self, inputs: Mapping[Any, Any], outputs: Sequence[Any], data: Mapping[Any, Any] = {}
    ) -> None:
        self.inputs = Packing(np.shape(value) for value in inputs.values())
        kinds = [str(getattr(each, "dtype", "")) for each in inputs]
        self._integers = [(at, kind) for at, kind in enumerate(kinds) if "int" in kind]
        steps, fixed, outputs = self._trace(inputs, inlined(outputs), data)
        # Steps that only gave a shape are dropped. The others free what they are the last to read.
        needed, kept = set(outputs), []
        for step in reversed(steps):
            if step.writes in needed:
                kept.append((step, set(step.reads) - needed))
                needed.update(step.reads)
        slots = {variable: at for at, variable in enumerate(dict.fromkeys([*inputs, *needed]))}
        self._fixed: list[Any] = [fixed.get(variable) for variable in slots]
        self._steps = [
            (
                function,
                [slots[each] for each in reads],
                slots[writes],
                [slots[each] for each in old],
            )
            for (function, reads, writes), old in reversed(kept)
        ]
        self._results = [slots[each] for each in outputs]

    def _trace(
        self, inputs: Mapping[Any, Any], outputs: list[Any], data: Mapping[Any, Any]
    ) -> tuple[list[_Step], dict[Any, Array], list[Any]]:
        """Run the graph at the given point. Return the steps that vary, and the fixed values."""
        values = {each: stacked(each, [value]) for each, value in {**data, **inputs}.items()}
        varying, steps = set(inputs), []

        def value(variable: Any) -> Array:
            if variable not in values:
                shared = isinstance(variable, SharedVariable)
                own = variable.get_value(borrow=True) if shared else variable.data
                values[variable] = stacked(variable, [own])
            return values[variable]

        for node in toposort(outputs, blockers=list(values)):
            reads, examples = list(node.inputs), [value(each) for each in node.inputs]
            if _reads_only_shape(node) and examples[0].dtype != object:
                reads[0] = node, "shape"
                values[reads[0]] = np.broadcast_to(False, examples[0].shape)
            function = _function(node, examples, [each in varying for each in reads])
            with np.errstate(all="ignore"):
                results = function(*examples)
            several = len(node.outputs) > 1
            values.update(zip(node.outputs, results if several else [results], strict=True))
            if varying.intersection(reads):
                varying.update(node.outputs)
                steps.append(_Step(function, reads, node if several else node.outputs[0]))
                for at, output in enumerate(node.outputs if several else ()):
                    steps.append(_Step(itemgetter(at), [node], output))
        self.example = [dense(value(each))[..., 0] for each in outputs]
        self.outputs = Packing(each.shape for each in self.example)
        width = max([self.inputs.size, 1, *(values[each].size for each in varying)])
        self._at_once = _points_at_once(width)
        return steps, {each: values[each] for each in values.keys() - varying}, outputs

    def __call__(self, *parts: Floats) -> Floats:
        """Return the outputs (m, size), for inputs (m, size) that may come in several parts."""
        count = len(parts[0])
        results = np.empty((count, self.outputs.size), order="F" if self._at_once > 1 else "C")

        def fill(rows: slice) -> None:
            points, values = rows.stop - rows.start, list(self._fixed)
            packed = np.empty((self.inputs.size, points))
            np.concatenate([part[rows].T for part in parts], out=packed)
            for at, place in enumerate(self.inputs.slices):
                values[at] = packed[place].reshape(*self.inputs.shapes[at], points)
            for at, kind in self._integers:
                values[at] = values[at].astype(kind)
            with np.errstate(all="ignore"):
                for function, reads, writes, finished in self._steps:
                    values[writes] = function(*[values[at] for at in reads])
                    for at in finished:
                        values[at] = None
            for at, place in zip(self._results, self.outputs.slices, strict=True):
                result = dense(values[at])
                results[rows, place] = result.reshape(-1, result.shape[-1]).T

        if count:
            in_threads(fill, blocks(count, budget=self._at_once))
        return results

    def unpacked(self, *parts: Floats) -> list[Array]:
        """Return each output in its own shape and dtype, with a first axis over the rows."""
        outputs = zip(self.outputs.split(self(*parts)), self.example, strict=True)
        return [each.astype(example.dtype, copy=False) for each, example in outputs]


def _points_at_once(width: int) -> int:
    """Return how many points to take together, if the largest array has this many entries each.

    Arrays of a megabyte stay in the cache. NumPy's inner loops run over the points, so 32 of them
    are worth larger arrays, and under 8 are slower than one, for which the loops run over entries.
    """
    return 1 if width > 2**16 else max(2**17 // width, min(2**19 // width, 32))


def evaluate(outputs: Sequence[Any], data: Mapping[Any, Any]) -> list[Array]:
    """Return the outputs of a graph, for one value of each input."""
    return Batched({}, outputs, data).example


def _is_wrapper(node: Any) -> bool:
    """Say whether a node is itself a graph, or a loop over no axes."""
    idle = isinstance(node.op, Blockwise) and not node.op.batch_ndim(node)
    return idle or isinstance(node.op, OpFromGraph)


@node_rewriter([OpFromGraph, Blockwise])
def _unwrap(_: Any, node: Any) -> Any:
    if isinstance(node.op, OpFromGraph):
        return inline_ofg_node(node)
    return node.op.core_op(*node.inputs, return_list=True) if _is_wrapper(node) else None


def inlined(outputs: Sequence[Any]) -> list[Any]:
    """Return a graph in which each operation that is itself a graph is written out."""
    if any(map(_is_wrapper, toposort(outputs))):
        rewrite = EquilibriumGraphRewriter([_unwrap], max_use_ratio=100)
        outputs = rewrite_graph(outputs, include=(), custom_rewrite=rewrite, clone=True)
    return list(outputs)


def _reads_only_shape(node: Any) -> bool:
    """Say whether the node needs no more than the shape of its first input."""
    return isinstance(getattr(node.op, "scalar_op", node.op), Shape | Shape_i | Second)


def _function(node: Any, examples: list[Array], varies: list[bool]) -> Callable[..., Any]:
    """Return a function of a node's inputs at many points: NumPy's, or else a loop over them."""
    function = None if reads_ragged(node, examples) else in_numpy(node.op, node, examples, varies)
    return function or PointByPoint(node, examples, varies)
