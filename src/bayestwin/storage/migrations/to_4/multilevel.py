"""From format 3 to format 4: multilevel regression."""

from typing import Any

import numpy as np

from bayestwin.storage.records import PlainModel, PlainRecord


def lift(model: PlainModel) -> None:
    """Set the arguments that give a model the answers that it had.

    The others keep their defaults, so that the model still merges with one that is newly fitted.
    """
    for statistics in model.records("MultilevelStatistics"):
        statistics["row_effects"] = False
        groupings = [each["columns"] for each in statistics["groupings"]]
        if any((name,) not in groupings for columns in groupings for name in columns):
            model.arguments["main_effects"] = False
        _, n_varying, n_columns = statistics["roots"].shape
        most_unknowns = n_varying * sum(map(len, statistics["levels"])) + n_columns
        if statistics["known_noise"]:
            model.arguments["row_effects"] = False
        elif most_unknowns >= statistics["pooled"]["moments"]["count"]:
            model.arguments["confounded"] = "prior"
        _keep_prior_of_heights(model.arguments, statistics)


def _keep_prior_of_heights(arguments: dict[str, Any], statistics: PlainRecord) -> None:
    """State the former default for the sd of heights that lie away from the columns' means."""
    moments, prior = statistics["pooled"]["moments"], arguments["prior"]
    if not (isinstance(prior, PlainRecord) and prior.name == "Multilevel"):
        fields = {"group_sd": None, "noise_sd": None, "concentration": 2.0, "origin": None}
        coefficients = prior if isinstance(prior, PlainRecord) else None
        prior = PlainRecord("Multilevel", {"coefficients": coefficients, **fields})
    if isinstance(prior["group_sd"], PlainRecord) or not moments["count"]:
        return
    stated, origin = prior["group_sd"] or {}, prior["origin"] or {}
    names = [":".join(each["columns"]) for each in statistics["groupings"] if each["slopes"]]
    if arguments["correlated"]:
        names = [name for name in names if any(key.endswith(f"|{name}") for key in origin)]
    if names := [name for name in names if name not in stated]:
        variance = moments["scatter"][-1, -1] / moments["count"]
        if statistics["known_noise"]:
            variance += np.exp(-statistics["log_precision"] / moments["count"])
        former = PlainRecord("HalfNormal", {"scale": 2.5 * float(np.sqrt(variance) or 1)})
        prior["group_sd"] = stated | dict.fromkeys(names, former)
        arguments["prior"] = prior
