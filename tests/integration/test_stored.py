"""A posterior that is saved without its density."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import stats

import bayestwin as bt
from bayestwin.integration import IntegratedPosterior
from bayestwin.integration.stored import PosteriorDigest
from tests.families import FAMILIES, fitted
from tests.kept import FIXTURES


@pytest.fixture(scope="module", params=["logistic", "logistic-quadrature", "robust"])
def pairs(request, tmp_path_factory):
    """Two fits of a family, each with its loaded copy and its rows."""
    found = []
    for seed in (0, 1):
        X, y = FAMILIES[request.param].rows(np.random.default_rng(seed), 40)
        model = FAMILIES[request.param].estimator().fit(X + 1000, y)
        bt.save(model, path := tmp_path_factory.mktemp("saved") / "fit.btwin")
        found.append((model, bt.load(path), X + 1000, y))
    return found


def test_loading_changes_no_marginal_and_no_monte_carlo_answer(pairs):
    model, loaded, X, y = pairs[0]
    assert type(loaded.posterior_) is type(model.posterior_) is IntegratedPosterior
    assert loaded.posterior_.method == model.posterior_.method
    assert_frame_equal(loaded.intervals(0.8), model.intervals(0.8), rtol=1e-6)
    assert loaded.summary().attrs == model.summary().attrs
    assert_series_equal(loaded.leave_one_out(X, y), model.leave_one_out(X, y))
    for name in {"predict_proba", "predict_proba_interval", "predict_interval"} & set(dir(model)):
        assert_array_equal(getattr(loaded, name)(X), getattr(model, name)(X))
    with pytest.raises(bt.InputError, match="rows and weights that were fitted"):
        loaded.leave_one_out(X[1:], y[1:])


def test_draws_never_repeat_and_follow_the_posterior(pairs):
    model, loaded, *_ = pairs[0]
    draws, exact = loaded.posterior_.sample(20_000, 1), model.posterior_.sample(20_000, 1)
    assert len(np.unique(draws[:, -1])) == len(draws)
    assert np.isfinite(model.posterior_.logpdf(draws)).all()
    # Some combinations hardly vary, as the origin is far, and some cannot, as classes add up to 0.
    _, sizes, axes = np.linalg.svd(exact - exact.mean(axis=0), full_matrices=False)
    assert_allclose(draws @ axes[sizes < 1e-6].T, 0, atol=1e-6)
    for weights in (*axes[sizes > 1e-6], *np.eye(len(axes))):
        assert stats.ks_2samp(draws @ weights, exact @ weights).statistic < 0.03


def test_two_loaded_fits_are_independent(pairs):
    (first, one, *_), (second, other, *_) = pairs
    draws = [each.posterior_.sample(4000, 0)[:, -1] for each in (one, other)]
    assert abs(stats.spearmanr(*draws).statistic) < 4 / np.sqrt(4000)
    gaps = first.posterior_.sample(20_000, 1)[:, -1] - second.posterior_.sample(20_000, 2)[:, -1]
    for pair in ((first, second), (one, other)):
        ends = bt.difference(*pair, one.summary().index[-1]).quantile([0.025, 0.5, 0.975])
        assert_allclose((gaps < ends[:, None]).mean(axis=1), [0.025, 0.5, 0.975], atol=0.015)


def test_a_contrast_of_a_loaded_fit_is_within_its_error(pairs):
    model, loaded, *_ = pairs[0]
    weights = dict(zip(model.summary().index[:2], [1, 1000], strict=True))
    before, after = model.contrast(weights), loaded.contrast(weights)
    assert abs(after.mean() - before.mean()) < 3 * after.error * before.sd()


def test_a_latent_field_is_stored_too():
    posterior = fitted("lasso-quadrature")[0].posterior_
    stored = PosteriorDigest.of(posterior).posterior(posterior.integrand)
    levels, sd = np.array([[0.001], [0.3], [0.975]]), posterior.marginals.sd()
    gaps = stored.marginals.quantile(levels) - posterior.marginals.quantile(levels)
    assert_allclose(gaps / sd, 0, atol=1e-4)
    assert_allclose(stored.sample(8000, 1).std(axis=0), sd, rtol=0.04)


def test_old_files_open_with_the_arguments_that_keep_their_answers():
    lasso, logistic, robust = (
        bt.load(FIXTURES / f"format_3/{name}.btwin") for name in ("lasso", "logistic", "robust")
    )
    assert (lasso.prior, logistic.estimate) == ("auto", "map")
    held = lasso.noise_variance
    merged = lasso.set_params(noise_variance=None).partial_fit(*fitted("lasso", 1)[1:], None, 0)
    assert merged.noise_variance_ == pytest.approx(held)
    assert merged.summary().index[-1] == "noise_variance"
    assert len(np.unique(robust.posterior_.sample(9000, 1)[:, 0])) == 9000
