"""What every form of the report says in words."""

import platform
from importlib.metadata import version
from typing import TYPE_CHECKING

from bayestwin.errors import listing
from bayestwin.tables.table import as_table

if TYPE_CHECKING:
    from bayestwin.comparison.result import Comparison

_HEADLINES = {
    "pass": "The PyMC twin agrees with the exact twin",
    "fail": "The PyMC twin and the exact twin disagree",
    "inconclusive": "This run cannot tell whether the twins agree",
}
_PACKAGES = ("bayestwin", "pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy")
_SAMPLERS = {"nutpie": "NUTS (nutpie)", "pymc": "NUTS (PyMC)", "smc": "sequential Monte Carlo"}


def headline(result: "Comparison") -> str:
    """Put the verdict in a sentence."""
    skipped = any(check.verdict == "skipped" for check in result.audit.checks)
    scope = ", wherever there is an exact answer" if skipped and result.verdict == "pass" else ""
    return f"{_HEADLINES[result.verdict]}{scope}."


def subject(result: "Comparison") -> str:
    """Say which model was fitted on what."""
    model = result.estimator
    target = (
        as_table(result.rows.y, flat=True).schema
        if model.__sklearn_tags__().target_tags.required
        else None
    )
    columns = listing(getattr(model, "feature_names_in_", ()), 4) or (
        f"{model.n_features_in_:,} column{'s' * (model.n_features_in_ > 1)}"
    )
    about = f"{target.names[0]!r} on {columns}" if target and target.named else columns
    n_rows = getattr(model, "n_samples_seen_", None) or as_table(result.rows.X, flat=True).n_rows
    count = "1 row" if n_rows == 1 else f"{n_rows:,.10g} rows"
    return f"{result.description.title} of {about}, from {count}"


def sampling(result: "Comparison") -> str:
    """Say how the draws were made."""
    settings = result.settings
    return (
        f"{settings.chains} × {settings.draws:,} draws by {_SAMPLERS[settings.sampler]} "
        f"on the {result.form} model"
    )


def versions() -> dict[str, str]:
    """Return the versions of Python and of the packages on which the numbers depend."""
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def version_list() -> str:
    """Return the `versions` as a phrase."""
    return ", ".join(f"{name} {number}" for name, number in versions().items())
