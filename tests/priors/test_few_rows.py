"""On very few rows the default priors' intervals cover, and saved models keep their own."""

import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayestwin as bt
from bayestwin.extend import check_model

Regression = bt.BayesianLinearRegression


def coverage(model, label, standard_error, dof):
    """Return how often an interval this many classical standard errors wide holds the truth."""
    lower, upper = model.summary().loc[label, ["lower", "upper"]]
    return 2 * stats.t.cdf((upper - lower) / 2 / standard_error, dof) - 1


def variance_coverage(model, label, squares, dof):
    """Return how often an interval with these multiples of the sum of squares holds a variance."""
    lower, upper = model.summary().loc[label, ["lower", "upper"]]
    return stats.chi2.cdf(squares / lower, dof) - stats.chi2.cdf(squares / upper, dof)


@pytest.mark.parametrize(
    ("n_columns", "dof"), [(1, 1), (1, 2), (1, 3), (3, 1), (3, 4), (22, 1), (22, 3), (22, 23)]
)
def test_a_slope_the_noise_and_a_new_row_are_covered(rng, n_columns, dof):
    from statsmodels.api import OLS, add_constant

    X = rng.normal(size=(n_columns + 1 + dof, n_columns))
    y = X[:, 0] + rng.normal(size=len(X))
    model, classical = Regression().fit(X, y), OLS(y, add_constant(X)).fit()
    assert 0.93 < coverage(model, "coef[x0]", classical.bse[1], dof) < 0.96
    assert 0.93 < variance_coverage(model, "noise_variance", classical.ssr, dof) < 0.96
    new = rng.normal(size=(1, n_columns))
    error = classical.get_prediction(np.c_[1, new]).se_obs[0]
    assert 0.93 < 2 * stats.t.cdf(np.ptp(model.predict_interval(new)) / 2 / error, dof) - 1 < 0.96


@pytest.mark.parametrize("n", [2, 3, 5, 8, 15, 16])
def test_a_mean_and_a_variance_are_covered(rng, n):
    model = bt.BayesianGaussian().fit(x := rng.normal(size=n))
    assert 0.93 < coverage(model, "location", stats.sem(x), n - 1) < 0.96
    assert 0.93 < variance_coverage(model, "variance", n * x.var(), n - 1) < 0.96


@pytest.mark.parametrize("n", [2, 3, 4, 8, 15])
@pytest.mark.parametrize("apart", [0.01, 10])
def test_a_table_is_covered_better_than_by_the_usual_prior(rng, n, apart):
    x = rng.normal(size=n)
    table = np.c_[x, x + rng.normal(0, apart, n)]
    (mean, variance), usual = (
        (
            coverage(model, "location[x0]", stats.sem(x), n - 1),
            variance_coverage(model, "covariance[x0, x0]", n * x.var(), n - 1),
        )
        for model in (bt.BayesianGaussian(widen_prior=each).fit(table) for each in (True, False))
    )
    assert max(usual[0], 0.93 if n > 2 else 0.89) < mean < 0.96
    assert usual[1] < variance


@pytest.mark.parametrize("stated", [None, {}, {"intercept_sd": 3.0}])
def test_a_prior_that_is_not_scaled_is_the_one_that_it_states(rng, stated):
    X, y = rng.normal(5, 1, (4, 2)), rng.normal(size=4)
    prior = bt.priors.RegressionNormalInverseGamma(
        coef_mean=[1, -1],
        coef_covariance=[4, 9],
        intercept_mean=2,
        intercept_variance=16,
        origin=[4, 6],
        variance_shape=0.05,
        variance_scale=0.3,
        scaled=False,
    )
    means, sds, to_line = [2, 1, -1], [4, 2, 3], np.array([[1, -4, -6], [0, 1, 0], [0, 0, 1]])
    if stated is not None:
        prior = bt.priors.NormalCoefficients(coef_sd={"x1": 0.5}, rest=prior, **stated)
        means[2], sds[2] = 0, 0.5
    if stated:
        means[0], sds[0], to_line = 0, 3, np.eye(3)
    root, noise = to_line * sds, stats.invgamma(0.05, scale=0.3)
    line = stats.multivariate_normal(to_line @ means, root @ root.T)
    model = Regression(prior).fit(X, y)
    points = model.posterior_.sample(5, seed=1)
    expected = line.logpdf(points[:, :3]) + noise.logpdf(points[:, 3])
    before = model.twin_pair().prior_distribution()
    assert_allclose(before.logpdf(points), expected)
    ends = np.append(stats.norm.ppf(0.9, line.mean, np.diag(line.cov) ** 0.5), noise.ppf(0.9))
    assert_allclose(before.marginals.quantile(0.9), ends)
    assert stats.kstest(before.normal_scores(before.sample(500, seed=1)).ravel(), "norm")[1] > 1e-3
    expected += stats.norm.logpdf(y, points[:, :3] @ np.c_[[1] * 4, X].T, points[:, 3:] ** 0.5).sum(
        1
    )
    assert_allclose(model.posterior_.logpdf(points) + model.log_evidence_, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (Regression(), (5, 1)),
        (Regression(), (10, 5)),
        (bt.BayesianGaussian(), (5,)),
        (bt.BayesianGaussian(), (10, 2)),
    ],
)
def test_the_rules_of_every_model_hold_on_few_rows(rng, model, shape):
    X = rng.normal(3, 2, shape)
    y = X[:, 0] + rng.normal(size=len(X)) if isinstance(model, Regression) else None
    check_model(model, X, y, continuous=[0])


# The widths are those of format 3.
@pytest.mark.parametrize(
    ("model", "rows", "label", "width"),
    [
        (bt.BayesianGaussian(), ([1.0, 2, 4],), "location", 4.8963728573),
        (
            bt.BayesianGaussian(),
            ([[1.0, 0], [2, 3], [4, 1], [3, 3]],),
            "location[x0]",
            3.3181921318,
        ),
        (Regression(), ([[0], [1], [3]], [1, 3, 2]), "coef[x0]", 5.3606782842),
    ],
)
def test_a_file_of_format_3_keeps_its_narrower_intervals(tmp_path, model, rows, label, width):
    bt.save(model.fit(*rows), tmp_path / "new")
    with zipfile.ZipFile(tmp_path / "new") as new, zipfile.ZipFile(tmp_path / "old", "w") as old:
        manifest = json.loads(new.read("bayestwin.json")) | {"format_version": 3}
        del manifest["arguments"]["widen_prior"]
        old.writestr("bayestwin.json", json.dumps(manifest))
        for name in set(new.namelist()) - {"bayestwin.json"}:
            old.writestr(name, new.read(name))
    found = [
        np.ptp(bt.load(tmp_path / name).summary().loc[label, ["lower", "upper"]])
        for name in ("old", "new")
    ]
    assert_allclose(found[0], width, rtol=1e-9)
    assert found[1] > 1.1 * width
    assert bt.load(tmp_path / "old").merge(model).n_samples_seen_ == 2 * len(rows[0])
