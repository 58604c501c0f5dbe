import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayestwin as bt

COSTS = "action,oak,ash,elm\nfell,9,0,1\nNone,0,2,2\n"


def test_fit_then_decide_across_processes(process, trees, write):
    assert process("fit naive-bayes trees.csv --target kind --drop copies --save m").status == 0
    trees[["height", "soil", "copies", "age", "girth"]].to_csv("new.csv", index=False)
    ran = process("predict m new.csv --loss", write("costs.csv", COSTS))
    X = trees[["girth", "age", "soil", "height"]]
    ash, elm, oak = bt.NaiveBayes().fit(X, trees["kind"]).predict_proba(X).T
    found = ran.csv
    assert ran.err == ""
    assert_allclose(found.filter(like="probability["), np.c_[ash, elm, oak])
    assert_allclose(found[["risk[fell]", "risk[None]"]], np.c_[9 * oak + elm, 2 * (ash + elm)])
    assert list(found["decision"] == "fell") == list(9 * oak + elm < 2 * (ash + elm))


def test_an_interval_holds_all_the_uncertainty(cli, write):
    write("d.csv", "x,y\n100,1\n101,3\n102,2\n103,5\n104,4\n")
    cli("fit regression d.csv --target y --prior reference --save m")
    found = cli("predict m --level 0.9", write("new.csv", "x\n102\n")).csv
    assert_allclose(found.iloc[0], [3, *stats.t.interval(0.9, 3, 3, 1.2)])


def test_a_gaussian_scores_new_rows(cli, write):
    cli("fit gaussian --prior reference --save m", write("d.csv", "x\n1\n2\n3\n"))
    found, exact = cli("predict m d.csv").csv, stats.t(2, 2, np.sqrt(4 / 3))
    assert_allclose(found["log_density"], exact.logpdf([1, 2, 3]))
    assert_allclose(found.loc[0, ["lower", "upper"]], exact.interval(0.95))


@pytest.mark.parametrize(
    ("fit", "last"),
    [
        ("gaussian -c girth -c age", "upper[age]"),
        ("regression --target height", "upper"),
        ("naive-bayes --target kind", "probability[oak]"),
        ("gaussian-bayes --target kind --drop soil", "probability[oak]"),
        ("lasso --target height", "upper"),
        ("robust --target height", "upper"),
        ("multilevel --target height --groups kind", "upper"),
        ("weighted-naive-bayes --target kind", "probability[oak]"),
        ("logistic --target kind", "probability[oak]"),
    ],
)
def test_every_model_predicts_alike_whole_streamed_and_as_json(cli, trees, request, fit, last):
    assert cli(f"fit {fit} trees.csv --save m").status == 0
    whole = cli("predict m trees.csv").csv
    assert (len(whole), whole.columns[-1]) == (90, last)
    request.getfixturevalue("small_chunks")
    trees.to_parquet("trees.parquet")
    assert cli("predict m trees.parquet --out p.csv").out == ""
    pd.testing.assert_frame_equal(pd.read_csv("p.csv"), whole)
    as_json = pd.DataFrame(cli("predict m trees.csv --json").json["predictions"])
    pd.testing.assert_frame_equal(as_json, whole)


@pytest.mark.parametrize("model", ["naive-bayes", "logistic"])
def test_text_levels_stay_text_where_new_cells_look_numeric(cli, write, model):
    write("d.csv", "room,y\n" + "1,a\n1,a\nhall,b\nattic,b\nloft,b\n" * 3)
    assert cli(f"fit {model} d.csv --target y --types room=text --save m").status == 0
    ran = cli("predict m", write("new.csv", "room,junk\n1,Red\n1,red\n"))
    assert (list(ran.csv["prediction"]), ran.err) == (["a", "a"], "")


def test_models_from_python_with_booleans_or_no_names(cli, trees):
    X = trees[["girth"]].assign(old=trees["age"] > 35)
    X.to_csv("new.csv", index=False)
    for rows in (X, X.to_numpy(float)):
        bt.save(model := bt.BayesianLinearRegression().fit(rows, trees["height"]), "m")
        assert_allclose(cli("predict m new.csv").csv["prediction"], model.predict(rows))
    assert "2 unnamed columns" in cli("predict m trees.csv").refusal


@pytest.mark.parametrize("likelihood", ["bernoulli", "categorical"])
def test_true_and_false_in_any_spelling(cli, write, likelihood):
    write("d.csv", "old,y\nTRUE,a\nTRUE,a\nFALSE,b\nFALSE,b\n")
    assert (
        cli(f"fit naive-bayes d.csv --target y --likelihood old={likelihood} --save m").status == 0
    )
    found = cli("predict m", write("new.csv", "old,id\nTrue,1\nFalse,2\n,3\n")).csv
    assert_allclose(found["probability[a]"], [3 / 4, 1 / 4, 1 / 2])


def test_a_warning_is_one_plain_note(cli, trees, small_chunks):
    cli("fit naive-bayes trees.csv --target kind --save m")
    trees.assign(soil="chalk").to_csv("new.csv", index=False)
    ran = cli("predict m new.csv")
    (note,) = (line for line in ran.err.splitlines() if not line.startswith("Predicting"))
    assert note.startswith("note: ")
    assert "'chalk'" in note
    assert len(ran.csv) == 90


def test_output_is_safe_in_a_spreadsheet(cli, write):
    write("d.csv", "id,x,y\n007,1,=1+1\n@me,2,=1+1\n3,5,是\n4,6,是\n")
    cli("fit naive-bayes d.csv --target y --drop id --save m")
    assert cli("predict m d.csv --keep id --out p.csv").status == 0
    assert Path("p.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    found = pd.read_csv("p.csv", dtype=str)
    assert list(found["id"]) == ["007", "'@me", "3", "4"]
    assert list(found["prediction"]) == ["'=1+1", "'=1+1", "是", "是"]


def test_a_late_fault_leaves_the_old_output_whole(cli, trees, small_chunks, write):
    cli("fit regression trees.csv --target height --save m")
    trees.loc[85, "age"] = np.nan
    trees.to_csv("new.csv", index=False)
    ran = cli("predict m new.csv --out", old := write("p.csv", "old"))
    assert (ran.status, old.read_text()) == (2, "old")
    assert "data row 86" in ran.err
    assert {path.name for path in Path().iterdir()} == {"m", "new.csv", "p.csv", "trees.csv"}


@pytest.mark.parametrize("text", [",0,1\n0,0,1.5\n1,1,0\n", "do;1;0\n0;1,5;0\n1;0;1\n"])
def test_a_loss_with_numbers_for_labels(cli, write, text):
    write("d.csv", "x,y\n1,0\n2,0\n5,1\n6,1\n")
    cli("fit naive-bayes d.csv --target y --save m")
    found = cli("predict m d.csv --loss", write("loss.csv", text)).csv
    assert_allclose(found["risk[0]"], 1.5 * found["probability[1]"])
    assert list(found["decision"]) == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("trees.csv trees.csv", "trees.csv"),
        ("nowhere trees.csv", "nowhere"),
        ("m few.csv", "lacks 'age', which the model was fitted on"),
        ("m trees.csv --keep knd", "did you mean 'kind'"),
        ("m trees.csv --out trees.csv", "would destroy an input"),
        ("m trees.csv --out m", "would destroy an input"),
        ("m trees.csv --loss nowhere.csv", "no such file"),
        ("m trees.csv --loss turned.csv", "transpose the table"),
        ("line trees.csv --loss zero-one", "for a classifier"),
    ],
)
def test_bad_input_gets_one_message(cli, trees, write, words, said):
    bt.save(bt.NaiveBayes().fit(trees[["girth", "age"]], trees["kind"]), "m")
    bt.save(bt.BayesianLinearRegression().fit(trees[["girth"]], trees["age"]), "line")
    write("few.csv", "girth\n3\n")
    write("turned.csv", "kind,fell,keep\noak,9,0\nash,0,2\nelm,1,2\n")
    assert said in cli(f"predict {words}").refusal


@pytest.mark.parametrize(
    "fit",
    ["gaussian -c girth", "regression --target height", "gaussian-bayes --target copies -c girth"],
)
def test_rows_that_the_fit_would_drop_get_empty_answers(cli, trees, small_chunks, fit):
    holes = [3, *range(40, 80)]  # enough to fill a chunk
    trees.assign(girth=trees["girth"].mask(trees.index.isin(holes))).to_csv("new.csv", index=False)
    cli(f"fit {fit} trees.csv --save strict")
    assert "fit with --option missing=drop" in cli("predict strict new.csv").refusal
    cli(f"fit {fit} trees.csv --save m --option missing=drop")
    whole, ran = cli("predict m trees.csv").csv, cli("predict m new.csv")
    assert "(41 in all)" in ran.err
    found = pd.read_csv(io.StringIO(ran.out), skip_blank_lines=False)
    assert found.loc[holes].isna().all(axis=None)
    assert_allclose(found.drop(index=holes), whole.drop(index=holes))
    assert set(cli("predict m new.csv --json").json["predictions"][3].values()) == {None}


def test_kept_columns_are_copied_as_they_stand(cli, write):
    cli("fit gaussian --save m", write("d.csv", "x\n1\n2\n3\n"))
    new = write("new.csv", "x,region\n1,NA\n2,EU\n3,eu\n4,N/A\n5,\n")
    rows = cli("predict m --keep region --json", new).json["predictions"]
    assert [row["region"] for row in rows] == ["NA", "EU", "eu", "N/A", None]
    rows = cli("predict m --keep region --json --missing N/A", new).json["predictions"]
    assert [row["region"] for row in rows] == ["NA", "EU", "eu", None, None]


def test_a_new_level_is_refused_in_the_users_terms(cli, trees):
    cli("fit regression trees.csv --target height --save m")
    trees.assign(soil=trees["soil"].mask(trees.index == 6, "chalk")).to_csv("new.csv", index=False)
    assert (
        "data row 7; correct it, or set --option unseen=average" in cli("predict m new.csv").refusal
    )
    ran = cli("predict m new.csv --option unseen=average")
    assert ran.csv["prediction"].notna().all()
    assert "'chalk'" in ran.err
    assert "only a new fit" in cli("predict m new.csv --option prior=reference").refusal
