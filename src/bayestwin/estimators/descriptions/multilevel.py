"""A multilevel regression in words and formulas."""

from dataclasses import asdict

from bayestwin.description import Description
from bayestwin.estimators.descriptions.linear import baselines, coefficient_lines, line_at
from bayestwin.priors.multilevel import Multilevel
from bayestwin.priors.scales import InverseGammaVariance, ScalePrior
from bayestwin.sufficient_statistics.multilevel.cells import MultilevelStatistics
from bayestwin.sufficient_statistics.multilevel.groupings import ROW


def _scale(name: str, prior: ScalePrior) -> str:
    values = ", ".join(f"{field} {value:.4g}" for field, value in asdict(prior).items())
    if isinstance(prior, InverseGammaVariance):
        return f"({name})² ~ InverseGamma({values})"
    return f"{name} ~ {type(prior).__name__}({values})"


def describe_multilevel(
    prior: Multilevel, statistics: MultilevelStatistics, *, correlated: bool, automatic: bool
) -> Description:
    """Describe a fit, with each prior in natural units."""
    labels = list(statistics.coef_labels)
    _, means, sds = prior.coefficients.stated(labels, intercept=True)
    laws = [f"Normal({mean:.6g}, sd {sd:.4g})" for mean, sd in zip(means, sds, strict=True)]
    height = line_at(prior.origin_of(labels), labels, automatic=automatic)
    formulas = [f"{height} ~ {laws[0]}", *coefficient_lines(labels, laws[1:])]
    parts = ["intercept", "x · coef"] if labels else ["intercept"]
    details = baselines(statistics.pooled.design, intercept=True)
    for factor in statistics.factors:
        places = zip(factor.slopes, prior.origin_of(factor.labels[1:]), strict=True)
        where = ", ".join(f"{name} = {value:.4g}" for name, value in places if value)
        where = f" at {where}" if where else ""
        for slope, label in zip([None, *factor.slopes], factor.labels, strict=True):
            effect, sd = f"group_effect[{label}]", f"group_sd[{label}]"
            parts.append(f"{slope} × {effect}" if slope else effect)
            formulas.append(f"{effect} ~ Normal(0, sd {sd})")
            formulas.append(_scale(sd if slope else sd + where, prior.group_sd[label]))
        if correlated and factor.slopes:
            formulas.append(f"correlations in {factor.name}{where} ~ LKJ({prior.concentration:g})")
        details.append(f"{factor.name!r} has {len(factor.levels):,} groups.")
    noise, title = "standard_error", "Bayesian meta-analysis"
    if statistics.row_effects:
        noise = f"√(standard_error² + group_sd[{ROW}]²)"
        formulas.append(_scale(f"group_sd[{ROW}]", prior.group_sd[ROW]))
    if not statistics.known_noise:
        noise = "noise_sd / √precision_weight" if statistics.log_precision else "noise_sd"
        title = "Bayesian multilevel regression"
        formulas.append(_scale("noise_sd", prior.noise_sd))
    if automatic:
        details.append("The default prior is scaled by the spreads of the columns and the target.")
    return Description(title, [f"y ~ Normal({' + '.join(parts)}, sd {noise})", *formulas], details)
