"""A specification and rows become a Bambi model, and that model's design in plain data."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from typing import Any

import bambi
import formulae
import numpy as np
import pandas as pd
from formulae.terms import Call
from formulae.terms.call_resolver import LazyOperator, LazyValue, LazyVariable

from bayestwin.description import Description
from bayestwin.errors import InputError, Message, Option, listing, quote, unknown
from bayestwin.formulas.design import FUNCTIONS, Expression, Factor, FormulaDesign, Term
from bayestwin.formulas.frames import require_support, typed
from bayestwin.formulas.specification import BINOMIAL, LABELLED, Specification
from bayestwin.formulas.syntax import FACTORS
from bayestwin.inference.isolation import isolated
from bayestwin.tables.labels import plain


@dataclass(frozen=True, kw_only=True, eq=False)
class Built:
    """A ``bambi.Model`` that is ready to sample, and what is known of it before that."""

    model: Any
    design: FormulaDesign
    description: Description
    notes: list[str]


def build(spec: Specification, frame: pd.DataFrame) -> Built:
    """Build the model on complete rows, which must have every column of the formula."""
    readings, frame = frame.attrs.get("readings"), typed(frame, spec)
    with _bambi_at_work():
        model = bambi.Model(
            spec.formula.text,
            frame.reset_index(drop=True),
            family=spec.family,
            link=spec.link,
            priors=_priors_of_curves(spec, frame) | spec.priors,
            noncentered=spec.noncentered,
            extra_namespace=FUNCTIONS,
        )
    terms, response = model.parameters[model.family.likelihood.parent].terms, model.response_term
    known = [*terms, *model.marginal_parameters, "common", "group_specific"]
    for name in spec.priors:
        if name not in known:
            raise unknown("term in the prior:", name, known)
    if response.categorical and spec.formula.wrapper:
        raise InputError(f"the outcome {quote(response.name)} holds labels; give the plain column")
    _give_free_names(model, terms.values())
    outcomes = np.reshape(response.data, (len(frame), -1))[:, 0]
    require_support(outcomes, response.name, spec.family)

    left = response.term.components[0]
    design = FormulaDesign(
        formula=spec.formula.text,
        family=spec.family,
        link=spec.link,
        response=response.name,
        classes=_classes(response, frame, spec),
        trials=_expression(_argument(left.call, 1)) if spec.family in BINOMIAL else None,
        terms=tuple(_term(term, frame) for term in terms.values()),
        levels={
            name: tuple(frame[name].cat.categories) for name in frame.select_dtypes("category")
        },
        readings=None if readings is None else dict(readings),
        missing=spec.missing,
    )
    with _bambi_at_work(), isolated():
        model.build()
    description, notes = _description(model, design, spec), _notes(design, outcomes)
    return Built(model=model, design=design, description=description, notes=notes)


@contextmanager
def _bambi_at_work() -> Iterator[None]:
    """Turn Bambi's refusals into ours, and keep what it prints out of the results."""
    with warnings.catch_warnings(), redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "The intercept is omitted|Unused name")
        try:
            yield
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            raise InputError(f"Bambi cannot build this model: {error}") from error


def _priors_of_curves(spec: Specification, frame: pd.DataFrame) -> dict[str, Any]:
    """Return Bambi's default for one column of a logistic regression, for each column of a curve.

    Bambi 0.21 means to do this itself, and raises an error.
    """
    logistic = spec.family in ("bernoulli", "binomial") and spec.link in ("logit", "probit")
    if not (logistic and spec.formula.has_curves) or "common" in spec.priors:
        return {}
    common = formulae.design_matrices(spec.formula.text, frame, extra_namespace=FUNCTIONS).common
    return {
        name: bambi.Prior("Normal", mu=0, sigma=np.squeeze(1 / term.data.std(axis=0)))
        for name, term in common.terms.items()
        if term.kind == "numeric" and term.data.ndim == 2
    }


def _give_free_names(model: Any, terms: Any) -> None:
    """Rename what has the name of one of Bambi's own variables, or a slash, which netCDF bars."""
    taken = (*model.family.likelihood.params, "chain", "draw")
    for term in (*terms, model.response_term):
        if term.name in taken or "/" in term.name:
            term.alias = term.name.replace("/", "÷") + "_" * (term.name in taken)


def _classes(response: Any, frame: pd.DataFrame, spec: Specification) -> tuple[Any, ...]:
    if spec.family not in LABELLED:
        return ()
    if spec.family != "bernoulli":
        return tuple(frame[spec.formula.response].cat.categories)
    if not response.categorical:
        return (0, 1)
    levels = frame[spec.formula.response].cat.categories.tolist()
    event = levels[0] if spec.formula.event is None else spec.formula.event
    others = [level for level in levels if level != event]
    return (others[0] if len(others) == 1 else f"not {event}", event)


def _argument(call: Any, position: int) -> Any:
    if len(call.args) <= position:
        raise InputError(f"in {quote(str(call))}, give the columns without naming the arguments")
    return call.args[position]


def _expression(node: Any) -> Any:
    """Return a call that Bambi has evaluated, with what it learnt from the rows as constants."""
    if isinstance(node, LazyValue):
        return node.value
    if isinstance(node, LazyVariable):
        return Expression("column", (node.name,))
    if isinstance(node, LazyOperator):
        return Expression(node.op.__name__, tuple(map(_expression, node.args)))
    name, x = node.callee.removeprefix("np."), _expression(_argument(node, 0))
    if name in ("I", "offset", *FACTORS):
        return x
    match name, vars(node.stateful_transform) if node.stateful_transform else {}:
        case "center", {"mean": mean}:
            return Expression("sub", (x, mean))
        case "scale" | "standardize", {"mean": mean, "std": sd}:
            return Expression("truediv", (Expression("sub", (x, mean)), sd))
        case "poly", {"raw": True, "degree": degree}:
            return Expression("powers", (x, degree))
        case "poly", {"alpha": centres, "norms2": norms}:
            ordered = (np.array([each[k] for k in sorted(each)]) for each in (centres, norms))
            return Expression("orthonormal_polynomials", (x, *ordered))
        case "bs", {"_knots": knots, "_degree": degree, "_intercept": intercept}:
            return Expression("spline_basis", (x, knots, degree, int(not intercept)))
    if name not in FUNCTIONS or len(node.args) > 1 or node.kwargs:
        raise InputError(f"{quote(str(node))} cannot stand there in a formula")
    return Expression(name, (x,))


def _factors(term: Any, *, coded: bool = True) -> tuple[Factor, ...]:
    factors = []
    for part in getattr(term, "components", ()):
        called = isinstance(part, Call)
        values = _expression(part.call) if called else Expression("column", (part.name,))
        if part.kind != "categoric":
            factors.append(Factor(part.name, values))
            continue
        coding = part.contrast_matrix.matrix.astype(float) if coded else None
        factors.append(Factor(part.name, values, tuple(map(plain, part.levels)), coding))
    return tuple(factors)


def _term(theirs: Any, frame: pd.DataFrame) -> Term:
    """Return a Bambi term as plain data, having checked that it gives Bambi's design matrix."""
    parameter = None if theirs.kind == "offset" else theirs.alias or theirs.name
    if hasattr(theirs, "grouper"):
        term = Term(
            parameter, _factors(theirs.term.expr), _factors(theirs.term.factor, coded=False)
        )
        expected, members = theirs.predictor, theirs.group_index
        term = replace(term, sizes=np.bincount(members, minlength=len(theirs.groups)))
        if not np.ptp(members):
            raise InputError(f"{quote(term.grouping)} has only one group; take out its term")
    else:
        term, expected, members = Term(parameter, _factors(theirs.term)), theirs.data, 0
    ours, expected = term.matrix(frame), np.reshape(expected, (len(frame), -1)).astype(float)
    same = ours.shape == expected.shape and np.allclose(ours, expected)
    if not same or (term.members(frame) != members).any():
        raise InputError(
            f"Bambi does not code the term {quote(theirs.name)} as it labels it; write it out "
            "with + and :, or make it a column of the file"
        )
    return term


def _description(model: Any, design: FormulaDesign, spec: Specification) -> Description:
    parent = model.family.likelihood.parent
    owners = [*model.parameters[parent].terms.values(), *model.marginal_parameters.values()]
    priors = [
        f"{each.name} ~ {each.prior}" for each in owners if isinstance(each.prior, bambi.Prior)
    ]
    kind = "Mixed model" if any(term.groups for term in design.terms) else "Regression"
    given = f", except those given for {listing(spec.priors)}" if spec.priors else ""
    return Description(
        f"{kind} ({design.family}, {design.link} link): {design.formula}",
        [design.formula, *(" ".join(line.split()) for line in priors)],
        [
            f"The priors are Bambi's defaults{given}. That of an intercept applies where the "
            "predictors are at their means."
        ],
    )


def _notes(design: FormulaDesign, outcomes: Any) -> list[str]:
    notes, name = [], quote(design.response)
    if design.family == "bernoulli":
        notes.append(f"The model is of the chance that {name} is {quote(design.classes[1])}.")
    if design.family == "gaussian" and np.isin(outcomes, (0, 1)).all():
        remedy = Option("family", "bernoulli")
        notes.append(Message(f"{name} is always 0 or 1, which may call for ", remedy, "."))
    if design.link != "identity":
        notes.append(f"Coefficients and effects are on the scale of the {design.link} link.")
    factors = (factor for term in design.terms for factor in term.factors)
    bases = {
        f"{quote(factor.levels[at])} for {factor.name}": None
        for factor in factors
        if factor.coding is not None
        for at in np.flatnonzero(~factor.coding.any(axis=1))
    }
    if bases:
        notes.append(f"Levels are compared with {', '.join(bases)}.")
    groupings = [term.grouping for term in design.terms if term.groups]
    if len(set(groupings)) < len(groupings):
        notes.append("A group's intercept and slopes have independent priors, with no correlation.")
    return notes
