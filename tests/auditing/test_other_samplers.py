"""Real output of other tools, on a regression that is written here by hand."""

import warnings

import emcee
import numpy as np
import nutpie
import pymc as pm
import pytest
from nutpie.compiled_pyfunc import from_pyfunc

import bayestwin as bt

RNG = np.random.default_rng(3)
X = RNG.normal(size=(40, 2)) @ [[1.0, 0.8], [0.0, 0.6]]
Y = X @ [0.9, -0.4] + RNG.normal(0, 1.3, 40)
QUIETLY = {"progressbar": False, "random_seed": 1}


@pytest.fixture(scope="module")
def posterior():
    prior = bt.priors.RegressionNormalInverseGamma(
        coef_mean=0.2, coef_covariance=2.3, variance_shape=3.1, variance_scale=1.9
    )
    return bt.BayesianLinearRegression(prior, fit_intercept=False).fit(X, Y).posterior_


@pytest.fixture
def model():
    with pm.Model() as model, warnings.catch_warnings(action="ignore"):
        variance = pm.InverseGamma("s2", alpha=3.1, beta=1.9)
        coef = pm.Normal("beta", 0.2, pm.math.sqrt(2.3 * variance), shape=2)
        pm.Normal("y", X @ coef, pm.math.sqrt(variance), observed=Y)
        yield model


def log_density(points, jacobian=True):
    """The same model in NumPy, for rows that hold the coefficients and the log sd."""
    coef, log_variance = points[:, :2], 2 * points[:, 2]
    squares = ((Y - coef @ X.T) ** 2).sum(axis=1) + ((coef - 0.2) ** 2).sum(axis=1) / 2.3
    power = 3.1 + 1 + (len(Y) + 2) / 2 - jacobian
    return -power * log_variance - (1.9 + squares / 2) * np.exp(-log_variance)


def audit(draws, posterior):
    return bt.audit(draws, posterior, names={"coef": "beta", "noise_variance": "s2"})


def sample(**options):
    return pm.sample(chains=4, cores=1, compute_convergence_checks=False, **QUIETLY, **options)


def test_pymc_nuts_passes(model, posterior):
    result = audit(sample(draws=500, tune=200, nuts_sampler="pymc"), posterior)
    assert result.verdict == "pass", result


def test_nutpie_passes(posterior):
    def with_gradient(at):
        heights = log_density(at + 1e-30j * np.eye(3))  # derivatives by the complex step
        return heights[0].real, heights.imag / 1e-30

    compiled = from_pyfunc(
        3,
        make_logp_fn=lambda: with_gradient,
        make_expand_fn=lambda *_: lambda at: {"beta": at[:2], "s2": np.array(np.exp(2 * at[2]))},
        expanded_dtypes=[np.dtype(float)] * 2,
        expanded_shapes=[(2,), ()],
        expanded_names=["beta", "s2"],
    )
    draws = nutpie.sample(compiled, draws=500, chains=4, cores=1, seed=1, progress_bar=False)
    result = audit(draws, posterior)
    assert result.verdict == "pass", result


def test_metropolis_is_inconclusive_until_it_has_run_long_enough(model, posterior):
    step = pm.Metropolis(S=np.full(3, 0.25), blocked=True)
    draws = sample(draws=5000, tune=300, step=step)
    assert audit(draws, posterior).verdict == "pass"
    assert audit(draws["posterior"].isel(draw=slice(300)), posterior).verdict == "inconclusive"


def test_mean_field_advi_fails_on_spread_and_dependence(model, posterior):
    draws = pm.fit(8000, obj_optimizer=pm.adam(learning_rate=0.005), **QUIETLY)
    result = audit(draws.sample(4000, random_seed=1), posterior)
    assert result.verdict == "fail"
    assert {"spread", "dependence"} <= {finding.property for finding in result.findings}


@pytest.mark.parametrize(("jacobian", "verdict"), [(True, "pass"), (False, "fail")])
def test_emcee_passes_unless_the_jacobian_is_dropped(posterior, jacobian, verdict):
    sampler = emcee.EnsembleSampler(32, 3, log_density, args=[jacobian], vectorize=True)
    sampler.random_state = np.random.RandomState(1).get_state()
    sampler.run_mcmc(np.random.default_rng(1).normal(0, 0.1, (32, 3)), 3500)
    walkers = sampler.get_chain(discard=500, thin=5).swapaxes(0, 1)
    result = bt.audit(
        {"coef": walkers[..., :2], "log_sd": walkers[..., 2]},
        posterior,
        names={"noise_variance": "log_sd"},
        transforms={"noise_variance": lambda log_sd: np.exp(2 * log_sd)},
    )
    assert result.verdict == verdict, result
