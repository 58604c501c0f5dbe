import json
import re
from dataclasses import replace
from html import unescape
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from markdown_it import MarkdownIt
from PIL import Image

import bayestwin as bt
from bayestwin.auditing import Check
from bayestwin.report import write_folder
from tests.families import FAMILIES
from tests.prepared import awkward, prepare, prepared, wide


def strict(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_every_form_of_report(family):
    result = prepared(family)
    record = strict(result.to_json())
    assert record["verdict"] == result.verdict
    assert [row["parameter"] for row in record["table"]] == list(result.table.index)
    assert result.predictive_check.variables
    pages = result.to_html(figures="none"), result.to_markdown()
    for text in (*pages, result._repr_html_(), str(result)):
        assert f"Verdict: {result.verdict}" in text
        assert "271828" in text
    for text in map(unescape, pages):
        assert all(each in text for each in [result.data_hash, *result.description.formulas])


def test_json_keeps_every_digit_and_has_null_for_what_does_not_exist():
    result = prepare(bt.BayesianGaussian("reference").fit([1.1, 4.3]), [1.1, 4.3])
    row = strict(result.to_json())["table"][1]
    assert row["exact_mean"] is None
    assert row["exact_map"] == result.table["exact_map"].iloc[1]


def test_names_stay_text_in_markdown():
    result = awkward()
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(result.to_markdown())
    plain = [
        "".join(part.content for part in token.children)
        for token in tokens
        if token.children and all(part.type == "text" for part in token.children)
    ]
    assert set(result.table.index) <= set(plain)
    assert not re.search(r"(?<!\\)\$", "".join(t.content for t in tokens if t.type == "inline"))


def test_a_folder_holds_everything(tmp_path):
    result = prepared("gaussian")
    paths = write_folder(result, tmp_path / "new" / "out", figures="brief")
    table = pd.read_csv(paths["table"], index_col=0)
    np.testing.assert_array_equal(table, result.table)
    assert xr.load_datatree(paths["draws"]).identical(result.draws)
    assert paths["json"].read_text() == result.to_json()
    links = re.findall(r"!\[.*\]\((.*)\)", paths["markdown"].read_text())
    assert len(links) == paths["html"].read_text().count("<img") == 3
    for link in links:
        with Image.open(paths["markdown"].parent / unquote(link)) as image:
            assert image.convert("RGB").getpixel((0, 0)) == (255, 255, 255)
            assert len(image.getcolors()) > 20
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.png")) < 150_000


def test_awkward_names_survive_the_table_and_the_draws(tmp_path):
    paths = write_folder(awkward(), tmp_path, figures="none")
    assert list(pd.read_csv(paths["table"])["parameter"]) == list(awkward().table.index)
    assert xr.load_datatree(paths["draws"]).identical(awkward().draws)


@pytest.mark.parametrize("method", ["to_html", "to_markdown", "to_json"])
def test_an_interrupted_write_leaves_the_old_file(tmp_path, monkeypatch, method):
    def interrupt(_):
        raise KeyboardInterrupt

    path = tmp_path / "report"
    path.write_text("old")
    monkeypatch.setattr("os.fsync", interrupt)
    options = {} if method == "to_json" else {"figures": "none"}
    with pytest.raises(KeyboardInterrupt):
        getattr(prepared("gaussian"), method)(path, **options)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_failed_folder_leaves_the_older_report_whole(tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    paths = write_folder(prepared("gaussian"), tmp_path, figures="none")
    (tmp_path / "report-figures").mkdir()
    (tmp_path / "report-figures" / "forest.png").write_text("old")
    paths["draws"].chmod(0o444)
    before = contents()
    with pytest.raises(bt.InputError, match="read-only"):
        write_folder(prepared("poisson"), tmp_path, figures="none")
    assert contents() == before


@pytest.mark.parametrize(
    "show", [str, lambda it: it.to_html(figures="none"), bt.Comparison.to_markdown]
)
def test_findings_come_first_and_the_evidence_last(show):
    text = show(replace(prepared("naive-bayes"), title="Of <penguins>"))
    text = unescape(text).replace("\\", "")
    parts = ["Of <penguins>", "Verdict: pass", "accuracy is", "Which columns matter", "Estimates"]
    for evidence in ("The twins side by side", "The MAP is within"):
        expected = [*parts, "Does the model suit", evidence]
        assert sorted(expected, key=text.index) == expected


def test_only_a_pass_folds_its_evidence_away():
    assert '<details id="evidence">' in prepared("gaussian").to_html(figures="none")
    top, _ = wide().to_html(figures="none").split('<details id="evidence" open>')
    assert "coef[x150] (centre)" in top.split("What was found")[0]


def test_every_form_takes_a_title(tmp_path):
    paths = write_folder(prepared("gaussian"), tmp_path, figures="none", title="Wings")
    assert "<h1>Wings</h1>" in paths["html"].read_text()
    assert paths["markdown"].read_text().startswith("# Wings\n")
    assert strict(paths["json"].read_text())["title"] == "Wings"


def test_json_says_what_was_not_checked():
    result = prepared("gaussian")
    skipped = Check("density", "skipped", ["There is none."])
    partial = replace(result, audit=replace(result.audit, checks=(skipped, *result.audit.checks)))
    whole, part = strict(result.to_json()), strict(partial.to_json())
    assert (whole["verdict"], whole["complete"], whole["unchecked"]) == ("pass", True, {})
    assert (part["verdict"], part["complete"], [*part["unchecked"]]) == ("pass", False, ["density"])


def test_presenting_a_comparison_computes_nothing(monkeypatch):
    result = prepared("naive-bayes")
    for name in ("pymc.Model", "bayestwin.NaiveBayes.fit", "bayestwin.NaiveBayes.summary"):
        monkeypatch.setattr(name, None)
    assert all([str(result), result.to_json(), result.to_markdown(), bt.plots.confusion(result)])


def test_after_a_pass_group_effects_stand_only_in_their_own_table():
    result = prepared("multilevel")
    assert result.verdict == "pass", result.reasons
    assert "group_effect[" not in str(result)
    assert len(strict(result.to_json())["summaries"]["groups"]) == len(result.summaries["groups"])
    assert "Each group's departure" in str(result)


def test_weights_are_shown_and_said_to_be_unchecked():
    result = prepared("weighted-naive-bayes")
    text = " ".join(str(result).split())
    assert "column information weight" in text
    assert "the twins are those of the columns' models" in text
    assert "Try WeightedNaiveBayes" not in text


def test_bad_arguments_name_the_remedy(tmp_path):
    result = prepared("gaussian")
    with pytest.raises(bt.InputError, match="did you mean 'brief'"):
        result.to_html(figures="breif")
    with pytest.raises(bt.InputError, match="folder does not exist"):
        result.to_json(tmp_path / "absent" / "result.json")
    (tmp_path / "taken").touch()
    with pytest.raises(bt.InputError, match="a file has that name"):
        write_folder(result, tmp_path / "taken", figures="none")


def test_an_earlier_reports_pictures_go_and_other_files_stay(tmp_path):
    (folder := tmp_path / "report-figures").mkdir()
    for name in ("forest.png", "mine.png"):
        (folder / name).touch()
    prepared("gaussian").to_markdown(tmp_path / "report.md", figures="none")
    assert [path.name for path in folder.iterdir()] == ["mine.png"]


def test_a_report_names_its_target_however_it_came(rng):
    X, y = rng.normal(size=(20, 2)), pd.DataFrame({"name": rng.normal(size=20)})
    text = prepare(bt.BayesianLinearRegression().fit(X, y), X, y).to_markdown()
    assert "Bayesian linear regression of 'name' on 2 columns, from 20 rows." in text
    assert "estimation of 2 columns," in prepare(bt.BayesianGaussian().fit(X), X, y).to_markdown()
