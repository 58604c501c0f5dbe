import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

import bayestwin as bt
from bayestwin import BayesianLogisticRegression as Logistic
from bayestwin.integration import integrate
from bayestwin.priors import Normal


def rows(rng, n, p, n_classes=2):
    y = rng.permutation(np.resize([0, *range(n_classes)], n))
    return rng.normal(0.8 * y[:, None] + 2, 1.3, (n, p)), y


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_mode_and_the_mle_are_scikit_learns(rng, n_classes, intercept):
    (X, y), weights = rows(rng, 80, 3, n_classes), rng.uniform(0.5, 2, 80)
    ours = Logistic(Normal(coef_sd=0.6), estimate="map", fit_intercept=intercept).fit(X, y, weights)
    options = {"fit_intercept": intercept, "solver": "newton-cholesky", "tol": 1e-13}
    theirs = LogisticRegression(alpha=1 / 0.36, **options).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-9, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-9, strict=True)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)

    free = LogisticRegression(alpha=1e-12, **options).fit(X, y, weights)
    mle = ours.summary()["mle"]
    # The likelihood leaves a shift common to all classes free; ours is the one that sums to zero.
    coef = free.coef_ - (n_classes > 2) * free.coef_.mean(axis=0)
    assert_allclose(mle, [*free.intercept_[: 4 * intercept], *coef.ravel()], atol=1e-8)
    cross_entropy = -weights @ free.predict_log_proba(X)[range(80), y]
    assert ours.negative_log_likelihood(mle) == pytest.approx(cross_entropy)
    flat = Logistic("reference", fit_intercept=intercept).fit(X, y, weights)
    assert_allclose(flat.summary()["map"], mle)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_normal_intercept_is_a_penalised_column_of_ones(rng, n_classes):
    X, y = rows(rng, 30, 2, n_classes)
    ours = Logistic(
        Normal(coef_sd=0.6, intercept_variance=0.09, origin=[1, 4]), estimate="map"
    ).fit(X, y)
    terms = np.column_stack([np.full(30, 0.3), (X - [1, 4]) * 0.6])
    theirs = LogisticRegression(alpha=1, fit_intercept=False, solver="newton-cholesky", tol=1e-13)
    assert_allclose(ours.predict_proba(X), theirs.fit(terms, y).predict_proba(terms), atol=1e-9)


def test_the_evidence_is_the_likelihood_averaged_over_the_prior(rng):
    X, y = rows(rng, 7, 1)
    model = Logistic(Normal(coef_sd=0.6, intercept_variance=0.49, origin=2)).fit(X, y)
    nodes, masses = special.roots_hermitenorm(60)
    odds = 0.7 * nodes[:, None, None] + 0.6 * nodes[:, None] * (X[:, 0] - 2)
    likelihood = special.expit((2 * y - 1) * odds).prod(axis=-1)
    assert model.log_evidence_ == pytest.approx(np.log(masses @ likelihood @ masses / 2 / np.pi))
    assert np.isnan(Logistic(Normal(coef_sd=0.6)).fit(X, y).log_evidence_)


def separable(X, y):
    """Whether some direction lowers no row's margin over any class, and raises one."""
    design, classes = np.column_stack([np.ones(len(y)), X]), np.eye(y.max() + 1)
    margins = np.vstack(
        [np.kron(classes[own] - classes, x) for x, own in zip(design, y, strict=True)]
    )
    best = optimize.linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
    return best.fun < -1e-7


def test_separation_is_found_just_where_a_linear_program_finds_it(rng):
    answers = []
    for _ in range(60):
        y = np.resize(range(rng.integers(2, 4)), rng.integers(5, 16))
        X = rng.integers(3, size=(len(y), rng.integers(1, 4)))
        notes = Logistic().fit(X, y)._mle().notes
        answers.append(separable(X, y))
        assert answers[-1] == any("separable" in note for note in notes), (X, y)
    assert 10 < sum(answers) < 50


def test_separable_classes_have_a_posterior_only_under_a_proper_prior():
    X, y = load_iris(return_X_y=True)
    table = Logistic().fit(X, y).summary()
    assert table["mle"].isna().all()
    assert np.isfinite(table["map"]).all()
    with pytest.raises(bt.InputError, match="separable"):
        Logistic("reference").fit(X, y)


def test_collinear_columns_have_no_unique_mle(rng):
    X, y = rows(rng, 50, 2)
    X = X[:, [0, 1, 1]]
    table = Logistic().fit(X, y).summary()
    assert table["mle"].isna().tolist() == [False, False, True, True]
    assert table["map"].iloc[2] == pytest.approx(table["map"].iloc[3])
    with pytest.raises(bt.InputError, match="'x1', 'x2' are collinear"):
        Logistic("reference").fit(X, y)


def test_quadrature_gives_the_known_law_of_a_log_odds_ratio():
    """Under a flat prior, each group's chance has a beta posterior on its two counts."""
    counts = np.array([7, 2, 3, 5])
    model = Logistic("reference").fit([[0], [0], [1], [1]], [0, 1, 0, 1], counts)
    table, means = model.summary(), special.digamma(counts)
    assert_allclose(table["mean"], [means @ [-1, 1, 0, 0], means @ [1, -1, -1, 1]])
    assert_allclose(table["sd"] ** 2, special.polygamma(1, counts).cumsum()[[1, 3]])
    lower = special.logit(special.betaincinv(2, 7, 0.025))
    assert abs(table["lower"].iloc[0] - lower) / table["sd"].iloc[0] < model.posterior_.error < 1e-3
    tight = integrate(model.solution_.density, tolerance=1e-8)
    assert (
        abs(tight.marginals.quantile(0.025)[0] - lower) / table["sd"].iloc[0] < tight.error < 2e-6
    )
    # Monte Carlo answers, each allowed about four standard errors.
    averaged = model.predict_proba([[0], [1]], draws=model.posterior_.sample(2000, seed=1))
    assert_allclose(averaged[:, 1], [2 / 9, 5 / 8], atol=0.015)
    ends = model.predict_proba_interval([[0], [1]], 0.5)[:, 1]
    assert_allclose(special.betainc([[2], [5]], [[7], [3]], ends), [[0.25, 0.75]] * 2, atol=0.028)


def test_units_and_origin_change_no_probability(rng):
    X, y = rows(rng, 40, 2, 3)
    moved = X * [1e-8, 1e3] + [0, 1e9]
    assert_allclose(
        Logistic().fit(moved, y).predict_proba(moved), Logistic().fit(X, y).predict_proba(X), 1e-7
    )


def test_labels_holes_and_empty_classes(rng):
    X, y = rows(rng, 40, 1)
    frame = pd.DataFrame({"age": X[:, 0], "site": ["east", "west"] * 19 + ["west", "rare"]})
    frame.loc[3, "age"] = np.nan
    target = pd.Series(pd.Categorical.from_codes(y, ["no", "yes", "unsure"]))
    with pytest.raises(bt.InputError, match=r"'age' has 1 missing.*missing='drop'"):
        Logistic().fit(frame, target)
    model = Logistic(missing="drop").fit(frame, target)
    assert (model.n_dropped_, model.classes_.tolist()) == (1, ["no", "yes"])
    assert "'unsure' have no rows" in model.notes_[1]
    assert_allclose(model.coef_, Logistic().fit(frame.drop(3), target.drop(3)).coef_)
    assert model.diagnose(frame, target, None, 1).held_out.rows.tolist() == [
        0,
        1,
        2,
        *range(4, 40),
    ]


def test_a_restored_model_predicts_and_summarises_without_rows(rng):
    X, y = rows(rng, 60, 2, 3)
    model = Logistic().fit(X, y)
    with pytest.warns(bt.BayestwinWarning):
        brief = model.sample(X, y, draws=10, chains=2, seed=1)
    totals = brief["log_likelihood"]["y"].to_numpy().sum(axis=-1)
    assert_allclose(totals, -model.negative_log_likelihood(model.draws_))
    tree = model.sample(seed=1)
    restored = Logistic().restore(model.saved_state())
    assert X[7, 1].tobytes() in pickle.dumps(model)
    assert X[7, 1].tobytes() not in pickle.dumps(restored)
    assert_array_equal(restored.predict_proba(X), model.predict_proba(X))
    pd.testing.assert_frame_equal(restored.summary(), model.summary())
    assert_allclose(
        restored.predict_proba(X, draws=restored.draws_), model.predict_proba(X, draws=tree)
    )
    assert restored.summary().notna().all(axis=None)
    for needs_rows in (restored.sample, lambda: restored.negative_log_likelihood(np.zeros(9))):
        with pytest.raises(bt.InputError, match="holds no rows"):
            needs_rows()
    assert model.fit(X, y).draws_ is None


@pytest.mark.parametrize("case", ["separable", "iris"])
def test_the_twins_agree(case):
    X, y = {
        "separable": ([[100], [200], [500], [600]], list("aabb")),
        "iris": load_iris(return_X_y=True),
    }[case]
    result = bt.compare(Logistic(), X, y, seed=1)
    assert result.verdict == "pass", result


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (Logistic(), "aaa", "only one class"),
        (Logistic("flat"), "aab", "Normal record"),
        (Logistic(Normal(coef_sd=[1, 2])), "aab", "2 entries"),
    ],
)
def test_bad_input_is_refused(model, y, message):
    with pytest.raises(bt.InputError, match=message):
        model.fit([[1], [2], [3]], list(y))
