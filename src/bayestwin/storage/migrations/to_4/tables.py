"""From format 3 to format 4: naive Bayes."""

import numpy as np

from bayestwin.storage.records import PlainModel, PlainRecord

_SCIKIT_LEARNS_WORDS = r"(?u)\b\w\w+\b"
_CURVATURE_PER_ROW = 0.1  # about that of the log loss in one weight


def lift(model: PlainModel) -> None:
    """Keep the old splitting of words and the old intervals, and give weights a quadratic loss."""
    for column in model.records("TextColumn"):
        column["token_pattern"] = model.arguments["token_pattern"] = _SCIKIT_LEARNS_WORDS
    for statistics in model.records("WeightedStatistics"):
        model.arguments["fixed_weights"] = True
        _lift_weights(statistics)


def _lift_weights(statistics: PlainRecord) -> None:
    """Stand in for the rows' loss, which was not saved, with one that gives the same weights."""
    counts = statistics.fields.pop("saved_counts")
    weights = np.where(counts > 0, statistics["saved_weights"], 1.0)
    shares = 1.0 * (counts > 0)
    for block in statistics["multinomial"]:  # whose columns have one weight between them
        shares[block["columns"]] /= len(block["columns"])
    curvature = _CURVATURE_PER_ROW * counts * shares
    exponent = np.array([np.average(weights, weights=shares) if counts.any() else 1.0])
    loss = {
        "of_weights": _quadratic(weights, curvature, (weights - exponent) * shares / 0.25**2),
        "of_exponent": _quadratic(exponent, curvature.sum(keepdims=True), (exponent - 1) / 0.5**2),
        "count": float(counts.max()),
    }
    statistics["saved_loss"] = PlainRecord("WeightLoss", loss)
    statistics["saved_weights"] = weights if counts.any() else None
    if (sample := statistics["sample"]) is not None:  # only a pickle holds one
        share = 1 - counts.max() / statistics["class_counts"].sum()
        totals = (share * statistics["class_counts"]).tolist()
        sample["totals"] = dict(zip(statistics["classes"], totals, strict=True))
        statistics["saved_weights"] = None


def _quadratic(best: np.ndarray, curvature: np.ndarray, prior_gradient: np.ndarray) -> PlainRecord:
    """Return the loss that, with a prior of this gradient there, is least at ``best``."""
    slope, root = -curvature * best - prior_gradient, np.zeros((0, len(best)))
    return PlainRecord("Quadratic", {"slope": slope, "root": root, "diagonal": curvature})
