"""The audit passes NUTS on a hierarchical model of counts, and fails what approximates it."""

import numpy as np
import pymc as pm
import pytest
from scipy import optimize

import bayestwin as bt
from tests.model_twin import mixed
from tests.model_twin.small import EIGHT

QUIET = {"random_seed": 1, "progressbar": False}


@pytest.fixture(scope="module")
def groups():
    model = EIGHT.model(centred=False)
    return model, bt.twin(model)


def test_nuts_on_the_non_centred_form_passes(groups):
    model, twin = groups
    assert bt.audit(pm.sample(model=model, chains=4, target_accept=0.95, **QUIET), twin)


def test_advi_fails(groups):
    model, twin = groups
    draws = pm.fit(10_000, model=model, **QUIET).sample(4000, random_seed=1)["posterior"]
    chains = {
        name: np.reshape(each.values, (4, 1000, *each.shape[2:])) for name, each in draws.items()
    }
    assert bt.audit(chains, twin).verdict == "fail"


def test_the_centred_form_fails_in_its_funnel():
    model = EIGHT.model(centred=True)
    result = bt.audit(pm.sample(model=model, chains=4, **QUIET), bt.twin(model))
    assert result.verdict == "fail"
    assert "s (tail)" in str(result)


def test_laplaces_approximation_of_toenail_fails(data):
    rows, columns, _ = mixed.table(data, "toenail")
    X = np.column_stack([np.ones(len(rows)), *columns.values()])
    codes, signs = np.unique(rows.patientID, return_inverse=True)[1], 2 * rows.y.to_numpy() - 1

    def effects(point):
        """Return each patient's mode and curvature, and the log density that Laplace gives."""
        fixed, precision, u = X @ point[:4], np.exp(-2 * point[4]), np.zeros(codes.max() + 1)
        for _ in range(40):
            miss = 1 / (1 + np.exp(signs * (fixed + u[codes])))
            curvature = precision + np.bincount(codes, miss * (1 - miss))
            u += np.clip((np.bincount(codes, signs * miss) - precision * u) / curvature, -1, 1)
        height = -np.logaddexp(0, -signs * (fixed + u[codes])).sum() - precision * u @ u / 2
        prior = point[4] - (point[:4] @ point[:4] + 1 / precision) / (2 * 2.5**2)
        return u, curvature, height + prior + np.log(precision / curvature).sum() / 2

    found = optimize.minimize(lambda point: -effects(point)[2], [-2, 0, -0.4, -0.1, 1.4])
    rng, (u, curvature, _) = np.random.default_rng(0), effects(found.x)
    points = rng.multivariate_normal(found.x, found.hess_inv, (4, 1000))
    draws = {"coef": points[..., :4], "sd_patientID": np.exp(points[..., 4])}
    draws["u_patientID"] = rng.normal(u, curvature**-0.5, (4, 1000, len(u)))
    result = bt.audit(draws, bt.twin(mixed.in_pymc(data, "toenail", centred=True), tolerance=0.06))
    assert result.verdict == "fail"
    assert result.table.loc[["coef[(Intercept)]", "sd_patientID"], "discrepancy"].min() > 1
