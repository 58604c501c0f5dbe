"""What every exact posterior offers. Audits, plots and reports know this and no model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from math import prod

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayestwin import limits
from bayestwin._support.typing import Floats, Seed
from bayestwin.errors import unknown
from bayestwin.layout import Layout
from bayestwin.marginals import Joined, Marginal, Marginals, Source

type Points = Mapping[str, ArrayLike] | ArrayLike


class Density(ABC):
    """A posterior of which the mode is known exactly, and the density up to a constant.

    Methods take and return *points*: arrays whose last axis follows ``layout.labels``. Where they
    take points, they also take values by parameter name.
    """

    layout: Layout
    mode_is_joint: bool = True
    """False where `mode` has some parameters integrated out, so that no optimiser can find it."""

    def logpdf(self, points: Points) -> Floats:
        """Return the joint log density, in the parameters as named."""
        return self._logpdf(self.layout.flatten(points))

    @abstractmethod
    def _logpdf(self, points: Floats) -> Floats: ...

    def mode(self) -> Floats:
        """Return the joint mode. A component is NaN where there is none, or more than one."""
        return np.full(self.layout.size, np.nan)

    @abstractmethod
    def spread(self) -> Floats:
        """Return a finite yardstick for each component: its sd, or something of that size."""

    @abstractmethod
    def probes(self, size: int, seed: Seed = None) -> Floats:
        """Return typical points, at which it is worth comparing densities."""

    @property
    def notes(self) -> list[str]:
        """Sentences that explain an unusual mode: missing, not unique or on the boundary."""
        return []

    @property
    def rounding_remedy(self) -> str:
        """What to do if float64 is too coarse for this posterior."""
        return (
            "Centre or rescale the data; if the fit is all but exact, there is no noise to "
            "estimate."
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {', '.join(self.layout.slices)}>"


class Posterior(Density):
    """A posterior known in full, whose `logpdf` is normalised.

    A subclass sets ``layout``, and supplies `marginals` and the three methods that work on points:
    ``_logpdf``, ``_sample`` and ``_normal_scores``.
    """

    @property
    def error(self) -> float:
        """The greatest error of a mean, an sd or an interval's end, in sds. Algebra has none."""
        return 0.0

    @property
    @abstractmethod
    def marginals(self) -> Marginals:
        """The distribution of each component: mean, sd, density, CDF and quantiles."""

    def marginal(self, label: str) -> Marginal:
        """Return the distribution of one component, such as ``"coef[age]"``."""
        if label not in self.layout.labels:
            raise unknown("parameter", label, self.layout.labels)
        at = self.layout.labels.index(label)
        source = Source(self, np.eye(1, self.layout.size, at)[0])
        return Marginal(self.marginals.take([at]), sources=(source,))

    def sample(self, size: int | tuple[int, ...], seed: Seed = None) -> Floats:
        """Return independent draws, as points. ``layout.unflatten`` names them."""
        shape = size if isinstance(size, tuple) else (int(size),)
        limits.SAMPLED_VALUES.check(prod(shape) * self.layout.size)
        return self._sample(shape, np.random.default_rng(seed))

    @abstractmethod
    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats: ...

    def normal_scores(self, points: Points) -> Floats:
        """Map points to scores that are independent and standard normal under this posterior.

        This is a Rosenblatt transform: each score is one component's, given those that come
        earlier in some fixed order, variances first. Scores keep the order of the components. A
        component that the others determine (the last cell of a simplex) has no score: see
        `scored`.
        """
        return self._normal_scores(self.layout.flatten(points))

    @abstractmethod
    def _normal_scores(self, points: Floats) -> Floats: ...

    def scored(self) -> np.ndarray:
        """Return the position of the component behind each normal score."""
        return np.arange(self.layout.size)

    def unscored(self) -> np.ndarray:
        """Return the components that have no normal score, though the others leave them free."""
        return np.arange(0)

    def spread(self) -> Floats:
        """Return each sd or, where it does not exist, half the central 68% interval."""
        sd = self.marginals.sd()
        if np.isfinite(sd).all():
            return sd
        lower, upper = self.marginals.quantile(special.ndtr([[-1.0], [1.0]]))
        return np.where(np.isfinite(sd), sd, (upper - lower) / 2)

    def probes(self, size: int, seed: Seed = None) -> Floats:
        """Return exact draws."""
        return self.sample(size, seed)


class IndependentComponents(Posterior):
    """A posterior that is the product of its marginals, with a joint ``mode`` if one is given."""

    def __init__(self, layout: Layout, marginals: Marginals, mode: ArrayLike = np.nan) -> None:
        self.layout, self._marginals = layout, marginals
        self._mode = np.broadcast_to(np.asarray(mode, dtype=float), layout.size)

    @property
    def marginals(self) -> Marginals:  # noqa: D102
        return self._marginals

    def mode(self) -> Floats:  # noqa: D102
        return self._mode.copy()

    def _logpdf(self, points: Floats) -> Floats:
        return self._marginals.logpdf(points).sum(axis=-1)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return self._marginals.quantile(rng.random((*shape, self.layout.size)))

    def _normal_scores(self, points: Floats) -> Floats:
        return self._marginals.normal_scores(points)


class Independent(Posterior):
    """The joint distribution of independent posteriors over different parameters."""

    def __init__(self, parts: Sequence[Posterior]) -> None:
        self.parts = tuple(parts)
        self.layout = Layout(tuple(each for part in parts for each in part.layout.parameters))
        self._starts = np.cumsum([0, *(part.layout.size for part in parts)])[:-1]

    def _split(self, points: Floats) -> list[tuple[Posterior, Floats]]:
        return list(zip(self.parts, np.split(points, self._starts[1:], axis=-1), strict=True))

    def _logpdf(self, points: Floats) -> Floats:
        return np.sum([part.logpdf(piece) for part, piece in self._split(points)], axis=0)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return np.concatenate([part.sample(shape, rng) for part in self.parts], axis=-1)

    def _normal_scores(self, points: Floats) -> Floats:
        scores = [part.normal_scores(piece) for part, piece in self._split(points)]
        return np.concatenate(scores, axis=-1)

    def are_independent(self, first: int, second: int) -> bool:
        """Say whether two components lie in different parts."""
        return bool(np.ptp(np.searchsorted(self._starts, [first, second], side="right")))

    def scored(self) -> np.ndarray:  # noqa: D102
        shifted = zip(self.parts, self._starts, strict=True)
        return np.concatenate([part.scored() + start for part, start in shifted])

    def unscored(self) -> np.ndarray:  # noqa: D102
        shifted = zip(self.parts, self._starts, strict=True)
        return np.concatenate([part.unscored() + start for part, start in shifted])

    def mode(self) -> Floats:  # noqa: D102
        return np.concatenate([part.mode() for part in self.parts])

    @property
    def marginals(self) -> Marginals:  # noqa: D102
        return Joined([part.marginals for part in self.parts])

    @property
    def notes(self) -> list[str]:  # noqa: D102
        return [note for part in self.parts for note in part.notes]

    @property
    def rounding_remedy(self) -> str:  # noqa: D102
        return self.parts[-1].rounding_remedy
