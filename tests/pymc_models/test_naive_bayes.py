import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bayestwin as bt
from bayestwin.inference.flat_target import FlatTarget
from bayestwin.target import LOG_JACOBIAN
from tests.families import COUNT_LIKELIHOODS, fitted, five_likelihoods


def assert_bayes_rule(model, X, y, weights=None):
    points = model.fit(X, y, weights).posterior_.sample(3, seed=1)
    expected = model.posterior_.logpdf(points) + model.log_evidence_
    for target in (model._textbook(X, y, weights), model._collapsed()):
        assert_allclose(FlatTarget(target, compiled=False).log_joint(points), expected, rtol=1e-9)


def test_holes_weights_and_a_deleted_class_under_every_likelihood(rng):
    X, y = five_likelihoods(rng, 30)
    X = X.astype({"hollow": "boolean"}).mask(rng.random(X.shape) < 0.15)
    weights = np.where(y == "elm", 0, rng.uniform(0.2, 3, 30))
    assert_bayes_rule(bt.NaiveBayes(COUNT_LIKELIHOODS, concentration=0.8), X, y, weights)


def test_sparse_blocks_of_whole_and_fractional_counts(rng):
    X = sparse.csr_array(rng.poisson(0.7, (20, 6)) * [1, 0.37, 1, 0.37, 0.37, 1])
    model = bt.NaiveBayes({(1, 3, 4): "multinomial"}, concentration=1.6)
    assert_bayes_rule(model, X, rng.integers(2, size=20))


def test_the_twins_of_skewed_and_text_columns_agree_and_the_weights_are_set_apart():
    model, X, y = fitted("weighted-naive-bayes", 60)
    result = bt.compare(model, X, y, seed=1)
    assert result.verdict == "pass", result
    assert "no part of the exact posterior" in " ".join(str(result).split())


def test_arviz_leaves_out_whole_rows():
    import arviz as az

    model, X, y = fitted("naive-bayes", 300)  # with fewer rows, some have a Pareto k over 0.7
    y = pd.Series(y).mask(np.arange(300) == 4)
    tree = model.set_params(missing="drop").fit(X, y).sample(X, y, draws=500, seed=1)
    found = az.loo(tree, pointwise=True).elpd_i
    # What a row adds to the evidence of the others is its leave-one-out log density.
    fields = "mean", "mean_count", "variance_shape", "variance_scale"
    prior = {
        name: bt.priors.NormalInverseGamma(**{f: getattr(model.prior_, f)[at] for f in fields})
        for at, name in enumerate(["height", "girth"])
    }
    fixed, kept = bt.NaiveBayes(prior=prior, missing="drop"), np.flatnonzero(y.notna())
    without = [fixed.fit(X, y, np.arange(300) != row).log_evidence_ for row in kept]
    assert len(found) == 299
    assert abs(float(found.sum()) - np.sum(model.log_evidence_ - np.array(without))) < 1


def test_a_single_class():
    assert_bayes_rule(bt.NaiveBayes(), np.array([[1.0], [2.0], [4.0]]), ["only"] * 3)


def test_one_graph_serves_every_table():
    words = bt.NaiveBayes().fit(sparse.csr_array(np.eye(4)), [0, 0, 1, 1])
    models = [fitted("naive-bayes")[0], fitted("naive-bayes-informative", n=9)[0], words]
    first, *others = (
        [part.type for part in FlatTarget(model._collapsed(), compiled=False).graphs.fixed_parts]
        for model in models
    )
    assert others == [first, first]


def test_the_jacobian_is_that_of_the_probabilities(rng):
    model = bt.NaiveBayes().fit({"c": list("abcdab")}, [0, 0, 1, 1, 2, 2])
    target = model._collapsed()
    flat, free = FlatTarget(target, compiled=True), model.posterior_.scored()
    logits, steps = rng.normal(size=flat.size), 1e-6 * np.eye(flat.size)
    slopes = (flat.points(logits + steps) - flat.points(logits - steps))[:, free] / 2e-6
    stated = target.model[LOG_JACOBIAN].eval({target.model["logits"]: logits}, mode="FAST_COMPILE")
    assert_allclose(stated, np.linalg.slogdet(slopes)[1], rtol=1e-7)
    extreme = flat.points(rng.choice([-40.0, 40.0], (5, flat.size)))
    assert (extreme > 0).all()
    assert_allclose(extreme.sum(axis=1), 4, rtol=1e-12)


def test_the_textbook_model_imputes_nothing():
    model, X, y = fitted("naive-bayes")
    target = model._textbook(X, y, None)
    assert sum(map(len, target.rows.values())) == len(y) + X.notna().sum().sum()
    with pytest.raises(bt.InputError, match="'yew', which the model was not fitted on"):
        model.pymc_model(X, ["yew"] * len(y))


@pytest.mark.parametrize(
    ("file", "target"),
    [
        ("classification/penguins.csv", "species"),
        ("classification/housevotes84.csv", "Class"),
        ("classification/mushroom.csv", "class"),
        ("watermelon/watermelon3.csv", "好瓜"),
    ],
)
def test_the_twins_agree_on_real_tables(data, file, target):
    X = pd.read_csv(data / file)
    y = X.pop(target)
    X["identifier"] = [f"row {index}" for index in range(len(X))]
    result = bt.compare(bt.NaiveBayes(), X, y, seed=1)
    assert result.verdict == "pass", result
