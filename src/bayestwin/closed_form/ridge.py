"""Ridge regression at every penalty, from one singular value decomposition."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats
from bayestwin.errors import InputError
from bayestwin.sufficient_statistics.factor import cholesky
from bayestwin.sufficient_statistics.least_squares import cross_products
from bayestwin.sufficient_statistics.moments import Moments


@dataclass(frozen=True, kw_only=True, eq=False)
class RidgePath:
    """The posteriors under ``coef ~ Normal(0, noise_variance / penalty)`` and a flat intercept.

    Methods take a vector of penalties. An unknown noise variance has the reference prior.

    Attributes
    ----------
    directions, singular_values, projections
        The right singular vectors of the design (as rows), its positive singular values, and the
        target's components along the left singular vectors.
    squares
        What those components leave of the target's sum of squares.
    """

    moments: Moments
    intercept: bool
    noise_variance: float | None
    directions: Floats
    singular_values: Floats
    projections: Floats
    squares: float

    @classmethod
    def of(cls, moments: Moments, *, intercept: bool, noise_variance: float | None) -> "RidgePath":
        """Factor the cross products of the terms and, last, the target."""
        root = cholesky(cross_products(moments, centred=intercept)).high
        rows = root[:-1][root.diagonal()[:-1] > 0]
        # Large columns first: that keeps small singular values accurate when units differ widely.
        order = np.argsort(-np.linalg.norm(rows[:, :-1], axis=0))
        left, singular_values, right = np.linalg.svd(rows[:, order], full_matrices=False)
        return cls(
            moments=moments,
            intercept=intercept,
            noise_variance=noise_variance,
            directions=right[:, np.argsort(order)],
            singular_values=singular_values,
            projections=rows[:, -1] @ left,
            squares=float(root[-1, -1] ** 2),
        )

    def _kept(self, penalties: Floats) -> Floats:
        """Return the share of each component that each penalty keeps."""
        return self.singular_values**2 / (self.singular_values**2 + penalties[:, None])

    def estimates(self, penalties: Floats) -> Floats:
        """Return a row for each penalty: the intercept, if there is one, and the coefficients."""
        coef = (self._kept(penalties) * self.projections / self.singular_values) @ self.directions
        if not self.intercept:
            return coef
        return np.column_stack([self.moments.mean[-1] - coef @ self.moments.mean[:-1], coef])

    def effective_dof(self, penalties: Floats) -> Floats:
        """Return the trace of the hat matrix."""
        return self._kept(penalties).sum(axis=1) + self.intercept

    def log_evidence(self, penalties: Floats) -> Floats:
        """Return the log evidence, taking the improper densities as 1 and 1 / noise_variance."""
        ratios = self.singular_values**2 / penalties[:, None]
        squares = self.squares + (self.projections**2 / (1 + ratios)).sum(axis=1)
        dof = self.moments.n_observations - self.intercept
        volume = np.log1p(ratios).sum(axis=1) - self.moments.log_precision
        if self.intercept:
            volume += np.log(self.moments.count)
        if (known := self.noise_variance) is not None:
            return -(volume + squares / known + dof * np.log(2 * np.pi * known)) / 2
        if dof <= 0 or not squares.all():
            raise InputError("the target does not vary, so no penalty has an evidence")
        return special.gammaln(dof / 2) - (volume + dof * np.log(np.pi * squares)) / 2

    def best_penalty(self) -> float:
        """Return the penalty of greatest evidence: 0 or infinity where it has no inner maximum."""
        from scipy.optimize import minimize_scalar

        if not len(self.singular_values):
            return np.inf
        # The evidence can have several maxima, so scan before refining.
        largest, smallest = 2 * np.log(self.singular_values[[0, -1]])
        grid = np.arange(smallest - 70, largest + 30, 0.25)
        evidence = self.log_evidence(np.exp(grid))
        best = int(evidence.argmax())
        rounding = 1e-12 * (abs(evidence[best]) + 100)
        for end, penalty in ((-1, np.inf), (0, 0.0)):
            if evidence[end] >= evidence[best] - rounding:
                return penalty
        refined = minimize_scalar(
            lambda log_penalty: -self.log_evidence(np.exp([log_penalty]))[0],
            bounds=(grid[best - 1], grid[best + 1]),
            options={"xatol": 1e-9},
        )
        return float(np.exp(refined.x))
