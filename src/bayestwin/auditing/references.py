"""Whatever a user offers as the right answer becomes a `Density`: a fit, or SciPy distributions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayestwin._support.typing import Floats, Integers
from bayestwin.errors import InputError
from bayestwin.interface.protocols import HasTwins
from bayestwin.layout import Layout, Parameter
from bayestwin.marginals import Marginals
from bayestwin.posterior import Density, Independent, Posterior

UNNAMED = "x"
"""The name of the parameter of a SciPy distribution that comes without one."""


@runtime_checkable
class OfModel(Protocol):
    """The density of a user's model, which can compute some variables from the others."""

    derived: tuple[str, ...]

    def complete(self, values: Mapping[str, ArrayLike]) -> Floats:
        """Return points from values of the variables that are not ``derived``."""

    def from_free(self, values: Mapping[str, ArrayLike]) -> Floats:
        """Return points from values of the PyMC model's free variables."""


def of_model(posterior: Density | None) -> OfModel | None:
    """Return the user's model behind a posterior, if there is one."""
    integrand = getattr(posterior, "integrand", None)
    return integrand if isinstance(integrand, OfModel) else None


def as_density(reference: Any) -> Density:
    """Return the posterior that a reference stands for."""
    if isinstance(reference, Density):
        return reference
    if isinstance(reference, HasTwins):
        if not getattr(reference, "__sklearn_is_fitted__", lambda: True)():
            raise InputError(f"this {type(reference).__name__} has no posterior_ yet; fit it first")
        return reference.twin_pair().reference
    named = reference if isinstance(reference, Mapping) and reference else {UNNAMED: reference}
    return FromSciPy([_Frozen(str(name), each) for name, each in named.items()])


class FromSciPy(Independent):
    """SciPy distributions by name. Several are marginals, and say nothing of their dependence."""

    def scored(self) -> Integers:  # noqa: D102
        return super().scored() if len(self.parts) == 1 else np.arange(0)

    def unscored(self) -> Integers:  # noqa: D102
        return super().unscored() if len(self.parts) == 1 else np.arange(self.layout.size)

    def _normal_scores(self, points: Floats) -> Floats:
        return super()._normal_scores(points)[..., : len(self.scored())]


@dataclass(frozen=True, eq=False)
class _Columns(Marginals):
    """The entries ``kept`` of a univariate distribution whose parameters have the given shape.

    SciPy's frozen distributions and its newer random variables name some methods differently.
    """

    distribution: Any
    shape: tuple[int, ...]
    kept: Integers

    def _method(self, *names: str) -> Callable[..., Floats]:
        return next(getattr(self.distribution, n) for n in names if hasattr(self.distribution, n))

    def _at(self, function: Callable[..., Floats], x: Any) -> Floats:
        leading = np.shape(x)[:-1]
        every = np.zeros((*leading, np.prod(self.shape, dtype=int)))
        every[..., self.kept] = x
        return function(every.reshape(leading + self.shape)).reshape(every.shape)[..., self.kept]

    def _moment(self, *names: str) -> Floats:
        values = np.ravel(self._method(*names)())[self.kept]
        return np.where(np.isfinite(values), values, np.nan)

    @property
    def _discrete(self) -> bool:
        pmf = getattr(self.distribution, "pmf", None)
        return pmf is not None and bool(np.any(pmf(self.distribution.median()) > 0))

    def _stepped(self, x: Any) -> Any:
        """Return x, floored if discrete: SciPy's newer variables interpolate between integers."""
        return np.floor(x) if self._discrete else x

    def __len__(self) -> int:
        return len(self.kept)

    def take(self, indices: ArrayLike) -> "_Columns":
        return replace(self, kept=self.kept[np.atleast_1d(indices)])

    def mean(self) -> Floats:
        return self._moment("mean")

    def sd(self) -> Floats:
        return self._moment("std", "standard_deviation")

    def logpdf(self, x: Any) -> Floats:
        return self._at(self._method("logpmf" if self._discrete else "logpdf"), x)

    def cdf(self, x: Any) -> Floats:
        return self._at(self.distribution.cdf, self._stepped(x))

    def sf(self, x: Any) -> Floats:
        return self._at(self._method("sf", "ccdf"), self._stepped(x))

    def quantile(self, probability: Any) -> Floats:
        return self._at(self._method("ppf", "icdf"), probability)


class _Frozen(Posterior):
    """One SciPy distribution. With arrays for parameters, a univariate one gives only marginals."""

    def __init__(self, name: str, distribution: Any) -> None:
        self._joint, univariate = distribution, _univariate(distribution)
        self._family = None if univariate is distribution else type(distribution).__name__
        median = np.asarray(univariate.median())
        if np.isnan(median).any():
            raise InputError(f"the distribution of {name!r} has invalid parameters")
        self._columns = _Columns(univariate, median.shape, np.arange(median.size))
        labels = [tuple(map(str, range(length))) for length in median.shape]
        coords = {f"{name}_dim_{axis}": each for axis, each in enumerate(labels)}
        self.layout = Layout((Parameter(name, coords),))

    @property
    def marginals(self) -> Marginals:
        return self._columns

    def scored(self) -> Integers:
        return np.arange(self.layout.size - (self._family == _DIRICHLET) if self._family else 0)

    def unscored(self) -> Integers:
        return np.arange(0 if self._family else self.layout.size)

    def _logpdf(self, points: Floats) -> Floats:
        if self._family is None:
            return self._columns.logpdf(points).sum(axis=-1)
        rows = points.reshape(-1, self.layout.size)
        values = self._joint.logpdf(rows.T if self._family == _DIRICHLET else rows)
        return np.reshape(values, points.shape[:-1])

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        if self._family is None:
            return self._columns.quantile(rng.random((*shape, self.layout.size)))
        return np.reshape(self._joint.rvs(np.prod(shape), random_state=rng), (*shape, -1))

    def _normal_scores(self, points: Floats) -> Floats:
        joint = self._joint
        if self._family is None:
            return points[..., :0]
        if self._family == _DIRICHLET:  # each cell's share of what the earlier ones left is a beta
            left = np.cumsum(points[..., ::-1], axis=-1)[..., :0:-1]
            later = np.cumsum(joint.alpha[::-1])[-2::-1]
            return special.ndtri(special.betainc(joint.alpha[:-1], later, points[..., :-1] / left))
        centre, scale = (joint.loc, joint.shape) if self._family == _T else (joint.mean, joint.cov)
        white = (points - centre) @ np.linalg.inv(np.linalg.cholesky(scale)).T
        if self._family != _T:
            return white
        dof, earlier = joint.df + np.arange(len(centre)), np.cumsum(white**2, axis=-1) - white**2
        t = white * np.sqrt(dof / (joint.df + earlier))
        return -np.sign(t) * special.ndtri(special.stdtr(dof, -abs(t)))


_NORMAL, _T, _DIRICHLET = "multivariate_normal_frozen", "multivariate_t_frozen", "dirichlet_frozen"


def _univariate(distribution: Any) -> Any:
    """Return a univariate distribution as it is, or the marginals of a multivariate one."""
    from scipy import stats

    family = type(distribution).__name__
    if family == _DIRICHLET:
        return stats.beta(distribution.alpha, distribution.alpha.sum() - distribution.alpha)
    if family in (_NORMAL, _T):
        scale = distribution.shape if family == _T else distribution.cov
        try:
            sd = np.linalg.norm(np.linalg.cholesky(scale), axis=1)
        except np.linalg.LinAlgError:
            raise InputError("the reference is singular; audit the components that vary") from None
        if family == _T:
            return stats.t(distribution.df, distribution.loc, sd)
        return stats.norm(distribution.mean, sd)
    if isinstance(distribution, stats.rv_continuous | stats.rv_discrete):
        raise InputError(f"call {distribution.name} with its parameters, as in stats.norm(0, 1)")
    if not (hasattr(distribution, "cdf") and hasattr(distribution, "median")):
        raise InputError(
            "posterior must be a fitted estimator or its posterior_, a twin, a SciPy distribution "
            "(univariate, multivariate_normal, multivariate_t or dirichlet) or a dict of such "
            f"distributions, not {family}; for a PyMC or Bambi model, pass bayestwin.twin(model)"
        )
    return distribution
