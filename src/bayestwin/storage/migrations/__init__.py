"""The steps that lift a saved model of an earlier format to the current one.

A step changes a `PlainModel` in place, before any class is built. So a class may move, be renamed,
or gain and lose fields, and it needs no default for the sake of old files::

    def lift(model: PlainModel) -> None:
        for record in model.records("OldName"):
            record.name = "NewName"
            record["sd"] = np.sqrt(record.fields.pop("variance"))
            record["range"] = PlainRecord("Range", {"ends": np.array([0.0, 1.0])})
        if model.estimator == "SomeEstimator":
            model.arguments["option"] = "what it did before there was one"
"""

from bayestwin.storage.migrations import to_3
from bayestwin.storage.migrations.to_4 import conjugate, multilevel, nonconjugate, tables
from bayestwin.storage.records import PlainModel

FORMAT_VERSION = 4

_STEPS = {
    3: (to_3.lift,),
    4: (tables.lift, conjugate.lift, multilevel.lift, nonconjugate.lift),
}


def migrate(model: PlainModel, version: int) -> None:
    """Lift a model of this format version to the current one, in place."""
    for target, steps in _STEPS.items():
        if version < target:
            for step in steps:
                step(model)
