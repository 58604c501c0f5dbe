"""A fingerprint of the data, for reports."""

from hashlib import sha256
from typing import Any

import numpy as np

from bayestwin.tables.table import as_table


def digest(*columns: Any) -> str:
    """Return a SHA-256 digest of tables, targets and weights, whichever library holds them."""
    state = sha256()
    for values in columns:
        if values is None or np.isscalar(values):
            state.update(repr(values).encode())
            continue
        table = as_table(values, flat=True, sparse=True)
        state.update(repr((table.n_rows, table.names)).encode())
        if table.sparse:
            for part in (table.matrix.indptr, table.matrix.indices, table.matrix.data):
                state.update(part.astype("<f8").data)
            continue
        for column, kind in enumerate(table.kinds):
            if kind in ("text", "category"):
                labels = table.labels(column)
                state.update(repr(labels.levels).encode())
                state.update(labels.codes.astype("<i8").data)
            else:
                state.update(table.numbers(column).astype("<f8").data)
    return state.hexdigest()
