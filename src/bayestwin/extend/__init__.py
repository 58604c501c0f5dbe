"""Everything that a model from another package is built from. See ``docs/adding-a-model.md``."""

from bayestwin import marginals
from bayestwin.closed_form.solution import Estimate, Solution
from bayestwin.description import Description
from bayestwin.errors import ImproperPosteriorError, InputError, Message, Option, Row
from bayestwin.estimators.base import TwinEstimator
from bayestwin.estimators.conjugate import ConjugateEstimator
from bayestwin.estimators.density import DensityEstimator
from bayestwin.extend.checks import check_model
from bayestwin.interface.pair import TwinPair
from bayestwin.interface.presentable import (
    DescribesColumns,
    Diagnoses,
    MeasuresFit,
    PoolsGroups,
    RanksColumns,
    Shrinks,
)
from bayestwin.interface.protocols import Explains, GivesIntervals, HasTwins, Streams
from bayestwin.layout import Layout, Parameter
from bayestwin.posterior import Density, IndependentComponents, Posterior
from bayestwin.priors._fields import Record
from bayestwin.tables.rows import finite_rows
from bayestwin.tables.table import Schema, Table, as_table
from bayestwin.target import Target

__all__ = [
    "ConjugateEstimator",
    "Density",
    "DensityEstimator",
    "DescribesColumns",
    "Description",
    "Diagnoses",
    "Estimate",
    "Explains",
    "GivesIntervals",
    "HasTwins",
    "ImproperPosteriorError",
    "IndependentComponents",
    "InputError",
    "Layout",
    "MeasuresFit",
    "Message",
    "Option",
    "Parameter",
    "PoolsGroups",
    "Posterior",
    "RanksColumns",
    "Record",
    "Row",
    "Schema",
    "Shrinks",
    "Solution",
    "Streams",
    "Table",
    "Target",
    "TwinEstimator",
    "TwinPair",
    "as_table",
    "check_model",
    "finite_rows",
    "marginals",
]
