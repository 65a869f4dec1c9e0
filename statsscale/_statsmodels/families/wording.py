"""What the reports ask of a family: what its numbers mean, and what to call them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from statsscale._typing import Model


@dataclass(frozen=True)
class Wording:
    """The defaults suit a model of one mean.

    Attributes
    ----------
    predictor
        What the main linear predictor measures, with {} for the response's name. By default it
        is told from the link.
    predicts_mean
        Whether the inverse link of that predictor is the predicted response.
    has_level
        Whether the main design gives the predictor itself, and not only its differences.
    outcomes
        Returns a named index of the main design's sets of coefficients, or None if it has one.
    unreported
        Returns how many of the last parameters tables leave out.
    smoothed
        Returns the variables that enter the predictor other than by the main design.
    """

    predictor: str | None = None
    predicts_mean: bool = True
    has_level: bool = True
    outcomes: Callable[[Model], Any] = lambda model: None
    unreported: Callable[[Model], int] = lambda model: 0
    smoothed: Callable[[Model], Sequence[str]] = lambda model: ()

    def predictor_name(self, link: Any) -> str:
        known = {"identity": "{}", "logit": "log-odds of {}", "log": "log of mean {}"}
        return (link and self.predictor) or known.get(link_name(link), "linear predictor of {}")


def link_name(link: Any) -> str:
    """Name a link by its own class, since statsmodels derives probit and others from logit."""
    return type(link).__name__.lower()
