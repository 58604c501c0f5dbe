import numpy as np
import pytest

import bayestwin as bt
from bayestwin.auditing import check_mode
from tests.auditing.toys import Correlated, dirichlet, found


def test_the_limit_is_a_thousandth_of_an_sd():
    posterior = Correlated(2, sd=200.0)
    assert check_mode([3.19, 2.81], posterior).verdict == "pass"
    check = check_mode({"x": [3.19, 2.78]}, posterior)
    assert found(check) == [("x[i1]", "mode")]
    assert check.findings[0].size == pytest.approx(-1.1e-3)


def test_a_mode_on_the_edge_is_checked_in_probabilities():
    posterior = dirichlet([4, 2, 1])
    assert check_mode([0.75, 0.25, 2e-9], posterior).verdict == "pass"
    assert check_mode(np.array([4, 2, 1]) / 7, posterior).verdict == "fail"


def test_components_without_a_mode_or_a_spread_are_left_out_and_named():
    check = check_mode([0, 1, np.nan, 1, 0.75, 0.25], dirichlet([3.5, 1.5, 0.5], [9], [4, 2]))
    assert check.verdict == "pass"
    assert check.reasons[1:] == [
        "Left out, having no unique mode: 'p[i0]', 'p[i1]', 'p[i2]'.",
        "Left out, being constant: 'p[i3]'.",
    ]
    assert check_mode([0, 1, 0], dirichlet([3.5, 1.5, 0.5])).verdict == "skipped"


def test_nan_is_inconclusive():
    assert check_mode([3, np.nan], Correlated(2)).verdict == "inconclusive"


def test_rounding_excuses_only_errors_of_its_own_size():
    posterior = Correlated(1, mean=1e9, sd=1e-5)
    assert "beyond float64" in check_mode([1e9 + 2e-7], posterior).reasons[0]
    assert check_mode([1e9], posterior).verdict == "inconclusive"
    assert check_mode([1e9 + 1e-4], posterior).verdict == "fail"


def test_a_users_map_is_checked_in_one_call():
    fit = bt.BayesianGaussian("reference").fit([4.0, 5.0, 6.0])
    mapping = {"names": {"location": "mu", "variance": "sd"}, "transforms": {"variance": np.square}}
    assert bt.audit_map({"mu": 5, "sd": 0.4**0.5}, fit, **mapping).verdict == "pass"
    early = {"location": 5.01, "variance": 0.4}
    assert found(bt.audit_map(early, fit)) == [("location", "mode")]
    assert bt.audit_map(early, fit, tolerance=0.1).verdict == "pass"
    with pytest.raises(bt.InputError, match="one point, not 6"):
        bt.audit_map({"posterior": dict.fromkeys(early, np.ones((2, 3)))}, fit)
    with pytest.raises(bt.InputError, match="tolerance must be"):
        bt.audit_map(early, fit, tolerance=0)
