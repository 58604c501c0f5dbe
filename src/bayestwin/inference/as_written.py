"""MAP and draws of a user's own model, which is sampled as its author would sample it.

Nothing is whitened or reparameterised, so a model that diverges for its author diverges here.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import pymc as pm
import pytensor
import xarray as xr
from pytensor.gradient import NullTypeGradError

from bayestwin import limits
from bayestwin._support.threads import thread_count
from bayestwin._support.typing import Floats
from bayestwin.inference import optimiser
from bayestwin.inference.flat_target import FlatTarget
from bayestwin.inference.isolation import strict_arithmetic
from bayestwin.inference.samplers import STATISTICS, quiet_pymc, run_pymc
from bayestwin.settings import SamplerSettings
from bayestwin.target import Target


class AsWritten:
    """Optimises and samples a target about whose shape nothing is known."""

    def __init__(self, target: Target) -> None:
        self._target = target

    def find_map(self) -> Floats | None:
        """Return the mode above the target's start as a point, or None if it is not smooth."""
        model = FlatTarget(self._target, compiled=False)
        if model.size > limits.CORRELATED_PARAMETERS.most:
            return None
        position = optimiser.smooth_mode(model)
        return None if position is None else model.points(position)

    @cached_property
    def _compiled(self) -> Any:
        import nutpie

        return nutpie.compile_pymc_model(self._target.model)

    @cached_property
    def _suits_nuts(self) -> bool:
        """Whether every free variable is continuous, and the density has a gradient."""
        if self._target.model.discrete_value_vars:
            return False
        try:
            self._target.model.dlogp()
        except (NotImplementedError, NullTypeGradError):
            return False
        return True

    @property
    def notes(self) -> list[str]:
        """A sentence on any variables that NUTS cannot sample."""
        note = "NUTS cannot sample every variable here, so PyMC's sampler chooses a step for each."
        return [] if self._suits_nuts else [note]

    def settings_used(self, settings: SamplerSettings) -> SamplerSettings:
        """Return the settings, with PyMC's own sampler for a model that nutpie cannot take."""
        changed = settings.sampler == "nutpie" and not self._suits_nuts
        return replace(settings, sampler="pymc") if changed else settings

    def sample(self, settings: SamplerSettings, seed: int) -> xr.DataTree:
        """Return draws of the model's variables, with the sampler's own defaults."""
        import nutpie

        settings = self.settings_used(settings)
        draws, chains, tune = settings.draws, settings.chains, settings.tune
        limits.SAMPLED_VALUES.check(draws * chains * self._target.layout.size)
        continuous = self._target.model.continuous_value_vars
        precision = continuous[0].dtype if continuous else "float64"
        with quiet_pymc(), strict_arithmetic(), pytensor.config.change_flags(floatX=precision):
            if settings.sampler == "nutpie":
                tree = nutpie.sample(
                    self._compiled,
                    draws=draws,
                    tune=tune,
                    chains=chains,
                    cores=min(chains, thread_count()),
                    seed=seed,
                    save_warmup=False,
                    progress_bar=False,
                )
                statistics = tree["sample_stats"].to_dataset()
                tree["sample_stats"] = statistics[list(STATISTICS)].rename(STATISTICS)
            else:
                smc = settings.sampler == "smc"
                options = {} if smc else {"nuts_sampler": "pymc", "tune": tune}
                sampler = pm.sample_smc if smc else pm.sample
                tree = run_pymc(sampler, chains, draws, seed, model=self._target.model, **options)
        tree["posterior"].attrs["sampler"] = settings.sampler
        return tree
