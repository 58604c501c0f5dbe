"""Set the error that bt.twin states beside the true one, on small hierarchical models.

python -m benchmarks.twin_error [MODELS [FIRST]]
"""

import sys

import numpy as np
import pandas as pd

import bayestwin as bt
from tests.model_twin.small import KINDS, Groups, true_error


def trial(seed):
    kind, centred = KINDS[seed % len(KINDS)], bool(seed // len(KINDS) % 2)
    groups = Groups.simulate(kind, np.random.default_rng(seed))
    row = {"seed": seed, "kind": kind, "centred": centred}
    try:
        twin = bt.twin(groups.model(centred), seed=seed, progress=False)
    except bt.InputError as error:
        print(f"seed {seed}, {groups}: refused: {error}", flush=True)
        return row
    row |= {"stated": twin.error, "true": true_error(twin, groups.truth())}
    if row["true"] > row["stated"]:
        print(groups, row, flush=True)
    return row


def main(count=240, first=0):
    table = pd.DataFrame([trial(seed) for seed in range(first, first + count)])
    table["ratio"] = table["true"] / table["stated"]
    for name, rows in [*table.groupby("kind"), ("all", table)]:
        print(
            f"{name:13} {len(rows):4} models, {rows.ratio.isna().sum()} refused, "
            f"{(rows.ratio > 1).sum()} past their error; true over stated: median "
            f"{rows.ratio.median():.2f}, greatest {rows.ratio.max():.2f}"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
