import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import bayestwin as bt
from tests.closed_form.test_regression import COVARIANCE, KNOWN, MEAN, UNKNOWN, with_ones
from tests.families import columns_and_labels, correlated_columns

Regression = bt.BayesianLinearRegression


@pytest.mark.parametrize("intercept", [True, False])
def test_the_reference_prior_gives_weighted_least_squares(rng, intercept):
    from statsmodels.regression.linear_model import WLS

    (X, y), (w, new) = correlated_columns(rng, 12), rng.lognormal(2, 1.5, (2, 12))
    design = with_ones(X) if intercept else X
    peer = WLS(y, design, w).fit()
    model = Regression("reference", fit_intercept=intercept).fit(X, y, precision_weight=w)
    assert_allclose(model.summary(0.8)[["lower", "upper"]][:-1], peer.conf_int(0.2))
    for noise in (True, False):
        expected = peer.get_prediction(design, weights=new).conf_int(obs=noise, alpha=0.2)
        assert_allclose(model.predict_interval(X, 0.8, noise=noise, precision_weight=new), expected)
    assert_allclose(model.least_squares().T, [peer.params, peer.bse])
    assert_allclose(model.negative_log_likelihood(model.summary()["mle"]), -peer.llf)
    assert model.n_samples_seen_ == 12


def test_inverse_variances_give_an_honest_standard_error():
    X, y = np.arange(1.0, 7)[:, None], [2.1, 3.9, 6.2, 7.8, 10.1, 12.2]
    model = Regression().fit(X, y, precision_weight=np.repeat([0.1, 0.2, 0.3], 2) ** -2)
    assert model.least_squares()["standard_error"].iloc[1] == pytest.approx(0.0477, abs=5e-5)


def test_forgetting_the_new_rows_weights_is_told_where_it_matters(rng):
    (X, y), w = correlated_columns(rng, 9), rng.lognormal(0, 1, 9)
    Regression().fit(X, y, precision_weight=w / w.mean()).predict_interval(X)
    model = Regression().fit(X, y, precision_weight=1e-4)
    model.predict_interval(X, noise=False)
    with pytest.warns(bt.BayestwinWarning, match=r"0\.01 times theirs; give precision_weight"):
        model.predict_interval(X)


def test_evidence_is_the_joint_density_of_the_targets(rng):
    (X, y), w = correlated_columns(rng, 7), rng.lognormal(1, 1, 7)
    centre, spread = with_ones(X) @ MEAN, with_ones(X) @ COVARIANCE @ with_ones(X).T
    student = stats.multivariate_t(centre, (spread + np.diag(1 / w)) * 1.9 / 3.1, df=6.2)
    normal = stats.multivariate_normal(centre, spread + np.diag(2.7 / w))
    for prior, joint in ((UNKNOWN, student), (KNOWN, normal)):
        model = Regression(prior).fit(X, y, precision_weight=w)
        assert_allclose(model.log_evidence_, joint.logpdf(y), rtol=1e-12)


@pytest.mark.parametrize("n_rows", [3, 15])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_scale_of_the_weights_changes_only_the_noise_variance(rng, n_rows, scale):
    (X, y), w = correlated_columns(rng, n_rows), rng.lognormal(0, 1, n_rows)
    plain, scaled = (Regression().fit(X, y, precision_weight=each) for each in (w, scale * w))
    assert_allclose(scaled.summary().T / [1, 1, 1, 1, scale], plain.summary().T)
    assert scaled.log_evidence_ == pytest.approx(plain.log_evidence_)
    assert_allclose(scaled.fit_quality().iloc[1], plain.fit_quality().iloc[1])
    assert_allclose(scaled.ridge_path([scale]), plain.ridge_path([1]))


@pytest.mark.parametrize("kind", [Regression, bt.BayesianLasso])
def test_weighted_rows_merge_count_as_copies_and_are_saved(rng, kind, tmp_path):
    (X, y), w = columns_and_labels(rng, 20), np.append(rng.lognormal(1, 1, 14), np.ones(6))
    counts = np.resize([2, 1, 0, 3], 20)
    copies = np.repeat(np.arange(20), counts)
    whole = kind().fit(X.iloc[copies], y[copies], precision_weight=w[copies])
    first = kind().partial_fit(X[:2], y[:2], sample_weight=counts[:2], precision_weight=w[:2])
    first.partial_fit(X[2:14], y[2:14], sample_weight=counts[2:14], precision_weight=w[2:14])
    bt.save(first, tmp_path / "model.btwin")
    rest = kind().partial_fit(X[14:], y[14:], sample_weight=counts[14:])
    merged = rest.merge(bt.load(tmp_path / "model.btwin"))
    columns, point = ["mle", "map"], whole.summary()["map"]
    assert_frame_equal(merged.summary()[columns], whole.summary()[columns])
    assert_allclose(merged.negative_log_likelihood(point), whole.negative_log_likelihood(point))


def test_dask_fits_and_scores_as_pandas_does(rng):
    import dask.dataframe as dd

    X, y = columns_and_labels(rng, 30)
    frame = X.assign(y=y, w=rng.lognormal(0, 1, 30), n=rng.integers(0, 3, 30))
    frame.loc[[4, 25], "rain"] = frame.loc[9, "y"] = np.nan
    fits, columns = [], list(X)
    for rows in (frame, dd.from_pandas(frame, npartitions=3)):
        model = Regression(missing="drop").fit(rows[columns], rows["y"], precision_weight=rows["w"])
        fits.append([*model.coef_, model.score(rows[columns], rows["y"], rows["n"])])
    assert_allclose(*fits)


@pytest.mark.parametrize("cell", [0, -1, np.nan, np.inf])
def test_a_bad_weight_is_named_unless_its_row_is_left_out(rng, cell):
    (X, y), w = correlated_columns(rng, 9), pd.Series(np.ones(9), name="w")
    w[6] = cell
    with pytest.raises(bt.InputError, match=r"precision_weight \(column 'w'\).*position 6"):
        Regression().fit(X, y, precision_weight=w)
    counts = np.arange(9) != 6
    model = Regression().fit(X, y, counts, precision_weight=w)
    assert 6 not in model.leave_one_out(X, y, counts, precision_weight=w).index


def test_leave_one_out_needs_the_fitted_weights(rng):
    (X, y), w = correlated_columns(rng, 9), rng.lognormal(0, 1, 9)
    with pytest.raises(bt.InputError, match="rows and weights that were fitted"):
        Regression().fit(X, y, precision_weight=w).leave_one_out(X, y, w)
