"""A weight for each column, learnt from exact leave-one-out predictions.

The log odds of a class are those of its probability, plus the weighted sum of the columns' log
densities. Rows that are no longer at hand enter through a quadratic approximation of their loss.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.sparse.linalg import LinearOperator, cg

from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.naive_bayes.leave_one_out import leave_one_out, weight_groups
from bayestwin.closed_form.naive_bayes.posterior import NaiveBayesPosterior
from bayestwin.errors import warn
from bayestwin.priors.naive_bayes import NaiveBayesPrior
from bayestwin.sufficient_statistics.naive_bayes.sample import RowSample
from bayestwin.sufficient_statistics.naive_bayes.weight_loss import Quadratic, WeightLoss
from bayestwin.tables.labels import positions

_MOST_TERMS, _FEWEST_ROWS = 10_000_000, 20
_EXPONENT_SD, _WEIGHT_SD = 0.5, 0.25
_ROUNDS, _STEPS = 40, 50
_FURTHEST = 1e4  # nats; a term beyond this only makes the optimiser's problem stiff


@dataclass(frozen=True, eq=False)
class LogLoss:
    """The log loss of some rows as a function of the weights, plus that of ``earlier`` rows.

    Attributes
    ----------
    offsets, terms
        The log class probabilities by class and row, and the log densities by class, row and
        weight. Both are measured from each row's own class.
    importance
        How much each row counts.
    """

    offsets: Floats
    terms: Floats
    importance: Floats
    earlier: Quadratic

    def _scores(self, weights: Floats) -> Floats:
        return (self.terms.reshape(-1, len(weights)) @ weights).reshape(self.offsets.shape)

    def _summed_terms(self, factors: Floats) -> Floats:
        return (factors * self.importance).ravel() @ self.terms.reshape(-1, self.terms.shape[-1])

    def evaluate(self, weights: Floats) -> tuple[float, Floats, Floats]:
        """Return the loss, its gradient, and the probabilities by class and row."""
        scores = self.offsets + self._scores(weights)
        shares = np.exp(scores - (top := scores.max(axis=0)))
        shares /= (total := shares.sum(axis=0))
        pull = self.earlier.gradient(weights)
        loss = self.importance @ (top + np.log(total)) + (pull + self.earlier.slope) @ weights / 2
        return float(loss), self._summed_terms(shares) + pull, shares

    def curvature(self, shares: Floats, step: Floats) -> Floats:
        """Return the Hessian times a vector, where the classes have these probabilities."""
        moved = self._scores(step)
        change = shares * (moved - (shares * moved).sum(axis=0))
        return self._summed_terms(change) + self.earlier.curvature(step)

    def quadratic(self, weights: Floats) -> Quadratic:
        """Return the expansion of the loss to second order around these weights."""
        _, gradient, shares = self.evaluate(weights)
        root = self.terms - np.einsum("kr,krw->rw", shares, self.terms)
        root *= np.sqrt(shares * self.importance)[..., None]
        root = np.vstack([root.reshape(-1, len(weights)), self.earlier.root])
        return Quadratic.around(weights, gradient, root, self.earlier.diagonal)

    def minimum(self, centre: float, sd: float) -> Floats:
        """Return the most probable weights, none negative, under a Normal(centre, sd) prior."""

        def in_units(scaled: Floats, unit: Floats) -> tuple[float, Floats]:
            loss, gradient, _ = self.evaluate(scaled * unit)
            pull = (scaled * unit - centre) / sd
            return loss + float(pull @ pull) / 2, (gradient + pull / sd) * unit

        terms, earlier = self.terms, self.earlier
        fixed = sd**-2 + earlier.diagonal + (earlier.root**2).sum(axis=0)
        weights = np.full(terms.shape[-1], centre)
        for _ in range(_ROUNDS):
            # Each round measures the weights in units that make their curvatures alike.
            shares = self.evaluate(weights)[2]
            spread = shares * (1 - shares) * self.importance
            unit = 1 / np.sqrt(np.einsum("krw,krw,kr->w", terms, terms, spread) + fixed)
            found = optimize.minimize(
                in_units,
                weights / unit,
                args=(unit,),
                jac=True,
                method="L-BFGS-B",
                bounds=optimize.Bounds(0, np.inf),
                options={"ftol": 1e-13, "gtol": 1e-7, "maxiter": _STEPS},
            )
            weights = found.x * unit
            if found.nit < _STEPS:
                break
        else:
            warn(
                "The columns' weights stopped short of their best values; check held-out log loss."
            )
            return weights
        # A line search stops at half the digits. One Newton step gives the rest, so that the order
        # of the rows changes nothing.
        (_, gradient, shares), unit = self.evaluate(weights), unit * (weights > 0)

        def curvature(step: Floats) -> Floats:
            return (self.curvature(shares, step * unit) + step * unit / sd**2) * unit

        hessian = LinearOperator((len(unit), len(unit)), curvature, dtype=float)
        gradient = (gradient + (weights - centre) / sd**2) * unit
        return np.maximum(weights - unit * cg(hessian, gradient, maxiter=_STEPS)[0], 0)


def _weight_sd(count: float, n_weights: int) -> float:
    """Return the prior sd of a weight: less on few rows, whose chance patterns could be fit."""
    return _WEIGHT_SD * min(float(np.sqrt(count / n_weights)), 1)


class WeightProblem:
    """The leave-one-out loss of a sample of rows, if there is one, and of ``earlier`` rows.

    Attributes
    ----------
    weights
        The best weight of each column, which is 0 for those left out. One exponent for all the
        columns is found first, and is the centre of each weight's prior.
    """

    def __init__(
        self,
        posterior: NaiveBayesPosterior,
        prior: NaiveBayesPrior,
        sample: RowSample | None,
        earlier: WeightLoss,
    ) -> None:
        self._groups, self._earlier = weight_groups(posterior), earlier
        self.weights = np.zeros(len(self._groups))
        if not (n_weights := self._groups.max() + 1):
            return
        offsets, terms, importance = np.zeros((1, 0)), np.zeros((1, 0, n_weights)), np.zeros(0)
        if sample is not None:
            offsets, terms, importance = _scored(posterior, prior, sample, n_weights)
        summed = terms.sum(axis=-1, keepdims=True)
        self._of_exponent = LogLoss(offsets, summed, importance, earlier.of_exponent)
        self._of_weights = LogLoss(
            offsets, terms, importance, earlier.of_weights.tied(self._groups)
        )
        self._count = earlier.count + float(importance.sum())
        self._exponent = self._of_exponent.minimum(1.0, _EXPONENT_SD)
        self._best = self._of_weights.minimum(self._exponent[0], _weight_sd(self._count, n_weights))
        self.weights = np.append(self._best, 0.0)[self._groups]

    def loss(self) -> WeightLoss:
        """Return the whole loss to second order. A block's columns share its part equally."""
        groups = self._groups
        if groups.max() < 0:
            return self._earlier
        shares = (groups >= 0) / np.bincount(groups + 1)[groups + 1]
        return WeightLoss(
            of_weights=self._of_weights.quadratic(self._best).take(groups, shares),
            of_exponent=self._of_exponent.quadratic(self._exponent),
            count=self._count,
        )


def _scored(
    posterior: NaiveBayesPosterior, prior: NaiveBayesPrior, sample: RowSample, n_weights: int
) -> tuple[Floats, Floats, Floats]:
    """Return the offsets, terms and importance of a `LogLoss`, each row without its copies."""
    classes = posterior.statistics.classes
    own = positions(sample.labels, classes)
    importance, copies = sample.importance_and_copies()
    if len(own) > (most := max(_MOST_TERMS // (len(classes) * n_weights), _FEWEST_ROWS)):
        kept = np.lexsort((sample.keys, own))[np.linspace(0, len(own) - 1, most).astype(int)]
        sample, own, importance, copies = (
            sample.take(kept),
            own[kept],
            importance[kept],
            copies[kept],
        )
    offsets, terms = leave_one_out(posterior, prior, sample.table, own, copies)
    rows = np.arange(len(own))
    offsets -= offsets[own, rows]
    terms -= terms[own, rows]
    return offsets, terms.clip(-_FURTHEST, _FURTHEST, out=terms), importance


def weight_errors(
    loss: WeightLoss, groups: Integers, weights: Floats, size: int, rng: np.random.Generator
) -> Floats:
    """Return draws of the error in each weight, by draw and group, from Laplace's approximation.

    A weight of 0 stays so, and no other falls below 0.
    """
    best = np.zeros(groups.max() + 2)
    best[groups] = weights
    curved, free = loss.of_weights.tied(groups), (best := best[:-1]) > 0
    sd = 1 / np.sqrt(curved.diagonal + _weight_sd(loss.count, len(best)) ** -2) * free
    _, values, directions = np.linalg.svd(curved.root * sd, full_matrices=False)
    noise = rng.standard_normal((size, len(best)))
    noise -= (noise @ directions.T * (1 - 1 / np.sqrt(1 + values**2))) @ directions
    return np.maximum(noise * sd, -best)
