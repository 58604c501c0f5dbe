"""What a formula asks for, read with Bambi's own parser before Bambi evaluates any of it.

Bambi calls whatever function a formula names, and looks up in its own modules any name that is no
column. A description is data, so here a formula may call only the listed functions, and every
other name must be a column.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from formulae import model_description
from formulae.parser import Parser
from formulae.scanner import Scanner
from formulae.terms import Call
from formulae.terms.call_resolver import LazyCall, LazyOperator, LazyVariable

from bayestwin.errors import InputError, quote, unknown
from bayestwin.formulas.design import FUNCTIONS

FACTORS = ("C", "S", "T")
CODINGS = ("Treatment", "Sum")
PROPORTIONS = ("p", "prop", "proportion")
_TRANSFORMS = ("I", "center", "scale", "standardize", "poly", "bs", "offset")
_RESPONSES = (*PROPORTIONS, "censored", "weighted")
_HINTS = {
    "||": "write one bar, for a group's intercept and slopes are independent anyway",
    "^": "write a power as I(x ** 2)",
}
_GENERAL_HINT = "write it like 'y ~ x + (1|group)', with `backquotes` around an unusual name"


def _nodes(node: Any) -> Iterator[Any]:
    """Yield a parsed call and everything inside it."""
    yield node
    if isinstance(node, LazyCall | LazyOperator):
        for inner in (*node.args, *getattr(node, "kwargs", {}).values()):
            yield from _nodes(inner)


def _columns(part: Any) -> list[str]:
    """Return the columns that one part of a term reads."""
    if not isinstance(part, Call):
        return [str(part.name)]
    names = (node.name for node in _nodes(part.call) if isinstance(node, LazyVariable))
    coded = part.call.callee == "C"
    return [name for name in names if not (coded and name in CODINGS)]


def _callee(part: Any) -> str | None:
    return part.call.callee if isinstance(part, Call) else None


def _parts(*terms: Any) -> list[Any]:
    return [part for term in terms for part in getattr(term, "components", ())]


def _parsed(text: str) -> Any:
    try:
        (parser := Parser(Scanner(text).scan())).parse()
        if not parser.at_end():  # Bambi would drop the rest
            raise ValueError(f"{quote(parser.peek().lexeme)} is out of place")
        return model_description(text)
    except Exception as error:  # the parser has no one class for them
        hint = next((hint for sign, hint in _HINTS.items() if sign in text), _GENERAL_HINT)
        cause = "it ends too soon" if isinstance(error, IndexError) else str(error).rstrip(".")
        raise InputError(f"cannot read the formula {quote(text)} ({cause}); {hint}") from error


def _require_listed(part: Any, more: tuple[str, ...] = ()) -> None:
    """Refuse a call of anything but the listed functions, or those in ``more``."""
    known = (*FUNCTIONS, *_TRANSFORMS, *FACTORS, *CODINGS, *more)
    for node in _nodes(getattr(part, "call", None)):
        if isinstance(node, LazyCall) and node.callee.removeprefix("np.") not in FUNCTIONS:
            if node.callee == "cbind":
                raise InputError("write cbind(successes, failures) as p(successes, trials)")
            if node.callee in ("factor", "as.factor"):
                raise InputError(f"write {node.callee}(column) as C(column)")
            if node.callee not in known:
                raise unknown("function in the formula:", node.callee, known)


@dataclass(frozen=True, kw_only=True)
class Formula:
    """A formula that calls only the listed functions, and the columns that it names.

    Attributes
    ----------
    response
        The column that holds the outcome, or the first that the left side reads.
    wrapper
        The function that the left side calls, if any.
    event
        The level in ``response[level]``, if any.
    groups
        The columns that hold groups, and are never taken as quantities.
    factors
        The columns that are taken as labels anywhere, whatever they hold.
    crossings
        The columns of each term.
    has_curves
        Whether a common term is a polynomial or a spline.
    """

    text: str
    columns: tuple[str, ...]
    response: str
    wrapper: str | None
    event: Any
    groups: tuple[str, ...]
    factors: tuple[str, ...]
    crossings: tuple[tuple[str, ...], ...]
    has_curves: bool

    @classmethod
    def read(cls, text: str) -> Self:
        """Parse a formula, and refuse one that could do more than arithmetic on columns."""
        model = _parsed(text)
        if model.response is None:
            raise InputError(f"the formula {quote(text)} has no outcome; {_GENERAL_HINT}")
        (left,) = _parts(model.response.term)
        _require_listed(left, _RESPONSES)
        if not _columns(left):
            raise InputError(f"the outcome {quote(left.name)} reads no column")
        terms = [_parts(term) for term in model.common_terms]
        terms += [_parts(term.expr, term.factor) for term in model.group_terms]
        for part in (every := [part for term in terms for part in term]):
            _require_listed(part)
            if part.name == "Intercept":
                raise InputError("'Intercept' is the name of a parameter; rename that column")

        grouping = _parts(*(term.factor for term in model.group_terms))
        predictors = _parts(*model.common_terms, *(term.expr for term in model.group_terms))
        groups = _names(part for part in grouping if _callee(part) in (None, *FACTORS))
        coded = _names(part for part in every if _callee(part) in FACTORS)
        plain = _names(part for part in predictors if _callee(part) not in FACTORS)
        return cls(
            text=text,
            columns=_names([left, *every]),
            response=_columns(left)[0],
            wrapper=_callee(left),
            event=getattr(left, "reference", None),
            groups=tuple(name for name in groups if name not in plain),
            factors=(*groups, *coded),
            crossings=tuple(map(_names, terms)),
            has_curves=any(_callee(part) in ("poly", "bs") for part in _parts(*model.common_terms)),
        )


def _names(parts: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for part in parts for name in _columns(part)))
