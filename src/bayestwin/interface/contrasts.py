"""Linear combinations of one fit's parameters, and differences and ratios between two fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import isqrt
from numbers import Real
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Seed
from bayestwin.errors import InputError, Option, listing, quote, unknown
from bayestwin.interface.protocols import HasTwins
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.layout import Layout
from bayestwin.marginals import Empirical, Marginal, Marginals, Multiple, OfTwo, Ratio, Source, Sum
from bayestwin.posterior import Density, Posterior

_FEWEST_DRAWS, _MOST_DRAWS = 2000, 100_000
_VALUES_AT_ONCE, _VALUES_IN_ALL = 10**6, 10**7


@runtime_checkable
class Combines(Protocol):
    """A posterior that knows the distribution of some linear combinations."""

    def combination(self, weights: Floats) -> Marginals | None:
        """Return the one distribution of ``point @ weights``, or None if it is not known."""


@runtime_checkable
class Factorises(Protocol):
    """A posterior in which some components are independent."""

    def are_independent(self, first: int, second: int) -> bool:
        """Say whether the components at these two positions are."""


@dataclass(frozen=True, eq=False, repr=False)
class Contrast(Marginal):
    """The posterior of one derived quantity, with ``mean``, ``sd``, ``pdf``, ``cdf``, ``quantile``.

    Attributes
    ----------
    method
        ``"algebra"``, ``"quadrature"``, ``"importance sampling"`` or ``"Monte Carlo"``.
    error
        The estimated numerical error, in sds. For draws it is the standard error of the mean; the
        ends of a 95% interval err nearly three times as much.
    """

    method: str = "algebra"
    error: float = 0.0
    _even: int = field(default=0, kw_only=True)
    """The value that means no effect: 0, or 1 for a ratio."""

    @property
    def notes(self) -> list[str]:
        """Sentences that say why the mean or the sd is NaN."""
        why = "a tail is too heavy"
        if self._even:
            why = "the denominator can be too near 0, or the numerator's tail is too heavy"
        moments = {"mean": self.mean(), "sd": self.sd()}
        return [f"The {name} does not exist: {why}." for name, x in moments.items() if np.isnan(x)]

    def interval(self, level: float = 0.95) -> Floats:
        """Return the ends of the equal-tailed credible interval, with shape (2,)."""
        return self.quantile(tail_probabilities(level)[:, 0])

    def probability_above(self, value: float = 0.0) -> float:
        """Return the probability that the quantity is positive, or above another ``value``."""
        return float(self._alone.sf(np.array([value], dtype=float))[0])

    def __repr__(self) -> str:
        lower, median, upper = self.quantile([0.025, 0.5, 0.975])
        error = f", error {self.error:.1g} sd" if self.error else ""
        above = self.probability_above(self._even)
        return (
            f"<Contrast: median {median:.6g}, 95% interval {lower:.6g} to {upper:.6g}, "
            f"P(> {self._even}) = {above:.4g}; by {self.method}{error}>"
        )


def _weight_vector(weights: Any, layout: Layout, zeros: Sequence[str]) -> Floats:
    if not isinstance(weights, Mapping | pd.Series):
        raise InputError(
            "a contrast takes a weight for each of some rows of summary(), as in "
            f"{{{layout.labels[0]!r}: 1}}, not {quote(weights)}"
        )
    vector = np.zeros(layout.size)
    for label, weight in weights.items():
        if label not in layout.labels and label not in zeros:
            raise unknown("parameter", label, [*layout.labels, *zeros])
        if not (isinstance(weight, Real) and np.isfinite(float(weight))):
            raise InputError(
                f"the weight of {quote(label)} must be a finite number, not {quote(weight)}"
            )
        if label in layout.labels:
            vector[layout.labels.index(label)] += weight
    if not vector.any():
        if baselines := [label for label in zeros if label in weights]:
            raise InputError(f"{listing(baselines)} is a baseline, so this contrast is exactly 0")
        raise InputError("a contrast needs a weight that is not 0")
    return vector


def _by_quadrature(distribution: OfTwo, error: float) -> Contrast:
    return Contrast(distribution, "quadrature", max(error, distribution.error()))


def _without_draws(posterior: Posterior, weights: Floats) -> Contrast | None:
    used = np.flatnonzero(weights).tolist()

    def term(at: int) -> Multiple:
        return Multiple(posterior.marginals.take([at]), weights[at])

    known = posterior.combination(weights) if isinstance(posterior, Combines) else None
    if known is None and len(used) == 1:
        known = term(used[0])
    if known is not None:
        method = getattr(posterior, "method", "quadrature") if posterior.error else "algebra"
        return Contrast(known, method, posterior.error)
    if len(used) == 2 and isinstance(posterior, Factorises) and posterior.are_independent(*used):
        first, second = (Marginal(term(at)) for at in used)
        return _by_quadrature(Sum(first, second), posterior.error)
    return None


def _exact_draws(posterior: Posterior, weights: Floats, seed: Seed) -> Floats:
    """Return draws of the combination, or of one for each column of weights."""
    rng, size = np.random.default_rng(seed), len(weights)
    total = min(max(_VALUES_IN_ALL // size, _FEWEST_DRAWS), _MOST_DRAWS)
    batches = (at.stop - at.start for at in blocks(total, size, _VALUES_AT_ONCE))
    return np.concatenate([posterior.sample(batch, rng) @ weights for batch in batches])


def _monte_carlo_error(values: Floats) -> float:
    """Return the standard error of the mean, in sds, by batch means: draws may be correlated."""
    n_batches = isqrt(len(values))
    means = values[: n_batches**2].reshape(n_batches, -1).mean(axis=1)
    if n_batches < 2 or not values.std():
        return float(n_batches < 2)
    return float(means.std(ddof=1) / values.std() / np.sqrt(n_batches))


def contrast(
    posterior: Density,
    weights: Mapping[str, float],
    draws: Floats | None = None,
    seed: Seed = 0,
    *,
    zeros: Sequence[str] = (),
) -> Contrast:
    """Return the posterior of a linear combination of components.

    Parameters
    ----------
    weights
        A weight for each of some labels, as in ``{"coef[a]": 1, "coef[b]": -1}``.
    draws
        Points of shape (draws, components), chain after chain, to use in place of the posterior.
    seed
        For the posterior's own draws, which are made if it knows no better way.
    zeros
        Further labels, of quantities that are 0 by definition.
    """
    source = Source(posterior, _weight_vector(weights, posterior.layout, zeros), draws)
    return replace(_combined(source, seed), sources=(source,))


def _drawn(source: Source, seed: Seed) -> tuple[Floats, float]:
    """Return draws of the source's sums, and the error of the posterior behind them."""
    if source.draws is not None:
        return source.draws @ source.weights, 0.0
    return _exact_draws(source.posterior, source.weights, seed), source.posterior.error


def _combined(source: Source, seed: Seed) -> Contrast:
    posterior, vector, n_moments = source.posterior, source.weights, 2
    if source.draws is None:
        if not isinstance(posterior, Posterior):
            raise InputError("this needs the posterior, but fit found only its mode; call sample()")
        if (known := _without_draws(posterior, vector)) is not None:
            return known
    values, error = _drawn(source, seed)
    if isinstance(posterior, Posterior):
        used = posterior.marginals.take(np.flatnonzero(vector))
        n_moments = sum(bool(np.isfinite(moment).all()) for moment in (used.mean(), used.sd()))
    error = float(np.hypot(error, _monte_carlo_error(values)))
    return Contrast(Empirical(values[:, None], n_moments), "Monte Carlo", error)


def _quantity(fit: Any, parameter: str | None) -> Marginal:
    if isinstance(fit, Marginal):  # one of no known origin is its own
        return replace(fit, sources=fit.sources or (Source(fit, np.ones(1)),))
    if not isinstance(fit, HasTwins):
        raise InputError(f"give a fitted model, a marginal or a contrast, not {type(fit).__name__}")
    posterior = fit.twin_pair().reference
    if parameter is None:
        labels = [label for label in posterior.layout.labels if not label.endswith("variance")]
        if len(labels) != 1:
            raise InputError("set ", Option("parameter"), f" to one of {listing(labels)}")
        parameter = labels[0]
    if not isinstance(posterior, Posterior):
        raise InputError(
            f"this fit has no exact marginals; sample it, and give contrast({{{parameter!r}: 1}})"
        )
    return contrast(posterior, {parameter: 1})


def _two(first: Any, second: Any, parameter: str | None) -> tuple[Marginal, Marginal]:
    if first is second:
        raise InputError("the two must be separate fits; within one fit, use its contrast")
    one, other = _quantity(first, parameter), _quantity(second, parameter)
    if 0 in (one.sd(), other.sd()):
        raise InputError("one of the two is known for certain; compare the other with its value")
    return one, other


def _are_independent(first: Source, second: Source) -> bool:
    posterior = first.posterior
    if posterior is not second.posterior:
        return True
    pairs = product(*(np.flatnonzero(each.weights).tolist() for each in (first, second)))
    return isinstance(posterior, Factorises) and all(
        one != other and posterior.are_independent(one, other) for one, other in pairs
    )


def _jointly(one: Marginal, other: Marginal) -> Source | None:
    """Return a source with a column of weights for each, unless the two are independent."""
    if all(_are_independent(*pair) for pair in product(one.sources, other.sources)):
        return None
    if len(sources := one.sources + other.sources) > 2:
        raise InputError(
            "the two share a fit, and one is already a difference or a ratio; work from the fits' "
            "draws, made with different seeds"
        )
    first, second = sources
    draws = second.draws if first.draws is None else first.draws
    return Source(first.posterior, np.column_stack([first.weights, second.weights]), draws)


def _of_two(kind: type[OfTwo], one: Marginal, other: Marginal, factor: float = 1.0) -> Contrast:
    """Return the sum or ratio of one quantity and a multiple of an independent one."""
    error = max(getattr(each, "error", 0.0) for each in (one, other))
    second = other if factor == 1 else Marginal(Multiple(other._alone, factor))  # noqa: SLF001
    return replace(_by_quadrature(kind(one, second), error), sources=one.sources + other.sources)


def difference(first: Any, second: Any, parameter: str | None = None) -> Contrast:
    """Return the posterior of the first fit's parameter less the second's.

    The fits must be independent, as those of two separate groups of rows are. Two quantities of
    one fit are taken jointly. Do not subtract two fits' draws instead: one seed makes them
    dependent.

    Parameters
    ----------
    first, second
        Fitted models. Either may instead be a ``posterior_.marginal`` or a `Contrast`.
    parameter
        A row of ``summary()``. It is not needed for one mean, rate or proportion.

    Examples
    --------
    >>> from bayestwin import BayesianPoisson
    >>> before, after = BayesianPoisson().fit([9, 7, 12]), BayesianPoisson().fit([4, 6, 5])
    >>> round(difference(before, after).probability_above(0), 2)
    0.98
    """
    one, other = _two(first, second, parameter)
    if (both := _jointly(one, other)) is None:
        return _of_two(Sum, one, other, -1.0)
    source = replace(both, weights=both.weights @ [1, -1])
    if not source.weights.any():
        raise InputError("the two are the same quantity of one fit")
    return replace(_combined(source, 0), sources=(source,))


def ratio(first: Any, second: Any, parameter: str | None = None) -> Contrast:
    """Return the posterior of the first fit's parameter over the second's.

    The arguments are those of `difference`. Where the second can be 0, as a Gaussian's mean can,
    the ratio has quantiles but its mean and sd do not exist, and are NaN.
    """
    one, other = _two(first, second, parameter)
    if (both := _jointly(one, other)) is None:
        return replace(_of_two(Ratio, one, other), _even=1)
    values, error = _drawn(both, 0)
    ratios, apart = np.divide(*values.T), Ratio(one, other)
    n_moments = int(np.isfinite([apart.mean(), apart.sd()]).sum())
    error = float(np.hypot(error, _monte_carlo_error(values[:, 0])))
    sources = one.sources + other.sources
    drawn = Empirical(ratios[:, None], n_moments)
    return Contrast(drawn, "Monte Carlo", error, sources=sources, _even=1)
