"""A formula's twin with its design: what is reported, saved, and asked for predictions."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from bayestwin._support.typing import Label
from bayestwin.description import Description
from bayestwin.errors import InputError, listing
from bayestwin.formulas.design import Expression, Factor, FormulaDesign, Term
from bayestwin.formulas.prediction import DRAWS, Predictor
from bayestwin.interface.pair import TwinPair
from bayestwin.layout import Layout, Parameter
from bayestwin.model_twin.base import BaseTwin
from bayestwin.model_twin.saved import SavedTwin, TwinState


@dataclass(frozen=True, kw_only=True, eq=False)
class FormulaState:
    """What a file keeps of a `FormulaFit`."""

    twin: TwinState
    design: FormulaDesign
    description: Description

    def __post_init__(self) -> None:
        sizes = {each.name: each.size for each in self.twin.parameters}
        logits = self.design.n_logits
        for term in self.design.terms:
            if term.parameter is not None and sizes[term.parameter] % (term.n_groups * logits):
                raise ValueError("the terms do not match the parameters")


class FormulaFit:
    """A model from ``bayestwin fit formula``, as `bayestwin.load` returns it.

    In a parameter's name ``/`` becomes ``÷``, and a name that Bambi uses, such as ``sigma``, gains
    a ``_``. Groups are read as labels.

    Attributes
    ----------
    twin
        Its posterior, with ``marginal``, ``contrast`` and ``sample``.
    design
        Its terms, as plain data.
    """

    saved_types = (*SavedTwin.saved_types, FormulaState, FormulaDesign, Term, Factor, Expression)

    def __init__(self, twin: Any, design: FormulaDesign, description: Description) -> None:
        self.twin, self.design, self._description = twin, design, description

    def __repr__(self) -> str:
        return f"<{self._description.title}>"

    @property
    def has_twin(self) -> bool:
        """Whether it can be summarised and saved. A comparison may have only a sampler's draws."""
        return isinstance(self.twin, BaseTwin)

    @classmethod
    def restored(cls, state: FormulaState) -> Self:
        """Return the model whose `saved_state` this is."""
        return cls(SavedTwin(state.twin), state.design, state.description)

    def saved_state(self) -> FormulaState:
        """Return what `bayestwin.save` writes."""
        twin = self.twin.saved_state()
        return FormulaState(twin=twin, design=self.design, description=self._description)

    def twin_pair(self) -> TwinPair:
        """Return the twin's pair, described in the formula's terms."""
        pair, own = self.twin.twin_pair(), self._description
        return replace(
            pair, describe=lambda: replace(own, details=[*own.details, *pair.describe().details])
        )

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate each parameter's joint mode, mean, sd and equal-tailed interval."""
        return self.twin.summary(level)

    def group_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate each group's departure from the population, on the scale of the link."""
        return _group_effects(self.design, self._layout, self.summary(level))

    def findings(self, estimates: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Return the ``"ratios"`` and the ``"groups"``, if there are any, from a `summary`."""
        tables = {
            "ratios": _ratios(self.design, self._layout, estimates),
            "groups": _group_effects(self.design, self._layout, estimates),
        }
        return {name: table for name, table in tables.items() if len(table)}

    def predictions(self, rows: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
        """Return what ``bayestwin predict`` writes for these rows.

        For classes, the columns are ``prediction`` and ``probability[class]``; for ``bernoulli``,
        the event's probability lies between ``mean_lower`` and ``mean_upper``. For other families,
        ``prediction`` is the expected outcome, which lies between ``mean_lower`` and ``mean_upper``
        (a hurdle has neither), and ``lower`` and ``upper`` bound a new outcome. A binomial model
        needs the column of trials.

        The answers come from 4,000 independent draws, so ``prediction`` is good to about 0.02
        posterior sds. A group that the fit did not see is drawn from the population of groups.
        Under a log or inverse link, or for a lognormal outcome, its ``prediction`` is then the
        median of the expected outcome, whose mean may be infinite.
        """
        if lacking := [name for name in self.design.columns if name not in rows]:
            raise InputError(f"the rows lack {listing(lacking)}, which the model was fitted on")
        return self._predictor(rows[self.design.columns], level)

    @property
    def feature_names_in_(self) -> list[str]:
        """The columns that a prediction reads."""
        return self.design.columns

    @property
    def readings_(self) -> dict[str, Any] | None:
        """How the fitted file's columns were read."""
        return self.design.readings

    def fitted_levels(self) -> dict[int, tuple[Label, ...]]:
        """Return the labels of each of `feature_names_in_` that holds some, by its position."""
        levels = self.design.levels
        return {at: levels[name] for at, name in enumerate(self.design.columns) if name in levels}

    @property
    def _layout(self) -> Layout:
        return self.twin.twin_pair().layout

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.design, self._layout.unflatten(self.twin.posterior.sample(DRAWS, 0)))


def _kind_of_ratio(family: str, link: str) -> str | None:
    """Return the name of the exponential of a coefficient, if that means anything."""
    if link in ("logit", "softmax"):
        return "Odds ratios"
    if link == "log":
        counts = family.endswith(("poisson", "negativebinomial"))
        return "Rate ratios" if counts else "Ratios of means"
    if link == "cloglog" and not family.endswith("negativebinomial"):
        return None if family in ("cumulative", "sratio") else "Hazard ratios"
    return "Ratios of medians" if family.endswith("lognormal") and link == "identity" else None


def _ratios(design: FormulaDesign, layout: Layout, estimates: pd.DataFrame) -> pd.DataFrame:
    """Return the exponentials of the common coefficients' means and intervals."""
    kind = _kind_of_ratio(design.family, design.link)
    common = (term for term in design.terms if term.factors and not term.groups)
    spans = [layout.slices[term.parameter] for term in common if kind and term.parameter]
    chosen = estimates.iloc[[at for span in spans for at in range(span.start, span.stop)]]
    with np.errstate(over="ignore"):
        table = np.exp(chosen[["mean", "lower", "upper"]]).rename(columns={"mean": "ratio"})
    caption = "Each is the exponential of a coefficient's mean and interval."
    if design.family == "bernoulli":
        caption = f"For {design.response} being {design.classes[1]}. {caption}"
    elif design.family == "categorical":
        caption = f"For each class against {design.classes[0]}. {caption}"
    elif design.classes:
        caption = f"For a higher {design.response}. {caption}"
    if any(term.groups for term in design.terms):
        caption += " It compares rows of one group."
    table.attrs = {"title": kind, "caption": caption}
    return table.rename_axis("parameter")


def _effect_names(term: Term, parameter: Parameter) -> list[str]:
    """Return a name for each of one group's coefficients in a term."""
    _, *others = parameter.coords.values()
    return [f"{term.name}[{', '.join(cell)}]" if cell else term.name for cell in product(*others)]


def _group_effects(design: FormulaDesign, layout: Layout, estimates: pd.DataFrame) -> pd.DataFrame:
    """Return the table that `PoolsGroups` describes, without the groups that had no rows."""
    parameters = {each.name: each for each in layout.parameters}
    varying = [term for term in design.terms if term.groups]
    index, positions, sizes = [], [], []
    for term in varying:
        assert term.parameter is not None and term.sizes is not None  # noqa: PT018
        parameter = parameters[term.parameter]
        groups, names = next(iter(parameter.coords.values())), _effect_names(term, parameter)
        for (column, name), group in product(enumerate(names), np.flatnonzero(term.sizes)):
            index.append((term.grouping, name, groups[group]))
            positions.append(layout.slices[parameter.name].start + group * len(names) + column)
            sizes.append(term.sizes[group])
    table = estimates.iloc[positions][["mean", "sd", "lower", "upper"]]
    table = table.set_axis(pd.MultiIndex.from_tuples(index, names=["grouping", "term", "group"]))
    table.attrs = {"parameters": [term.parameter for term in varying]}
    return table.assign(unpooled=np.nan, rows=sizes)
