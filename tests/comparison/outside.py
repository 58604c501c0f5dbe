"""A model with the least that `compare` needs, written on public members alone."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bayestwin.closed_form.solution import Solution
from bayestwin.description import Description
from bayestwin.estimators.base import TwinEstimator
from bayestwin.interface.pair import TwinPair
from bayestwin.layout import Layout, Parameter
from bayestwin.marginals import Normal
from bayestwin.posterior import Posterior
from bayestwin.tables.table import as_table
from bayestwin.target import Target

LAYOUT = Layout((Parameter("effect"),))


@dataclass(repr=False)
class Pooled(Posterior):
    centre: float
    sd: float
    layout = LAYOUT
    mode_is_joint = False

    @property
    def marginals(self):
        return Normal(np.array([self.centre]), np.array([self.sd]))

    def _logpdf(self, points):
        return stats.norm.logpdf(points[..., 0], self.centre, self.sd)

    def _sample(self, shape, rng):
        return rng.normal(self.centre, self.sd, (*shape, 1))

    def _normal_scores(self, points):
        return (points - self.centre) / self.sd


def textbook(X, y, sample_weight, standard_error):
    import pymc as pm

    with pm.Model(model=None) as model:
        effect = pm.Normal("effect", 0, 10)
        pm.Normal("x", effect, np.asarray(standard_error), observed=np.asarray(X))
    return Target(model=model, layout=LAYOUT, starts=[{"effect": 0.0}])


class FixedEffect(TwinEstimator):
    """One effect, measured with known errors. It has no collapsed form, mode, MLE or evidence."""

    per_row = ("standard_error",)

    def fit(self, X, y=None, sample_weight=None, standard_error=None):
        weights = np.asarray(standard_error) ** -2.0
        precision = weights.sum() + 0.01
        posterior = Pooled(weights @ np.asarray(X) / precision, precision**-0.5)
        solution = Solution(posterior=posterior, prior=None, log_evidence=np.nan)
        self.commit(as_table(X, flat=True).schema, solution)
        return self

    def twin_pair(self):
        description = Description("A fixed effect", ["x ~ Normal(effect, standard_error)"])
        return TwinPair(
            layout=LAYOUT, solution=self.solution_, describe=lambda: description, textbook=textbook
        )

    saved_state = restore = None
