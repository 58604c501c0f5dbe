import re
import shlex
import subprocess
import sys
from dataclasses import fields

import pytest
import typer

from bayestwin.cli.app import app
from bayestwin.cli.flags import ReadFlags
from bayestwin.cli.remedies import as_flags, as_keys
from bayestwin.tables.examples import CREDITS
from bayestwin.tables.files import ReadOptions

COMMANDS = ["compare", "fit", "predict", "audit", "run"]


def imported(ran):
    assert ran.status == 0, ran.err
    return {line.rpartition("|")[2].strip().split(".")[0] for line in ran.err.splitlines()}


def test_help_imports_nothing_heavy(process):
    modules = imported(process("compare --help", python=["-X", "importtime"]))
    assert "typer" in modules
    assert not modules & {"numpy", "pandas", "pyarrow", "scipy", "sklearn", "pydantic", "rich"}


def test_fit_never_imports_the_pymc_side(process, trees):
    ran = process("fit naive-bayes trees.csv --target kind --save m", python=["-X", "importtime"])
    assert "sklearn" in imported(ran)
    assert not imported(ran) & {"pymc", "pytensor", "arviz", "xarray", "matplotlib", "numba"}


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_every_help_has_examples_that_parse(cli, command):
    ran = cli(f"{command} --help")
    examples = [shlex.split(line) for line in re.findall(r"^ +bayestwin (.*)", ran.out, re.M)]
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
    ("python", "flags", "keys"),
    [
        ("set missing=['n a']", "set --missing 'n a'", 'set read.missing = ["n a"]'),
        ("pass missing='drop'", "pass --option missing=drop", 'pass options.missing = "drop"'),
        ("set types={'a': 'text'}", "set --types a=text", 'set read.types."a" = "text"'),
        ("set header to it", "set --header to it", "set read.header to it"),
    ],
)
def test_remedies_are_put_in_the_users_terms(python, flags, keys):
    assert (as_flags(python), as_keys(python)) == (flags, keys)


def test_rewording_leaves_the_users_own_text_alone():
    message = """the model's column "decimal=','" has 'set header', 'numpy.square'"""
    assert as_flags(message) == as_keys(message) == message
