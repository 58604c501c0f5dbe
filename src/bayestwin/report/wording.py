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
_WRITTEN_HEADLINES = {
    "pass": "PyMC's draws agree with the model's exact twin.",
    "fail": "PyMC's answer and the model's exact twin disagree.",
    "inconclusive": "This run cannot tell whether PyMC's draws agree with the model's exact twin.",
}
_OWN_DENSITY = (
    "The twin comes from the model's own density, so this judges the sampler and the optimiser, "
    "and not whether the model is the one that was meant."
)
_MOST_OBJECTIONS = 3
_PACKAGES = ("bayestwin", "pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy")
_SAMPLERS = {"nutpie": "NUTS (nutpie)", "pymc": "NUTS (PyMC)", "smc": "sequential Monte Carlo"}


def _has_no_twin(result: "Comparison") -> bool:
    return any(check.name == "twin" for check in result.audit.checks)


def headline(result: "Comparison") -> str:
    """Put the verdict in a sentence."""
    if _has_no_twin(result):
        return "This model has no twin, so only the chains' convergence was checked."
    if result.form == "written":
        return _WRITTEN_HEADLINES[result.verdict]
    partial = result.verdict == "pass" and not result.audit.complete
    return _HEADLINES[result.verdict] + (", wherever a check could run." if partial else ".")


def remarks(result: "Comparison") -> list[str]:
    """Return what must stand beside the verdict: why it is no pass, and what divergences did."""
    audit = result.audit
    deciding = [check for check in audit.checks if check.verdict == audit.verdict != "pass"]
    reasons = [reason for check in deciding for reason in check.reasons]
    objections = [str(finding) for finding in audit.findings] or reasons
    said = objections[:_MOST_OBJECTIONS]
    if audit.divergences is not None:
        said.append(str(audit.divergences))
    if result.form == "written" and not _has_no_twin(result):
        said.append(_OWN_DENSITY)
    return list(dict.fromkeys(said))


def _counted(number: float, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,.10g} {noun}s"


def subject(result: "Comparison") -> str:
    """Say which model was fitted on what."""
    model, rows, title = result.estimator, result.rows, result.description.title
    if rows.X is None and rows.positions is not None:
        return f"{title}, from {_counted(len(rows.positions), 'row')}"
    if rows.X is None:
        return f"{title}, of {listing(model.twin_pair().layout.slices, 6)}"
    about = listing(getattr(model, "feature_names_in_", ()), 4)
    about = about or _counted(model.n_features_in_, "column")
    if get_tags(model).target_tags.required:
        target = as_table(rows.y, flat=True).schema
        about = f"of {quote(target.names[0])} on {about}" if target.named else f"on {about}"
    else:
        about = f"of {about}"
    seen = getattr(model, "n_samples_seen_", None)
    seen = seen or as_table(rows.X, flat=True, sparse=True).n_rows
    return f"{title} {about}, from {_counted(seen, 'row')}"


def sampling(result: "Comparison") -> str:
    """Say how the draws were made."""
    settings = result.settings
    model = "model as written" if result.form == "written" else f"{result.form} model"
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
