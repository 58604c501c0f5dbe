"""What every form of the report says in words."""

import platform
from importlib.metadata import version
from typing import TYPE_CHECKING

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
