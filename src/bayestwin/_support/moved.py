"""Modules that a release had under another name, which programs may still import."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "bayestwin.atomic": "bayestwin._support.atomic",
    "bayestwin.closed_form.quadrature": "bayestwin.closed_form.known_mode",
    "bayestwin.closed_form.tabulated": "bayestwin.integration.panels",
    "bayestwin.formatting": "bayestwin._support.formatting",
    "bayestwin.printable": "bayestwin._support.printable",
    "bayestwin.summaries": "bayestwin.interface.summaries",
}


class MovedModules(MetaPathFinder, Loader):
    """Imports an old name as the very module that now holds its code."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        """Claim the old names."""
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        """Put the new module in the old one's place."""
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])
