"""The posterior of naive Bayes: a product of conjugate updates, one for each class and column."""

from typing import Any

import numpy as np
from scipy import special

from bayestwin._support.numerics import ratio
from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form import dirichlet, gamma
from bayestwin.closed_form.dirichlet import BetaPosterior, DirichletPosterior
from bayestwin.closed_form.gamma import GammaPosterior
from bayestwin.closed_form.gaussian import LOG_TWO_PI, GaussianPosterior
from bayestwin.closed_form.solution import Estimate
from bayestwin.errors import listing
from bayestwin.layout import Layout
from bayestwin.posterior import Independent, Posterior
from bayestwin.priors.naive_bayes import NaiveBayesPrior
from bayestwin.sufficient_statistics.naive_bayes.records import NaiveBayesStatistics
from bayestwin.sufficient_statistics.naive_bayes.sections import GaussianColumns


def _simplexes(statistics: NaiveBayesStatistics) -> dict[str, tuple[Floats, Integers]]:
    """Return the counts behind each parameter that is made of simplexes, and their sizes."""
    n_classes = len(statistics.classes)
    found = {"class_probability": (statistics.class_counts, np.array([n_classes]))}
    for name, tables in (
        ("level_probability", [column.counts for column in statistics.categorical]),
        ("word_probability", [block.total for block in statistics.blocks]),
    ):
        if tables:
            counts = tables[0] if len(tables) == 1 else np.hstack(tables)
            found[name] = counts.ravel(), np.tile([table.shape[1] for table in tables], n_classes)
    return found


def updated_gaussian(
    prior: dict[str, Any], moments: GaussianColumns, share: float = 1.0
) -> dict[str, Floats]:
    """Return normal-inverse-gamma fields by class and column, after a share of the rows."""
    count, gap = share * moments.count, prior["mean"] - moments.mean
    total = prior["mean_count"] + count
    pull = prior["mean_count"] / total
    squares = share * moments.scatter + (count * gap) * (pull * gap)
    return {
        "mean": moments.mean + pull * gap,
        "mean_count": total,
        "variance_shape": prior["variance_shape"] + count / 2,
        "variance_scale": prior["variance_scale"] + squares / 2,
    }


class NaiveBayesPosterior(Independent):
    """Independent Dirichlet, normal-inverse-gamma, Beta and Gamma distributions.

    Attributes
    ----------
    statistics
        Those of the columns that are modelled.
    factors
        The independent distributions, each under the name of its first parameter.
    """

    def __init__(
        self, prior: NaiveBayesPrior, statistics: NaiveBayesStatistics, *, updated: bool = True
    ) -> None:
        self.statistics = statistics
        parameters = {parameter.name: parameter for parameter in statistics.layout.parameters}
        seen, before = float(updated), {}
        if labelled := statistics.categorical:
            own = prior.concentration_of([each.column for each in labelled])
            by_level = np.repeat(own, [len(each.levels) for each in labelled])
            before["level_probability"] = np.tile(by_level, len(statistics.classes))

        def layout(*names: str) -> Layout:
            return Layout(tuple(parameters[name] for name in names))

        factors: dict[str, Posterior] = {
            name: DirichletPosterior(
                layout=layout(name),
                concentration=before.get(name, prior.concentration) + seen * counts,
                sizes=sizes,
            )
            for name, (counts, sizes) in _simplexes(statistics).items()
        }
        if gaussian := statistics.gaussian:
            fields = updated_gaussian(vars(prior), gaussian, seen)
            factors["location"] = GaussianPosterior(
                layout=layout("location", "variance"),
                **{name: table.ravel() for name, table in fields.items()},
            )
        if bernoulli := statistics.bernoulli:
            concentration = prior.concentration_of(bernoulli.columns)
            factors["success_probability"] = BetaPosterior(
                layout=layout("success_probability"),
                successes=(concentration + seen * bernoulli.successes).ravel(),
                failures=(concentration + seen * bernoulli.failures).ravel(),
            )
        if poisson := statistics.poisson:
            factors["rate"] = GammaPosterior(
                layout=layout("rate"),
                shape=(prior.shape + seen * poisson.total).ravel(),
                rate=(prior.rate + seen * poisson.count).ravel(),
            )
        self.factors: dict[str, Any] = {
            name: factors[name] for name in parameters if name in factors
        }
        super().__init__(list(self.factors.values()))

    def tables(self, factor: str, *fields: str) -> list[Floats]:
        """Return some fields of a factor, each with a row for each class."""
        n_classes = len(self.statistics.classes)
        return [getattr(self.factors[factor], name).reshape(n_classes, -1) for name in fields]

    def concentrations(self, factor: str) -> list[Floats]:
        """Return a table of classes by levels for each column, or by words for each block."""
        if factor not in self.factors:
            return []
        (table,), sizes = self.tables(factor, "concentration"), self.factors[factor].sizes
        return np.split(table, np.cumsum(sizes[: len(sizes) // len(table)])[:-1], axis=1)


def _log_normaliser(factor: Posterior) -> float:
    if isinstance(factor, DirichletPosterior):
        return dirichlet.log_normaliser(factor.concentration, factor.sizes)
    if isinstance(factor, BetaPosterior):
        return float(special.betaln(factor.successes, factor.failures).sum())
    if isinstance(factor, GammaPosterior):
        return gamma.log_normaliser(factor.shape, factor.rate)
    assert isinstance(factor, GaussianPosterior)
    of_variances = gamma.log_normaliser(factor.variance_shape, factor.variance_scale)
    return of_variances - float(np.sum(np.log(factor.mean_count))) / 2


def _log_constant(statistics: NaiveBayesStatistics) -> float:
    """Return the part of the log likelihood that no parameter touches."""
    gaussian = statistics.gaussian
    logged = np.isin(gaussian.columns, statistics.logged) if statistics.logged else slice(0)
    return float(
        sum(block.log_coefficients for block in statistics.blocks)
        - (gaussian.count[:, logged] * gaussian.mean[:, logged]).sum()
        - statistics.poisson.log_factorials
        - gaussian.count.sum() * LOG_TWO_PI / 2
    )


def log_evidence(prior: NaiveBayesPrior, posterior: NaiveBayesPosterior) -> float:
    """Return the log density of the classes and modelled cells, with parameters integrated out."""
    before = NaiveBayesPosterior(prior, posterior.statistics, updated=False)
    gain = sum(map(_log_normaliser, posterior.parts)) - sum(map(_log_normaliser, before.parts))
    return gain + _log_constant(posterior.statistics)


def sample_moments(statistics: NaiveBayesStatistics, ddof: float) -> dict[str, Floats]:
    """Return the means, and the variances with divisor ``n - ddof``: NaN where there is none."""
    gaussian = statistics.gaussian
    variance = ratio(gaussian.scatter, gaussian.count - ddof)
    return {
        "location": np.where(gaussian.count > 0, gaussian.mean, np.nan),
        "variance": np.where(variance > 0, variance, np.nan),
    }


def mle(statistics: NaiveBayesStatistics) -> Estimate:
    """Return the frequencies, the means, and the variances with divisor n."""
    layout, bernoulli, poisson = statistics.layout, statistics.bernoulli, statistics.poisson
    values = {
        **{name: dirichlet.normalised(*cells) for name, cells in _simplexes(statistics).items()},
        **sample_moments(statistics, ddof=0),
        "success_probability": ratio(bernoulli.successes, bernoulli.successes + bernoulli.failures),
        "rate": ratio(poisson.total, poisson.count),
    }
    point = np.concatenate([values[name].ravel() for name in layout.slices])
    if len(absent := np.flatnonzero(np.isnan(point))) == 0:
        return Estimate(point)
    labels = listing((layout.labels[at] for at in absent), 4)
    return Estimate(point, [f"There is no MLE of {labels}: the class has no cells, or no spread."])


def log_likelihood(statistics: NaiveBayesStatistics, points: Floats) -> Floats:
    """Return the log density of the classes and the modelled cells at each point."""
    flat = {name: points[..., where] for name, where in statistics.layout.slices.items()}
    terms = []
    for name, (counts, sizes) in _simplexes(statistics).items():
        astray = np.abs(dirichlet.simplex_sums(flat[name], sizes) - 1) > 1e-6
        terms += [special.xlogy(counts, flat[name]), np.where(astray, np.nan, 0.0)]
    if gaussian := statistics.gaussian:
        count, gap = gaussian.count.ravel(), gaussian.mean.ravel() - flat["location"]
        squares = gaussian.scatter.ravel() + count * gap**2
        terms.append(-(squares / flat["variance"] + count * np.log(flat["variance"])) / 2)
    if bernoulli := statistics.bernoulli:
        terms.append(special.xlogy(bernoulli.successes.ravel(), flat["success_probability"]))
        terms.append(special.xlog1py(bernoulli.failures.ravel(), -flat["success_probability"]))
    if poisson := statistics.poisson:
        rate = flat["rate"]
        terms.append(special.xlogy(poisson.total.ravel(), rate) - poisson.count.ravel() * rate)
    return np.sum([term.sum(axis=-1) for term in terms], axis=0) + _log_constant(statistics)
