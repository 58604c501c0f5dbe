import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import bayestwin as bt
from bayestwin.auditing.reading import read_draws
from bayestwin.layout import Layout, Parameter
from tests.families import fitted


@pytest.fixture(scope="module")
def posterior():
    return fitted("regression-labels")[0].posterior_


@pytest.fixture(scope="module")
def arrays(posterior):
    return posterior.layout.unflatten(posterior.sample((4, 250), seed=1))


@pytest.fixture
def dataset(posterior, arrays):
    dims = posterior.layout.dims
    return xr.Dataset(
        {name: (["chain", "draw", *dims[name]], values) for name, values in arrays.items()},
        {"column": list(posterior.layout.coords["column"])},
    )


def test_every_container_gives_the_same_audit(posterior, arrays, dataset, tmp_path):
    tree = xr.DataTree.from_dict({"posterior": dataset})
    tree.to_netcdf(tmp_path / "tree.nc")
    dataset.to_netcdf(tmp_path / "flat.nc")
    expected = bt.audit(arrays, posterior)
    assert expected.verdict == "pass"
    for draws in [
        dataset,
        dataset.transpose("column", "draw", "chain"),
        dataset.rename(column="predictor").assign(other=1.0),
        dataset.drop_vars("column"),
        dataset.assign_coords(column=range(4)),
        tree,
        tree["posterior"],
        tmp_path / "tree.nc",
        str(tmp_path / "flat.nc"),
        {name: values.tolist() for name, values in arrays.items()},
    ]:
        assert_allclose(bt.audit(draws, posterior).table, expected.table)


def test_other_names_and_scales(posterior, arrays):
    theirs = {
        "beta": np.dstack([arrays["intercept"], arrays["coef"]]),
        "sigma": np.sqrt(arrays["noise_variance"]),
    }
    before = theirs["sigma"].copy()
    result = bt.audit(
        theirs,
        posterior,
        names={"intercept": "beta", "coef": "beta", "noise_variance": "sigma"},
        transforms={
            "intercept": lambda beta: beta[..., 0],
            "coef": lambda beta: beta[..., 1:],
            "noise_variance": lambda sigma: np.square(sigma, out=sigma),
        },
    )
    assert_allclose(result.table, bt.audit(arrays, posterior).table)
    assert (theirs["sigma"] == before).all()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: d.rename(coef="coefs"), "no variable 'coef'.*names={'coef': 'coefs'}"),
        (lambda d: d.isel(column=[0, 1]), r"differ in 'soil=loam', 'soil=sand'"),
        (lambda d: d.isel(column=[1, 0, 2, 3]), "labels 'sun', 'rain'.*in that order"),
        (lambda d: d.assign_coords(column=list("abcd")), "drop_vars"),
        (lambda d: d.rename(draw="step"), "needs 'chain' and 'draw'"),
        (lambda d: d.isel(draw=[]), "no draws"),
        (lambda d: xr.DataTree.from_dict({"prior": d}), "no group 'posterior'"),
        (lambda d: {name: d[name].values[0] for name in d}, r"add an axis with \[None\]"),
        (lambda d: {name: d[name].values.swapaxes(0, 1) for name in d}, "swap"),
        (lambda d: {**d, "intercept": np.zeros((1, 250))}, r"same \(chain, draw\)"),
        (lambda d: {**d, "intercept": [[1.0, 2.0], [1.0]]}, "equally many draws"),
        (lambda d: d["coef"].values, "must be a DataTree"),
        (lambda d: "absent.nc", "no file"),
        (lambda d: __file__, "cannot be read as netCDF"),
    ],
)
def test_mismatched_draws_get_an_error_and_not_a_verdict(posterior, dataset, spoil, message):
    with pytest.raises(bt.InputError, match=message):
        bt.audit(spoil(dataset), posterior)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": {"sigma": "noise_variance"}}, "write names={'noise_variance': 'sigma'}"),
        ({"transforms": {"variance": np.square}}, "did you mean 'noise_variance'"),
        ({"transforms": {"coef": "square"}}, "must be a function"),
        ({"transforms": {"coef": np.sum}}, "once transformed"),
        ({"names": ["coef"]}, "must be a dict"),
        ({"false_alarm_rate": 5}, "between 0 and 1"),
    ],
)
def test_bad_options(posterior, arrays, options, message):
    with pytest.raises(bt.InputError, match=message):
        bt.audit(arrays, posterior, **options)


def test_an_estimator_is_not_its_posterior(arrays):
    with pytest.raises(bt.InputError, match="posterior_"):
        bt.audit(arrays, bt.BayesianLinearRegression())


def test_a_cholesky_factor_is_not_a_covariance(rng):
    labels = ("a", "b")
    layout = Layout((Parameter("covariance", {"row": labels, "column": labels}, symmetric=True),))
    factors = {"covariance": np.tril(rng.normal(size=(2, 10, 2, 2)))}
    with pytest.raises(bt.InputError, match="Cholesky"):
        read_draws(factors, layout, {}, {})
    points = read_draws(factors, layout, {}, {"covariance": lambda L: L @ L.mT}).points
    assert_allclose(points[..., 0], factors["covariance"][..., 0, 0] ** 2)


def test_whole_number_labels_are_not_mistaken_for_positions(rng):
    layout = Layout((Parameter("p", {"class": ("1", "0")}),))
    draws = xr.Dataset({"p": (["chain", "draw", "class"], rng.random((2, 9, 2)))})
    assert read_draws(draws, layout, {}, {}).points.shape == (2, 9, 2)
    with pytest.raises(bt.InputError, match="in that order"):
        read_draws(draws.assign_coords({"class": [0, 1]}), layout, {}, {})


def test_scalars_can_stand_for_the_components_of_a_parameter():
    posterior = fitted("regression")[0].posterior_
    points = posterior.sample((2, 50), seed=1)
    theirs = dict(zip(["a", "b1", "b2", "b3", "v"], np.moveaxis(points, -1, 0), strict=True))
    names = {"intercept": "a", "coef": ["b1", "b2", "b3"], "noise_variance": "v"}
    assert (read_draws(theirs, posterior.layout, names, {}).points == points).all()
    with pytest.raises(bt.InputError, match="but has 2"):
        read_draws(theirs, posterior.layout, names | {"coef": ["b1", "b2"]}, {})
    with pytest.raises(bt.InputError, match="takes whole parameters, such as 'coef'"):
        read_draws(theirs, posterior.layout, {"coef[x0]": "b1"}, {})
