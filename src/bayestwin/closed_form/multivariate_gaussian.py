"""Several Gaussian columns, exactly (Gelman et al., Bayesian Data Analysis, section 3.6).

Everything here has a leading axis of independent groups: one for estimation, and one for each
class in a classifier.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from bayestwin._support.numerics import log_gamma_ratio
from bayestwin._support.typing import Floats
from bayestwin.closed_form.covariance_entries import Covariance
from bayestwin.closed_form.gaussian import LOG_TWO_PI
from bayestwin.closed_form.solution import Estimate
from bayestwin.errors import ImproperPosteriorError, InputError, Option, listing
from bayestwin.layout import Layout, Parameter
from bayestwin.marginals import InverseGamma, Joined, Marginals, StudentT
from bayestwin.posterior import Posterior
from bayestwin.priors import Improper, NormalInverseWishart
from bayestwin.priors.multivariate import DEPENDENT
from bayestwin.sufficient_statistics.moments import Moments


def parameters(columns: Sequence[str], classes: Sequence[str] | None = None) -> Layout:
    """Return ``location[column]`` and ``covariance[column, column]``, for each class if any."""
    leading = {} if classes is None else {"class": tuple(classes)}
    coords = leading | {"column": tuple(columns)}
    square = coords | {"other_column": tuple(columns)}
    return Layout((Parameter("location", coords), Parameter("covariance", square, symmetric=True)))


def _diagonal(matrices: Floats) -> Floats:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def _pack(layout: Layout, location: Floats, covariance: Floats) -> Floats:
    """Turn arrays with an axis of groups into points."""
    leading = location.shape[:-2]
    named = zip(layout.parameters, (location, covariance), strict=True)
    return layout.flatten({p.name: value.reshape(*leading, *p.shape) for p, value in named})


def _unpack(layout: Layout, points: Floats) -> tuple[Floats, Floats, Floats]:
    """Return locations, lower Cholesky factors, and which points have only valid covariances."""
    location, covariance = layout.unflatten(points).values()
    size = location.shape[-1]
    location = location.reshape(*points.shape[:-1], -1, size)
    covariance = covariance.reshape(*location.shape, size)
    try:
        return location, np.linalg.cholesky(covariance), np.ones(points.shape[:-1], dtype=bool)
    except np.linalg.LinAlgError:
        roots, valid = np.zeros_like(covariance) + np.eye(size), np.ones(points.shape[:-1], bool)
        for at in np.ndindex(valid.shape):
            try:
                roots[at] = np.linalg.cholesky(covariance[at])
            except np.linalg.LinAlgError:
                valid[at] = False
        return location, roots, valid


def _forward(lower: Floats, right: Floats) -> Floats:
    """Solve batches of lower triangular systems, a row of all of them at a time."""
    found = np.zeros(np.broadcast_shapes(lower.shape[:-1], right.shape[:-1]) + right.shape[-1:])
    for row in range(lower.shape[-1]):
        known = (lower[..., row, None, :row] @ found[..., :row, :])[..., 0, :]
        found[..., row, :] = (right[..., row, :] - known) / lower[..., row, row, None]
    return found


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MultivariatePosterior(Posterior):
    """A normal-inverse-Wishart distribution for each of g groups, in d columns.

    Attributes
    ----------
    mean, mean_count, covariance_dof
        As in `NormalInverseWishart`, of shapes (g, d), (g,) and (g,).
    root
        The lower Cholesky factors of `covariance_scale`, of shape (g, d, d).
    """

    layout: Layout
    mean: Floats
    mean_count: Floats
    covariance_dof: Floats
    root: Floats

    @property
    def covariance_scale(self) -> Floats:
        """The scale matrices, of shape (g, d, d)."""
        return self.root @ self.root.mT

    @property
    def _size(self) -> int:
        return self.mean.shape[1]

    @property
    def _student_dof(self) -> Floats:
        return self.covariance_dof - self._size + 1

    @property
    def _bartlett_dof(self) -> Floats:
        """The degrees of freedom of the chi variates on the diagonal of Bartlett's factor."""
        return self._student_dof[:, None] + np.arange(self._size)

    def _student(self, inflation: Floats) -> StudentT:
        variance = (self.root**2).sum(axis=-1) * (inflation / self._student_dof)[:, None]
        return StudentT(self._student_dof[:, None], self.mean, np.sqrt(variance))

    @property
    def marginals(self) -> Marginals:  # noqa: D102
        i, j = np.triu_indices(self._size)
        scale, dof = self.covariance_scale, self._student_dof[:, None]
        own, slope = scale[:, i, i], scale[:, i, j] / scale[:, i, i]
        left = np.maximum(scale[:, j, j] / own - slope**2, 0)
        entries = Covariance(dof / 2, own / 2, slope, np.sqrt(left / (dof + 1)))
        return Joined([self._student(1 / self.mean_count), entries])

    def mode(self) -> Floats:  # noqa: D102
        divisor = self.covariance_dof + self._size + 2
        return _pack(self.layout, self.mean, self.covariance_scale / divisor[:, None, None])

    @property
    def rounding_remedy(self) -> str:  # noqa: D102
        inflation = (np.linalg.inv(self.root) ** 2).sum(axis=1) * (self.root**2).sum(axis=2)
        dependent = np.array(self.layout.coords["column"])[(inflation > 1e8).any(axis=0)].tolist()
        return DEPENDENT.format(listing(dependent)) if dependent else super().rounding_remedy

    def combination(self, weights: Floats) -> StudentT | None:
        """Return the distribution of a weighted sum, if it is of one group's locations alone."""
        if len(self.mean) > 1 or weights[self._size :].any():
            return None
        weights, dof = weights[: self._size], self._student_dof
        scale = np.linalg.norm(weights @ self.root[0]) / np.sqrt(self.mean_count * dof)
        return StudentT(dof, self.mean[0] @ weights, scale)

    def log_normaliser(self) -> float:
        """Return the log of the integral of the density's kernel, summed over the groups."""
        size, dof = self._size, self.covariance_dof
        log_root = np.log(_diagonal(self.root)).sum(axis=1)
        wishart = special.multigammaln(dof / 2, size) + dof * (size * np.log(2) / 2 - log_root)
        return float((wishart + size * (LOG_TWO_PI - np.log(self.mean_count)) / 2).sum())

    def _standardised(self, location: Floats, roots: Floats) -> tuple[Floats, Floats]:
        gap = (location - self.mean) * np.sqrt(self.mean_count)[:, None]
        return _forward(roots, gap[..., None])[..., 0], _forward(roots, self.root)

    def _logpdf(self, points: Floats) -> Floats:
        location, roots, valid = _unpack(self.layout, points)
        gap, bartlett = self._standardised(location, roots)
        volume = np.log(_diagonal(roots)).sum(axis=-1) * (self.covariance_dof + self._size + 2)
        kernel = -volume - ((gap**2).sum(axis=-1) + (bartlett**2).sum(axis=(-2, -1))) / 2
        return np.where(valid, kernel.sum(axis=-1) - self.log_normaliser(), -np.inf)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        size = (*shape, *self.mean.shape)
        bartlett = np.tril(rng.standard_normal((*size, self._size)), -1)
        bartlett += np.sqrt(rng.chisquare(self._bartlett_dof, size))[..., None] * np.eye(self._size)
        roots = self.root @ _forward(bartlett, np.eye(self._size))
        gap = (roots @ rng.standard_normal((*size, 1)))[..., 0] / np.sqrt(self.mean_count)[:, None]
        return _pack(self.layout, self.mean + gap, roots @ roots.mT)

    def _normal_scores(self, points: Floats) -> Floats:
        location, roots, valid = _unpack(self.layout, points)
        gap, bartlett = self._standardised(location, roots)
        chi, scores, own = _diagonal(bartlett), -bartlett.mT, np.arange(self._size)
        variances = InverseGamma(self._bartlett_dof / 2, 0.5)
        flat = variances.normal_scores(chi.reshape(-1, self.mean.size) ** -2)
        scores[..., own, own] = flat.reshape(chi.shape)
        return np.where(valid[..., None], _pack(self.layout, gap, scores), np.nan)

    def predictive(self) -> StudentT:
        """Return the distribution of each column of a new row."""
        return self._student(1 + 1 / self.mean_count)

    def log_predictive(self, rows: Floats) -> Floats:
        """Return each group's multivariate Student-t log density of the rows: (rows, groups)."""
        size, dof, inflation = self._size, self._student_dof, 1 + 1 / self.mean_count
        distance = np.column_stack(
            [
                np.hypot.reduce(solve_triangular(root, (rows - mean).T, lower=True), initial=0)
                for root, mean in zip(self.root, self.mean, strict=True)
            ]
        )
        constant = log_gamma_ratio(dof / 2, size / 2) - size * np.log(np.pi * inflation) / 2
        with np.errstate(divide="ignore"):  # far rows would overflow if squared
            decay = np.logaddexp(0, 2 * np.log(distance) - np.log(inflation))
        return constant - np.log(_diagonal(self.root)).sum(axis=1) - (dof + size) / 2 * decay

    def sample_predictive(self, groups: np.ndarray, rng: np.random.Generator) -> Floats:
        """Draw an independent new row from each of the given groups."""
        rows = rng.standard_normal((len(groups), self._size))
        for group, root in enumerate(self.root):
            rows[groups == group] = rows[groups == group] @ root.T
        spread = (1 + 1 / self.mean_count[groups]) / rng.chisquare(self._student_dof[groups])
        return self.mean[groups] + rows * np.sqrt(spread)[:, None]


def distribution(priors: Sequence[NormalInverseWishart], layout: Layout) -> MultivariatePosterior:
    """Return the distribution that a prior for each group describes."""
    return MultivariatePosterior(
        layout=layout,
        mean=np.array([prior.mean for prior in priors]),
        mean_count=np.array([prior.mean_count for prior in priors]),
        covariance_dof=np.array([prior.covariance_dof for prior in priors]),
        root=np.linalg.cholesky([prior.covariance_scale for prior in priors]),
    )


def _stacked(groups: Sequence[Moments]) -> tuple[Floats, Floats, Floats]:
    """Return the counts, the means and the upper roots of the scatters."""
    counts, means = np.array([g.count for g in groups]), np.array([g.mean for g in groups])
    return counts, means, np.array([group.root() for group in groups])


def update(prior: MultivariatePosterior, groups: Sequence[Moments]) -> MultivariatePosterior:
    """Return the posterior. The scale is updated as a root, so that no digits are squared away."""
    count, mean, roots = _stacked(groups)
    total, gap = prior.mean_count + count, prior.mean - mean
    shift = gap * np.sqrt(count * prior.mean_count / total)[:, None]
    upper = np.linalg.qr(np.concatenate([roots, prior.root.mT, shift[:, None]], axis=1), "r")
    return MultivariatePosterior(
        layout=prior.layout,
        mean=mean + gap * (prior.mean_count / total)[:, None],
        mean_count=total,
        covariance_dof=prior.covariance_dof + count,
        root=upper.mT * np.sign(_diagonal(upper))[:, None],
    )


def update_improper(prior: Improper, moments: Moments, layout: Layout) -> MultivariatePosterior:
    """Return the posterior of one group under an improper prior."""
    count, mean, roots = _stacked([moments])
    size = mean.shape[1]
    needed = max(2 * size + 1 - 2 * prior.variance_power, size)
    if moments.count <= needed:
        raise ImproperPosteriorError(
            f"for {size} columns this improper prior needs more than {needed:g} rows, but there "
            f"are {moments.count:g}; add rows, or use ",
            Option("prior", "auto"),
        )
    if dependent := np.array(layout.coords["column"])[_diagonal(roots)[0] == 0].tolist():
        raise ImproperPosteriorError(
            f"an improper prior gives no posterior, because {listing(dependent)} is constant or a "
            "combination of earlier columns; drop it, or use ",
            Option("prior", "auto"),
        )
    dof = count + 2 * prior.variance_power - size - 2
    return MultivariatePosterior(
        layout=layout, mean=mean, mean_count=count, covariance_dof=dof, root=roots.mT
    )


def log_evidence(prior: MultivariatePosterior, posterior: MultivariatePosterior) -> float:
    """Return the log density of the rows that turned this prior into this posterior."""
    cells = (posterior.covariance_dof - prior.covariance_dof).sum() * prior.mean.shape[1]
    return float(posterior.log_normaliser() - prior.log_normaliser() - cells * LOG_TWO_PI / 2)


def mle(groups: Sequence[Moments], layout: Layout) -> Estimate:
    """Return the sample means and the covariances with divisor n."""
    count, mean, roots = _stacked(groups)
    count = np.where(count > 0, count, np.nan)
    singular = (_diagonal(roots) == 0).any(axis=1)
    covariance = np.array([group.scatter for group in groups]) / count[:, None, None]
    covariance[singular], mean[np.isnan(count)] = np.nan, np.nan
    note = (
        "Where the rows are too few, or columns are constant or collinear, the likelihood is "
        "unbounded and the covariance has no MLE."
    )
    return Estimate(_pack(layout, mean, covariance), [note] if singular.any() else [])


def log_likelihood(groups: Sequence[Moments], layout: Layout, points: Floats) -> Floats:
    """Return the log density of the rows at each point; NaN where a covariance is invalid."""
    count, mean, scatter_roots = _stacked(groups)
    location, roots, valid = _unpack(layout, points)
    squares = (_forward(roots, scatter_roots.mT) ** 2).sum(axis=(-2, -1))
    squares += count * (_forward(roots, (mean - location)[..., None]) ** 2).sum(axis=(-2, -1))
    volume = count * (2 * np.log(_diagonal(roots)) + LOG_TWO_PI).sum(axis=-1)
    return np.where(valid, -(squares + volume).sum(axis=-1) / 2, np.nan)


def row_density(layout: Layout, points: Floats) -> Callable[[Floats], Floats]:
    """Return a function from rows to their log densities, as (point, row, group)."""
    location, roots, valid = _unpack(layout, points)
    if not valid.all():
        raise InputError("some draws of the covariance are not positive definite; sample again")
    whiteners = _forward(roots, np.eye(location.shape[-1])).mT
    constant = -(np.log(_diagonal(roots)) + LOG_TWO_PI / 2).sum(axis=-1, keepdims=True)

    def log_density(rows: Floats) -> Floats:
        with np.errstate(over="ignore"):
            squares = (((rows - location[..., None, :]) @ whiteners) ** 2).sum(axis=-1)
        if not np.isfinite(squares).all():
            raise InputError("a row lies too far from the classes to square; check its units")
        return (constant - squares / 2).mT

    return log_density


def confidence_distribution(moments: Moments) -> Marginals | None:
    """Return the pivots' distributions for each column's mean and variance; NaN for the rest."""
    if moments.count <= 1:
        return None
    dof, (i, j) = moments.count - 1, np.triu_indices(len(moments.mean))
    squares = np.where(moments.scatter.diagonal() > 0, moments.scatter.diagonal(), np.nan)
    location = StudentT(dof, moments.mean, np.sqrt(squares / dof / moments.count))
    return Joined([location, InverseGamma(dof / 2, np.where(i == j, squares[i] / 2, np.nan))])
