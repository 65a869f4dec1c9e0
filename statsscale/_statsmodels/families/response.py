"""What `predictions` asks of a family whose response is no function of one linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from statsscale._likelihood.smooth import Smooth
from statsscale._typing import Model


@dataclass(frozen=True)
class Response:
    """The expected count of a two-part model, or the probability of each outcome.

    Attributes
    ----------
    means
        Returns a function that gives the mean of each outcome. That takes, in the order of the
        layout, a linear predictor for each set of coefficients and each other parameter by itself.
    link, lowest
        An interval is symmetric in this link of the mean less its lowest value, and so in range.
    outcomes
        Returns a named index of the outcomes, or None if there is one.
    """

    means: Callable[[Model], Callable[..., list[Smooth]]]
    link: Any
    lowest: Callable[[Model], float] = lambda model: 0.0
    outcomes: Callable[[Model], Any] = lambda model: None
