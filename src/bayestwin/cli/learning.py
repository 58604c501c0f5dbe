"""Fit an analysis in one pass over its data, keeping as many rows as a comparison needs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags

from bayestwin import limits
from bayestwin.cli import console
from bayestwin.cli.analysis import Analysis
from bayestwin.cli.booleans import convert_bernoulli
from bayestwin.cli.labels import require_classes, slope_columns, types_of_likelihoods
from bayestwin.cli.sources import Example, Source, chunks, locating, open_source
from bayestwin.comparison.rows import Rows
from bayestwin.comparison.tabulation import left_out_groups
from bayestwin.errors import InputError, listing, unknown
from bayestwin.estimators.base import TwinEstimator
from bayestwin.interface.protocols import HasGroups, Streams
from bayestwin.tables.files import joined
from bayestwin.tables.files.cells import tidy

SUBSAMPLE_CELLS = 1_000_000
_FEWEST_ROWS = 1_000


@dataclass(frozen=True)
class Roles:
    """What each column that is read is for. Those ``apart`` hold groups, and are not fitted."""

    columns: list[str]
    target: str | None
    weights: str | None
    per_row: Mapping[str, str]
    apart: list[str]

    @property
    def names(self) -> list[str]:
        """Every column that is read."""
        single = filter(None, (self.target, self.weights))
        return [*self.columns, *single, *self.per_row.values(), *self.apart]

    def split(self, frame: pd.DataFrame) -> tuple[Any, Any, Any]:
        """Return ``X``, ``y`` and the weights. A lone column with no target is one-dimensional."""
        lone = self.target is None and len(self.columns) == 1
        y, weights = (name and frame[name] for name in (self.target, self.weights))
        return frame[self.columns[0] if lone else self.columns], y, weights

    def arguments(self, frame: pd.DataFrame) -> dict[str, Any]:
        """Return the estimator's other arguments that have a value for each row."""
        return {name: frame[column] for name, column in self.per_row.items()}


@dataclass(frozen=True, kw_only=True, eq=False)
class Learnt:
    """A fitted estimator, the rows that were kept, and how many there were in all."""

    estimator: TwinEstimator
    roles: Roles
    kept: pd.DataFrame | None
    n_rows: int
    notes: list[str]

    def left_out_groups(self, by: str | None) -> dict[str, pd.DataFrame]:
        """Return the table of a grouping's groups, each left out whole. It needs all the rows."""
        if by is None:
            return {}
        assert self.kept is not None
        roles = replace(self.roles, columns=[*self.roles.columns, *self.roles.apart])
        rows = Rows(*roles.split(self.kept), per_row=roles.arguments(self.kept))
        with locating(self.kept):
            return left_out_groups(self.estimator, rows, tidy(by))


class Subsample:
    """A simple random sample from a stream: the rows whose random keys are least, in order.

    It depends on the seed and on the rows, and not on how they are cut into chunks.
    """

    def __init__(self, size: int, seed: int) -> None:
        self._size, self._rng = size, np.random.default_rng(seed)
        self._keys = np.empty(0)
        self.rows: pd.DataFrame | None = None

    def add(self, chunk: pd.DataFrame) -> None:
        """Offer more rows."""
        keys = self._rng.random(len(chunk))
        if len(self._keys) == self._size:
            chunk, keys = chunk[hopeful := keys < self._keys.max()], keys[hopeful]
        keys = np.concatenate([self._keys, keys])
        least = np.sort(np.argpartition(keys, min(self._size, len(keys)) - 1)[: self._size])
        self._keys, self.rows = keys[least], pd.concat([self.rows, chunk]).iloc[least]


def _open(analysis: Analysis) -> tuple[Source, Roles, list[str]]:
    """Return a source of only the columns that have a role, those roles, and notes on them."""
    assert analysis.estimator is not None
    target, weights = (tidy(name) if name else None for name in (analysis.target, analysis.weights))
    columns, drop = ([*map(tidy, names)] for names in (analysis.columns, analysis.drop))
    supervised = get_tags(analysis.estimator).target_tags.required
    if not supervised and target:
        if columns:
            raise InputError(f"{analysis.model} takes one target or some columns, but not both")
        columns, target = [target], None
    apart = []
    if analysis.by is not None and not isinstance(analysis.estimator, HasGroups):
        by = tidy(analysis.by)
        whole = ":" not in by or by in open_source(analysis.data, analysis.read).columns
        apart = [by] if whole else by.split(":")
    named = [*columns, *drop, *filter(None, (target, weights)), *analysis.per_row.values(), *apart]
    if twice := {name for name in named if named.count(name) > 1}:
        raise InputError(
            f"{listing(sorted(twice))} is named twice among the columns, target, weights, "
            "groups to leave out and dropped columns; name it once"
        )

    source, notes = None, []
    labels: list[str] = []
    groups = analysis.estimator.get_params(deep=False).get("groups") or []
    if drop or groups or not columns or (supervised and not target):
        source = open_source(analysis.data, analysis.read, expected=named)
        if isinstance(source, Example) and not target and source.target not in named:
            if supervised:
                target = source.target
            else:
                drop.append(source.target)
        if supervised and not target:
            raise InputError(
                f"{analysis.model} needs a target; name one of {listing(source.columns, 20)} with "
                "--target, or with the key 'target' of a description"
            )
        for name in named:
            if name not in source.columns:
                raise unknown("column", name, source.columns)
        columns = columns or [
            name for name in source.columns if name not in {*named, *drop, target}
        ]
        if isinstance(analysis.estimator, HasGroups):
            labels = analysis.estimator.label_columns(source.columns)
        slopes = slope_columns(groups, source.columns)
        columns = list(dict.fromkeys([*columns, *labels, *slopes]))
        if not columns:
            raise InputError(f"no column is left to learn from, of {listing(source.columns)}")
        if drop:
            notes.append(f"Columns left out: {listing(drop, 20)}.")
    roles = Roles(columns, target, weights, analysis.per_row, apart)
    labels += apart
    if target and is_classifier(analysis.estimator):
        labels.append(target)
    types = types_of_likelihoods(getattr(analysis.estimator, "likelihoods", None), columns)
    types |= dict.fromkeys(labels, "label")
    if source is None or types or set(source.columns) != set(roles.names):
        read = {**analysis.read, "types": types | analysis.read.get("types", {})}
        source = open_source(analysis.data, read, columns=roles.names, expected=named)
    if weights:
        notes.append(f"Each row counts as many times as {weights!r} says.")
    notes += [f"{name!r} holds the groups to leave out, and is not fitted." for name in apart]
    notes += [f"Each row's {name} is its {column!r}." for name, column in roles.per_row.items()]
    return source, roles, notes


def learn(analysis: Analysis, *, keep: Literal["nothing", "subsample", "all"]) -> Learnt:
    """Fit the analysis's estimator. One that has sufficient statistics never holds all the rows."""
    source, roles, notes = _open(analysis)
    estimator, n_rows = clone(analysis.estimator), 0
    streaming = isinstance(estimator, Streams) and keep != "all" and analysis.by is None
    size = max(SUBSAMPLE_CELLS // len(roles.names), _FEWEST_ROWS)
    held, subsample = [], Subsample(size, analysis.sampling.seed)
    guessed = roles.target not in analysis.read.get("types", {}) and is_classifier(estimator)
    with console.bar("Reading") as advance:
        for chunk in chunks(source):
            if guessed and not n_rows:
                require_classes(chunk[roles.target])
            n_rows += len(chunk)
            with locating(chunk):
                convert_bernoulli(chunk, estimator, roles.columns)
                if streaming:
                    X, y, weights = roles.split(chunk)
                    estimator.partial_fit(X, y, sample_weight=weights, **roles.arguments(chunk))
            if not streaming:
                limits.HELD_CELLS.check(n_rows * len(roles.names), analysis.data)
                held.append(chunk)
            elif keep == "subsample":
                subsample.add(chunk)
            advance(source.progress)
    kept = subsample.rows
    if not streaming:
        kept = joined(held)
        with locating(kept):
            estimator.fit(*roles.split(kept), **roles.arguments(kept))
    estimator.notes_  # noqa: B018 - raises if the rows were too few, which partial_fit allows
    return Learnt(
        estimator=estimator, roles=roles, kept=kept, n_rows=n_rows, notes=[*source.notes, *notes]
    )
