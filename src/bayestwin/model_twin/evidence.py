"""Whether a model's density is known to integrate to 1, without which it has no evidence."""

import warnings
from typing import Any

import pymc as pm
from pymc.distributions.censored import CensoredRV
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.distribution import DiracDeltaRV
from pymc.distributions.mixture import _HurdleRV
from pymc.distributions.multivariate import CARRV, ICARRV, _LKJCholeskyCovRV
from pymc.distributions.transforms import _default_transform
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.basic import equal_computations
from pytensor.tensor.random.op import RNGConsumerOp

from bayestwin.errors import listing
from bayestwin.inference.ancestry import ancestry, is_users_code

_IMPROPER = (FlatRV, HalfFlatRV, ICARRV)
# PyMC leaves a constant out of these densities, or scales them.
_UNNORMALISED = (*_IMPROPER, CARRV, MinibatchRandomVariable)
_POINT_MASSES = (CensoredRV, _HurdleRV, DiracDeltaRV)


def _distributions(model: pm.Model, rv: Any) -> list[Any]:
    """Return a variable's distribution and those within it, such as a mixture's components."""
    kinds = RNGConsumerOp | MinibatchRandomVariable
    behind = ancestry([rv], set(model.basic_RVs) - {rv})
    return [each for each in behind if each.owner and isinstance(each.owner.op, kinds)]


def _family(distribution: Any) -> Any:
    """Return a distribution's operation, which ``pymc.dims`` wraps in another."""
    return getattr(distribution.owner.op, "core_op", distribution.owner.op)


def improper(model: pm.Model) -> list[str]:
    """Return the free variables whose priors have no integral."""
    return [
        rv.name
        for rv in model.free_RVs
        if any(isinstance(_family(each), _IMPROPER) for each in _distributions(model, rv))
    ]


def _usual_transform(distribution: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # the model's author has had them
        return _default_transform(_family(distribution), distribution)


def _is_normalised(distribution: Any, *, free: bool) -> bool:
    op = _family(distribution)
    if isinstance(op, _LKJCholeskyCovRV):  # it takes only the positive part of its sd_dist
        sds = _usual_transform(distribution.owner.inputs[-1])
        return getattr(sds, "name", None) == "log"
    return not (
        is_users_code(op) or isinstance(op, _UNNORMALISED + (_POINT_MASSES if free else ()))
    )


def _reaches_whole_support(model: pm.Model, rv: Any) -> bool:
    """Say whether a free variable's transform is known to leave out none of its prior."""
    if (transform := model.rvs_to_transforms[rv]) is None:
        return True
    distribution = _distributions(model, rv)[0]
    usual = _usual_transform(distribution)
    if transform.name.replace("log_exp_m1", "log") != getattr(usual, "name", None):
        return False
    if transform.name != "interval" or hasattr(rv, "dims"):  # pymc.dims sets its own bounds
        return True
    value, parameters = model.rvs_to_values[rv], distribution.owner.inputs
    ours, theirs = ([each.backward(value, *parameters)] for each in (transform, usual))
    return bool(equal_computations(ours, theirs))


def reasons_for_no_evidence(model: pm.Model) -> list[str]:
    """Return a sentence for each reason why the density's integral is not the evidence."""
    flat, free = improper(model), model.free_RVs
    unknown = [
        rv.name
        for rv in model.basic_RVs
        if rv.name not in flat
        and not all(_is_normalised(each, free=rv in free) for each in _distributions(model, rv))
    ]
    cut = [
        rv.name
        for rv in free
        if rv.name not in flat + unknown and not _reaches_whole_support(model, rv)
    ]
    reasons = {
        "The prior of {} is improper": flat,
        "The density of {} is not known to integrate to 1": unknown,
        "The transform of {} may leave out part of the prior, as an ordering does": cut,
        "The potential {} has no known normalising constant": [x.name for x in model.potentials],
    }
    return [
        f"{reason.format(listing(names))}, so there is no evidence."
        for reason, names in reasons.items()
        if names
    ]
