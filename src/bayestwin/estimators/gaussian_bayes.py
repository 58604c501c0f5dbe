"""A Bayes classifier with a full covariance for each class."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any, Literal, Self, override

import numpy as np
from scipy import special

from bayestwin import limits
from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form import dirichlet, multivariate_gaussian
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE, Estimate, Solution
from bayestwin.description import Description
from bayestwin.errors import listing
from bayestwin.estimators.arguments import checked_prior
from bayestwin.estimators.classifier import (
    SCORES_AT_ONCE,
    BayesClassifierMixin,
    warn_of_empty_classes,
)
from bayestwin.estimators.conjugate import ConjugateEstimator
from bayestwin.estimators.descriptions.gaussian import describe_classes
from bayestwin.layout import Layout, Parameter
from bayestwin.posterior import Independent, Posterior
from bayestwin.priors import NormalInverseWishart
from bayestwin.priors._fields import require_positive
from bayestwin.priors.multivariate import default_multivariate_priors
from bayestwin.sufficient_statistics.gaussian import ClassStatistics
from bayestwin.sufficient_statistics.moments import Moments
from bayestwin.tables.labels import label_array, positions
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.rows import finite_rows, weights_after_dropping
from bayestwin.tables.table import FILL_OR_DROP, FILL_OR_REMOVE, Table, as_table
from bayestwin.tables.targets import as_classes, listed_classes
from bayestwin.target import Target


def _modelled(statistics: ClassStatistics, *, automatic: bool) -> Integers:
    """Return the columns that are modelled.

    A constant column has no scale from which to build a default prior, and tells no class from
    another.
    """
    varying = reduce(Moments.merge, statistics.groups).scatter.diagonal() > 0
    if not (automatic and varying.any()):
        varying[:] = True
    return np.flatnonzero(varying)


class GaussianBayesClassifier(BayesClassifierMixin, ConjugateEstimator[ClassStatistics]):
    """Quadratic discriminant analysis with every parameter integrated out.

    ::

        class_probability ~ Dirichlet(concentration)
        location[c], covariance[c] ~ NormalInverseWishart
        x | c ~ MultivariateNormal(location[c], covariance[c])

    Unlike naive Bayes it counts correlated columns once. It works with fewer rows than columns,
    but needs complete, numeric rows.

    Parameters
    ----------
    prior
        ``"auto"``, or one `NormalInverseWishart` record for all the classes.
    concentration
        The Dirichlet prior's count for each class.
    missing
        Whether to refuse rows that have a missing cell, or to drop them and count them in
        ``n_dropped_``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, sorted.
    prior_ : dict
        Each class's `NormalInverseWishart`.

    Notes
    -----
    A class's probability is proportional to its number of rows plus ``concentration``, times its
    multivariate Student-t predictive density.

    The default prior centres each class on its own mean, so the distance between classes does not
    blur them. Its scale comes from the covariance pooled within classes, so a small class borrows
    its shape from the others. It leaves constant columns out.

    Examples
    --------
    >>> X = [[0, 0], [1, 1.2], [2, 1.9], [0, 2], [1, 0.9], [2, 0.1]]
    >>> GaussianBayesClassifier().fit(X, ["up"] * 3 + ["down"] * 3).predict([[3, 3]]).tolist()
    ['up']
    """

    saved_types = (ClassStatistics,)

    def __init__(
        self,
        prior: Any = "auto",
        *,
        concentration: float = 1.0,
        missing: Literal["raise", "drop"] = "raise",
    ) -> None:
        self.prior = prior
        self.concentration = concentration
        self.missing = missing

    @override
    def summarise(
        self, X: Any, y: Any, sample_weight: Any, earlier: ClassStatistics | None
    ) -> ClassStatistics:
        table = as_table(X).require_columns() if earlier is None else self.fitted_table(X)
        weights, n_dropped = weights_after_dropping(table, y, sample_weight, self.missing)
        classes, n_columns = as_classes(y, table.n_rows, weights), len(table.names)
        limits.DENSE_COLUMNS.check(n_columns)
        limits.COVARIANCE_CELLS.check(len(classes.levels) * n_columns**2)
        statistics = ClassStatistics.of(table, classes, weights)
        return replace(statistics, n_dropped=n_dropped)

    def _with_classes(self, statistics: ClassStatistics, classes: Any) -> ClassStatistics:
        return statistics.with_classes(listed_classes(classes))

    def _adopt(self, statistics: ClassStatistics, *, final: bool) -> Self:
        super()._adopt(statistics, final=final)
        if final:
            warn_of_empty_classes(statistics.classes, self._counts)
        return self

    @override
    def solve(self, statistics: ClassStatistics) -> Solution[Any]:
        require_positive(concentration=self.concentration)
        automatic = checked_prior(self.prior, ("auto",), NormalInverseWishart) == "auto"
        columns = _modelled(statistics, automatic=automatic)
        groups = [group.take(columns) for group in statistics.groups]
        names = [statistics.schema.names[column] for column in columns]
        if automatic:
            priors, notes = default_multivariate_priors(groups, names, widen=False)
            notes.append(DATA_DEPENDENT_EVIDENCE)
        else:
            self.prior.require_columns(names)
            priors, notes = [self.prior.aligned(names)] * len(groups), []
        if constant := [name for name in statistics.schema.names if name not in names]:
            notes.append(f"Constant columns are left out: {listing(constant)}.")

        classes = tuple(map(str, statistics.classes))
        layout = multivariate_gaussian.parameters(names, classes)
        before = multivariate_gaussian.distribution(priors, layout)
        parts: list[Posterior] = [after := multivariate_gaussian.update(before, groups)]
        evidence = multivariate_gaussian.log_evidence(before, after)
        if len(classes) > 1:
            start, sizes = (
                np.full(len(classes), float(self.concentration)),
                np.array([len(classes)]),
            )
            counts = start + [group.count for group in groups]
            shares = Layout((Parameter("class_probability", {"class": classes}),))
            parts.insert(
                0, dirichlet.DirichletPosterior(layout=shares, concentration=counts, sizes=sizes)
            )
            evidence += dirichlet.log_normaliser(counts, sizes)
            evidence -= dirichlet.log_normaliser(start, sizes)
        prior = dict(zip(statistics.classes, priors, strict=True))
        return Solution(
            posterior=Independent(parts), prior=prior, log_evidence=evidence, notes=notes
        )

    @property
    def classes_(self) -> np.ndarray:
        """The classes, sorted."""
        self._require_fit()
        return label_array(self._statistics.classes)

    @property
    def _concentration(self) -> float:
        return float(self.fitted_params_["concentration"])

    @property
    def _columns(self) -> Integers:
        return positions(self._gaussians.layout.coords["column"], self._schema.names)

    @property
    def _groups(self) -> list[Moments]:
        columns = self._columns
        return [group.take(columns) for group in self._statistics.groups]

    @property
    def _gaussians(self) -> multivariate_gaussian.MultivariatePosterior:
        return self.posterior_.parts[-1]

    @property
    def _counts(self) -> Floats:
        return np.array([group.count for group in self._statistics.groups])

    @by_partition
    def predict_log_proba(self, X: Any, *, draws: Any = None) -> Floats:
        """Return the logarithm of `predict_proba`, from multivariate Student-t predictives."""
        if draws is not None:
            return self._averaged_logs(X, draws)
        rows = self._new_rows(X)
        scores = self._gaussians.log_predictive(rows) + np.log(self._counts + self._concentration)
        return special.log_softmax(scores, axis=1) if len(rows) else scores

    def _new_rows(self, X: Any) -> Floats:
        return finite_rows(self.fitted_table(X), FILL_OR_REMOVE)[:, self._columns]

    def _scores_by_draw(self, X: Any, points: Floats) -> Iterator[Floats]:
        rows, layout = self._new_rows(X), self._gaussians.layout
        shares, within = np.split(points, [-layout.size], axis=-1)
        with np.errstate(divide="ignore", invalid="ignore"):  # refused as impossible
            log_shares = np.log(shares)[:, None] if shares.size else 0.0
        log_density = multivariate_gaussian.row_density(layout, within)
        width = len(points) * len(self.classes_) * rows.shape[1]
        for at in blocks(len(rows), width, SCORES_AT_ONCE):
            yield log_density(rows[at]) + log_shares

    @override
    def simulate(self, n_rows: int, rng: np.random.Generator) -> tuple[Any, Integers]:
        shares = self._counts + self._concentration
        codes = rng.choice(len(shares), n_rows, p=shares / shares.sum())
        rows = np.zeros((n_rows, self.n_features_in_))
        rows[:, self._columns] = self._gaussians.sample_predictive(codes, rng)
        return Table(self._schema, n_rows, rows), codes

    def _mle(self) -> Estimate:
        layout, counts = self._gaussians.layout, self._counts
        within = multivariate_gaussian.mle(self._groups, layout)
        shares = counts / counts.sum() if len(counts) > 1 else np.empty(0)
        return Estimate(np.hstack([shares, within.point]), within.notes)

    def _log_likelihood(self, points: Floats) -> Floats:
        layout, groups = self._gaussians.layout, self._groups
        shares, within = np.split(points, [-layout.size], axis=-1)
        of_classes = special.xlogy(self._counts, shares).sum(axis=-1) if shares.size else 0
        return of_classes + multivariate_gaussian.log_likelihood(groups, layout, within)

    def _prior_distribution(self) -> Posterior:
        *shares, gaussians = self.posterior_.parts
        start = np.full(len(self.classes_), self._concentration)
        return Independent(
            [
                *(replace(part, concentration=start) for part in shares),
                multivariate_gaussian.distribution(list(self.prior_.values()), gaussians.layout),
            ]
        )

    def _textbook(self, X: Any, y: Any, sample_weight: Any) -> Target:
        from bayestwin.pymc_models.multivariate_gaussian import textbook

        counted, priors = self.counted_rows(X, y, sample_weight), list(self.prior_.values())
        rows = finite_rows(counted.table, FILL_OR_DROP)[:, self._columns]
        codes, weights = self.class_codes(counted.y, len(rows)), counted.weights
        target = textbook(rows, codes, weights, priors, self._layout(), self._concentration)
        return target.for_rows(counted.positions)

    def _collapsed(self) -> Target:
        from bayestwin.pymc_models.multivariate_gaussian import collapsed

        groups, priors = self._groups, list(self.prior_.values())
        return collapsed(groups, priors, self._layout(), self._concentration)

    def _describe(self) -> Description:
        prior = next(iter(self.prior_.values()))
        return describe_classes(prior, self._concentration, automatic=self._automatic)
