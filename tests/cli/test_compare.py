import hashlib
import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import bayestwin as bt
from bayestwin.errors import InputError, Message, Model, Option


def test_a_chinese_file_as_found_gives_a_passing_report(process, data):
    path = data / "watermelon" / "as_found" / "gbk_no_id.csv"
    flags = "--target 好瓜 --seed 1 --out DIR --figures brief --loss zero-one"
    ran = process(f"compare naive-bayes {flags}", path)
    assert ran.status == 0, ran.err
    assert "Verdict: pass" in ran.out
    assert "Warning" not in ran.err
    assert "色泽" in ran.out
    record = json.loads(Path("DIR/result.json").read_text("utf-8"))
    mistakes = 1 - record["held_out"]["accuracy"]
    assert f"Realised loss on held-out rows: {mistakes:.2f} ±" in " ".join(record["notes"])
    assert "色泽" in Path("DIR/report.html").read_text("utf-8")
    assert bt.audit("DIR/draws.nc", bt.load("DIR/model.btwin").posterior_).verdict == "pass"


def test_a_large_file_is_sampled_whole_and_checked_on_a_subsample(
    cli, trees, small_chunks, monkeypatch
):
    monkeypatch.setattr("bayestwin.cli.learning.SUBSAMPLE_CELLS", 1)
    monkeypatch.setattr("bayestwin.cli.learning._FEWEST_ROWS", 25)
    ran = cli("compare gaussian trees.csv --target age --seed 1 --json")
    assert ran.json["verdict"] == "pass"
    assert_allclose(ran.table["mle"], [trees["age"].mean(), trees["age"].var(ddof=0)])
    assert any("all 90 rows" in note and "subsample of 25" in note for note in ran.json["notes"])
    assert any("subsample of 25" in reason for reason in ran.json["reasons"])
    assert ran.json["data_hash"] == hashlib.sha256(Path("trees.csv").read_bytes()).hexdigest()


def test_a_small_file_gives_what_python_gives(cli, write, prepared):
    write("x.csv", "\n".join(["x", *map(str, prepared.rows.X)]))
    ran = cli("compare gaussian x.csv --seed 1 --json")
    assert_allclose(ran.table, prepared.table, rtol=1e-6)
    assert "Sampling" in ran.err


def test_a_compared_lasso_keeps_the_draws_that_intervals_need(cli, trees):
    cli("compare lasso trees.csv --target height -c girth -c age --seed 1 --draws 200 --save m")
    found = cli("predict m trees.csv --level 0.8").csv
    assert 0.65 < trees["height"].between(found["lower"], found["upper"]).mean() < 0.95


@pytest.mark.parametrize(("verdict", "status"), [("pass", 0), ("fail", 1), ("inconclusive", 3)])
def test_the_verdict_is_the_exit_status(cli, twin, verdict, status):
    twin.verdicts = [verdict] * 2
    ran = cli("compare gaussian example:iris --json")
    assert (ran.json["verdict"], ran.status) == (verdict, status)
    assert f"Verdict: {verdict}" in cli("compare gaussian example:iris").out


def test_sampling_flags_are_passed_on(cli, twin):
    flags = "--draws 7 --chains 3 --tune 50 --sampler smc --form textbook --false-alarm-rate 0.02"
    assert cli(f"compare gaussian example:iris --seed 5 --detect 0.1 {flags}").status == 0
    (call,) = twin.calls
    assert vars(call["settings"]) == {"draws": 7, "chains": 3, "tune": 50, "sampler": "smc"}
    assert (call["form"], call["false_alarm_rate"], call["seed"]) == ("textbook", 0.02, 5)
    assert call["detect"] == 0.1


def test_a_remedy_among_the_notes_is_a_flag_or_a_key(cli, write, twin, monkeypatch):
    write("x.csv", "x\n1\n2\n4\n")
    write("x.toml", 'model = "gaussian"\ndata = "x.csv"')
    advice = Message("Try ", Model("BayesianLasso"), " with ", Option("missing", "drop"))
    monkeypatch.setattr(
        "bayestwin.comparison.twins.compare_fitted",
        lambda *given, **options: twin(*given, **options | {"notes": [advice]}),
    )
    assert cli("compare gaussian x.csv --json").json["notes"] == [
        "Try `lasso` with --option missing=drop"
    ]
    (result,) = cli("run x.toml --json").json["results"]
    assert result["notes"] == ['Try `lasso` with options.missing = "drop"']


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--draws 0", "draws must be"),
        ("--seed -1", "seed must be"),
        ("--form textbok", "did you mean 'textbook'"),
        ("--false-alarm-rate 5", "between 0 and 1"),
        ("--detect 5", "between 0 and 1 sd"),
        ("--figures breif", "did you mean 'brief'"),
        ("--out trees.csv", "a file has that name"),
        ("--save no/m", "folder does not exist"),
        ("--loss zero-one", "for a classifier"),
    ],
)
def test_bad_input_is_refused_before_sampling(cli, trees, twin, flags, said):
    assert said in cli(f"compare gaussian trees.csv --target age {flags}").refusal
    assert not twin.calls


def test_a_report_never_replaces_the_data(cli, twin, write):
    write("table.csv", "x\n1\n2\n4\n")
    assert "would destroy an input" in cli("compare gaussian table.csv --out .").refusal


def test_a_failed_write_does_not_cost_the_verdict(cli, twin, monkeypatch):
    def write_folder(*_, **__):
        raise InputError("the disk is full")

    monkeypatch.setattr("bayestwin.cli.commands.compare.write_folder", write_folder)
    ran = cli("compare gaussian example:iris --out DIR")
    assert ran.status == 2
    assert "Verdict: pass" in ran.out


def test_an_outlier_is_placed_by_its_data_row(cli, write):
    cells = [*range(56), 5000, *range(40)]
    ran = cli(
        "compare gaussian --seed 1 --json", write("x.csv", "\n".join(map(str, ["x", *cells])))
    )
    assert "5000 (in data row 57)" in ran.json["predictive_check"]["warnings"][0]
    location = ran.json["intervals"]["table"][0]
    assert location["exact_lower"] < sum(cells) / 97 < location["exact_upper"]
