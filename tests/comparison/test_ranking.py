"""Which components a short table or a picture shows."""

from dataclasses import replace

import numpy as np

import bayestwin as bt
from bayestwin.comparison.ranking import notable
from tests.prepared import prepare


def test_a_component_whose_chains_never_move_comes_first(rng):
    X, y = rng.normal(size=(40, 9)), rng.normal(size=40)
    result = prepare(bt.BayesianLinearRegression().fit(X, y), X, y, draws=20)
    table = result.table.assign(r_hat=np.where(np.arange(11) == 6, np.inf, 1))
    assert notable(replace(result, table=table), 4)[0] == 6
