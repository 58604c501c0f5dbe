"""The terms of a user's log density, from which the twin reads the model's structure."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from tests.model_twin.test_as_written import graph_of

RNG = np.random.default_rng(0)
GROUP, X, COUNTS = np.arange(24) % 5, RNG.normal(size=24), RNG.integers(4, size=24)
CUTS, YES = np.array([-1, 0.2, 1.5]), COUNTS % 2

# Each likelihood as PyMC has it, and as SciPy does.
LIKELIHOODS = {
    "bernoulli": (
        lambda eta, _: pm.Bernoulli("y", logit_p=eta, observed=YES),
        lambda eta, _: stats.bernoulli.logpmf(YES, special.expit(eta)),
    ),
    "binomial": (
        lambda eta, _: pm.Binomial("y", 3, pm.math.invprobit(eta), observed=COUNTS),
        lambda eta, _: stats.binom.logpmf(COUNTS, 3, special.ndtr(eta)),
    ),
    "negative binomial": (
        lambda eta, sd: pm.NegativeBinomial("y", mu=pt.exp(eta), alpha=sd, observed=COUNTS),
        lambda eta, sd: stats.nbinom.logpmf(COUNTS, sd, sd / (sd + np.exp(eta))),
    ),
    "zero-inflated": (
        lambda eta, _: pm.ZeroInflatedPoisson("y", 0.7, pt.exp(eta), observed=COUNTS),
        lambda eta, _: np.log(0.3 * (COUNTS == 0) + 0.7 * stats.poisson.pmf(COUNTS, np.exp(eta))),
    ),
    "ordinal": (
        lambda eta, _: pm.OrderedLogistic("y", eta, CUTS, observed=COUNTS),
        lambda eta, _: np.log(
            special.expit(np.append(CUTS, np.inf)[COUNTS] - eta)
            - special.expit(np.append(-np.inf, CUTS)[COUNTS] - eta)
        ),
    ),
    "summed potential": (
        lambda eta, sd: pm.Potential("y", -(sd * pt.abs(eta - COUNTS).sum()) / 2),
        lambda eta, sd: -sd * abs(eta - COUNTS) / 2,
    ),
}


def grouped(likelihood):
    with pm.Model() as model:
        slope, sd = pm.Normal("slope"), pm.HalfNormal("sd", 2)
        likelihood(slope * X + sd * pm.Normal("z", shape=5)[GROUP], sd)
    return graph_of(model)


@pytest.mark.parametrize(("ours", "theirs"), LIKELIHOODS.values(), ids=list(LIKELIHOODS))
def test_each_row_prior_and_jacobian_is_a_term(ours, theirs, rng):
    def expected(vector):
        slope, sd, z = vector[0], np.exp(vector[1]), vector[2:]
        priors = stats.norm.logpdf(slope), stats.halfnorm.logpdf(sd, 0, 2), stats.norm.logpdf(z)
        return np.hstack([*priors, theirs(slope * X + sd * z[GROUP], sd), vector[1]])

    graph, vectors = grouped(ours), rng.normal(0, 0.7, (3, 7))
    terms = graph.log_terms(vectors)
    assert_allclose(terms, [expected(vector) for vector in vectors], rtol=1e-9)
    assert_allclose(graph.density(vectors)[0], terms.sum(axis=1))
    assert_allclose(graph.log_density(vectors, jacobian=False), terms[:, :-1].sum(axis=1))

    weights, steps = rng.random(terms.shape), 1e-6 * np.eye(7)
    slopes = (
        np.array([[expected(at + h) - expected(at - h) for h in steps] for at in vectors]) / 2e-6
    )
    found = graph.weighted_gradient(vectors, weights)
    assert_allclose(found, np.einsum("mt,mit->mi", weights, slopes), atol=1e-6)
    assert_allclose(graph.density(vectors)[1], slopes.sum(axis=2), atol=1e-6)

    vectors[0, 2 + 3] = np.nan  # it spoils its own prior, and its own group's rows
    spoilt = np.argwhere(graph.log_terms(vectors) == -np.inf)
    assert spoilt.tolist() == [[0, at] for at in (2 + 3, *(7 + np.flatnonzero(GROUP == 3)))]


def test_a_parameter_out_of_range_rules_out_only_its_own_rows():
    with pm.Model() as model:
        rates = pm.Flat("rates", shape=5, initval=np.ones(5))
        pm.Poisson("y", rates[GROUP], observed=COUNTS)
    graph, vectors = graph_of(model), np.array([[1.0, -1, 2, 3, 4]])
    assert (np.isinf(graph.log_terms(vectors)[0, 5:]) == (GROUP == 1)).all()
    assert graph.density(vectors)[0] == -np.inf


def test_a_step_of_a_random_walk_reads_two_states():
    with pm.Model() as model:
        pm.GaussianRandomWalk("level", init_dist=pm.Normal.dist(), shape=6)
    terms = graph_of(model).log_terms(np.vstack([np.zeros(6), np.eye(6)]))
    assert sorted(filter(None, (terms[1:] != terms[0]).sum(axis=0))) == [1, 2, 2, 2, 2, 2]


def test_a_check_of_parameters_leaves_a_variable_gaussian():
    with pm.Model() as model:
        pm.Normal("y", pm.ZeroSumNormal("effect", shape=5)[GROUP], pm.HalfNormal("sd"), observed=X)
    assert graph_of(model).nonlinear == {"sd"}


def test_products_name_what_scales_what():
    assert grouped(LIKELIHOODS["bernoulli"][0]).products in ([({"sd"}, {"z"})], [({"z"}, {"sd"})])
