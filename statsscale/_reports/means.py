"""A fit's predicted response at some points, or its average there over the fitted rows.

Both get their errors by the delta method. `Smooth` carries the derivatives in the linear
predictors, and the chain rule takes those to the coefficients. For an average, the rows go through
in blocks, so nothing has the size of rows by points.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from statsscale._blocks import row_blocks
from statsscale._conversion.layout import Coefficients
from statsscale._likelihood.smooth import Smooth
from statsscale._reports.bare_matrix import BareMatrix
from statsscale._reports.predictor import Predictor
from statsscale._statsmodels.reading.estimability import is_estimable
from statsscale._statsmodels.reading.fit import Fit
from statsscale._typing import Array

Part = Predictor | BareMatrix


class _Argument(NamedTuple):
    """One of the mean's arguments: the predictor of a `part`, or with None a single parameter."""

    part: str | None
    at: slice


class _Columns(NamedTuple):
    """A part's design, for a point and a row, is the product of their rows in the first two arrays.

    Times `matrix`, plus `constant`, that gives the columns that were fitted.
    """

    of_points: Array
    of_rows: Array
    matrix: Array
    constant: Array

    @classmethod
    def of(cls, part: Part, of_points: Array, of_rows: Array) -> "_Columns":
        width = of_points.shape[1]
        constant = part.as_fitted(np.zeros((1, width)), 1)
        return cls(of_points, of_rows, part.as_fitted(np.eye(width), 0), constant)

    def predictor(self, params: Array, rows: slice) -> Array:
        """Return the linear predictor, with a row for each point and a column for each row."""
        slopes = self.of_points * (self.matrix @ params)
        return slopes @ self.of_rows[rows].T + self.constant @ params

    def gradient(self, slopes: Array, weights: Array, rows: slice) -> Array:
        """Sum over `rows` the derivatives in the parameters, given `slopes` in the predictor."""
        summed = self.of_points * (slopes @ (self.of_rows[rows] * weights[:, None]))
        return summed @ self.matrix + (slopes @ weights)[:, None] * self.constant


class Means:
    """The expected responses of a model with several parts or outcomes, by the delta method.

    `function` gives the mean of each outcome, as a family's `Response` describes.

    In a family that has none, it takes only the main predictor.
    """

    def __init__(
        self, fit: Fit, parts: Mapping[str, Part], function: Callable[..., list[Smooth]]
    ) -> None:
        self.fit, self.parts, self.function = fit, parts, function
        self.arguments = [_Argument("main", fit.layout.coefficients()[0][1])]
        if fit.family.response is not None:
            self.arguments = list(_every_argument(fit))

    def at(self, points: pd.DataFrame, offsets: Array) -> list[tuple[Array, Array]]:
        """Return each outcome's means and their errors. `offsets` has one for each point."""
        designs = {}
        for name, part in self.parts.items():
            columns = part.columns(points)
            designs[name] = _Columns.of(part, columns, np.ones((1, columns.shape[1])))
        return self._with_errors(*self._summed(designs, offsets, np.zeros(1), np.ones(1)))

    def averaged(
        self, points: pd.DataFrame, offsets: Array, own_offsets: Array
    ) -> list[tuple[Array, Array]]:
        """Do the same for the average of the fitted rows, each of which adds its own offset."""
        weights = np.ones(len(own_offsets))
        if self.fit.weights is not None:
            weights *= self.fit.weights.total
        sums = []
        for at in at_a_time(self.parts, points):
            some = points[at].reset_index(drop=True)
            designs = {n: _Columns.of(part, *part.split(some)) for n, part in self.parts.items()}
            sums.append(self._summed(designs, offsets[at], own_offsets, weights / weights.sum()))
        means, gradients = (np.concatenate(each, axis=1) for each in zip(*sums, strict=True))
        return self._with_errors(means, gradients)

    def _summed(
        self, designs: Mapping[str, _Columns], offsets: Array, own_offsets: Array, weights: Array
    ) -> tuple[Array, Array]:
        """Return each outcome's weighted sums over the rows: of its means, and their gradients."""
        params = self.fit.estimates.values
        means: Any = 0
        gradients: Any = 0
        for rows in row_blocks(len(weights), 4 * len(offsets)):
            seeds = []
            for i, (name, at) in enumerate(self.arguments):
                value = params[at][0] if name is None else designs[name].predictor(params[at], rows)
                if name == "main":
                    value += offsets[:, None] + own_offsets[rows]
                seeds.append(Smooth(value, {i: 1}, {}))
            outcomes = self.function(*seeds)
            means += np.array([each.value @ weights[rows] for each in outcomes])
            gradients += np.array(
                [self._gradient(e, designs, weights[rows], rows) for e in outcomes]
            )
        return means, gradients

    def _gradient(
        self, mean: Smooth, designs: Mapping[str, _Columns], weights: Array, rows: slice
    ) -> Array:
        gradient = np.zeros((len(mean.value), len(self.fit.estimates.values)))
        for i, (name, at) in enumerate(self.arguments):
            slopes = np.ascontiguousarray(
                np.broadcast_to(mean.first.get(i, 0), mean.value.shape), float
            )
            if name is None:
                gradient[:, at.start] = slopes @ weights
            else:
                gradient[:, at] = designs[name].gradient(slopes, weights, rows)
        return gradient

    def _with_errors(self, means: Array, gradients: Array) -> list[tuple[Array, Array]]:
        """Return the means and their standard errors; NaN where the data do not determine them."""
        found = []
        for values, rows in zip(means, gradients, strict=True):
            is_known = np.isfinite(rows).all(axis=1) & np.isfinite(values)
            rows = np.where(is_known[:, None], rows, 0)
            for _, at in self.fit.layout.coefficients():
                is_known &= is_estimable(self.fit.model, rows[:, at])
            rows[~is_known] = 0
            _, errors = self.fit.estimates.combine(rows, lambda i: "a prediction")
            found.append((np.where(is_known, values, np.nan), np.where(is_known, errors, np.nan)))
        return found


def at_a_time(parts: Mapping[str, Part], points: pd.DataFrame) -> list[slice]:
    """Take the points all at once, or one by one if a factor must be worked out for each."""
    if any(part.mixes(points.columns) for part in parts.values()):
        return [slice(i, i + 1) for i in range(len(points))]
    return [slice(None)]


def _every_argument(fit: Fit) -> Iterator[_Argument]:
    for segment, at in fit.layout:
        if isinstance(segment, Coefficients):
            yield _Argument(segment.part, at)
        else:
            yield from (_Argument(None, slice(j, j + 1)) for j in range(at.start, at.stop))
