"""Programs written against a release keep working."""

import json
from pathlib import Path

import pytest

from tests.interface import interface

RELEASES = sorted((Path(__file__).parent / "fixtures").glob("release_*"))
NEVER_DOCUMENTED = {"BayesianLasso.solve": "widen"}  # arguments that have since gone
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def accepts_the_same_calls(old, new):
    """Old parameters keep their places, kinds and defaults, and new ones have defaults."""

    def positional(parameters):
        return [each for each in parameters if each[1] == "POSITIONAL_OR_KEYWORD"]

    required = {each[0] for each in old if each[2] is None}  # giving one a default breaks no call
    new = [[name, kind, None if name in required else default] for name, kind, default in new]
    return (
        positional(new)[: len(positional(old))] == positional(old)
        and all(each in new for each in old)
        and all(each in old or each[2] is not None or each[1].startswith("VAR_") for each in new)
    )


@pytest.mark.parametrize(
    "new",
    [
        [],
        [["level", "KEYWORD_ONLY", "0.95"]],
        [["level", "POSITIONAL_OR_KEYWORD", "0.9"]],
        [["X", "POSITIONAL_OR_KEYWORD", "None"], ["level", "POSITIONAL_OR_KEYWORD", "0.95"]],
        [["level", "POSITIONAL_OR_KEYWORD", "0.95"], ["seed", "KEYWORD_ONLY", None]],
    ],
    ids=["removed", "keyword-only", "other default", "displaced", "newly required"],
)
def test_a_broken_signature_is_noticed(new):
    assert not accepts_the_same_calls([["level", "POSITIONAL_OR_KEYWORD", "0.95"]], new)


@each_release
def test_names_arguments_and_flags_remain(release):
    old, new = json.loads((release / "interface.json").read_text()), interface()
    assert old["names"].keys() - new["names"].keys() == set()
    changed = [
        name
        for name, parameters in old["names"].items()
        if not accepts_the_same_calls(
            [each for each in parameters if each[0] != NEVER_DOCUMENTED.get(name)],
            new["names"][name],
        )
    ]
    assert changed == []
    for command, flags in old["flags"].items():
        assert set(flags) <= set(new["flags"][command])
