import json
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayestwin as bt
from bayestwin.cli.analysis import Analysis

ROOT = Path(__file__).parents[2]
IRIS = 'model = "gaussian"\ndata = "example:iris"\n'
TREES = 'model = "naive-bayes"\ndata = "trees.csv"\ntarget = "kind"\n'


def test_the_shipped_descriptions_are_valid_and_seeded(cli, twin):
    specs = sorted((ROOT / "models").glob("*.toml"))
    assert [Analysis.load(spec, {}).sampling.seed for spec in specs] == [1] * 5
    ran = cli("run --json", *(spec for spec in specs if spec.stem != "formula"))  # see test_formula
    names = [type(call["fitted"]).__name__ for call in twin.calls]
    assert names == [
        "BayesianGaussian",
        "BayesianMultilevelRegression",
        "NaiveBayes",
        "BayesianLinearRegression",
    ]
    assert [result["seed"] for result in ran.json["results"]] == [1, 1, 1, 1]


def test_the_manuals_descriptions_are_valid(write, tmp_path):
    manual = (ROOT / "docs" / "command-line.md").read_text("utf-8")
    whole, *parts = re.findall(r"```toml\n(.*?)```", manual, re.S)
    assert parts
    for text in [whole, *(TREES + part for part in parts)]:
        assert Analysis.load(tmp_path / write("a.toml", text), {}).target


@pytest.mark.parametrize(
    ("verdicts", "worst", "status"),
    [
        (["pass", "pass"], "pass", 0),
        (["inconclusive", "pass"], "inconclusive", 3),
        (["fail", "inconclusive"], "fail", 1),
    ],
)
def test_the_worst_verdict_decides(cli, twin, write, verdicts, worst, status):
    twin.verdicts = list(verdicts)
    ran = cli("run --json", write("a.toml", IRIS), write("b.toml", IRIS))
    assert (ran.json["verdict"], ran.status) == (worst, status)
    assert [result["verdict"] for result in ran.json["results"]] == verdicts


def test_bad_data_stop_only_their_own_analysis(cli, twin, write):
    ran = cli("run --json", write("a.toml", TREES), write("b.toml", IRIS))
    assert (ran.json["verdict"], ran.status) == (None, 2)
    assert "no such file" in ran.json["results"][0]["error"]
    assert ran.json["results"][1]["verdict"] == "pass"


def test_a_bad_description_stops_all_before_any_sampling(cli, twin, write):
    assert "b.toml" in cli("run", write("a.toml", IRIS), write("b.toml", "model = 3")).refusal
    assert not twin.calls


def test_paths_start_from_the_description_and_flags_override_it(cli, twin, write):
    write("deep/x.csv", "x;n\n1,5;1\n2,5;3\n-9;1\n")
    text = 'model = "gaussian"\ndata = "x.csv"\nweights = "n"\n'
    text += 'read = { decimal = ",", skip_rows = [4] }\nsampling = { draws = 9, seed = 2 }'
    assert cli("run --seed 4", write("deep/a.toml", text)).status == 0
    (call,) = twin.calls
    assert call["fitted"].summary().loc["location", "mle"] == 2.25
    assert (call["settings"].draws, call["seed"]) == (9, 4)


def test_nested_priors_priors_by_column_and_multinomial_blocks():
    def estimator(model, **keys):
        return Analysis.of({"model": model, "data": "d.csv", **keys}, Path()).estimator

    known = [{"mean": mean, "mean_variance": 2.0, "variance": 3.0} for mean in (-1.0, 4.0)]
    tables = [{"record": "KnownVariance", **each} for each in known]
    mixture = estimator("gaussian", prior={"record": "Mixture", "components": tables}).prior
    assert mixture == bt.priors.Mixture(components=[bt.priors.KnownVariance(**k) for k in known])
    bayes = estimator(
        "naive-bayes",
        prior={"eggs": {"record": "Gamma", "shape": 2, "rate": 3}},
        likelihoods={"eggs": "poisson", "words": ["a", "b"]},
    )
    assert bayes.prior == {"eggs": bt.priors.Gamma(shape=2, rate=3)}
    assert bayes.likelihoods == {"eggs": "poisson", ("a", "b"): "multinomial"}


def test_a_loss_shows_its_bayes_risk_and_realised_loss(cli, trees, write):
    loss = "[loss]\nfell = { oak = 9, ash = 0, elm = 1 }\nkeep = { ash = 2, elm = 2, oak = 0 }"
    ran = cli("run --json", write("a.toml", TREES + loss))
    X = trees.drop(columns="kind")
    ash, elm, oak = bt.NaiveBayes().fit(X, trees["kind"]).predict_proba(X).T
    fell = 9 * oak + elm < 2 * (ash + elm)
    paid = np.where(
        fell, trees["kind"].map({"oak": 9, "ash": 0, "elm": 1}), 2 * (trees["kind"] != "oak")
    )
    decisions = ran.json["results"][0]["decisions"]
    assert_allclose(decisions["realised_loss"]["estimate"], paid.mean())
    assert decisions["actions"] == {"fell": fell.sum(), "keep": 90 - fell.sum()}
    assert 0 < decisions["bayes_risk"]["estimate"] < 2
    assert re.search(r"Bayes risk: .*Realised loss: ", cli("run a.toml").out, re.S)


def test_a_loss_skips_the_rows_that_the_fit_dropped(cli, write):
    text = 'model = "logistic"\ndata = "example:penguins"\nloss = "zero-one"\n'
    text += 'columns = ["sex", "body_mass_g"]\noptions = { missing = "drop" }'
    ran = cli("run --json --seed 1 --draws 50", write("a.toml", text))
    assert any("on 333 fitted rows" in note for note in ran.json["results"][0]["notes"])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("model = ", "not valid TOML"),
        ('model = "gaussian"', "'data' is missing"),
        (TREES + 'wieghts = "copies"', "did you mean 'weights'"),
        (TREES + "seed = 1", "belongs under [sampling]"),
        (TREES + '[sampling]\ndrop = ["age"]', "belongs at the top"),
        (TREES + "[sampling]\ndraw = 5", "did you mean 'draws'"),
        (TREES + "[sampling]\ndraws = true", "draws must be a whole number"),
        (TREES + "sampling = 3", "sampling must be a table"),
        (TREES + 'columns = "age"', "columns must be a list of names"),
        (TREES + 'columns = ["agee"]', "did you mean 'age'"),
        (TREES + '[read]\ndecimals = ","', "did you mean 'decimal'"),
        (TREES + '[read]\ntypes = { age = "txt" }', "did you mean 'text'"),
        (TREES + '[read]\ntypes = { soil = "number" }', "set read.missing = ["),
        (TREES + "[options]\nconcentraton = 2", "did you mean 'concentration'"),
        (TREES + '[options]\nconcentration = "2"', "must be a positive number"),
        (TREES + '[likelihoods]\nage = "poison"', "did you mean 'poisson'"),
        (TREES + '[likelihoods]\nagee = "poisson"', "did you mean 'age'"),
        (TREES + "[prior]\nshape = 1", "needs the key 'record'"),
        (TREES + '[prior]\nrecord = "Gama"', "did you mean 'Gamma'"),
        (TREES + '[prior]\nrecord = "ridge_prior"', "unknown prior record"),
        (TREES + '[prior]\nrecord = "Gamma"\nshap = 1', "did you mean 'shape'"),
        (TREES + '[prior]\nrecord = "Gamma"\nshape = 1', "also needs 'rate'"),
        (TREES + '[prior]\nrecord = "Gamma"\nshape = "1 + 1"\nrate = 1', "shape must be"),
        (TREES + "[loss]\nfell = 1", "a number for each of 'ash'"),
        (TREES + "[loss]\nfell = { oka = 1 }", "did you mean 'oak'"),
        (TREES + "[loss]\nfell = { oak = 1 }", "needs a cost for 'ash', 'elm'"),
    ],
)
def test_a_wrong_description_gets_one_message(cli, trees, write, text, said):
    message = cli("run", write("a.toml", text)).refusal
    assert message.startswith("error: a.toml: ")
    assert said in message


def test_the_index_links_the_reports_and_keeps_titles_as_text(cli, twin, write):
    specs = write("a b.toml", IRIS + 'title = "[/x] <b>|"'), write("...toml", IRIS)
    ran = cli("run --out out --markdown-only --figures none --seed 3", *specs)
    assert "[/x] <b>|" in ran.out
    files = {path.as_posix() for path in Path("out").rglob("*.*")}
    assert files == {"out/index.md", "out/a b/report.md", "out/report/report.md"}
    index = Path("out/index.md").read_text("utf-8")
    assert r"| [\[/x\] \<b\>\|](a%20b/report.md) | Gaussian estimation | pass | 3 |" in index
    assert "bayestwin run 'a b.toml' ...toml --out out --seed=3" in index
    assert f"bayestwin {bt.__version__}" in index


def test_two_descriptions_cannot_share_a_folder(cli, write):
    specs = write("a.toml", IRIS), write("deep/A.toml", IRIS)
    assert "same place" in cli("run --out out", *specs).refusal


def test_the_gallery_covers_the_descriptions_and_is_whole_and_small():
    def links(page):
        targets = re.findall(r"\]\(([^)]+)\)", page.read_text("utf-8"))
        return [page.parent / target for target in targets]

    pages = links(ROOT / "reports" / "index.md")
    assert {page.parent.name for page in pages} == {s.stem for s in ROOT.glob("models/*.toml")}
    assert all(links(page) for page in pages)
    files = [*pages, *(picture for page in pages for picture in links(page))]
    assert sum(path.stat().st_size for path in files) < 2_000_000


def test_a_report_says_what_it_is_about(cli, trees, write):
    loss = "[loss]\nfell = { oak = 9, ash = 0, elm = 1 }\nkeep = { ash = 2, elm = 2, oak = 0 }"
    spec = write("a.toml", 'title = "Which to fell"\n' + TREES + loss)
    cli("run --out out --figures none --seed 1", spec)
    page = Path("out/a/report.md").read_text("utf-8")
    assert page.startswith("# Which to fell\n\nNaive Bayes of 'kind' on 'girth', ")
    for words in ("from 90 rows", "the file 'trees.csv'", "| fell | 0 | 1 | 9 |"):
        assert words in page
    assert "<h1>Which to fell</h1>" in Path("out/a/report.html").read_text("utf-8")
    assert "held_out_loss" in json.loads(Path("out/a/result.json").read_text("utf-8"))["decisions"]
