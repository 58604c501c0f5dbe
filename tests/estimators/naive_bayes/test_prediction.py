import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats

import bayestwin as bt
from tests.families import FAMILIES, fitted, five_likelihoods

GAUSSIAN = bt.priors.NormalInverseGamma(
    mean=0.7, mean_count=2.3, variance_shape=3.1, variance_scale=1.9
)


def test_predictions_are_ratios_of_evidence():
    model, X, y = fitted("naive-bayes-informative")
    new, _ = five_likelihoods(np.random.default_rng(1), 4)
    new = new.astype({"nests": float}).assign(nests=[0, 7, np.nan, 1])
    fresh = FAMILIES["naive-bayes-informative"].estimator
    evidence = [
        [
            fresh().fit(pd.concat([X, new[at : at + 1]]), [*y, c]).log_evidence_
            for c in model.classes_
        ]
        for at in range(len(new))
    ]
    assert_allclose(model.predict_proba(new), special.softmax(evidence, axis=1), rtol=1e-10)


def test_the_likelihood_is_scipys_and_bayes_rule_holds():
    model, X, y = fitted("naive-bayes-informative")
    point = model.posterior_.sample(1, seed=3)[0]
    at = model.posterior_.layout.unflatten(point)
    own, words = np.unique(y, return_inverse=True)[1], X[["moss", "fern", "ivy"]].to_numpy()
    bark = np.unique(X["bark"], return_inverse=True)[1]
    expected = (
        np.log(at["class_probability"][own])
        + stats.norm(at["location"][own, 0], np.sqrt(at["variance"][own, 0])).logpdf(X["height"])
        + np.log(at["level_probability"][own, bark])
        + stats.bernoulli(at["success_probability"][own, 0]).logpmf(X["hollow"])
        + stats.poisson(at["rate"][own, 0]).logpmf(X["nests"])
        + stats.multinomial.logpmf(words, words.sum(axis=1), at["word_probability"][own])
    ).sum()
    assert_allclose(model.negative_log_likelihood(at), -expected)
    log_joint = expected + model.twin_pair().prior_distribution().logpdf(point)
    assert_allclose(log_joint - model.posterior_.logpdf(point), model.log_evidence_)


def test_a_gaussian_column_is_the_gaussian_model_in_each_class(rng):
    x, y = rng.normal(size=12), np.arange(12) % 3 == 0
    model = bt.NaiveBayes(prior=GAUSSIAN).fit(x[:, None], y)
    densities = model.class_conditional(0)
    for label in (False, True):
        alone = bt.BayesianGaussian(GAUSSIAN).fit(x[y == label]).posterior_.predictive()
        assert_allclose(np.log(densities[label]), alone.logpdf(densities.index.to_numpy()))
    assert not model.notes_


def test_a_poisson_column_predicts_a_negative_binomial():
    model = bt.NaiveBayes("poisson", prior=bt.priors.Gamma(shape=2.6, rate=0.7))
    densities = model.fit([[0], [3], [9]], ["a", "a", "b"]).class_conditional(0)
    assert_allclose(densities["a"], stats.nbinom(5.6, 2.7 / 3.7).pmf(densities.index))
    assert (densities.sum() > 0.99).all()


@pytest.mark.parametrize("estimate", ["predictive", "mean", "map"])
def test_explanations_add_up_to_the_log_odds(estimate):
    model, X, _ = fitted("naive-bayes-informative")
    logs = model.set_params(estimate=estimate).predict_log_proba(X)
    assert_allclose(model.explain(X).sum(axis=1), np.diff(np.sort(logs))[:, -1])
    terms = model.explain(X, favoured="oak", against="ash")
    assert_allclose(terms.sum(axis=1), logs[:, 2] - logs[:, 0])
    assert list(terms)[1:8] == list(X)
    assert len(terms.columns) == 8 + (estimate == "predictive")
    heights = model.class_conditional("height", X["height"])
    assert_allclose(terms["height"], np.log(heights["oak"] / heights["ash"]))


def test_the_interval_for_a_blank_row_is_that_of_the_class_probability():
    model, X, _ = fitted("naive-bayes")
    ends = model.predict_proba_interval({name: [None] for name in X}, 0.8, draws=20_000)[0]
    counts = np.array([[16], [11], [6]])
    levels = stats.beta(counts, 33 - counts).cdf(ends)
    assert_allclose(levels, [[0.1, 0.9]] * 3, atol=4 * np.sqrt(0.09 / 20_000))


def test_intervals_close_in_on_the_prediction_as_rows_accumulate():
    model, X, y = fitted("naive-bayes-five-likelihoods")
    few = model.predict_proba_interval(X, draws=400)
    many = model.fit(X, y, sample_weight=1e6).predict_proba_interval(X, draws=400)
    assert few.shape == (30, 3, 2)
    assert np.diff(few).mean() > 0.2
    assert np.abs(many - model.predict_proba(X)[..., None]).max() < 0.003


def assert_agrees_within_monte_carlo_error(model, X, values, batches):
    """Independent batches of draws give the standard error of their joint prediction."""
    each = [
        model.predict_proba(X, draws={name: value[at] for name, value in values.items()})
        for at in range(batches)
    ]
    error = np.std(each, axis=0, ddof=1) / np.sqrt(batches)
    z = (model.predict_proba(X, draws=values) - model.predict_proba(X)) / error
    assert np.abs(z).max() < stats.t(batches - 1).isf(1e-3 / 2 / z.size)


def test_exact_draws_predict_what_the_integrals_do():
    model, X, _ = fitted("naive-bayes-five-likelihoods")
    values = model.posterior_.layout.unflatten(model.posterior_.sample((20, 1000), seed=1))
    assert_agrees_within_monte_carlo_error(model, X[:8], values, 20)


def test_the_sampled_twin_predicts_what_the_exact_one_does():
    model, X, _ = fitted("naive-bayes-five-likelihoods")
    tree = model.sample(draws=2000, chains=2, seed=1)
    values = {
        name: value.to_numpy().reshape(10, 400, *value.shape[2:])
        for name, value in tree["posterior"].to_dataset().items()
    }
    assert_agrees_within_monte_carlo_error(model, X[:8], values, 10)
    assert_allclose(model.predict_proba(X, draws=tree), model.predict_proba(X, draws=values))
    other = bt.NaiveBayes(model.likelihoods).fit(X, np.arange(30) % 3)
    with pytest.raises(bt.InputError, match="along 'class'"):
        other.predict_proba(X, draws=tree)


@pytest.mark.parametrize("estimate", ["predictive", "map"])
@pytest.mark.parametrize("vocabulary", [False, True])
def test_predictions_are_calibrated_on_simulated_rows(rng, estimate, vocabulary):
    if vocabulary:
        X = sparse.csr_array(rng.poisson(0.5, (4, 12)))
        model = bt.NaiveBayes(concentration=0.2 if estimate == "predictive" else 1.2)
        model.fit(X, [0, 0, 0, 1])
    else:
        model, _, _ = fitted("naive-bayes-informative", n=12)
    rows, classes = model.set_params(estimate=estimate).simulate(20_000, rng)
    shares = model.predict_proba(rows)
    surprise = (classes == shares.argmax(axis=1)) - shares.max(axis=1)
    assert abs(surprise.mean()) < 4 * stats.sem(surprise)
