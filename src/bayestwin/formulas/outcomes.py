"""The distribution of one new outcome at each posterior draw, from Bambi's own family."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from bambi.backend import PyMCModel
from bambi.defaults import get_builtin_family
from bambi.families.family import get_response_dist
from pymc.distributions.moments import mean

from bayestwin._support.typing import Floats
from bayestwin.formulas.design import FormulaDesign
from bayestwin.inference.isolation import isolated

_COPIES = 5  # simulated outcomes for each draw


class Outcomes:
    """Functions of a row's linear predictor, which has a row for each of the ``draws``.

    Bambi's family is handed the draws as if they were the rows of a model.
    """

    def __init__(self, design: FormulaDesign, draws: Mapping[str, Floats], size: int) -> None:
        family, wide = get_builtin_family(design.family), design.family == "categorical"
        with isolated():
            self._linear = pytensor.shared(np.zeros((size, design.n_logits)))
            self._observed = pytensor.shared(np.ones((size, 2), int))  # successes and trials

            linear = self._linear if wide else self._linear[:, 0]
            given: dict[str, Any] = {n: pt.as_tensor(draws[n]) for n in family.auxiliary_parameters}
            if hasattr(family, "transform_backend_eta"):
                linear = family.transform_backend_eta(linear, given | {"observed": np.ones(size)})
            given[family.likelihood.parent] = PyMCModel.INVLINKS[design.link](linear)
            given["observed"] = self._observed
            if hasattr(family, "transform_backend_kwargs"):
                given = family.transform_backend_kwargs(given)
            del given["observed"]

            if design.classes:
                p = given["p"]
                outputs = [pt.stack([1 - p, p], axis=1) if p.ndim == 1 else p]
            else:
                outputs = [get_response_dist(family).dist(**given, shape=(_COPIES, size))]
                with suppress(NotImplementedError):  # PyMC has no mean for a hurdle
                    outputs.append(mean(get_response_dist(family).dist(**given, shape=size)))
            self._function = pm.compile([], outputs, mode="FAST_COMPILE")
        self.has_mean = len(outputs) > 1
        self._generators = [*pm.pytensorf.collect_default_updates(outputs)]

    def __call__(self, linear: Floats, trials: float) -> list[Floats]:
        """Return the classes' probabilities; or else simulated outcomes, and then any means.

        Every row is simulated from the same seed, so its answer does not depend on the others.
        """
        self._linear.set_value(linear)
        self._observed.set_value(np.full((len(linear), 2), int(trials)))
        for at, generator in enumerate(self._generators):
            generator.set_value(np.random.default_rng(at), borrow=True)
        with np.errstate(over="ignore"):
            return self._function()
