"""A formula with its family, priors and options, checked as far as can be without a row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import bambi
import numpy as np
import pymc as pm
from bambi.defaults.families import BUILTIN_FAMILIES

from bayestwin.errors import InputError, Option, quote, unknown
from bayestwin.formulas.syntax import PROPORTIONS, Formula
from bayestwin.settings import check_choice

type Missing = Literal["raise", "drop"]

FAMILIES = [name for name in BUILTIN_FAMILIES if "multinomial" not in name]
ORDINAL = ("cumulative", "sratio")
LABELLED = ("bernoulli", "categorical", *ORDINAL)
BINOMIAL = ("binomial", "beta_binomial", "zero_inflated_binomial")
_OPTIONS: dict[str, Any] = {
    "missing": "raise",
    "levels": {},
    "tolerance": None,
    "noncentered": True,
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Specification:
    """What to fit.

    Attributes
    ----------
    priors
        Bambi's priors by term. The other terms get its defaults.
    levels
        For some columns, their labels in order.
    tolerance
        That of `bayestwin.twin`.
    """

    formula: Formula
    family: str
    link: str
    priors: dict[str, Any]
    missing: str
    levels: Mapping[str, list[Any]]
    tolerance: float | None
    noncentered: bool

    @classmethod
    def of(
        cls,
        formula: str,
        family: str = "gaussian",
        link: str | None = None,
        prior: Any = "auto",
        options: Mapping[str, Any] | None = None,
    ) -> Self:
        """Check the plain values of a description."""
        parsed = Formula.read(formula)
        if family not in FAMILIES:
            raise unknown("family", family, FAMILIES)
        _require_matching(parsed, family)
        return cls(
            formula=parsed,
            family=family,
            link=_link(family, link),
            priors=_priors(prior),
            **_options(options or {}, parsed),
        )

    @property
    def label_columns(self) -> list[str]:
        """The columns whose cells a reader must keep as labels."""
        classes = self.family in LABELLED[1:] and self.formula.wrapper is None
        return [*self.formula.groups, *self.levels, *[self.formula.response] * classes]


def _require_matching(formula: Formula, family: str) -> None:
    if formula.wrapper in PROPORTIONS and family not in BINOMIAL:
        raise InputError("successes out of trials need ", Option("family", "binomial"))
    if family in LABELLED and formula.wrapper and (family, formula.wrapper) != ("bernoulli", "I"):
        raise InputError(f"the family {family!r} takes a plain column as its outcome")
    if formula.wrapper not in PROPORTIONS and family in BINOMIAL:
        raise InputError(
            f"the family {family!r} needs the outcome as p(successes, trials); for yes or no in "
            "each row, use ",
            Option("family", "bernoulli"),
        )


def _link(family: str, link: str | None) -> str:
    entry = BUILTIN_FAMILIES[family]
    parent = entry["likelihood"]["parent"]
    if link is not None and link not in (links := entry["family"].SUPPORTED_LINKS[parent]):
        raise unknown(f"link of {family}:", link, links)
    return link or entry["link"][parent]


def _options(given: Mapping[str, Any], formula: Formula) -> dict[str, Any]:
    for name in given:
        if name not in _OPTIONS:
            raise unknown("option of formula:", name, _OPTIONS)
    options: dict[str, Any] = {**_OPTIONS, **given}
    check_choice("missing", options["missing"], Missing)
    if not isinstance(options["noncentered"], bool):
        raise InputError(Option("noncentered"), " must be true or false")
    if (tolerance := options["tolerance"]) is not None and not (
        isinstance(tolerance, float) and 0 < tolerance < 1
    ):
        raise InputError(Option("tolerance"), " is in posterior sds, between 0 and 1")
    levels = options["levels"]
    if not isinstance(levels, dict) or not all(isinstance(each, list) for each in levels.values()):
        example = Option("levels", {formula.response: ["low", "high"]})
        raise InputError("levels lists each column's labels in order, as in ", example)
    for name in levels:
        if name not in formula.columns:
            raise unknown("column of the formula:", name, formula.columns)
    return options


def _priors(given: Any) -> dict[str, Any]:
    """Return Bambi's priors. What is given for a term that varies is the prior of its sd."""
    if given == "auto":
        return {}
    if not isinstance(given, dict) or not all(
        isinstance(each, dict) and "distribution" in each for each in given.values()
    ):
        raise InputError(
            'the prior of a formula is a table by term, like {dose = {distribution = "Normal", '
            "mu = 0, sigma = 1}}"
        )
    priors = {}
    for term, values in given.items():
        prior = _prior(term, **values)
        varies = "|" in term or term == "group_specific"
        priors[term] = bambi.Prior("Normal", mu=0, sigma=prior) if varies else prior
    return priors


def _prior(term: str, /, distribution: Any, **arguments: Any) -> Any:
    if distribution not in (known := pm.distributions.continuous.__all__):
        raise unknown("distribution", distribution, known)
    for name, value in arguments.items():
        if not all(type(each) in (int, float) for each in np.array(value, dtype=object).flat):
            raise InputError(f"in the prior of {quote(term)}, {name} must be numbers")
    return bambi.Prior(distribution, **arguments)
