import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayestwin as bt
from bayestwin.priors import Improper, KnownVariance, Mixture, NormalInverseGamma

X = np.array([1.3, 4.1, 2.2, 3.9])
PRIOR = NormalInverseGamma(mean=0.7, mean_count=2.3, variance_shape=3.1, variance_scale=1.9)
KNOWN = KnownVariance(mean=0.7, mean_variance=2.3, variance=3.1)


def rivals(weights=(1, 2)):
    opinions = [KnownVariance(mean=mean, mean_variance=0.1, variance=4) for mean in (-2, 2)]
    return Mixture(components=opinions, weights=weights)


def textbook(data, name):
    answers = json.loads((data / "textbook/answers.json").read_text())[name]
    return pd.read_csv(data / "textbook" / answers["file"]).iloc[:, -1], answers


def gelman(prior):
    shape, scale = prior["nu_0"] / 2, prior["nu_0"] * prior["sigma2_0"] / 2
    return NormalInverseGamma(
        mean=prior["mu_0"], mean_count=prior["kappa_0"], variance_shape=shape, variance_scale=scale
    )


def assert_published(ours, answers):
    for value, answer in zip(np.atleast_1d(ours), np.atleast_1d(answers), strict=True):
        assert value == pytest.approx(answer["recomputed"], rel=1e-10)
        if answer["agrees"]:
            places = len(answer["printed"].partition(".")[2])
            assert f"{value:.{places}f}" == answer["printed"]


def test_midge(data):
    x, answers = textbook(data, "midge")
    unknown, known = answers["unknown_variance"], answers["known_variance"]
    model = bt.BayesianGaussian(gelman(unknown["prior"])).fit(x)
    posterior = model.posterior_
    assert_published(posterior.mean, unknown["mu_n"])
    assert_published(posterior.mean_count, unknown["kappa_n"])
    assert_published(posterior.variance_shape, unknown["inverse_gamma_shape"])
    assert_published(posterior.variance_scale, unknown["inverse_gamma_scale"])
    interval = model.summary().loc["location", ["lower", "upper"]]
    assert_allclose(interval, unknown["mean_interval_95"]["recomputed"])

    prior = KnownVariance(mean=1.9, mean_variance=0.95**2, variance=x.var())
    row = bt.BayesianGaussian(prior).fit(x).summary().loc["location"]
    assert_published(row["mean"], known["posterior_mean"])
    assert_published(row["sd"] ** 2, known["posterior_variance"])


def test_newcomb(data):
    x, answers = textbook(data, "newcomb")
    row = bt.BayesianGaussian("reference").fit(x).summary().loc["location"]
    assert_published(row["mean"], answers["sample_mean"])
    assert_published(row[["lower", "upper"]], answers["mean_interval_95"])


def test_tap_water(data):
    x, answers = textbook(data, "tapwater")
    model = bt.BayesianGaussian(gelman(answers["prior"])).fit(x)
    table = model.summary()
    assert_published(table.loc["location", "mean"], answers["mu_n"])
    assert_published(table.loc["location", ["lower", "upper"]], answers["mean_interval_95"])
    precision = 1 / table.loc["variance", ["upper", "lower"]]
    assert_published(precision, answers["precision_interval_95"])
    assert_allclose(model.predict_interval(), answers["predictive_interval_95"]["recomputed"])


def test_the_map_is_the_joint_mode_in_the_variance():
    prior = NormalInverseGamma(mean=2, mean_count=1, variance_shape=1, variance_scale=2)
    model = bt.BayesianGaussian(prior).fit([1, 2, 3])
    posterior = model.posterior_
    assert (posterior.mean_count, posterior.variance_shape, posterior.variance_scale) == (4, 2.5, 3)
    assert_allclose(model.summary().loc["variance", ["mle", "map", "mean"]], [2 / 3, 0.75, 2])


def test_bayes_rule_holds_by_scipy():
    model = bt.BayesianGaussian(PRIOR).fit(X)
    location, variance = np.array([[1.1, 2.6, -0.4], [0.8, 2.9, 7.0]])
    likelihood = stats.norm.logpdf(X[:, None], location, np.sqrt(variance)).sum(axis=0)
    prior = stats.normal_inverse_gamma.logpdf(location, variance, 0.7, 2.3, 3.1, 1.9)
    values = {"location": location, "variance": variance}
    assert_allclose(model.posterior_.logpdf(values), prior + likelihood - model.log_evidence_)
    assert_allclose(model.negative_log_likelihood(values), -likelihood)


@pytest.mark.parametrize("prior", [PRIOR, KNOWN, rivals()])
def test_evidence_grows_by_one_step_predictives(prior):
    before, after = (bt.BayesianGaussian(prior).fit(rows) for rows in (X[:-1], X))
    assert after.log_evidence_ - before.log_evidence_ == pytest.approx(before.score(X[-1:]))


def test_known_variance_evidence_is_one_joint_normal():
    expected = stats.multivariate_normal.logpdf(X, [0.7] * 4, 3.1 * np.eye(4) + 2.3)
    assert bt.BayesianGaussian(KNOWN).fit(X).log_evidence_ == pytest.approx(expected)


def test_a_flat_prior_makes_the_map_the_mle():
    model = bt.BayesianGaussian(Improper(variance_power=0)).fit(X)
    table = model.summary()
    assert_allclose(table["map"], [X.mean(), X.var()])
    assert_allclose(table["mle"], table["map"])
    assert np.isnan(model.log_evidence_)
    assert "does not exist" in " ".join(table.attrs["notes"])


def test_the_reference_prior_gives_the_classical_intervals():
    table = bt.BayesianGaussian("reference").fit(X).intervals(0.9)
    classical = [
        stats.ttest_1samp(X, 0).confidence_interval(0.9),
        4 * X.var() / stats.chi2.ppf([0.95, 0.05], 3),
    ]
    assert_allclose(table[["confidence_lower", "confidence_upper"]], classical)
    assert_allclose(table[["equal_tailed_lower", "equal_tailed_upper"]], classical)


@pytest.mark.parametrize("n", [3, 25])
def test_the_default_predictive_covers(rng, n):
    samples = rng.normal(1e6, 1e-3, (1500, n))
    ends = np.array([bt.BayesianGaussian().fit(x).predict_interval(0.9) for x in samples])
    coverage = np.diff(stats.norm.cdf(ends, 1e6, 1e-3)).mean()
    assert 0.88 < coverage < 0.93


def test_a_mixture_matches_quadrature():
    x = [0.3, -0.1]

    def joint(location):
        prior = stats.norm.pdf(location, [-2, 2], 0.1**0.5) @ [1 / 3, 2 / 3]
        return prior * stats.norm.pdf(x, location, 2).prod()

    model = bt.BayesianGaussian(rivals()).fit(x)
    below, above = (integrate.quad(joint, *ends)[0] for ends in ((-6, 0), (0, 6)))
    assert model.log_evidence_ == pytest.approx(np.log(below + above))
    modes = model.posterior_.modes()
    assert_allclose(modes["probability"], np.array([above, below]) / (above + below), rtol=1e-6)
    for mode in modes["location"]:
        assert joint(mode) > max(joint(mode - 1e-5), joint(mode + 1e-5))
    table = model.summary()
    assert table.loc["location", "map"] == modes["location"][0]
    assert "2 modes" in " ".join(table.attrs["notes"])


def test_equally_high_modes_give_no_map():
    table = bt.BayesianGaussian(rivals([1, 1])).fit([-0.5, 0.5]).summary()
    assert np.isnan(table.loc["location", "map"])
    assert "equally high" in " ".join(table.attrs["notes"])


def test_constant_data_get_a_stated_scale():
    table = bt.BayesianGaussian().fit([7.1] * 5).summary()
    assert np.isfinite(table.drop(columns="mle")).all(axis=None)
    assert "assumes an sd of 1" in table.attrs["notes"][0]


@pytest.mark.parametrize(
    ("prior", "x", "message"),
    [
        ("reference", [1.0], "more than 1 row"),
        ("reference", [2.0, 2.0], "constant"),
        ("auto", [], "no rows"),
        ("auto", pd.Series([1.0, np.nan], name="wing"), "'wing' has 1 missing"),
        ("auto", [1.0, np.inf], "infinite"),
        ("auto", [1e200, -1e200], "overflow"),
        ("auto", ["a", "b"], "must hold numbers"),
        ("vague", [1.0, 2.0], "prior must be"),
        (PRIOR, [[1.0, 2.0]], "for one column"),
    ],
)
def test_bad_input_names_its_cause(prior, x, message):
    with pytest.raises(bt.InputError, match=message):
        bt.BayesianGaussian(prior).fit(x)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: KnownVariance(mean=np.nan, mean_variance=1, variance=1), "mean must be a finite"),
        (
            lambda: KnownVariance(mean=0, mean_variance=0.0, variance=1),
            "mean_variance must be a pos",
        ),
        (lambda: Improper(variance_power="1"), "variance_power"),
        (lambda: Mixture(components=[PRIOR, KNOWN]), "components must be"),
        (lambda: Mixture(components=[PRIOR, PRIOR], weights=[1]), "weights must be 2"),
    ],
)
def test_invalid_priors_are_refused_when_built(build, message):
    with pytest.raises(bt.InputError, match=message):
        build()
