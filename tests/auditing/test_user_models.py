"""A user's own draws and MAP, against the twin of their model."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, stats

import bayestwin as bt
from bayestwin.inference.as_written import AsWritten
from bayestwin.settings import SamplerSettings
from tests.model_twin import models


def share_of_tau_below(edge):
    """Integrate the marginal likelihood of the eight schools, in which mu and theta are normal."""

    def density(tau):
        covariance = 25 + np.diag(np.square(models.STANDARD_ERRORS) + tau**2)
        return stats.multivariate_normal.pdf(models.EFFECTS, cov=covariance) / (25 + tau**2)

    below, above = (
        integrate.quad(density, *ends, epsabs=0)[0] for ends in [(0, edge), (edge, 200)]
    )
    return below / (below + above)


def test_the_centred_eight_schools_miss_the_neck_of_their_funnel():
    twin = bt.twin(models.eight_schools(centred=True))
    sampler = AsWritten(twin.twin_pair().textbook())
    runs = [sampler.sample(SamplerSettings(), seed) for seed in range(6)]
    audits = [bt.audit(draws, twin) for draws in runs]
    assert "pass" not in {each.verdict for each in audits}

    draws, audit = next(pair for pair in zip(runs, audits, strict=True) if pair[1].findings)
    assert audit.divergences.harmful
    assert audit.divergences.count == draws["sample_stats"]["diverging"].sum()
    (region,) = (each.region for each in audit.findings if each.region and each.parameter == "tau")
    assert (region.lower, region.upper) == (-np.inf, draws["posterior"]["tau"].min())
    assert region.posterior_share == pytest.approx(share_of_tau_below(region.upper), rel=1e-3)
    assert sampler.find_map() is None
    assert (
        "no joint mode" in bt.audit_map(runs[0].isel(chain=[0], draw=[0]), twin).unchecked["mode"]
    )


def test_deterministics_are_audited_if_given_and_computed_if_not():
    twin = bt.twin(models.eight_schools())
    draws = twin.sample(seed=1)["posterior"].to_dataset()
    assert bt.audit(draws.drop_vars("theta"), twin).verdict == "pass"
    shifted = bt.audit(draws.assign(theta=draws["theta"] + 2), twin)
    assert {each.parameter.partition("[")[0] for each in shifted.findings} == {"theta"}
    with pytest.raises(bt.InputError, match="no variable 'tau'"):
        bt.audit(draws.drop_vars("tau"), twin)


@pytest.mark.filterwarnings("ignore")
def test_a_map_found_on_bambis_model_is_read_with_its_centred_intercept(rng):
    bambi = pytest.importorskip("bambi")
    x = rng.normal(50, 1, 30)
    table = pd.DataFrame({"x": x, "y": rng.normal(2 * x)})
    model = bambi.Model("y ~ x", table)
    model.build()
    twin = bt.twin(model)
    options = {"model": model.backend.model, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    found = pm.find_MAP(**options, progressbar=False, return_inferencedata=True, tol=1e-14)
    assert bt.audit_map(found, twin).verdict == "pass"
    early = pm.find_MAP(**options, progressbar=False, return_inferencedata=False, maxiter=1)
    assert bt.audit_map(early, twin).verdict == "fail"
    assert bt.audit_map(AsWritten(twin.twin_pair().textbook()).find_map(), twin).verdict == "pass"

    with pytest.raises(bt.InputError) as caught:
        bt.audit(
            twin.sample(draws=10, seed=1), bt.BayesianLinearRegression().fit(table[["x"]], x**2)
        )
    assert caught.value.value == {
        "intercept": "Intercept",
        "coef": ["x"],
        "noise_variance": "sigma",
    }
    assert str(caught.value).endswith("transforms={'noise_variance': numpy.square}")
