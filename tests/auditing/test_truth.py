"""A result with a verdict is true only for a pass."""

from dataclasses import replace

import pytest

import bayestwin as bt
from bayestwin.auditing import Audit, Check
from tests.families import fitted
from tests.prepared import prepared


@pytest.mark.parametrize("verdict", ["pass", "fail", "inconclusive", "skipped"])
def test_every_kind_of_result(verdict):
    audit = Audit([check := Check("draws", verdict)])
    comparison = replace(prepared("gaussian"), audit=audit)
    assert [bool(each) for each in (check, audit, comparison)] == [verdict == "pass"] * 3


def test_asserting_an_audit_of_wrong_answers_fails():
    posterior = fitted("gaussian")[0].posterior_
    right = posterior.sample((4, 1000), seed=1)
    assert bt.audit(posterior.layout.unflatten(right), posterior)
    assert not bt.audit(posterior.layout.unflatten(1.1 * right), posterior)
    assert not bt.audit_map(posterior.layout.unflatten(1.1 * posterior.mode()), posterior)
