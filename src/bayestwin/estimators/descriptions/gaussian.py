"""The Gaussian models in words and formulas."""

from collections.abc import Sequence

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
_MOST_COLUMNS = 12


def _in_units(
    name: str, mean: float, variance: float, prior: NormalInverseGamma | NormalInverseWishart
) -> str:
    sd, location_sd = np.sqrt([variance, variance / prior.mean_count])
    return f"{name}: a prior sd near {sd:.4g}, about a location of {mean:.6g} ± {location_sd:.4g}"


def _prior_lines(prior: NormalInverseGamma | KnownVariance | Improper | Mixture) -> list[str]:
    match prior:
        case Improper():
            return [f"p(location, variance) ∝ variance^(-{prior.variance_power:g})"]
        case KnownVariance():
            location = f"location ~ Normal({prior.mean:.6g}, sd {prior.mean_variance**0.5:.4g})"
            return [location, f"variance = {prior.variance:.6g}"]
        case NormalInverseGamma():
            return [
                f"location | variance ~ Normal({prior.mean:.6g}, variance / {prior.mean_count:g})",
                f"variance ~ InverseGamma({prior.variance_shape:g}, {prior.variance_scale:.4g})",
                _in_units("x", prior.mean, prior.variance_scale / prior.variance_shape, prior),
            ]
    shares = zip(prior.weights / prior.weights.sum(), prior.components, strict=True)
    return [f"with probability {p:.3g}: {'; '.join(_prior_lines(each))}" for p, each in shares]


def describe_column(
    prior: NormalInverseGamma | KnownVariance | Improper | Mixture, *, automatic: bool
) -> Description:
    """Describe the model of one column."""
    formulas = ["x ~ Normal(location, variance)", *_prior_lines(prior)]
    return Description("Gaussian estimation", formulas, [_DEFAULT] if automatic else [])


def describe_columns(
    prior: NormalInverseWishart | Improper, names: Sequence[str], *, automatic: bool
) -> Description:
    """Describe the model of several columns."""
    formulas = ["x ~ MultivariateNormal(location, covariance)"]
    if isinstance(prior, Improper):
        formulas.append(f"p(location, covariance) ∝ det(covariance)^(-{prior.variance_power:g})")
    else:
        variances = prior.covariance_scale.diagonal() / (prior.covariance_dof - len(names) + 1)
        shown = zip(names[:_MOST_COLUMNS], prior.mean, variances, strict=False)
        formulas += [
            f"location | covariance ~ MultivariateNormal(m, covariance / {prior.mean_count:g})",
            f"covariance ~ InverseWishart({prior.covariance_dof:g}, S)",
            *(_in_units(*column, prior) for column in shown),
        ]
        if len(names) > _MOST_COLUMNS:
            formulas.append(f"... and {len(names) - _MOST_COLUMNS:,} more columns")
    return Description(
        "Multivariate Gaussian estimation", formulas, [_DEFAULT] if automatic else []
    )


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
    return Description("Gaussian Bayes classifier", formulas, [default] if automatic else [])
