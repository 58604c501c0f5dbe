"""Naive Bayes in words and formulas."""

from collections.abc import Iterator

from bayestwin.description import Description
from bayestwin.errors import listing
from bayestwin.priors.naive_bayes import NaiveBayesPrior
from bayestwin.sufficient_statistics.naive_bayes.records import NaiveBayesStatistics

_MOST_COLUMNS = 20


def _prior_lines(statistics: NaiveBayesStatistics, prior: NaiveBayesPrior) -> Iterator[str]:
    """Yield each column's prior, in its own units."""
    coords = statistics.layout.coords
    for at, name in enumerate(coords.get("gaussian_column", ())[:_MOST_COLUMNS]):
        sd = (prior.variance_scale[at] / prior.variance_shape[at]) ** 0.5
        location = f"{prior.mean[at]:.6g} ± {sd / prior.mean_count[at] ** 0.5:.4g}"
        yield f"{name!r} has a prior sd near {sd:.4g} in each class, and a location {location}."
    for at, name in enumerate(coords.get("poisson_column", ())[:_MOST_COLUMNS]):
        shape, rate = prior.shape[at], prior.rate[at]
        yield f"{name!r} has a prior rate of {shape / rate:.4g} ± {shape**0.5 / rate:.4g}."
    chosen = sorted([*statistics.bernoulli.columns, *(c.column for c in statistics.categorical)])
    if chosen and (own := prior.column_concentration) is not None:
        found = (f"{statistics.schema.names[at]!r} {own[at]:.3g}" for at in chosen[:_MOST_COLUMNS])
        yield f"The evidence gives the concentrations {', '.join(found)}."


def describe(
    statistics: NaiveBayesStatistics,
    prior: NaiveBayesPrior,
    likelihoods: dict[str, str],
    *,
    automatic: bool,
) -> Description:
    """Put a fitted model in words and formulas."""
    concentration = f"{prior.concentration:g}"
    own = concentration if prior.column_concentration is None else "concentration[column]"
    normal = "Normal(location[class], variance[class])"
    of_normal = [
        "location ~ Normal(mean, variance / mean_count)",
        "variance ~ InverseGamma(variance_shape, variance_scale)",
    ]
    of_success = f"success_probability ~ Beta({own}, {own})"
    zeros = ["x != 0 | class ~ Bernoulli(success_probability[class])", of_success]
    words = [
        "block | class ~ Multinomial(length, word_probability[class])",
        f"word_probability ~ Dirichlet({concentration})",
    ]
    lines = {
        "gaussian": [f"x | class ~ {normal}", *of_normal],
        "lognormal": [f"log(x) | class ~ {normal}", *of_normal],
        "zero-inflated-gaussian": [*zeros, f"x | class, x != 0 ~ {normal}", *of_normal],
        "zero-inflated-lognormal": [*zeros, f"log(x) | class, x != 0 ~ {normal}", *of_normal],
        "categorical": [
            "x | class ~ Categorical(level_probability[class])",
            f"level_probability ~ Dirichlet({own})",
        ],
        "bernoulli": ["x | class ~ Bernoulli(success_probability[class])", of_success],
        "poisson": ["x | class ~ Poisson(rate[class])", "rate ~ Gamma(shape, rate)"],
        "text": words,
        "multinomial": words,
    }
    formulas = [
        "class ~ Categorical(class_probability)",
        f"class_probability ~ Dirichlet({concentration})",
    ]
    details = [f"The classes are {listing(statistics.classes, 20)}."]
    for likelihood, needed in lines.items():
        if columns := [name for name, kind in likelihoods.items() if kind == likelihood]:
            formulas += [line for line in needed if line not in formulas]
            details.append(f"{likelihood.capitalize()} columns: {listing(columns, 20)}.")
    details += _prior_lines(statistics, prior)
    if automatic and (statistics.gaussian or statistics.poisson):
        details.append("These default priors are scaled by the data, and weigh about one row.")
    return Description("Naive Bayes", formulas, details)
