"""Everything that a graph is made of, down through loops and other graphs within it."""

import pickle
from collections.abc import Collection, Iterable
from hashlib import blake2b
from typing import Any

from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.simulator import SimulatorRV
from pytensor.compile import SharedVariable
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph import Constant
from pytensor.graph.traversal import ancestors


def ancestry(outputs: Iterable[Any], blockers: Collection[Any] = ()) -> list[Any]:
    """Return the outputs and all the variables behind them, short of the blockers."""
    found = [each for each in ancestors(outputs, blockers) if each not in blockers]
    operations = {id(each.owner.op): each.owner.op for each in found if each.owner}
    for op in operations.values():
        found += ancestry(getattr(getattr(op, "core_op", op), "inner_outputs", ()))
    return found


def arrays(variables: Iterable[Any]) -> dict[Any, Any]:
    """Return the dense or sparse array of each constant and shared variable, without copying."""
    return {
        each: each.data if isinstance(each, Constant) else each.get_value(borrow=True)
        for each in variables
        if isinstance(each, Constant | SharedVariable) and hasattr(each.type, "dtype")
    }


def digest(variables: Iterable[Any]) -> bytes:
    """Return a hash of the `arrays`, which their owner may have changed in place."""
    return blake2b(pickle.dumps(list(arrays(variables).values()))).digest()


def is_users_code(op: Any) -> bool:
    """Say whether an operation, or its density, is a function from outside PyMC and PyTensor."""
    op = getattr(op, "scalar_op", getattr(op, "core_op", op))
    if isinstance(op, CustomSymbolicDistRV):
        return not op.inline_logprob
    library = type(op).__module__.partition(".")[0] in ("pymc", "pytensor")
    return not library or isinstance(op, CustomDistRV | SimulatorRV | FromFunctionOp)
