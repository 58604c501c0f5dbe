"""Gaussian estimation."""

from typing import Any

import numpy as np

from bayestwin._typing import Floats
from bayestwin.closed_form import gaussian as exact
from bayestwin.closed_form.solution import (
    DATA_DEPENDENT_EVIDENCE,
    NO_EVIDENCE,
    Estimate,
    Solution,
)
from bayestwin.description import Description
from bayestwin.errors import InputError
from bayestwin.estimators.conjugate import ConjugateEstimator
from bayestwin.marginals import Marginals
from bayestwin.posterior import Posterior
from bayestwin.priors import Improper, KnownVariance, NormalInverseGamma
from bayestwin.priors.gaussian import default_gaussian_prior
from bayestwin.sufficient_statistics.gaussian import GaussianStatistics
from bayestwin.summaries import tail_probabilities
from bayestwin.tables.table import as_table
from bayestwin.tables.targets import as_weights
from bayestwin.target import Target


class BayesianGaussian(ConjugateEstimator[GaussianStatistics]):
    """The location and variance of a Gaussian column.

    Parameters
    ----------
    prior
        ``"auto"``, ``"reference"``, or a record from `bayestwin.priors`.

    Examples
    --------
    >>> model = BayesianGaussian(prior="reference").fit([1.0, 2.0, 3.0])
    >>> model.summary()["mle"].round(3).tolist()
    [2.0, 0.667]
    """

    def __init__(self, prior: Any = "auto") -> None:
        self.prior = prior

    def _summarise(
        self, X: Any, y: Any, sample_weight: Any, earlier: GaussianStatistics | None
    ) -> GaussianStatistics:
        table = as_table(X, flat=True) if earlier is None else self._rows(X, flat=True)
        return GaussianStatistics.of(table, as_weights(sample_weight, table.n_rows))

    def _solve(self, statistics: GaussianStatistics) -> Solution[Any]:
        moments, prior, notes = statistics.moments, self.prior, []
        if prior == "auto":
            prior, notes = default_gaussian_prior(
                moments.count, moments.mean[0], moments.scatter[0, 0]
            )
            notes.append(DATA_DEPENDENT_EVIDENCE)
        elif prior == "reference":
            prior = Improper(variance_power=1)
        elif not isinstance(prior, NormalInverseGamma | KnownVariance | Improper):
            raise InputError(f"prior must be 'auto', 'reference' or a record, not {prior!r}")
        posterior = exact.distribution(exact.update(prior, moments))
        if isinstance(prior, Improper):
            return Solution(
                posterior=posterior, prior=prior, log_evidence=np.nan, notes=[NO_EVIDENCE]
            )
        evidence = exact.log_evidence(prior, moments)
        return Solution(posterior=posterior, prior=prior, log_evidence=evidence, notes=notes)

    @property
    def _known_variance(self) -> float | None:
        return self.prior_.variance if isinstance(self.prior_, KnownVariance) else None

    def _mle(self) -> Estimate:
        return exact.mle(self._statistics.moments, known_variance=bool(self._known_variance))

    def _log_likelihood(self, points: Floats) -> Floats:
        variance = self._known_variance or points[..., 1]
        return exact.log_likelihood(self._statistics.moments, points[..., 0], variance)

    def _confidence_distribution(self) -> Marginals | None:
        return exact.confidence_distribution(self._statistics.moments, self._known_variance)

    def _prior_distribution(self) -> Posterior | None:
        return None if isinstance(self.prior_, Improper) else exact.distribution(self.prior_)

    def _textbook(self, X: Any, y: Any, sample_weight: Any) -> Target:
        from bayestwin.pymc_models.gaussian import textbook

        table = self._rows(X, flat=True)
        table.require_finite(missing="fill them or drop those rows")
        weights = as_weights(sample_weight, table.n_rows)
        return textbook(table.numbers(0).astype(float), weights, self.prior_, self._layout())

    def _collapsed(self) -> Target:
        from bayestwin.pymc_models.gaussian import collapsed

        return collapsed(self._statistics.moments, self.prior_, self._layout())

    def _describe(self) -> Description:
        return Description("Gaussian estimation", ["x ~ Normal(location, variance)"])

    def predict_interval(self, level: float = 0.95) -> Floats:
        """Return the ends of the interval that holds a new row with probability ``level``."""
        return self.posterior_.predictive().quantile(tail_probabilities(level))[:, 0]
