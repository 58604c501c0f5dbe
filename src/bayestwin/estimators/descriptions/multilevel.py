"""A multilevel regression in words and formulas."""

from dataclasses import fields

from bayestwin.description import Description
from bayestwin.priors.multilevel import Multilevel
from bayestwin.priors.scales import InverseGammaVariance, ScalePrior
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics


def _scale(name: str, prior: ScalePrior) -> str:
    values = ", ".join(f"{each.name}={getattr(prior, each.name):.4g}" for each in fields(prior))
    if isinstance(prior, InverseGammaVariance):
        return f"({name})² ~ InverseGamma({values})"
    return f"{name} ~ {type(prior).__name__}({values})"


def _at(prior: Multilevel, keys: list[str], names: list[str]) -> str:
    places = zip(names, prior.origin_of(keys), strict=True)
    where = ", ".join(f"{name} = {value:.4g}" for name, value in places if value)
    return f" at {where}" if where else ""


def describe_multilevel(
    prior: Multilevel, statistics: MultilevelStatistics, *, correlated: bool, automatic: bool
) -> Description:
    """Describe a fit, with each prior in natural units."""
    labels, factors = list(statistics.coef_labels), statistics.factors
    parts = ["intercept", "x · coef"] if labels else ["intercept"]
    for factor in factors:
        slopes = zip(factor.slopes, factor.labels[1:], strict=True)
        parts += [f"effect[{factor.name}]", *(f"{x} × effect[{label}]" for x, label in slopes)]
    noise = "standard_error" if statistics.known_noise else "noise sd"
    if statistics.log_precision and not statistics.known_noise:
        noise += " / √precision_weight"
    formulas = [f"y ~ Normal({' + '.join(parts)}, sd={noise})"]
    names = [f"intercept{_at(prior, labels, labels)}", *(f"coef[{label}]" for label in labels)]
    for name, mean, sd in zip(
        names, *prior.coefficients.stated(labels, intercept=True)[1:], strict=True
    ):
        formulas.append(f"{name} ~ Normal({mean:.4g}, sd={sd:.4g})")
    details = []
    for factor in factors:
        where = _at(prior, factor.labels[1:], factor.slopes)
        for label in factor.labels:
            name = f"group_sd[{label}]{where if label == factor.name else ''}"
            formulas.append(f"effect[{label}] ~ Normal(0, sd=group_sd[{label}])")
            formulas.append(_scale(name, prior.group_sd[label]))
        if correlated and factor.slopes:
            formulas.append(f"correlations in {factor.name}{where} ~ LKJ({prior.concentration:g})")
        details.append(f"{factor.name!r} has {len(factor.levels):,} groups.")
    if prior.noise_sd is not None:
        formulas.append(_scale("noise sd", prior.noise_sd))
    for name, level in statistics.pooled.design.left_out(intercept=True):
        details.append(f"The coefficients of {name!r} are differences from its level {level!r}.")
    if automatic:
        details.append("The default prior is scaled by the spreads of the columns and the target.")
    title = "Bayesian meta-analysis" if statistics.known_noise else "Bayesian multilevel regression"
    return Description(title, formulas, details)
