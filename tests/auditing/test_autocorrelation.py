import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy import special, stats

from bayestwin.auditing import convergence_problems
from bayestwin.auditing.autocorrelation import autocorrelation_times, rank_scores
from bayestwin.auditing.convergence import diagnose
from tests.auditing.toys import autoregressive


@pytest.mark.parametrize("correlation", [-0.7, -0.3, 0.0, 0.5, 0.9])
@pytest.mark.parametrize("length", [501, 1000])
def test_ess_and_r_hat_are_those_of_arviz(rng, correlation, length):
    points = np.exp(autoregressive(rng, (4, length, 5), correlation))
    ours = diagnose(points, list("abcde"))
    axes = {"chain_axis": 0, "draw_axis": 1}
    assert_allclose(ours.ess, array_stats.ess(points, **axes), rtol=0.01)
    assert_allclose(ours.r_hat, array_stats.rhat(points, **axes), atol=2e-4)


@pytest.mark.parametrize("correlation", [-0.3, 0.0, 0.8])
def test_times_centre_on_the_truth_and_scatter_no_more_than_their_dof_say(rng, correlation):
    series = np.moveaxis(autoregressive(rng, (4, 1000, 200), correlation), -1, 0)
    time, dof = autocorrelation_times(series)
    ratio = time * (1 - correlation) / (1 + correlation)
    assert ratio.mean() == pytest.approx(1, abs=0.06)
    assert ratio.var() < 2 / np.median(dof)


def test_ties_share_a_rank(rng):
    series = rng.integers(0, 5, (2, 3, 20)).astype(float)
    ranks = stats.rankdata(series.reshape(2, -1), axis=1).reshape(series.shape)
    assert_allclose(rank_scores(series), special.ndtri((ranks - 3 / 8) / (60 + 1 / 4)))


def test_converged_chains_have_no_problems_even_where_chance_lifts_r_hat(rng):
    points = autoregressive(rng, (4, 1000, 300), 0.6)
    result = diagnose(points, list(map(str, range(300))))
    assert result.r_hat.max() > 1.01
    assert result.problems == []


def test_a_constant_component_is_no_problem_unless_all_are(rng):
    points = np.dstack([rng.normal(size=(4, 500)), np.ones((4, 500))])
    assert convergence_problems(points, ["a", "b"]) == []
    assert "never moved" in convergence_problems(points[..., 1:], ["b"])[0]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda x: x + np.array([0, 0, 0, 0.6])[:, None], "not converged"),
        (lambda x: x * np.array([1, 1, 1, 2])[:, None], "not converged"),
        (lambda x: x + np.linspace(0, 1.5, 1000), "not converged"),
        (lambda x: np.repeat(x[:, ::20], 20, axis=1), "Too few effective"),
        (lambda x: np.where(x > 3, np.nan, x), "NaN"),
    ],
    ids=["apart", "wider", "drifting", "sticky", "nan"],
)
def test_problems_name_the_component(rng, spoil, words):
    points = rng.normal(size=(4, 1000, 2))
    points[..., 1] = spoil(points[..., 1])
    problems = " ".join(convergence_problems(points, ["good", "bad"]))
    assert words in problems
    assert "'bad'" in problems
    assert "'good'" not in problems
