"""Help in plain text, since Typer's Rich help takes longer to import than all the rest."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import typer
from typer.core import TyperCommand

HELP_FLAGS = ["--help", "-h"]


class SectionedCommand(TyperCommand):
    """A command whose plain help keeps its flags in their groups."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """List the arguments, the command's own options, and then each group."""
        sections = defaultdict(list)
        for parameter in sorted(self.get_params(ctx), key=lambda each: not each.required):
            group = getattr(parameter, "rich_help_panel", None)
            title = group or f"{parameter.param_type_name.capitalize()}s"
            sections[title].append(parameter.get_help_record(ctx))
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def examples(*lines: str) -> str:
    """Return an epilogue of command lines, marked so that they are not wrapped."""
    return "\n".join(["\b", "Examples:", *(f"  bayestwin {line}" for line in lines)])


def asked_for(root: Any, arguments: Sequence[str]) -> str | None:
    """Return the help, if that is all that the arguments ask for.

    This bypasses Typer's parser, which loads Pydantic to convert even the flag ``--help``.
    """
    *names, last = arguments or HELP_FLAGS[:1]
    if last not in HELP_FLAGS or names not in ([], *([name] for name in root.commands)):
        return None
    context = typer.Context(root, info_name="bayestwin", **root.context_settings)
    for name in names:
        context = typer.Context(root.commands[name], context, name)
    return context.get_help()
