"""Caches of compiled code save time, and change no answer."""

import importlib.util
import os
import subprocess
import sys

import numba
import pytest
from threadpoolctl import threadpool_limits

from bayestwin._support.threads import thread_count

KERNEL = "from bayestwin._support.jit import kernel\n@kernel()\ndef double(x):\n    return 2 * x\n"


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Return a function that loads the same kernel as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    source = tmp_path / "doubling.py"
    source.write_text(KERNEL)
    monkeypatch.syspath_prepend(tmp_path)

    def load():
        spec = importlib.util.spec_from_file_location("doubling", source)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "doubling", module)
        spec.loader.exec_module(module)
        return module.double

    return load


def test_a_kernel_is_compiled_once(fresh_kernel):
    for hits in (0, 1):
        double = fresh_kernel()
        assert double(2) == 4
        assert sum(double.stats.cache_hits.values()) == hits


def test_a_kernel_runs_where_no_cache_can_be_written(fresh_kernel, tmp_path, monkeypatch):
    for place in ("cache", "__pycache__", "numba"):
        (tmp_path / place).touch()  # unlike permissions, a file in the way stops root too
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert fresh_kernel()(2) == 4
    assert not list(tmp_path.rglob("*.nbi"))


OF_AN_ESTIMATOR = """
birds = bt.load_example("penguins")[0].dropna()
model = bt.BayesianMultilevelRegression(groups="island")
model.fit(birds[["flipper_length_mm", "sex", "island"]], birds["body_mass_g"])
draws = model.sample(seed=1).posterior["intercept"]
"""
OF_A_USERS_MODEL = """
import pymc as pm
with pm.Model() as model:
    theta = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=8)
    gain, error = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    pm.Normal("y", theta, error, observed=gain)
draws = bt.compare(model, seed=1).draws.posterior["tau"]
"""


@pytest.mark.parametrize("work", [OF_AN_ESTIMATOR, OF_A_USERS_MODEL], ids=["estimator", "model"])
def test_a_seed_gives_the_same_draws_from_empty_and_from_warm_caches(tmp_path, work):
    environment = os.environ | {
        "PYTENSOR_FLAGS": f"base_compiledir={tmp_path}/pytensor",
        "NUMBA_CACHE_DIR": f"{tmp_path}/numba",
    }
    script = f"import bayestwin as bt{work}print(draws[:, -1].values.tolist())"
    first, later = (
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
        for _ in range(2)
    )
    assert first.count(",") == 3
    assert later == first


@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"])
def test_thread_limits_are_respected(monkeypatch, variable):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    with threadpool_limits(2):
        assert thread_count() == 2
        monkeypatch.setenv(variable, "1")
        assert thread_count() == 1
