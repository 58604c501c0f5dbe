"""Quantiles of functions of a lattice's variables, against distributions that SciPy knows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayestwin.integration import integrate
from tests.integration.toys import Toy, worst_gap

LEVELS = np.array([[0.025], [0.5], [0.975]])


def integrated(log_density, size, function):
    return integrate(Toy(log_density, np.ones(size), function))


@pytest.mark.parametrize("size", [1, 2, 3, 4])
@pytest.mark.parametrize(("shape", "error"), [(1.5, 0.02), (10, 1e-3)])
def test_a_gamma_variate_and_a_sum_of_them(size, shape, error):
    posterior = integrated(
        lambda x: (shape * x - np.exp(x)).sum(axis=1),
        size,
        lambda x: np.column_stack([np.exp(x[:, -1]), np.exp(x).sum(axis=1)]),
    )
    found = posterior.marginals
    known, quantiles = stats.gamma([shape, size * shape]), found.quantile(LEVELS)
    assert_allclose(quantiles / known.std(), known.ppf(LEVELS) / known.std(), rtol=0, atol=error)
    assert_allclose(found.cdf(quantiles), LEVELS + np.zeros(2), rtol=1e-10)
    assert worst_gap(posterior, known) < posterior.error < 0.03


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_a_sum_of_squares_that_turns_at_the_mode(size):
    def squares(x):
        return (x**2).sum(axis=1, keepdims=True)

    posterior = integrated(lambda x: -squares(x)[:, 0] / 2, size, squares)
    found, known = posterior.marginals, stats.chi2(size)
    assert_allclose(found.quantile(LEVELS), known.ppf(LEVELS), rtol=0, atol=0.1 * known.std())
    assert worst_gap(posterior, known) < posterior.error < 0.03
