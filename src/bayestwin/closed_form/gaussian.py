"""One Gaussian column, exactly (Gelman et al., Bayesian Data Analysis, sections 2.5 and 3.3)."""

from dataclasses import dataclass

import numpy as np

from bayestwin._support.typing import Floats
from bayestwin.closed_form import gamma
from bayestwin.closed_form.solution import Estimate
from bayestwin.errors import ImproperPosteriorError, Option
from bayestwin.layout import Layout, Parameter
from bayestwin.marginals import Family, InverseGamma, Joined, Marginals, Normal, StudentT
from bayestwin.posterior import Posterior
from bayestwin.priors import Improper, KnownVariance, NormalInverseGamma
from bayestwin.sufficient_statistics.moments import Moments

LOG_TWO_PI = float(np.log(2 * np.pi))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GaussianPosterior(Posterior):
    """Normal-inverse-gamma distributions: one, or an independent array of them.

    The fields mean what they do in `NormalInverseGamma`, and are scalars or flat vectors. The
    layout holds a location and then a variance, of one shape.
    """

    layout: Layout
    mean: Floats | float
    mean_count: Floats | float
    variance_shape: Floats | float
    variance_scale: Floats | float

    @property
    def _variance(self) -> InverseGamma:
        return InverseGamma(self.variance_shape, self.variance_scale)

    def _location_given(self, variance: Floats) -> tuple[Floats | float, Floats]:
        return self.mean, np.sqrt(variance / self.mean_count)

    def _student(self, inflation: Floats | float) -> StudentT:
        scale = np.sqrt(self.variance_scale / self.variance_shape * inflation)
        return StudentT(2 * self.variance_shape, self.mean, scale)

    @property
    def marginals(self) -> Marginals:  # noqa: D102
        return Joined(self.families())

    def families(self) -> list[Family]:
        """Return the marginal of each parameter."""
        return [self._student(1 / self.mean_count), self._variance]

    def predictive(self) -> StudentT:
        """Return the distribution of a new row."""
        return self._student(1 + 1 / self.mean_count)

    def mode(self) -> Floats:  # noqa: D102
        return np.hstack([self.mean, self.variance_scale / (self.variance_shape + 1.5)])

    def _logpdf(self, points: Floats) -> Floats:
        location, variance = np.split(points, 2, axis=-1)
        centre, sd = self._location_given(np.where(variance > 0, variance, 1.0))
        given = -0.5 * (((location - centre) / sd) ** 2 + LOG_TWO_PI) - np.log(sd)
        return (self._variance.logpdf(variance) + given).sum(axis=-1)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        size = (*shape, self.layout.size // 2)
        variance = self.variance_scale / rng.standard_gamma(self.variance_shape, size)
        return np.concatenate([rng.normal(*self._location_given(variance)), variance], axis=-1)

    def _normal_scores(self, points: Floats) -> Floats:
        location, variance = np.split(points, 2, axis=-1)
        centre, sd = self._location_given(variance)
        scores = [(location - centre) / sd, self._variance.normal_scores(variance)]
        return np.concatenate(scores, axis=-1)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LocationPosterior(Posterior):
    """A normal distribution of the location, for rows of known ``variance``."""

    mean: float
    mean_variance: float
    variance: float
    layout = Layout((Parameter("location"),))

    @property
    def marginals(self) -> Normal:  # noqa: D102
        return Normal(self.mean, np.sqrt(self.mean_variance))

    def families(self) -> list[Family]:
        """Return the marginal of each parameter."""
        return [self.marginals]

    def predictive(self) -> Normal:
        """Return the distribution of a new row."""
        return Normal(self.mean, np.sqrt(self.mean_variance + self.variance))

    def mode(self) -> Floats:  # noqa: D102
        return np.array([self.mean])

    def _logpdf(self, points: Floats) -> Floats:
        return self.marginals.logpdf(points)[..., 0]

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return rng.normal(self.mean, np.sqrt(self.mean_variance), (*shape, 1))

    def _normal_scores(self, points: Floats) -> Floats:
        return self.marginals.normal_scores(points)


def _scalars(moments: Moments) -> tuple[float, float, float]:
    return moments.count, float(moments.mean[0]), float(moments.scatter[0, 0])


def distribution(
    record: NormalInverseGamma | KnownVariance,
) -> GaussianPosterior | LocationPosterior:
    """Return the distribution that a prior, or an updated prior, describes."""
    if isinstance(record, KnownVariance):
        return LocationPosterior(**vars(record))
    return GaussianPosterior(
        layout=Layout((Parameter("location"), Parameter("variance"))), **vars(record)
    )


def update(
    prior: NormalInverseGamma | KnownVariance | Improper, moments: Moments
) -> NormalInverseGamma | KnownVariance:
    """Return the posterior, as the prior for further rows."""
    count, mean, scatter = _scalars(moments)
    if isinstance(prior, Improper):
        return _update_improper(prior, count, mean, scatter)
    if isinstance(prior, KnownVariance):
        total = prior.variance / prior.mean_variance + count
        return KnownVariance(
            mean=mean + (prior.mean - mean) * (prior.variance / prior.mean_variance / total),
            mean_variance=prior.variance / total,
            variance=prior.variance,
        )
    total = prior.mean_count + count
    gap = prior.mean - mean
    return NormalInverseGamma(
        mean=mean + gap * (prior.mean_count / total),
        mean_count=total,
        variance_shape=prior.variance_shape + count / 2,
        variance_scale=prior.variance_scale
        + (scatter + gap**2 * (count * prior.mean_count / total)) / 2,
    )


def _update_improper(
    prior: Improper, count: float, mean: float, scatter: float
) -> NormalInverseGamma:
    needed = 3 - 2 * prior.variance_power
    if count <= needed:
        raise ImproperPosteriorError(
            f"this improper prior needs more than {needed:g} {'row' if needed == 1 else 'rows'}, "
            "but there "
            f"{'is' if count == 1 else 'are'} {count:g}; add rows, or use ",
            Option("prior", "auto"),
        )
    if scatter == 0:
        raise ImproperPosteriorError(
            "the data are constant, so an improper prior gives no posterior; use ",
            Option("prior", "auto"),
        )
    return NormalInverseGamma(
        mean=mean, mean_count=count, variance_shape=(count - needed) / 2, variance_scale=scatter / 2
    )


def log_evidence(prior: NormalInverseGamma | KnownVariance, moments: Moments) -> float:
    """Return the log density of the rows, with the parameters integrated out."""
    count, mean, scatter = _scalars(moments)
    if isinstance(prior, KnownVariance):
        spread = prior.variance + count * prior.mean_variance
        squares = scatter / prior.variance + count * (mean - prior.mean) ** 2 / spread
        volume = count * (LOG_TWO_PI + np.log(prior.variance)) + np.log(spread / prior.variance)
        return float(-(squares + volume) / 2)

    def log_normaliser(record: NormalInverseGamma) -> float:
        of_variance = gamma.log_normaliser(record.variance_shape, record.variance_scale)
        return of_variance - np.log(record.mean_count) / 2

    posterior = update(prior, moments)
    assert isinstance(posterior, NormalInverseGamma)
    return float(log_normaliser(posterior) - log_normaliser(prior) - count * LOG_TWO_PI / 2)


def mle(moments: Moments, *, known_variance: bool) -> Estimate:
    """Return the sample mean and, unless it is known, the variance with divisor n."""
    count, mean, scatter = _scalars(moments)
    if known_variance:
        return Estimate(np.array([mean]))
    if scatter == 0:
        note = "The data are constant, so the likelihood is unbounded and the variance has no MLE."
        return Estimate(np.array([mean, np.nan]), [note])
    return Estimate(np.array([mean, scatter / count]))


def log_likelihood(moments: Moments, location: Floats, variance: Floats | float) -> Floats:
    """Return the log density of the rows at the given parameter values."""
    count, mean, scatter = _scalars(moments)
    squares = scatter + count * (mean - location) ** 2
    return -(squares / variance + count * (LOG_TWO_PI + np.log(variance))) / 2


def confidence_distribution(moments: Moments, known_variance: float | None) -> Marginals | None:
    """Return the pivots' distributions, whose quantiles are the classical confidence limits."""
    count, mean, scatter = _scalars(moments)
    if known_variance is not None:
        return Normal(mean, np.sqrt(known_variance / count))
    if count <= 1 or scatter == 0:
        return None
    location = StudentT(count - 1, mean, np.sqrt(scatter / (count - 1) / count))
    return Joined([location, InverseGamma((count - 1) / 2, scatter / 2)])
