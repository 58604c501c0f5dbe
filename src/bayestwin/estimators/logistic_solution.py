"""A logistic regression's fit: its prior, its saved state and its averaged predictions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, override

import numpy as np

from bayestwin._support.typing import Floats, Label
from bayestwin.closed_form import logistic as exact
from bayestwin.closed_form.hamiltonian import hamiltonian_draws
from bayestwin.closed_form.logistic_predictive import Predictive
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE
from bayestwin.errors import InputError
from bayestwin.estimators.arguments import checked_prior
from bayestwin.estimators.row_solution import RowlessState, RowSolution
from bayestwin.integration import MOST_AXES
from bayestwin.layout import Layout
from bayestwin.priors import Improper, Normal, NormalCoefficients
from bayestwin.priors.shrinkage_default import default_logistic_prior, widening_note

_MOST_WIDENINGS = 4
_CLOSE = 0.2  # an sd of the log importance ratios, past which chains are much the faster
_FEWEST_CHAINS, _MOST_CHAINS, _WORK = 8, 64, 2**17  # the last in chains times rows


@dataclass(frozen=True, kw_only=True, eq=False)
class LogisticState(RowlessState):
    """A saved logistic regression.

    ``of_trials`` says that its target counted successes. ``chains`` holds the draws from which
    it predicts, as rows of points, unless those are the digest's.
    """

    classes: tuple[Label, ...]
    of_trials: bool
    chains: Floats | None = None


def _is_easy(density: exact.LogisticDensity) -> bool:
    """Say whether a posterior has few parameters, or is close to its normal approximation."""
    if (size := len(density.centre)) <= MOST_AXES:
        return True
    x = np.random.default_rng(0).standard_normal((32, size))
    return bool(np.std(density.log_density(x) + np.vecdot(x, x) / 2) < _CLOSE)


class LogisticSolution(RowSolution[LogisticState]):
    """A fit that has draws to predict from, whether or not it can be integrated."""

    @cached_property
    def chains(self) -> Floats | None:
        """Draws of Markov chains, where the posterior is slow or impossible to integrate."""
        density = self.density
        if density.rows is None or (_is_easy(density) and self.digest is not None):
            return self.state.chains
        count = 2 ** int(np.log2(np.clip(_WORK / density.cost, _FEWEST_CHAINS, _MOST_CHAINS)))
        x = hamiltonian_draws(density.log_density, density.gradient, count, len(density.centre))
        return density.values(x)

    @cached_property
    def predictive(self) -> Predictive | None:
        """The average over the posterior, if a file kept more than its mode."""
        if (points := self.chains) is None:
            if self.digest is None:
                return None
            points = self.digest.draws
        layout = self.density.layout
        return Predictive(exact.weight_matrices(layout, points), exact.class_contrasts(layout))

    @override
    def saved(self, draws: Floats | None) -> LogisticState:
        return replace(super().saved(draws), chains=self.chains)


def solve(rows: exact.Rows, prior: Any, layout: Layout) -> tuple[exact.LogisticDensity, list[str]]:
    """Work out the prior and find the mode. Return the density, and notes on the prior."""
    given = checked_prior(prior, ("auto", "reference"), Improper, NormalCoefficients, Normal)
    labels, intercept = layout.coords["column"], rows.intercept
    means = getattr(given, "coef_mean", 0.0), getattr(given, "intercept_mean", 0.0)
    if rows.n_classes > 2 and any(map(np.any, means)):
        raise InputError(
            f"a prior mean is one of log odds, so it needs two classes, not {rows.n_classes}"
        )
    if isinstance(given, Normal):
        return exact.solve(rows, given.expanded(labels, intercept=intercept), layout), []
    if isinstance(given, Improper) or given == "reference":
        return exact.solve(rows, None, layout), []

    terms = rows.moments.take(np.arange(len(labels)))
    default, notes = default_logistic_prior(terms, labels, intercept=intercept)
    prior = default = default.expanded(labels, intercept=intercept)
    free = np.ones(len(labels) + intercept, dtype=bool)
    if isinstance(given, NormalCoefficients):
        prior = default = default.overlaid(given, labels, intercept=intercept)
        free[given.stated(labels, intercept=intercept)[0]] = False
    density = exact.solve(rows, prior, layout)
    for _ in range(_MOST_WIDENINGS):
        if (unshrunk := exact.unshrunk(density)) is None:
            break
        if (sds := replace(unshrunk, sizes=unshrunk.sizes * free).widened(prior.sds)) is None:
            break
        variance = sds[0] ** 2 if intercept else None
        prior = replace(prior, coef_sd=sds[intercept:], intercept_variance=variance)
        density = exact.solve(rows, prior, layout)
    if prior is not default:
        names = ("intercept", *labels) if intercept else labels
        notes.append(widening_note(names, prior.sds > default.sds))
    return density, [*notes, DATA_DEPENDENT_EVIDENCE] if free.any() else []
