"""The audit of any sampler's draws against an exact posterior."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayestwin._support.typing import Floats, Mask
from bayestwin.auditing import rounding
from bayestwin.auditing.autocorrelation import autocorrelation_times, series_blocks
from bayestwin.auditing.battery import Kind, Tests, allow_for, allowance, decisive, run_battery
from bayestwin.auditing.convergence import SHORTEST_CHAIN, Convergence, diagnose
from bayestwin.auditing.findings import Explainer, moved_constants
from bayestwin.auditing.mixing import Mixing
from bayestwin.auditing.reading import Draws, Names, Transform, read_draws
from bayestwin.auditing.references import as_density
from bayestwin.auditing.scores import normal_scores
from bayestwin.auditing.verdicts import Audit, Check, Divergences, Power, failure, sd_shortfall
from bayestwin.errors import listing
from bayestwin.posterior import Density, Posterior
from bayestwin.settings import FALSE_ALARM_RATE, check_false_alarm_rate

_NAME = "draws"
_MOST_UNCHECKED_DIVERGENCES = 0.01
_NOTABLE_ERROR = 1e-4  # sds


def audit(
    draws: Any,
    posterior: Any,
    *,
    false_alarm_rate: float = FALSE_ALARM_RATE,
    names: Names | None = None,
    transforms: Mapping[str, Transform] | None = None,
) -> Audit:
    """Test whether draws, from any sampler, come from the exact posterior.

    R-hat shows that chains agree with each other. This shows whether they are right, in each
    parameter's centre, spread and tails and in the dependence between parameters.

    Parameters
    ----------
    draws
        An ArviZ DataTree, an xarray Dataset, the path of a netCDF file, or a dict of arrays of
        shape (chain, draw, ...), without warm-up. Other variables are ignored. From emcee, pass
        ``get_chain(discard=...).swapaxes(0, 1)``.
    posterior
        A fitted estimator, its ``posterior_``, or the result of `bayestwin.twin`. Or a dict of
        SciPy distributions by name, each univariate, ``multivariate_normal``, ``multivariate_t``
        or ``dirichlet``; several are taken as marginals, and their dependence is not tested. One
        such distribution needs no name if ``draws`` is one array or variable.
    false_alarm_rate
        The greatest probability that right draws fail, for the audit as a whole.
    names
        For a parameter of the posterior, its name in the draws: ``{"variance": "sigma"}``. Two
        parameters may share a name. A list names a scalar for each component:
        ``{"coef": ["b1", "b2"]}``.
    transforms
        For a parameter of the posterior, a function that takes the array of your draws, chain and
        draw first, to that parameter: ``{"variance": numpy.square}``.

    Returns
    -------
    Audit
        Its verdict is ``"fail"`` if the draws are wrong, and ``"inconclusive"`` if they are too
        few or unconverged to tell, NaN or beyond floating point. A ``"pass"`` says how small an
        error would have been caught, and ``unchecked`` what could not be tested.

    Raises
    ------
    InputError
        If a name, a shape or the order of labels does not match the posterior's. Labels that are
        numbers match by value. Arrays without labels, or with only the numbering that ArviZ gives
        them, are matched by position.

    Notes
    -----
    Draws are inconclusive, however right or wrong they look, if any is NaN or infinite, a parameter
    never moved, two chains are copies, a chain has under 8 draws, or rounding, in the precision in
    which they were stored, reaches 0.05 posterior sds.

    Slow chains never pass, but they fail if they miss by more than their slowness explains. Chains
    are slow if a component has fewer than 400 effective draws, of its rank or of its distance from
    the median; or if rank R-hat exceeds 1.05, or exceeds 1.01 by more than chance explains among
    that many components.

    The reference's own error is added to every tolerance. If the posterior could not be integrated,
    only convergence is judged. The check is then skipped, or inconclusive if the chains have not
    converged or over 1% of transitions diverged.

    The modules `scores`, `battery` and `mixing` of `bayestwin.auditing` describe the tests.

    Examples
    --------
    >>> import bayestwin as bt
    >>> posterior = bt.BayesianGaussian().fit([4.1, 5.3, 4.7, 6.2, 5.5, 4.9]).posterior_
    >>> draws = posterior.layout.unflatten(posterior.sample((4, 1000), seed=1))
    >>> bt.audit(draws, posterior).verdict
    'pass'
    >>> bt.audit(draws | {"variance": 1.2 * draws["variance"]}, posterior).verdict
    'fail'
    """
    posterior = as_density(posterior)
    check_false_alarm_rate(false_alarm_rate)
    read = read_draws(draws, posterior.layout, names or {}, transforms or {}, posterior)
    free = posterior.spread() > 0
    convergence = diagnose(read.points, posterior.layout.labels, free)
    power = divergences = None
    if isinstance(posterior, Posterior):
        check, tests = _against_exact(read, posterior, free, convergence, false_alarm_rate)
        if tests:
            power = Power(
                mean=tests["centre"].detectable(),
                variance=tests["spread"].detectable(),
                allowance=allowance(posterior.error),
                length=read.points.shape[1],
            )
    else:
        check, tests = _convergence_only(read, convergence), {}
    if read.divergences:
        divergences = Divergences(
            count=read.divergences,
            transitions=read.points[..., 0].size,
            harmful={"fail": True, "pass": False}.get(check.verdict),
        )
        check = replace(check, reasons=[*check.reasons, str(divergences)])
    return Audit((check,), _table(read.points, posterior, convergence, tests), divergences, power)


def _convergence_only(draws: Draws, convergence: Convergence) -> Check:
    note = "This model has no exact answer to compare draws with, so only convergence was judged."
    diverged = draws.divergences > _MOST_UNCHECKED_DIVERGENCES * draws.points[..., 0].size
    if convergence.problems or diverged:
        return Check(_NAME, "inconclusive", [*convergence.problems, note])
    return Check(_NAME, "skipped", [note, "The chains have converged."])


def _against_exact(
    draws: Draws, posterior: Posterior, free: Mask, convergence: Convergence, rate: float
) -> tuple[Check, dict[Kind, Tests]]:
    """Return the check, and the tests if their limits can be trusted."""
    points, labels = draws.points, np.array(posterior.layout.labels, dtype=object)
    problems = convergence.problems
    if points.shape[1] < SHORTEST_CHAIN or not np.isfinite(points).all():
        return Check(_NAME, "inconclusive", problems), {}
    findings = moved_constants(points, posterior, ~free)
    if not free.any():
        nothing = Check(_NAME, "skipped", ["Every parameter is constant."])
        return failure(_NAME, findings) if findings else nothing, {}

    scores = normal_scores(draws, posterior, free)
    grain = np.finfo(draws.precision).eps * abs(np.nan_to_num(posterior.marginals.mean()))
    blurred = free & (grain > rounding.COARSEST * posterior.spread())
    blurred[scores.blurred] = True
    if blurred.any():
        reason = (
            f"The problem is beyond {draws.precision.__name__}: it cannot resolve the posterior "
            f"of {listing(labels[blurred], 3)}. {posterior.rounding_remedy}"
        )
        return Check(_NAME, "inconclusive", [reason, *problems]), {}
    if problems and not convergence.only_slow:
        return Check(_NAME, "inconclusive", problems), {}

    tests = run_battery(points, scores, Mixing(draws), rate)
    tests = allow_for(posterior.error, decisive(tests) if problems else tests)
    findings += Explainer(tests, scores, points, posterior).findings()
    if problems:
        # Such chains never pass, but they may miss by more than their slowness explains.
        undecided = Check(_NAME, "inconclusive", problems)
        return failure(_NAME, findings, problems) if findings else undecided, tests

    unscored = posterior.unscored() if free.sum() > 1 else np.arange(0)
    notes = [
        f"The dependence of {listing(labels[which], 3)} on the rest was not tested: {why}."
        for which, why in [
            (scores.left_out, "even exact draws round onto the boundary there"),
            (unscored, "the reference gives only their marginals"),
        ]
        if which.size
    ]
    if posterior.error >= _NOTABLE_ERROR:
        notes.append(f"The reference's own error, {posterior.error:.1g} sd, was allowed for.")
    agreement = (
        f"{points[..., 0].size} draws agree with the exact posterior, at a false-alarm rate of "
        f"{100 * rate:.3g}%."
    )
    check = Check(_NAME, "pass", [agreement, _resolution(tests), *notes])
    if findings:
        check = failure(_NAME, findings, notes)
    return replace(check, left_out=list(labels[np.union1d(scores.left_out, unscored)])), tests


def _resolution(tests: Mapping[Kind, Tests]) -> str:
    errors = [f"any one mean off by {tests['centre'].detectable():.2g} sd"]
    errors.append(f"any one sd off by {sd_shortfall(tests['spread'].detectable()):.1%}")
    if "overall spread" in tests:
        errors.append(f"all sds off by {sd_shortfall(tests['overall spread'].detectable()):.1%}")
    return f"Nineteen times in twenty they would have shown {', or '.join(errors)}."


def _table(
    points: Floats, posterior: Density, convergence: Convergence, tests: Mapping[Kind, Tests]
) -> pd.DataFrame:
    size = posterior.layout.size
    exact_mean, exact_sd, mean, sd, mcse, discrepancy = np.full((6, size), np.nan)
    count = points[..., 0].size
    with np.errstate(all="ignore"):
        # Sums of values far from zero would lose the digits that are being compared.
        origin = np.nan_to_num(points[0, 0], posinf=0, neginf=0)
        for at, values in series_blocks(points):
            series = values - origin[at, None, None]
            mean[at] = series.mean(axis=(1, 2))
            sd[at] = series.std(axis=(1, 2)) * np.sqrt(np.divide(count, count - 1))
            if points.shape[1] >= SHORTEST_CHAIN:
                mcse[at] = sd[at] * np.sqrt(autocorrelation_times(series).time / count)

    notes = []
    if isinstance(posterior, Posterior):
        exact_mean, exact_sd = posterior.marginals.mean(), posterior.marginals.sd()
        if (heavy := np.isnan(exact_sd)).any():
            mcse[heavy] = np.nan
            names = listing(np.array(posterior.layout.labels, dtype=object)[heavy])
            notes.append(
                f"The tails of {names} are too heavy for an sd to exist, so sampled moments never "
                "settle and have no MCSE. The audit uses probabilities, not moments."
            )
    else:
        notes.append("This model has no exact means or sds.")
    if np.isnan(convergence.ess).any():
        notes.append("Draws that are constant, too few or not finite have no ESS or R-hat.")
    for each in tests.values():
        single = each.component >= 0
        # The farthest of many right draws is always near its limit, which would swamp the ranking.
        single &= (each.error > 0) | (each.discrepancy > 1)
        np.fmax.at(discrepancy, each.component[single], each.discrepancy[single])

    table = pd.DataFrame(
        {
            "exact_mean": exact_mean,
            "sampled_mean": origin + mean,
            "mcse": mcse,
            "exact_sd": exact_sd,
            "sampled_sd": sd,
            "ess": convergence.ess,
            "r_hat": convergence.r_hat,
            "discrepancy": discrepancy,
        },
        index=posterior.layout.labels,
    )
    table.attrs["notes"] = notes
    return table
