"""MAP and draws of a user's own model, which is sampled as its author would sample it.

Nothing is whitened or reparameterised, so a model that diverges for its author diverges here.
"""

from functools import cached_property
from typing import Any

import pymc as pm
import xarray as xr

from bayestwin import limits
from bayestwin._support.threads import thread_count
from bayestwin._support.typing import Floats
from bayestwin.inference import optimiser
from bayestwin.inference.flat_model import FlatModel
from bayestwin.inference.isolation import strict_arithmetic
from bayestwin.inference.samplers import STATISTICS, quiet_pymc, run_pymc
from bayestwin.settings import SamplerSettings
from bayestwin.target import Target


class AsWritten:
    """Optimises and samples a target about whose shape nothing is known."""

    def __init__(self, target: Target) -> None:
        self._target = target

    def find_map(self) -> Floats | None:
        """Return the peak above the target's start as a point, or None if it is not smooth."""
        model = FlatModel(self._target, machine_code=False)
        if model.size > limits.CORRELATED_PARAMETERS.most:
            return None
        position = optimiser.smooth_peak(model)
        return None if position is None else model.points(position)

    @cached_property
    def _compiled(self) -> Any:
        import nutpie

        return nutpie.compile_pymc_model(self._target.model)

    def sample(self, settings: SamplerSettings, seed: int) -> xr.DataTree:
        """Return draws of the model's variables, with the sampler's own defaults."""
        import nutpie

        draws, chains, tune = settings.draws, settings.chains, settings.tune
        limits.SAMPLED_VALUES.check(draws * chains * self._target.layout.size)
        with quiet_pymc(), strict_arithmetic():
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
