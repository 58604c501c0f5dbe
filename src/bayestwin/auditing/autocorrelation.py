"""Autocorrelation times and R-hat for many series at once.

The estimators are those of Stan and ArviZ, against which they are tested. They are written out
here because an audit needs thousands of series, the precision of each estimate, and no slow import.
Series have shape (series, chain, draw).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from bayestwin._support.blocks import blocks
from bayestwin._support.typing import Floats, Integers


class Times(NamedTuple):
    """Integrated autocorrelation times, and the degrees of freedom of each estimate."""

    time: Floats
    dof: Floats

    def at_least(self, other: "Times") -> "Times":
        """Return the longer of each pair of times."""
        longer = other.time > self.time
        return Times(np.where(longer, other.time, self.time), np.where(longer, other.dof, self.dof))

    def take(self, at: Integers) -> "Times":
        """Return the times at the given positions."""
        return Times(self.time[at], self.dof[at])


def split(series: Floats) -> Floats:
    """Cut each chain in two, so that a drift shows as a disagreement between chains."""
    half = series.shape[-1] // 2
    return np.concatenate([series[..., :half], series[..., -half:]], axis=1)


def _variances(halves: Floats) -> tuple[Floats, Floats]:
    """Return the variance within chains, and an estimate that counts their disagreement too."""
    length = halves.shape[-1]
    within = halves.var(axis=-1, ddof=1).mean(axis=-1)
    return within, within * (length - 1) / length + halves.mean(axis=-1).var(axis=-1, ddof=1)


def r_hat(series: Floats) -> Floats:
    """Return the split R-hat of each series, which is NaN for a constant one."""
    within, total = _variances(split(series))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(total / within)


def autocorrelation_times(series: Floats) -> Times:
    """Estimate by how much autocorrelation multiplies the variance of each series' mean.

    Autocorrelations are summed in pairs for as long as the pairs are positive, and made monotone
    (Geyer's initial sequence). A constant series has time 1.
    """
    halves = split(series)
    _, chains, length = halves.shape
    count = chains * length
    within, total = _variances(halves)
    size = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(halves - halves.mean(axis=-1, keepdims=True), size)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = np.fft.irfft(power, size)[:, : length - length % 2] / length
    varies = total > 0
    correlation = 1 - (within[:, None] - covariance) / np.where(varies, total, 1)[:, None]
    correlation[:, 0] = 1
    correlation[~varies, 1:] = 0

    pairs = correlation[:, ::2] + correlation[:, 1::2]
    pairs[:, -1] = 0
    kept = (pairs <= 0).argmax(axis=1)
    time = 2 * np.maximum(np.minimum.accumulate(pairs, axis=1), 0).sum(axis=1) - 1
    time += np.maximum(correlation[np.arange(len(kept)), 2 * kept], 0)
    time = np.maximum(time, 1 / np.log10(max(count, 10)))
    # A sum over w lags has relative variance 2 w / count, or more where its terms cancel.
    return Times(time, np.maximum(count * np.minimum(time, 1) ** 2 / (4 * kept + 1), 1))


def rank_scores(series: Floats) -> Floats:
    """Replace values by the normal scores of their ranks among all chains. Ties share a rank."""
    flat = series.reshape(len(series), -1)
    count = flat.shape[1]
    ranks = np.arange(2 * count - 1) / 2 + 1
    score_of = special.ndtri((ranks - 3 / 8) / (count + 1 / 4))
    scores = np.empty(flat.shape)
    for values, out in zip(flat, scores, strict=True):
        order = values.argsort()
        ordered = values[order]
        edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
        out[order] = np.repeat(score_of[edges[:-1] + edges[1:] - 1], np.diff(edges))
    return scores.reshape(series.shape)


def series_blocks(points: Floats) -> Iterator[tuple[slice, Floats]]:
    """Yield runs of the components of (chain, draw, component), as (component, chain, draw)."""
    for block in blocks(points.shape[-1], points[..., 0].size):
        yield block, np.ascontiguousarray(np.moveaxis(points[..., block], -1, 0))
