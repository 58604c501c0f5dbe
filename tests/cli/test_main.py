import errno
import os
import pickle
import shlex
import subprocess
import sys
from dataclasses import fields

import pytest
import typer
from scipy import stats

from bayestwin.cli import main
from bayestwin.cli.app import app
from bayestwin.cli.flags import ReadFlags
from bayestwin.cli.remedies import as_flags, as_keys
from bayestwin.errors import InputError, Model, Option, Row
from bayestwin.tables.examples import CREDITS
from bayestwin.tables.files import ReadOptions

COMMANDS = ["compare", "fit", "predict", "audit", "run", "convert"]


def imported(ran):
    assert ran.status == 0, ran.err
    return {line.rpartition("|")[2].strip().split(".")[0] for line in ran.err.splitlines()}


def test_help_imports_nothing_heavy(process):
    modules = imported(process("compare --help", python=["-X", "importtime"]))
    assert "typer" in modules
    assert not modules & {"numpy", "pandas", "pyarrow", "scipy", "sklearn"}


def test_fit_never_imports_the_pymc_side(process, trees):
    ran = process("fit naive-bayes trees.csv --target kind --save m", python=["-X", "importtime"])
    assert "sklearn" in imported(ran)
    assert not imported(ran) & {"pymc", "pytensor", "arviz", "xarray", "matplotlib", "numba"}


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_every_help_has_examples_that_parse(cli, command):
    ran = cli(f"{command} --help")
    examples = list(map(shlex.split, ran.out.partition("Examples:")[2].split(" bayestwin ")[1:]))
    assert ran.status == 0
    assert len(examples) >= 2
    for name, *arguments in examples:
        assert name == (command or name)
        typer.main.get_command(app).commands[name].make_context(name, arguments)


def test_help_after_other_arguments_is_the_same_help(cli):
    assert cli("fit lasso -h").out == cli("fit --help").out
    assert all(name in cli("fit --help").out for name in CREDITS)


def test_every_reading_option_is_a_flag():
    assert [each.name for each in fields(ReadFlags)] == [each.name for each in fields(ReadOptions)]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("fitt", "Did you mean 'fit'"),
        ("fit regression", "DATA"),
        ("fit regression trees.csv --tagret x", "--target"),
        ("compare gaussian trees.csv --draws many", "--draws"),
    ],
)
def test_a_wrong_command_line_is_bad_input(cli, words, said):
    assert said in cli(words).refusal


@pytest.mark.parametrize(
    ("fault", "status", "traceback"),
    [(ZeroDivisionError, 70, True), (EOFError, 70, True), (KeyboardInterrupt, 130, False)],
)
def test_a_crash_or_an_interrupt_is_no_verdict(cli, monkeypatch, fault, status, traceback):
    def learn(*_, **__):
        raise fault

    monkeypatch.setattr("bayestwin.cli.commands.compare.learn", learn)
    ran = cli("compare gaussian example:iris --json")
    assert (ran.status, ran.out) == (status, "")
    assert ("Traceback" in ran.err) if traceback else not ran.err


def test_a_closed_pipe_is_quiet_and_no_verdict():
    command = [sys.executable, "-m", "bayestwin", "fit", "regression", "example:diabetes"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


@pytest.mark.parametrize(
    ("part", "flags", "keys"),
    [
        (Option("missing", ["n a"]), "--missing 'n a'", 'read.missing = ["n a"]'),
        (Option("missing", "drop"), "--option missing=drop", 'options.missing = "drop"'),
        (Option("types", {"a": "text"}), "--types a=text", 'read.types."a" = "text"'),
        (Option("header"), "--header", "read.header"),
        (
            Option("fit_intercept", False),
            "--option fit_intercept=false",
            "options.fit_intercept = false",
        ),
        (Option("draws", 4000), "--draws 4000", "sampling.draws = 4000"),
        (Option("trials"), "--per-row trials=COL", "per_row.trials"),
        (Option("sample_weight"), "--weights", "weights"),
        (Model("BayesianGaussian"), "`gaussian`", "`gaussian`"),
    ],
)
def test_remedies_are_put_in_the_users_terms(part, flags, keys):
    error = InputError("use ", part, " here")
    assert (as_flags(error), as_keys(error)) == (f"use {flags} here", f"use {keys} here")


def test_rewording_leaves_the_users_own_text_alone():
    message = """the model's column "decimal=','" has 'set header', 'numpy.square'"""
    assert as_flags(message) == as_keys(message) == message


def test_an_error_carries_its_option_value_and_row_even_through_a_pickle():
    error = InputError("it is 1,5 ", Row(3), "; set ", Option("decimal", ","))
    for each in (error, pickle.loads(pickle.dumps(error)), InputError("a.csv: ", error)):
        assert (each.option, each.value, each.row) == ("decimal", ",", 3)
        assert str(each).endswith("it is 1,5 at position 3; set decimal=','")


@pytest.mark.parametrize(("code", "status"), [(errno.EINVAL, 141), (errno.EFBIG, 2)])
def test_windows_closed_pipe_and_a_full_disk_are_no_crash(cli, monkeypatch, code, status):
    def refuse(_):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(sys.stdout, "write", refuse)
        ran = cli("fit gaussian example:iris --json")
    assert ran.status == status
    assert ran.err == ("" if status == 141 else "error: cannot write the output: File too large\n")


def test_typer_reads_the_process_arguments_itself_and_so_expands_wildcards(monkeypatch):
    seen = []
    monkeypatch.setattr(typer.core.TyperGroup, "main", lambda _, given, *a, **k: seen.append(given))
    for name in ("signal.signal", "gc.set_threshold", "atexit.register"):
        monkeypatch.setattr(name, lambda *_: None)
    assert (main(), seen) == (0, [None])


def test_an_input_under_another_name_is_not_overwritten(cli, trees, tmp_path):
    (tmp_path / "other.csv").hardlink_to(tmp_path / "trees.csv")
    ran = cli("fit gaussian trees.csv --target age --save other.csv")
    assert "would destroy an input" in ran.refusal


def test_a_dash_is_standard_output_or_refused(cli, trees, tmp_path):
    cli("fit gaussian trees.csv --target age --save m")
    assert len(cli("predict m trees.csv --out -").csv) == 90
    assert "standard output" in cli("compare gaussian trees.csv --target age --out -").refusal
    assert not (tmp_path / "-").exists()


def test_a_column_for_each_row_reaches_fit_compare_and_predict(cli, write, twin):
    write("trial.csv", "cured,treated\n3,9\n0,4\n7,8\n")
    words = "binomial trial.csv --per-row trials=treated"
    assert cli(f"fit {words} --save m --json").table.loc["proportion", "mle"] == 10 / 21
    assert cli(f"compare {words}").status == 0
    assert twin.calls[0]["rows"].per_row["trials"].tolist() == [9, 4, 8]
    expected = stats.betabinom.ppf(0.975, [9, 4, 8], 11, 12)
    assert cli("predict m trial.csv --per-row trials=treated").csv["upper"].tolist() == [*expected]
    assert (
        "in data row 1; give each row's number of trials as --per-row trials=COL"
        in cli("fit binomial trial.csv --target cured").refusal
    )
    assert "did you mean 'trials'" in cli("fit binomial trial.csv --per-row trails=treated").refusal
