"""What every estimator offers once it has supplied its two twins."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from bayestwin import limits
from bayestwin._support.typing import Floats, Label, Seed
from bayestwin._support.versions import stamped, unstamped
from bayestwin.closed_form.solution import Estimate, Solution
from bayestwin.description import Description
from bayestwin.errors import ImproperPosteriorError, InputError, listing, warn
from bayestwin.estimators.arguments import changed_prior, posterior_points
from bayestwin.interface import contrasts, summaries
from bayestwin.interface.pair import TwinPair
from bayestwin.layout import Layout
from bayestwin.marginals import ConfidenceLimits, Marginals
from bayestwin.posterior import Density, Points, Posterior
from bayestwin.settings import Sampler, SamplerSettings, fixed_seed
from bayestwin.tables.containers import check_pairing
from bayestwin.tables.partitions import is_partitioned
from bayestwin.tables.readings import Readings
from bayestwin.tables.rows import Counted, weights_after_dropping
from bayestwin.tables.table import Schema, Table, as_table
from bayestwin.target import Target

if TYPE_CHECKING:
    import pymc as pm
    from xarray import DataTree

_EXACT_DRAWS = 2000


class TwinEstimator(BaseEstimator, ABC):
    """An estimator with an exact twin, which `fit` solves, and a PyMC twin, which `sample` runs.

    A subclass supplies `fit`, which calls `commit` only after everything has succeeded, and the
    parts of `twin_pair`, from which the summaries, sampling and every comparison follow. The fitted
    attributes read what was committed, so ``set_params`` changes nothing until the next fit.

    Attributes
    ----------
    per_row
        The keyword arguments of `fit` that hold a value for each row, such as ``"trials"``.
    saved_types
        The frozen dataclasses in `saved_state`, and any prior records that are not bayestwin's.
        Loading builds no others.
    """

    per_row: ClassVar[tuple[str, ...]] = ()
    saved_types: ClassVar[tuple[type, ...]] = ()
    _schema: Schema
    _solution: Solution[Any] | ImproperPosteriorError
    _fitted_with: dict[str, Any]
    _prediction_options: ClassVar[tuple[str, ...]] = ()
    _skips_cells: ClassVar[bool] = False
    """Whether a row with a missing cell still counts, so long as it has its target."""
    missing: Literal["raise", "drop"] = "raise"
    """The default for subclasses that lack the argument."""

    @property
    def prediction_options(self) -> tuple[str, ...]:
        """The arguments that do take effect at once, because the posterior owes nothing to them."""
        return tuple(name for name in self._prediction_options if name in self._get_param_names())

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # scikit-learn's metadata routing cannot see into ``**per_row``, so it is told the names.
        for method in ("fit", "partial_fit") if "per_row" in vars(cls) else ():
            setattr(cls, f"_{cls.__name__}__metadata_request__{method}", dict.fromkeys(cls.per_row))
        super().__init_subclass__(**kwargs)

    # What a subclass supplies.

    @abstractmethod
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "TwinEstimator":
        """Solve the exact twin."""

    @abstractmethod
    def saved_state(self) -> Any:
        """Return the frozen dataclass that, with the arguments, makes up a saved model."""

    @abstractmethod
    def restore(self, state: Any) -> Self:
        """Become the fit that `saved_state` described."""

    def keep_draws(self, draws: "DataTree") -> None:
        """Take note of new draws. Only models without an exact posterior have use for them."""

    def _layout(self) -> Layout:
        """Return the parameters. Override this if a fit can lack a posterior."""
        return self.posterior_.layout

    def _zeros(self) -> list[str]:
        """Return the labels of what is 0 by definition, and so has no row in `summary`."""
        return []

    def fitted_levels(self) -> dict[int, Sequence[Label]]:
        """Return the fitted levels of each column of labels, by position."""
        return {}

    # The parts of the `TwinPair`, whose docstring says what each returns. Two are required.

    def _describe(self) -> Description:
        raise NotImplementedError(f"{type(self).__name__} must supply _describe, or twin_pair")

    def _textbook(self, X: Any, y: Any, sample_weight: Any) -> Target:
        raise NotImplementedError(f"{type(self).__name__} must supply _textbook, or twin_pair")

    _collapsed: Any = None
    _log_likelihood: Any = None

    def _mle(self) -> Estimate | None:
        return None

    def _prior_distribution(self) -> Posterior | None:
        return None

    def _confidence_distribution(self) -> Marginals | ConfidenceLimits | None:
        return None

    def twin_pair(self) -> TwinPair:
        """Return the record of this fit's two twins. It imports PyMC only when a model is built."""
        return TwinPair(
            layout=self._layout(),
            solution=self.solution_,
            describe=self._describe,
            textbook=self._textbook,
            collapsed=self._collapsed,
            mle=self._mle,
            log_likelihood=self._log_likelihood,
            prior_distribution=self._prior_distribution,
            confidence_distribution=self._confidence_distribution,
        )

    # Fitted state.

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """Return the constructor's arguments, cached: reading them is a tenth of a small fit."""
        return super()._get_param_names()

    def commit(self, schema: Schema, solution: Solution[Any] | ImproperPosteriorError) -> None:
        """Become a fit on these columns, or one that raises this error until more rows come."""
        self._schema, self._solution = schema, solution
        self._fitted_with = self.get_params(deep=False)

    @property
    def fitted_params_(self) -> dict[str, Any]:
        """The arguments in force, which are not always those last set."""
        self._require_fit()
        return self._fitted_with | {name: getattr(self, name) for name in self.prediction_options}

    @property
    def _automatic(self) -> bool:
        """Whether the fit has the default prior."""
        return bool(self.fitted_params_["prior"] == "auto")

    @property
    def _missing(self) -> str:
        return self.fitted_params_.get("missing", self.missing)

    def set_params(self, **params: Any) -> Self:
        """Set arguments. A name such as ``prior__coef_scale`` sets a field of the prior record."""
        nested = [name for name in params if name.startswith("prior__")]
        changes = {name.removeprefix("prior__"): params.pop(name) for name in nested}
        if changes:
            params["prior"] = changed_prior(params.get("prior", self.prior), changes)
        return super().set_params(**params)

    def __getstate__(self) -> dict[str, Any]:
        return stamped(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(unstamped(state))

    def __dir__(self) -> list[str]:
        # scikit-learn's reads every property, which can raise, or start an integral.
        return list(object.__dir__(self))

    def __sklearn_is_fitted__(self) -> bool:
        return "_solution" in vars(self)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    @property
    def solution_(self) -> Solution[Any]:
        """The exact fit: its posterior, the prior in force, the log evidence and notes."""
        if isinstance(solution := vars(self).get("_solution"), Solution):
            return solution
        self._require_fit()
        raise ImproperPosteriorError(*cast("ImproperPosteriorError", solution).args)

    def fitted_table(self, X: Any, *, flat: bool = False, sparse: bool = False) -> Table:
        """View new rows as a table with the fitted columns, in the fitted order."""
        self._require_fit()
        return as_table(X, flat=flat, sparse=sparse).aligned(self._schema, type(self).__name__)

    def counted_rows(self, X: Any, y: Any, sample_weight: Any, *, flat: bool = False) -> Counted:
        """Return the rows that count, for a model that needs them complete."""
        return Counted.of(self.fitted_table(X, flat=flat), y, sample_weight, self._missing)

    def row_weights(self, X: Any, y: Any = None, sample_weight: Any = None) -> Floats:
        """Return how many times a fit counts each row: 0 if it drops it for a missing cell."""
        table = as_table(X, flat=True, sparse=True)
        y = y if self.__sklearn_tags__().target_tags.required else None
        weights, _ = weights_after_dropping(
            table, y, sample_weight, self._missing, only_target=self._skips_cells
        )
        return np.ones(table.n_rows) if weights is None else weights

    def _given_per_row(self, X: Any, per_row: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments of `per_row` that have a value, and refuse any other keyword."""
        if strange := [name for name in per_row if name not in self.per_row]:
            known = f"; for each row it takes {listing(self.per_row)}" if self.per_row else ""
            raise TypeError(f"{type(self).__name__} takes no argument {listing(strange)}{known}")
        given = {name: value for name, value in per_row.items() if value is not None}
        if given and not is_partitioned(X):
            check_pairing(X, **given)
        return given

    def _points(self, draws: Any = None, seed: Seed = 0) -> Floats:
        """Return the draws given, or else exact ones, as rows of points."""
        return posterior_points(self.posterior_, _EXACT_DRAWS if draws is None else draws, seed)

    @property
    def posterior_(self) -> Any:
        """The exact posterior: a `bayestwin.posterior.Posterior`, or at least a `Density`."""
        if (solution := self.solution_).posterior is None:
            raise ImproperPosteriorError(solution.notes[-1])
        return solution.posterior

    @property
    def prior_(self) -> Any:
        """The prior record in force, with ``"auto"`` and ``"reference"`` worked out."""
        prior = self.solution_.prior
        return dict(prior) if isinstance(prior, dict) else prior

    @property
    def notes_(self) -> list[str]:
        """Sentences on anything that the fit assumed, left out or could not give."""
        return list(self.solution_.notes)

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        self._require_fit()
        return len(self._schema.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns, if they came with names."""
        self._require_fit()
        if not self._schema.named:
            raise AttributeError("the fitted columns had no names")
        return np.array(self._schema.names, dtype=object)

    @property
    def readings_(self) -> Readings | None:
        """How the columns were read from their file, for the ``like`` of `read_table`."""
        self._require_fit()
        return self._schema.readings

    # The exact twin.

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate each parameter's MLE, MAP, posterior mean, sd and equal-tailed interval.

        A quantity that does not exist is NaN, and ``.attrs["notes"]`` says why.
        """
        return self.twin_pair().summary(level)

    def intervals(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate equal-tailed and highest-density credible intervals beside classical ones."""
        confidence = self.twin_pair().confidence_distribution()
        return summaries.intervals(self._exact(), confidence, level)

    def bayes_estimate(
        self,
        loss: Literal["squared", "absolute", "linear"] | Callable[..., Floats] = "squared",
        *,
        under: float = 1.0,
        over: float = 1.0,
    ) -> pd.Series:
        """Return each parameter's estimate of least posterior expected loss.

        Parameters
        ----------
        loss
            ``"squared"`` gives the mean, ``"absolute"`` the median and ``"linear"`` a quantile. A
            function is called as ``loss(estimate, truth)``, with an array of true values.
        under, over
            For the linear loss, the cost of each unit by which the estimate is too low or too high.
        """
        return summaries.bayes_estimate(self._exact(), loss, under=under, over=over)

    def contrast(
        self, weights: Mapping[str, float], *, draws: Any = None, seed: Seed = 0
    ) -> contrasts.Contrast:
        """Return the posterior of a linear combination, such as ``{"coef[a]": 1, "coef[b]": -1}``.

        The result has ``mean()``, ``sd()``, ``pdf``, ``cdf``, ``quantile``, ``interval(level)`` and
        ``probability_above(0)``. It is exact where the posterior allows. Otherwise it comes from
        ``draws`` (what `sample` returned, or a number of exact ones), and states its ``error``.
        The coefficient of a baseline level is 0.
        """
        exact = draws is None and isinstance(self.posterior_, Posterior)
        points = None if exact else self._points(draws, seed)
        return contrasts.contrast(self.posterior_, weights, points, seed, zeros=self._zeros())

    def negative_log_likelihood(self, parameters: Points) -> Floats:
        """Return minus the log density of the fitted rows at any parameter values.

        ``parameters`` holds values by name, or is a column of `summary`, such as its ``mle``.
        """
        pair = self.twin_pair()
        if pair.log_likelihood is None:
            raise InputError(f"{type(self).__name__} does not keep what its likelihood needs")
        points = pair.layout.flatten(parameters)
        with np.errstate(all="ignore"):
            values = -pair.log_likelihood(points)
        if np.isnan(values).any():
            raise InputError(
                "the parameters are NaN or out of range, as a variance of 0 or less is"
            )
        return values

    def _exact(self) -> Posterior:
        posterior: Density = self.posterior_
        if not isinstance(posterior, Posterior):
            raise InputError(
                "this model has no exact marginals; after sample(), summary() estimates them"
            )
        return posterior

    # The PyMC twin.

    def pymc_model(
        self, X: Any, y: Any = None, sample_weight: Any = None, **per_row: Any
    ) -> "pm.Model":
        """Return the textbook PyMC model on these rows, for you to sample or extend.

        A fitted estimator lends its prior, classes and levels; otherwise they come from the rows.
        """
        per_row, fitted = self._given_per_row(X, per_row), self
        if not self.__sklearn_is_fitted__():
            fitted = self.__sklearn_clone__().fit(X, y, sample_weight, **per_row)
        return fitted.twin_pair().textbook(X, y, sample_weight, **per_row).model

    def _was_fitted_on(self, X: Any, y: Any, sample_weight: Any, per_row: dict[str, Any]) -> bool:
        """Say whether a fit on these rows has this fit's likelihood or, failing one, its mode."""
        ours, again = self.twin_pair(), type(self)(**self.fitted_params_)
        try:
            theirs = again.fit(
                self.fitted_table(X, flat=True, sparse=True), y, sample_weight, **per_row
            ).twin_pair()
        except InputError:
            return False
        if theirs.layout.labels != ours.layout.labels:
            return False
        if ours.log_likelihood is None or theirs.log_likelihood is None:
            modes = ours.reference.mode(), theirs.reference.mode()
            return bool(np.allclose(*modes, rtol=1e-4, atol=0, equal_nan=True))
        points = ours.reference.probes(3, 0)
        return bool(
            np.allclose(ours.log_likelihood(points), theirs.log_likelihood(points), rtol=1e-7)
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
        dims: Mapping[str, str] | None = None,
        sample_weight: Any = None,
        **per_row: Any,
    ) -> "DataTree":
        """Sample the PyMC twin. Nothing from the exact twin goes into the draws.

        Parameters
        ----------
        X, y, sample_weight, **per_row
            The fitted rows, if the result is to carry the groups ``observed_data``,
            ``log_likelihood``, ``log_prior``, ``posterior_predictive``, ``prior`` (if it is proper)
            and ``fitted`` (a regression's means). A model without a collapsed form needs them.
        draws, chains, tune
            Draws to keep in each chain, chains, and draws to discard first.
        sampler
            nutpie's NUTS, PyMC's own NUTS, or PyMC's sequential Monte Carlo, which is the one to
            use where the posterior has several modes.
        dims
            Other names for dimensions. ``az.plot_forest`` and ``az.plot_ridge`` use ``column``
            themselves, so for them pass ``{"column": "term"}``.

        Returns
        -------
        xarray.DataTree
            With groups ``posterior`` and ``sample_stats``, as ArviZ reads them. Chains that have
            not converged raise a `BayestwinWarning`.
        """
        from bayestwin.auditing import convergence_problems
        from bayestwin.inference.engine import Engine, renamed_dims
        from bayestwin.inference.row_groups import add_row_groups

        settings = SamplerSettings(draws=draws, chains=chains, tune=tune, sampler=sampler)
        seed = fixed_seed(seed)
        pair, per_row = self.twin_pair(), self._given_per_row(X, per_row)
        layout = pair.reference.layout
        limits.SAMPLED_PARAMETERS.check(layout.size)
        textbook = None if X is None else pair.textbook(X, y, None, **per_row)
        if X is not None and not self._was_fitted_on(X, y, sample_weight, per_row):
            other = "These are not the rows and weights that were fitted"
            if pair.collapsed is None:
                raise InputError(f"{other}; pass those, or fit on these")
            warn(f"{other}. The draws ignore them, so az.loo would mislead; pass those, or refit.")
        if pair.collapsed is not None:
            engine = Engine(pair.collapsed())
        elif X is not None:
            engine = Engine(pair.textbook(X, y, sample_weight, **per_row))
        else:
            raise InputError(f"{type(self).__name__} samples from its rows; pass them to sample")
        if problem := engine.precision_problem():
            warn(problem)
        tree = engine.sample(settings, seed)
        points = layout.flatten(tree["posterior"].to_dataset())
        if problems := convergence_problems(points, layout.labels):
            warn(" ".join(problems))
        self.keep_draws(tree)
        if textbook is not None:
            add_row_groups(tree, textbook, seed)
        return renamed_dims(tree, dims) if dims else tree
