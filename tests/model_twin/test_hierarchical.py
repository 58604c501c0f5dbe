"""Hierarchical models of counts and yes/no outcomes, against grids, collapsed forms and NUTS."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayestwin as bt
from tests.model_twin import mixed, simulated
from tests.model_twin.small import EIGHT, ENDS, KINDS, Groups, true_error


@pytest.fixture(scope="module")
def eight():
    return bt.twin(EIGHT.model(centred=False))


def figures(marginal):
    return np.array([marginal.mean(), marginal.sd(), *marginal.quantile(ENDS)])


def test_the_right_tail_of_a_group_sd_is_within_the_stated_error(eight):
    truth = EIGHT.truth()
    assert truth[0]["s"][[1, 3]] == pytest.approx([0.2362, 0.896], abs=5e-4)
    assert true_error(eight, truth) < eight.error <= 0.03
    assert eight.method == "importance sampling"


@pytest.mark.parametrize("seed", range(12))
def test_no_small_model_errs_by_twice_what_it_states(seed):
    groups = Groups.simulate(KINDS[seed % len(KINDS)], np.random.default_rng(seed))
    twin = bt.twin(groups.model(centred=seed >= len(KINDS)), seed=seed)
    assert true_error(twin, groups.truth(step=0.04)) < 2 * twin.error <= 0.06


def test_a_tolerance_buys_digits_and_a_seed_repeats(eight):
    model = EIGHT.model(centred=True)
    rough, fine = (bt.twin(model, tolerance=each, seed=1) for each in (0.1, 0.01))
    assert true_error(fine, EIGHT.truth()) < fine.error <= 0.01 < rough.error <= 0.1
    assert rough.summary().equals(bt.twin(model, tolerance=0.1, seed=1).summary())
    assert not rough.summary().equals(bt.twin(model, tolerance=0.1, seed=2).summary())


@pytest.mark.parametrize("tolerance", [0, -1, 2, "fine"])
def test_a_bad_tolerance_is_refused(tolerance):
    with pytest.raises(bt.InputError, match="tolerance"):
        bt.twin(EIGHT.model(centred=True), tolerance=tolerance)


def test_a_tolerance_out_of_reach_is_refused_from_the_pilot():
    with pytest.raises(bt.InputError, match="of 2,048 draws"):
        bt.twin(EIGHT.model(centred=True), tolerance=1e-5)


def test_draws_are_independent_and_follow_the_grid(eight):
    posterior, (truth, _) = eight.sample(5000, seed=1)["posterior"], EIGHT.truth()
    columns = {"s": posterior["s"], "a": posterior["a"], "eta[3]": posterior["eta"][..., 3]}
    for label, values in columns.items():
        values, (mean, sd, lower, upper) = np.ravel(values), truth[label]
        assert len(np.unique(values)) == len(values)
        assert abs(values.mean() - mean) < 4 * sd / len(values) ** 0.5
        for count in ((values < lower).sum(), (values > upper).sum()):
            assert stats.binomtest(count, len(values), 0.025).pvalue > 1e-4
        assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 4 / len(values) ** 0.5


@pytest.mark.parametrize("build", [simulated.batting, simulated.pumps])
def test_groups_whose_priors_are_not_normal_match_their_collapsed_forms(build):
    twin, collapsed = bt.twin(build()), bt.twin(build(collapsed=True))
    assert collapsed.method == "quadrature"
    assert twin.log_evidence == pytest.approx(collapsed.log_evidence, abs=twin.error)
    for label in collapsed.summary().index:
        known = figures(collapsed.marginal(label))
        assert abs(figures(twin.marginal(label)) - known).max() < twin.error * known[1]


def test_heavy_tailed_effects_do_not_depend_on_centring():
    one, other = (bt.twin(simulated.heavy_tailed_effects(centred)) for centred in (False, True))
    for label in ("a", "s", "eta[0]"):
        first, second = figures(one.marginal(label)), figures(other.marginal(label))
        assert abs(first - second).max() < (one.error + other.error) * first[1]


def test_leaves_of_two_coordinates_match_the_algebra_of_their_gaussian_form():
    rng, group = np.random.default_rng(0), np.arange(48) // 4
    x = rng.normal(size=48)
    y = rng.normal(rng.normal(size=12)[group] + rng.normal(0, 0.5, 12)[group] * x)

    def twin(noise):
        with pm.Model() as model:
            lines = pm.HalfNormal("sd", shape=2) * pm.Normal("z", shape=(12, 2))
            noise(
                "y", mu=pm.Normal("a") + lines[group, 0] + lines[group, 1] * x, sigma=1, observed=y
            )
        return bt.twin(model)

    exact, summed = (
        twin(pm.Normal),
        twin(lambda *args, **kwargs: pm.StudentT(*args, nu=1e7, **kwargs)),
    )
    assert (exact.method, summed.gaussian) == ("quadrature", [])
    known, found = (each.summary().drop(columns="map") for each in (exact, summed))
    assert (found - known).abs().div(known["sd"], axis=0).max(
        axis=None
    ) < summed.error + exact.error
    assert summed.log_evidence == pytest.approx(exact.log_evidence, abs=summed.error)


def test_a_bounded_sd_over_an_effect_for_each_year():
    counts = np.array([2, 5, 3, 9, 1, 4, 0, 6, 3, 2, 7, 4])
    with pm.Model() as model:
        eta = pm.Uniform("s", 0, 3) * pm.Normal("z", shape=12)
        pm.Poisson("y", 3 * pm.math.exp(eta), observed=counts)
    twin, s, (z, weights) = bt.twin(model), np.linspace(0, 3, 601), special.roots_hermitenorm(200)
    chances = stats.poisson.pmf(counts[:, None, None], 3 * np.exp(np.outer(s, z)))
    density = (chances @ weights).prod(axis=0)
    mean, found = np.trapezoid(density * s) / np.trapezoid(density), twin.marginal("s")
    assert abs(found.mean() - mean) < twin.error * found.sd()


@pytest.mark.parametrize("items", [4, 12])
def test_mirrored_modes_are_refused(items):
    rng = np.random.default_rng(0)
    right = rng.random((80, items)) < special.expit(2 * rng.normal(size=(80, 1)))
    with pm.Model() as model:
        eta = pm.Normal("loading", 0.2, 2, shape=items) * pm.Normal("ability", shape=80)[:, None]
        pm.Bernoulli("y", logit_p=eta, observed=right)
    with pytest.raises(bt.InputError, match=r"several modes.*'loading"):
        bt.twin(model)


@pytest.mark.parametrize(
    ("name", "build"), [("cbpp", mixed.in_bambi), ("seeds", mixed.in_pymc), ("wine", mixed.in_pymc)]
)
@pytest.mark.parametrize("centred", [False, True])
def test_real_studies_match_long_runs_of_nuts(data, name, build, centred):
    built = build(data, name, centred)
    model, labels = built if isinstance(built, tuple) else (built, None)
    twin = bt.twin(model)
    gaps = mixed.gaps(twin, mixed.answer(data, name), labels)
    assert len(gaps) >= 8
    assert (gaps[["mean", "sd"]].max(axis=1) < twin.error + 3 * gaps["mcse"]).all()


def test_a_covariance_without_data_has_its_prior():
    with pm.Model() as model:
        pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
    twin, unit = bt.twin(model), stats.beta(2, 2, -1, 2)
    for label, known in {"root_stds[1]": stats.expon(), "root_corr[0, 1]": unit}.items():
        expected = [known.mean(), known.std(), *known.ppf(ENDS)]
        assert abs(figures(twin.marginal(label)) - expected).max() < twin.error * known.std()


def test_a_mode_on_the_boundary():
    with pm.Model() as model:
        pm.Binomial("y", 1000, pm.Beta("p", 1, 1), observed=0)
    assert bt.twin(model).summary().loc["p", "map"] == 0


def test_a_density_with_steps_is_refused_for_what_was_found():
    years = np.arange(111)
    counts = np.random.default_rng(0).poisson(np.where(years < 40, 3, 1))
    with pm.Model() as model:
        early, late = pm.Exponential("early", 1), pm.Exponential("late", 1)
        pm.Poisson(
            "y", pm.math.switch(pm.Uniform("s", 0, 110) >= years, early, late), observed=counts
        )
    # On a flat step, rounding decides whether a climb ends or wanders, and so which is said.
    with pytest.raises(bt.InputError, match=r"'s'.*or steps|has steps.*'s'"):
        bt.twin(model)


def test_groups_that_share_nothing_have_their_conjugate_posteriors():
    successes = np.arange(20) % 9
    with pm.Model() as model:
        pm.Binomial("y", 8, pm.Beta("p", 2, 2, shape=20), observed=successes)
    twin, known = bt.twin(model), stats.beta(2 + successes, 10 - successes)
    expected = np.transpose([known.mean(), known.std(), *known.interval(0.95)])
    gaps = abs(twin.summary().drop(columns="map") - expected).div(known.std(), axis=0)
    assert gaps.max(axis=None) < twin.error <= 0.03


def test_a_deterministic_that_hides_what_it_reads_is_left_to_the_draws():
    with EIGHT.model(centred=True) as model:
        pm.Deterministic("shortfall", pm.math.maximum(-1.5 - model["eta"], 0))
        pm.Deterministic("least", model["eta"].min())
        pm.Deterministic("rate", pm.math.sigmoid(model["eta"]))
    table = bt.twin(model).summary()
    assert {label.partition("[")[0] for label in table.index} == {"a", "s", "eta", "rate"}
    assert any("'shortfall', 'least'" in note for note in table.attrs["notes"])


def test_a_mirrored_mode_is_found_beside_a_small_noise_scale():
    rng = np.random.default_rng(0)
    y = rng.normal(rng.normal(size=(60, 1)) * [1, 0.8, 1.2], 0.2)
    with pm.Model() as model:
        line = pm.Normal("loading", 0.5, 2, shape=3) * pm.Normal("score", shape=60)[:, None]
        pm.StudentT("y", 5, line, sigma=pm.HalfNormal("sigma", 1), observed=y)
    with pytest.raises(bt.InputError, match=r"several modes.*'loading"):
        bt.twin(model)
