import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayestwin as bt
from bayestwin.cli.learning import Subsample
from bayestwin.interface import registry
from bayestwin.limits import Limit

ROLES = {
    "gaussian": (["girth", "age"], None),
    "regression": (["girth", "soil"], "height"),
    "naive-bayes": (["age", "soil"], "kind"),
    "gaussian-bayes": (["girth", "age"], "kind"),
    "lasso": (["girth", "age", "soil"], "height"),
    "logistic": (["girth", "soil"], "kind"),
}


@pytest.mark.parametrize("name", ["trees.csv", "trees.parquet"])
@pytest.mark.parametrize("model", ROLES)
def test_a_streamed_weighted_fit_is_the_fit_on_copies(cli, trees, small_chunks, model, name):
    trees.to_parquet("trees.parquet")
    columns, target = ROLES[model]
    flags = [f"--column={column}" for column in columns] + [f"--target={target}"] * bool(target)
    ran = cli(f"fit {model} {name} --weights copies --level 0.8 --json", *flags)
    copies = trees.loc[trees.index.repeat(trees["copies"])]
    estimator = registry.estimator_type(model)()
    expected = estimator.fit(copies[columns], target and copies[target]).summary(0.8)
    assert list(ran.table.index) == list(expected.index)
    assert_allclose(ran.table, expected, rtol=1e-6, atol=1e-9)
    assert ran.json["rows"] == 90


def test_a_log_gets_progress_only_for_a_large_file(cli, trees, request):
    trees.to_parquet("trees.parquet")
    assert cli("fit regression trees.parquet --target height").err == ""
    request.getfixturevalue("small_chunks")
    assert "Reading: 56%" in cli("fit regression trees.parquet --target height").err


def test_one_gaussian_column_by_target_or_by_column(cli, trees):
    table = cli("fit gaussian trees.csv --target age --json").table
    assert_allclose(table["mle"], [trees["age"].mean(), trees["age"].var(ddof=0)])
    assert list(table.index) == ["location", "variance"]
    assert table.equals(cli("fit gaussian trees.csv -c age --json").table)


def test_a_fit_gives_the_tables_that_need_no_rows(cli, trees):
    words = "fit regression trees.csv --target height -c girth --level 0.8"
    noise, _ = cli(f"{words} --json").json["summaries"]["fit"]
    model = bt.BayesianLinearRegression().fit(trees[["girth"]], trees["height"])
    assert noise["lower"] ** 2 == pytest.approx(model.summary(0.8)["lower"]["noise_variance"])
    assert "80% from" in cli(words).out
    weighted = cli("fit weighted-naive-bayes trees.csv --target kind -c girth -c age").out
    assert weighted.split("Which columns matter")[1].split()[:3] == [
        "column",
        "information",
        "weight",
    ]


def test_an_example_knows_its_target(cli):
    assert cli("fit naive-bayes example:penguins --json").json["target"] == "species"
    assert "species" not in cli("fit gaussian example:iris --json").json["columns"]
    assert "coef[sex=2]" in cli("fit regression example:diabetes --types sex=text").out


def test_a_prior_record_on_the_command_line(cli, write):
    write("x.csv", "x\n1\n2\n3\n")
    prior = (
        '{record="NormalInverseGamma", mean=2, mean_count=1, variance_shape=1, variance_scale=2}'
    )
    table = cli("fit gaussian x.csv --json --prior", prior).table
    assert_allclose(table.loc["variance", ["mle", "map", "mean"]], [2 / 3, 0.75, 2])


def test_a_study_gets_its_means_differences_and_iccs(cli, data):
    words = "fit multilevel --target score --groups Worker/Machine -c Worker"
    summaries = cli(f"{words} --json", str(data / "mixed/machines.csv")).json["summaries"]
    assert_allclose([row["mean"] for row in summaries["means"]], [52.4, 60.3, 66.3], atol=0.06)
    assert [row["level"] for row in summaries["differences"]] == ["B - A", "C - A", "C - B"]
    shown = cli(words, str(data / "mixed/machines.csv")).out
    for text in ("icc[Worker:Machine]", "marginal_r_squared", "Machine: C - B", "P(> 0)"):
        assert text in shown


def test_groups_are_read_though_other_columns_were_chosen(cli, trees):
    words = "fit multilevel trees.csv --target height -c age --groups soil:kind=girth --groups kind"
    sd = '{record="HalfNormal", scale=2}'
    prior = f'{{record="Multilevel", noise_sd={sd}, group_sd={{kind={sd}}}}}'
    ran = cli(f"{words} --option correlated=false --json --save m", "--prior", prior)
    half_normal = bt.priors.HalfNormal(scale=2)
    model = bt.BayesianMultilevelRegression(
        {"soil:kind": ["girth"], "kind": []},
        prior=bt.priors.Multilevel(noise_sd=half_normal, group_sd={"kind": half_normal}),
        correlated=False,
    ).fit(X := trees[["age", "soil", "kind", "girth"]], trees["height"])
    assert_allclose(ran.table, model.summary(), rtol=1e-5, atol=1e-7)
    assert_allclose(cli("predict m trees.csv").csv["prediction"], model.predict(X), rtol=1e-5)
    assert "--groups" in cli("fit multilevel trees.csv --target height").refusal


def test_likelihoods_and_options_reach_the_estimator(cli, trees):
    flags = "--likelihood copies=poisson --option concentration=2.5 --option estimate=map"
    assert cli(f"fit naive-bayes trees.csv --target kind --save m {flags}").status == 0
    model = bt.load("m")
    assert (model.likelihoods_["copies"], model.concentration) == ("poisson", 2.5)
    assert model.estimate == "map"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("regresion trees.csv", "did you mean 'regression'"),
        ("regression nowhere.csv --target y", "nowhere.csv: there is no such file"),
        ("regression example:diabetis", "did you mean 'diabetes'"),
        ("regression example:diabetes --decimal ,", "an example is no file"),
        ("regression trees.csv", "needs a target; name one of 'girth'"),
        ("regression trees.csv --target hieght", "did you mean 'height'"),
        ("regression trees.csv --target height --drop soyl", "did you mean 'soil'"),
        ("regression trees.csv --target height -c age --drop soyl", "did you mean 'soil'"),
        ("regression trees.csv --target height -c height", "named twice"),
        ("regression trees.csv --target kind", "must hold numbers"),
        ("regression trees.csv --target height --weights soil", "must hold numbers"),
        ("regression trees.csv --target height --option intercept=false", "'fit_intercept'"),
        ("regression trees.csv --target height --option fit_intercept", "KEY=VALUE"),
        ("regression trees.csv --target height --likelihood poisson", "option of regression"),
        ("regression trees.csv --target height --prior {record=", "not valid TOML"),
        ("regression trees.csv --target height --prior flat", "prior must be"),
        ("regression trees.csv --target height --types soil", "COL=number or COL=text"),
        ("regression trees.csv --target height --level 95", "level"),
        ("regression trees.csv --target height --save no/m", "folder does not exist"),
        ("regression trees.csv --target height --save trees.csv", "would destroy an input"),
        ("gaussian trees.csv", "'soil' must hold numbers"),
    ],
)
def test_bad_input_gets_one_message(cli, trees, words, said):
    assert said in cli(f"fit {words}").refusal


def test_too_few_rows_are_refused_and_nothing_is_saved(cli, write):
    write("x.csv", "x\n1\n")
    assert "prior" in cli("fit gaussian x.csv --prior reference --save m").refusal
    assert not Path("m").exists()


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("x,g,y\n1,Red,2\n2,red,1\n4,b,5\n3,b,3\n", "--letter-case lower"),
        ("x,y\n1,2\nnot sent,1\n4,5\n3,3\n", "--missing 'not sent'"),
        ("x,x,y\n1,7,2\n2,1,1\n4,3,5\n3,9,3\n", "--repeated-names number"),
    ],
)
def test_the_flag_that_a_message_offers_mends_the_fault(cli, write, text, remedy):
    command = f"fit regression {write('d.csv', text)} --target y --option missing=drop"
    assert remedy in cli(command).refusal
    assert cli(command, *shlex.split(remedy)).status == 0


def test_a_fault_in_a_dropped_column_does_not_matter(cli, write):
    write("d.csv", "x,g,y\n1,Red,2\n2,red,1\n4,b,5\n3,b,3\n")
    assert cli("fit regression d.csv --target y --drop g --json").json["columns"] == ["x"]


def test_a_late_hole_is_located_in_the_file(cli, trees, small_chunks):
    trees.loc[76, "girth"] = np.nan
    trees.to_csv("trees.csv", index=False)
    ran = cli("fit regression trees.csv --target height")
    assert ran.status == 2
    assert "the first in data row 77;" in ran.err
    assert "--option missing=drop" in ran.err


def test_rows_that_must_be_held_have_a_limit(cli, trees, monkeypatch):
    monkeypatch.setattr("bayestwin.limits.HELD_CELLS", Limit(100, "cells", "use fewer"))
    assert "more than the limit" in cli("fit logistic trees.csv --target kind").refusal
    assert cli("fit naive-bayes trees.csv --target kind").status == 0


def test_names_are_neither_markup_nor_terminal_codes(cli, write):
    write("d.csv", "[/bold]:smile:,\x1b[2Jx,y\n1,7,2\n2,1,1\n4,3,5\n3,9,3\n5,2,2\n")
    ran = cli("fit regression d.csv --target y")
    assert "coef[[/bold]:smile:]" in ran.out
    assert "coef[\\x1b[2Jx]" in ran.out
    assert "\x1b" not in ran.out + cli("fit regression --target y", "\x1b[2J.csv").refusal


def test_a_subsample_is_uniform_and_does_not_depend_on_chunks():
    frame = pd.DataFrame({"row": np.arange(20_000)})

    def taken(seed, step):
        subsample = Subsample(2_000, seed)
        for start in range(0, len(frame), step):
            subsample.add(frame[start : start + step])
        return subsample.rows["row"].tolist()

    rows = taken(1, 700)
    assert rows == taken(1, 20_000) == sorted(set(rows))
    assert rows != taken(2, 700)
    assert len(rows) == 2_000
    assert_allclose(np.bincount(np.array(rows) // 5_000), 500, atol=4 * np.sqrt(375))


def test_free_text_is_read_as_it_stands(cli):
    said = ["OK", "ok", "none", "Win cash now", "win a prize, now", "see you at 5", "NA"]
    mail = pd.DataFrame({"said": said, "kind": ["ham"] * 3 + ["spam"] * 2 + ["ham"] * 2})
    mail.to_csv("mail.csv", index=False)
    assert cli("fit naive-bayes mail.csv --target kind --likelihood said=text --save m").status == 0
    expected = bt.NaiveBayes({"said": "text"}).fit(mail[["said"]], mail["kind"])
    found = cli("predict m mail.csv").csv["probability[spam]"]
    assert_allclose(found, expected.predict_proba(mail[["said"]])[:, 1], rtol=1e-5)
