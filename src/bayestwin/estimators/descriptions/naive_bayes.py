"""Naive Bayes in words and formulas."""

import dataclasses

from bayestwin.description import Description
from bayestwin.errors import listing
from bayestwin.priors import Gamma, NormalInverseGamma
from bayestwin.priors.naive_bayes import NaiveBayesPrior
from bayestwin.sufficient_statistics.naive_bayes.records import NaiveBayesStatistics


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
    for section, record in ((statistics.gaussian, NormalInverseGamma), (statistics.poisson, Gamma)):
        for index, name in enumerate(statistics.names(section.columns)[:20]):
            keys = [field.name for field in dataclasses.fields(record)]
            values = (f"{key} {getattr(prior, key)[index]:.4g}" for key in keys)
            details.append(f"The prior for {name!r} has {', '.join(values)}.")
    if prior.column_concentration is not None:
        chosen = sorted(
            [*statistics.bernoulli.columns, *(c.column for c in statistics.categorical)]
        )
        names = statistics.schema.names
        if found := [f"{names[at]!r} {prior.column_concentration[at]:g}" for at in chosen[:20]]:
            details.append(f"The evidence chose the concentrations {', '.join(found)}.")
    if automatic and (statistics.gaussian or statistics.poisson):
        details.append("These default priors are scaled by the data, and weigh about one row.")
    return Description("Naive Bayes", formulas, details)
