"""The samplers. Each draws whitened points ``z`` of shape (chain, draw, coordinate)."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Op

from bayestwin._support.threads import thread_count
from bayestwin._support.typing import Floats
from bayestwin.inference.flat_model import LogDensity
from bayestwin.inference.flat_target import FlatTarget
from bayestwin.inference.isolation import isolated
from bayestwin.inference.whitening import Objective, Whitening

# nutpie's names for its statistics, and PyMC's, which ArviZ knows best.
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}

type Run = tuple[Floats, dict[str, np.ndarray]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """One run of a sampler.

    Attributes
    ----------
    centres, widths
        Where each local mode lies in ``z`` and its sd there, a row for each.
    """

    model: FlatTarget
    whitening: Whitening
    centres: Floats
    widths: Floats
    draws: int
    chains: int
    tune: int
    max_depth: int
    seed: int

    @property
    def objective(self) -> Objective:
        """The log density of ``z``, and its gradient."""
        return partial(self.whitening.pull_back, self.model.objective(jacobian=True))

    def start(self, seed: Any) -> Floats:
        """Return an overdispersed starting point around one of the modes."""
        rng = np.random.default_rng(seed)
        mode = rng.integers(len(self.centres))
        return self.centres[mode] + self.widths[mode] * rng.uniform(-2, 2, self.model.size)


def nutpie_nuts(job: Job) -> Run:
    """Run nutpie's NUTS, a chain to a thread."""
    with isolated():
        import nutpie

        from bayestwin.inference.callback import nutpie_model

        density = cast(LogDensity, job.model.objective(jacobian=True))
        compiled = nutpie_model(density, job.whitening, job.start)
    # A blocking call would answer Ctrl-C with a shortened trace.
    sampler = nutpie.sample(
        compiled,
        draws=job.draws,
        tune=job.tune,
        chains=job.chains,
        cores=min(job.chains, thread_count()),
        seed=job.seed,
        maxdepth=job.max_depth,
        progress_bar=False,
        return_raw_trace=True,
        blocking=False,
    )
    try:
        draws, statistics = sampler.wait().get_arrow_trace()
    except KeyboardInterrupt:
        sampler.cancel()
        raise

    def kept(batches: Any, name: str) -> np.ndarray:
        columns = [pa.array(batch.column(name))[-job.draws :] for batch in batches]
        flat = [each.flatten() if hasattr(each, "flatten") else each for each in columns]
        return np.array([each.to_numpy(zero_copy_only=False) for each in flat])

    z = kept(draws, "z").reshape(job.chains, job.draws, -1)
    return z, {ours: kept(statistics, theirs) for theirs, ours in STATISTICS.items()}


class _Compiled(Op):
    """A log density and its gradient, already compiled, as one node of a PyMC model.

    Splicing in the graph instead would compile all of it again for each sampler.
    """

    itypes = (pt.dvector,)
    otypes = (pt.dscalar, pt.dvector)

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        height, outputs[1][0] = self.objective(np.array(inputs[0], order="C"))
        outputs[0][0] = np.asarray(height if np.isfinite(height) else -np.inf)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return [cotangents[0] * outputs[1]]

    def at(self, z: Any) -> Any:
        return self(pt.dvector.filter_variable(z))[0]


@contextmanager
def quiet_pymc() -> Iterator[None]:
    """Run PyMC `isolated`, without its running commentary; the audit judges the result."""
    logger = logging.getLogger("pymc")
    with isolated(), warnings.catch_warnings(action="ignore"):
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            yield
        finally:
            logger.setLevel(level)


def run_pymc(sample: Callable[..., Any], chains: int, draws: int, seed: int, **options: Any) -> Any:
    """Call ``pm.sample`` or ``pm.sample_smc`` in this process, and accept only a whole run."""
    tree = sample(
        draws=draws,
        chains=chains,
        cores=1,
        random_seed=seed,
        progressbar=False,
        compute_convergence_checks=False,
        **options,
    )
    if (tree.posterior.sizes["chain"], tree.posterior.sizes["draw"]) != (chains, draws):
        raise KeyboardInterrupt
    return tree


def _run(sample: Callable[..., Any], job: Job, **options: Any) -> Any:
    in_numpy = {"mode": "FAST_COMPILE"}
    return run_pymc(sample, job.chains, job.draws, job.seed, compile_kwargs=in_numpy, **options)


def pymc_nuts(job: Job) -> Run:
    """Run PyMC's own NUTS."""
    with quiet_pymc(), pm.Model():
        density = _Compiled(job.objective)
        pm.Potential("density", density.at(pm.Flat("z", shape=job.model.size)))
        trace = _run(
            pm.sample,
            job,
            nuts_sampler="pymc",
            init="adapt_diag",
            initvals=[{"z": job.start([job.seed, chain])} for chain in range(job.chains)],
            tune=job.tune,
            nuts={"max_treedepth": job.max_depth},
        )
    statistics = {name: trace.sample_stats[name].to_numpy() for name in STATISTICS.values()}
    return trace.posterior["z"].to_numpy(), statistics


def smc(job: Job) -> Run:
    """Run PyMC's sequential Monte Carlo.

    It tempers from a wide normal around every mode, since the prior may be vague or improper.
    """
    objective, sds = job.objective, 1.5 * job.widths
    heights = -np.log(sds).sum(axis=1)

    def reference(z: Floats) -> tuple[float, Floats]:
        return np.logaddexp.reduce(heights - (((z - job.centres) / sds) ** 2).sum(axis=1) / 2), z

    rng = np.random.default_rng([job.seed, 0])
    modes = rng.integers(len(sds), size=(job.chains, job.draws))
    populations = [{"z": particles} for particles in rng.normal(job.centres[modes], sds[modes])]
    # SMC asks for no gradients, so z itself stands in for them.
    remainder = _Compiled(lambda z: (objective(z)[0] - reference(z)[0], z))
    with quiet_pymc(), pm.Model():
        z = pm.CustomDist(
            "z",
            logp=_Compiled(reference).at,
            signature=f"->({job.model.size})",
            initval=job.centres[0],
        )
        pm.Potential("density", remainder.at(z))
        trace = _run(pm.sample_smc, job, start=populations)
    return trace.posterior["z"].to_numpy(), {}


SAMPLERS = {"nutpie": nutpie_nuts, "pymc": pymc_nuts, "smc": smc}
