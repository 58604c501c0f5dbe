"""Transforms that the twin uses in place of PyMC's, where those hide a posterior's mode."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCovPacked, Interval
from pymc.logprob.transforms import CircularTransform, Transform

from bayestwin.inference.batched import evaluate
from bayestwin.model_twin.model_copy import frozen


class SdsAndCorrelations(Transform):
    """A packed Cholesky factor as log sds and the inverse tanhs of partial correlations.

    PyMC leaves the entries off the diagonal as they are, which makes a funnel as an sd falls to 0.
    """

    name = "cholesky-cov-packed"
    ndim_supp = 1

    def __init__(self, size: int) -> None:
        rows, columns = np.tril_indices(size)
        self._off, self._rows, self._left = rows != columns, rows, rows - columns
        self._same = 1.0 * (rows[:, None] == rows)
        self._earlier = self._same * (columns[:, None] > columns)

    def forward(self, value: Any, *_: Any) -> Any:  # noqa: D102
        later = value**2 @ self._earlier + ~self._off
        return pt.where(
            self._off, pt.arcsinh(value / pt.sqrt(later)), pt.log(value**2 @ self._same) / 2
        )

    def _log_sechs(self, value: Any) -> Any:
        return self._off * (np.log(2) - value - pt.softplus(-2 * value))

    def backward(self, value: Any, *_: Any) -> Any:  # noqa: D102
        logs = (value * ~self._off) @ self._same + self._log_sechs(value) @ self._earlier.T
        return pt.exp(logs) * pt.where(self._off, pt.tanh(value), 1.0)

    def log_jac_det(self, value: Any, *_: Any) -> Any:  # noqa: D102
        return pt.sum(
            (self._rows + 1) * ~self._off * value + self._left * self._log_sechs(value), -1
        )


def _replacement(transform: Any) -> Any:
    """Return the twin's own transform, or None if PyMC's will do."""
    if isinstance(transform, CircularTransform):  # an angle that winds without end has no integral
        return Interval(-np.pi, np.pi)
    if isinstance(transform, CholeskyCovPacked):
        return SdsAndCorrelations(len(evaluate([transform.diag_idxs], {})[0]))
    return None


def retransformed(model: pm.Model) -> pm.Model:
    """Return the model, or a copy of it with the twin's own transforms."""
    others = {rv.name: _replacement(each) for rv, each in model.rvs_to_transforms.items()}
    if any(others.values()):
        model = frozen(model)
        model.rvs_to_transforms.update({model[name]: each for name, each in others.items() if each})
    return model
