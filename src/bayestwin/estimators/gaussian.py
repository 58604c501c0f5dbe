"""Gaussian estimation, of one column or of several."""

from typing import Any, Literal, override

import numpy as np

from bayestwin._support.typing import Floats
from bayestwin.closed_form import gaussian, gaussian_mixture, multivariate_gaussian
from bayestwin.closed_form.solution import (
    DATA_DEPENDENT_EVIDENCE,
    NO_EVIDENCE,
    Estimate,
    Solution,
)
from bayestwin.description import Description
from bayestwin.errors import InputError
from bayestwin.estimators.arguments import checked_flag, checked_prior
from bayestwin.estimators.density import DensityEstimator
from bayestwin.estimators.descriptions.gaussian import describe_column, describe_columns
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.marginals import Marginals
from bayestwin.posterior import Posterior
from bayestwin.priors import (
    Improper,
    KnownVariance,
    Mixture,
    NormalInverseGamma,
    NormalInverseWishart,
)
from bayestwin.priors.gaussian_default import default_gaussian_prior
from bayestwin.priors.multivariate import default_multivariate_priors
from bayestwin.sufficient_statistics.gaussian import GaussianStatistics
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.rows import finite_rows
from bayestwin.tables.table import FILL_OR_DROP, FILL_OR_REMOVE, Table
from bayestwin.target import Target

_FOR_ONE_COLUMN = (NormalInverseGamma, KnownVariance, Mixture)


class BayesianGaussian(DensityEstimator[GaussianStatistics]):
    """The location and spread of Gaussian data.

    One-dimensional input has the parameters ``location`` and ``variance``. A table has
    ``location[a]`` and ``covariance[a, b]``. The predictive distribution is Student-t.

    Parameters
    ----------
    prior
        ``"auto"`` (proper and weak), ``"reference"`` or a record from `bayestwin.priors`:
        `NormalInverseGamma`, `KnownVariance` or `Mixture` for one column, `NormalInverseWishart`
        for a table, or `Improper` for either.
    missing, widen_prior
        As for `BayesianLinearRegression`.

    Attributes
    ----------
    posterior_
        Normal-inverse-gamma for one column, and normal-inverse-Wishart for a table (Gelman et al.,
        *Bayesian Data Analysis*, third edition, sections 3.3 and 3.6). The default prior of one
        column of under 16 rows is a `Mixture`, and so is its posterior.
    log_evidence_
        The log marginal likelihood of the rows, or NaN under an improper prior.

    Notes
    -----
    A table of one column is still a table, and has a ``covariance``, unless its prior is one of the
    records for one column. Summaries list the upper triangle of the covariance.

    The MAP is the joint mode. For a posterior of shape a and scale b its variance is b / (a + 3/2),
    whereas the variance's own marginal peaks at b / (a + 1).

    ``"reference"`` is Jeffreys's prior for the location and the spread separately. For one column
    it gives the classical t and chi-squared intervals. For d columns it is flat in the location,
    with density ``det(covariance)**(-(d + 1) / 2)``, and it needs more rows than columns and no
    column that is constant or a combination of others. It leaves each location n - d degrees of
    freedom, so its intervals are wider than the classical ones, which have n - 1. A proper prior
    takes any number of rows, and the default one names any dependent columns in ``notes_``.

    Examples
    --------
    >>> model = BayesianGaussian(prior="reference").fit([1.0, 2.0, 3.0])
    >>> model.summary()["mle"].round(3).tolist()
    [2.0, 0.667]
    """

    saved_types = (GaussianStatistics,)

    def __init__(
        self,
        prior: Any = "auto",
        *,
        missing: Literal["raise", "drop"] = "raise",
        widen_prior: bool = True,
    ) -> None:
        super().__init__(prior, missing=missing)
        self.widen_prior = widen_prior

    @override
    def statistics_of(self, table: Table, weights: Floats | None) -> GaussianStatistics:
        return GaussianStatistics.of(table, weights)

    @override
    def solve(self, statistics: GaussianStatistics) -> Solution[Any]:
        records = (*_FOR_ONE_COLUMN, NormalInverseWishart, Improper)
        prior = checked_prior(self.prior, ("auto", "reference"), *records)
        names = statistics.schema.names
        if isinstance(prior, _FOR_ONE_COLUMN) and len(names) > 1:
            raise InputError(
                f"a {type(prior).__name__} prior is for one column, but there are {len(names)}; "
                "choose one, or use NormalInverseWishart"
            )
        if prior == "reference":
            prior = Improper(variance_power=(len(names) + 1) / 2)
        flat = statistics.flat and not isinstance(prior, NormalInverseWishart)
        solve = _solve_column if flat or isinstance(prior, _FOR_ONE_COLUMN) else _solve_columns
        return solve(statistics, prior, widen=checked_flag(self.widen_prior, "widen_prior"))

    @property
    def _tabular(self) -> bool:
        return "covariance" in self._layout().slices

    @property
    def _known_variance(self) -> float | None:
        record = self.prior_.components[0] if isinstance(self.prior_, Mixture) else self.prior_
        return record.variance if isinstance(record, KnownVariance) else None

    def _mle(self) -> Estimate:
        if self._tabular:
            return multivariate_gaussian.mle([self._statistics.moments], self._layout())
        return gaussian.mle(self._statistics.moments, known_variance=bool(self._known_variance))

    def _log_likelihood(self, points: Floats) -> Floats:
        moments = self._statistics.moments
        if self._tabular:
            return multivariate_gaussian.log_likelihood([moments], self._layout(), points)
        variance = self._known_variance or points[..., 1]
        return gaussian.log_likelihood(moments, points[..., 0], variance)

    def _confidence_distribution(self) -> Marginals | None:
        if self._tabular:
            return multivariate_gaussian.confidence_distribution(self._statistics.moments)
        return gaussian.confidence_distribution(self._statistics.moments, self._known_variance)

    def _prior_distribution(self) -> Posterior | None:
        match self.prior_:
            case Improper():
                return None
            case NormalInverseWishart():
                return multivariate_gaussian.distribution([self.prior_], self._layout())
            case Mixture():
                return gaussian_mixture.distribution(self.prior_)
        return gaussian.distribution(self.prior_)

    def _textbook(self, X: Any, y: Any, sample_weight: Any) -> Target:
        from bayestwin.pymc_models import gaussian, multivariate_gaussian

        counted = self.counted_rows(X, None, sample_weight, flat=True)
        rows, weights = finite_rows(counted.table, FILL_OR_DROP), counted.weights
        if self._tabular:
            groups, priors = np.zeros(len(rows), dtype=int), [self.prior_]
            target = multivariate_gaussian.textbook(rows, groups, weights, priors, self._layout())
        else:
            target = gaussian.textbook(rows[:, 0], weights, self.prior_, self._layout())
        return target.for_rows(counted.positions)

    def _collapsed(self) -> Target:
        from bayestwin.pymc_models import gaussian, multivariate_gaussian

        moments = self._statistics.moments
        if self._tabular:
            return multivariate_gaussian.collapsed([moments], [self.prior_], self._layout())
        return gaussian.collapsed(moments, self.prior_, self._layout())

    def _describe(self) -> Description:
        if self._tabular:
            return describe_columns(self.prior_, self._schema.names, automatic=self._automatic)
        return describe_column(self.prior_, automatic=self._automatic)

    def predict_interval(self, level: float = 0.95) -> Floats:
        """Return the interval that holds a new value with probability ``level``.

        Its shape is (2,) for one-dimensional input, and (columns, 2) for a table.
        """
        ends = self.posterior_.predictive().quantile(tail_probabilities(level)).T
        return ends if self._tabular else ends[0]

    @by_partition
    def score_samples(self, X: Any) -> Floats:
        """Return the log predictive density of each new row."""
        rows = finite_rows(self.new_rows(X), FILL_OR_REMOVE)
        if self._tabular:
            return self.posterior_.log_predictive(rows)[:, 0]
        return self.posterior_.predictive().logpdf(rows)[:, 0]


def _solve_column(statistics: GaussianStatistics, prior: Any, *, widen: bool) -> Solution[Any]:
    moments = statistics.moments
    notes: list[str] = []
    if prior == "auto":
        prior, notes = default_gaussian_prior(
            moments.count, moments.mean[0], moments.scatter[0, 0], widen=widen
        )
        notes.append(DATA_DEPENDENT_EVIDENCE)
    if isinstance(prior, Mixture):
        mixture, evidence = gaussian_mixture.solve(prior, moments)
        return Solution(posterior=mixture, prior=prior, log_evidence=evidence, notes=notes)
    posterior = gaussian.distribution(gaussian.update(prior, moments))
    if isinstance(prior, Improper):
        return Solution(posterior=posterior, prior=prior, log_evidence=np.nan, notes=[NO_EVIDENCE])
    evidence = gaussian.log_evidence(prior, moments)
    return Solution(posterior=posterior, prior=prior, log_evidence=evidence, notes=notes)


def _solve_columns(statistics: GaussianStatistics, prior: Any, *, widen: bool) -> Solution[Any]:
    moments, names = statistics.moments, statistics.schema.names
    notes: list[str] = []
    layout = multivariate_gaussian.parameters(names)
    if isinstance(prior, Improper):
        posterior = multivariate_gaussian.update_improper(prior, moments, layout)
        return Solution(posterior=posterior, prior=prior, log_evidence=np.nan, notes=[NO_EVIDENCE])
    if prior == "auto":
        (prior,), notes = default_multivariate_priors([moments], names, widen=widen)
        notes.append(DATA_DEPENDENT_EVIDENCE)
    prior.require_columns(names)
    prior = prior.aligned(names)
    before = multivariate_gaussian.distribution([prior], layout)
    posterior = multivariate_gaussian.update(before, [moments])
    evidence = multivariate_gaussian.log_evidence(before, posterior)
    return Solution(posterior=posterior, prior=prior, log_evidence=evidence, notes=notes)
