"""What every form of the report says in words."""

import platform
from importlib.metadata import version
from typing import TYPE_CHECKING

from sklearn.utils import get_tags

from bayestwin.errors import listing, quote
from bayestwin.tables.table import as_table

if TYPE_CHECKING:
    from bayestwin.comparison.result import Comparison

_HEADLINES = {
    "pass": "The PyMC twin agrees with the exact twin",
    "fail": "The PyMC twin and the exact twin disagree",
    "inconclusive": "This run cannot tell whether the twins agree",
}
_OWN_DENSITY = (
    "This twin comes from the model's own density, so the verdict is on the sampler and the "
    "optimiser, and not on whether the model is the one that was meant."
)
_PACKAGES = ("bayestwin", "pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy")
_SAMPLERS = {"nutpie": "NUTS (nutpie)", "pymc": "NUTS (PyMC)", "smc": "sequential Monte Carlo"}


def headline(result: "Comparison") -> str:
    """Put the verdict in a sentence."""
    partial = result.verdict == "pass" and not result.audit.complete
    scope = ", wherever a check could run" if partial else ""
    source = f" {_OWN_DENSITY}" if result.form == "own" else ""
    return f"{_HEADLINES[result.verdict]}{scope}.{source}"


def _counted(number: float, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,.10g} {noun}s"


def subject(result: "Comparison") -> str:
    """Say which model was fitted on what."""
    model, rows, title = result.estimator, result.rows, result.description.title
    if rows.X is None:
        return f"{title}, with {_counted(len(result.table), 'parameter')}"
    about = listing(getattr(model, "feature_names_in_", ()), 4)
    about = about or _counted(model.n_features_in_, "column")
    if get_tags(model).target_tags.required:
        target = as_table(rows.y, flat=True).schema
        about = f"{quote(target.names[0])} on {about}" if target.named else about
    seen = getattr(model, "n_samples_seen_", None)
    seen = seen or as_table(rows.X, flat=True, sparse=True).n_rows
    return f"{title} of {about}, from {_counted(seen, 'row')}"


def sampling(result: "Comparison") -> str:
    """Say how the draws were made."""
    settings = result.settings
    model = "model as written" if result.form == "own" else f"{result.form} model"
    return (
        f"{settings.chains} × {settings.draws:,} draws by {_SAMPLERS[settings.sampler]} "
        f"on the {model}"
    )


def versions() -> dict[str, str]:
    """Return the versions of Python and of the packages on which the numbers depend."""
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def version_list() -> str:
    """Return the `versions` as a phrase."""
    return ", ".join(f"{name} {number}" for name, number in versions().items())
