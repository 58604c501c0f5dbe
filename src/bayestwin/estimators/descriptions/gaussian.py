"""The Gaussian models in words and formulas."""

from functools import partial

import numpy as np

from bayestwin.description import Description
from bayestwin.priors import (
    Improper,
    KnownVariance,
    Mixture,
    NormalInverseGamma,
    NormalInverseWishart,
)

_DEFAULT = "The default prior is centred on the data and weighs about as much as one row."


def _prior_lines(prior: NormalInverseGamma | KnownVariance | Improper | Mixture) -> list[str]:
    match prior:
        case Improper():
            return [f"p(location, variance) ∝ variance^(-{prior.variance_power:g})"]
        case KnownVariance():
            location = f"location ~ Normal({prior.mean:.6g}, {prior.mean_variance:.4g})"
            return [location, f"variance = {prior.variance:.6g}"]
        case NormalInverseGamma():
            return [
                f"location | variance ~ Normal({prior.mean:.6g}, variance / {prior.mean_count:g})",
                f"variance ~ InverseGamma({prior.variance_shape:g}, {prior.variance_scale:.4g})",
            ]
    shares = zip(prior.weights / prior.weights.sum(), prior.components, strict=True)
    return [f"with probability {p:.3g}: {'; '.join(_prior_lines(each))}" for p, each in shares]


def describe_column(
    prior: NormalInverseGamma | KnownVariance | Improper | Mixture, *, automatic: bool
) -> Description:
    """Describe the model of one column."""
    formulas = ["x ~ Normal(location, variance)", *_prior_lines(prior)]
    return Description("Gaussian estimation", formulas, [_DEFAULT] * automatic)


def describe_columns(prior: NormalInverseWishart | Improper, *, automatic: bool) -> Description:
    """Describe the model of several columns."""
    formulas = ["x ~ MultivariateNormal(location, covariance)"]
    if isinstance(prior, Improper):
        formulas.append(f"p(location, covariance) ∝ det(covariance)^(-{prior.variance_power:g})")
    else:
        shown = partial(
            np.array2string, max_line_width=999, precision=4, separator=", ", threshold=12
        )
        formulas += [
            f"location | covariance ~ MultivariateNormal(m, covariance / {prior.mean_count:g})",
            f"covariance ~ InverseWishart({prior.covariance_dof:g}, S)",
            f"m = {shown(prior.mean)}",
            f"diag(S) = {shown(prior.covariance_scale.diagonal())}",
        ]
    return Description("Multivariate Gaussian estimation", formulas, [_DEFAULT] * automatic)


def describe_classes(
    prior: NormalInverseWishart, concentration: float, *, automatic: bool
) -> Description:
    """Describe the classifier, given the prior of any one class."""
    formulas = [
        "y ~ Categorical(class_probability)",
        "x | y = c ~ MultivariateNormal(location[c], covariance[c])",
        f"class_probability ~ Dirichlet({concentration:g})",
        f"location[c] ~ MultivariateNormal(m[c], covariance[c] / {prior.mean_count:g})",
        f"covariance[c] ~ InverseWishart({prior.covariance_dof:g}, S)",
    ]
    default = (
        "The default prior centres each class on its own mean, takes S from the spread within "
        "classes, and weighs about as much as one row."
    )
    return Description("Gaussian Bayes classifier", formulas, [default] * automatic)
