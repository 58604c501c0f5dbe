"""The engine: numerical integration of a posterior. It knows no model, and runs no Markov chain."""

from bayestwin.integration.integrand import Integrand
from bayestwin.integration.lattice import MOST_AXES, Lattice, quadrature
from bayestwin.integration.marginals import Interpolated
from bayestwin.integration.modes import Mode, climb, find_modes
from bayestwin.integration.newton import newton, uphill
from bayestwin.integration.nodes import IntegrationError, Nodes, with_remedy
from bayestwin.integration.posterior import IntegratedPosterior, integrate

__all__ = [
    "MOST_AXES",
    "Integrand",
    "IntegratedPosterior",
    "IntegrationError",
    "Interpolated",
    "Lattice",
    "Mode",
    "Nodes",
    "climb",
    "find_modes",
    "integrate",
    "newton",
    "quadrature",
    "uphill",
    "with_remedy",
]
