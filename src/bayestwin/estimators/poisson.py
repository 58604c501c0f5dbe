"""Estimation of Poisson rates, for one column of counts or for several."""

from typing import Any, override

import numpy as np
from sklearn.utils import Tags

from bayestwin._support.typing import Floats
from bayestwin.closed_form import poisson
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE, NO_EVIDENCE, Estimate, Solution
from bayestwin.description import Description
from bayestwin.estimators.arguments import checked_prior, counted_values, positive_per_row
from bayestwin.estimators.density import DensityEstimator
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.layout import Layout, Parameter
from bayestwin.marginals import ConfidenceLimits
from bayestwin.posterior import Posterior
from bayestwin.priors import Gamma, Improper
from bayestwin.priors.poisson import default_poisson_prior
from bayestwin.sufficient_statistics.poisson import PoissonStatistics, count_rows
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.table import FILL_OR_DROP, FILL_OR_REMOVE, Table
from bayestwin.target import Target


class BayesianPoisson(DensityEstimator[PoissonStatistics]):
    """The rate of counts.

    ::

        rate ~ Gamma
        x ~ Poisson(rate * exposure)

    One-dimensional input has the parameter ``rate``. A table has an independent ``rate[column]``
    for each column. The predictive distribution is negative binomial. ``fit`` takes ``exposure``,
    the time, area or population behind each row's counts, which is 1 by default.

    Parameters
    ----------
    prior
        ``"auto"`` (proper and weak), ``"reference"`` (Jeffreys's) or a record from
        `bayestwin.priors` for every column: `Gamma`, or `Improper`, whose variance is the rate.
    missing
        As for `BayesianLinearRegression`.

    Attributes
    ----------
    posterior_
        A Gamma distribution for each column.
    log_evidence_
        The log marginal likelihood of the rows, or NaN under an improper prior.

    Notes
    -----
    Counts add to the Gamma prior's shape, and exposures to its rate. ``"reference"`` has shape 1/2
    and rate 0, and ``Improper(variance_power=k)`` has shape 1 - k and rate 0. A posterior whose
    shape is under 1 has no mode, and its MAP is NaN. For a table, ``prior_`` is a dict by column
    unless it is improper.

    Negative and fractional cells are refused. The confidence interval of `intervals` inverts the
    Poisson tails and, since counts are discrete, covers at least its level.

    Examples
    --------
    >>> from bayestwin.priors import Gamma
    >>> model = BayesianPoisson(Gamma(shape=2, rate=1)).fit([3, 0, 4])
    >>> model.summary().loc["rate", ["map", "mean"]].tolist()
    [2.0, 2.25]
    """

    per_row = ("exposure",)
    saved_types = (PoissonStatistics,)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # "Categorical" is the only tag by which scikit-learn knows to supply whole numbers.
        tags.input_tags.positive_only = tags.input_tags.categorical = True
        return tags

    @override
    def statistics_of(
        self, table: Table, weights: Floats | None, exposure: Any = None
    ) -> PoissonStatistics:
        if exposure is not None:
            exposure = positive_per_row("exposure", exposure, table.n_rows, weights)
        return PoissonStatistics.of(table, weights, exposure)

    @override
    def solve(self, statistics: PoissonStatistics) -> Solution[Any]:
        prior = checked_prior(self.prior, ("auto", "reference"), Gamma, Improper)
        names, notes = statistics.schema.names, []
        layout = Layout((Parameter("rate", {} if statistics.flat else {"column": names}),))
        if prior == "reference":
            prior = Improper(variance_power=0.5)
        if isinstance(prior, Improper):
            after = poisson.update_improper(prior, statistics, layout)
            return Solution(posterior=after, prior=prior, log_evidence=np.nan, notes=[NO_EVIDENCE])
        records = [prior] * len(names)
        if prior == "auto":
            means = statistics.total / statistics.count
            exposure = statistics.total_exposure / statistics.count
            records = [default_poisson_prior(mean, exposure) for mean in means]
            notes.append(DATA_DEPENDENT_EVIDENCE)
        before = poisson.distribution(records, layout)
        return Solution(
            posterior=poisson.update(before, statistics),
            prior=records[0] if statistics.flat else dict(zip(names, records, strict=True)),
            log_evidence=poisson.log_evidence(before, statistics),
            notes=notes,
        )

    @property
    def _priors(self) -> list[Gamma] | Improper:
        """A record for each column, or one improper prior for all."""
        if isinstance(self.prior_, dict):
            return list(self.prior_.values())
        return self.prior_ if isinstance(self.prior_, Improper) else [self.prior_]

    def _mle(self) -> Estimate:
        return Estimate(self._statistics.total / self._statistics.total_exposure)

    def _log_likelihood(self, points: Floats) -> Floats:
        return poisson.log_likelihood(self._statistics, points)

    def _confidence_distribution(self) -> ConfidenceLimits:
        return poisson.confidence_limits(self._statistics.total, self._statistics.total_exposure)

    def _prior_distribution(self) -> Posterior | None:
        if isinstance(priors := self._priors, Improper):
            return None
        return poisson.distribution(priors, self._layout())

    def _textbook(self, X: Any, y: Any, sample_weight: Any, exposure: Any = None) -> Target:
        from bayestwin.pymc_models.poisson import textbook

        counted = self.counted_rows(X, None, sample_weight, flat=True)
        rows = count_rows(counted.table, FILL_OR_DROP)
        if exposure is not None:
            exposure = counted_values("exposure", exposure, X, counted)
        target = textbook(rows, counted.weights, self._priors, self._layout(), exposure)
        return target.for_rows(counted.positions)

    def _collapsed(self) -> Target:
        from bayestwin.pymc_models.poisson import collapsed

        return collapsed(self._statistics, self._priors, self._layout())

    def _describe(self) -> Description:
        if isinstance(priors := self._priors, Improper):
            lines = [f"p(rate) ∝ rate^({0 - priors.variance_power:g})"]
        else:
            pairs = zip(self._layout().labels, priors, strict=True)
            lines = [f"{label} ~ Gamma({each.shape:g}, {each.rate:.4g})" for label, each in pairs]
        details = ["The default prior adds one count, and weighs one row at most."]
        mean = "rate" if self._statistics.exposure is None else "rate · exposure"
        formulas = [f"x ~ Poisson({mean})", *lines]
        return Description("Poisson estimation", formulas, details if self._automatic else [])

    def predict_interval(self, level: float = 0.95, *, exposure: Any = None) -> Floats:
        """Return the interval that holds a new count with probability ``level`` or more.

        Its shape is (2,) for one-dimensional input, and (columns, 2) for a table. With an
        ``exposure`` for each of some rows, it has those rows as a first axis.
        """
        sizes = positive_per_row("exposure", exposure, np.size(exposure))
        ends = poisson.predictive_quantile(self.posterior_, sizes, tail_probabilities(level)[:, 0])
        ends = ends[:, 0] if self._statistics.flat else ends
        return ends if np.ndim(exposure) else ends[0]

    @by_partition
    def score_samples(self, X: Any, *, exposure: Any = None) -> Floats:
        """Return the log predictive probability of each new row."""
        rows = count_rows(self.new_rows(X), FILL_OR_REMOVE)
        sizes = positive_per_row("exposure", exposure, len(rows))
        return poisson.log_predictive(self.posterior_, rows, sizes)
