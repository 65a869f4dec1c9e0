"""A likelihood that is a sum over rows, each of which depends on a few linear predictors.

With W for the second derivatives of the rows' densities, the Hessian is made of blocks X' W X. So
the densities are evaluated once, however many columns there are.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from statsscale._blocks import row_blocks
from statsscale._likelihood.densities import Density
from statsscale._likelihood.likelihood import Boundary, Height, Likelihood
from statsscale._likelihood.smooth import Smooth
from statsscale._typing import Array

_NEAR_ZERO = 1e-8  # reported for a dispersion of 0, at which statsmodels' formulas give NaN

# For a block of rows, gives each predictor's values, its columns, and its parameters' places.
Predictors: TypeAlias = Callable[[slice], Iterable[tuple[Any, Array, slice]]]


@dataclass(frozen=True)
class Predictor:
    """``columns @ coefficients * unit + offset``; with no columns, one number times `unit`.

    Attributes
    ----------
    columns
        Orthogonal, with a mean square of 1.
    start
        The level to start from, before the offset.
    floor
        Set if this is the log of a dispersion. Below it the dispersion counts as 0.
    """

    columns: Array | None
    start: float
    offset: Any = 0.0
    unit: float = 1.0
    floor: float | None = None

    @property
    def width(self) -> int:
        return 1 if self.columns is None else self.columns.shape[1]

    def at_level(self, level: Any) -> Array:
        """Return the entries of a point that bring the predictor nearest to `level`."""
        if self.columns is None:
            return np.array([level / self.unit])
        levels = np.broadcast_to(level / self.unit, len(self.columns))
        return np.ascontiguousarray(levels) @ self.columns / len(self.columns)

    def values(self, entries: Array, rows: slice = slice(None)) -> Any:
        if self.columns is None:
            return entries[0] * self.unit
        values = self.columns[rows] @ (entries * self.unit)
        return values + self.offset[rows] if np.ndim(self.offset) else values


class RowLikelihood(Likelihood):
    """A likelihood that is a sum of log densities over independent rows.

    `density` is given the `data` of some rows, and their predictors. `constant` is added.
    """

    def __init__(
        self,
        density: Density,
        data: Sequence[Array],
        predictors: Sequence[Predictor],
        constant: float = 0.0,
    ) -> None:
        self.density, self.data, self.predictors = density, data, predictors
        self.rows, self.constant = len(data[0]), constant
        ends = list(accumulate((each.width for each in predictors), initial=0))
        self.places = list(map(slice, ends, ends[1:]))
        self.starts = [np.concatenate([each.at_level(each.start) for each in predictors])]
        self.units = np.concatenate([[each.unit] * each.width for each in predictors])
        self.dispersions = [i for i, p in zip(ends, predictors, strict=False) if p.columns is None]
        # By its place in a point, the log below which each dispersion counts as 0.
        self.floors = {i: p.floor for i, p in zip(ends, predictors, strict=False) if p.floor}

    def at(self, point: Array) -> Height:
        predictors = partial(self._predictors_at, point)
        value, gradient, hessian = summed(self.density, self.data, predictors, len(point))
        information = -hessian * np.outer(self.units, self.units)
        return Height(point, value + self.constant, gradient * self.units, information)

    def scores(self, point: Array) -> Array:
        predictors = partial(self._predictors_at, point)
        in_point = row_scores(self.density, self.data, predictors, len(point)) * self.units
        return in_point / self.rates(point)

    def _predictors_at(self, point: Array, rows: slice) -> Iterable[tuple[Any, Array, slice]]:
        ones = np.ones((rows.stop - rows.start, 1))
        for each, at in zip(self.predictors, self.places, strict=True):
            columns = ones if each.columns is None else each.columns[rows]
            yield each.values(point[at], rows), columns, at

    def params(self, point: Array) -> Array:
        params = point * self.units
        for i, floor in self.floors.items():
            params[i] = np.exp(point[i]) if point[i] > floor else min(_NEAR_ZERO, np.exp(floor - 1))
        return params

    def point(self, params: Array) -> Array:
        point, logged = params / self.units, list(self.floors)
        point[logged] = np.log(np.maximum(point[logged], np.finfo(float).tiny))
        return point

    def rates(self, point: Array) -> Array:
        rates, logged = self.units.copy(), list(self.floors)
        rates[logged] = self.params(point)[logged]
        return rates

    def restarts(self, point: Array, is_interior: bool) -> Iterable[Array]:
        """Try the model with no dispersion; or lift one from 0, where no slope would do that."""
        for i, floor in self.floors.items():
            levels = [floor + 3, self.starts[0][i]] if point[i] <= floor else [floor - 1]
            for level in levels:
                yield np.where(np.arange(len(point)) == i, level, point)

    def boundaries(self, point: Array) -> list[Boundary]:
        text = "{} is at 0, as there is no overdispersion (a Poisson model would do)"
        return [Boundary([i], text) for i, floor in self.floors.items() if point[i] <= floor]


def _by_block(
    density: Density, data: Sequence[Array], predictors: Predictors
) -> Iterator[tuple[slice, Smooth, Sequence[Array], Sequence[slice]]]:
    """Yield each block of rows, its densities, and its predictors' columns and places."""
    for rows in row_blocks(len(data[0]), 8):
        values, columns, places = zip(*predictors(rows), strict=True)
        seeds = (Smooth(each, {i: 1}, {}) for i, each in enumerate(values))
        yield rows, density(*(each[rows] for each in data), *seeds), columns, places


def row_scores(density: Density, data: Sequence[Array], predictors: Predictors, size: int) -> Array:
    """Return the gradient of each row's density."""
    scores = np.zeros((len(data[0]), size))
    for rows, found, columns, places in _by_block(density, data, predictors):
        for i, slopes in found.first.items():
            scores[rows, places[i]] += (columns[i].T * slopes).T
    return scores


def summed(
    density: Density, data: Sequence[Array], predictors: Predictors, size: int
) -> tuple[float, Array, Array]:
    """Add up the density, its gradient and its Hessian, over the rows."""
    value, gradient, hessian = 0.0, np.zeros(size), np.zeros((size, size))
    for _, found, columns, places in _by_block(density, data, predictors):
        value += np.sum(found.value)
        for i, slopes in found.first.items():
            gradient[places[i]] += slopes @ columns[i]
        for (i, j), bends in found.second.items():
            block = columns[i].T @ (columns[j].T * bends).T
            hessian[places[i], places[j]] += block
            if i != j:
                hessian[places[j], places[i]] += block.T
    return value, gradient, hessian
