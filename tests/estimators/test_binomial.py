import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayestwin as bt
from bayestwin.priors import Beta

SUCCESSES, TRIALS = np.array([3, 0, 7, 2]), np.array([9, 4, 8, 11])
PRIOR = Beta(successes=2.6, failures=1.7)


def integral(function):
    """Integrate against prior times likelihood, knowing nothing of conjugacy."""

    def integrand(p):
        likelihood = stats.binom.pmf(SUCCESSES, TRIALS, p).prod()
        return function(p) * stats.beta.pdf(p, 2.6, 1.7) * likelihood

    return integrate.quad(integrand, 0, 1, epsabs=0, epsrel=1e-10)[0]


def test_evidence_moments_and_predictive_match_quadrature():
    model, evidence = (
        bt.BayesianBinomial(PRIOR).fit(SUCCESSES, trials=TRIALS),
        integral(np.ones_like),
    )
    mean = integral(lambda p: p) / evidence
    sd = np.sqrt(integral(lambda p: (p - mean) ** 2) / evidence)
    assert_allclose(model.log_evidence_, np.log(evidence))
    assert_allclose(model.summary().loc["proportion", ["mle", "mean", "sd"]], [12 / 32, mean, sd])
    new = [integral(lambda p, k=k: stats.binom.pmf(k, 6, p)) / evidence for k in (0, 4, 6)]
    assert_allclose(model.score_samples([0, 4, 6], trials=6), np.log(new))
    assert_allclose(model.score([0, 4, 6], trials=[6, 6, 6]), np.log(new).mean())


def test_cells_of_any_kind_give_the_posterior_of_their_totals():
    cells = np.arange(32) < 12
    grouped = bt.BayesianBinomial().fit(SUCCESSES, trials=TRIALS).summary()
    for X in (cells, cells.astype(int), pd.Series(cells, dtype="boolean")):
        assert_allclose(bt.BayesianBinomial().fit(X).summary(), grouped)


def test_intervals_match_scipy():
    model = bt.BayesianBinomial(PRIOR).fit(SUCCESSES, trials=TRIALS)
    sizes = np.array([1, 50, 7, 50])
    expected = stats.betabinom.ppf([0.1, 0.9], sizes[:, None], 14.6, 21.7)
    assert_allclose(model.predict_interval(0.8, trials=sizes), expected)
    assert_allclose(model.predict_interval(0.8, trials=50), expected[1])
    for k in (0, 3, 9):
        limits = bt.BayesianBinomial().fit([k], trials=9).intervals(0.9).iloc[0, -2:]
        assert_allclose(limits, stats.binomtest(k, 9).proportion_ci(0.9), atol=1e-9)


def test_trials_follow_their_rows_through_batches_dask_and_dropping():
    dd = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame({"won": [3, 0, np.nan, 7, 2], "of": [9, 4, np.nan, 8, 11]})
    whole = bt.BayesianBinomial().fit(SUCCESSES, trials=TRIALS)
    parted, streamed = dd.from_pandas(frame, 2), bt.BayesianBinomial(missing="drop")
    for part in (frame[:2], frame[2:]):
        streamed.partial_fit(part["won"], trials=part["of"])
    at_once = bt.BayesianBinomial(missing="drop").fit(parted["won"], trials=parted["of"])
    for model in (streamed, at_once):
        assert_allclose(model.log_evidence_, whole.log_evidence_)
        assert_allclose(
            model.score(frame["won"], trials=frame["of"]), whole.score(SUCCESSES, trials=TRIALS)
        )


def test_the_twins_agree_on_successes_of_trials():
    result = bt.compare(bt.BayesianBinomial(PRIOR), SUCCESSES, trials=TRIALS, seed=1)
    assert result.verdict == "pass", result.reasons


@pytest.mark.parametrize(
    ("trials", "message", "row"),
    [
        (None, "3 successes in 1 trials at position 0; give each row's number", 0),
        ([9, 4, 6, 11], "7 successes in 6 trials", 2),
        ([9, 4.5, 8, 11], "whole numbers", 1),
        ([9, 4, 8, np.nan], "positive and finite", 3),
        ([9, 4], "4 rows but trials has 2", None),
    ],
)
def test_impossible_rows_are_named(trials, message, row):
    with pytest.raises(bt.InputError, match=message) as caught:
        bt.BayesianBinomial().fit(SUCCESSES, trials=trials)
    assert caught.value.row == row


def test_a_misspelt_argument_is_refused():
    with pytest.raises(TypeError, match="no argument 'trails'; for each row it takes 'trials'"):
        bt.BayesianBinomial().fit([0, 1], trails=3)
