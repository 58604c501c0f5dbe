"""What the lasso and logistic regression share: linear terms, an exact mode, and kept draws."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayestwin._typing import Floats, Integers, Seed
from bayestwin.errors import InputError, listing
from bayestwin.estimators.base import TwinEstimator
from bayestwin.posterior import Posterior
from bayestwin.priors import Laplace, Normal
from bayestwin.settings import Sampler
from bayestwin.summaries import tail_probabilities
from bayestwin.tables.design import Design, rows_to_drop
from bayestwin.tables.table import Table, as_table
from bayestwin.tables.targets import _column, as_weights, take_rows

if TYPE_CHECKING:
    from xarray import DataTree

_QUADRATURE_DRAWS = 4000


@dataclass(frozen=True, eq=False)
class Counted:
    """The rows that count, their positions among those given, and how many had missing cells."""

    table: Table
    y: Any
    weights: Floats | None
    positions: Integers
    n_dropped: int

    @classmethod
    def of(cls, table: Table, y: Any, sample_weight: Any, missing: str) -> "Counted":
        """Leave out rows of weight zero and, under ``missing="drop"``, incomplete ones."""
        weights = as_weights(sample_weight, table.n_rows)
        counts = np.ones(table.n_rows, dtype=bool) if weights is None else weights > 0
        holes = rows_to_drop(table, y, missing)
        kept = np.flatnonzero(counts if holes is None else counts & ~holes)
        if len(kept) < table.n_rows:
            _column(y, "the target y", table.n_rows)  # its length must be checked before the cut
            table, y = as_table(take_rows(table, kept)), take_rows(y, kept)
        weights = None if weights is None else weights[kept]
        return cls(table, y, weights, kept, int(counts.sum()) - len(kept))

    def require_rows(self) -> "Counted":
        """Refuse an empty table."""
        if not self.table.n_rows:
            raise InputError("there are no rows (0 samples, or every sample weight is zero)")
        return self


def shown(values: Floats) -> str:
    """Write a prior's widths for a formula: in full if they are few, and otherwise their range."""
    if len(np.unique(values)) == 1:
        return f"{values[0]:.6g}"
    if len(values) > 6:
        return f"[{len(values)} values from {values.min():.3g} to {values.max():.3g}]"
    return f"[{', '.join(f'{each:.6g}' for each in values)}]"


def intercept_formula(prior: Laplace | Normal | None) -> str:
    """Write the prior of the intercept."""
    if prior is None or prior.intercept_variance is None:
        return "p(intercept) ∝ 1"
    height = f"intercept + {shown(prior.origin)} · coef" if prior.origin.any() else "intercept"
    mean = prior.intercept_mean if isinstance(prior, Laplace) else 0
    return f"{height} ~ Normal({mean:.6g}, {prior.intercept_variance:.6g})"


def baseline_sentences(design: Design, *, intercept: bool) -> list[str]:
    """Say which level each column of labels is measured from."""
    return [
        f"The coefficients of {name!r} are differences from its level {level!r}."
        for name, level in design.left_out(intercept=intercept)
    ]


class NonconjugateEstimator(TwinEstimator):
    """A linear model whose posterior, past two parameters, is known only through its draws."""

    fit_intercept: bool
    _draws: Floats | None

    def _wants_intercept(self) -> bool:
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, not {self.fit_intercept!r}")
        return bool(self.fit_intercept)

    @property
    def _intercept(self) -> bool:
        return "intercept" in self._layout().slices

    @property
    def draws_(self) -> Floats | None:
        """The latest draws of `sample` as (chain, draw, row of `summary`); None after a fit."""
        self._require_fit()
        return self._draws

    def _as_points(self, draws: Any) -> Floats:
        """Return a tree of draws, values by name, or points, as points with their leading axes."""
        layout = self._layout()
        if hasattr(draws, "children"):
            draws = draws["posterior"].to_dataset()
            for dim, labels in layout.coords.items():
                if (found := tuple(map(str, np.array(draws.coords.get(dim, []))))) != labels:
                    raise InputError(
                        f"the draws have {listing(found)} along {dim!r}, but this fit has "
                        f"{listing(labels)}; sample this fit"
                    )
        points = layout.flatten(draws)
        if not (points.size and np.isfinite(points).all()):
            raise InputError("the draws are empty, or not all finite; sample again")
        return points

    def _keep(self, draws: "DataTree") -> None:
        self._draws = self._as_points(draws)

    def _posterior_points(self, draws: Any = None) -> Floats:
        """Return as rows the draws given, or else those kept, or else a fixed set of exact ones."""
        points = self.draws_ if draws is None else self._as_points(draws)
        if points is not None:
            return points.reshape(-1, points.shape[-1])
        if isinstance(self.posterior_, Posterior):
            return self.posterior_.sample(_QUADRATURE_DRAWS, seed=0)
        raise InputError(
            f"this needs the posterior, of which {type(self).__name__}.fit finds only the mode; "
            "call sample() first"
        )

    def sample(
        self,
        X: Any = None,
        y: Any = None,
        *,
        draws: int = 1000,
        chains: int = 4,
        tune: int | None = None,
        sampler: Sampler = "nutpie",
        seed: Seed = None,
    ) -> "DataTree":
        """Sample the PyMC twin as `TwinEstimator.sample` does, and keep the draws in `draws_`."""
        tree = super().sample(
            X, y, draws=draws, chains=chains, tune=tune, sampler=sampler, seed=seed
        )
        self._keep(tree)
        return tree

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate each parameter's MLE, MAP, posterior mean, sd and equal-tailed interval.

        The last three come from quadrature for up to two parameters. For more, they come from the
        draws of `sample`, and are NaN until it has run. ``.attrs["notes"]`` says which.
        """
        table = super().summary(level)
        if isinstance(self.posterior_, Posterior) or self.draws_ is None:
            return table
        points = self._posterior_points()
        table["mean"], table["sd"] = points.mean(axis=0), points.std(axis=0)
        table["lower"], table["upper"] = np.quantile(
            points, tail_probabilities(level)[:, 0], axis=0
        )
        table.attrs["notes"][-1] = (  # in place of the note that these are missing
            f"The mean, sd and interval are estimates from {len(points):,} draws."
        )
        return table
