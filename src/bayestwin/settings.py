"""How to sample: the options that `sample`, `compare` and the command line share."""

from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np

from bayestwin import limits
from bayestwin._support.typing import Seed
from bayestwin.errors import InputError, unknown

type Sampler = Literal["nutpie", "pymc", "smc"]
type Figures = Literal["none", "brief", "full"]
type Form = Literal["collapsed", "textbook"]

FALSE_ALARM_RATE = 1e-3


@cache
def _choices(alias: Any) -> tuple[Any, ...]:
    return get_args(alias.__value__)


def check_choice(kind: str, value: object, choices: Any) -> None:
    """Refuse a value that is not among those of a ``type`` alias of a `Literal`."""
    if value not in (known := _choices(choices)):
        raise unknown(kind, value, known)


@dataclass(frozen=True, kw_only=True)
class SamplerSettings:
    """Validated sampler options. ``tune=None`` leaves the choice to the library."""

    draws: int = 1000
    chains: int = 4
    tune: int | None = None
    sampler: Sampler = "nutpie"

    def __post_init__(self) -> None:
        check_choice("sampler", self.sampler, Sampler)
        for name, least in (("draws", 1), ("chains", 1), ("tune", 10)):
            value = getattr(self, name)
            if name == "tune" and value is None:
                continue
            if not isinstance(value, Integral) or int(value) < least:
                raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")
        limits.SAMPLER_STEPS.check(int(self.chains) * (int(self.draws) + int(self.tune or 0)))


def fixed_seed(seed: Seed) -> int:
    """Return an integer that a report can record, drawing one if none is given."""
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**31))
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise InputError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")
    return int(seed)


def check_false_alarm_rate(rate: float) -> None:
    """Refuse a false-alarm rate that is no probability, before any time is spent sampling."""
    if not (isinstance(rate, Real) and 0 < float(rate) < 1):
        raise InputError(f"false_alarm_rate must lie between 0 and 1, such as 0.001, not {rate!r}")
