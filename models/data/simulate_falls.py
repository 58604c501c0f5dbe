"""Write simulated-falls.csv beside this file. No real ward or patient is in it.

Twelve wards are followed for eight quarters, and each takes up night lights at some point. The
lights multiply the rate of falls by 0.7, ten years of age multiply it by 1.5, and the wards' log
rates have an sd of 0.4.
"""

from pathlib import Path

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
ward, quarter = np.divmod(np.arange(12 * 8), 8)
lights = quarter >= 2 + ward % 5
age = np.round(rng.normal(74, 4, 12)[ward] + rng.normal(0, 2.5, len(ward)), 1)
bed_days = rng.integers(1200, 2600, len(ward))
rate = 0.005 * 0.7**lights * 1.5 ** ((age - 74) / 10) * np.exp(rng.normal(0, 0.4, 12))[ward]
table = {
    "ward": np.array([*"ABCDEFGHIJKL"])[ward],
    "quarter": quarter + 1,
    "night_lights": np.where(lights, "yes", "no"),
    "mean_age": age,
    "bed_days": bed_days,
    "falls": rng.poisson(rate * bed_days),
}
pd.DataFrame(table).to_csv(Path(__file__).with_name("simulated-falls.csv"), index=False)
