"""Student-t regression against a dense grid, an optimiser and published outliers."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.datasets import stackloss

import bayestwin as bt

DOSE = np.arange(12.0)[:, None] - 5
RESPONSE = np.array([0.3, 2.1, 3.6, 15, 8.2, 10.5, 11.8, 13.7, 16.4, 17.9, 19.3, 22.6])
PRIOR = bt.priors.Robust(
    coef_mean=1.2, coef_sd=0.9, intercept_mean=7.0, intercept_variance=16.0, scale_guess=0.6
)


@pytest.fixture(scope="module")
def gridded():
    """Return a fit with 3 degrees of freedom, a grid, and the log mass of each of its cells."""
    model = bt.BayesianRobustRegression(PRIOR, noise_dof=3).fit(DOSE, RESPONSE)
    axes = np.linspace(7.5, 12.5, 101), np.linspace(1.3, 2.7, 101), np.linspace(-2.5, 1.5, 101)
    intercept, slope, log_scale = np.meshgrid(*axes, indexing="ij")
    scale = np.exp(log_scale)
    logs = stats.norm.logpdf(intercept, 7, 4) + stats.norm.logpdf(slope, 1.2, 0.9)
    logs += stats.invgamma.logpdf(scale, 1, scale=0.6) + log_scale
    for x, y in zip(DOSE[:, 0], RESPONSE, strict=True):
        logs += stats.t.logpdf(y, 3, intercept + slope * x, scale)
    return model, (intercept, slope, scale), logs + np.log([a[1] - a[0] for a in axes]).sum()


def test_moments_and_evidence_equal_a_dense_grid(gridded):
    model, grid, logs = gridded
    weights, table = special.softmax(logs), model.summary()
    means = np.array([np.sum(weights * each) for each in grid])
    sds = np.sqrt([np.sum(weights * each**2) for each in grid] - means**2)
    assert_allclose((table["mean"] - means) / sds, 0, atol=1e-3)
    assert_allclose(table["sd"], sds, rtol=2e-3)
    assert model.log_evidence_ == pytest.approx(special.logsumexp(logs), abs=1e-3)


def test_outlier_probabilities_and_intervals_equal_the_grid(gridded):
    model, (intercept, slope, scale), logs = gridded
    weights = special.softmax(logs)
    expected = [
        weights[abs(y - intercept - slope * x) > scale].sum()
        for x, y in zip(DOSE[:, 0], RESPONSE, strict=True)
    ]
    found = model.outlier_probability(DOSE, RESPONSE, threshold=1, draws=40_000)
    assert_allclose(found, expected, atol=0.015)
    ends = model.predict_interval([[8.0]], 0.9, precision_weight=0.25)[0]
    below = [
        np.sum(weights * stats.t.cdf(end, 3, intercept + 8 * slope, 2 * scale)) for end in ends
    ]
    assert_allclose(below, [0.05, 0.95], atol=0.005)


def test_the_mle_maximises_scipys_likelihood(gridded):
    def fall(at):
        return -stats.t.logpdf(RESPONSE, 3, at[0] + at[1] * DOSE[:, 0], at[2]).sum()

    best = optimize.minimize(fall, [10, 2, 1], method="Nelder-Mead", tol=1e-10).x
    assert_allclose(gridded[0].summary()["mle"], best, rtol=1e-6)


def test_the_stack_loss_outliers_are_the_known_ones():
    """Daniel and Wood (1971) set aside days 1, 3, 4 and 21."""
    rows = stackloss.load_pandas()
    model = bt.BayesianRobustRegression().fit(rows.exog, rows.endog)
    assert set(model.outlier_probability(rows.exog, rows.endog).nlargest(4).index) == {0, 2, 3, 20}


def test_one_wild_row_hardly_moves_the_line():
    wild = np.where(DOSE[:, 0] == -2, 1e6, RESPONSE)
    clean = np.polyfit(np.delete(DOSE, 3), np.delete(RESPONSE, 3), 1)
    model = bt.BayesianRobustRegression().fit(DOSE, wild)
    assert_allclose([*model.coef_, model.intercept_], clean, atol=0.15)


def test_one_huge_target_leaves_the_noise_scale_alone():
    fits = (
        bt.BayesianRobustRegression().fit(DOSE, np.where(DOSE[:, 0] == -2, wild, RESPONSE))
        for wild in (1e20, 1e30)
    )
    clean = np.polyfit(np.delete(DOSE, 3), np.delete(RESPONSE, 3), 1, full=True)
    for fit in fits:
        assert fit.coef_[0] == pytest.approx(clean[0][0], abs=0.05)
        assert 0.5 < fit.solution_.density.noise[0] / np.sqrt(clean[1][0] / 9) < 1.5


def test_the_giant_stars_are_named(data):
    """Rousseeuw and Leroy (1987) number them 11, 20, 30 and 34."""
    stars = pd.read_csv(data / "mixed/stars_cyg.csv")
    with pytest.warns(bt.BayestwinWarning, match=r"4 rows of high leverage.* as 2\.\d+, not -0\.4"):
        model = bt.BayesianRobustRegression().fit(stars[["log.Te"]], stars["log.light"])
    assert re.findall(r"position (\d+)", " ".join(model.notes_)) == ["10", "19", "29", "33"]


def test_leverage_is_named_in_several_columns_and_only_where_it_moves_the_line(rng):
    X = rng.normal(size=(80, 3)) @ [[1, 0.9, 0], [0, 0.3, 0], [0, 0, 1]]
    X[:5] += [4, -4, 0]
    y = X @ [1, 2, -1] + rng.normal(size=80)
    bt.BayesianRobustRegression().fit(X, y)
    y[:5] += 25
    with pytest.warns(bt.BayestwinWarning, match="5 rows of high leverage"):
        bt.BayesianRobustRegression().fit(X, y)


@pytest.mark.filterwarnings("ignore:The line is carried")
def test_two_lines_are_weighed_as_a_dense_grid_weighs_them(rng):
    x = np.append(rng.uniform(4, 5, 43), rng.normal(2.5, 0.02, 4))
    y = np.append(2 * x[:43] + rng.normal(0, 0.45, 43), rng.normal(11.8, 0.1, 4))
    prior = bt.priors.Robust(coef_sd=9, intercept_variance=400, scale_guess=0.4)
    model = bt.BayesianRobustRegression(prior, noise_dof=3).fit(x[:, None], y)
    assert "more than one line" in " ".join(model.notes_)
    axes = np.linspace(8.3, 9.7, 41), np.linspace(-2.5, 3.5, 151), np.linspace(-1.7, 0.6, 36)
    height, slope, log_scale = np.meshgrid(*axes, indexing="ij")
    intercept, scale = height - 4.5 * slope, np.exp(log_scale)
    logs = stats.norm.logpdf(intercept, 0, 20) + stats.norm.logpdf(slope, 0, 9)
    logs += stats.invgamma.logpdf(scale, 1, scale=0.4) + log_scale
    for at, target in zip(x, y, strict=True):
        logs -= 2 * np.log1p(((target - intercept - slope * at) / scale) ** 2 / 3) + log_scale
    weights, found = special.softmax(logs), model.posterior_.marginal("coef[x0]")
    assert 0.03 < (falling := weights[slope < 0.48].sum()) < 0.97
    assert found.cdf(0.48) == pytest.approx(falling, abs=0.01)
    assert found.mean() == pytest.approx(np.sum(weights * slope), abs=0.02 * found.sd())


@pytest.mark.parametrize(
    ("exact", "message"),
    [
        (lambda X: 0 * X[:, 0], "40 of the 60 targets are tied at 0,"),
        (lambda X: 7.5 + 2 * X[:, 1], r"40 of the 60 targets are tied at 7\.5 or 9\.5"),
        (lambda X: X[:, 0], "40 of the 60 targets have no noise"),
    ],
)
def test_a_scale_that_collapses_is_refused(rng, exact, message):
    X = np.column_stack([rng.normal(size=60), np.resize([0, 1], 60)])
    y = exact(X) + np.append(np.zeros(40), rng.normal(1, 2, 20))
    with pytest.raises(bt.InputError, match=message):
        bt.BayesianRobustRegression().fit(X, y)
    assert bt.BayesianRobustRegression().fit(X[25:], y[25:]).summary()["map"].iloc[-2] > 0.1


def test_an_exact_line_with_a_wild_row_is_no_collapse():
    y = np.where(DOSE[:, 0] == 1, 50, 2 * DOSE[:, 0] + 3)
    assert_allclose(bt.BayesianRobustRegression().fit(DOSE, y).coef_, 2)


@pytest.mark.filterwarnings("ignore:The line is carried")
@pytest.mark.parametrize(("n_rows", "n_columns"), [(8, 1), (15, 2), (30, 2), (40, 4), (20_001, 3)])
def test_short_and_long_tables_have_every_moment(rng, n_rows, n_columns):
    X = rng.normal(size=(n_rows, n_columns))
    y = X.sum(axis=1) + rng.standard_t(4, n_rows) + np.resize([0] * 9 + [14], n_rows)
    table = bt.BayesianRobustRegression().fit(X, y).summary()
    assert table.drop(columns="mle").notna().all(axis=None)
    assert (abs(table["mean"] - 1) < 4 * table["sd"]).filter(like="coef").all()
