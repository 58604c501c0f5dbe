"""Class probabilities averaged over a posterior, at a cost that suits each row.

The less a row's scores vary under the posterior, the fewer points their average needs. So the
draws are condensed into smaller sets with the same mean and covariance, and each row takes the
smallest set that loses little of its scores' variance.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Mask

_SIZES = (32, 128, 512, 2048)
_ERROR = 5e-4  # the standard error that a smaller set may add to a probability
_CELLS = 2**16
_SAFE_SCORE = 350.0  # up to which ratios of exponentials are floats, and need no logs


def _cell_means(scores: Floats, size: int) -> Floats:
    """Halve the rows at the median of one column after another, and return the cells' means."""
    cells = [scores]
    for depth in range(size.bit_length() - 1):
        ordered = (cell[np.argsort(cell[:, depth % scores.shape[1]])] for cell in cells)
        cells = [half for cell in ordered for half in np.array_split(cell, 2)]
    return np.array([cell.mean(axis=0) for cell in cells])


def _variances(design: Floats, root: Floats) -> Floats:
    """Return the variance of each row's log odds between two classes, from a covariance's root."""
    changes, width = design @ root.reshape(len(root), -1), root.shape[1]
    return np.vecdot(changes, changes) * (2 / (width - 1) if width > 1 else 1)


@dataclass(frozen=True, eq=False)
class _Condensed:
    """Weight matrices as (term, class, point), and a root of the covariance that they replace."""

    matrices: Floats
    lost: Floats

    def suffices(self, design: Floats, sds: Floats) -> Mask:
        """Say for which rows the set is large enough, given the sds of their log odds."""
        # With two moments right, what is left of the logistic curve is of the third order.
        errors = 0.05 * _variances(design, self.lost) * np.minimum(sds, 2)
        return errors < _ERROR * np.sqrt(self.matrices.shape[-1])


def _log_mean(design: Floats, matrices: Floats) -> Floats:
    """Return each row's log probabilities, averaged over matrices given as (term, class, point)."""
    _, width, size = matrices.shape
    logs, flat = np.empty((len(design), max(width, 2))), matrices.reshape(len(matrices), -1)
    for at in blocks(len(design), flat.shape[1], _CELLS):
        scores = (design[at] @ flat).reshape(-1, width, size)
        if max(scores.max(initial=0), -scores.min(initial=0)) > _SAFE_SCORE:
            scores = np.hstack([np.zeros_like(scores), scores]) if width == 1 else scores
            logs[at] = special.logsumexp(special.log_softmax(scores, axis=1), axis=2)
            continue
        odds = np.exp(scores, out=scores)
        shares = np.reciprocal(1 + odds[:, 0] if width == 1 else odds.sum(axis=1))
        logs[at, -width:] = np.log(np.matvec(odds, shares))
        if width == 1:
            logs[at, 0] = np.log(shares.sum(axis=1))
    return logs - np.log(size)


class Predictive:
    """The average over draws of weight matrices, given as (draw, term, class).

    ``contrasts`` has orthonormal rows that span the classes' scores.
    """

    def __init__(self, matrices: Floats, contrasts: Floats) -> None:
        def arranged(free: Floats) -> Floats:
            """Turn rows of free entries into weight matrices, with the rows' axis last."""
            shaped = free.reshape(len(free), matrices.shape[1], -1) @ contrasts
            return np.ascontiguousarray(shaped.transpose(1, 2, 0))

        free = (matrices @ contrasts.T).reshape(len(matrices), -1)
        mean, (count, size) = free.mean(axis=0), free.shape
        self._all, self._sets = arranged(free), []
        if not (sizes := [each for each in _SIZES if size + 10 < each <= count / 4]):
            return
        # With the intercepts last, the scores do not depend on the columns' origins.
        scores, root = np.linalg.qr((free - mean)[:, ::-1] / np.sqrt(count))
        signs = np.copysign(1, root.diagonal())
        scores, root = scores * signs * np.sqrt(count), root[:, ::-1] * signs[:, None]
        self._root = arranged(root)
        for each in sizes:
            means = _cell_means(scores, each)
            means -= means.mean(axis=0)
            kept, axes = np.linalg.eigh(means.T @ means / each)
            points = mean + means @ (axes / np.sqrt(kept)) @ axes.T @ root
            lost = (axes * np.sqrt(np.maximum(1 - kept, 0))).T @ root
            self._sets.append(_Condensed(arranged(points), arranged(lost)))

    def log_probabilities(self, design: Floats) -> Floats:
        """Return the log probability of each class, for rows with a column for any intercept."""
        logs = np.empty((len(design), max(self._all.shape[1], 2)))
        left = np.arange(len(design))
        sds = np.sqrt(_variances(design, self._root)) if self._sets else np.empty(0)
        for each in self._sets:
            enough = each.suffices(design, sds[left])
            logs[left[enough]] = _log_mean(design[enough], each.matrices)
            left, design = left[~enough], design[~enough]
        logs[left] = _log_mean(design, self._all)
        return logs
