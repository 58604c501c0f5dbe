"""What a user asks of a multilevel fit."""

import gc
import pickle
import warnings
import weakref
from functools import cache

import arviz as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse, stats
from sklearn.base import clone

import bayestwin as bt
from bayestwin import priors
from bayestwin.closed_form.multilevel import integrand
from bayestwin.extend import checks
from bayestwin.integration.few_nodes import usable_points
from tests.multilevel.test_dense import Dense, assert_is_dense

Multilevel = bt.BayesianMultilevelRegression
SCHOOLS = pd.DataFrame({"school": list("ABCDEFGH")})
GAIN, ERROR = [28.0, 8, -3, 7, -1, 1, 18, 12], np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
STATED = priors.Multilevel(
    coefficients=priors.NormalCoefficients(coef_sd=2.1, intercept_mean=0.6, intercept_sd=7.3),
    group_sd=priors.Exponential(scale=1.3),
    noise_sd=priors.HalfStudentT(scale=1.7, dof=4),
)


def clinics(n_groups=12, size=7, slopes=0.0):
    rng = np.random.default_rng(3)
    clinic = rng.permutation(np.resize([0, *range(n_groups)], n_groups * size))
    dose = rng.normal(2.4, 1.3, len(clinic))
    heights, gains = rng.normal([1.7, 0.9], [1.6, slopes], (n_groups, 2))[clinic].T
    return pd.DataFrame({"dose": dose, "clinic": clinic}), rng.normal(heights + gains * dose, 0.8)


@cache
def with_slopes():
    X, y = clinics(slopes=0.9)
    return Multilevel({"clinic": ["dose"]}).fit(X, y), X, y


def assert_describes(distributions, draws):
    scores = distributions.normal_scores(draws)
    assert stats.kstest(scores, "norm").pvalue.min() > 1e-4 / draws.shape[1]


# Groups and predictions.


def test_predictions_for_known_and_new_groups_are_those_of_the_draws(rng):
    model = with_slopes()[0]
    draws = pd.DataFrame(model.posterior_.sample(4000, 1), columns=model.posterior_.layout.labels)
    new = pd.DataFrame({"dose": [5.5, 5.5], "clinic": [4, 99]})
    population = draws["intercept"] + 5.5 * draws["coef[dose]"]
    own = draws["group_effect[clinic=4]"] + 5.5 * draws["group_effect[dose|clinic=4]"]
    height, slope = draws["group_sd[clinic]"], 5.5 * draws["group_sd[dose|clinic]"]
    shared = 2 * height * slope * draws["group_correlation[clinic, dose|clinic]"]
    fresh = rng.normal(0, np.sqrt(height**2 + slope**2 + shared))
    lines = np.column_stack([population + own, population + fresh])
    assert_describes(model.predictive(new, noise=False), lines)
    noisy = rng.normal(lines, np.sqrt(draws[["noise_variance"]] / 0.5))
    assert_describes(model.predictive(new, precision_weight=0.5), noisy)
    means, sds = model.predict(new, return_std=True)
    assert_allclose(means, model.predict(new))
    assert_allclose(means[1], model.intercept_ + 5.5 * model.coef_[0])
    assert sds[1] > 3 * sds[0]
    assert_allclose(model.predictive(new).cdf(model.predict_interval(new, 0.8).T)[:, 0], [0.1, 0.9])


def test_group_effects_lie_between_the_groups_own_means_and_the_populations():
    X, y = clinics()
    model = Multilevel("clinic").fit(X[["clinic"]], y)
    table = model.group_effects(0.9).loc["clinic", "intercept"]
    own = pd.Series(y).groupby(X["clinic"])
    assert_allclose(table["unpooled"], own.mean() - model.intercept_)
    assert_allclose(table["rows"], own.size())
    assert (table["mean"] / table["unpooled"]).between(0.8, 1).all()
    columns = ["mean", "sd", "lower", "upper"]
    assert_allclose(table[columns], model.summary(0.9)[columns][3:])


def test_an_unpooled_slope_is_the_groups_own_or_nan():
    model, X, y = with_slopes()
    model = clone(model).set_params(correlated=False)
    model.fit(pd.concat([X, X[:1].assign(clinic=50)], ignore_index=True), np.append(y, 3))
    unpooled = model.group_effects()["unpooled"].loc["clinic"].unstack("term")
    line = np.polyfit(X["dose"][X["clinic"] == 4], y[X["clinic"] == 4], 1)
    assert_allclose(unpooled.loc[4, ["dose", "intercept"]] + [*model.coef_, model.intercept_], line)
    assert unpooled.loc[50].isna().all()


def test_a_dropped_fit_is_freed_without_the_garbage_collector():
    model = Multilevel("clinic").fit(*clinics(3000, size=2))
    model.summary()
    posterior = weakref.ref(model.posterior_)
    gc.disable()
    try:
        del model
        assert posterior() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("seed", range(6))
def test_many_distributions_at_once_are_those_of_each_alone(seed):
    rng, (X, y) = np.random.default_rng(seed), clinics(6)
    model = Multilevel("clinic").fit(X, y)
    new = pd.DataFrame({"dose": rng.standard_cauchy(400), "clinic": rng.integers(0, 9, 400)})
    many = model.predictive(new)
    few = many.take(some := np.arange(0, 400, 20))
    levels, sd = np.array([[1e-7], [0.025], [0.6]]), few.sd()
    assert_allclose(many.sd()[some], sd, rtol=1e-5)
    for asked in (levels, levels[1:]):
        assert_allclose(many.quantile(asked)[:, some] / sd, few.quantile(asked) / sd, atol=3e-5)
    outliers = many.mean() + many.sd() * np.resize([9, 1, -2], 400)
    alone = [many.take(at).logpdf(outliers[at]) for at in np.split(np.arange(400), 20)]
    assert_allclose(many.logpdf(outliers), np.concatenate(alone), atol=1e-4)


def test_a_meta_analysis_predicts_true_effects_until_given_an_error():
    model = Multilevel("school").fit(SCHOOLS, GAIN, standard_error=ERROR)
    true, observed = (model.predictive(SCHOOLS, standard_error=each) for each in (None, ERROR))
    assert_allclose(observed.sd() ** 2, true.sd() ** 2 + ERROR**2)
    assert "noise_variance" not in model.summary().index
    with pytest.raises(bt.InputError, match="fitted with standard_error"):
        model.predict_interval(SCHOOLS, precision_weight=2)


def test_a_prediction_without_the_fitted_kind_of_weight_is_told():
    X, y = clinics()
    model = Multilevel("clinic").fit(X, y, precision_weight=np.full(len(y), 1e-4))
    with pytest.warns(bt.BayestwinWarning, match="precision weight of 1"):
        model.predict_interval(X)
    plain = Multilevel("clinic").fit(X, y)
    assert_allclose(model.predict_interval(X, precision_weight=1e-4), plain.predict_interval(X))


def test_a_fit_of_many_groups_can_be_pickled_after_use():
    X, y = clinics(n_groups=400)
    model = Multilevel("clinic").fit(X, y)
    summary, predictive = model.summary(), model.predictive(X)
    assert_frame_equal(pickle.loads(pickle.dumps(model)).summary(), summary)
    assert_allclose(pickle.loads(pickle.dumps(predictive)).sd(), predictive.sd())


@pytest.mark.parametrize("n_groups", [3, 400])
def test_a_predictive_takes_a_mask_or_no_rows(n_groups):
    X, y = clinics(n_groups)
    predictive = Multilevel("clinic").fit(X, y).predictive(X)
    mask = np.arange(len(y)) % 3 == 2
    assert_allclose(predictive.take(mask).sd(), predictive.sd()[mask], rtol=1e-4)
    with pytest.raises(IndexError):
        predictive.take(mask[1:])
    none = predictive.take([])
    assert none.quantile([[0.1], [0.9]]).shape == (2, 0)
    assert none.cdf(0.0).shape == none.mean().shape == none.normal_scores(np.zeros(0)).shape == (0,)


# What every regression has.


def test_a_contrast_and_r_squared_are_those_of_the_draws():
    model, X, _ = with_slopes()
    labels = list(model.posterior_.layout.labels)
    draws = pd.DataFrame(model.posterior_.sample(4000, 1), columns=labels)
    weights = {"coef[dose]": 1, "group_effect[dose|clinic=2]": 1, "group_effect[clinic=3]": -0.5}
    found = model.contrast(weights).cdf(draws[list(weights)] @ pd.Series(weights))
    assert stats.kstest(found, "uniform").pvalue > 1e-4
    heights, slopes = (
        draws[[f"group_effect[{term}={at}]" for at in X["clinic"]]].to_numpy()
        for term in ("clinic", "dose|clinic")
    )
    fitted = (heights + (slopes + draws[["coef[dose]"]].to_numpy()) * X["dose"].to_numpy()).var(
        1, ddof=1
    )
    expected = draws["noise_variance"] ** 0.5, fitted / (fitted + draws["noise_variance"])
    assert_allclose(model.fit_quality()["mean"][:2], np.mean(expected, axis=1), rtol=5e-3)


def test_the_icc_and_marginal_r_squared_are_shares_of_a_new_rows_variance():
    model, X, _ = with_slopes()
    draws = model.posterior_.layout.unflatten(model.posterior_.sample(8000, 1))
    (height, slope), dose = draws["group_sd"].T, X[["dose"]].to_numpy()
    shared = 2 * height * slope * draws["group_correlation"][:, 0]
    groups = (height**2 + dose * shared + (dose * slope) ** 2).mean(axis=0)
    fixed, rest = (dose * draws["coef"].T).var(axis=0, ddof=1), groups + draws["noise_variance"]
    table = model.fit_quality(0.8, draws=8000, seed=2)
    for name, share in {
        "marginal_r_squared": fixed / (fixed + rest),
        "icc[clinic]": groups / rest,
    }.items():
        expected = [share.mean(), share.std(), *np.quantile(share, [0.1, 0.9])]
        assert_allclose(table.loc[name], expected, atol=0.1 * share.std())


def test_groups_that_cannot_be_told_from_the_noise_have_no_icc():
    X, y = clinics()
    model = Multilevel("clinic").fit(X.assign(clinic=X.index), y)
    with pytest.raises(bt.InputError, match=r"'clinic' .* cannot be told from the noise"):
        model.fit_quality()
    # Under like priors for the two sds, neither is the greater.
    table = model.set_params(confounded="prior").fit_quality()
    assert table.loc["icc[clinic]", "mean"] == pytest.approx(0.5, abs=1e-3)


def test_a_correlation_at_a_distant_origin_has_a_mean():
    X = pd.DataFrame({"year": np.tile([2001.0, 2002, 2003], 10), "plot": np.arange(30) // 3})
    model = Multilevel({"plot": "year"}).fit(X, np.random.default_rng(5).normal(size=30))
    row = model.summary().loc["group_correlation[plot, year|plot]"]
    assert -1 < row["mean"] < -0.999
    assert not any("does not exist:" in note for note in model.summary().attrs["notes"])


def lines_through(centre, n_groups, size):
    """Return rows whose slopes are independent of the heights at the centre, and not at 0."""
    rng, plot = np.random.default_rng(0), np.arange(n_groups * size) // size
    X = pd.DataFrame({"x": rng.normal(centre, 1, len(plot)), "plot": plot})
    heights, gains = rng.normal(0, 10, (n_groups, 2))[plot].T
    return X, rng.normal(heights + gains * (X["x"] - centre))


def test_the_greater_of_two_distant_modes_is_found():
    # At the lesser mode the slopes do not vary, and the noise variance is 100.
    model = Multilevel({"plot": "x"}, correlated=False).fit(*lines_through(100, 200, 5))
    assert model.posterior_.marginal("noise_variance").mean() == pytest.approx(1, abs=0.2)


def test_distant_modes_of_like_mass_are_weighed():
    X, y = lines_through(30, 30, 4)
    # This is the sd of the heights at 0 for which the slopes may or may not vary.
    prior = priors.Multilevel(group_sd={"plot": priors.HalfNormal(scale=2.5 * y.std())})
    model = Multilevel({"plot": "x"}, prior=prior, correlated=False).fit(X, y)
    assert len(model.posterior_.integrand.modes) == 2
    dense = Dense(model, X, y)
    assert_is_dense(model, dense, [(0.5, 16, 60), (0, 260, 30), (0, 20, 50)], 0.05)


def test_the_mode_near_the_likelihoods_is_found_from_a_distant_origin():
    rng, plot = np.random.default_rng(0), np.arange(80) // 2
    X = pd.DataFrame({"x": np.tile([999.0, 1001], 40), "plot": plot})
    y = rng.normal(90 * rng.normal(size=40)[plot] * (X["x"] - 1000), 3)
    prior = priors.Multilevel(
        group_sd=priors.InverseGammaVariance(shape=1.25, scale=0.025),
        noise_sd=priors.HalfStudentT(scale=0.003, dof=5),
    )
    model = Multilevel({"plot": "x"}, prior=prior).fit(X, y)
    # At the lesser mode the slopes do not vary, and the noise takes their part.
    slopes = np.diff(y)[::2] / 2
    found = model.posterior_.marginal("group_sd[x|plot]").quantile(0.5)
    assert found == pytest.approx(slopes.std(), rel=0.15)


def test_a_stated_prior_at_a_far_origin_is_integrated_where_the_rows_lie():
    X, y = clinics(10, 5, slopes=0.9)
    X["dose"] += 4
    model = Multilevel({"clinic": ["dose"]}, prior=STATED).fit(X, y)
    ranges = [(0.45, 1.6, 11), (0, 14, 26), (0.12, 2.6, 16), (-1, 1, 26)]
    assert_is_dense(model, Dense(model, X, y), ranges, 0.01)


@pytest.mark.parametrize("costly", [False, True])
@pytest.mark.parametrize("scale", [0.005, 0.012, 0.02])
def test_a_prior_at_odds_with_the_groups_gets_the_highest_mode(scale, costly, monkeypatch):
    if costly:
        monkeypatch.setattr(integrand, "_COSTLY", 0)
    rng, (n_groups, size) = np.random.default_rng(0), (300, 30)
    y = rng.normal(rng.normal(0, 10, (n_groups, 1)), 1, (n_groups, size))
    X = pd.DataFrame({"plot": np.arange(y.size) // size})
    prior = priors.Multilevel(group_sd=priors.HalfNormal(scale=scale))
    model = Multilevel("plot", prior=prior).fit(X, y.ravel())
    # The restricted likelihood of a balanced layout, on a grid.
    noise, sd = np.meshgrid(np.geomspace(0.5, 30, 900), np.geomspace(1e-4, 30, 900))
    within, between = y.size * y.var(axis=1).mean(), n_groups * y.mean(axis=1).var()
    spread = sd**2 + noise**2 / size
    height = -(y.size - n_groups) * np.log(noise) - within / noise**2 / 2 - (sd / scale) ** 2 / 2
    height -= ((n_groups - 1) * np.log(spread) + between / spread) / 2
    found = model.posterior_.marginal("noise_variance").mean() ** 0.5
    assert found == pytest.approx(noise.flat[height.argmax()], rel=0.01)


def test_only_stated_priors_give_a_bayes_factor():
    X, y = clinics()
    models = {
        "dose": Multilevel("clinic", prior=STATED).fit(X, y),
        "level": Multilevel("clinic", prior=STATED).fit(X[["clinic"]], y),
        "default": Multilevel("clinic").fit(X, y),
        "pooled": bt.BayesianLinearRegression().fit(X[["dose"]], y),
    }
    table = bt.compare_models(models, X, y)
    assert set(table.index[:2]) == {"dose", "default"}
    assert set(table["log_bayes_factor"].dropna().index) == {"dose", "level"}


def test_the_description_gives_priors_as_sds():
    X, y = clinics()
    assert Multilevel("clinic", prior=STATED).fit(X, y).twin_pair().describe().formulas == [
        "y ~ Normal(intercept + x · coef + group_effect[clinic], sd noise_sd)",
        "intercept ~ Normal(0.6, sd 7.3)",
        "coef[dose] ~ Normal(0, sd 2.1)",
        "group_effect[clinic] ~ Normal(0, sd group_sd[clinic])",
        "group_sd[clinic] ~ Exponential(scale 1.3)",
        "noise_sd ~ HalfStudentT(scale 1.7, dof 4)",
    ]


# The rules that hold for every model, beyond the family that the contract suite runs.


def test_correlated_slopes_keep_the_rules():
    model, X, y = with_slopes()
    case = checks.Case(model, X, y, continuous=["dose"])
    checks.check_units(case, 1.7e3, 12.0)
    checks.check_batches(case)


def test_a_meta_analysis_learns_in_batches_and_is_saved():
    prior = priors.Multilevel(group_sd={"school": priors.HalfNormal(scale=9)})
    model = Multilevel("school", prior=prior)
    case = checks.Case(model, SCHOOLS, np.array(GAIN), {"standard_error": ERROR})
    for check in (checks.check_batches, checks.check_weights, checks.check_saving):
        check(case)


def test_nested_groups_merge_and_any_container_gives_one_fit(tmp_path):
    X, y = clinics(8, 12)
    X["ward"] = np.resize(["a", "b", "c"], len(y))
    model = Multilevel(["clinic", "clinic:ward"])
    whole = clone(model).fit(X, y)
    assert whole.twin_pair().describe().details[2] == "'clinic:ward' has 24 groups."
    lazy = dd.from_pandas(X.assign(y=y), npartitions=3)
    checks.assert_same_fit(clone(model).fit(lazy[list(X)], lazy["y"]), whole)
    checks.assert_same_fit(clone(model).fit(pl.from_pandas(X), y), whole)
    assert_allclose(whole.predict_interval(lazy[list(X)]).compute(), whole.predict_interval(X))
    bt.save(whole, tmp_path / "wards.btwin")
    assert_frame_equal(bt.load(tmp_path / "wards.btwin").group_effects(), whole.group_effects())


def test_labels_with_colons_stay_apart():
    X = pd.DataFrame({"a": ["x:y", "x"] * 3, "b": ["z", "y:z"] * 3})
    assert len(Multilevel("a:b").fit(X, [1, 5, 2, 6, 1, 4]).group_effects()) == 2


def test_a_slope_that_does_not_vary_among_three_terms(rng):
    X, y = clinics(20, 8, slopes=0.9)
    model = Multilevel({"clinic": ["dose", "age"]}).fit(X.assign(age=rng.normal(size=len(y))), y)
    posterior = model.posterior_
    assert posterior.method == "importance sampling"
    assert posterior.error < 0.02
    assert posterior.marginal("group_sd[age|clinic]").quantile(0.95) < 0.4
    # The effects are tabulated from a few of the draws, and are within the error of all of them.
    field, nodes, some = posterior.integrand.field, posterior.nodes, slice(3, None, 6)
    sums = field.sums(sparse.eye_array(63, format="csr")[some])
    means, covariances = field.moments(sums, posterior.integrand.covariances(usable_points(nodes)))
    whole = nodes.mixture(means, covariances[:, 0])
    expected = np.vstack([whole.mean(), whole.sd(), whole.quantile([[0.025], [0.975]])])
    found = model.group_effects().iloc[::6, :4].T
    assert (abs(found - expected) / whole.sd()).max(axis=None) < posterior.error


# The PyMC twin.


def test_the_twins_agree_on_correlated_slopes():
    model, X, y = with_slopes()
    result = bt.compare(model, X, y, precision_weight=np.linspace(0.5, 2, len(y)), seed=1)
    assert result.verdict == "pass", result.reasons


def test_the_twins_agree_on_casks_within_batches_that_hardly_differ(data):
    rows = pd.read_csv(data / "multilevel" / "pastes.csv")
    model = Multilevel(["batch:cask", "batch"])
    result = bt.compare(model, rows[["batch", "cask"]], rows["strength"], seed=1)
    assert result.verdict == "pass", result.reasons


def test_the_twins_agree_on_a_meta_analysis_whose_draws_hold_the_log_likelihood():
    result = bt.compare(Multilevel("school"), SCHOOLS, GAIN, standard_error=ERROR, seed=1)
    assert result.verdict == "pass", result.reasons
    draws = result.estimator.sample(SCHOOLS, GAIN, standard_error=ERROR, seed=1)
    assert "column" not in draws["posterior"].dims
    posterior = draws["posterior"]
    means = posterior["intercept"].to_numpy()[..., None] + posterior["group_effect"].to_numpy()
    assert_allclose(draws["log_likelihood"]["y"], stats.norm.logpdf(GAIN, means, ERROR))
    exact = result.estimator.leave_one_out(SCHOOLS, GAIN, standard_error=ERROR)
    with warnings.catch_warnings():  # a school's one row is all that there is of its effect
        warnings.filterwarnings("ignore", "Estimated shape parameter of Pareto")
        assert_allclose(az.loo(draws).elpd, exact.sum(), atol=0.2)


def test_set_data_predicts_new_rows():
    model, X, y = with_slopes()
    new = pd.DataFrame({"dose": [0.5, 6.1, 3.0], "clinic": [3, 3, 11]})
    with model.pymc_model(X, y) as built:
        pm.set_data(model.pymc_data(new))
    means = model.posterior_.layout.unflatten(model.posterior_.marginals.mean())
    given = {built[name]: means[name] for name in ("intercept", "coef", "group_effect")}
    assert_allclose(built["mu"].eval(given, mode="FAST_COMPILE"), model.predict(new))
    with pytest.raises(bt.InputError, match="groups that were not fitted"):
        model.pymc_data(new.assign(clinic=99))


def test_a_far_origin_does_not_make_the_mle_singular():
    model, X, y = with_slopes()
    shifted = Multilevel({"clinic": ["dose"]}).fit(X.assign(dose=X["dose"] + 2010), y)
    assert shifted.summary().loc["group_correlation[clinic, dose|clinic]", "mle"] < -0.99999
    assert shifted.twin_pair().mle().notes == model.twin_pair().mle().notes == []


# Refusals.


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "name the column of X that holds each row's group"),
        ({"groups": "clinc"}, "did you mean 'clinic'"),
        ({"groups": np.arange(84)}, "name the column of X"),
        ({"groups": ["clinic", "clinic"]}, "each grouping once"),
        ({"groups": {"clinic": ["clinic"]}}, "both hold groups and have a slope"),
        ({"groups": "clinic", "prior": "reference"}, "'auto'"),
        (
            {"groups": "clinic", "prior": priors.Multilevel(group_sd={"a": STATED.group_sd})},
            "unknown label in the prior's group_sd",
        ),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(bt.InputError, match=message):
        Multilevel(**arguments).fit(*clinics())


def test_bad_rows():
    X, y = clinics()
    holed = X.assign(clinic=X["clinic"].mask(X.index == 5))
    with pytest.raises(bt.InputError, match=r"'clinic' has 1 missing .* at position 5"):
        Multilevel("clinic").fit(holed, y)
    model = Multilevel("clinic", missing="drop").fit(holed, y)
    checks.assert_same_fit(model, Multilevel("clinic").fit(X.drop(5), np.delete(y, 5)))
    with pytest.raises(bt.InputError, match="text in both, or numbers in both"):
        model.predict(X.astype({"clinic": str}))
    with pytest.raises(bt.InputError, match="for every batch, or for none"):
        model.partial_fit(X, y, standard_error=1)
    with pytest.raises(bt.InputError, match="not both"):
        model.fit(X, y, standard_error=1, precision_weight=1)
    with pytest.raises(bt.InputError, match="standard_error"):
        model.fit(X, y, standard_error=np.arange(len(y)))


def test_too_many_crossed_levels_are_refused():
    X = pd.DataFrame({"a": np.arange(20_000) % 6001, "b": np.arange(20_000) % 6002})
    with pytest.raises(bt.InputError, match=r"6,001 effects crossed with .* limit of 6,000"):
        Multilevel(["a", "b"]).fit(X, np.sin(X.index))
