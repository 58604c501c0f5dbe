import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def plots():
    """Sixty rows with every kind of column and outcome."""
    rng, n = np.random.default_rng(5), 60
    trials = rng.integers(3, 12, n)
    return pd.DataFrame(
        {
            "x": rng.gamma(4, 0.5, n),
            "z": rng.normal(1, 0.6, n),
            "dose": rng.choice([2, 5, 10], n),
            "soil": rng.choice(["clay", "loam", "sand"], n),
            "site": rng.choice(["1.1", "1.10", "2", "east"], n),
            "block": rng.choice([1, 2, 3], n),
            "y": rng.gamma(3, 1, n),
            "share": rng.beta(3, 4, n),
            "count": rng.poisson(2.5, n),
            "trials": trials,
            "hits": rng.binomial(trials, 0.4),
            "alive": rng.choice(["no", "yes"], n),
            "grade": rng.choice([1, 2, 10], n),
        }
    )
