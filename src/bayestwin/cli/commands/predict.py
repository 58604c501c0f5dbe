"""``bayestwin predict``: a saved model on new rows, a chunk at a time."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor

import bayestwin
from bayestwin._support.atomic import atomic_path
from bayestwin.cli import console
from bayestwin.cli.estimators import per_row_columns
from bayestwin.cli.losses import read_loss
from bayestwin.cli.new_rows import NewRows
from bayestwin.cli.paths import require_writable
from bayestwin.cli.sources import chunks, locating
from bayestwin.cli.status import Status
from bayestwin.errors import InputError, Message, Option, listing
from bayestwin.formulas.fitted import FormulaFit
from bayestwin.interface.protocols import GivesIntervals
from bayestwin.interface.summaries import tail_probabilities
from bayestwin.model_twin.saved import SavedTwin
from bayestwin.report.record import strict_json
from bayestwin.tables.files import write_csv
from bayestwin.tables.table import FILL_OR_REMOVE

type Columns = dict[str, Any]
type Answerer = Callable[[Any, Columns], Columns | pd.DataFrame]


def predict(
    file: Path,
    data: str,
    read: Mapping[str, Any],
    *,
    loss: str | None,
    level: float,
    keep: Sequence[str],
    per_row: Mapping[str, str],
    options: Mapping[str, Any],
    out: Path | None,
    as_json: bool,
) -> Status:
    """Write a row of answers for each row of the data, in the same order."""
    tail_probabilities(level)
    require_writable(out, file, data, loss)
    model = bayestwin.load(file)
    if isinstance(model, SavedTwin):
        raise InputError(f"{str(file)!r} holds a twin's posterior, and no model to predict with")
    if isinstance(model, FormulaFit):
        unused = {"--loss": loss, "--per-row": per_row, "--option": options}
        if flags := [flag for flag, value in unused.items() if value]:
            raise InputError(f"the model of a formula takes no {flags[0]}")
        answer: Answerer = lambda X, _: model.predictions(X, level)  # noqa: E731
    else:
        _set_options(model, options)
        answer = _answerer(model, None if loss is None else read_loss(loss, model), level)
        per_row = per_row_columns(model, per_row)
    rows = NewRows(model, data, read, keep, per_row.values())

    n_blank = 0

    def frames(advance: Callable[[float], None]) -> Iterator[pd.DataFrame]:
        nonlocal n_blank
        for chunk in chunks(rows.source):
            with locating(chunk):
                X = rows.features(chunk)
            X = X if (complete := _answerable(model, X)).all() else X[complete]
            with locating(X), _offering_blanks():
                given = {name: chunk.loc[X.index, column] for name, column in per_row.items()}
                answers = pd.DataFrame(answer(X, given), X.index)
            if clash := [name for name in rows.keep if name in answers]:
                raise InputError(f"the output has its own {listing(clash)}; rename that column")
            if len(X) < len(chunk):
                n_blank += len(chunk) - len(X)
                answers = _with_blanks(answers, chunk.index)
            yield pd.concat([chunk[rows.keep], answers], axis=1)
            advance(rows.source.progress)

    with console.bar("Predicting", live=out is not None or not sys.stdout.isatty()) as advance:
        pieces = (_json if as_json else _csv)(frames(advance))
        if out is None:
            for piece in pieces:
                console.write(piece)
        else:
            _write_file(pieces, out, mark=not as_json)
    for note in rows.source.notes:
        console.note(note)
    if n_blank:
        console.note(f"Rows with missing cells have empty answers ({n_blank:,} in all).")
    if out is not None and out.suffix.lower() in (".xlsx", ".xls", ".parquet"):
        console.note(f"{out} holds {'JSON' if as_json else 'CSV'}, whatever its name says.")
    if out is not None:
        console.say(f"Wrote {out}")
    return Status.PASS


def _set_options(model: Any, options: Mapping[str, Any]) -> None:
    if fixed := [name for name in options if name not in model.prediction_options]:
        free = listing(model.prediction_options) or "nothing"
        raise InputError(f"only a new fit can change {listing(fixed)}; here you can set {free}")
    model.set_params(**options)


def _answerable(model: Any, X: pd.DataFrame) -> Any:
    """Return which rows are to be answered or refused. The others get empty answers."""
    if isinstance(model, FormulaFit):
        return X.notna().all(axis=1) | (model.design.missing != "drop")
    return model.row_weights(X) > 0


@contextmanager
def _offering_blanks() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        drop = Option("missing", "drop")
        remedy = Message("fill them, or fit with ", drop, " to get empty answers for those rows")
        parts = Message(error).parts
        raise InputError(*(remedy if part == FILL_OR_REMOVE else part for part in parts)) from error


def _with_blanks(answers: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    """Return the answers with an empty row for each other index. Integers stay integers."""
    whole = {name: "Int64" for name in answers if answers[name].dtype.kind == "i"}
    return answers.astype(whole).reindex(index)


def _answerer(model: Any, costs: pd.DataFrame | None, level: float) -> Answerer:
    """Return a function from the model's columns, and its other arguments for each row."""
    if is_classifier(model):
        return lambda X, _: _classes(model, X, costs)
    if not is_regressor(model):
        return lambda X, given: _densities(model, X, level, given)
    if not getattr(model, "has_intervals_", True):
        console.note("Intervals need draws, which `compare --save` keeps and `fit --save` has not.")
    elif isinstance(model, GivesIntervals):
        return lambda X, given: _measurements(model, X, level, given)
    return lambda X, _: {"prediction": model.predict(X)}


def _classes(model: Any, X: Any, costs: pd.DataFrame | None) -> Columns:
    probabilities, classes = model.predict_proba(X), model.classes_
    columns = {"prediction": classes[probabilities.argmax(axis=1)]}
    columns |= _by_label("probability", classes, probabilities)
    if costs is not None:
        risks = bayestwin.risk(probabilities, costs, classes=classes).to_numpy()
        columns |= _by_label("risk", costs.index, risks)
        columns["decision"] = costs.index.to_numpy()[risks.argmin(axis=1)]
    return columns


def _measurements(model: Any, X: Any, level: float, given: Columns) -> Columns:
    lower, upper = model.predict_interval(X, level, **given).T
    return {"prediction": model.predict(X), "lower": lower, "upper": upper}


def _densities(model: Any, X: Any, level: float, given: Columns) -> Columns:
    """Return each row's log density, and the ends of the predictive interval for a new row."""
    columns = {"log_density": model.score_samples(X, **given)}
    if not isinstance(model, GivesIntervals):
        return columns
    ends = np.asarray(model.predict_interval(level=level, **given))
    ends = ends if given else np.broadcast_to(ends, (len(X), *ends.shape))
    if ends.ndim == 2:
        return columns | {"lower": ends[:, 0], "upper": ends[:, 1]}
    for name, (lower, upper) in zip(X.columns, ends.transpose(1, 2, 0), strict=True):
        columns |= {f"lower[{name}]": lower, f"upper[{name}]": upper}
    return columns


def _by_label(name: str, labels: Iterable[Any], matrix: np.ndarray) -> Columns:
    return {f"{name}[{label}]": values for label, values in zip(labels, matrix.T, strict=True)}


def _csv(frames: Iterable[pd.DataFrame]) -> Iterator[str]:
    for index, frame in enumerate(frames):
        write_csv(frame, text := io.StringIO(newline=""), header=index == 0)
        yield text.getvalue()


def _json(frames: Iterable[pd.DataFrame]) -> Iterator[str]:
    """Yield one JSON object in pieces, with a line for each row."""
    before = '{"predictions": [\n'
    for frame in frames:
        for values in frame.itertuples(index=False, name=None):
            yield before + strict_json(dict(zip(frame, values, strict=True)), indent=None)
            before = ",\n"
    yield "\n]}\n"


def _write_file(pieces: Iterator[str], path: Path, *, mark: bool) -> None:
    with atomic_path(path) as temporary:
        first = next(pieces)
        # Without the mark, Excel reads anything beyond ASCII in the local code page.
        encoding = "utf-8-sig" if mark and not first.isascii() else "utf-8"
        with temporary.open("w", encoding=encoding, newline="") as stream:
            stream.write(first)
            stream.writelines(pieces)
