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
    lines = {
        "gaussian": [
            "x | class ~ Normal(location[class], variance[class])",
            "location ~ Normal(mean, variance / mean_count)",
            "variance ~ InverseGamma(variance_shape, variance_scale)",
        ],
        "categorical": [
            "x | class ~ Categorical(level_probability[class])",
            f"level_probability ~ Dirichlet({concentration})",
        ],
        "bernoulli": [
            "x | class ~ Bernoulli(success_probability[class])",
            f"success_probability ~ Beta({concentration}, {concentration})",
        ],
        "poisson": ["x | class ~ Poisson(rate[class])", "rate ~ Gamma(shape, rate)"],
        "multinomial": [
            "block | class ~ Multinomial(length, word_probability[class])",
            f"word_probability ~ Dirichlet({concentration})",
        ],
    }
    formulas = [
        "class ~ Categorical(class_probability)",
        f"class_probability ~ Dirichlet({concentration})",
    ]
    details = [f"The classes are {listing(statistics.classes, 20)}."]
    for likelihood, own in lines.items():
        if columns := [name for name, kind in likelihoods.items() if kind == likelihood]:
            formulas += own
            details.append(f"{likelihood.capitalize()} columns: {listing(columns, 20)}.")
    for section, record in ((statistics.gaussian, NormalInverseGamma), (statistics.poisson, Gamma)):
        for index, name in enumerate(statistics.names(section.columns)[:20]):
            keys = [field.name for field in dataclasses.fields(record)]
            values = (f"{key} {getattr(prior, key)[index]:.4g}" for key in keys)
            details.append(f"The prior for {name!r} has {', '.join(values)}.")
    if automatic and (statistics.gaussian or statistics.poisson):
        details.append("These default priors are scaled by the data, and weigh about one row.")
    return Description("Naive Bayes", formulas, details)
