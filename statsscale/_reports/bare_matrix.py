"""A second design that came as a bare matrix, so that only its values say what its columns are.

Their names prove nothing, since ``scale(frame)`` keeps them.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from statsscale._errors import StatsScaleError
from statsscale._reports.derived import made_from
from statsscale._reports.predictor import Predictor
from statsscale._statsmodels.reading.rows import converted_matrix
from statsscale._typing import Array

_EXACT = 1e-6  # of a column's SD: what single precision leaves of a multiple and shift
_VALUES_PER_TURN = 10  # a curve rises or falls over at least so many of its values
_MOST_TURNS = 4  # which is enough for a spline's column


class _Source(NamedTuple):
    """A column is ``intercept + slope * x``, for a variable or the indicator of its `level`."""

    name: str
    level: Any = None
    intercept: float = 0.0
    slope: float = 1.0

    def at(self, points: pd.DataFrame) -> Array:
        values = points[self.name] if self.level is None else points[self.name] == self.level
        return self.intercept + self.slope * values.to_numpy(float)


class BareMatrix:
    """A second design that was passed as a matrix, with no formula.

    Has the interface of a `Predictor`. Each column follows a variable of `main`, or is its own.

    Its own variables are named as their coefficients are.
    """

    def __init__(self, main: Predictor, part: str) -> None:
        self.main, self.part, self.map = main, part, main.conversion.maps[part]
        self.matrix = converted_matrix(main.fit.model, main.conversion, part)
        self.levels: dict[str, Sequence[Any]] = {}
        prefix = main.fit.layout.coefficients(part)[0][0].prefix
        self._own: dict[str, Array] = {}
        self._sources: dict[int, _Source] = {}
        for j, (name, column) in enumerate(zip(self.map.target.names, self.matrix.T, strict=True)):
            if np.ptp(column):
                self._sources[j] = source = self._source(column) or _Source(prefix + name)
                if source.name not in main.variables:
                    self._own[source.name] = column
        self.known = self.variables = list(self._own)

    def _source(self, column: Array) -> _Source | None:
        gaps = column - column.mean()
        for name, level, values in self._candidates(column):
            if np.ptp(values):
                centred = values - values.mean()
                slope = gaps @ centred / (centred @ centred)
                if abs(gaps - slope * centred).max() < _EXACT * gaps.std():
                    return _Source(name, level, column.mean() - slope * values.mean(), slope)
        return None

    def _candidates(self, column: Array) -> Iterator[tuple[str, Any, Array]]:
        main, is_dummy = self.main, len(np.unique(column)) == 2
        for name in main.variables:
            levels = main.levels.get(name, ())
            has_numbers = all(isinstance(level, int | float | np.number) for level in levels)
            if has_numbers and (observed := main.observed(name)).dtype.kind in "fiub":
                yield name, None, observed.to_numpy(float)
            if is_dummy:
                yield from ((name, each, main.is_at(name, each).astype(float)) for each in levels)

    def observed(self, name: str) -> pd.Series:
        return pd.Series(self._own[name], copy=False)

    def is_at(self, name: str, value: Any) -> Array:
        return self._own[name] == value

    def require_free(self, name: str, others: dict[str, Array]) -> None:
        """Refuse to set `name` if a column is worked out from it, perhaps with one of `others`."""
        if name not in self.main.variables or not self._own:
            return
        observed = self.main.observed(name)
        is_ordered = name not in self.main.levels and observed.dtype.kind in "fiu"
        made = [n for n, column in self._own.items() if _is_function(column, observed, is_ordered)]
        if is_ordered:
            made += [n for n, _ in made_from(observed.to_numpy(float), others | self._own)]
        for column in (each for each in made if each in self._own):
            raise StatsScaleError(
                f"Cannot set {name!r} alone: the column {column!r} of the {self.part} design is "
                "worked out from it. Build that design from a formula, with patsy.dmatrix(..., "
                "return_type='dataframe')."
            )

    def columns(self, points: pd.DataFrame) -> Array:
        return self._at(points, self.matrix[0])

    def mixes(self, named: Any) -> bool:
        return False

    def split(self, points: pd.DataFrame) -> tuple[Array, Array]:
        at_rows = self.matrix.astype(float)
        at_rows[:, [j for j, source in self._sources.items() if source.name in points]] = 1
        return self._at(points, np.ones(at_rows.shape[1])), at_rows

    def _at(self, points: pd.DataFrame, otherwise: Array) -> Array:
        rows = np.tile(otherwise.astype(float), (len(points), 1))
        for j, source in self._sources.items():
            if source.name in points:
                rows[:, j] = source.at(points)
        return rows

    def as_fitted(self, columns: Array, constant: Any) -> Array:
        return columns @ self.map.matrix


def _is_function(column: Array, variable: pd.Series, is_ordered: bool) -> bool:
    """Tell whether `variable` decides `column`, and if it `is_ordered`, along a smooth curve."""
    by_value = pd.Series(column).groupby(variable.to_numpy()).agg(["min", "max"]).to_numpy()
    if (np.ptp(by_value, axis=1) > _EXACT * column.std()).any():
        return False
    if not is_ordered:
        return True
    steps = np.diff(by_value[:, 0])
    turns = np.count_nonzero(np.diff(np.sign(steps[steps != 0])))
    # A rare dummy has few turns by chance, but a threshold has none.
    most = min(_MOST_TURNS, len(np.unique(column)) // _VALUES_PER_TURN)
    return bool(turns <= most)
