"""The public interface as data. `python -m tests.interface` prints it, for a release to keep."""

import inspect
import json

import typer

import bayestwin as bt
from bayestwin.auditing import Audit, Check, Finding
from bayestwin.cli.app import app
from bayestwin.decision.diagnostics import Diagnostics
from bayestwin.decision.held_out import HeldOut
from bayestwin.layout import Layout
from bayestwin.marginals import Marginal, Marginals
from bayestwin.posterior import Posterior
from bayestwin.tables.files import ReadOptions, TableFile

# Users never import these, but the manual describes what they get back or pass in.
RETURNED = [
    *(Audit, Check, Finding, Diagnostics, HeldOut),
    *(Layout, Marginal, Marginals, Posterior, ReadOptions, TableFile),
]


def _parameters(function):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def _ours(value):
    return getattr(value, "__module__", "").startswith("bayestwin")


def _members(name, kind):
    """Yield a class's constructor, methods and attributes. An attribute has no parameters."""
    if _ours(kind.__init__):
        yield name, _parameters(kind)
    for owner in filter(_ours, kind.__mro__):
        for member in [*vars(owner), *getattr(owner, "__dataclass_fields__", ())]:
            if not member.startswith(("_", "set_")):
                value = getattr(kind, member, None)
                method = inspect.isfunction(value) or inspect.ismethod(value)
                yield f"{name}.{member}", _parameters(value) if method else []


def interface():
    """Return the parameters of each public name, and the flags of each command."""
    found = {kind.__name__: kind for kind in RETURNED}
    for module, prefix in (
        (bt, ""),
        (bt.plots, "plots."),
        (bt.priors, "priors."),
        (bt.report, "report."),
    ):
        found |= {prefix + name: getattr(module, name) for name in module.__all__}
    names = {}
    for name, value in found.items():
        names[name] = _parameters(value) if inspect.isfunction(value) else []
        if inspect.isclass(value):
            names |= dict(_members(name, value))
    commands = typer.main.get_command(app).commands
    flags = {
        name: [flag for each in command.params for flag in each.opts]
        for name, command in commands.items()
    }
    return {"names": names, "flags": flags}


if __name__ == "__main__":
    sections = [
        f'"{title}": {{\n'
        + ",\n".join(f"{json.dumps(key)}: {json.dumps(entries[key])}" for key in sorted(entries))
        + "\n}"
        for title, entries in interface().items()
    ]
    print("{\n" + ",\n".join(sections) + "\n}")
