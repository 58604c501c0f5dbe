"""The five rules that hold for every model, over every family."""

import gc
import inspect
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import bayestwin as bt
from bayestwin.extend import checks
from bayestwin.extend.checks import assert_same_fit
from bayestwin.posterior import Posterior
from tests.families import FAMILIES, fitted

N = 24
MERGEABLE = [name for name, family in FAMILIES.items() if hasattr(family.estimator(), "merge")]
DEFAULT = [name for name, family in FAMILIES.items() if family.continuous]
EXACT = [name for name in FAMILIES if isinstance(fitted(name)[0].posterior_, Posterior)]

seeds = st.integers(0, 2**16)
few = settings(max_examples=max(settings().max_examples // 5, 5))


def some(values, rows):
    if values is None:
        return None
    return values.iloc[rows] if hasattr(values, "iloc") else values[rows]


def case(name, n=N, seed=0):
    family = FAMILIES[name]
    X, y = family.rows(np.random.default_rng(seed), n)
    return checks.Case(family.estimator(), X, y, continuous=family.continuous, seed=seed)


# Rule 1: rows are a multiset.


@pytest.mark.parametrize("name", MERGEABLE)
@few
@given(seeds)
def test_any_order_split_or_merge_gives_one_posterior(name, seed):
    checks.check_batches(case(name, seed=seed))


@pytest.mark.parametrize("name", MERGEABLE)
def test_rows_may_come_one_at_a_time(name):
    whole, X, y = fitted(name, 12)
    streamed = FAMILIES[name].estimator()
    for row in range(12):
        streamed.partial_fit(some(X, [row]), some(y, [row]))
    assert_same_fit(streamed, whole)


@pytest.mark.parametrize("name", FAMILIES)
@few
@given(seeds)
def test_a_weight_is_a_number_of_copies(name, seed):
    checks.check_weights(case(name, seed=seed))


@pytest.mark.parametrize("name", MERGEABLE)
@few
@given(st.integers(0, 29))
def test_a_failed_batch_leaves_the_model_as_it_was(name, row):
    model, X, y = fitted(name)
    spoilt = np.where(np.arange(len(X)) == row, np.inf, 0)
    if hasattr(X, "columns"):
        column = X.select_dtypes(float).columns[0]
        broken = X.assign(**{column: X[column].fillna(1) + spoilt})
    else:
        broken = (X.T + spoilt).T
    for batch, weights in ((broken, None), (X, np.where(spoilt > 0, -1, 1))):
        with pytest.raises(bt.InputError):
            model.partial_fit(batch, y, sample_weight=weights)
    assert_same_fit(model, fitted(name)[0])


@pytest.mark.parametrize("name", FAMILIES)
def test_no_rows_is_an_error(name):
    _, X, y = fitted(name)
    with pytest.raises(bt.InputError, match="no rows"):
        FAMILIES[name].estimator().fit(some(X, []), some(y, []))
    checks.check_refusals(case(name))


# Rule 2: units and origin.


@pytest.mark.parametrize("name", DEFAULT)
@few
@given(seeds, st.integers(-12, 12), st.floats(-1e5, 1e5))
def test_units_and_origin_change_nothing_else(name, seed, exponent, origin):
    checks.check_units(case(name, seed=seed), 1.7 * 10.0**exponent, origin)


# Rule 3: the default prior is proper, and weak however strong the signal.


@pytest.mark.parametrize("name", DEFAULT)
@few
@given(seeds, st.floats(0, 6))
@example(0, 0)
@example(0, 3)
@example(0, 6)
def test_the_default_prior_leaves_the_estimates_to_the_data(name, seed, exponent):
    _, X, y = fitted(name, 400, seed)
    signal = 10.0**exponent
    columns = FAMILIES[name].continuous
    first = (columns[0] if hasattr(X, "columns") else (..., columns[0])) if X.ndim > 1 else ...
    if y is None:
        X = X + signal
    elif y.dtype.kind == "f":
        y = y + signal * np.asarray(X[first])
    elif name in MERGEABLE:  # separable classes would leave logistic regression without an MLE
        X[first] = X[first] + signal * pd.factorize(y)[0]
    model = FAMILIES[name].estimator().fit(X, y)
    table = model.summary()
    assert (abs(table["map"] - table["mle"]) < 0.5 * model.posterior_.spread()).all()


@pytest.mark.parametrize("name", [name for name in DEFAULT if name in MERGEABLE])
@few
@given(seeds, st.lists(st.integers(0, N - 1), min_size=1, max_size=6))
@example(0, [0])
@example(0, [0, 0, 0])
@example(0, [0, 1])
def test_the_default_prior_is_proper_on_any_rows(name, seed, rows):
    _, X, y = fitted(name, seed=seed)
    posterior = FAMILIES[name].estimator().fit(some(X, rows), some(y, rows)).posterior_
    assert np.isfinite(posterior.logpdf(posterior.probes(5, seed=1))).all()


# Rule 4: the MAP is the joint mode in the parameters as named.


@pytest.mark.parametrize("name", FAMILIES)
@few
@given(seeds)
def test_no_step_from_the_map_gains_density(name, seed):
    posterior = fitted(name, seed=seed)[0].posterior_
    assert np.isfinite(posterior.mode()).all() or not posterior.mode_is_joint
    checks.check_mode(case(name, 30, seed))


# Rule 5, and the twins' agreement.


@pytest.mark.parametrize("name", FAMILIES)
def test_the_twins_agree_and_a_seed_repeats(name):
    checks.check_twins(case(name, 30))


@pytest.mark.parametrize("name", ["gaussian", "regression"])
def test_any_seed_repeats_its_draws_and_no_other_seeds(name):
    model = fitted(name)[0]
    model.sample(seed=1)  # loading PyMC raises the recursion limit, which Hypothesis forbids

    @few
    @given(st.integers(0, 2**63 - 2))
    def check(seed):
        first, again, other = (model.sample(seed=at)["posterior"] for at in (seed, seed, seed + 1))
        assert first.equals(again)
        assert not first.equals(other)
        assert (model.posterior_.sample(3, seed) == model.posterior_.sample(3, seed)).all()

    check()


# The posterior protocol.


@pytest.mark.parametrize("name", EXACT)
def test_marginals_and_scores_describe_the_exact_draws(name):
    checks.check_marginals(case(name, 30))


def test_an_exact_fit_imports_nothing_of_the_other_twin():
    script = (
        "import sys\n"
        "from tests.families import FAMILIES, fitted\n"
        "for name in FAMILIES: fitted(name)[0].summary()\n"
        "print(sorted({'pymc', 'pytensor', 'arviz', 'xarray', 'matplotlib'} & set(sys.modules)))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, check=True, text=True
    )
    assert done.stdout.strip() == "[]"


@pytest.mark.parametrize("name", FAMILIES)
def test_a_bound_method_can_be_sent_to_a_worker(name):
    model = FAMILIES[name].estimator()
    for member, function in inspect.getmembers(type(model), inspect.isfunction):
        if not member.startswith(("_", "set_")):
            assert pickle.loads(pickle.dumps(getattr(model, member))).__func__ is function


@pytest.mark.parametrize("name", FAMILIES)
def test_new_rows_are_freed_without_the_garbage_collector(name):
    """Or else a stream's batches pile up, since arrays hardly count towards a collection."""
    model, X, y = fitted(name)
    supervised = ("predict", "predict_proba", "predict_interval")
    for method in ("score_samples",) if y is None else supervised:
        if hasattr(model, method):
            getattr(model, method)(X)  # whatever is imported or cached at first may be in cycles
            batch = X.copy()
            alive = weakref.ref(batch)
            gc.disable()
            try:
                getattr(model, method)(batch)
                del batch
                assert alive() is None, method
            finally:
                gc.enable()
