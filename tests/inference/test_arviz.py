"""ArviZ's checks of a model work on the tree that ``sample`` returns for the fitted rows."""

import arviz as az
import numpy as np
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy import stats

import bayestwin as bt
from tests.families import correlated_columns, fitted

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
KEPT = np.delete(np.arange(60), [3, 17])


@pytest.fixture(scope="module")
def holed():
    X, y = correlated_columns(np.random.default_rng(1), 60)
    X[3, 0] = y[17] = np.nan
    model = bt.BayesianLinearRegression("reference", missing="drop").fit(X, y)
    return model.sample(X, y, seed=1, dims={"column": "term"}), X[KEPT], y[KEPT]


def test_leave_one_out_after_dropping_rows_matches_refits(holed):
    tree, X, y = holed
    design = np.c_[np.ones(len(X)), X]
    hat = design @ np.linalg.pinv(design)
    residuals, slack, dof = y - hat @ y, 1 - np.diag(hat), len(y) - 5
    variance = (residuals @ residuals - residuals**2 / slack) / dof
    left_out = stats.t(dof, scale=np.sqrt(variance / slack))

    estimate = az.loo(tree, pointwise=True)
    assert estimate.elpd_i["row"].to_numpy().tolist() == KEPT.tolist()
    assert estimate.elpd == pytest.approx(left_out.logpdf(residuals / slack).sum(), abs=0.5)
    assert_allclose(az.loo_pit(tree)["y"], left_out.cdf(residuals / slack), atol=0.05)


def test_the_log_prior_and_the_fitted_means_serve_sensitivity_and_r2(holed):
    tree, X, _ = holed
    draws = tree["posterior"]
    total = sum(tree["log_prior"].to_dataset().values())
    assert_allclose(total, -np.log(draws["noise_variance"]))
    assert (az.psense_summary(tree)["prior"] < 0.05).all()

    means = draws["intercept"].to_numpy()[..., None] + draws["coef"].to_numpy() @ X.T
    explained = means.var(axis=-1, ddof=1)
    r2 = az.bayesian_r2(tree, "mu", "noise_variance", "var", group="fitted", summary=False)
    assert r2.mean() == pytest.approx(
        (explained / (explained + draws["noise_variance"].to_numpy())).mean(), abs=0.005
    )


@pytest.mark.parametrize("plot", ["plot_forest", "plot_ridge"])
def test_plots_that_use_the_name_column_take_another(holed, plot):
    drawn = getattr(az, plot)(holed[0], var_names="coef", backend="matplotlib")
    assert drawn.data.sizes["term"] == 3
    plt.close("all")


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_naive_bayes_has_one_log_likelihood_a_row_and_a_pit_for_each_cell():
    model, X, y = fitted("naive-bayes")
    tree = model.sample(X, y, seed=1)
    assert az.loo(tree).n_data_points == len(X)
    pit = az.loo_pit(tree)
    assert sum(each.size for each in pit.values()) == len(y) + X.notna().sum(axis=None)
    assert stats.kstest(pit["gaussian"], "uniform").pvalue > 1e-3
    assert len(az.psense_summary(tree)) == model.posterior_.layout.size
