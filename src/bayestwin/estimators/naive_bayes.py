"""Naive Bayes on a table of mixed columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, Literal, Self, override

import numpy as np
import pandas as pd

from bayestwin import limits
from bayestwin._support.typing import Floats, Integers, Label, Seed
from bayestwin.closed_form.naive_bayes import posterior as exact
from bayestwin.closed_form.naive_bayes.columns import Unseen
from bayestwin.closed_form.naive_bayes.densities import column_densities
from bayestwin.closed_form.naive_bayes.draws import drawn_scores
from bayestwin.closed_form.naive_bayes.information import column_information
from bayestwin.closed_form.naive_bayes.predictive import (
    Predictive,
    normalise,
    plug_in,
    predictive,
)
from bayestwin.closed_form.solution import Estimate, Solution
from bayestwin.description import Description
from bayestwin.errors import InputError, unknown, warn
from bayestwin.estimators import naive_bayes_options as options
from bayestwin.estimators import naive_bayes_warnings as warnings
from bayestwin.estimators.classifier import BayesClassifierMixin, warn_of_empty_classes
from bayestwin.estimators.conjugate import ConjugateEstimator
from bayestwin.estimators.descriptions.naive_bayes import describe
from bayestwin.sufficient_statistics.naive_bayes.cells import row_blocks
from bayestwin.sufficient_statistics.naive_bayes.likelihoods import NO_COLUMNS, choose
from bayestwin.sufficient_statistics.naive_bayes.records import (
    INFLATED_LOGNORMAL,
    LIKELIHOODS,
    LOGNORMAL,
    MULTINOMIAL,
    NaiveBayesStatistics,
)
from bayestwin.sufficient_statistics.naive_bayes.sections import (
    BernoulliColumns,
    CategoricalColumn,
    GaussianColumns,
    MultinomialBlock,
    NumericColumns,
    PoissonColumns,
)
from bayestwin.sufficient_statistics.naive_bayes.suitability import unsuited, unsuited_notes
from bayestwin.sufficient_statistics.naive_bayes.summarise import summarise
from bayestwin.sufficient_statistics.naive_bayes.text import TextColumn
from bayestwin.tables.labels import Labels, label_array
from bayestwin.tables.partitions import by_partition
from bayestwin.tables.rows import no_rows, weights_after_dropping
from bayestwin.tables.table import Table, as_table
from bayestwin.tables.targets import as_classes, listed_classes
from bayestwin.target import Target

_USUAL_DRAWS = 2000
_DRAWN_AT_ONCE = 4_000_000  # values; past this, only the parameters that the rows use are drawn


class _Solution(Solution[exact.NaiveBayesPosterior]):
    """A fit whose evidence waits until it is read, and which remembers its last predictive."""

    predictives: dict[Any, Predictive]

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields, predictives={})

    @cached_property
    def log_evidence(self) -> float:
        return exact.log_evidence(self.prior, self.posterior)


class NaiveBayes(BayesClassifierMixin, ConjugateEstimator[NaiveBayesStatistics]):
    r"""A classifier that takes the columns to be independent within each class.

    Each column has its own likelihood, with a conjugate prior for each class. A missing cell is
    skipped, and the rest of its row still counts.

    Parameters
    ----------
    likelihoods
        ``"gaussian"``, ``"lognormal"``, ``"zero-inflated-gaussian"``,
        ``"zero-inflated-lognormal"``, ``"evidence"`` (the most probable of those four, for
        numbers), ``"categorical"``, ``"bernoulli"``, ``"poisson"``, ``"text"`` (its words) or
        ``"multinomial"``; or a dict from columns to those, in which a tuple of columns makes one
        multinomial block. Unless told, numbers are Gaussian, booleans Bernoulli, text and
        categories categorical, and a sparse matrix is one multinomial block.
    concentration
        Of the symmetric Dirichlet prior on the probabilities of classes, levels, successes and
        words. 1 is Laplace's smoothing. ``"evidence"`` chooses that of each column's levels or
        successes.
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
    token_pattern
        For ``"text"``: a regular expression that finds the words of lower-cased text, as in
        scikit-learn. By default they are whole words of any script and, in a script without
        spaces, letters and pairs of letters.
    missing
        Whether to refuse rows that have no class, or to drop them and count them in
        ``n_dropped_``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, sorted.
    likelihoods_ : dict
        Each column's likelihood.
    feature_importances_ : ndarray of shape (n_columns,)
        The information of `rank_columns`, which ``RFE`` and ``SelectFromModel`` read.

    Notes
    -----
    ``estimate``, ``class_prior`` and ``variance_ddof`` change predictions, and not the posterior,
    so ``set_params`` applies them without a new fit. Plug-in estimates can fail where the
    predictive cannot: predicting raises `InputError` if an estimate does not exist, such as the MLE
    of a variance in a class without spread, or if a row is impossible in every class. Under
    ``"mean"``, a class with too few cells for its variance to have a posterior mean uses the
    reciprocal of the mean precision.

    Gaussian and log-normal columns have a normal-inverse-gamma prior, and predict with a Student-t,
    of the logarithm for the latter. A zero-inflated column also has a ``success_probability`` of
    not being 0, with a Beta prior. A Bernoulli column takes any positive number for a success.
    Poisson counts must be whole, and predict with a negative binomial. Multinomial counts may be
    fractional, and predict with a Dirichlet-multinomial that takes each row's length, the sum of
    its counts, as given. Multinomial columns that are named singly form one block together. What
    ``"evidence"`` chooses does not depend on a column's units, but does depend on its origin.
    ``log_evidence_`` covers the classes and the columns that are not left out.

    In ``"text"``, a word includes its vowel signs. A lone digit, or a lone letter of an alphabet
    with capitals, is no word. The scripts without spaces are Chinese, Japanese, Thai, Lao, Khmer
    and Burmese. The ``token_pattern`` ``r"(?u)\b\w\w+\b"`` gives the words of scikit-learn's
    ``CountVectorizer``, and ``r"\S+"`` serves text that is already split.

    Unusual tables are treated as follows.

    - A missing cell in a multinomial block adds no count. A blank row gets the class probabilities.
    - In new rows, a level that the fit never saw, or a value that a log-normal cannot give, is
      skipped with a warning. The levels of a categorical dtype count even without rows.
    - A class of one row, or without spread, borrows the other classes' spread through the prior.
    - A constant Gaussian column, or a column with one level or no cells, is left out with a note,
      until a later batch gives it some variety.
    - A column of labels of which 90% or more, and at least 10, occur once is left out as an
      identifier, with a note, unless ``likelihoods`` names it as categorical.
    - A row number stays, as a Gaussian column, with a note.
    - An infinite value or a negative count raises `InputError`, which names the column and the row.

    `pymc_model` has stock distributions on the cells that are present, so nothing is imputed.
    `sample` runs on the same density written in the statistics, where one compiled function serves
    every table.

    Examples
    --------
    >>> rows = {"height": [1.0, 2.0, 5.0, 6.0], "colour": ["red", "red", "blue", "red"]}
    >>> model = NaiveBayes().fit(rows, ["low", "low", "high", "high"])
    >>> model.likelihoods_
    {'height': 'gaussian', 'colour': 'categorical'}
    >>> model.predict({"height": [5.5], "colour": [None]}).tolist()
    ['high']
    """

    saved_types: ClassVar[tuple[type, ...]] = (
        NaiveBayesStatistics,
        BernoulliColumns,
        CategoricalColumn,
        GaussianColumns,
        MultinomialBlock,
        NumericColumns,
        PoissonColumns,
        TextColumn,
    )

    assumes_independence = _skips_cells = True
    _by_evidence: ClassVar[bool] = False
    _prediction_options: ClassVar[tuple[str, ...]] = ("estimate", "class_prior", "variance_ddof")

    def __init__(
        self,
        likelihoods: str | Mapping[Any, str] | None = None,
        *,
        concentration: float | Literal["evidence"] = 1.0,
        estimate: Literal["predictive", "mean", "map", "mle"] = "predictive",
        prior: Any = "auto",
        class_prior: Any = None,
        variance_ddof: float | None = None,
        token_pattern: str | None = None,
        missing: Literal["raise", "drop"] = "raise",
    ) -> None:
        self.likelihoods = likelihoods
        self.concentration = concentration
        self.estimate = estimate
        self.prior = prior
        self.class_prior = class_prior
        self.variance_ddof = variance_ddof
        self.token_pattern = token_pattern
        self.missing = missing

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    # Fitting.

    def _check_options(self) -> None:
        options.check(self.concentration, self.estimate, self.variance_ddof)

    def _groups(self, table: Table, likelihoods: Any, earlier: Any) -> Integers:
        by_evidence = self._by_evidence or options.is_evidence(likelihoods)
        return choose(table, likelihoods, earlier, by_evidence=by_evidence)

    @override
    def summarise(
        self, X: Any, y: Any, sample_weight: Any, earlier: NaiveBayesStatistics | None
    ) -> NaiveBayesStatistics:
        self._check_options()
        table = as_table(X, sparse=True).require_columns()
        if earlier is not None:
            table = table.aligned(earlier.schema, type(self).__name__)
        groups = self._groups(table, self.likelihoods, earlier)
        weights, n_dropped = weights_after_dropping(
            table, y, sample_weight, self.missing, only_target=True
        )
        labels = as_classes(y, table.n_rows, weights)
        statistics = summarise(table, groups, labels, weights, self.token_pattern)
        found = replace(statistics, n_dropped=n_dropped, unsuited=unsuited(table, groups, weights))
        return self._completed(found, table, labels, weights, earlier)

    def _completed(
        self, found: Any, table: Table, y: Labels, weights: Floats | None, earlier: Any
    ) -> NaiveBayesStatistics:
        """Return a batch's statistics, with whatever else a subclass keeps of its rows."""
        return found

    def _with_classes(self, statistics: NaiveBayesStatistics, classes: Any) -> NaiveBayesStatistics:
        return statistics.with_classes(listed_classes(classes))

    def _adopt(self, statistics: NaiveBayesStatistics, *, final: bool) -> Self:
        if final and statistics.count:  # until then, classes that it names may still come
            options.class_probability(self.class_prior, statistics)
        super()._adopt(statistics, final=final)
        if final:
            warn_of_empty_classes(statistics.classes, statistics.class_counts)
            if self._modelled.has_no_columns:
                warn(NO_COLUMNS)
            if self.likelihoods is None and "measurement" in (notes := unsuited_notes(statistics)):
                warn(notes["measurement"])
        return self

    @override
    def solve(self, statistics: NaiveBayesStatistics) -> Solution[Any]:
        self._check_options()
        modelled, prior, notes = options.resolve(
            statistics, self.likelihoods, self.prior, self.concentration
        )
        posterior = exact.NaiveBayesPosterior(prior, modelled)
        return _Solution(posterior=posterior, prior=prior, notes=notes)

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

    def _mle(self) -> Estimate:
        return exact.mle(self._modelled)

    def _log_likelihood(self, points: Floats) -> Floats:
        return exact.log_likelihood(self._modelled, points)

    def _prior_distribution(self) -> exact.NaiveBayesPosterior:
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
        groups = self._groups(table, self.fitted_params_["likelihoods"], self._statistics)
        logged = np.isin(chosen := modelled.groups(), (LOGNORMAL, INFLATED_LOGNORMAL))
        groups[logged] = chosen[logged]
        pattern = self.fitted_params_["token_pattern"]
        batch = summarise(table, groups, labels, copies, pattern)  # refuses bad cells
        warnings.check_against_fit(batch, modelled)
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

    def _weights(self) -> Floats | None:
        """Return the power to which each column's density is raised, if any is."""
        return None

    def _draw_weights(self) -> Floats | None:
        """Return those powers for the densities at a draw of the parameters."""
        return self._weights()

    def _predictive(self) -> Predictive:
        """Return the distribution that the options now ask for. The last one is remembered."""
        solution = self.solution_
        assert isinstance(solution, _Solution)
        self._check_options()
        fixed = options.class_probability(self.class_prior, self._modelled)
        key = (self.estimate, None if fixed is None else fixed.tobytes(), self.variance_ddof)
        if (found := solution.predictives.get(key)) is None:
            found = predictive(solution.posterior, self.estimate, fixed, self.variance_ddof)
            found = found.weighted(self._weights())
            solution.predictives.clear()
            solution.predictives[key] = found
        return found

    def _plugged_in(self, points: Floats) -> Predictive:
        """Return the distribution at each point, with the classes of all points on one axis."""
        values = self.posterior_.layout.unflatten(points)
        if (fixed := options.class_probability(self.class_prior, self._modelled)) is not None:
            values["class_probability"] = np.broadcast_to(fixed, values["class_probability"].shape)
        return plug_in(self._modelled, values)

    def _checked_table(self, X: Any) -> Table:
        """Return the rows as a table, checked all at once so that messages give true positions."""
        table = self.fitted_table(X, sparse=True)
        self._scores(table, predictive(self.posterior_, "predictive", None, None))
        return table

    def _scores_by_draw(self, X: Any, points: Floats) -> Iterator[Floats]:
        table, joint = (
            self._checked_table(X),
            self._plugged_in(points).weighted(self._draw_weights()),
        )
        shape = len(points), len(self._modelled.classes)
        for rows in row_blocks(table.n_rows, shape[0] * shape[1] / 20) or [slice(0, 0)]:
            yield joint.scores(table.take(rows), {}).reshape(*shape, rows.stop - rows.start).mT

    @override
    def _drawn_scores(self, X: Any, draws: Any, seed: Seed) -> Iterator[Floats]:
        size, posterior = _USUAL_DRAWS if draws is None else draws, self.posterior_
        if not isinstance(size, Integral) or int(size) * posterior.layout.size <= _DRAWN_AT_ONCE:
            yield from super()._drawn_scores(X, draws, seed)
            return
        table, rng, size = self._checked_table(X), np.random.default_rng(seed), int(size)
        limits.SAMPLED_VALUES.check(width := size * len(self._modelled.classes))
        fixed = options.class_probability(self.class_prior, self._modelled)
        for rows in row_blocks(table.n_rows, width / 20) or [slice(0, 0)]:
            yield drawn_scores(
                posterior, table.take(rows), size, rng, fixed, self._draw_weights()
            ).mT

    def _scores(self, X: Any, joint: Predictive | None = None) -> Floats:
        table = self.fitted_table(X, sparse=True)
        unseen: Unseen = {}
        scores = (joint or self._predictive()).scores(table, unseen)
        if unseen:
            warnings.warn_of_unseen(unseen, self._modelled)
        if self._modelled.has_no_columns:
            warn(NO_COLUMNS)
        return scores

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
            block that is integrated over. A column of text has a term for each word that the rows
            use, and its own is for their length. A missing or ignored cell has the term 0.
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

    def _information(self) -> pd.DataFrame:
        joint = predictive(self.posterior_, "predictive", None, None)
        return column_information(joint, self._schema.names)

    def rank_columns(self) -> pd.DataFrame:
        """Rank the columns, and the words of text, by how much each alone tells about the class.

        Returns
        -------
        pandas.DataFrame
            Most telling first: the mutual ``information`` with the class under the posterior
            predictive, in nats; its ``share`` of the entropy of the classes; the ``likelihood``;
            and the ``weight``, if there are weights. For a word it is that of its presence.
        """
        table = self._information()
        at = table.pop("position").to_numpy(int)
        table["likelihood"] = np.array(list(self.likelihoods_.values()))[at]
        if (weights := self._weights()) is not None:
            table["weight"] = weights[at]
        return table.sort_values("information", ascending=False, kind="stable")

    @property
    def feature_importances_(self) -> Floats:
        """Each column's information, summed over its words and times its weight, if it has any."""
        table, weights = self._information(), self._weights()
        found = np.bincount(
            table["position"].astype(int), table["information"], self.n_features_in_
        )
        return found if weights is None else found * weights

    def summary(
        self, level: float = 0.95, *, by: Literal["parameter", "column"] = "parameter"
    ) -> pd.DataFrame:
        """Tabulate each parameter's estimates and interval or, by column, `rank_columns`."""
        if by not in ("parameter", "column"):
            raise unknown("value of by", by, ("parameter", "column"))
        return super().summary(level) if by == "parameter" else self.rank_columns()

    def class_conditional(self, column: str | int, values: Any = None) -> pd.DataFrame:
        """Return the density or probability of values of one column (rows), given each class.

        These are the distributions that `predict_proba` uses, before any weights. ``values``
        defaults to the levels, or to a grid over the bulk of the classes. In a zero-inflated column
        zero has a probability. A multinomial column has no distribution of its own.
        """
        joint = self._predictive().weighted(None)
        ((position,),) = self._schema.locate([column])
        table = column_densities(joint, self._modelled, position, values)
        return table.set_axis(pd.Index(self.classes_, name="class"), axis=1)
