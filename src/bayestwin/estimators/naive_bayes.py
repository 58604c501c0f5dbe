"""Naive Bayes on a table of mixed columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal, Self, override

import numpy as np
import pandas as pd

from bayestwin import limits
from bayestwin._support.typing import Floats, Integers, Label
from bayestwin.closed_form.naive_bayes import posterior as exact
from bayestwin.closed_form.naive_bayes.columns import Unseen
from bayestwin.closed_form.naive_bayes.densities import column_densities
from bayestwin.closed_form.naive_bayes.predictive import (
    ESTIMATES,
    Predictive,
    normalise,
    plug_in,
    predictive,
)
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE, Estimate, Solution
from bayestwin.description import Description
from bayestwin.errors import InputError, listing, unknown, warn
from bayestwin.estimators import naive_bayes_options as options
from bayestwin.estimators.classifier import BayesClassifierMixin
from bayestwin.estimators.conjugate import ConjugateEstimator
from bayestwin.estimators.descriptions.naive_bayes import describe
from bayestwin.interface.pair import TwinPair
from bayestwin.posterior import Posterior
from bayestwin.sufficient_statistics.naive_bayes.cells import row_blocks
from bayestwin.sufficient_statistics.naive_bayes.likelihoods import choose, informative
from bayestwin.sufficient_statistics.naive_bayes.records import (
    LIKELIHOODS,
    MULTINOMIAL,
    BernoulliColumns,
    CategoricalColumn,
    GaussianColumns,
    MultinomialBlock,
    NaiveBayesStatistics,
    PoissonColumns,
)
from bayestwin.sufficient_statistics.naive_bayes.summarise import summarise
from bayestwin.tables.labels import label_array, sorted_levels
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.rows import no_rows, weights_after_dropping
from bayestwin.tables.table import Table, as_table
from bayestwin.tables.targets import as_classes, listed_classes
from bayestwin.target import Target


@dataclass(frozen=True, kw_only=True, eq=False)
class _Solution(Solution[exact.NaiveBayesPosterior]):
    predictives: dict[Any, Predictive] = field(default_factory=dict)


class NaiveBayes(BayesClassifierMixin, ConjugateEstimator[NaiveBayesStatistics]):
    """A classifier that takes the columns to be independent within each class.

    Each column has its own likelihood, with a conjugate prior for each class. A missing cell is
    skipped, and the rest of its row still counts.

    Parameters
    ----------
    likelihoods
        ``"gaussian"``, ``"categorical"``, ``"bernoulli"``, ``"poisson"`` or ``"multinomial"``; or a
        dict from columns to those, in which a tuple of columns makes one multinomial block.
        Unless told, numbers are Gaussian, booleans Bernoulli, text and categories categorical,
        and a sparse matrix is one multinomial block.
    concentration
        Of the symmetric Dirichlet prior on the probabilities of classes, levels, successes and
        words. 1 is Laplace's smoothing.
    estimate
        ``"predictive"`` integrates over the posterior. ``"mean"``, ``"map"`` and ``"mle"`` plug in.
    prior
        For Gaussian and Poisson columns: ``"auto"``, a `NormalInverseGamma` or `Gamma` record for
        all columns of its kind, or a dict from columns to those.
    class_prior
        The class probabilities to predict with, in place of the estimated ones: ``"empirical"``
        (unsmoothed), ``"uniform"``, a dict by class, or a sequence in the order of ``classes_``.
    variance_ddof
        If given, Gaussian columns plug in the sample mean and the variance with divisor
        ``n - variance_ddof``, whatever ``estimate`` says.
    missing
        Whether to refuse rows that have no class, or to drop them and count them in
        ``n_dropped_``.

    Notes
    -----
    ``estimate``, ``class_prior`` and ``variance_ddof`` change predictions, and not the posterior.

    Examples
    --------
    >>> rows = {"height": [1.0, 2.0, 5.0, 6.0], "colour": ["red", "red", "blue", "red"]}
    >>> model = NaiveBayes().fit(rows, ["low", "low", "high", "high"])
    >>> model.likelihoods_
    {'height': 'gaussian', 'colour': 'categorical'}
    >>> model.predict({"height": [5.5], "colour": [None]}).tolist()
    ['high']
    """

    saved_types = (
        NaiveBayesStatistics,
        BernoulliColumns,
        CategoricalColumn,
        GaussianColumns,
        MultinomialBlock,
        PoissonColumns,
    )

    assumes_independence = _skips_cells = True
    _prediction_options = ("estimate", "class_prior", "variance_ddof")

    def __init__(
        self,
        likelihoods: str | Mapping[Any, str] | None = None,
        *,
        concentration: float = 1.0,
        estimate: Literal["predictive", "mean", "map", "mle"] = "predictive",
        prior: Any = "auto",
        class_prior: Any = None,
        variance_ddof: float | None = None,
        missing: Literal["raise", "drop"] = "raise",
    ) -> None:
        self.likelihoods = likelihoods
        self.concentration = concentration
        self.estimate = estimate
        self.prior = prior
        self.class_prior = class_prior
        self.variance_ddof = variance_ddof
        self.missing = missing

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    # Fitting.

    def _check_options(self) -> None:
        if not (isinstance(self.concentration, Real) and 0 < self.concentration < np.inf):
            raise InputError(
                f"concentration must be a positive number, not {self.concentration!r}; for no "
                "smoothing, use estimate='mle'"
            )
        if not isinstance(self.estimate, str) or self.estimate not in ESTIMATES:
            raise unknown("estimate", self.estimate, ESTIMATES)
        ddof = self.variance_ddof
        if not (ddof is None or (isinstance(ddof, Real) and 0 <= ddof < np.inf)):
            raise InputError(f"variance_ddof must be None or a number such as 0 or 1, not {ddof!r}")

    @override
    def summarise(
        self, X: Any, y: Any, sample_weight: Any, earlier: NaiveBayesStatistics | None
    ) -> NaiveBayesStatistics:
        self._check_options()
        table = as_table(X, sparse=True)
        if earlier is not None:
            table = table.aligned(earlier.schema, type(self).__name__)
        groups = choose(table, self.likelihoods, earlier)
        weights, n_dropped = weights_after_dropping(
            table, y, sample_weight, self.missing, only_target=True
        )
        statistics = summarise(table, groups, as_classes(y, table.n_rows, weights), weights)
        return replace(statistics, n_dropped=n_dropped) if n_dropped else statistics

    def _with_classes(self, statistics: NaiveBayesStatistics, classes: Any) -> NaiveBayesStatistics:
        return statistics.with_classes(listed_classes(classes))

    def _adopt(self, statistics: NaiveBayesStatistics, *, final: bool) -> Self:
        if final and statistics.count:  # until then, classes that it names may still come
            options.class_probability(self.class_prior, statistics)
        return super()._adopt(statistics, final=final)

    @override
    def solve(self, statistics: NaiveBayesStatistics) -> Solution[Any]:
        self._check_options()
        modelled, notes = informative(statistics, self.likelihoods)
        prior, from_data = options.resolve_prior(
            self.prior, self.concentration, statistics, modelled
        )
        posterior = exact.NaiveBayesPosterior(prior, modelled)
        return _Solution(
            posterior=posterior,
            prior=prior,
            log_evidence=exact.log_evidence(prior, posterior),
            notes=notes + [DATA_DEPENDENT_EVIDENCE] * from_data,
        )

    @property
    def _modelled(self) -> NaiveBayesStatistics:
        return self.posterior_.statistics

    @property
    def classes_(self) -> np.ndarray:
        """The classes, sorted."""
        self._require_fit()
        return label_array(self._statistics.classes)

    @property
    def likelihoods_(self) -> dict[str, str]:
        """Each column's likelihood, or ``"ignored"`` for one that `notes_` says is left out."""
        codes = np.minimum(self._modelled.groups(), MULTINOMIAL).tolist()
        names = (*LIKELIHOODS, "ignored")
        return {column: names[code] for column, code in zip(self._schema.names, codes, strict=True)}

    # The hooks of a twin estimator.

    def twin_pair(self) -> TwinPair:
        """Return the record of this fit's two twins."""
        return TwinPair(
            layout=self._layout(),
            solution=self.solution_,
            describe=self._describe,
            textbook=self._textbook,
            collapsed=self._collapsed,
            mle=self._mle,
            log_likelihood=self._log_likelihood,
            prior_distribution=self._prior_distribution,
        )

    def _mle(self) -> Estimate:
        return exact.mle(self._modelled)

    def _log_likelihood(self, points: Floats) -> Floats:
        return exact.log_likelihood(self._modelled, points)

    def _prior_distribution(self) -> Posterior:
        return exact.NaiveBayesPosterior(self.prior_, self._modelled, updated=False)

    @override
    def fitted_levels(self) -> dict[int, Sequence[Label]]:
        return {each.column: each.levels for each in self._statistics.categorical}

    def _describe(self) -> Description:
        return describe(self._modelled, self.prior_, self.likelihoods_, automatic=self._automatic)

    def _textbook(self, X: Any, y: Any, sample_weight: Any) -> Target:
        from bayestwin.pymc_models.naive_bayes.textbook import textbook

        table, modelled = self.fitted_table(X, sparse=True), self._modelled
        copies = self.row_weights(table, y, sample_weight)
        if not len(kept := np.flatnonzero(copies)):
            raise InputError(no_rows())
        labels = as_classes(y, table.n_rows, copies)
        groups = choose(table, self.fitted_params_["likelihoods"], self._statistics)
        batch = summarise(table, groups, labels, copies)  # refuses bad cells
        if new := [label for label in batch.classes if label not in modelled.classes]:
            raise InputError(f"y has {listing(new)}, which the model was not fitted on; refit it")
        known = {each.column: set(each.levels) for each in modelled.categorical}
        _warn_of(
            {
                table.names[each.column]: set(each.levels) - known[each.column]
                for each in batch.categorical
                if each.column in known and not known[each.column].issuperset(each.levels)
            }
        )
        codes = labels.recode(modelled.classes)[kept]
        table = table if copies.all() else table.take(kept)
        weights = None if sample_weight is None else copies[kept]
        return textbook(table, codes, weights, modelled, self.prior_).for_rows(kept)

    def _collapsed(self) -> Target:
        from bayestwin.pymc_models.naive_bayes.collapsed import collapsed

        return collapsed(self._modelled, self.prior_)

    @override
    def simulate(self, n_rows: int, rng: np.random.Generator) -> tuple[Table, Integers]:
        return self._predictive().simulate(self._schema, n_rows, rng)

    # Prediction.

    def _predictive(self) -> Predictive:
        """Return the distribution that the options now ask for. The last one is remembered."""
        solution = self.solution_
        assert isinstance(solution, _Solution)
        self._check_options()
        fixed = options.class_probability(self.class_prior, self._modelled)
        key = (self.estimate, None if fixed is None else fixed.tobytes(), self.variance_ddof)
        if (found := solution.predictives.get(key)) is None:
            found = predictive(solution.posterior, self.estimate, fixed, self.variance_ddof)
            solution.predictives.clear()
            solution.predictives[key] = found
        return found

    def _scores_by_draw(self, X: Any, points: Floats) -> Iterator[Floats]:
        table, values = self.fitted_table(X, sparse=True), self.posterior_.layout.unflatten(points)
        shape = values["class_probability"].shape
        if (fixed := options.class_probability(self.class_prior, self._modelled)) is not None:
            values["class_probability"] = np.broadcast_to(fixed, shape)
        joint = plug_in(self._modelled, values)
        # A cheap pass over the whole table first, so that messages give true positions, once.
        _checked_scores(predictive(self.posterior_, "predictive", None, None), table)
        for rows in row_blocks(table.n_rows, shape[0] * shape[1] / 20) or [slice(0, 0)]:
            scores = joint.scores(table.take(rows), {}).reshape(*shape, rows.stop - rows.start)
            yield scores.mT

    def _scores(self, X: Any) -> Floats:
        table = self.fitted_table(X, sparse=True)
        return _checked_scores(self._predictive(), table)

    @by_partition
    def predict_log_proba(self, X: Any, *, draws: Any = None) -> Floats:
        """Return the logarithm of `predict_proba`, without underflow."""
        if draws is not None:
            return self._averaged_logs(X, draws)
        return normalise(self._scores(X), log=True).T

    @by_partition
    def predict_proba(self, X: Any, *, draws: Any = None) -> Floats:
        """Return the probability of each class, in the order of ``classes_``, for each row.

        Missing cells are skipped, and so are levels that the fit never saw, with a warning.
        Given ``draws``, as `sample` returns them, the sampled twin predicts: the joint density of
        row and class is averaged over them, which estimates what ``"predictive"`` integrates.
        """
        if draws is not None:
            return np.exp(self._averaged_logs(X, draws))
        return normalise(self._scores(X), log=False).T

    def explain(
        self, X: Any, *, favoured: Label | None = None, against: Label | None = None
    ) -> pd.DataFrame:
        """Split each row's log odds of one class against another into a term for each column.

        Parameters
        ----------
        favoured, against
            The two classes. Each defaults to the row's most probable class other than the other.

        Returns
        -------
        pandas.DataFrame
            Indexed by ``row``, ``favoured`` and ``against``. Its columns, which add up to the log
            odds, are ``(prior)``, those of ``X``, and one for the length of each multinomial
            block that is integrated over. A missing or ignored cell has the term 0.
        """
        table = self.fitted_table(X, sparse=True)
        limits.EXPLAINED_CELLS.check(table.n_rows * len(table.names))
        scores = normalise(self._scores(table), log=True)
        first, second = options.class_pairs(scores, self._modelled.classes, favoured, against)
        names, terms = self._predictive().log_odds_terms(table, first, second)
        rows = X.index.to_flat_index() if isinstance(X, pd.DataFrame) else np.arange(table.n_rows)
        index = pd.MultiIndex.from_arrays(
            [rows, self.classes_[first], self.classes_[second]],
            names=["row", "favoured", "against"],
        )
        return pd.DataFrame(terms, index=index, columns=names, copy=False)

    def class_conditional(self, column: str | int, values: Any = None) -> pd.DataFrame:
        """Return the density or probability of values of one column (rows), given each class.

        These are the distributions that `predict_proba` uses. ``values`` defaults to the levels,
        or to a grid over the bulk of the classes. A multinomial column has none of its own.
        """
        joint = self._predictive()
        ((position,),) = self._schema.locate([column])
        table = column_densities(joint, self._modelled, position, values)
        return table.set_axis(pd.Index(self.classes_, name="class"), axis=1)


def _checked_scores(joint: Predictive, table: Table) -> Floats:
    unseen: Unseen = {}
    scores = joint.scores(table, unseen)
    _warn_of(unseen)
    return scores


def _warn_of(unseen: Unseen) -> None:
    if unseen:
        found = [f"{listing(sorted_levels(new), 3)} in {name!r}" for name, new in unseen.items()]
        warn(
            f"Levels that the fit never saw are left out, like missing cells: "
            f"{'; '.join(found[:5])}{'; and more' * (len(found) > 5)}. To count a level that has "
            "no rows, declare it with a categorical dtype."
        )
