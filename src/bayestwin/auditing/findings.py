"""Failed tests in words: which parameter, which property, how far, and the likely cause."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import special

from bayestwin._support.typing import Floats, Mask
from bayestwin.auditing.battery import TAILS, Kind, Tests
from bayestwin.auditing.scores import IMPOSSIBLE, Scores
from bayestwin.auditing.verdicts import Finding, Region
from bayestwin.errors import Message, Option
from bayestwin.posterior import Posterior

_ALL = "all parameters"
_ASTRAY = 3.0  # sds
_CONFIRMED = 20  # how many of the largest shifts are searched for a cause, which takes time
_TOO_NARROW = (
    "an approximation such as mean-field variational inference, a sampler that avoids the tails, "
    "or rows counted twice"
)
_TOO_WIDE = "a variance used as an sd, rows left out, or steps taken without a Metropolis test"
_UNCOUPLED = (
    "a mean-field approximation, variables shuffled or thinned separately, or a Gibbs step that "
    "reads stale values"
)
_UNREACHED = "a region that the sampler cannot enter, such as a funnel, a bound, or a mode missed"
_OTHER_SCALE = Message(
    "another variable or scale under this name; see ",
    Option("names"),
    " and ",
    Option("transforms"),
)
_MISTAKEN_SCALES: dict[str, Callable[[Floats], Floats]] = {
    "its square root, an sd for a variance": np.square,
    "its reciprocal, a precision for a variance": np.reciprocal,
    "its logarithm": np.exp,
}


class Explainer:
    """Turns the failed tests of one audit into findings, the most direct first."""

    def __init__(
        self, tests: dict[Kind, Tests], scores: Scores, points: Floats, posterior: Posterior
    ) -> None:
        self._tests, self._scores, self._points, self._posterior = tests, scores, points, posterior
        self._labels, self._spread = posterior.layout.labels, posterior.spread()
        self._marginal = dict(zip(scores.marginal_of.tolist(), scores.marginal, strict=True))

    def findings(self) -> list[Finding]:
        """Return the findings, without those that merely echo another."""
        centres = list(self._centres())
        # Far from the posterior, scores no longer measure the draws' spread.
        astray = {finding.parameter for finding in centres if abs(finding.size) > _ASTRAY}
        regions, spreads = (
            [each for each in found if each.parameter not in astray]
            for found in (self._regions(), self._spreads())
        )
        direct = [*centres, *spreads, *regions]
        explained = {finding.parameter for finding in direct}
        for finding in [*self._outliers(), *self._tails()]:
            if finding.parameter not in explained:
                explained.add(finding.parameter)
                direct.append(finding)
        coupling = list(self._couplings())
        if not direct and not coupling:
            coupling = list(self._conditionals())
        overall = () if astray else self._overall(bool(coupling))
        return [*direct, *overall, *coupling, *self._outside(bool(direct))]

    def _failed(self, kind: Kind) -> Iterator[tuple[int, int, float]]:
        """Yield the component, partner and estimate of each failed test, worst first."""
        if (tests := self._tests.get(kind)) is None:
            return
        failed = np.flatnonzero(tests.discrepancy > 1)
        for at in failed[np.argsort(-abs(tests.estimate[failed]))]:
            partner = -1 if tests.partner is None else int(tests.partner[at])
            yield int(tests.component[at]), partner, float(tests.estimate[at])

    def _centres(self) -> Iterator[Finding]:
        for place, (component, _, shift) in enumerate(self._failed("centre")):
            yield Finding(
                parameter=self._labels[component],
                property="centre",
                size=shift,
                detail=f"the draws lie {abs(shift):.2g} sd too {'high' if shift > 0 else 'low'}",
                cause=self._cause_of_shift(component, shift, place),
            )

    def _cause_of_shift(self, component: int, shift: float, place: int) -> str:
        """Return the likely cause: a scale or label that makes the quartiles right, if any does."""
        usual = "another prior or other rows, a dropped Jacobian, or a mode missed or misweighted"
        if abs(shift) < 0.5 or place >= _CONFIRMED:
            return usual
        layout, levels = self._posterior.layout, [[0.25], [0.75]]
        quartiles = np.quantile(self._points[..., component], levels)

        def fits(values: Floats) -> Mask:
            """Tell which components have these two values as their quartiles."""
            scores = self._posterior.marginals.normal_scores(values.repeat(layout.size, axis=1))
            return (abs(np.sort(scores, axis=0) - special.ndtri(levels)) < 0.15).all(axis=0)

        with np.errstate(all="ignore"):
            for scale, undo in _MISTAKEN_SCALES.items():
                if fits(np.nan_to_num(undo(quartiles)))[component]:
                    return Message(
                        f"these are draws of {scale}; convert them with ", Option("transforms")
                    )
            span = next(span for span in layout.slices.values() if component < span.stop)
            siblings = span.start + np.flatnonzero(fits(quartiles)[span])
        if siblings.size:
            return f"swapped labels, for these draws fit {self._labels[siblings[0]]}"
        return usual

    def _region(self, component: int, edge: float, *, above: bool) -> tuple[Region, str]:
        """Return the region beyond a value, and how the draws neglect it in words."""
        marginal, values = self._posterior.marginals.take([component]), self._points[..., component]
        if above:
            ends, share, found = (edge, np.inf), marginal.sf([edge]), (values > edge).mean()
        else:
            share = marginal.cdf([np.nextafter(edge, -np.inf)])
            ends, found = (-np.inf, edge), (values < edge).mean()
        region = Region(
            lower=ends[0], upper=ends[1], posterior_share=share.item(), draws_share=float(found)
        )
        # Enough digits to tell the edge from its neighbours a hundredth of an sd away.
        digits = 3 + int(np.log10(max(abs(edge) / self._spread[component], 1)))
        return region, (
            f"{f'{found:.2%} of the draws lie' if found else 'no draw lies'} "
            f"{'above' if above else 'below'} {edge:.{digits}g}, where "
            f"{region.posterior_share:.1%} of the posterior is"
        )

    def _regions(self) -> Iterator[Finding]:
        for component, above, _ in self._failed("region"):
            extreme = np.max if above else np.min
            edge = float(extreme(self._points[..., component]))
            region, words = self._region(component, edge, above=bool(above))
            reach = extreme(self._marginal[component])
            expected = -special.ndtri(1 / self._marginal[component].size)
            yield Finding(
                parameter=self._labels[component],
                property="tail",
                size=float(reach - (expected if above else -expected)),
                detail=words,
                cause=_UNREACHED,
                region=region,
            )

    def _spreads(self) -> Iterator[Finding]:
        for component, _, excess in self._failed("spread"):
            yield _spread_finding(self._labels[component], excess)

    def _outliers(self) -> Iterator[Finding]:
        for component, _, score in self._failed("outlier"):
            impossible = abs(score) >= IMPOSSIBLE
            where = "outside the support, or as good as" if impossible else f"{score:+.1f} sd out"
            yield Finding(
                parameter=self._labels[component],
                property="tail",
                size=score,
                detail=f"a draw lies {where}, where no exact draw would",
                cause=_OTHER_SCALE if impossible else "warm-up draws left in, or too heavy a tail",
            )

    def _tails(self) -> Iterator[Finding]:
        for component, tail, _ in self._failed("tail"):
            level = TAILS[tail]
            shift = float(np.quantile(self._marginal[component], level) - special.ndtri(level))
            light = (shift > 0) == (level < 0.5)
            detail = (
                f"the {'lower' if level < 0.5 else 'upper'} tail is too "
                f"{'light' if light else 'heavy'}: the {level:.1%} point is {shift:+.2g} sd off"
            )
            edge = self._posterior.marginals.take([component]).quantile(level).item()
            region, words = self._region(component, edge, above=level > 0.5)
            yield Finding(
                parameter=self._labels[component],
                property="tail",
                size=shift,
                detail=f"{detail}, and {words}" if light else detail,
                region=region if light else None,
                cause=_UNREACHED
                if light
                else "a sampler that sticks in the tail, or another family of prior or likelihood",
            )

    def _overall(self, uncoupled: bool) -> Iterator[Finding]:
        """Yield a wrong joint spread, as a dependence if the marginal spreads do not share it."""
        for _, _, excess in self._failed("overall spread"):
            share = self._tests["spread"].estimate.mean() / excess
            if share > 0.5 or not uncoupled:
                yield _spread_finding(_ALL, excess)

    def _couplings(self) -> Iterator[Finding]:
        def finding(component: int, size: float, what: str) -> Finding:
            return Finding(
                parameter=self._labels[component],
                property="dependence",
                size=size,
                detail=f"its correlation with {what} is off by {size:+.2g} (in sds for each sd)",
                cause=_UNCOUPLED,
            )

        for component, partner, size in self._failed("correlation"):
            yield finding(component, size, self._labels[partner])
        named = set()
        for component, _, size in self._failed("overall scaling"):
            named.add(component)
            yield finding(component, size, "the spread of the other parameters")
        for component, partner, size in self._failed("scaling"):
            if component not in named:
                yield finding(component, size, f"the spread of {self._labels[partner]}")

    def _conditionals(self) -> Iterator[Finding]:
        errors = [(at, "centre", shift) for at, _, shift in self._failed("conditional centre")]
        errors += [(at, "sd", _sd_error(e)) for at, _, e in self._failed("conditional spread")]
        for component, what, size in errors:
            yield Finding(
                parameter=self._labels[component],
                property="dependence",
                size=size,
                detail=f"given other parameters, its {what} is {size:+.2g} conditional sd off",
                cause="an error along a narrow direction, which the marginals are too wide to show",
            )

    def _outside(self, explained: bool) -> Iterator[Finding]:
        if self._scores.outside.size and not explained:
            matrices = [each.name for each in self._posterior.layout.parameters if each.symmetric]
            yield Finding(
                parameter=matrices[0] if matrices else self._labels[self._scores.outside[0]],
                property="dependence",
                size=np.inf,
                detail="some draws lie outside the joint support",
                cause="a matrix that is not positive definite" if matrices else _OTHER_SCALE,
            )


def _sd_error(variance_error: float) -> float:
    return float(np.sqrt(1 + variance_error) - 1)


def _spread_finding(parameter: str, variance_error: float) -> Finding:
    size = _sd_error(variance_error)
    return Finding(
        parameter=parameter,
        property="spread",
        size=size,
        detail=f"the draws are {abs(size):.1%} too {'wide' if size > 0 else 'narrow'} "
        f"({size:+.2g} sd)",
        cause=_TOO_WIDE if size > 0 else _TOO_NARROW,
    )


def moved_constants(points: Floats, posterior: Posterior, fixed: Mask) -> list[Finding]:
    """Return a finding for each component that has only one possible value and left it."""
    if not fixed.any():
        return []
    values = posterior.marginals.mean()
    moved = fixed.copy()
    moved[fixed] = ~np.isclose(points[..., fixed], values[fixed], 1e-6, 1e-12).all(axis=(0, 1))
    return [
        Finding(
            parameter=posterior.layout.labels[at],
            property="centre",
            size=np.inf,
            detail=f"its only possible value is {values[at]:g}, but the draws have others",
            cause=_OTHER_SCALE,
        )
        for at in np.flatnonzero(moved)
    ]
