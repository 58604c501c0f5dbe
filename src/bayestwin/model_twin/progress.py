"""A line on the terminal, or in a notebook, that shows long work going on."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic
from typing import Any, Concatenate

from bayestwin._support.typing import Floats

_PATIENCE = 2.0  # seconds before anything is shown


class Progress:
    """Counts the points at which the model has been evaluated, within a stage of the work."""

    def __init__(self, *, shown: bool) -> None:
        self._shown, self._text, self._count, self._due = shown, "", 0, 0.0
        self._status: Any = None
        self._cleanup = ExitStack()

    @contextmanager
    def stage(self, text: str, *, slow: bool = False) -> Iterator[None]:
        """Show the text if the work within takes long, or at once if it is known to be slow."""
        self._text, self._count = text, 0
        self._due = monotonic() + (0 if slow else _PATIENCE)
        try:
            with self._cleanup:
                self.advance(0)
                yield
        finally:
            self._text, self._status = "", None

    def advance(self, count: int) -> None:
        """Add to the count."""
        self._count += count
        if not (self._shown and self._text and monotonic() >= self._due):
            return
        if self._status is None:
            from rich.console import Console

            self._status = self._cleanup.enter_context(Console(stderr=True).status(self._text))
        if self._count:
            self._status.update(f"{self._text}: {self._count:,} points")

    def counted[**P, R](
        self, function: Callable[Concatenate[Floats, P], R]
    ) -> Callable[Concatenate[Floats, P], R]:
        """Return a function of rows of points that adds them to the count."""

        def counting(points: Floats, /, *args: P.args, **kwargs: P.kwargs) -> R:
            self.advance(len(points))
            return function(points, *args, **kwargs)

        return counting
