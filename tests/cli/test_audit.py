import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import bayestwin as bt
from bayestwin.cli.transforms import TRANSFORMS

RENAMED = "audit m draws.nc --name location=mu --name variance=sigma"


@pytest.fixture
def save_draws(cli, rng):
    """Save a model, and its posterior's draws as the textbooks derive them, as mu and sigma."""
    x = rng.normal(3.7, 1.9, 11)
    bt.save(bt.BayesianGaussian("reference").fit(x), "m")

    def save(size, inflation=1.0):
        sigma = np.sqrt(10 * x.var(ddof=1) / stats.chi2(10).rvs((4, size), rng))
        draws = {"mu": rng.normal(x.mean(), sigma / np.sqrt(11)), "sigma": inflation * sigma}
        posterior = xr.Dataset({name: (("chain", "draw"), draws[name]) for name in draws})
        xr.DataTree.from_dict({"posterior": posterior}).to_netcdf("draws.nc", engine="h5netcdf")

    return save


@pytest.mark.parametrize(
    ("size", "inflation", "verdict", "status"),
    [(1000, 1.0, "pass", 0), (1000, 1.1, "fail", 1), (20, 1.0, "inconclusive", 3)],
)
def test_the_verdict_is_the_exit_status(cli, save_draws, size, inflation, verdict, status):
    save_draws(size, inflation)
    ran = cli(f"{RENAMED} --transform variance=square --json")
    assert (ran.json["verdict"], ran.status) == (verdict, status)
    assert f"Verdict: {verdict}" in cli(f"{RENAMED} --transform variance=square").out


def test_a_forgotten_transform_is_named_as_a_flag(cli, save_draws):
    save_draws(1000)
    ran = cli(RENAMED)
    assert ran.status == 1
    assert "--transform" in ran.out


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("audit m draws.nc --name location=mu", "--transform variance=square"),
        ("audit m draws.nc --name location", "PARAM=YOURS"),
        (f"{RENAMED} --transform variance=sqare", "did you mean 'square'"),
        (f"{RENAMED} --transform variance=inverse", "does not apply"),
        ("audit m nowhere.nc", "no file of draws"),
        ("audit m m", "cannot be read as netCDF"),
    ],
)
def test_bad_input_gets_one_message(cli, save_draws, words, said):
    save_draws(50)
    assert said in cli(words).refusal


def test_each_transform_undoes_its_scale():
    value = np.array([[0.7, 0.2], [0.2, 0.4]])
    scales = {
        "square": value**0.5,
        "reciprocal": 1 / value,
        "exp": np.log(value),
        "exp-square": np.log(value**0.5),
        "expit": np.log(value / (1 - value)),
        "cholesky": np.linalg.cholesky(value),
        "inverse": np.linalg.solve(value, np.eye(2)),
    }
    for name, transform in TRANSFORMS.items():
        assert_allclose(transform(np, scales[name]), value)
