"""From format 3 to format 4: the conjugate models."""

from bayestwin.storage.records import PlainModel


def lift(model: PlainModel) -> None:
    """Keep every conjugate prior conjugate, and the default prior of few rows as it was."""
    for record in model.records("RegressionNormalInverseGamma"):
        record["scaled"] = True
    if model.estimator not in ("BayesianGaussian", "BayesianLinearRegression"):
        return
    moments, prior = model.state["moments"], model.arguments["prior"]
    count = moments["count"] if moments["copies"] is None else moments["copies"]
    size = len(moments["mean"])
    # From so many rows on, widening changes nothing.
    enough = max(size + 4, 2 * size + 1) if model.estimator == "BayesianLinearRegression" else 16
    automatic = getattr(prior, "fields", {}).get("rest", prior) == "auto"
    model.arguments["widen_prior"] = not (automatic and count < enough)
