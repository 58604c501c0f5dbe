import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayestwin.closed_form.dirichlet import BetaPosterior, DirichletPosterior
from bayestwin.layout import Layout, Parameter

RAGGED = ([2.3, 0.6, 4.1], [3.7], [1.4, 5.2], [0.02, 0.03, 7.5, 1.9])


def layout(size):
    return Layout((Parameter("p", {"cell": tuple(map(str, range(size)))}),))


def dirichlet(*simplexes):
    concentration = np.concatenate(simplexes, dtype=float)
    sizes = np.array([len(simplex) for simplex in simplexes])
    return DirichletPosterior(layout=layout(sizes.sum()), concentration=concentration, sizes=sizes)


def test_density_is_scipys(rng):
    cells = [rng.dirichlet(np.full(len(simplex), 2.0)) for simplex in RAGGED]
    expected = sum(
        stats.dirichlet(a).logpdf(p) for a, p in zip(RAGGED, cells, strict=True) if len(a) > 1
    )
    assert_allclose(dirichlet(*RAGGED).logpdf(np.concatenate(cells)), expected, rtol=1e-12)


@pytest.mark.parametrize("point", [[0.5, 0.6], [-0.1, 1.1]])
def test_density_is_zero_off_the_simplex(point):
    assert dirichlet([2.3, 1.4]).logpdf(point) == -np.inf


def test_scores_of_numpys_draws_are_independent_normals(rng):
    simplexes = (*RAGGED[:3], [0.2, 0.3, 7.5, 1.9])
    points = np.hstack([rng.dirichlet(simplex, 20_000) for simplex in simplexes])
    posterior = dirichlet(*simplexes)
    scores = posterior.normal_scores(points)
    assert posterior.scored().tolist() == [0, 1, 4, 6, 7, 8]
    assert stats.kstest(scores, "norm").pvalue.min() > 1e-4
    assert_allclose(np.cov(scores.T), np.eye(6), atol=0.045)


def test_draws_follow_the_marginals_even_at_tiny_concentrations():
    posterior = dirichlet(*RAGGED)
    draws = posterior.sample((4, 5000), seed=1).reshape(-1, 10)
    assert np.isfinite(posterior.logpdf(draws)).all()
    for cell in (0, 1, 2, 4, 6, 7, 8):
        assert stats.kstest(posterior.marginals.cdf(draws)[:, cell], "uniform").pvalue > 1e-4


def test_mode_on_the_edge():
    counts = np.array([3, 1, 0])
    posterior = dirichlet(counts + 1)
    assert_allclose(posterior.mode(), [0.75, 0.25, 0])
    assert_allclose(posterior.marginals.mean(), np.array([4, 2, 1]) / 7)
    assert "'p[2]' is on the boundary" in posterior.notes[0]
    posterior = dirichlet(counts + 0.5)
    assert np.isnan(posterior.mode()).all()
    assert_allclose(posterior.marginals.mean(), np.array([7, 3, 1]) / 11)
    assert "no mode" in posterior.notes[0]


def test_a_flat_simplex_has_no_single_mode_and_a_lone_cell_is_certain():
    posterior = dirichlet([1, 1], [0.4], [2, 4])
    assert_allclose(posterior.mode(), [np.nan, np.nan, 1, 0.25, 0.75])
    assert ["not unique" in note for note in posterior.notes] == [True]


def test_beta_is_the_dirichlet_of_two_cells():
    a, b = np.array([2.3, 1.0, 0.5, 1.0, 4.0]), np.array([1.4, 3.0, 2.0, 1.0, 1.0])
    beta = BetaPosterior(layout=layout(5), successes=a, failures=b)
    pairs = dirichlet(*np.column_stack([a, b]))
    draws = beta.sample(50, seed=2)
    cells = np.stack([draws, 1 - draws], axis=-1).reshape(50, 10)
    assert_allclose(beta.logpdf(draws), pairs.logpdf(cells), rtol=1e-10)
    assert_allclose(beta.normal_scores(draws), pairs.normal_scores(cells), atol=1e-8)
    assert_allclose(beta.mode(), pairs.mode()[::2])
    assert len(beta.notes) == 3
