from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso

import bayestwin as bt
from bayestwin.integration.importance import importance_sample
from bayestwin.priors import Laplace, lasso_prior


def lasso(scale, noise_variance=1.7, **options):
    return bt.BayesianLasso(Laplace(coef_scale=scale), noise_variance=noise_variance, **options)


def rows(rng, n, p):
    X = rng.normal(size=(n, p)) + rng.normal(1, 0.8, (n, 1))
    return X, 2 + X[:, :2] @ [1.5, -0.7][:p] + rng.normal(0, 1.3, n)


@pytest.mark.parametrize(("scale", "mode", "mean"), [(1, 0.75, 0.7734), (0.2, 0, 0.2380)])
def test_prior_and_penalty(scale, mode, mean):
    y = np.array([1, 1, -1, -1])
    model = lasso(scale, 1, fit_intercept=False).fit(y[:, None], y)
    assert model.coef_[0] == pytest.approx(mode, rel=1e-12, abs=0)
    assert model.summary()["mean"].iloc[0] == pytest.approx(mean, abs=5e-5)

    def joint(coef):
        return stats.norm.pdf(y, coef * y).prod() * stats.laplace.pdf(coef, scale=scale)

    assert model.log_evidence_ == pytest.approx(np.log(integrate.quad(joint, -9, 9, points=[0])[0]))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("penalty", [0.01, 0.2, 50])
@pytest.mark.parametrize("shape", [(40, 6), (8, 25)])
def test_the_mode_is_scikit_learns_zeros_included(rng, shape, penalty, intercept):
    (X, y), weights = rows(rng, *shape), rng.uniform(0.5, 2, shape[0])
    scale = lasso_prior(penalty, noise_variance=1.7, n_rows=weights.sum()).coef_scale
    ours = lasso(scale, fit_intercept=intercept).fit(X, y, weights)
    theirs = Lasso(penalty, fit_intercept=intercept, tol=1e-14, max_iter=10**6).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)


def test_optimality_conditions_hold_on_degenerate_tables(rng):
    for _ in range(60):
        n, p = rng.integers(2, 9), rng.integers(1, 12)
        X, y = rng.integers(2, size=(n, p)), rng.integers(5, size=n)
        model = lasso(scale := 10 ** rng.uniform(-1, 3), 1).fit(X, y)
        pull, active = scale * X.T @ (y - model.predict(X)), model.coef_ != 0
        assert np.abs(pull).max() < 1 + 1e-7
        assert_allclose(pull[active], np.sign(model.coef_[active]), atol=1e-7)


def test_copies_of_a_column_have_no_unique_mode(rng):
    X, y = rows(rng, 30, 2)
    copied, single = lasso(0.5).fit(X[:, [0, 0, 1]], y), lasso(0.5).fit(X, y)
    table = copied.summary()
    assert table["map"].isna().tolist() == [False, True, True, False]
    assert "not unique in 'coef[x0]', 'coef[x1]'" in " ".join(table.attrs["notes"])
    assert_allclose(copied.predict(X[:, [0, 0, 1]]), single.predict(X))


def test_two_parameters_against_a_plain_grid(rng):
    X, y = rows(rng, 6, 2)
    table = lasso([0.3, 0.8], fit_intercept=False).fit(X, y).summary()
    grid = np.stack(np.meshgrid(*[np.linspace(-7, 7, 701)] * 2), axis=-1).reshape(-1, 2)
    logs = -((y - grid @ X.T) ** 2).sum(axis=1) / 3.4 - np.abs(grid) @ [1 / 0.3, 1 / 0.8]
    weights = np.exp(logs)
    assert_allclose(table["mean"], np.average(grid, axis=0, weights=weights), atol=3e-4)
    assert_allclose(
        table["sd"] ** 2, np.cov(grid.T, aweights=weights, ddof=0).diagonal(), atol=3e-4
    )


@pytest.mark.parametrize("spread", [1, 0])
def test_a_normal_intercept_against_a_plain_grid(rng, spread):
    X, y = rows(rng, 6, 1)
    X = 1 + spread * X
    prior = Laplace(coef_scale=0.7, intercept_mean=4, intercept_variance=0.3, origin=2.5)
    model = bt.BayesianLasso(prior, noise_variance=1.7).fit(X, y)
    grid = np.stack(np.meshgrid(*[np.linspace(-10, 10, 801)] * 2), axis=-1).reshape(-1, 2)
    intercept, coef = grid.T
    joint = (
        stats.norm.pdf(y, intercept[:, None] + np.outer(coef, X), 1.7**0.5).prod(axis=1)
        * stats.laplace.pdf(coef, scale=0.7)
        * stats.norm.pdf(intercept + 2.5 * coef, 4, 0.3**0.5)
    )
    assert model.log_evidence_ == pytest.approx(np.log(joint.sum() * 0.025**2), abs=1e-3)
    assert_allclose(model.summary()["map"], grid[joint.argmax()], atol=0.05)


def test_the_default_prior_is_proper(rng):
    assert np.isfinite(bt.BayesianLasso().fit(*rows(rng, 6, 1)).log_evidence_)
    assert np.isnan(lasso(1).fit(*rows(rng, 6, 1)).log_evidence_)


def test_the_noise_and_the_classical_intervals_are_least_squares(rng):
    X, y = rows(rng, 12, 1)
    model, classical = (
        bt.BayesianLasso().fit(X, y),
        bt.BayesianLinearRegression("reference").fit(X, y),
    )
    assert model.noise_variance_ == pytest.approx(np.polyfit(X[:, 0], y, 1, full=True)[1][0] / 10)
    assert_allclose(model.intervals().iloc[:, -2:], classical.intervals().iloc[:, :2])


@pytest.mark.parametrize(
    ("X", "y", "note"),
    [
        ([[1], [2], [4]], [2, 4, 8], "fit is exact"),
        ([[1], [2], [4]], [3, 3, 3], "target is constant"),
        ([[1], [1], [1]], [2, 4, 8], "do not vary in 'x0'"),
        ([[1], [2]], [2, 5], "no degrees of freedom"),
    ],
)
def test_degenerate_rows_get_a_posterior_and_a_note(X, y, note):
    table = bt.BayesianLasso().fit(X, y).summary()
    assert np.isfinite(table.drop(columns="mle")).all(axis=None)
    assert note in " ".join(table.attrs["notes"])


def test_under_a_wide_prior_intervals_are_the_conjugate_ones(rng):
    X, y = rows(rng, 6, 1)
    prior = bt.priors.RegressionKnownVariance(coef_covariance=1e8, noise_variance=1.7)
    ours, conjugate = lasso(1e4).fit(X, y), bt.BayesianLinearRegression(prior).fit(X, y)
    for noise in (True, False):
        expected = conjugate.predict_interval(X, 0.9, noise=noise)
        errors = (ours.predict_interval(X, 0.9, noise=noise) - expected) / np.diff(expected)
        assert np.abs(errors).max() < 0.04  # 4 standard errors of a quantile of 4,000 draws


def test_labels_holes_and_batches(rng):
    X, y = rows(rng, 30, 2)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(soil=np.repeat(["x", "y", "z"], 10))
    frame.loc[3, "a"] = y[25] = np.nan
    model = bt.BayesianLasso(missing="drop")
    for batch in (slice(3, 4), slice(20, 30), slice(0, 3), slice(4, 20)):
        model.partial_fit(frame[batch], y[batch])
    complete = bt.BayesianLasso().fit(frame.drop([3, 25]), np.delete(y, [3, 25]))
    assert model.n_dropped_ == 2
    pd.testing.assert_frame_equal(model.summary(), complete.summary())
    assert model.summary().index[-2] == "coef[soil=z]"


def test_draws_are_kept_until_the_posterior_changes(rng):
    X, y = rows(rng, 30, 3)
    model = bt.BayesianLasso().fit(X, y)
    tree = model.sample(seed=1)
    restored = bt.BayesianLasso().restore(model.saved_state())
    assert_array_equal(restored.predict_interval(X), model.predict_interval(X, draws=tree))
    assert model.partial_fit(X, y).draws_ is None


@pytest.mark.parametrize("case", ["diabetes", "wide", "offset"])
def test_the_twins_agree(rng, case):
    model, (X, y) = {
        "diabetes": (lasso(60, None), load_diabetes(return_X_y=True)),
        "wide": (lasso(0.4), rows(rng, 4, 6)),
        "offset": (bt.BayesianLasso(), rows(rng, 30, 3)),
    }[case]
    result = bt.compare(model, X + 1e6 * (case == "offset"), y, chains=2, seed=1)
    assert result.verdict == "pass", result
    assert_array_equal(result.table.pymc_map == 0, result.table.exact_map == 0)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (bt.BayesianLasso("reference"), "Laplace or NormalCoefficients record"),
        (
            bt.BayesianLasso(Laplace(coef_scale=1, intercept_variance=1), fit_intercept=False),
            "fit_intercept is False",
        ),
        (bt.BayesianLasso(noise_variance=0), "positive, finite number"),
        (bt.BayesianLasso(fit_intercept="no"), "True or False"),
        (lasso([1, 2, 3]), "3 entries, but the coefficients are the 2"),
    ],
)
def test_bad_arguments_are_refused(rng, model, message):
    with pytest.raises(bt.InputError, match=message):
        model.fit(*rows(rng, 9, 2))


NOISY = Laplace(coef_scale=0.7, variance_shape=2.3, variance_scale=1.9)


def test_an_unknown_noise_variance_against_a_plain_grid(rng):
    X, y = rows(rng, 7, 1)
    model = bt.BayesianLasso(NOISY, fit_intercept=False).fit(X, y)
    coef, log_variance = np.meshgrid(np.linspace(-6, 9, 1501), np.linspace(-3, 8, 221))
    variance = np.exp(log_variance)
    joint = stats.laplace.pdf(coef, scale=0.7) * stats.invgamma.pdf(variance, 2.3, scale=1.9)
    for x, target in zip(X[:, 0], y, strict=True):
        joint *= stats.norm.pdf(target, coef * x, variance**0.5)
    masses, grid = (joint * variance).ravel(), np.column_stack([coef.ravel(), variance.ravel()])
    table = model.summary()
    assert model.log_evidence_ == pytest.approx(np.log(masses.sum() * 0.01 * 0.05), abs=1e-5)
    assert_allclose(table["mean"], np.average(grid, axis=0, weights=masses), rtol=1e-4)
    assert_allclose(table["sd"] ** 2, np.cov(grid.T, aweights=masses, ddof=0).diagonal(), rtol=1e-3)
    assert_allclose(table["map"], grid[joint.argmax()], rtol=0.03)
    ends = model.predict_interval([[2.0]], 0.9)[0]
    below = stats.norm.cdf(ends[:, None], 2 * grid[:, 0], grid[:, 1] ** 0.5) @ masses / masses.sum()
    assert_allclose(below, [0.05, 0.95], atol=0.005)


def test_the_scale_mixture_and_the_kinked_density_give_one_posterior(rng):
    prior = replace(NOISY, intercept_mean=1.4, intercept_variance=2.6, origin=[0.3, 1.2])
    model = bt.BayesianLasso(prior).fit(*rows(rng, 12, 2))
    mixture, kinked = model.posterior_, importance_sample(model.solution_.density)
    assert len(mixture.integrand.latent) == 3
    assert mixture.log_integral == pytest.approx(kinked.log_integral, abs=kinked.error)
    ends = [each.quantile([[0.025], [0.975]]) for each in (mixture.marginals, kinked.tabulated)]
    assert (abs(ends[0] - ends[1]) / mixture.marginals.sd() < kinked.error + mixture.error).all()


def test_on_eight_rows_the_default_intervals_are_as_wide_as_students(rng):
    """Those hold the slope in 95% of trials. With the noise held, they would be 80% as wide."""
    x = rng.normal(size=(8, 1))
    ends = bt.BayesianLasso().fit(x, 5 * x[:, 0] + rng.normal(size=8)).intervals().loc["coef[x0]"]
    ours, classical = np.diff(ends.to_numpy())[[0, 4]]
    assert ours == pytest.approx(classical, rel=0.01)


@pytest.mark.parametrize(("scale", "zero"), [(0.03, True), (0.2, False)])
def test_of_two_joint_modes_the_higher_is_the_map(rng, scale, zero):
    """The rows are either all noise, or a steep line that the prior finds hard to believe."""
    x = rng.normal(size=30)
    y = 6 * x + rng.normal(0, 0.3, 30)
    model = bt.BayesianLasso(replace(NOISY, coef_scale=scale), fit_intercept=False)
    coef = np.linspace(0, 7, 7001)
    squares = ((y - coef[:, None] * x) ** 2).sum(axis=1) + 2 * 1.9
    best = coef[np.argmax(-(15 + 3.3) * np.log(squares) - coef / scale)]
    assert model.fit(x[:, None], y).coef_[0] == pytest.approx(best, abs=1e-3)
    assert (best == 0) == zero


def test_the_evidence_is_a_basis_for_a_bayes_factor_only_under_a_whole_prior(rng):
    X, y = rows(rng, 9, 1)
    for prior, said in ((NOISY, False), (Laplace(coef_scale=0.7), True)):
        notes = bt.BayesianLasso(prior, fit_intercept=False).fit(X, y).notes_
        assert any("Bayes factor" in note for note in notes) == said
    with pytest.raises(bt.InputError, match="variance_scale must be"):
        Laplace(coef_scale=1, variance_shape=2)


def test_a_row_that_carries_the_fit_is_left_out_by_integrating_again(rng):
    X, y = np.append(rng.normal(size=7), 40)[:, None], np.append(rng.normal(size=7), 30)
    model = bt.BayesianLasso(NOISY, fit_intercept=False)
    found = model.fit(X, y).leave_one_out(X, y)
    coef, variance = model.fit(X[:7], y[:7]).posterior_.sample(200_000, rng).T
    expected = np.log(stats.norm.pdf(30, 40 * coef, variance**0.5).mean())
    assert found[7] == pytest.approx(expected, abs=0.06)
    assert len(found.attrs["notes"]) == 1
