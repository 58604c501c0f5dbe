"""A damaged or unwritable cache only costs time."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from threadpoolctl import threadpool_limits

from bayestwin._support.threads import thread_count
from bayestwin.inference.machine_code import compile_graph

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


@pytest.mark.parametrize("damaged", ["*.nbi", "*.nbc"])
def test_a_damaged_kernel_cache_is_rebuilt(fresh_kernel, tmp_path, damaged):
    assert fresh_kernel()(2) == 4
    (file,) = tmp_path.rglob(damaged)
    file.write_bytes(file.read_bytes()[:40])
    for hits in (0, 1):
        double = fresh_kernel()
        assert double(2) == 4
        assert sum(double.stats.cache_hits.values()) == hits


def test_an_unwritable_kernel_cache_is_done_without(fresh_kernel, tmp_path):
    double = fresh_kernel()
    (folder,) = (tmp_path / "cache").iterdir()
    folder.rmdir()
    folder.touch()  # unlike permissions, this stops root too
    assert double(2) == 4


def test_a_damaged_model_cache_is_done_without(tmp_path, monkeypatch):
    import pytensor.tensor as pt
    from pytensor.link.numba import cache

    monkeypatch.setattr(cache, "NUMBA_CACHE_PATH", tmp_path)
    x, point = pt.dvector(), pt.ones(2).eval(mode="FAST_COMPILE")

    compile_graph([x], [x * 3.25], [point])
    files = list(tmp_path.glob("*.nb?"))
    assert files
    for file in files:
        file.write_bytes(b"damaged")
    assert compile_graph([x], [x * 3.25], [point])(point)[0].tolist() == [3.25, 3.25]


def test_pytensor_is_lent_a_cache_where_it_can_write_none(tmp_path):
    (tmp_path / "file").touch()
    # PyTensor's parser of flags takes a backslash, as in a path on Windows, for an escape.
    (temporary := tmp_path / "back\\slash, comma").mkdir()
    environment = os.environ | {"TMPDIR": str(temporary)}
    environment |= {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}/file/cache"}
    script = "import bayestwin.pymc_models, pytensor; print(pytensor.config.base_compiledir)"
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    )
    assert done.stdout.startswith(str(temporary / "bayestwin-"))
    assert not Path(done.stdout.strip()).exists()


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
