"""Reading numbers out of whatever container they come in, and putting them back."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from statsscale._algebra.design import Constants
from statsscale._errors import StatsScaleError
from statsscale._typing import Array

_NUMBERS = {"integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty"}
_TIMES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}


@dataclass(frozen=True)
class Columns:
    """A matrix of numbers, with what an error message should call its columns."""

    values: Array
    names: Sequence[Hashable]
    term: str | None = None

    def refuse(self, where: Any, cause: str, fix: str) -> None:
        """Raise for the first column at which `where` is true, if there is one."""
        if np.count_nonzero(where):
            refuse(self.names[int(np.argmax(where))], self.term, cause, fix)


def refuse(name: Hashable, term: str | None, cause: str, fix: str) -> NoReturn:
    subject = "the values" if name is None else repr(name)
    place = f" in {term}" if term else ""
    raise StatsScaleError(f"Cannot scale {subject}{place}: {cause}. {fix}.")


def read_columns(x: Any, term: str | None = None) -> Columns:
    """View `x` as a matrix of a NumPy number type, with NaN for what is missing."""
    if isinstance(x, pd.DataFrame):
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in x.dtypes):
            return Columns(x.to_numpy(), list(x.columns), term)
        values = np.array([_numbers(column, name, term) for name, column in x.items()], float).T
        return Columns(values, list(x.columns), term)

    name = getattr(x, "name", None)
    values = _numbers(x, name, term)
    if values.ndim > 2:
        refuse(name, term, f"it has {values.ndim} dimensions", "Pass a column or a matrix")
    if values.ndim == 2:
        return Columns(values, [f"column {j}" for j in range(values.shape[1])], term)
    return Columns(values.reshape(-1, 1), [name], term)


def read_one_column(x: Any, term: str) -> Array:
    """Return `x` as a vector of floats, which holds no infinity."""
    if np.ndim(x) != 1:
        raise StatsScaleError(f"Cannot evaluate {term}: it takes one column. Pass one at a time.")
    columns = read_columns(x, term)
    values = columns.values[:, 0].astype(float, copy=False)
    is_infinite = np.isinf(values).any()
    columns.refuse(is_infinite, "it holds infinite values", "Drop them, or set them to NaN")
    return values


def like(x: Any, values: Array) -> Any:
    """Give the matrix `values` the shape and labels of `x`."""
    if isinstance(x, pd.DataFrame):
        return pd.DataFrame(values, index=x.index, columns=x.columns, copy=False)
    if isinstance(x, pd.Series):
        return pd.Series(values[:, 0], index=x.index, name=x.name, copy=False)
    return values.reshape(np.shape(x))


def as_pandas(frame: Any) -> pd.DataFrame:
    """View whatever statsmodels takes for data as a pandas frame."""
    if isinstance(frame, pd.DataFrame):
        return frame
    if hasattr(frame, "to_pandas"):
        return frame.to_pandas()
    return pd.DataFrame(
        {name: np.atleast_1d(v) if np.isscalar(v) else v for name, v in dict(frame).items()}
    )


def by_name(option: Any) -> dict[str, Any] | None:
    """Return an option that is given by variable as a dict, and None for any other."""
    if isinstance(option, Mapping | pd.Series):
        return {str(name): value for name, value in option.items()}
    return None


def with_units(frame: Any, prescaled: Mapping[str, Constants], raw: bool) -> pd.DataFrame:
    """Turn the columns named in `prescaled` from scaled to `raw`, or back."""
    frame = as_pandas(frame).copy(deep=False)
    for label in frame.columns:
        if (constants := prescaled.get(str(label))) is not None:
            values, (center, scale) = read_columns(frame[label]).values[:, 0], constants.at(0)
            values = values.astype(float)
            frame[label] = center + scale * values if raw else (values - center) / scale
    return frame


def complete_rows(x: Any) -> Any:
    """Return `x` if nothing in it is missing, and otherwise its complete rows as floats."""
    if not np.asarray(pd.isna(x)).any():
        return x
    values = read_columns(x).values.astype(float)
    return values[~np.isnan(values).any(axis=1)].reshape(-1, *np.shape(x)[1:])


def factor_column(x: Any) -> pd.Series | None:
    """Return the values of `x` if it is a column of text or categories, or marked by ``C()``."""
    if _is_marked_categorical(x):
        return pd.Series(x.__wrapped__ if hasattr(x, "__wrapped__") else x.data)
    if isinstance(x, pd.Series) and x.dtype.kind in "OU":
        return x if pd.api.types.infer_dtype(x) in ("string", "categorical") else None
    return None


def _numbers(x: Any, name: Hashable, term: str | None) -> Array:
    dtype = getattr(x, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype) or _is_marked_categorical(x):
        refuse(name, term, "it is categorical", "Use it as a factor, or convert it to numbers")
    if isinstance(dtype, pd.api.extensions.ExtensionDtype) and dtype.kind in "fiub":
        return x.to_numpy(dtype=float, na_value=np.nan)
    if isinstance(x, np.ma.MaskedArray) and x.dtype.kind in "fiub":
        return np.ma.filled(x.astype(float), np.nan)

    values = np.asarray(x)
    if values.dtype.kind in "fiub":
        return values.astype(float) if values.dtype == np.longdouble else values
    present = ~np.asarray(pd.isna(values))
    kind = pd.api.types.infer_dtype(values[present])
    if kind in _TIMES:
        fix = "Convert them to a count, such as (t - start) / pd.Timedelta(days=1)"
        refuse(name, term, "it holds dates or times", fix)
    if kind not in _NUMBERS:
        held = "complex numbers" if kind == "complex" else "text or other values than numbers"
        refuse(name, term, f"it holds {held}", "Use it as a factor, or apply pd.to_numeric")
    numbers = np.full(values.shape, np.nan)
    numbers[present] = values[present]
    return numbers


def _is_marked_categorical(x: Any) -> bool:
    """Tell whether `x` is what patsy's or formulaic's ``C()`` returns."""
    marks = getattr(x, "__formulaic_metadata__", None)
    boxed = type(x).__name__ == "_CategoricalBox"
    return boxed or (marks is not None and marks.kind.value == "categorical")
