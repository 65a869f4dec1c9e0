"""The raw values of the variables at which a question is answered."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from statsscale._errors import StatsScaleError, require_known, spelt_as
from statsscale._reports.bare_matrix import BareMatrix
from statsscale._reports.predictor import Predictor
from statsscale._transforms.columns import by_name
from statsscale._transforms.moments import moments
from statsscale._units.inputs import two_values

MAX_POINTS = 1_000_000
_STEPS = 101
_ROUNDING = 1e-12  # a mean below this many SDs is that of a centred variable, and so 0


class Points:
    """The variables that the main `predictor` and any `others` need, and their usual values.

    Attributes
    ----------
    known, variables, levels
        As those of a `Predictor`, for all the parts together.
    """

    def __init__(self, predictor: Predictor, *others: Predictor | BareMatrix) -> None:
        self.predictor, self.parts = predictor, [predictor, *others]
        self.known = [name for part in self.parts for name in part.known]
        self.variables = list(dict.fromkeys(n for part in self.parts for n in part.variables))
        self.levels = {n: each for part in self.parts[::-1] for n, each in part.levels.items()}

    def _owner(self, name: str) -> Any:
        """Return the first part that has the variable; of a factor, the first that codes it."""
        coding = (part for part in self.parts if name in part.levels)
        return next(chain(coding, (part for part in self.parts if name in part.known)))

    def observed(self, name: str) -> pd.Series:
        return self._owner(name).observed(name)

    def choices(self, name: str) -> Sequence[Any] | None:
        """List the values of a variable that is not continuous: levels, text, or two numbers."""
        if name in self.levels:
            return self.levels[name]
        observed = self.observed(name)
        if observed.dtype.kind not in "fiu":
            return sorted(observed.unique())
        return two_values(observed.to_numpy(float))

    def reference(self, name: str) -> Any:
        """Return the level whose contrasts are all 0, or else the first."""
        level = self._owner(name).reference(name) if name in self.levels else None
        return (self.choices(name) or ())[0] if level is None else level

    def mean_and_sd(self, name: str) -> tuple[float, float]:
        """Return the moments that `standardized` uses."""
        fit = self.predictor.fit
        seen = moments(self.observed(name).to_numpy(float)[:, None], fit.weights)
        mean, sd = float(seen.mean[0]), float(seen.sd(ddof=1)[0])
        return 0.0 if abs(mean) < _ROUNDING * sd else mean, sd

    def typical(self, name: str) -> Any:
        """Return the mean of a numeric variable, and the reference level of any other."""
        is_numeric = name not in self.levels and self.observed(name).dtype.kind in "fiu"
        return self.mean_and_sd(name)[0] if is_numeric else self.reference(name)

    def low_to_high(self, name: str) -> Sequence[Any]:
        """Return each of a few values, or else the mean and one SD either side, within range."""
        if (choices := self.choices(name)) is not None:
            return choices
        observed = self.observed(name)
        if observed.iloc[:: len(observed) // 64 + 1].nunique() <= 3 and observed.nunique() == 3:
            return sorted(observed.unique())
        mean, sd = self.mean_and_sd(name)
        return np.unique(np.clip(mean + sd * np.array([-1, 0, 1]), *self.ends(name))).tolist()

    def ends(self, name: str, rows: Any = slice(None)) -> tuple[float, float]:
        """Return the range of a variable in some `rows`; in all, if those have none."""
        observed = self.observed(name).to_numpy(float)
        own = observed[rows]
        own = own if len(own) and own.min() < own.max() else observed
        return float(own.min()), float(own.max())

    def rows_like(self, line: pd.DataFrame, names: Iterable[str]) -> Any:
        """Pick the fitted rows that have the one row `line`'s value of each discrete variable."""
        rows: Any = True
        for name in (n for n in names if n in self.variables and self.choices(n) is not None):
            if line[name].iloc[0] in list(self.choices(name) or ()):
                rows = rows & self._owner(name).is_at(name, line[name].iloc[0])
        return slice(None) if rows is True else rows

    def read(self, at: Any, also: Sequence[str] = ()) -> dict[str, Any]:
        """Check `at`, and return a list of values for each variable that it names."""
        given = {} if at is None else by_name(at)
        if given is None:
            raise StatsScaleError(
                f"at={at!r} names no variable. Pass a dict, such as {{'x': [1, 2]}}."
            )
        given = {spelt_as(name, self.known): values for name, values in given.items()}
        for name in given.keys() & {"exposure", "offset"} - {*self.known, *also}:
            raise StatsScaleError(
                f"at names {name!r}, but this model has none, or it has no bearing on this "
                "question. Leave it out."
            )
        require_known(given, [*self.known, *also], "at")
        return {
            name: list(values) if np.ndim(values) else [values] for name, values in given.items()
        }

    def grid(
        self, values: Mapping[str, Sequence[Any]], start: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Take every combination of `values` with each row of `start`; the last varies fastest."""
        start = pd.DataFrame(index=[0]) if start is None else start
        shape = len(start), *map(len, values.values())
        if not prod(shape):
            raise StatsScaleError(
                "at holds no values. Pass at least one for each variable it names."
            )
        if prod(shape) > max(MAX_POINTS, len(start)):
            raise StatsScaleError(
                f"The values of {', '.join(values)} make {prod(shape):,} combinations, above the "
                f"limit of {MAX_POINTS:,}. Fix some of them in at, or pass a frame of points."
            )
        varied = [size > 1 for size in shape]
        places = iter(np.unravel_index(np.arange(prod(shape)), [n for n in shape if n > 1] or [1]))
        first, *rest = (next(places) if varies else np.zeros(prod(shape), int) for varies in varied)
        columns = {name: start[name].array.take(first) for name in start}
        columns |= {
            n: pd.Series(list(v)).array.take(at)
            for (n, v), at in zip(values.items(), rest, strict=True)
        }
        points = pd.DataFrame(columns, pd.RangeIndex(prod(shape)))
        for name in (name for name in self.variables if name in points):
            self._require_valid(name, points[name])
        return points

    def along(
        self,
        name: str,
        given: Mapping[str, Any],
        lines: pd.DataFrame,
        rows_of: Callable[[pd.DataFrame], Any],
    ) -> pd.DataFrame:
        """Run `name` along each of `lines`: over its given values, its choices, or its range.

        `rows_of` picks the fitted rows whose range a line has.
        """
        if (choices := self.choices(name)) is not None:
            return self.grid({name: list(given.get(name, choices))}, lines)
        if name in given:
            return self.grid({name: self.grid({name: given[name]})[name].sort_values()}, lines)
        ends = [self.ends(name, rows_of(lines[i : i + 1])) for i in range(len(lines))]
        steps = np.concatenate([np.linspace(low, high, _STEPS) for low, high in ends])
        return self.grid({name: range(_STEPS)}, lines).assign(**{name: steps})

    def _require_valid(self, name: str, values: pd.Series) -> None:
        if name in self.levels:
            require_known(values.unique(), self.levels[name], f"at[{name!r}]")
        elif values.isna().any() or (
            values.dtype.kind not in "fiub" and self.observed(name).dtype.kind in "fiu"
        ):
            raise StatsScaleError(f"at[{name!r}] holds other values than numbers. Pass numbers.")
