"""Comparisons put together from exact draws, so that tests of presentation need no sampler."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

import bayestwin as bt
from bayestwin.auditing import check_mode
from bayestwin.comparison import tabulation
from bayestwin.comparison.classifiers import diagnostics_on
from bayestwin.comparison.result import Comparison
from bayestwin.comparison.rows import Rows
from bayestwin.estimators.classifier import BayesClassifierMixin
from bayestwin.inference.engine import as_tree
from bayestwin.settings import SamplerSettings
from tests.families import fitted


def prepare(
    model, X, y=None, *, weights=None, draws=500, chains=4, spoil=None, diverged=0, **per_row
):
    """Return a comparison for a fitted model. ``spoil`` changes the points in place."""
    posterior, rng = model.posterior_, np.random.default_rng(5)
    points = posterior.probes(chains * draws, rng).reshape(chains, draws, -1).copy()
    if spoil:
        spoil(points)
    statistics = {
        "energy": rng.gamma(posterior.layout.size, size=(chains, draws)),
        "diverging": np.arange(chains * draws).reshape(chains, draws) < diverged,
    }
    tree = as_tree(posterior.layout, points, statistics)
    model.keep_draws(tree)
    audited = bt.audit(tree, posterior)
    audited = replace(audited, checks=(check_mode(posterior.mode(), posterior), *audited.checks))
    rows = Rows(X, y, weights, per_row=per_row)
    classifier = isinstance(model, BayesClassifierMixin)
    return Comparison(
        estimator=model,
        table=tabulation.side_by_side(model.summary(), posterior.mode(), audited, []),
        draws=tree,
        audit=audited,
        diagnostics=diagnostics_on(model, rows, 1) if classifier else None,
        description=model.twin_pair().describe(),
        rows=rows,
        summaries=tabulation.other_summaries(model, rows),
        data_hash=rows.digest(),
        settings=SamplerSettings(draws=draws, chains=chains, tune=None, sampler="nutpie"),
        form="collapsed",
        seed=271828,
    )


@cache
def prepared(family):
    """Return a comparison for one of `tests.families.FAMILIES`."""
    return prepare(*fitted(family))


AWKWARD_NAMES = [
    "<img src=x onerror=alert(1)>",
    "$_{cost$ [red]*a*|b",
    "=SUM(A1) &amp; {{ 7*7 }}",
    "_密度（克每立方厘米）",
]


@cache
def awkward():
    """Return a comparison whose columns and classes have names that look like markup."""
    rng = np.random.default_rng(3)
    y = np.resize(["</style><b>是</b>", "_$no$"], 40)
    X = pd.DataFrame(rng.normal(size=(40, 4)) + (y == y[0])[:, None], columns=AWKWARD_NAMES)
    return prepare(bt.NaiveBayes().fit(X, y), X, y)


@cache
def wide():
    """Return a failed comparison of 200 parameters, in which only ``coef[x150]`` is wrong."""
    rng = np.random.default_rng(4)
    X = rng.normal(size=(300, 198))
    y = 5 * X[:, 77] + rng.normal(size=300)

    def shift(points):
        points[..., 151] += 0.5 * points[..., 151].std()

    return prepare(bt.BayesianLinearRegression().fit(X, y), X, y, spoil=shift)
