"""Skewed, zero-inflated and text columns, the evidence's choices, and the ranking of columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.metrics import mutual_info_score

import bayestwin as bt
from tests.families import skewed_and_text

NAMED = {
    "mass": "lognormal",
    "seeds": "zero-inflated-lognormal",
    "lean": "zero-inflated-gaussian",
    "bark": "categorical",
    "remark": "text",
}
MAIL = pd.DataFrame(
    {"body": ["Free PRIZE, free!", "lunch at noon", None, "prize lunch", "naïve 好瓜"]}
)
KINDS = ["spam", "ham", "ham", "spam", "ham"]


def test_the_new_likelihoods_are_the_old_ones_on_columns_made_by_hand(rng):
    X, y = skewed_and_text(rng, 40)
    X = X[["mass", "seeds", "lean"]]
    nonzero = X.mask(X == 0)
    by_hand = pd.concat(
        [
            np.log(nonzero[["mass", "seeds"]]),
            nonzero["lean"],
            (X[["seeds", "lean"]] != 0).astype("boolean").mask(X.isna()).add_prefix("has "),
        ],
        axis=1,
    )
    model = bt.NaiveBayes({name: NAMED[name] for name in X}).fit(X, y)
    plain = bt.NaiveBayes().fit(by_hand, y)
    assert_allclose(model.predict_proba(X), plain.predict_proba(by_hand))
    jacobian = by_hand[["mass", "seeds"]].sum().sum()
    assert_allclose(model.log_evidence_, plain.log_evidence_ - jacobian)


def test_a_zero_inflated_density_has_mass_one(rng):
    X, y = skewed_and_text(rng, 90)
    model, logs = bt.NaiveBayes(NAMED).fit(X, y), np.linspace(-40, 40, 4001)
    density = model.class_conditional("seeds", np.exp(logs)).to_numpy()
    of_zero, of_negative = model.class_conditional("seeds", [0, -1]).to_numpy()
    assert_allclose(integrate.trapezoid(density.T * np.exp(logs), logs) + of_zero, 1, rtol=1e-7)
    assert not of_negative.any()


def test_the_evidence_finds_each_likelihood_in_any_units(rng):
    X, y = skewed_and_text(rng, 300)
    X = X.drop(columns="remark").assign(
        height=rng.normal(9, 2, 300), flag=rng.integers(2, size=300)
    )
    model = bt.NaiveBayes("evidence").fit(X, y)
    expected = NAMED | {"height": "gaussian", "flag": "bernoulli"}
    assert model.likelihoods_ == {name: expected[name] for name in X}
    for unit in (1e-9, 37e9):
        scaled = X.assign(**X.select_dtypes("number") * unit)
        again = bt.NaiveBayes("evidence").fit(scaled, y)
        assert_allclose(again.predict_proba(scaled), model.predict_proba(X), rtol=1e-7)


def test_a_later_batch_can_change_the_choice(rng):
    X, y = rng.lognormal(0, 2, (60, 1)), np.arange(60) % 2
    model = bt.NaiveBayes("evidence").fit(X, y)
    assert model.likelihoods_ == {"x0": "lognormal"}
    assert model.partial_fit([[0.0]], [0]).likelihoods_ == {"x0": "zero-inflated-lognormal"}
    assert "lognormal" not in model.partial_fit([[-1.0]], [0]).likelihoods_["x0"]


def test_the_concentration_is_its_posterior_mean():
    counts = np.array([[9, 1, 0], [2, 3, 7]])
    y, levels = np.divmod(np.repeat(np.arange(6), counts.ravel()), 3)
    model = bt.NaiveBayes("categorical", concentration="evidence").fit(levels[:, None], y)
    grid = 2.0 ** np.arange(-4, 7)
    weights = stats.norm.pdf(np.log(grid), scale=1.5) * [
        stats.dirichlet_multinomial.pmf(counts, [each] * 3, counts.sum(axis=1)).prod()
        for each in grid
    ]
    smoothed = counts + np.average(grid, weights=weights)
    assert_allclose(model.class_conditional(0), smoothed.T / smoothed.sum(axis=1))


@pytest.mark.parametrize("estimate", ["predictive", "mean", "map"])
def test_values_that_a_log_normal_cannot_give_are_skipped_in_new_rows(rng, estimate):
    X, y = skewed_and_text(rng, 60)
    model = bt.NaiveBayes(NAMED, estimate=estimate, concentration=1.5).fit(X, y)
    new = X[:2].assign(mass=[0, -3.0], seeds=-2.0)
    with pytest.warns(bt.BayestwinWarning, match="log-normal cannot give.*'mass', 'seeds'"):
        found, ends = model.predict_proba(new), model.predict_proba_interval(new, draws=50)
    assert np.isfinite(found).all()
    assert np.isfinite(ends).all()
    with pytest.warns(bt.BayestwinWarning, match="in 'seeds'"):
        assert_allclose(found, model.predict_proba(new.assign(mass=np.nan)))


@pytest.mark.parametrize(
    ("likelihood", "value", "remedy"),
    [
        ("lognormal", 0, "'zero-inflated-lognormal'"),
        ("zero-inflated-lognormal", -2, "'evidence'"),
        ("evidence", np.inf, "replace infinite"),
        ("text", 3, "holds no text"),
    ],
)
def test_a_cell_that_its_likelihood_cannot_give_is_refused_at_fit(likelihood, value, remedy):
    with pytest.raises(bt.InputError, match=remedy):
        bt.NaiveBayes(likelihood).fit([[1.0], [2.0], [value], [4.0]], [0, 0, 1, 1])


def test_text_is_a_multinomial_of_its_words_in_any_batches_and_once_saved(tmp_path):
    vectoriser = CountVectorizer().fit(MAIL["body"].dropna())
    plain = bt.NaiveBayes().fit(vectoriser.transform(MAIL["body"].fillna("")), KINDS)
    model = bt.NaiveBayes("text", token_pattern=vectoriser.token_pattern)
    model.fit(MAIL[:2], KINDS[:2]).partial_fit(MAIL[2:], KINDS[2:])
    bt.save(model, tmp_path / "mail.btwin")
    new = pd.DataFrame({"body": ["free free lunch, unheard of", "", "好瓜", "12"]})
    expected = plain.predict_proba(vectoriser.transform(new["body"]))
    assert_allclose(bt.load(tmp_path / "mail.btwin").predict_proba(new), expected)
    assert_allclose(model.predict_proba(pd.DataFrame({"body": [12]})), expected[3:])
    assert_allclose(model.log_evidence_, plain.log_evidence_)


def test_explain_names_the_words():
    model = bt.NaiveBayes("text").fit(MAIL, KINDS)
    new = pd.DataFrame({"body": ["free free noon", None]})
    terms = model.explain(new, favoured="spam", against="ham")
    assert list(terms) == ["(prior)", "body", "body: free", "body: noon"]
    assert terms["body: free"].iloc[0] > 0 > terms["body: noon"].iloc[0]
    assert_allclose(terms.sum(axis=1), np.diff(model.predict_log_proba(new))[:, 0])


def test_columns_are_ranked_by_mutual_information(rng):
    y = rng.integers(2, size=20_000)
    X = pd.DataFrame(
        {
            "noise": rng.normal(size=len(y)),
            "level": rng.binomial(3, 0.4 + 0.1 * y).astype(str),
            "count": rng.poisson(2 + 1.5 * y),
            "mass": rng.lognormal(2 * y),
            "seeds": rng.lognormal(size=len(y)) * (rng.random(len(y)) < 0.2 + 0.3 * y),
        }
    )
    named = {"count": "poisson", "mass": "lognormal", "seeds": "zero-inflated-lognormal"}
    table = bt.NaiveBayes(named).fit(X, y).summary(by="column")
    assert list(table.index) == ["mass", "count", "seeds", "level", "noise"]
    of_truth = special.expit(2 * np.log(X["mass"]) - 2)
    expected = [
        np.log(2) - np.mean(special.entr(of_truth) + special.entr(1 - of_truth)),
        *(mutual_info_score(y, each) for each in (X["count"], X["seeds"] > 0, X["level"])),
        0,
    ]
    assert_allclose(table["information"], expected, atol=0.01)
    assert_allclose(table["share"], table["information"] / np.log(2), rtol=1e-3)


@pytest.mark.parametrize("kind", [bt.NaiveBayes, bt.WeightedNaiveBayes])
def test_scikit_learn_selects_among_columns_of_labels(rng, kind):
    y = rng.integers(2, size=200)
    X = pd.DataFrame(
        {
            "noise": rng.normal(size=200),
            "town": np.array(list("abc"))[rng.binomial(2, 0.2 + 0.6 * y)],
            "colour": rng.choice(["red", "blue"], 200),
            "height": rng.normal(2 * y),
        }
    )
    for selector in (RFE(kind(), n_features_to_select=2), SelectFromModel(kind())):
        assert list(selector.fit(X, y).get_feature_names_out()) == ["town", "height"]
