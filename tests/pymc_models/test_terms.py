import numpy as np
import pandas as pd
import pytest

from bayestwin.pymc_models.terms import named_terms
from bayestwin.tables.design import Design
from bayestwin.tables.table import as_table


@pytest.mark.parametrize("intercept", [True, False])
def test_both_encoders_give_one_matrix(intercept):
    X = pd.DataFrame(
        {
            "town": list("bcabca"),
            "height": np.arange(6.0),
            "dose": pd.Categorical([2.0, 1, 1, 2, 0.5, 1], categories=[2, 7, 1, 0.5]),
            "day": pd.Categorical(pd.to_datetime(["2020-01-02", "2020-01-01"] * 3)),
            "paid": pd.Categorical([True, False, False] * 2),
            "flag": [True, False] * 3,
        }
    ).set_axis([5, 3, 3, 1, 0, 9])
    design = Design.of(table := as_table(X), None)
    found = named_terms(table, design.labels(intercept=intercept), {0, 2, 3, 4})
    assert np.array_equal(found, design.matrix(table, intercept=intercept))
