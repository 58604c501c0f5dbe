"""What a graph does to its variables. This sees kinks and steps that no probe happens to cross."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

from pytensor import scalar
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Join, MakeVector
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import BaseSubtensor

# The inputs in which each operation may be a polynomial. Probing finds the degree.
_ALL = slice(None)
_ARITHMETIC = {
    **dict.fromkeys((scalar.Add, scalar.Sub, scalar.Mul, scalar.Neg, scalar.Sqr), _ALL),
    **dict.fromkeys((scalar.Identity, scalar.Second, scalar.Cast), _ALL),
    scalar.TrueDiv: slice(1),
    scalar.Pow: slice(1),
    scalar.Switch: slice(1, None),
}
_STEPS = (scalar.Floor, scalar.Ceil, scalar.Trunc, scalar.Sign, scalar.RoundHalfToEven)
_KEEP_APART = (
    *(scalar.Add, scalar.Sub, scalar.Switch, scalar.LogicalComparison, scalar.BinaryBitOp),
    *(Join, MakeVector, BaseSubtensor),
)


def operation(node: Any) -> Any:
    """Return the scalar operation of an elementwise node, and None for any other."""
    return node.op.scalar_op if isinstance(node.op, Elemwise) else None


def _walk(outputs: Sequence[Any], names: Mapping[Any, str]) -> Iterator[tuple[Any, list[set[str]]]]:
    """Yield each node that reads a named variable, and the names behind each of its inputs."""
    behind = {variable: {name} for variable, name in names.items()}
    for node in toposort(outputs, blockers=names):
        inputs = [behind.get(each, set()) for each in node.inputs]
        if isinstance(node.op, CheckAndRaise):
            inputs = inputs[:1]
        elif isinstance(operation(node), scalar.Second):
            inputs[0] = set()
        if any(inputs) and not isinstance(node.op, Shape | Shape_i):
            behind |= dict.fromkeys(set(node.outputs) - set(names), set().union(*inputs))
            yield node, inputs


def _needed(outputs: Sequence[Any], names: Mapping[Any, str]) -> list[tuple[Any, list[set[str]]]]:
    """Return the nodes of `_walk`, less those that only feed PyMC's checks of parameters."""
    needed, nodes = set(outputs), []
    for node, inputs in reversed(list(_walk(outputs, names))):
        if needed.intersection(node.outputs):
            needed.update(each for each, read in zip(node.inputs, inputs, strict=False) if read)
            nodes.append((node, inputs))
    return nodes


def nonlinear(outputs: Sequence[Any], names: Mapping[Any, str]) -> set[str]:
    """Return the variables that reach the outputs through a function such as exp, abs or ``>``."""
    found: set[str] = set()
    for node, inputs in _needed(outputs, names):
        if (applied := operation(node)) is not None:
            others = list(inputs)
            del others[_ARITHMETIC.get(type(applied), slice(0))]
            found.update(*others)
    return found


def products(outputs: Sequence[Any], names: Mapping[Any, str]) -> list[tuple[set[str], set[str]]]:
    """Return the variables behind each two operands that meet in anything but a sum or a choice.

    That is a product, a quotient, a power or a solve, among others.
    """
    found = []
    for node, inputs in _needed(outputs, names):
        if not isinstance(operation(node) or node.op, _KEEP_APART):
            pairs = combinations(filter(None, inputs), 2)
            found += [pair for pair in pairs if pair not in found]
    return found


def has_steps(output: Any, names: Mapping[Any, str]) -> bool:
    """Say whether an output may jump as the named variables change."""
    return any(
        isinstance(operation(node), _STEPS) or "float" not in getattr(node.outputs[0], "dtype", "")
        for node, _ in _needed([output], names)
    )
