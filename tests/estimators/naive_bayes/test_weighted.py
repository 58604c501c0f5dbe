"""The weights of columns: how they are learnt, what they mend, and where they are kept."""

import warnings
import zipfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_svmlight_files
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import MultinomialNB
from sklearn.preprocessing import OneHotEncoder, scale

import bayestwin as bt
from bayestwin.closed_form.naive_bayes.leave_one_out import leave_one_out
from bayestwin.closed_form.naive_bayes.weights import LogLoss
from bayestwin.sufficient_statistics.naive_bayes import sample
from bayestwin.sufficient_statistics.naive_bayes.weight_loss import Quadratic
from bayestwin.tables.table import as_table
from tests.families import COUNT_LIKELIHOODS, fitted, five_likelihoods, skewed_and_text


def copies(rng, n):
    """Three copies of one column, and another. Each of the two adds its value to the log odds."""
    y = rng.integers(2, size=n)
    first, second = rng.normal(y - 0.5, size=(2, n))
    return pd.DataFrame({"a": first, "b": first, "c": first, "d": second}), y


@pytest.mark.parametrize("unit", [1, 10**12], ids=["usual", "large counts"])
def test_leaving_one_out_is_a_refit(rng, unit):
    X, y = five_likelihoods(rng, 18)
    X[["moss", "fern", "ivy", "nests"]] = (
        X[["moss", "fern", "ivy", "nests"]] * unit**0.5 // 1 + unit - 1
    )
    X = X.astype({"bark": "category", "hollow": "boolean"}).mask(rng.random(X.shape) < 0.1)
    X[["seeds", "remark"]] = skewed_and_text(rng, 18)[0][["seeds", "remark"]]
    normal = bt.priors.NormalInverseGamma(
        mean=1.7, mean_count=0.3, variance_shape=3.1, variance_scale=1.9
    )
    prior = {
        "height": normal,
        "seeds": normal,
        "nests": bt.priors.Gamma(shape=2.6, rate=0.7 / unit),
    }
    named = COUNT_LIKELIHOODS | {"seeds": "zero-inflated-lognormal", "remark": "text"}
    model = bt.NaiveBayes(named, prior=prior, concentration=1.3).fit(X, y)
    offsets, terms = leave_one_out(
        model.posterior_, model.prior_, as_table(X), model.class_codes(y, 18), np.ones(18)
    )
    found = special.log_softmax(offsets + terms.sum(axis=-1), axis=0).T
    for row in range(18):
        refit = model.fit(X, y, np.arange(18) != row).predict_log_proba(X.iloc[[row]])
        assert_allclose(found[row], refit[0], rtol=1e-6, atol=1e-6)


def test_the_weights_are_the_optimum_though_terms_differ_vastly_in_size(rng):
    terms = np.stack([np.zeros((200, 6)), rng.normal(-0.3, 1, (200, 6))])
    terms[1, :, 0] += 1.5
    terms[1, :5, 1:3] = -1e4
    importance = rng.uniform(0.5, 2, 200)

    def loss(at):
        return importance @ np.logaddexp(0, terms[1] @ at) + np.sum((at - 0.6) ** 2) / 2 / 0.25**2

    expected = optimize.minimize(loss, np.ones(6), method="SLSQP", bounds=[(0, 9)] * 6, tol=1e-12).x
    found = LogLoss(np.zeros((2, 200)), terms, importance, Quadratic.zero(6)).minimum(0.6, 0.25)
    assert_allclose(found, expected, atol=1e-5)
    assert found[0] == 0


def test_copies_share_one_weight_and_the_probabilities_are_the_true_ones(rng):
    X, y = copies(rng, 20_000)
    model = bt.WeightedNaiveBayes().fit(X, y)
    assert_allclose(model.weights_, [1 / 3, 1 / 3, 1 / 3, 1], atol=0.15)  # 4 standard errors
    truth = special.expit(X["a"] + X["d"])
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.02
    assert np.abs(bt.NaiveBayes().fit(X, y).predict_proba(X)[:, 1] - truth).mean() > 0.1


def test_explain_is_the_plain_models_times_the_weights():
    model, X, y = fitted("weighted-naive-bayes", 60)
    plain = bt.NaiveBayes(model.likelihoods_, concentration="evidence").fit(X, y)
    terms, before = (each.explain(X, favoured="oak", against="ash") for each in (model, plain))
    factors = [model.weights_.get(name.split(":")[0], 1) for name in terms]
    assert_allclose(terms, before * factors, atol=1e-12)
    assert_allclose(terms.sum(axis=1), model.predict_log_proba(X) @ [-1, 0, 1])


def test_draws_give_the_predictions_and_an_interval_around_them():
    model, X, _ = fitted("weighted-naive-bayes", 200)
    X, expected = X[:20], model.predict_proba(X[:20])
    assert_allclose(model.predict_proba(X, draws=4000), expected, atol=0.01)
    lower, upper = np.moveaxis(model.predict_proba_interval(X), -1, 0)
    assert ((lower < expected) & (expected < upper)).all()


def test_batches_give_one_fits_sample_which_is_bounded_and_seeded(rng, monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 200)
    X, y = copies(rng, 3000)
    whole, streamed = bt.WeightedNaiveBayes().fit(X, y), bt.WeightedNaiveBayes()
    for rows in np.array_split(np.arange(3000), 7):
        streamed.partial_fit(X.iloc[rows, ::-1] if rows[0] else X.iloc[rows], y[rows])
        assert streamed.statistics_.sample.table.n_rows <= 200
    assert_allclose(streamed.weights_, whole.weights_, rtol=1e-7)
    assert not np.allclose(bt.WeightedNaiveBayes(seed=1).fit(X, y).weights_, whole.weights_)


def test_a_sample_stands_for_rare_classes_and_heavy_rows(rng):
    y = 1 * (rng.random(200_000) < 0.01)
    x, counts = rng.normal(y), rng.integers(1, 4, len(y))
    model = bt.WeightedNaiveBayes().fit(np.column_stack([x, x]), y, counts)
    assert abs(model.weights_.sum() - 1) < 0.15  # 4 standard errors


def test_dask_gives_the_statistics_of_every_row(rng):
    X, y = copies(rng, 10_000)
    model, whole = (bt.WeightedNaiveBayes().fit(each, y) for each in (dd.from_pandas(X, 5), X))
    pd.testing.assert_frame_equal(model.summary(), whole.summary())
    assert model.statistics_.sample.table.n_rows == sample.MOST_ROWS
    assert_allclose(model.weights_, [1 / 3, 1 / 3, 1 / 3, 1], atol=0.15)


def test_a_saved_file_holds_the_weights_and_no_row(rng, tmp_path):
    X, y = copies(rng, 500)
    model, path = bt.WeightedNaiveBayes().fit(X, y), tmp_path / "model.btwin"
    bt.save(model, path)
    with zipfile.ZipFile(path) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert not any(cell.tobytes() in content for cell in X.to_numpy().ravel())
    loaded = bt.load(path)
    assert_array_equal(loaded.weights_, model.weights_)
    assert_allclose(loaded.partial_fit(X[:2], y[:2]).weights_, model.weights_, atol=0.01)


def shuffled(data, name):
    X = pd.read_csv(data / f"tables/{name}.csv").sample(frac=1, random_state=0)
    return X, X.pop("target")


def test_copies_of_a_row_do_not_vouch_for_it(data, rng):
    X, y = shuffled(data, "german")

    def held_out(rows, weights=None):
        model = bt.WeightedNaiveBayes().fit(X.iloc[rows], y.iloc[rows], weights)
        with warnings.catch_warnings(action="ignore", category=bt.BayestwinWarning):
            return log_loss(y[100:], model.predict_proba(X[100:]))

    rows = np.arange(100)
    once, five_times = held_out(rows), held_out(np.tile(rows, 5))
    assert five_times == pytest.approx(held_out(rows, np.full(100, 5)))
    uneven, beyond_the_sample = np.repeat(rows, rng.integers(1, 9, 100)), np.tile(rows, 100)
    assert max(five_times, held_out(uneven), held_out(beyond_the_sample)) < 1.05 * once


@pytest.mark.parametrize("chances", [[0.3, 0.7], np.linspace(0.1, 0.9, 40)], ids=["2", "40"])
def test_rows_that_agree_by_chance_are_no_copies(rng, chances):
    level = rng.integers(len(chances), size=4000)
    truth = np.take(chances, level)
    X = pd.DataFrame(dict.fromkeys("abc", level.astype(str)))
    model = bt.WeightedNaiveBayes().fit(X, rng.random(4000) < truth)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.05


def test_saving_between_batches_changes_little_of_what_is_learnt(data, tmp_path):
    X, y = shuffled(data, "ionosphere")
    model, parts = bt.WeightedNaiveBayes(), []
    for start in range(0, 250, 10):
        bt.save(model.partial_fit(X[start : start + 10], y[start : start + 10]), tmp_path / "m")
        model = bt.load(tmp_path / "m")
    for rows, step in ((slice(0, 125), 1), (slice(125, 250), -1)):
        bt.save(bt.WeightedNaiveBayes().fit(X.iloc[rows, ::step], y[rows]), tmp_path / "m")
        parts.append(bt.load(tmp_path / "m"))
    whole, *others = (
        log_loss(y[250:], each.predict_proba(X[250:]))
        for each in (bt.WeightedNaiveBayes().fit(X[:250], y[:250]), model, parts[0].merge(parts[1]))
    )
    assert_allclose(others, whole, rtol=0.1)


def test_a_quadratic_loss_keeps_its_gradient_and_the_diagonal_of_its_curvature(rng):
    root, point, gradient = rng.normal(size=(300, 150)), *rng.normal(size=(2, 150))
    found = Quadratic.around(point, gradient, root, np.zeros(150))
    assert len(found.root) < 150
    assert_allclose(found.gradient(point), gradient)
    assert_allclose(np.diag([found.curvature(each) for each in np.eye(150)]), (root**2).sum(axis=0))


def test_intervals_count_the_error_of_the_weights_saved_or_not(rng, tmp_path):
    X, y = copies(rng, 200)
    bt.save(model := bt.WeightedNaiveBayes().fit(X, y), tmp_path / "m")
    ends = model.predict_proba_interval(X[:20])
    assert_array_equal(bt.load(tmp_path / "m").predict_proba_interval(X[:20]), ends)
    fixed = model.set_params(fixed_weights=True).predict_proba_interval(X[:20])
    assert np.diff(ends).mean() > 1.05 * np.diff(fixed).mean()


def test_intervals_cover_though_columns_are_copies(rng):
    covered = []
    for _ in range(60):
        X, y = copies(rng, 120)
        ends = bt.WeightedNaiveBayes().fit(X[20:], y[20:]).predict_proba_interval(X[:20], draws=400)
        truth = special.expit(X["a"] + X["d"])[:20]
        covered.append(np.mean((ends[:, 1, 0] < truth) & (truth < ends[:, 1, 1])))
    assert np.mean(covered) > 0.95 - 3 * np.std(covered) / np.sqrt(60)


def test_one_hot_columns_and_whole_numbers_need_no_preparation(rng):
    y = rng.integers(2, size=400)
    X = pd.DataFrame({"town": rng.binomial(11, 0.45 + 0.1 * y), "height": rng.normal(3 * y - 1)})
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    thin = sparse.csr_array(encoder.fit_transform(X))
    first, second = (bt.WeightedNaiveBayes().fit(each, y) for each in (thin, thin.toarray()))
    assert list(first.likelihoods_.values()) == ["bernoulli"] * (thin.shape[1] - 1) + ["gaussian"]
    assert_allclose(first.predict_proba(thin), second.predict_proba(thin.toarray()))
    assert first.score(thin, y) > 0.9


@pytest.mark.parametrize(("n_words", "form"), [(600, np.asarray), (60, sparse.csr_array)])
def test_counts_of_words_are_one_block(rng, n_words, form):
    y = rng.integers(2, size=300)
    X = rng.multinomial(12, rng.dirichlet(np.ones(n_words), 2)[y])
    model = bt.WeightedNaiveBayes().fit(form(np.column_stack([X, rng.normal(170, 9, 300)])), y)
    assert list(model.likelihoods_.values())[:-1] == ["multinomial"] * n_words
    assert model.weights_.iloc[:-1].nunique() == 1
    assert model.likelihoods_[f"x{n_words}"] in ("gaussian", "lognormal")


def test_on_spam_it_beats_logistic_regression_where_plain_naive_bayes_is_lost(data):
    X = pd.read_csv(data / "tables/spambase.csv")
    y = X.pop("target")
    train, test = train_test_split(np.arange(len(y)), random_state=0)
    weighted, plain, logistic = (
        log_loss(y[test], model.fit(rows[train], y[train]).predict_proba(rows[test]))
        for model, rows in (
            (bt.WeightedNaiveBayes(), X.to_numpy()),
            (bt.NaiveBayes(), X.to_numpy()),
            (LogisticRegression(max_iter=1000), scale(X)),
        )
    )
    assert weighted < logistic < np.log(2) < plain


def test_on_text_messages_it_beats_multinomial_naive_bayes(data):
    files = [str(data / f"classification/sms_counts_{part}.svmlight") for part in ("train", "test")]
    X, y, new, truth = load_svmlight_files(files, n_features=7039, zero_based=True)
    ours, theirs = (
        log_loss(truth, model.fit(X, y).predict_proba(new))
        for model in (bt.WeightedNaiveBayes(), MultinomialNB())
    )
    assert ours < theirs
