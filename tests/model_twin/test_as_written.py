"""Models as people write them: each gets its right answer, or a refusal that names the cause."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pymc.model.transform.optimization import freeze_model
from pytensor.compile.ops import wrap_py
from scipy import integrate, stats

import bayestwin as bt
from bayestwin.closed_form.solution import DATA_DEPENDENT_EVIDENCE
from bayestwin.model_twin.compiling import compiled
from bayestwin.model_twin.progress import Progress

X, Y = np.array([1.0, 2.0, -0.5]), np.array([0.75, 2.5, 0.25])
CHAIN = np.eye(6, k=1) + np.eye(6, k=-1)
ORDERED = {"transform": pm.distributions.transforms.ordered, "initval": [0, 1]}


def graph_of(model):
    return compiled(model, Progress(shown=False))


def assert_is_the_line(twin, x=X):
    """Check the posterior of ``Y ~ Normal(slope * x, 1)`` with ``slope ~ Normal(0, 1)``."""
    precision, slope = 1 + x @ x, twin.marginal("slope")
    assert_allclose([slope.mean(), slope.sd()], [x @ Y / precision, precision**-0.5], rtol=1e-6)


def line(x, **options):
    with pm.Model() as model:
        fit = pm.Deterministic("fit", pm.Normal("slope", **options) * x)
        pm.Normal("y", fit, observed=Y)
    return model


# Evidence.


def flat_density(value):
    return pt.zeros_like(value)


@pytest.mark.parametrize(
    ("prior", "reason"),
    [
        (lambda: pm.CAR("x", np.zeros(6), CHAIN, alpha=0.5, tau=1), "density of 'x'"),
        (lambda: pm.CustomDist("x", logp=flat_density), "density of 'x'"),
        (lambda: pm.Potential("pull", -(pm.Normal("x") ** 2)), "potential 'pull'"),
        (lambda: pm.Normal("x", shape=2, **ORDERED), "transform of 'x'"),
        (lambda: pm.Flat("x"), "prior of 'x' is improper"),
    ],
)
def test_a_density_that_may_not_integrate_to_one_has_no_evidence(prior, reason):
    with pm.Model() as model:
        prior()
        pm.Normal("y", model["x"].sum(), observed=Y)
    twin = bt.twin(model)
    assert np.isnan(twin.log_evidence)
    assert np.isfinite(twin.log_integral)
    assert any(reason in note for note in twin.summary().attrs["notes"])


@pytest.mark.parametrize(
    "variable",
    [
        lambda: pm.Censored("x", pm.Normal.dist(), lower=-1, upper=1),
        lambda: pm.Mixture(
            "x", [0.5, 0.5], [pm.Normal.dist(), pm.CustomDist.dist(logp=flat_density)]
        ),
        lambda: pm.GaussianRandomWalk("x", init_dist=pm.Flat.dist(), shape=3),
        lambda: pm.LKJCholeskyCov("x", n=2, eta=2, sd_dist=pm.Normal.dist(1)),
        lambda: pm.Uniform("x", 0, 4, default_transform=pm.distributions.transforms.Interval(1, 3)),
        lambda: pm.Gamma("x", 4, 1, transform=pm.distributions.transforms.log),
        lambda: pm.Normal("y", pm.Normal("x"), observed=Y, total_size=30),
        lambda: pm.CustomDist("y", pm.Normal("x"), logp=lambda y, x: -abs(y - x), observed=Y),
    ],
)
def test_others_of_that_kind_are_found(variable):
    with pm.Model() as model:
        variable()
    assert len(graph_of(model).original.no_evidence) == 1


@pytest.mark.parametrize(
    "prior",
    [
        lambda: pm.Truncated("x", pm.Gamma.dist(2, 1), lower=0.5, upper=3),
        lambda: pm.Gamma("x", 3, 2, default_transform=pm.distributions.transforms.log_exp_m1),
        lambda: pm.CustomDist("x", 1.5, dist=lambda m, size: 2 * pm.Normal.dist(m, size=size)),
        lambda: pm.Dirichlet("x", [2, 3, 1.5]),
        lambda: pm.ZeroSumNormal("x", 1.3, shape=3),
        lambda: pm.LKJCorr("x", n=2, eta=2.5),
    ],
)
def test_a_prior_that_is_trusted_integrates_to_one(prior):
    with pm.Model() as model:
        prior()
    assert bt.twin(model).log_evidence == pytest.approx(0, abs=1e-3)


def test_bambis_automatic_priors_are_said_to_come_from_the_data():
    bambi = pytest.importorskip("bambi")
    table = pd.DataFrame({"x": X, "y": Y})
    own = {"x": bambi.Prior("Normal", mu=0, sigma=1), "sigma": 1.0}
    automatic, given = (
        bt.twin(bambi.Model("y ~ 0 + x", table, priors=priors)) for priors in ({"sigma": 1.0}, own)
    )
    assert DATA_DEPENDENT_EVIDENCE in automatic.summary().attrs["notes"]
    assert DATA_DEPENDENT_EVIDENCE not in given.summary().attrs["notes"]
    evidence = stats.multivariate_normal.logpdf(Y, cov=np.eye(3) + np.outer(X, X))
    assert given.log_evidence == pytest.approx(evidence)


# Random deterministics.


def test_normal_noise_adds_its_variance_to_a_deterministic():
    with pm.Model() as model:
        pm.Normal("y", mu := pm.Normal("mu"), observed=3.0)
        noise = pm.Normal.dist(0, 2)
        pm.Deterministic("new", mu + noise)
        pm.Deterministic("pair", pm.Normal.dist(mu, [1, 3]) - noise)
        pm.Deterministic("squared", mu + noise**2)
        pm.Deterministic("scaled", mu * noise)
    twin = bt.twin(model)
    table, labels = twin.summary(), ["new", "pair[0]", "pair[1]"]
    assert list(table.index) == ["mu", *labels]
    assert_allclose(table.loc[labels, ["map", "mean"]], 1.5)
    assert_allclose(table.loc[labels, "sd"], np.sqrt(0.5 + np.array([4, 1 + 4, 9 + 4])))
    draws = twin.sample(seed=1)["posterior"].to_dataset()
    assert bt.audit(draws, twin).verdict == "pass"
    assert bt.audit(draws[["mu"]], twin).verdict == "pass"
    assert bt.audit(draws.assign(new=draws["mu"]), twin).verdict == "fail"


def test_noise_whose_variance_is_free_is_a_students_t():
    with pm.Model() as model:
        sd = pt.sqrt(pm.InverseGamma("variance", 4, 3))
        pm.Normal("y", 0, sd, observed=Y)
        pm.Deterministic("new", pm.Normal.dist(0, sd))
    new, exact = bt.twin(model).marginal("new"), stats.t(11, scale=np.sqrt((6 + Y @ Y) / 11))
    assert_allclose([new.sd(), new.quantile(0.975)], [exact.std(), exact.ppf(0.975)], rtol=1e-4)


def test_a_random_deterministic_is_drawn_afresh_from_the_seed():
    with line(X) as model:
        count = pm.Deterministic("count", pm.Poisson.dist(pt.exp(model["slope"])))
        pm.Deterministic("twice", 2 * count)
    twin = bt.twin(model)
    draws, slope = twin.sample(seed=1)["posterior"], twin.marginal("slope")
    rate = stats.lognorm(slope.sd(), scale=np.exp(slope.mean()))
    sd = np.sqrt(rate.mean() + rate.var())
    assert draws["count"].mean() == pytest.approx(rate.mean(), abs=4 * sd / np.sqrt(4000))
    assert draws["count"].std() == pytest.approx(sd, rel=0.08)
    assert (draws["twice"] == 2 * draws["count"]).all()
    assert draws.equals(twin.sample(seed=1)["posterior"])
    assert "count" not in twin.summary().index
    assert "Only the draws hold 'count'" in twin.summary().attrs["notes"][0]


# Changes to the model.


def scanned(x):
    with pm.Model() as model:
        slope = pm.Normal("slope")
        fit = pytensor.scan(
            lambda at, slope: slope * pt.as_tensor(x)[at],
            sequences=np.arange(3),
            non_sequences=slope,
            return_updates=False,
        )
        pm.Normal("y", pm.Deterministic("fit", fit), observed=Y)
    return model


def custom(x):
    with pm.Model() as model:
        pm.Deterministic("fit", (slope := pm.Normal("slope")) * x)
        pm.CustomDist("y", slope, logp=lambda y, b: -((y - b * x) ** 2) / 2, observed=Y)
    return model


@pytest.mark.parametrize(
    "build", [line, lambda x: line(pytensor.shared(x, borrow=True)), custom, scanned]
)
def test_an_array_changed_in_place_reaches_the_next_twin_and_not_the_last(build):
    model = build(x := X.copy())
    before = bt.twin(model)
    x *= 10
    draws = before.sample(5, 1, seed=0)["posterior"]
    assert_allclose(draws["fit"][0], np.outer(draws["slope"], X))
    assert_is_the_line(before)
    assert_is_the_line(bt.twin(model), 10 * X)


def test_an_unchanged_model_is_compiled_once():
    model = line(X)
    assert graph_of(model) is graph_of(model)


# Other ways of writing a model.


def with_dims():
    with pm.Model(coords={"row": list("abc")}) as model:
        fit = pmd.Deterministic("fit", pmd.Normal("slope") * pmd.Data("x", X, dims=("row",)))
        pmd.Normal("y", fit, observed=pmd.as_xtensor(Y, dims=("row",)))
        pmd.Gamma("spare", 3, 2)
    return model


def in_single_precision():
    with pytensor.config.change_flags(floatX="float32"), line(X.astype("float32")) as model:
        pm.Gamma("spare", 3, 2)
    return model


@pytest.mark.parametrize(
    "build",
    [
        with_dims,
        in_single_precision,
        lambda: line(X, initval=pt.sqrt(pytensor.shared(2.0))),
        lambda: freeze_model(line(X)),
    ],
)
def test_other_ways_of_writing_a_model_give_the_same_twin(build):
    twin = bt.twin(build())
    assert_is_the_line(twin)
    evidence = stats.multivariate_normal.logpdf(Y, cov=np.eye(3) + np.outer(X, X))
    assert twin.log_evidence == pytest.approx(evidence, abs=1e-4)
    assert twin.summary().loc["slope", "map"] == pytest.approx(X @ Y / (1 + X @ X))
    assert bt.audit(twin.sample(seed=1), twin).verdict == "pass"


def test_a_frozen_model_is_audited():
    exact = stats.norm(X @ Y / (1 + X @ X), (1 + X @ X) ** -0.5)
    assert bt.audit_model(freeze_model(line(X)), {"slope": exact}).verdict == "pass"


def test_a_model_in_single_precision_is_sampled_as_written():
    assert bt.compare(in_single_precision(), seed=1).audit.verdict == "pass"


@pytest.mark.parametrize(
    ("mean", "cause"),
    [
        (lambda x: x + pm.Normal.dist(), "Random variables detected"),
        (lambda x: pt.stack([x, x])[pm.Data("group", [2, 0, 1])], "index 2 is out of bounds"),
        (lambda x: x * pm.Data("x", X[:2]), "shapes"),
    ],
)
def test_a_broken_model_is_refused_with_the_cause(mean, cause):
    with pm.Model() as model:
        pm.Normal("y", mean(pm.Normal("slope")), observed=Y)
    with pytest.raises(bt.InputError, match=cause):
        bt.twin(model)


def test_an_operation_without_a_gradient_is_refused_by_name():
    @wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
    def simulate(value):
        return np.asarray(2 * value)

    with pm.Model() as model:
        pm.Normal("y", simulate(pm.Normal("slope")), observed=Y)
    with pytest.raises(bt.InputError, match=r"needs a gradient.*simulate"):
        bt.twin(model)


@pytest.mark.parametrize("centre", [0.5, 2.5])
def test_an_angle_is_integrated_over_one_turn(centre):
    with pm.Model() as model:
        pm.VonMises("y", pm.VonMises("angle", centre, 0.7), 1.5, observed=centre + Y / 4)
    twin = bt.twin(model)

    def weighted(angle, power):
        rows = stats.vonmises.pdf(centre + Y / 4 - angle, 1.5).prod()
        return angle**power * rows * stats.vonmises.pdf(angle - centre, 0.7)

    mass, first = (integrate.quad(weighted, -np.pi, np.pi, args=power)[0] for power in (0, 1))
    assert twin.marginal("angle").mean() == pytest.approx(first / mass, abs=1e-3)
    assert twin.log_evidence == pytest.approx(np.log(mass), abs=1e-3)
    assert twin.model.rvs_to_transforms[twin.model["angle"]].name == "circular"


@pytest.mark.parametrize("origin", [0, 1])
@pytest.mark.parametrize("doses", [[1, 2.5, 3], np.float32([0.1, 0.2, 0.7]), [True, "b", 2]])
def test_a_twin_accepts_the_labels_of_its_own_draws(doses, origin):
    with az.rc_context({"data.index_origin": origin}):
        with pm.Model(coords={"dose": doses}) as model:
            mean = pm.Normal("effect", dims="dose") + pm.Normal("unlabelled", shape=3)
            pm.Normal("y", mean, observed=Y)
        twin = bt.twin(model)
        assert bt.audit(twin.sample(seed=1), twin).verdict == "pass"
