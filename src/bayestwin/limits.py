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
    "use fewer rows, or a model that streams (not logistic or robust) in its collapsed form",
)
FORMULA_CELLS = Limit(
    100_000_000,
    "cells in a formula's design matrices",
    "use fewer rows or levels, or the multilevel model if the outcome is Gaussian",
)
IMPORTANCE_DIMENSIONS = Limit(
    5_000, "parameters to integrate by importance sampling", "use a model with fewer"
)
TWIN_ERROR = 0.03
"""The greatest error of a twin, in posterior sds, unless it is given a tolerance."""

TWIN_PARAMETERS = Limit(30_000, "free parameters in a twin", "try the model on fewer groups")
TWIN_COUPLINGS = Limit(
    250_000, "dependent pairs in a twin's latent field", "try the model on fewer groups"
)
TWIN_READINGS = Limit(
    20_000_000,
    "pairs of a parameter and a term of the density that reads it",
    "try the model on fewer rows, or give each group's effect a prior of its own",
)
TWIN_HYPERPARAMETERS = Limit(30, "hyperparameters", "use fewer scales and correlations")
TWIN_FIELD = Limit(
    500,
    "parameters that are neither Gaussian nor independent given the rest",
    "try the model on fewer columns, or fewer groups outside the largest grouping",
)
TWIN_REFITS = Limit(
    30,
    "observations too influential to leave out by importance sampling",
    "sum any effect of a single row out of the model, as a negative binomial does",
)
TWIN_STATES = Limit(
    1_000_000,
    "pairs of a state of the discrete variables and a term of the density",
    "narrow their range, or sum them out in the model",
)
