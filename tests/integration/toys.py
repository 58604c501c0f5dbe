"""An integrand made of two plain functions."""

import numpy as np

from bayestwin.integration import Integrand, find_modes
from bayestwin.layout import Layout, Parameter


class Toy(Integrand):
    modes = log_density = values = _logpdf = None

    def __init__(self, log_density, starts, values=lambda x: x):
        self.log_density = self._logpdf = log_density
        self.values, self.modes = values, find_modes(log_density, starts)
        labels = map(str, range(values(np.atleast_2d(starts)).shape[1]))
        self.layout = Layout((Parameter("x", {"entry": tuple(labels)}),))


def worst_gap(posterior, known):
    """Return the greatest error of a mean, an sd or an interval's end, in sds, against SciPy."""
    found, ends = posterior.marginals, np.array([[0.025], [0.975]])
    gaps = [found.mean() - known.mean(), found.sd() - known.std()]
    return (abs(np.vstack([*gaps, found.quantile(ends) - known.ppf(ends)])) / known.std()).max()
