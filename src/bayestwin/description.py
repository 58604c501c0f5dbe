"""A fitted model in words and formulas, for reports."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Description:
    """What was fitted.

    Attributes
    ----------
    title
        The model's name in plain words.
    formulas
        Likelihood and prior, a line each, in plain text with the hyperparameters filled in.
    details
        Sentences on the columns and on the choice of prior.
    """

    title: str
    formulas: list[str]
    details: list[str] = field(default_factory=list)
