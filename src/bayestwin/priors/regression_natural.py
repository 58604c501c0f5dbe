"""A prior on some coefficients of a regression, in their own units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayestwin._support.typing import Floats, Integers
from bayestwin.errors import ImproperPosteriorError, InputError, Option, listing, quote, unknown
from bayestwin.priors._labels import ByColumn, in_order, labels_of
from bayestwin.priors.improper import Improper
from bayestwin.priors.regression import RegressionNormalInverseGamma


@dataclass(frozen=True, kw_only=True, eq=False)
class NormalCoefficients(ByColumn):
    """Independent normal priors on the coefficients that you name, whatever the noise variance.

    ::

        coef[name] ~ Normal(coef_mean[name], sd=coef_sd[name])

    The prior is not conjugate, so a linear regression integrates the noise variance by quadrature,
    to within ``posterior_.error`` sds.

    Attributes
    ----------
    coef_sd
        A dict or a series of sds, by the labels of some coefficients. One number, or a vector,
        covers them all.
    coef_mean
        Their means, in the same form, or one number for all of them.
    intercept_mean, intercept_sd
        A prior on the intercept, the line's height where every column is 0, if the sd is given.
    rest
        The prior of all else: ``"auto"`` or, in linear regression only, ``"reference"``, an
        `Improper`, or a `RegressionNormalInverseGamma` without a covariance matrix.

    Examples
    --------
    >>> prior = NormalCoefficients(coef_mean={"dose": 0.3}, coef_sd={"dose": 0.02})
    >>> [each.tolist() for each in prior.stated(["age", "dose"], intercept=True)]
    [[2], [0.3], [0.02]]
    """

    _vectors = ("coef_sd", "coef_mean")
    coef_sd: Any
    coef_mean: Any = 0.0
    intercept_mean: float = 0.0
    intercept_sd: float | None = None
    rest: Any = "auto"

    def __post_init__(self) -> None:
        self._array("coef_sd", (0, 1), positive=True)
        self._array("coef_mean", (0, 1))
        self._finite("intercept_mean")
        if self.intercept_sd is not None:
            self._positive("intercept_sd")
        elif self.intercept_mean:
            raise self._refuse("intercept_sd", "given with intercept_mean")
        if not np.size(self.coef_sd) and self.intercept_sd is None:
            raise self._refuse("coef_sd", "given for some coefficient")
        if isinstance(self.rest, RegressionNormalInverseGamma):
            if np.ndim(self.rest.coef_covariance) == 2:
                raise self._refuse("rest", "a record with variances, and no covariance matrix")
        elif not isinstance(self.rest, Improper | str) or (
            isinstance(self.rest, str) and self.rest not in ("auto", "reference")
        ):
            raise self._refuse(
                "rest", "'auto', 'reference', an Improper or a RegressionNormalInverseGamma"
            )

    def stated(self, labels: Sequence[str], *, intercept: bool) -> tuple[Integers, Floats, Floats]:
        """Return the positions, in order, of the parameters that this names, their means and sds.

        Positions count the intercept first, if there is one, and then the labelled coefficients.
        """
        named = labels_of(self.coef_sd)
        if named is None:
            named = labels_of(self.coef_mean) if np.ndim(self.coef_sd) == 0 else None
        for label in named or ():
            if label in labels:
                continue
            if "=" in label:  # A later batch may bring the level, so this error can wait.
                raise ImproperPosteriorError(
                    f"NormalCoefficients names {quote(label)}, but the coefficients are "
                    f"{listing(labels)}; a baseline has none, nor has a level without rows"
                )
            raise unknown("coefficient in NormalCoefficients:", label, labels)
        at = [i for i, label in enumerate(labels) if named is None or label in named]
        chosen = [labels[i] for i in at]
        self.require_columns(chosen)
        means, sds = (
            np.full(len(at), in_order(getattr(self, name), chosen, f"NormalCoefficients: {name}"))
            for name in ("coef_mean", "coef_sd")
        )
        positions = np.array(at, dtype=np.intp) + intercept
        if self.intercept_sd is None:
            return positions, means, sds
        if not intercept:
            raise InputError(
                "NormalCoefficients has an intercept_sd, but ", Option("fit_intercept"), " is False"
            )
        return (
            np.append(0, positions),
            np.append(self.intercept_mean, means),
            np.append(self.intercept_sd, sds),
        )
