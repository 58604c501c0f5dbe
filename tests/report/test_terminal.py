import re
import subprocess
import sys

import numpy as np
import pytest
from rich.cells import cell_len
from rich.console import Console
from scipy import stats

import bayestwin as bt
from bayestwin.report import summary_text
from tests.prepared import AWKWARD_NAMES, awkward, prepare, prepared, wide


def numbers(text, label):
    """Return the numbers on each line that starts with the label."""
    rows = [line.split()[1:] for line in text.splitlines() if line.startswith(f"{label} ")]
    return [[float(cell.replace(",", "")) for cell in row] for row in rows]


def test_the_gap_is_split_into_skew_and_monte_carlo_error():
    prior = bt.priors.NormalInverseGamma(mean=2, mean_count=1, variance_shape=1, variance_scale=2)
    result = prepare(bt.BayesianGaussian(prior).fit([1.0, 2, 3]), [1.0, 2, 3])
    found, estimates, (gap, skew, error, *_), ends = numbers(str(result), "variance")
    assert found == pytest.approx([2, 8**0.5, *ends[:2]], abs=0.006)
    assert ends[:2] == pytest.approx(stats.invgamma(2.5, scale=3).interval(0.95), abs=0.005)
    assert ends[2:] == pytest.approx(
        np.quantile(result.draws["posterior"]["variance"], [0.025, 0.975]), abs=0.005
    )
    assert estimates[:4] == [0.67, 0.75, 0.75, 2.0]
    assert skew == 1.25
    assert error == pytest.approx(
        result.draws["posterior"]["variance"].values.mean() - 2, abs=0.005
    )
    assert gap == pytest.approx(skew + error, abs=0.011)


def test_the_verdict_reasons_and_notes_are_printed():
    result = prepared("regression")
    text = " ".join(repr(result).split())
    assert "Verdict: pass" in text
    assert "not that the model suits the data" in text
    for sentence in [*result.notes, *result.audit.checks[-1].reasons]:
        assert sentence in text


def test_a_long_table_shows_the_worst_and_most_important_rows():
    findings, text = str(wide()).split("The twins side by side")
    assert "coef[x77]" in findings
    labels = re.findall(r"^(coef\S+|intercept|noise_variance) ", text, re.MULTILINE)
    assert labels[0] == "coef[x150]"
    assert {"coef[x77]", "intercept", "noise_variance"} <= set(labels[:13])
    assert len(set(labels)) == 20
    assert "20 of 200 parameters" in text
    assert "Verdict: fail" in findings


def test_names_stay_text_and_lines_fit():
    text = str(awkward())
    assert all(name in text for name in AWKWARD_NAMES)
    assert max(map(cell_len, text.splitlines())) <= 100


@pytest.mark.parametrize("width", [50, 80])
def test_a_narrow_terminal_loses_no_digit(width):
    rows = 1e9 + np.random.default_rng(1).normal(size=4)
    result = prepare(bt.BayesianGaussian().fit(rows), rows)
    console = Console(width=width, color_system=None)
    with console.capture() as captured:
        console.print(result)
    assert max(map(len, captured.get().splitlines())) <= width
    shown, whole = (np.hstack(numbers(text, "location")) for text in (captured.get(), str(result)))
    assert shown.tolist() == whole.tolist()
    assert shown[0] == pytest.approx(rows.mean(), abs=0.01)


def test_a_summary_is_cut_and_says_so():
    summary = wide().estimator.summary()
    text = summary_text(summary, max_rows=3)
    assert "3 of 200 parameters" in text
    assert numbers(text, "coef[x77]")[0][2] == pytest.approx(summary["mean"]["coef[x77]"], abs=1e-3)
    assert summary_text(summary, max_rows=None).count("coef[") == 198


def test_printing_a_summary_imports_nothing_heavy():
    code = (
        "import sys, bayestwin as bt; from bayestwin.report import summary_text;"
        "summary_text(bt.BayesianGaussian().fit([1.0, 2, 4]).summary());"
        "print(*{'matplotlib', 'pymc', 'xarray', 'arviz_stats', 'jinja2'} & set(sys.modules))"
    )
    found = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert found.stdout.split() == []
