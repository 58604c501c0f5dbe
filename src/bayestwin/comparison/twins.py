"""Run both twins and the three checks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayestwin import limits
from bayestwin._support.typing import Seed
from bayestwin.auditing import Check, check_density, check_mode
from bayestwin.comparison import tabulation
from bayestwin.comparison.classifiers import assess_classifier
from bayestwin.comparison.result import Comparison
from bayestwin.comparison.rows import Rows, already_warned
from bayestwin.comparison.sampling import Plan
from bayestwin.comparison.untwinned import compare_untwinned
from bayestwin.comparison.written import compare_written
from bayestwin.decision.assessment import require_classifier
from bayestwin.decision.loss import loss_table
from bayestwin.errors import ImproperPosteriorError, InputError, Option, listing
from bayestwin.estimators.base import TwinEstimator
from bayestwin.estimators.regression_groups import named_grouping, without_columns
from bayestwin.inference.engine import Engine
from bayestwin.interface.model_choice import require_leaving_out
from bayestwin.interface.pair import TwinPair
from bayestwin.interface.presentable import Diagnoses
from bayestwin.interface.protocols import HasGroups
from bayestwin.model_twin.saved import SavedTwin
from bayestwin.model_twin.twin import Twin, is_user_model, twin
from bayestwin.settings import (
    FALSE_ALARM_RATE,
    Form,
    Sampler,
    SamplerSettings,
    check_choice,
    fixed_seed,
)
from bayestwin.tables.table import as_table

_TEXTBOOK_CELLS = 5_000_000  # past this many, the textbook model is checked on a subsample


def _silent(stage: str) -> None:
    """Report no progress."""


def compare(
    estimator: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    draws: int = 1000,
    chains: int = 4,
    tune: int | None = None,
    sampler: Sampler = "nutpie",
    form: Form = "collapsed",
    false_alarm_rate: float = FALSE_ALARM_RATE,
    detect: float | None = None,
    loss: Any = None,
    by: str | None = None,
    seed: Seed = None,
    progress: Callable[[str], object] | None = None,
    **per_row: Any,
) -> Comparison:
    """Fit a clone of the estimator exactly and with PyMC, and say whether the twins agree.

    Three things are checked against the exact posterior: the density of both PyMC models, the
    MAP, and the draws.

    Parameters
    ----------
    estimator
        Any bayestwin estimator. Or else your own ``pymc.Model`` or ``bambi.Model``, or its
        `bayestwin.twin`: that is sampled as you wrote it, and the twin comes from its density, so
        only the MAP and the draws are checked. A model that has no twin is still sampled, and its
        verdict is inconclusive. Either is left as it is.
    X, y, sample_weight, **per_row
        As for the estimator's ``fit``. A model of your own holds its data, and takes none.
    draws, chains, tune, sampler
        As for its ``sample``.
    form
        Which PyMC model to sample: the one on sufficient statistics, or the one on raw rows. A
        model that has only the latter samples that. The MAP comes from the former, if it exists.
    false_alarm_rate
        The chance of the verdict ``"fail"`` when everything is right.
    detect
        An error that the audit must be able to see, such as 0.05: a mean off by so many posterior
        sds, or an sd off by that fraction. The sampler runs again with more ``draws`` until it is.
    loss
        For a classifier, costs as for its ``decide``. The result then says what its decisions cost.
    by
        For a regression, groups of rows to predict from the others, as its ``leave_one_out`` does:
        a multilevel model's grouping, or else a column of ``X``, which is then not fitted.
    seed
        Without one, a seed is drawn and recorded in the result.
    progress
        Called with a few words as each stage begins.

    Returns
    -------
    Comparison
        The verdict and its reasons, the tables and the draws, with methods to plot and report them.

    Examples
    --------
    >>> from bayestwin import BayesianGaussian
    >>> compare(BayesianGaussian(), [4.1, 5.3, 4.8, 6.0, 5.5], seed=1).verdict
    'pass'
    """
    settings = SamplerSettings(draws=draws, chains=chains, tune=tune, sampler=sampler)
    if isinstance(estimator, SavedTwin):
        raise InputError(
            "compare needs the model, which a saved twin does not keep; pass the model, or give "
            "your own draws to bayestwin.audit"
        )
    if is_user_model(estimator) or isinstance(estimator, Twin):
        unused = {"X": X, "y": y, "sample_weight": sample_weight, "loss": loss, "by": by}
        unused |= per_row
        if names := [name for name, value in unused.items() if value is not None]:
            raise InputError(f"your model holds its own data, so compare takes no {listing(names)}")
        plan = Plan(settings, false_alarm_rate, detect, fixed_seed(seed), progress or _silent)
        if not isinstance(estimator, Twin):
            plan.announce("Computing the twin")
            try:
                estimator = twin(estimator, progress=progress is None)
            except InputError as refusal:
                return compare_untwinned(estimator, refusal, plan)
        return compare_written(estimator, plan)
    if not isinstance(estimator, TwinEstimator):
        raise InputError(
            "compare takes a bayestwin estimator, such as BayesianGaussian(), or a PyMC or Bambi "
            f"model, not {estimator!r}"
        )
    if X is None:
        raise InputError(f"compare fits {estimator!r} afresh, so pass the rows as X")
    if strange := [name for name in per_row if name not in estimator.per_row]:
        raise TypeError(f"compare takes no argument {listing(strange)} for {estimator!r}")
    given = {name: values for name, values in per_row.items() if values is not None}
    rows = whole = Rows(X, y, sample_weight, per_row=given)
    if by is not None:
        require_leaving_out(estimator, by)
        if not isinstance(estimator, HasGroups):
            table = as_table(X)
            rows = replace(rows, X=without_columns(table, named_grouping(by, table).columns))
    fitted = rows.fit(estimator)
    return compare_fitted(
        fitted,
        rows,
        settings,
        form=form,
        false_alarm_rate=false_alarm_rate,
        detect=detect,
        loss=loss,
        seed=seed,
        progress=progress,
        summaries={} if by is None else tabulation.left_out_groups(fitted, whole, by),
    )


def compare_fitted(
    fitted: TwinEstimator,
    rows: Rows,
    settings: SamplerSettings,
    *,
    form: Form,
    false_alarm_rate: float,
    seed: Seed,
    detect: float | None = None,
    loss: Any = None,
    progress: Callable[[str], object] | None = None,
    data_hash: str | None = None,
    notes: Sequence[str] = (),
    summaries: Mapping[str, pd.DataFrame] | None = None,
) -> Comparison:
    """Do what `compare` does after fitting, for a fit on these rows or on more than memory holds.

    ``notes`` say what was done to the data before the fit, and ``summaries`` are more tables.
    """
    check_choice("form", form, Form)
    seed, announce = fixed_seed(seed), progress or _silent
    plan = Plan(settings, false_alarm_rate, detect, seed, announce)
    if loss is not None:
        require_classifier(fitted)
        if rows.per_row:
            raise InputError(
                "a ", Option("loss"), f" needs a class for each row, not {listing(rows.per_row)}"
            )
        loss = loss_table(loss, fitted.classes_)
    pair = fitted.twin_pair()
    posterior = pair.reference
    limits.SAMPLED_PARAMETERS.check(pair.layout.size)
    data_hash = data_hash or rows.digest()

    announce("Building the PyMC models")
    form = "textbook" if pair.collapsed is None else form
    if form == "textbook" and rows.subsample:
        raise InputError("the textbook model needs every row in memory; use fewer rows")
    if form == "collapsed":
        rows = _thinned(rows, seed)
    engine = Engine(rows.textbook(pair) if pair.collapsed is None else pair.collapsed())

    announce("Compiling, and finding the MAP")
    found = engine.find_map() if posterior.mode_is_joint else np.full(pair.layout.size, np.nan)
    announce("Checking the densities")
    if pair.collapsed is None:
        checks = [
            _check_density(engine, pair, "textbook density", seed),
            Check("collapsed density", "skipped", ["This model has no collapsed form."]),
        ]
    else:
        checks = [
            _check_textbook(fitted, rows, seed),
            _check_density(engine, pair, "collapsed density", seed),
        ]
        if form == "textbook":
            engine = Engine(rows.textbook(pair))
    mode_check = check_mode(found, posterior)

    problem = engine.precision_problem()
    announce(f"Sampling. {problem}" if problem else "Sampling")
    draws, audited, settings = plan.carry_out(engine.sample, posterior)
    fitted.keep_draws(draws)
    audited = replace(audited, checks=(*checks, *_excused([mode_check, *audited.checks], problem)))

    diagnostics = decisions = None
    if isinstance(fitted, Diagnoses):
        announce("Cross-validating")
        diagnostics, decisions = assess_classifier(fitted, rows, loss, seed)
        notes = [*notes, *(decisions.notes if decisions else []), *diagnostics.notes]
    announce("Simulating data from the model")
    summary = fitted.summary()
    return Comparison(
        estimator=fitted,
        table=tabulation.side_by_side(summary, found, audited, notes),
        intervals=tabulation.credible_intervals(fitted, summary, draws),
        summaries={**tabulation.other_summaries(fitted, rows), **(summaries or {})},
        draws=draws,
        audit=audited,
        diagnostics=diagnostics,
        decisions=decisions,
        description=pair.describe(),
        rows=rows,
        data_hash=data_hash,
        settings=settings,
        form=form,
        seed=seed,
    )


def _thinned(rows: Rows, seed: int) -> Rows:
    """Return the rows, or a random part of them if the textbook model would be too large."""
    table = as_table(rows.X, flat=True, sparse=True)
    keep = max(_TEXTBOOK_CELLS // max(len(table.names), 1), 100)
    if table.n_rows <= keep:
        return rows
    chosen = np.sort(np.random.default_rng(seed).choice(table.n_rows, keep, replace=False))
    return rows.take(chosen)


def _check_density(engine: Engine, pair: TwinPair, name: str, seed: int) -> Check:
    return check_density(
        engine.model.log_joint,
        pair.reference,
        name=name,
        log_evidence=pair.solution.log_evidence,
        seed=seed,
    )


@already_warned()
def _check_textbook(fitted: TwinEstimator, rows: Rows, seed: int) -> Check:
    """Return the check of the model on raw rows, which alone does not trust the statistics."""
    name, pair, remarks = "textbook density", fitted.twin_pair(), []
    if rows.subsample:
        size = as_table(rows.X, flat=True, sparse=True).n_rows
        remarks = [f"The textbook model was checked on a subsample of {size:,} rows."]
        try:
            pair = rows.fit(fitted).twin_pair()
            pair.reference  # noqa: B018
        except ImproperPosteriorError as error:
            reason = f"A subsample of {size:,} rows has no posterior to check against: {error}."
            return Check(name=name, verdict="inconclusive", reasons=[reason])
    engine = Engine(rows.textbook(pair), machine_code=False)
    check = _check_density(engine, pair, name, seed)
    return replace(check, reasons=[*check.reasons, *remarks])


def _excused(checks: list[Check], problem: str | None) -> list[Check]:
    """Return the checks, with failures made inconclusive if rounding alone could cause them."""
    if problem is None:
        return checks
    doubted = [
        replace(check, verdict="inconclusive") if check.verdict == "fail" else check
        for check in checks
    ]
    return [Check(name="precision", verdict="inconclusive", reasons=[problem]), *doubted]
