"""Everything that a model from another package is built from. See ``docs/adding-a-model.md``.

A subclass of `TwinEstimator` inherits these members for its own use:

``fitted_table(X)``, ``fitted_levels()``
    New rows as a `Table` with the fitted columns, and each column's fitted levels.
``counted_rows(X, y, sample_weight)``, ``row_weights``
    The rows that count, after weights and ``missing``.
``fitted_params_``, ``prediction_options``
    The arguments in force, and those that need no new fit.
``keep_draws(draws)``
    It does nothing; a model that predicts from draws overrides it.

A built-in classifier also has ``class_codes(y, n_rows)``, which gives classes as positions,
``diagnose``, which gives cross-validated scores, and ``assumes_independence``, which says whether
those look for duplicate columns. A classifier that can ``simulate`` gets its Bayes risk.

`IndependentComponents` makes a posterior of ``marginals.Normal``, ``StudentT``, ``Gamma``,
``InverseGamma`` or ``Beta``, and ``marginals.Joined`` sets such families end to end. For a subclass
of `Posterior`, ``marginals.Mixture`` mixes a family, and ``marginals.invert_cdf`` gives the
quantiles of any other CDF.

In messages, name an argument as ``Option("trials")`` and a row as ``Row(3)``, so that the command
line can say ``--per-row trials=COL`` and ``data row 4``.
"""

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
