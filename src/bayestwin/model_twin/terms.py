"""A user's log density as the finest terms that it allows, in a form that is quick to evaluate.

The twin finds which variables are independent from the terms that each one changes.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor import scalar
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Constant, clone_replace, node_rewriter
from pytensor.graph.rewriting.basic import out2in
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import MakeVector, ScalarFromTensor
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import All, Sum
from pytensor.tensor.shape import SpecifyShape

from bayestwin.inference.batched import evaluate
from bayestwin.inference.graphs import Graphs, Terms
from bayestwin.inference.isolation import isolated
from bayestwin.model_twin.dependence import operation
from bayestwin.model_twin.model_copy import copied_arrays


class FineGraphs(Graphs):
    """The graphs of a model whose data are constants.

    ``start`` has its transformed values. ``density`` has terms to use in place of the model's.
    """

    def __init__(
        self, model: pm.Model, start: Sequence[Any], density: list[Any] | None = None
    ) -> None:
        super().__init__(model)
        self._start, self._density = dict(zip(self.values, start, strict=True)), density

    def _written_terms(self) -> Terms:
        written = super()._written_terms()
        density, jacobian = (
            [piece for term in terms for piece in _summands(term)]
            for terms in (self._density or written.density, written.jacobian)
        )
        return Terms(density, jacobian)

    @cached_property
    @isolated()
    def terms(self) -> Terms:
        """The `stable_terms`, with their parameters checked entry by entry."""
        density, jacobian = self.stable_terms
        return Terms(_checked_by_entry(density, self._start), jacobian)

    def _stabilised(self, outputs: list[Any]) -> list[Any]:
        shortcuts = out2in(_drop_sure_bound, _take_one_branch, _use_distinct_counts)
        # A CustomDist's density brings arrays that the model's own copy does not hold.
        outputs = clone_replace(outputs, copied_arrays(outputs))
        return list(rewrite_graph(super()._stabilised(outputs), (), shortcuts))


def _summands(term: Any) -> list[Any]:
    """Return arrays whose entries add up to the term's, undoing any sum to a single number."""
    node = term.owner
    if node is None or not all(term.type.broadcastable):
        return [term]
    first, *others = node.inputs
    if isinstance(node.op, Sum | DimShuffle | SpecifyShape | TypeCastingOp):
        return _summands(first) if isinstance(first, pt.TensorVariable) else [term]
    kind = type(operation(node) or node.op)
    if kind not in (*_LINEAR, CheckParameterValue):
        return [term]
    parts = [_summands(each) for each in node.inputs[: _LINEAR.get(kind, 1)]]
    sums = [at for at, some in enumerate(parts) if not all(all(x.broadcastable) for x in some)]
    if not sums:
        return [term]
    if kind is CheckParameterValue:
        return [*parts[0], node.op(pt.zeros(()), *others)]
    if kind is scalar.Add:
        return [piece for some in parts for piece in some]
    if kind is scalar.Sub:
        return [*parts[0], *(-piece for piece in parts[1])]
    # Each piece of one sum is negated, multiplied or divided as the sum was.
    factors, at = [each.squeeze() for each in node.inputs], sums[0]
    return [node.op(*factors[:at], piece, *factors[at + 1 :]) for piece in parts[at]]


# The number of leading inputs in which each operation is linear, if not all.
_LINEAR = {
    scalar.Add: None,
    scalar.Sub: None,
    scalar.Neg: None,
    scalar.Mul: None,
    scalar.TrueDiv: 1,
}


def _conditions(check: Any) -> list[Any]:
    """Return the arrays of which a scalar check is the conjunction."""
    if check.owner and isinstance(check.owner.op, All | MakeVector | ScalarFromTensor):
        return [found for each in check.owner.inputs for found in _conditions(each)]
    return [check]


def _checked_by_entry(terms: list[Any], start: Mapping[Any, Any]) -> list[Any]:
    """Let a bad parameter rule out its own terms, where PyMC rules out all of a variable's."""
    nodes = list(toposort(terms))
    checks = {
        node: [node.inputs[0], *(found for each in node.inputs[1:] for found in _conditions(each))]
        for node in nodes
        if isinstance(node.op, CheckParameterValue)
    }
    shapes = {each: each.type.shape for arrays in checks.values() for each in arrays}
    unknown = [each for each, shape in shapes.items() if None in shape]
    shapes.update(zip(unknown, map(np.shape, evaluate(unknown, start)), strict=True))
    new: dict[Any, Any] = {}
    for node in nodes:
        if node in checks:
            term, *conditions = checks[node]
            checked = new.get(term, term)
            for condition in conditions:
                axes = _own_axes(condition, shapes[condition], shapes[term])
                holds = pt.all(new.get(condition, condition), axis=axes)
                checked = pt.switch(holds, checked, pt.constant(-np.inf, dtype=checked.dtype))
            new[node.outputs[0]] = term.type.filter_variable(checked)
        elif any(each in new for each in node.inputs):
            rebuilt = node.clone_with_new_inputs([new.get(each, each) for each in node.inputs])
            new.update(zip(node.outputs, rebuilt.outputs, strict=True))
    return [new.get(term, term) for term in terms]


def _own_axes(condition: Any, shape: tuple[int, ...], term: tuple[int, ...]) -> tuple[int, ...]:
    """Return the last axes of a condition, such as a simplex's, that its term does not have."""
    lengths = [1 if flat else n for n, flat in zip(shape, condition.broadcastable, strict=True)]
    kept = min(len(shape), len(term))
    while any(a not in (1, b) for a, b in zip(lengths[:kept][::-1], term[::-1], strict=False)):
        kept -= 1
    return tuple(range(kept, len(shape)))


@node_rewriter([pt.le])
def _drop_sure_bound(_: Any, node: Any) -> Any:
    """Replace ``sigmoid(x) <= 1``, for which alone the sigmoid is often computed, by True."""
    value, bound = node.inputs
    is_sigmoid = value.owner and value.owner.op == pt.sigmoid
    if is_sigmoid and isinstance(bound, Constant) and (bound.data >= 1).all():
        return [pt.ones_like(node.outputs[0])]
    return None


@node_rewriter([pt.switch])
def _take_one_branch(_: Any, node: Any) -> Any:
    """Write ``switch(y, f(-x), f(x))`` as ``f(sign * x)``, which halves a Bernoulli's work."""
    condition, first, second = node.inputs
    functions = []
    while first.owner and second.owner and first.owner.op == second.owner.op:
        if not operation(first.owner) or len(first.owner.inputs) > 1:
            return None
        functions.append(first.owner.op)
        (first,), (second,) = first.owner.inputs, second.owner.inputs
    for sign, negated, plain in ((1.0, first, second), (-1.0, second, first)):
        is_negative = negated.owner and negated.owner.op == pt.neg
        if isinstance(condition, Constant) and is_negative and negated.owner.inputs[0] is plain:
            result = np.where(condition.data, -sign, sign).astype(plain.dtype) * plain
            for function in reversed(functions):
                result = function(result)
            return [result]
    return None


@node_rewriter([pt.gammaln])
def _use_distinct_counts(_: Any, node: Any) -> Any:
    """Compute ``gammaln(counts + alpha)`` once for each distinct count."""
    total = node.inputs[0].owner
    if total is None or total.op != pt.add:
        return None
    arrays = [each for each in total.inputs if not all(each.broadcastable)]
    if len(arrays) != 1 or not isinstance(arrays[0], Constant):
        return None
    distinct, places = np.unique(arrays[0].data, return_inverse=True)
    if 2 * distinct.size > places.size:
        return None
    shifts = [each.squeeze() for each in total.inputs if each is not arrays[0]]
    return [pt.gammaln(pt.add(distinct, *shifts))[places]]
