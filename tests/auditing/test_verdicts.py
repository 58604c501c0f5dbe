import pytest

from bayestwin.auditing import Audit, Check, Finding
from bayestwin.auditing.verdicts import failure


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        (["pass", "skipped"], "pass"),
        (["pass", "inconclusive"], "inconclusive"),
        (["inconclusive", "fail", "pass"], "fail"),
        (["skipped"], "inconclusive"),
        ([], "inconclusive"),
    ],
)
def test_the_worst_check_decides(verdicts, expected):
    assert Audit([Check("any", verdict) for verdict in verdicts]).verdict == expected


def test_the_deciding_reasons_come_first():
    result = Audit([Check("mode", "pass", ["Near."]), Check("draws", "fail", ["Far."])])
    assert result.reasons == ["draws: Far.", "mode: Near."]
    assert str(result) == "Verdict: fail\nmode: pass\n  - Near.\ndraws: fail\n  - Far."


def test_a_long_list_of_findings_hides_no_property():
    findings = [
        Finding(parameter=f"x{at}", property=kind, size=1.0, detail="off", cause="chance")
        for at, kind in enumerate(["centre"] * 10 + ["tail"])
    ]
    check = failure("draws", findings)
    assert len(check.findings) == 11
    assert check.reasons[3].startswith("x10 (tail)")
    assert "7 more" in check.reasons[4]


def test_a_pass_with_something_unchecked_is_told_apart():
    whole = Check("density", "pass", ["Alike."])
    assert Audit([whole]).complete
    partial = Audit(
        [whole, Check("mode", "pass", left_out=["p"]), Check("draws", "skipped", ["None exact."])]
    )
    assert (partial.verdict, partial.complete) == ("pass", False)
    assert partial.checked == ["density", "mode"]
    assert partial.unchecked == {"mode": "Not tested in full: 'p'.", "draws": "None exact."}
