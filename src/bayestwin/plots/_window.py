"""The part of an axis that is worth showing, however heavy the tails."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator

from bayestwin._support.typing import Floats
from bayestwin.marginals import Marginals

_LEVELS = np.array([0.002, 0.05, 0.25, 0.5, 0.75, 0.95, 0.998])
_REACH = 4.0  # interquartile ranges shown beyond each quartile, unless 5% lie farther
_SKEW_FOR_LOG = 12.0  # how many times the median the upper end must be


@dataclass(frozen=True)
class Window:
    """A range of values, on a logarithmic scale if they are positive and very skewed."""

    low: float
    high: float
    log: bool = False

    @classmethod
    def around(cls, draws: Floats, exact: Marginals | None = None) -> "Window":
        """Cover the bulk of the draws and of the exact distribution."""
        points = np.quantile(draws, _LEVELS)[:, None]
        if exact is not None:
            points = np.hstack([points, exact.quantile(_LEVELS[:, None])])
        low, left, lower, middle, upper, right, high = points
        if low.min() > 1e-12 * high.max() > 0 and (high > _SKEW_FOR_LOG * middle).any():
            return cls(low.min(), high.max(), log=True)
        reach = np.where(upper > lower, _REACH * (upper - lower), np.inf)
        # A lesser mode may lie far beyond the quartiles.
        start = np.maximum(low, lower - np.maximum(reach, 1.25 * (lower - left))).min()
        end = np.minimum(high, upper + np.maximum(reach, 1.25 * (right - upper))).max()
        # Draws that nearly all agree to the last digit still need a window with a width.
        margin = max(1e-12 * abs(end) - (end - start), 0) if end else float(start == end)
        return cls(start - margin, end + margin)

    def forward(self, values: Floats) -> Floats:
        """Map values to the scale on which the window is even."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(values) if self.log else np.asarray(values)

    def fraction(self, values: Floats) -> Floats:
        """Return where values lie, from 0 at the low end to 1 at the high end."""
        start, end = self.forward(np.array([self.low, self.high]))
        return (self.forward(values) - start) / (end - start)

    def including(self, values: Floats) -> "Window":
        """Stretch to those of the values that are near enough not to squash the rest."""
        near = values[abs(self.fraction(values) - 0.5) < 1.25]
        return Window(near.min(initial=self.low), near.max(initial=self.high), self.log)

    def at(self, fractions: Floats) -> Floats:
        """Undo `fraction`."""
        if self.log:
            return self.low * (self.high / self.low) ** fractions
        return self.low + (self.high - self.low) * fractions

    def points(self, count: int) -> Floats:
        """Return values spaced evenly on the page."""
        return self.at(np.linspace(0, 1, count))

    def density(self, distribution: Marginals, values: Floats) -> Floats:
        """Return a density for each unit of the page's scale, with NaN where it is infinite."""
        with np.errstate(over="ignore"):
            heights = np.exp(distribution.logpdf(values[:, None])[:, 0])
        return np.where(np.isfinite(heights), heights, np.nan) * (values if self.log else 1)

    def histogram(self, draws: Floats, bins: int) -> tuple[Floats, Floats]:
        """Return heights on the scale of `density`, and edges. Draws out of view still count."""
        counts, _ = np.histogram(self.fraction(draws), bins, range=(0, 1))
        width = np.ptp(self.forward(np.array([self.low, self.high]))) / bins
        return counts / (draws.size * width), self.points(bins + 1)

    def apply(self, axes: Axes, axis: Literal["x", "y"] = "x") -> None:
        """Set an axis's scale and limits."""
        if self.log:
            axes.set(**{f"{axis}scale": "log"})
            getattr(axes, f"{axis}axis").set_major_locator(LogLocator(numticks=5))
            getattr(axes, f"{axis}axis").set_minor_locator(NullLocator())
        axes.set(**{f"{axis}lim": self.at(np.array([-0.03, 1.03]))})
