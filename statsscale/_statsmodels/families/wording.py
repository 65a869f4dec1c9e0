"""What the reports ask of a family: what its numbers mean, and what to call them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from statsscale._typing import Array, Model, Results

_PREDICTORS = {"identity": "{}", "logit": "log-odds of {}", "log": "log of mean {}"}
_RATIOS = {"logit": "odds ratio", "cloglog": "hazard ratio", "log": "rate ratio"}


@dataclass(frozen=True)
class Wording:
    """The defaults suit a model of one mean. In the texts, {} stands for the response's name.

    Attributes
    ----------
    predictor
        What the main linear predictor measures, if its link does not tell.
    mean
        Returns what the predicted response is.
    ratio
        Returns what the exponential of a coefficient is, or None if its link tells.
    has_level
        Whether the main design gives the predictor itself, and not only its differences.
    outcomes
        Returns a named index of the main design's sets of coefficients, or None if it has one.
    parts
        By the prefix of its parameters' names: each part's name, and its kind of ratio if any.
    smoothed
        Returns the variables that enter the predictor other than by the main design.
    variances
        Returns the parameters after the coefficients as variances, where they are held otherwise.
    other_label
        Labels those parameters. Under any but the default, 0 is no null value, so they get no test.
    """

    predictor: str | None = None
    mean: Callable[[Results], str] = lambda results: "{}"
    ratio: Callable[[Model], str | None] = lambda model: None
    has_level: bool = True
    outcomes: Callable[[Model], Any] = lambda model: None
    parts: Mapping[str, tuple[str, str | None]] = field(default_factory=dict)
    smoothed: Callable[[Model], Sequence[str]] = lambda model: ()
    variances: Callable[[Results], Array] | None = None
    other_label: str = "{}"

    def predictor_name(self, link: Any) -> str:
        told = _PREDICTORS.get(link_name(link), "linear predictor of {}")
        return told if link is None else self.predictor or told

    def ratio_name(self, model: Model, link: Any) -> str | None:
        """Return None if the link makes no ratios."""
        return _RATIOS.get(link_name(link)) and (self.ratio(model) or _RATIOS[link_name(link)])


def link_name(link: Any) -> str:
    """Name a link by its own class, since statsmodels derives probit and others from logit."""
    return type(link).__name__.lower()
