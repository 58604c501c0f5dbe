"""Compare a formula's twin with a sampler, and report the result in the formula's own terms."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from bayestwin._support.typing import Floats
from bayestwin.comparison.predictive import judged_again
from bayestwin.comparison.result import Comparison
from bayestwin.comparison.rows import Rows
from bayestwin.comparison.sampling import Plan
from bayestwin.comparison.tabulation import best_estimates
from bayestwin.comparison.untwinned import compare_untwinned
from bayestwin.comparison.written import compare_written
from bayestwin.errors import InputError
from bayestwin.formulas.design import FormulaDesign
from bayestwin.formulas.fitted import FormulaFit
from bayestwin.model_twin.twin import twin
from bayestwin.tables.digest import digest

if TYPE_CHECKING:
    from bayestwin.formulas.building import Built


def compare_formula(
    built: "Built", frame: pd.DataFrame, plan: Plan, tolerance: float | None, notes: Sequence[str]
) -> Comparison:
    """Compare a model that was built on ``frame``, whose index counts a file's rows from 0."""
    plan.announce("Computing the twin")
    try:
        exact = twin(built.model, tolerance=tolerance, progress=False)
    except InputError as refusal:
        result = compare_untwinned(built.model, refusal, plan)
    else:
        result = compare_written(exact, plan)

    design, table = built.design, result.table.copy()
    fitted = FormulaFit(result.estimator, design, built.description)
    rows = Rows(None, positions=frame.index.to_numpy(), from_file=True)
    table.attrs["notes"] = [*notes, *built.notes, *result.notes]
    check = judged_again(
        result.predictive_check,
        fitted,
        rows,
        name=design.response,
        levels=design.classes,
        predictors=_quantities(design, frame),
    )
    return replace(
        result,
        estimator=fitted,
        table=table,
        summaries=fitted.findings(best_estimates(table, result.intervals)),
        predictive_check=check,
        description=fitted.twin_pair().describe(),
        rows=rows,
        data_hash=digest(frame),
    )


def _quantities(design: FormulaDesign, frame: pd.DataFrame) -> dict[str, Floats]:
    """Return the numbers that the model takes as straight lines, in which a bend may be sought."""
    factors = (factor for term in design.terms if term.parameter for factor in term.factors)
    found = {factor.name: factor.matrix(frame) for factor in factors if not factor.levels}
    return {name: matrix[:, 0] for name, matrix in found.items() if matrix.shape[1] == 1}
