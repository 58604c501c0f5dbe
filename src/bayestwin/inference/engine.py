"""MAP and posterior draws of a target."""

import zlib
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import xarray as xr

from bayestwin import limits
from bayestwin._support.typing import Floats
from bayestwin.errors import InputError, Option, quote, unknown
from bayestwin.inference import optimiser
from bayestwin.inference.flat_target import FlatTarget
from bayestwin.inference.samplers import SAMPLERS, Job
from bayestwin.layout import Layout
from bayestwin.settings import SamplerSettings
from bayestwin.target import Target

_COARSEST = 1e-3  # sds between neighbouring floats, past which rounding shows in the draws
_TUNE = 300  # whitening has done most of what tuning would


class Engine:
    """Optimises and samples one target, compiling it at most once."""

    def __init__(self, target: Target, *, machine_code: bool = True) -> None:
        self.model = FlatTarget(target, compiled=machine_code)

    def _check_size(self) -> None:
        separable = self.model.target.separable
        limit = limits.SAMPLED_PARAMETERS if separable else limits.CORRELATED_PARAMETERS
        limit.check(self.model.size)

    def find_map(self) -> Floats:
        """Return the joint mode in the parameters as named, as a point."""
        self._check_size()
        best = optimiser.modes(self.model, jacobian=False)[0]
        point = self.model.points(best.position)
        return point if self._is_finite(best.position) else np.full_like(point, np.nan)

    def _is_finite(self, u: Floats) -> bool:
        with np.errstate(all="ignore"):
            log_density, gradient = self.model.objective(jacobian=False)(u)
        return bool(np.isfinite(log_density) and np.isfinite(gradient).all())

    @cached_property
    def _modes(self) -> list[optimiser.Mode]:
        self._check_size()
        modes = optimiser.modes(self.model, jacobian=True)
        best = modes[0]
        # At the mode itself a residual may be zero, which hides an overflow in its factor.
        step = 0.01 * (best.root if best.root.ndim == 1 else best.root.sum(axis=1))
        if not all(self._is_finite(best.position + side * step) for side in (-1, 1)):
            raise InputError("the model's density overflows on these data; rescale the columns")
        return modes

    def precision_problem(self) -> str | None:
        """Say, before any sampling, if the posterior is too narrow for 64-bit floats."""
        resolution = self._modes[0].resolution
        if resolution <= _COARSEST:
            return None
        return (
            f"This posterior is beyond float64: neighbouring floats lie {resolution:.2g} "
            "conditional sds apart, so rounding distorts any sampler. The fit is nearly perfect, "
            "or the data lie far from zero; centring the columns may help."
        )

    def sample(self, settings: SamplerSettings, seed: int) -> xr.DataTree:
        """Return draws of the named parameters, with the sampler's statistics."""
        layout = self.model.target.layout
        limits.SAMPLED_VALUES.check(settings.draws * settings.chains * layout.size)
        best, *others = self._modes
        whitening = self.model.whitening(best.position, best.root, scaled=not others)
        centres, widths = [np.zeros(self.model.size)], [np.ones(self.model.size)]
        for mode in others:
            centres.append(np.linalg.solve(best.root, mode.position - best.position))
            widths.append(np.linalg.norm(np.linalg.solve(best.root, mode.root), axis=1))
        job = Job(
            model=self.model,
            whitening=whitening,
            centres=np.array(centres),
            widths=np.array(widths),
            draws=settings.draws,
            chains=settings.chains,
            tune=_TUNE if settings.tune is None else settings.tune,
            # Rounding noise would otherwise drive every tree to its full depth.
            max_depth=5 if self.precision_problem() else 10,
            seed=_own_seed(seed, best),
        )
        z, statistics = SAMPLERS[settings.sampler](job)
        points = np.empty((*z.shape[:2], layout.size))
        for at, chain in enumerate(z):  # a chain at a time bounds the temporary arrays
            points[at] = self.model.points(whitening(chain))
        tree = as_tree(layout, points, statistics)
        tree["posterior"].attrs.update(sampler=settings.sampler, tuning_steps=job.tune)
        return tree


def _own_seed(seed: int, mode: optimiser.Mode) -> int:
    """Return a seed that differs between posteriors, for the same ``seed``.

    Whitened posteriors look alike, so under one seed the draws of two fits would move together,
    and their difference would be far too narrow.
    """
    marks = " ".join(f"{mark:.6g}" for mark in (mode.log_density, *mode.position[:64]))
    return int(np.random.SeedSequence([seed, zlib.crc32(marks.encode())]).generate_state(1)[0] >> 1)


def renamed_dims(tree: xr.DataTree, dims: Mapping[str, str]) -> xr.DataTree:
    """Return the tree with other names for some dimensions, in every group that has them."""
    known = {str(dim) for group in tree.subtree for dim in group.dims}
    taken = {str(name) for group in tree.subtree for name in group.variables} | known
    for old, new in dims.items():
        if old not in known:
            raise unknown("dimension", old, sorted(known))
        if new != old and new in taken:
            raise InputError(Option("dims"), f" cannot use the name {quote(new)}, which is taken")
        taken.add(new)
    return tree.map_over_datasets(
        lambda group: group.rename({old: new for old, new in dims.items() if old in group.dims})
    )


def as_tree(layout: Layout, points: Floats, statistics: dict[str, np.ndarray]) -> xr.DataTree:
    """Label points of shape (chain, draw, component) as ArviZ expects them."""
    index = {"chain": np.arange(points.shape[0]), "draw": np.arange(points.shape[1])}
    variables = {
        name: ([*index, *layout.dims[name]], values)
        for name, values in layout.unflatten(points).items()
    }
    labels = {dim: list(names) for dim, names in layout.coords.items()}
    groups = {"posterior": xr.Dataset(variables, index | labels)}
    if statistics:
        recorded = {name: (list(index), values) for name, values in statistics.items()}
        groups["sample_stats"] = xr.Dataset(recorded, index)
    return xr.DataTree.from_dict(groups)
