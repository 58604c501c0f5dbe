"""A saved model reads new rows as it read those that it was fitted on, or refuses them."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayestwin as bt

FIT = "fit regression {} --target y --prior reference --save m"
Y = [12.1, 13.9, 16.2, 17.8, 20.1]
LINE = [12.04, 14.03, 16.02, 18.01, 20.0]


@pytest.fixture
def sheet(cli):
    """One sheet of shares: as a workbook holds it, as it shows it, and in Parquet."""
    frame = pd.DataFrame({"share": [0.1, 0.2, 0.3, 0.4, 0.5], "y": Y})
    frame.to_excel("s.xlsx", index=False)
    frame.to_parquet("s.parquet")
    frame.assign(share=["10%", "20%", "30%", "40%", "50%"]).to_csv("s.csv", index=False)


def predictions(cli, words):
    return cli(f"predict m {words}").csv["prediction"]


@pytest.mark.usefixtures("sheet")
class TestPercentages:
    def test_signs_after_a_fit_without_them(self, cli):
        cli(FIT.format("s.xlsx"))
        assert "--percent fraction" in cli("predict m s.csv").refusal
        assert_allclose(predictions(cli, "s.csv --percent fraction"), LINE)

    def test_no_signs_after_a_fit_with_them(self, cli):
        cli(FIT.format("s.csv"))
        assert_allclose(predictions(cli, "s.csv"), LINE)
        for words in ("s.xlsx", "s.parquet", "s.csv --percent fraction"):
            assert "--percent points" in cli(f"predict m {words}").refusal
        Path("points.csv").write_text("share\n10\n")
        assert_allclose(predictions(cli, "points.csv --percent points"), LINE[:1])

    def test_fractions_suit_every_file(self, cli):
        cli(FIT.format("s.csv --percent fraction"))
        for name in ("s.csv", "s.xlsx", "s.parquet"):
            assert_allclose(predictions(cli, name), LINE)
        model = bt.load("m")
        frame = bt.read_table("s.csv", like=model.readings_)
        assert_allclose(model.predict(frame[["share"]]), LINE)


def fitted_on(cli, cells, flags=""):
    frame = pd.DataFrame({"x": cells, "y": Y})
    frame.to_csv("old.csv", sep="\t", decimal=",", index=False)
    assert cli(FIT.format(f"old.csv {flags}")).status == 0


@pytest.mark.parametrize(
    ("cells", "flags", "new"),
    [
        ([f"2024-02-{day}" for day in range(25, 30)], "--types x=date", "2024-02-27"),
        (["a", "A", "b", "B", "c"], "--letter-case lower", "B"),
        (["NA", "NA", "EU", "EU", "US"], "--not-missing NA", "NA"),
        (["NA", "NA", "EU", "eu", "EU"], "--types x=verbatim", "NA"),
    ],
)
def test_reading_options_need_not_be_given_again(cli, cells, flags, new):
    fitted_on(cli, cells, flags)
    Path("new.csv").write_text(f"x\n{new}\n")
    expected = {"2024-02-27": 16.02, "B": 17.0, "NA": 13.0}[new]
    assert_allclose(predictions(cli, "new.csv"), [expected])


@pytest.mark.parametrize(
    ("cells", "flags", "new", "said"),
    [
        (["$1", "$2", "$3", "$4", "$5"], "", "€3", "is in €, but was fitted in $"),
        ([1, 2, 3, 4, 5], "--missing -999", "-999", "missing"),
        (["1.100", "1.200", "1.300", "1.400", "1.500"], "--decimal ,", "1.300", "could mean 1300"),
    ],
)
def test_what_the_fit_read_otherwise_is_refused(cli, cells, flags, new, said):
    fitted_on(cli, cells, flags)
    Path("new.csv").write_text(f"x\n{new}\n", "utf-8")
    assert said in cli("predict m new.csv").refusal


def test_an_inferred_encoding_is_told_once(cli):
    Path("old.csv").write_text("größe,y,z\n1,2,0\n2,4,0\n3,7,0\n4,8,0\n", "cp1252")
    assert cli(FIT.format("old.csv --drop z")).err.count("--encoding cp1252") == 1
