"""What a robust fit must own up to: a collapsed scale, rows of high leverage, and a second line."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats, Integers, Mask
from bayestwin.closed_form.robust import RobustDensity, Rows
from bayestwin.errors import ImproperPosteriorError, Message, Model, Row, quote

_ON_THE_LINE = 0.01  # in noise scales
_MOST_WILD = 0.2  # the share of rows that may be outliers from a line that the rest fit exactly
_CENTRAL = 0.75  # the share of rows that set the terms' centre and covariance
_REMOTE = 1e-3  # the chance that normal terms lie farther out
_DISCORDANT = 4.5  # in predictive sds
_FEWEST_SPARE = 10  # rows, without which the rest determine no line to hold against a few
_MOST_NAMED = 8
_RIVAL_NATS = 7.0  # a mode with under a thousandth of the highest one's mass is not worth a note


def _residuals(rows: Rows, line: Floats) -> Floats:
    """Return each row's distance from a line, as if its precision weight were 1."""
    heights = rows.terms @ line[rows.intercept :] + line[: rows.intercept].sum()
    return np.abs(rows.targets - heights) * np.sqrt(rows.precisions)


def require_scale(rows: Rows, line: Floats, scale: float) -> None:
    """Refuse a fit that takes most rows to have no noise, and all the others for outliers.

    An exact line with a few wild rows is left alone, unless it only joins tied targets.
    """
    sizes = np.abs(rows.terms) @ np.abs(line[rows.intercept :]) + np.abs(rows.targets)
    exact = _residuals(rows, line) <= _ON_THE_LINE * scale + 1e-14 * sizes * rows.precisions**0.5
    count, total = rows.copies @ exact, rows.copies.sum()
    if exact.all() or count <= (total + len(line)) / 2:
        return
    values = np.unique(rows.targets[exact])
    if len(values) <= len(line):
        cause = f"targets are tied at {' or '.join(f'{each:g}' for each in values[:_MOST_NAMED])}"
    elif total - count > _MOST_WILD * total:
        cause = "targets have no noise"
    else:
        return
    raise ImproperPosteriorError(
        f"{count:,.0f} of the {total:,.0f} {cause}, so the noise scale collapses to 0: a line in "
        f"{rows.terms.shape[1]} feature(s) meets them all, and takes every other row for an "
        "outlier; model those targets apart from the rest, or use ",
        Model("BayesianLinearRegression"),
    )


def _remote(terms: Floats, copies: Floats) -> Mask:
    """Mark the rows whose terms lie far from the bulk's, in the bulk's own covariance.

    The bulk is found by concentration steps from the median (Rousseeuw and Van Driessen,
    Technometrics 41, 1999). Terms that are mostly one value, as indicators are, do not count.
    """
    weights = None if (copies == 1).all() else copies

    def quantile(values: Floats, share: float) -> float:
        return float(np.quantile(values, share, method="inverted_cdf", weights=weights))

    gaps = (column - quantile(column, 0.501) for column in terms.T)
    columns = [each / unit for each in gaps if (unit := quantile(abs(each), 0.499))]
    if not columns:
        return np.zeros(len(terms), dtype=bool)
    scores = np.transpose(columns)
    squares = np.vecdot(scores, scores)
    for _ in range(3):
        central = copies * (squares <= quantile(squares, _CENTRAL))
        scores = scores - central @ scores / central.sum()
        precision = np.linalg.pinv((scores.T * central) @ scores, hermitian=True)
        squares = np.vecdot(scores @ precision, scores)
    limit, median = special.chdtri(len(columns), [_REMOTE, 0.5])
    return squares * median > limit * quantile(squares, 0.501)


def _without(density: RobustDensity, left_out: Mask) -> RobustDensity | None:
    """Return the density of the other rows, if they are enough and have a mode."""
    rows = density.require_rows()
    copies = rows.copies * ~left_out
    if not left_out.any() or copies.sum() < max(
        len(density.line) + _FEWEST_SPARE, rows.copies.sum() * _CENTRAL
    ):
        return None
    return density.on(replace(rows, copies=copies))


def leverage_note(density: RobustDensity, positions: Integers) -> Message | None:
    """Name the remote rows that the others' line misses, if the fit follows them nonetheless."""
    rows = density.require_rows()
    remote = _remote(rows.terms, rows.copies)
    if (bulk := _without(density, remote)) is None:
        return None
    (scale, dof), size = bulk.noise, len(bulk.line)
    design = np.column_stack([np.ones((remote.sum(), int(rows.intercept))), rows.terms[remote]])
    changes = design @ bulk.deviations(np.eye(len(bulk.centre)))[:, :size].T
    variances = (scale * special.stdtrit(dof, special.ndtr(1))) ** 2
    variances += np.vecdot(changes, changes) * rows.precisions[remote]
    remote[remote] = _residuals(rows, bulk.line)[remote] > _DISCORDANT * np.sqrt(variances)
    if (others := _without(density, remote)) is None:
        return None
    at = density.layout.slices["coef"]
    ours, theirs = density.map_point[at], others.map_point[at]
    shifts = abs(ours - theirs) / np.maximum(density.spread(), others.spread())[at]
    shifts *= abs(ours - theirs) > np.maximum(abs(ours), abs(theirs)) / 4
    if shifts.max() < 3:
        return None
    most, found = int(shifts.argmax()), positions[remote].tolist()
    named = [part for each in found[:_MOST_NAMED] for part in (", ", Row(each))][1:]
    return Message(
        f"The line is carried by {len(found):,} {'row' if len(found) == 1 else 'rows'} of high "
        "leverage, far from the rest in the columns: ",
        *named,
        " and more" if len(found) > _MOST_NAMED else "",
        f". The other rows give {quote(density.layout.labels[at][most])} as {theirs[most]:.3g}, "
        f"not {ours[most]:.3g}. Student-t noise resists wild targets, not wild predictors, so "
        "check whether those belong with the others.",
    )


def rival_note(density: RobustDensity) -> str | None:
    """Say if the rows support a second line."""
    for rival in density.rivals:
        gaps = abs(rival.map_point - density.map_point) / np.maximum(
            rival.spread(), density.spread()
        )
        if gaps.max() > 3 and rival.log_mass > density.log_mass - _RIVAL_NATS:
            at = int(gaps.argmax())
            return (
                f"The rows support more than one line: {quote(density.layout.labels[at])} is "
                f"{density.map_point[at]:.4g} at the highest mode, which predict follows, and "
                f"{rival.map_point[at]:.4g} at another. Means and intervals weigh both. Look for "
                "two kinds of row; of the samplers, only 'smc' can weigh the modes."
            )
    return None
