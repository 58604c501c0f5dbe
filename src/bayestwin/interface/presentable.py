"""What a model can offer to comparisons, plots and reports, beyond its `TwinPair`.

Each protocol is optional. A model that meets one gets the sections and plots that read it.
"""

from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from bayestwin._support.typing import Seed

if TYPE_CHECKING:
    import pandas as pd

    from bayestwin.decision.diagnostics import Diagnostics


@runtime_checkable
class Diagnoses(Protocol):
    """A classifier that can be scored on rows held out from its fit."""

    def diagnose(self, X: Any, y: Any, sample_weight: Any, seed: Seed) -> "Diagnostics":
        """Cross-validate clones on these rows."""


@runtime_checkable
class PoolsGroups(Protocol):
    """A model whose groups of rows have effects of their own, pulled towards each other."""

    def group_effects(self, level: float = 0.95) -> "pd.DataFrame":
        """Return a row for each effect, indexed by grouping column, term and group.

        The columns are ``mean``, ``lower`` and ``upper`` of the departure from the population,
        ``unpooled`` for that from the group's own rows alone (or NaN), and their count ``rows``.
        """
