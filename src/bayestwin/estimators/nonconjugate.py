"""What the lasso and logistic regression share: an exact mode, and kept draws."""

from typing import TYPE_CHECKING, Any, override

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats, Seed
from bayestwin.closed_form.quadrature import Quadrature
from bayestwin.estimators.arguments import as_points, posterior_points
from bayestwin.estimators.linear import LinearModel
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.posterior import Posterior

if TYPE_CHECKING:
    from xarray import DataTree

_QUADRATURE_DRAWS = 4000


class NonconjugateEstimator(LinearModel):
    """A linear model whose posterior, past two parameters, is known only through its draws."""

    _draws: Floats | None

    @property
    def _density(self) -> Any:
        """The unnormalised posterior, with or without quadrature around it."""
        return getattr(self.posterior_, "density", self.posterior_)

    @property
    def draws_(self) -> Floats | None:
        """The latest draws of `sample` as (chain, draw, row of `summary`); None after a fit."""
        self._require_fit()
        return None if self._draws is None else self._draws.copy()

    @property
    def log_evidence_(self) -> float:
        """The log evidence, by quadrature. NaN past two parameters, or if any prior is flat."""
        prior = self._density.prior
        flat = prior is None or (self._intercept and prior.intercept_variance is None)
        known = isinstance(self.posterior_, Quadrature) and not flat
        return self.posterior_.log_integral if known else np.nan

    @override
    def keep_draws(self, draws: "DataTree") -> None:
        self._draws = as_points(draws, self._layout())

    def _points(self, draws: Any = None, seed: Seed = 0) -> Floats:
        """Return as rows the draws asked for, or else those kept, or else exact ones."""
        posterior = self.posterior_
        default = _QUADRATURE_DRAWS if self._draws is None else self._draws
        return posterior_points(posterior, default if draws is None else draws, seed)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate each parameter's MLE, MAP, posterior mean, sd and equal-tailed interval.

        The last three come from quadrature for up to two parameters. For more, they come from the
        draws of `sample`, and are NaN until it has run. ``.attrs["notes"]`` says which.
        """
        table = super().summary(level)
        if isinstance(self.posterior_, Posterior) or self._draws is None:
            return table
        points = self._points()
        table["mean"], table["sd"] = points.mean(axis=0), points.std(axis=0)
        table["lower"], table["upper"] = np.quantile(
            points, tail_probabilities(level)[:, 0], axis=0
        )
        table.attrs["notes"][-1] = (  # in place of the note that these are missing
            f"The mean, sd and interval are estimates from {len(points):,} draws."
        )
        return table
