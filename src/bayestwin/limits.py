"""Sizes past which bayestwin refuses at once, before memory or hours are spent."""

from dataclasses import dataclass

from bayestwin.errors import InputError


@dataclass(frozen=True)
class Limit:
    """The most of something that is accepted, and what to do when there is more."""

    most: int
    what: str
    remedy: str

    def check(self, count: int, where: str = "") -> None:
        """Raise `InputError` if ``count`` is past the limit; ``where`` says whose count it is."""
        if count > self.most:
            raise InputError(
                f"{where}{': ' if where else ''}{count:,} {self.what} is more than the limit of "
                f"{self.most:,}; {self.remedy}"
            )


DENSE_COLUMNS = Limit(
    5_000,
    "columns (indicators included) in a model with a full covariance",
    "drop identifier-like text columns, or select or compress the columns first",
)
COVARIANCE_CELLS = Limit(
    50_000_000, "cells in the classes' covariance matrices", "use fewer columns, or NaiveBayes"
)
CLASSES = Limit(10_000, "classes", "if the target is a measurement, use a regression")
LEVELS = Limit(1_000_000, "levels", "drop the column if it is an identifier, or group its levels")
COUNT_CELLS = Limit(
    200_000_000, "cells in the table of classes by levels and words", "use fewer words or classes"
)
CORRELATED_PARAMETERS = Limit(
    2_000, "correlated parameters to sample", "use fewer columns, or posterior_.sample(size)"
)
SAMPLED_PARAMETERS = Limit(
    20_000, "parameters to sample", "use fewer columns or levels, or posterior_.sample(size)"
)
SAMPLED_VALUES = Limit(
    250_000_000, "values in the draws", "ask for fewer draws or chains, or pass fewer rows"
)
SAMPLER_STEPS = Limit(
    5_000_000, "draws and tuning steps in all", "ask for fewer draws, chains or tuning steps"
)
JOINT_CELLS = Limit(10_000_000, "cells in a joint table", "group the levels of the two columns")
LOGISTIC_PARAMETERS = Limit(
    5_000, "free parameters in a logistic regression", "use fewer columns or classes, or NaiveBayes"
)
SIMULATED_ROWS = Limit(50_000_000, "rows to simulate", "ask for fewer")
WEIGHTED_CELLS = Limit(
    2_000_000, "classes times columns to weight", "use fewer classes or columns, or NaiveBayes"
)
EXPLAINED_CELLS = Limit(250_000_000, "cells to explain", "explain fewer rows at a time")
HELD_CELLS = Limit(
    100_000_000,
    "cells to hold in memory",
    "use fewer rows, or a model that streams (all but logistic) in its collapsed form",
)
IMPORTANCE_SCALARS = Limit(
    150, "parameters to integrate by importance sampling", "use a model with fewer"
)
TWIN_PARAMETERS = Limit(10_000, "free parameters in a twin", "try the model on fewer groups")
TWIN_COUPLINGS = Limit(
    250_000, "dependent pairs among a twin's Gaussian variables", "try the model on fewer groups"
)
TWIN_SCALARS_BESIDE_BLOCK = Limit(
    30, "parameters that are not Gaussian given the rest", "use normal priors, or fewer scales"
)
TWIN_IMPORTANCE_PARAMETERS = Limit(
    250,
    "free parameters, of which more than four are not Gaussian given the rest,",
    "use normal priors, or fewer scales or groups",
)
