"""A model from another package, built on bayestwin's public names alone."""

from dataclasses import dataclass, replace

import numpy as np

from bayestwin import extend


@dataclass(frozen=True, kw_only=True, eq=False)
class Pace(extend.Record):
    """A Gamma prior that is worth so many events in so much time."""

    events: float
    time: float


@dataclass(frozen=True, kw_only=True)
class Waits:
    schema: extend.Schema
    count: float
    total: float
    n_dropped: int = 0

    def merge(self, other):
        added = {
            name: getattr(self, name) + getattr(other, name)
            for name in ("count", "total", "n_dropped")
        }
        return replace(self, **added)


class BayesianExponential(extend.DensityEstimator):
    saved_types = (Waits, Pace)

    def statistics_of(self, table, weights):
        waits = extend.finite_rows(table, "fill them", weights)[:, 0]
        weights = np.ones(len(waits)) if weights is None else weights
        return Waits(schema=table.schema, count=float(weights.sum()), total=float(weights @ waits))

    def solve(self, statistics):
        prior = Pace(events=1.5, time=0.5) if self.prior == "auto" else self.prior
        shape, rate = prior.events + statistics.count, prior.time + statistics.total
        posterior = extend.IndependentComponents(
            extend.Layout((extend.Parameter("rate"),)),
            extend.marginals.Gamma(shape, rate),
            mode=[(shape - 1) / rate],
        )
        return extend.Solution(posterior=posterior, prior=prior, log_evidence=np.nan)

    def twin_pair(self):
        formulas = [
            "x ~ Exponential(rate)",
            f"rate ~ Gamma({self.prior_.events}, {self.prior_.time})",
        ]
        return extend.TwinPair(
            layout=self.posterior_.layout,
            solution=self.solution_,
            describe=lambda: extend.Description("Waiting times", formulas),
            textbook=self.textbook,
        )

    def textbook(self, X, y, sample_weight):
        import pymc as pm

        counted = self.counted_rows(X, None, sample_weight, flat=True)
        waits = counted.table.numbers(0)
        with pm.Model(model=None) as model:
            rate = pm.Gamma("rate", alpha=self.prior_.events, beta=self.prior_.time)
            if counted.weights is None:
                pm.Exponential("x", lam=rate, observed=waits)
            else:
                pm.Potential("x", counted.weights @ pm.logp(pm.Exponential.dist(lam=rate), waits))
        start = {"rate": 1 / waits.mean()}
        return extend.Target(model=model, layout=self.posterior_.layout, starts=[start])

    def score_samples(self, X):
        waits, gamma = self.new_rows(X).numbers(0), self.posterior_.marginals
        return np.log(gamma.shape / gamma.rate) - (gamma.shape + 1) * np.log1p(waits / gamma.rate)
