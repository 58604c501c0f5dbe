import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_less
from scipy import stats

import bayestwin as bt
from bayestwin.sufficient_statistics.moments import Moments
from benchmarks import nist_digits

REGRESSIONS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
REGRESSIONS += [f"Wampler{number}" for number in range(1, 6)]
UNIVARIATE = ["PiDigits", "Lottery", "Lew", "Mavro", "Michelso"]
UNIVARIATE += [f"NumAcc{number}" for number in range(1, 5)]


def attainable(data, kind, name):
    table = pd.read_csv(data / "nist" / f"{kind}_digits.csv").set_index("dataset").loc[name]
    return table[table["method"].str.startswith("exact arithmetic on float64")].iloc[0, 1:]


@pytest.mark.parametrize("batches", [1, 3])
@pytest.mark.parametrize("name", REGRESSIONS)
def test_nist_regressions_are_within_a_digit_of_exact_arithmetic(data, name, batches):
    problem = nist_digits.regression_problem(data / "nist", name)
    found = problem.digits(nist_digits.bayestwin(problem, batches))
    assert_array_less(attainable(data, "regression", name).to_numpy(float) - 1, found)


@pytest.mark.parametrize("batches", [1, 3])
@pytest.mark.parametrize("name", UNIVARIATE)
def test_nist_moments_are_within_a_digit_of_exact_arithmetic(data, name, batches):
    entry = json.loads((data / "nist" / "univariate_certified.json").read_text())[name]
    moments = Moments.empty(1)
    for rows in np.array_split(nist_digits.read(data / "nist" / entry["file"]).to_numpy(), batches):
        moments = moments.merge(Moments.of([rows]))
    sd = np.sqrt(moments.scatter[0] / (moments.count - 1))
    found = [
        nist_digits.digits(moments.mean, [entry["mean"]]),
        nist_digits.digits(sd, [entry["sd"]]),
    ]
    assert_array_less(attainable(data, "univariate", name).to_numpy(float) - 1, found)


@pytest.mark.parametrize("name", ["Norris", "Pontius", "Longley", "Filip"])
def test_the_default_prior_leaves_precise_data_precise(data, name):
    problem = nist_digits.regression_problem(data / "nist", name)
    estimates, errors, (sd,) = (np.array(each, dtype=float) for each in problem.certified)
    table = bt.BayesianLinearRegression().fit(problem.X, problem.y).summary()
    dof = len(problem.y) - len(estimates)
    under_the_reference_prior = sd**2 * dof / (dof - 2)
    assert table.loc["noise_variance", "mean"] == pytest.approx(under_the_reference_prior, rel=0.01)
    assert_array_less(np.abs(table["mean"][:-1] - estimates), 0.1 * errors)


def test_norris_keeps_its_noise_sd_under_the_default_prior(data):
    problem = nist_digits.regression_problem(data / "nist", "Norris")
    table = bt.BayesianLinearRegression().fit(problem.X, problem.y).summary()
    assert_allclose(np.sqrt(table.loc["noise_variance", ["map", "mean"]]), 0.8848, rtol=0.1)


def test_cognitive_scores(data):
    answers = json.loads((data / "textbook" / "answers.json").read_text())
    (published,) = (each["coefficients"] for key, each in answers.items() if "cognitive" in key)
    X = pd.read_csv(data / "textbook" / "cognitive.csv")
    y = X.pop("kid_score")
    model = bt.BayesianLinearRegression("reference").fit(X - X.mean(), y)
    found = model.summary()[["mean", "lower", "upper"]][:-1]
    found["scale"] = model.least_squares()["standard_error"]
    for row, entry in zip(found.to_numpy(), published.values(), strict=True):
        for value, figure in zip(
            row, [entry["mean"], *entry["interval_95"], entry["t_scale"]], strict=True
        ):
            assert f"{value:.{len(figure['printed'].split('.')[1])}f}" == figure["printed"]


@pytest.mark.parametrize("name", ["earnings-logearn_height", "mesquite-logmesquite", "nes1996-nes"])
def test_posteriordb_reference_draws(data, name):
    entry = json.loads((data / "posteriordb" / "reference.json").read_text())[name]
    rows = pd.read_csv(data / "posteriordb" / entry["file"])
    X = np.column_stack([rows.eval(term) for term in entry["design"].values() if term != "1"])
    model = bt.BayesianLinearRegression(bt.priors.Improper(variance_power=0.5))
    table = model.fit(X, rows.eval(entry["response"])).summary()
    noise = model.posterior_.noise
    variance = stats.invgamma(noise.shape[0], scale=noise.scale[0])
    sigma = variance.expect(np.sqrt, lb=variance.ppf(1e-12), ub=variance.isf(1e-12))
    reference = pd.DataFrame(entry["reference"]).T
    errors = ([*table["mean"][:-1], sigma] - reference["mean"]) / reference["mcse_mean"]
    assert errors.abs().max() < stats.norm.isf(1e-3 / 2 / len(errors))
    # An sd estimated from 10,000 draws is good to about 1 / sqrt(20,000) of itself.
    assert_allclose(table["sd"][:-1], reference["sd"][:-1], rtol=4 / np.sqrt(2 * entry["draws"]))
