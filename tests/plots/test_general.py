import io
from dataclasses import replace

import numpy as np
import pytest
from matplotlib import pyplot, rcParams
from matplotlib.path import Path
from matplotlib.text import Text
from rich.cells import cell_len
from scipy import stats
from statsmodels.regression.linear_model import OLS

import bayestwin as bt
from bayestwin.plots._canvas import label
from bayestwin.plots._fonts import families_for
from bayestwin.plots._window import Window
from tests.families import FAMILIES, fitted
from tests.prepared import awkward, prepare, prepared, wide

BY_PARAMETER = [
    "intervals",
    "overview",
    "densities",
    "prior_posterior",
    "forest",
    "quantiles",
    "running_mean",
    "trace",
    "rank",
    "ess",
    "autocorrelation",
]


def artist(axes, name):
    (found,) = [each for each in axes.get_children() if each.get_label() == name]
    return found


def words(figure):
    return "\n".join(text.get_text() for text in figure.findobj(Text))


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_its_marks_and_its_prior(family):
    result = prepared(family)
    name, row = result.table.index[-1], result.table.iloc[-1]
    axes = result.plot(parameters=name).axes[0]
    assert artist(axes, "MAP").get_xdata()[0] == row["exact_map"]
    assert artist(bt.plots.prior_posterior(result, parameters=name).axes[0], "posterior")


def test_the_density_and_marks_are_the_exact_ones():
    prior = bt.priors.NormalInverseGamma(mean=2, mean_count=1, variance_shape=1, variance_scale=2)
    result = prepare(bt.BayesianGaussian(prior).fit([1.0, 2, 3]), [1.0, 2, 3])
    location, variance = bt.plots.densities(result).axes
    x, heights = artist(location, "exact density").get_data()
    np.testing.assert_allclose(heights, stats.t(5, 2, 0.3**0.5).pdf(x))
    marks = [artist(variance, name).get_xdata()[0] for name in ("MLE", "MAP", "mean")]
    assert marks == pytest.approx([2 / 3, 0.75, 2])
    bars = artist(location, "draws").get_data()
    shares = np.diff(stats.t(5, 2, 0.3**0.5).cdf(bars.edges))
    assert abs(np.cumsum(bars.values * np.diff(bars.edges) - shares)).max() < 0.04


@pytest.mark.parametrize("name", BY_PARAMETER)
def test_heavy_tails_draw_quietly_and_leave_nothing_behind(name):
    result = prepare(bt.BayesianGaussian("reference").fit([1.0, 4.0]), [1.0, 4.0], chains=1)
    settings, kept = dict(rcParams), pyplot.get_fignums()
    figure = getattr(bt.plots, name)(result)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert pyplot.get_fignums() == kept
    assert dict(rcParams) == settings


def test_heavy_tails_do_not_squash_the_bulk():
    result = prepare(bt.BayesianGaussian("reference").fit([1.0, 4.0]), [1.0, 4.0])
    location, variance = bt.plots.densities(result).axes
    assert np.ptp(location.get_xlim()) < 15 * 3  # the Cauchy's quartiles are 3 apart
    assert variance.get_xscale() == "log"


def test_intervals_are_in_their_own_units_and_none_is_crushed(rng):
    X = rng.normal(size=(50, 3)) * [1, 1e4, 2]
    y = X @ [1, 1e-4, -1] + rng.normal(size=50)
    result = prepare(bt.BayesianLinearRegression("reference").fit(X, y), X, y)
    like, small = bt.plots.intervals(result, parameters="coef").axes
    assert [tick.get_text() for tick in like.get_yticklabels()] == ["coef[x0]", "coef[x2]"]
    classical = OLS(y, np.column_stack([X, np.ones(50)])).fit().conf_int()
    np.testing.assert_allclose(small.collections[0].get_segments()[0][:, 0], classical[1])


def test_a_far_lesser_mode_stays_in_view(rng):
    window = Window.around(rng.normal(size=4000) + 60 * (rng.random(4000) < 0.08))
    assert window.low < -2
    assert window.high > 61


@pytest.mark.parametrize("name", [name for name in BY_PARAMETER if name != "quantiles"])
def test_a_model_without_marginals_still_has_plots(name):
    _, X, y = fitted("regression")
    result = prepare(bt.BayesianLasso().fit(X, y), X, y)
    assert "coef[x1]" in words(getattr(bt.plots, name)(result, parameters="coef[x1]"))


def test_stuck_and_broken_draws_are_said_to_be_so():
    def spoil(points):
        points[..., 0], points[0, 3, 1] = 2.5, np.nan

    result = prepare(*fitted("gaussian"), spoil=spoil)
    text = words(result.plot())
    assert "every draw is 2.5" in text
    assert "not finite" in text
    assert "Verdict: inconclusive" in result.to_html()


def test_of_200_parameters_the_worst_and_most_important_come_first():
    figure = bt.plots.trace(wide())
    titles = [axes.get_title("left") for axes in figure.axes]
    assert titles[0] == "coef[x150]"
    assert {"coef[x77]", "noise_variance"} < set(titles)
    assert "6 of 200 parameters" in words(figure)


def test_wrong_draws_leave_the_bands():
    def outside(result, name):
        axes = bt.plots.quantiles(result, parameters=name).axes[0]
        (band,) = artist(axes, "99% band for right draws").get_paths()
        return (
            1 - band.contains_points(artist(axes, "sampled less exact").get_xydata()[1:-1]).mean()
        )

    assert outside(wide(), "coef[x150]") > 0.9
    assert outside(wide(), "coef[x77]") < 0.25
    gaps = bt.plots.forest(wide(), parameters="coef[x150]").axes[1]
    assert gaps.containers[0][0].get_xdata()[0] == pytest.approx(0.5, abs=0.1)


def test_a_chain_apart_shows_in_its_ranks():
    def spoil(points):
        points[2, :, 0] += points[..., 0].std()

    axes = bt.plots.rank(prepare(*fitted("gaussian"), spoil=spoil)).axes[0]
    reach = artist(axes, "range of mixed chains").get_paths()[0].vertices[:, 1].max()
    assert artist(axes, "chain 2").get_ydata().min() < -reach


@pytest.mark.parametrize(("family", "pair"), [("regression", [0, 3]), ("gaussian", [1, 0])])
def test_contours_hold_their_share_and_divergences_are_marked(family, pair):
    result = prepare(*fitted(family), draws=2000, diverged=7)
    figure = bt.plots.pairs(result, parameters=list(result.table.index[pair]))
    points = result.estimator.posterior_.layout.flatten(result.draws["posterior"].to_dataset())
    outlines = [Path(path.vertices) for path in figure.axes[0].collections[0].get_paths()]
    shares = [each.contains_points(points[..., pair].reshape(-1, 2)).mean() for each in outlines]
    assert shares == pytest.approx([0.9, 0.5], abs=0.025)
    assert len(figure.axes[0].lines[1].get_xdata()) == 7


def test_energy_needs_a_sampler_that_records_it():
    result = prepared("gaussian")
    bars = bt.plots.energy(result).axes[1].patches
    assert [bar.get_width() for bar in bars] == pytest.approx([2] * 4, abs=0.3)  # if independent
    with pytest.raises(bt.InputError, match="only NUTS"):
        bt.plots.energy(replace(result, draws=result.draws.drop_nodes("sample_stats")))


def test_dollars_and_chinese_stay_text():
    if families_for(frozenset("密度是"))[1]:
        pytest.skip("no CJK font is installed")
    figure = bt.plots.forest(awkward())
    figure.savefig(drawn := io.BytesIO(), format="svg")
    assert b"LastResort" not in drawn.getvalue()
    assert r"\$_{cost\$" in words(figure)


def test_a_missing_font_is_one_warning_that_says_what_to_install():
    X, y = {"\U0010fffd": [1.0, 2, 4, 3]}, [1.0, 3, 4, 4]
    with pytest.warns(bt.BayestwinWarning, match="Noto Sans CJK") as caught:
        bt.plots.fit(bt.BayesianLinearRegression().fit(X, y), X, y)._repr_png_()
    assert len(caught) == 1


@pytest.mark.parametrize("text", ["start " + "word " * 40 + "end", "始" + "长" * 90 + "终"])
def test_a_long_label_keeps_both_ends(text):
    lines = label(text, 30).splitlines()
    assert (len(lines), lines[0][0], lines[1][-1]) == (2, text[0], text[-1])
    assert max(map(cell_len, lines)) <= 30


def test_bad_arguments_name_the_remedy():
    with pytest.raises(bt.InputError, match="did you mean 'variance'"):
        prepared("gaussian").plot(parameters="varience")
    with pytest.raises(bt.InputError, match="result of compare"):
        bt.plots.trace(prepared("gaussian").draws)


@pytest.mark.parametrize("plot", [bt.plots.overview, bt.plots.energy, bt.plots.predictive])
def test_plots_of_a_comparison_refuse_an_estimator(plot):
    with pytest.raises(bt.InputError, match="takes the result of compare"):
        plot(prepared("gaussian").estimator)
