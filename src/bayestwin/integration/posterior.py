"""The integrator's entrance, which chooses between its methods."""

from collections.abc import Sequence
from contextlib import suppress

from bayestwin.integration.importance import importance_sample
from bayestwin.integration.lattice import MOST_SCALARS, quadrature
from bayestwin.integration.peaks import Peak
from bayestwin.integration.rule import Batched, Conditional, IntegrationError, Rule, of_the_scalars

_GOOD_ENOUGH = 0.01


def integrate(
    log_density: Batched,
    peaks: Sequence[Peak],
    *,
    conditional: Conditional | None = None,
    names: Sequence[str] | None = None,
    tolerance: float | None = None,
    most_nodes: int = 60_000,
) -> Rule:
    """Integrate by quadrature, or by importance sampling where that cannot be done as well.

    Parameters
    ----------
    log_density
        Maps unconstrained points of shape (m, d) to m values, Jacobians included.
    peaks
        From `find_peaks`, or any that the caller knows.
    conditional
        Maps points to the same log density, and to the means and variances (m, k) given each point
        of the quantities whose error matters. A function of the scalars alone has variance 0. By
        default the quantities are the scalars.
    names
        Of the scalars, for messages.
    tolerance
        The error to aim for, in sds. By default it grows with d, from 1e-6 to 0.01.
    most_nodes
        The size of the largest lattice to try.

    Raises
    ------
    IntegrationError
        If no answer can be trusted to 0.05 sd.
    ImproperPosteriorError
        If the density seems to have no integral.
    """
    conditional = conditional or of_the_scalars(log_density)
    rules: list[Rule] = []
    if len(peaks[0].point) <= MOST_SCALARS:
        with suppress(IntegrationError):
            rules.append(
                quadrature(
                    conditional, peaks, names=names, tolerance=tolerance, most_nodes=most_nodes
                )
            )
    if not rules or rules[0].error > max(_GOOD_ENOUGH, tolerance or 0):
        with suppress(*([IntegrationError] if rules else [])):
            rules.append(
                importance_sample(log_density, conditional, peaks, names=names, tolerance=tolerance)
            )
    return min(rules, key=lambda rule: rule.error)
