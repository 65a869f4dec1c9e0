"""The scale on which a prediction's interval is symmetric, so that it stays in the mean's range."""

import numpy as np
from statsmodels.genmod import families

from statsscale._likelihood.smooth import Smooth
from statsscale._statsmodels.reading.fit import Fit
from statsscale._typing import Array


class IntervalScale:
    """The scale on which a mean's confidence interval is symmetric.

    It is the `link` of the mean less its `lowest` value; in most families, the predictor.
    """

    def __init__(self, fit: Fit) -> None:
        response, model = fit.family.response, fit.model
        self.link = fit.family.link(model) if response is None else response.link
        self.lowest = 0.0 if response is None else response.lowest(model)
        # The inverse of a power turns back at 0, or has a pole there.
        self._ends_at_zero = isinstance(self.link, families.links.Power) and self.link.power != 1
        self._is_signed = (
            self._ends_at_zero
            and self.link.power == -1
            and isinstance(getattr(model, "family", None), families.Gaussian)
        )

    def of_means(self, means: Array, errors: Array) -> tuple[Array, Array]:
        above = means - self.lowest
        return self.link(above), errors * abs(self.link.deriv(above))

    def mean(self, eta: Smooth) -> list[Smooth]:
        """Apply the inverse link, with NaN where that gives no valid mean."""
        linear = eta.value
        if self._ends_at_zero and not self._is_signed:
            linear = np.where(linear > 0, linear, np.nan)
        return [eta.through(self.link.inverse(linear), self.link.inverse_deriv(linear), 0)]

    def to_means(self, linear: Array) -> Array:
        """Turn columns of estimates and their intervals' ends into means."""
        if self._ends_at_zero:
            side = np.sign(linear[:, :1]) if self._is_signed else 1
            linear = np.where(side * linear[:, :1] > 0, side * np.maximum(side * linear, 0), np.nan)
        means = self.link.inverse(linear) + self.lowest
        means[:, 1:] = np.sort(means[:, 1:])
        return means
