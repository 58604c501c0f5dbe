"""The examples run, and the tutorial shows what they print and draw."""

import re

import pytest

from examples.build_tutorial import EXAMPLES, PICTURES, TRANSCRIPT, TUTORIAL, run

NUMBER = re.compile(r"(about )?(-?\d+(?:\.(\d+))?)")
SECTIONS = {
    shown["script"]: section
    for section in TUTORIAL.read_text(encoding="utf-8").split("\n## ")
    if (shown := TRANSCRIPT.search(section))
}


def assert_reads_alike(printed, shown):
    """The last decimal may round the other way, and NUTS may move "about" a number by 2%."""
    assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split()
    for ours, theirs in zip(NUMBER.finditer(printed), NUMBER.finditer(shown), strict=True):
        sampled, number, decimals = theirs.groups()
        slack = 1.01 * 10.0 ** -len(decimals) if decimals else 0
        assert float(ours[2]) == pytest.approx(float(number), abs=slack, rel=0.02 * bool(sampled))


@pytest.mark.parametrize("script", sorted(path.name for path in EXAMPLES.glob("[0-9]*.py")))
def test_the_tutorial_shows_what_the_example_gives(script, tmp_path):
    section = SECTIONS[script]
    assert_reads_alike(run(script, tmp_path), TRANSCRIPT.search(section)["output"])
    linked = set(re.findall(r"\(pictures/(\w+\.png)\)", section))
    assert {path.name for path in tmp_path.iterdir()} == linked
    assert all((PICTURES / name).is_file() for name in linked)


@pytest.mark.parametrize("script", SECTIONS)
def test_the_prose_quotes_only_decimals_that_were_printed(script):
    decimals = re.compile(r"\d+\.\d+")
    prose, output = (
        TRANSCRIPT.sub("", SECTIONS[script]),
        TRANSCRIPT.search(SECTIONS[script])["output"],
    )
    assert set(decimals.findall(prose)) <= set(decimals.findall(output))


@pytest.mark.parametrize(
    "stale", ["fail 0.52, 4, about 100", "pass 0.54, 4, about 100", "pass 0.52, 5, about 100"]
)
def test_stale_output_is_noticed(stale):
    assert_reads_alike("pass 0.53, 4, about 101", "pass 0.52, 4, about 100")
    with pytest.raises(AssertionError):
        assert_reads_alike("pass 0.52, 4, about 100", stale)
