"""Predictions for new rows, from a design and independent draws of its parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayestwin._support.typing import Floats
from bayestwin.errors import InputError, Row, listing, warn
from bayestwin.formulas.design import FormulaDesign, Term, evaluate
from bayestwin.formulas.extra import require_bambi
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.tables.table import FILL_OR_REMOVE, refuse_cells

DRAWS = 4000
_UNBOUNDED_LINKS = ("log", "inverse", "inverse_squared")


class Predictor:
    """Answers rows from `DRAWS` draws of each parameter. Each row's answer is its own."""

    def __init__(self, design: FormulaDesign, draws: Mapping[str, Floats]) -> None:
        require_bambi()
        from bayestwin.formulas.outcomes import Outcomes

        self._design, self._outcomes = design, Outcomes(design, draws, DRAWS)
        self._draws, rng = draws, np.random.default_rng(0)
        self._coefficients = [self._by_group(term, rng) for term in design.terms]

    def _by_group(self, term: Term, rng: np.random.Generator) -> Floats:
        """Return coefficients by group, draw, logit and column. The last group is a new one."""
        if term.parameter is None:
            return np.ones((1, 1, 1, 1))
        known = self._draws[term.parameter].reshape(DRAWS, term.n_groups, -1, self._design.n_logits)
        if term.groups:
            sd = self._draws[f"{term.parameter}_sigma"].reshape(known[:, :1].shape)
            scores = special.ndtri((np.arange(DRAWS) + 0.5) / DRAWS).reshape(-1, 1, 1, 1)
            new = sd * rng.permuted(np.broadcast_to(scores, sd.shape), axis=0)
            known = np.concatenate([known, new], axis=1)
        return known.transpose(1, 0, 3, 2)

    def __call__(self, frame: pd.DataFrame, level: float) -> pd.DataFrame:
        """Return a row of answers for each row, as the manual of the command line lists them."""
        design, tails = self._design, tail_probabilities(level)[:, 0]
        for name in frame:
            absent = frame[name].isna().to_numpy()
            refuse_cells(absent, f"column {name!r}", "missing", FILL_OR_REMOVE)
        if not len(frame):
            return pd.DataFrame(columns=self._names(), index=frame.index)
        matrices = [term.matrix(frame) for term in design.terms]
        members = [term.members(frame) for term in design.terms]
        trials, skewed = self._trials(frame), self._skewed_by_new_groups(members, len(frame))

        answers: list[list[Any]] = []
        known: dict[bytes, list[Any]] = {}
        for row, key in enumerate(np.column_stack([*matrices, *members, trials])):
            if key.tobytes() not in known:
                linear = np.zeros((DRAWS, design.n_logits))
                for each, x, groups in zip(self._coefficients, matrices, members, strict=True):
                    linear += each[groups[row]] @ x[row]
                try:
                    found = self._outcomes(linear, trials[row])
                    if not np.isfinite(found[0]).all():
                        raise ValueError("it overflows")
                except ValueError as error:
                    raise InputError(
                        "the model gives no distribution for the outcome ",
                        Row(row),
                        "; check whether its cells lie far outside the fitted ones",
                    ) from error
                known[key.tobytes()] = self._summarised(found, tails, skewed[row])
            answers.append(known[key.tobytes()])
        return pd.DataFrame(answers, frame.index, self._names())

    def _names(self) -> list[str]:
        classes, of_mean = self._design.classes, ["mean_lower", "mean_upper"]
        if classes:
            chances = [f"probability[{label}]" for label in classes]
            return ["prediction", *chances, *of_mean * (self._design.family == "bernoulli")]
        return ["prediction", "lower", "upper", *of_mean * self._outcomes.has_mean]

    def _summarised(self, found: list[Floats], tails: Floats, skewed: bool) -> list[Any]:
        if classes := self._design.classes:
            chances = found[0].mean(axis=0)
            ends = np.quantile(found[0][:, 1], tails) if self._design.family == "bernoulli" else ()
            return [classes[chances.argmax()], *chances, *ends]
        ends = np.quantile(found[0], tails, method="inverted_cdf")
        centre = np.median(found[-1]) if skewed else found[-1].mean()
        return [centre, *ends, *(np.quantile(found[1], tails) if found[1:] else ())]

    def _trials(self, frame: pd.DataFrame) -> Floats:
        if self._design.trials is None:
            return np.ones(len(frame))
        trials = evaluate(self._design.trials, frame).astype(float)
        bad = ~(np.isfinite(trials) & (trials >= 0) & (trials == np.floor(trials)))
        refuse_cells(bad, "the number of trials", "negative or fractional", "correct them")
        return trials

    def _skewed_by_new_groups(self, members: list[Any], n_rows: int) -> Any:
        """Warn of new groups, and return the rows whose mean they make infinite."""
        design, new = self._design, np.zeros(n_rows, dtype=bool)
        groupings: dict[str, None] = {}
        for term, groups in zip(design.terms, members, strict=True):
            if (
                term.sizes is not None
                and (unseen := (groups < 0) | (term.sizes[groups] == 0)).any()
            ):
                new, groupings[term.grouping] = new | unseen, None
        skews = design.link in _UNBOUNDED_LINKS or "lognormal" in design.family
        if groupings:
            warn(
                f"Some rows are of groups of {listing(groupings)} that the fit did not see. Their "
                "effects are drawn from the population of groups",
                ", and their prediction is a median." if skews else ".",
            )
        return new & skews
