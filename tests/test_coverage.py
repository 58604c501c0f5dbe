"""At its smallest useful size, every estimator's 95% intervals cover, for a centre and a spread."""

import numpy as np
import pytest
from scipy import stats

from bayestwin.interface import registry
from benchmarks.interval_coverage import STUDIES, hits

LEAST = 0.93
LEAST_FOR_A_SPREAD = {"Gaussian, two columns": 0.88, "Robust, one column": 0.85}  # as in the manual
REPEATS = {
    "Regression": 100,
    "Lasso": 60,
    "Robust": 25,
    "Logistic": 60,
    "Multilevel": 60,
    "Meta-analysis": 60,
}


def test_every_estimator_has_a_study():
    rng = np.random.default_rng(0)
    studied = {type(study(rng, sizes[0])[0]) for study, sizes in STUDIES.values()}
    assert studied == set(map(registry.estimator_type, registry.BUILT_IN))


@pytest.mark.parametrize("name", STUDIES)
def test_intervals_cover(name):
    """An estimator that covers so often fails one time in 200."""
    (study, sizes), repeats = STUDIES[name], REPEATS.get(name.partition(",")[0], 300)
    found = hits(study, sizes[0], repeats).sum()
    least = [LEAST, LEAST_FOR_A_SPREAD.get(name, LEAST)][: len(found)]
    assert (found >= stats.binom.ppf(0.005, repeats, least)).all(), found
