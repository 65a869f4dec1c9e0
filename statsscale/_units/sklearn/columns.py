"""Following each column through fitted transformers, with the scalers and without them.

With the scalers, a column is a polynomial in the raw inputs. Without them, the column in the same
place is one monomial. Writing the first kind in the second gives the matrix A of ``Z = X A``, as
for a formula.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from math import prod
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)

from statsscale._algebra import polynomial as poly
from statsscale._algebra.design import Constants
from statsscale._errors import StatsScaleError
from statsscale._typing import Array

SCALERS = (StandardScaler, RobustScaler, MinMaxScaler, MaxAbsScaler)


class Column(NamedTuple):
    """A column with the scalers, and without them.

    Attributes
    ----------
    gain
        Roughly how many times larger than the scaled column its raw terms are.
    extent
        If a scaler went by extremes: what measures them, and what that gives on the scaled column.
    """

    scaled: poly.Polynomial
    raw: poly.Monomial
    gain: float = 1.0
    extent: tuple[Callable[[Array], float], float] | None = None

    @property
    def is_raw(self) -> bool:
        return self.scaled == {self.raw: 1}


def is_identity(step: Any) -> bool:
    return (
        step is None
        or step == "passthrough"
        or (type(step) is FunctionTransformer and step.func is None)
    )


def holds_scaler(step: Any) -> bool:
    inner = step.get_params(deep=True).values() if hasattr(step, "get_params") else ()
    return any(isinstance(each, SCALERS) for each in (step, *inner))


def trace(step: Any, name: str) -> list[Column]:
    """Describe the output of a fitted transformer that holds a scaler."""
    if (columns := _Tracer().through(step, name, None)) is None:
        raise nothing_scaled(step)
    return columns


def nothing_scaled(step: Any) -> StatsScaleError:
    return StatsScaleError(
        f"Nothing in this {type(step).__name__} is scaled in a way that can be undone. unscale "
        f"takes {', '.join(each.__name__ for each in SCALERS)}."
    )


class _Tracer:
    """Columns are None until a scaler has acted: till then, any step may stay as it is."""

    def __init__(self) -> None:
        self._numbers = count()

    def inputs(self, width: int) -> list[Column]:
        monomials: Iterator[poly.Monomial] = (
            (((("input", next(self._numbers)), 1),)) for _ in range(width)
        )
        return [Column({monomial: 1}, monomial) for monomial in monomials]

    def through(self, step: Any, name: str, columns: list[Column] | None) -> list[Column] | None:
        if is_identity(step):
            return columns
        is_known = type(step) in (PolynomialFeatures, ColumnTransformer, Pipeline)
        is_raw = columns is None or (not is_known and all(column.is_raw for column in columns))
        if is_raw and not holds_scaler(step):
            return None
        if isinstance(step, Pipeline):
            for inner_name, inner in step.steps:
                columns = self.through(inner, inner_name, columns)
            return columns
        if not hasattr(step, "n_features_in_"):
            refuse(name, step, "it has not been fitted", "Fit it first")
        columns = columns or self.inputs(step.n_features_in_)
        if type(step) in SCALERS:
            constants = scaler_constants(step, name)
            return [
                _scaled(each, *constants.at(j), _extent(step)) for j, each in enumerate(columns)
            ]
        if type(step) is PolynomialFeatures:
            return [_product(columns, powers) for powers in step.powers_]
        if type(step) is ColumnTransformer:
            return self._side_by_side(step, columns)
        if isinstance(step, SelectorMixin):
            return [columns[j] for j in step.get_support(indices=True)]
        refuse(
            name,
            step,
            "what it does to scaled columns is not a polynomial that unscale knows",
            "Move it ahead of the scaler, or leave it out",
        )

    def _side_by_side(self, step: ColumnTransformer, columns: list[Column]) -> list[Column]:
        joined = []
        for name, inner, selection in step.transformers_:
            if width := step.output_indices_[name].stop - step.output_indices_[name].start:
                given = [columns[j] for j in _positions(step, selection)]
                made = self.through(inner, name, given) or self.inputs(width)
                weight = (step.transformer_weights or {}).get(name, 1)
                if weight != 1 and not (weight and holds_scaler(step)):
                    fix = "Leave it out of transformer_weights"
                    refuse(name, inner, f"it has the weight {weight}", fix)
                joined += [each if weight == 1 else _scaled(each, 0, 1 / weight) for each in made]
        return joined


def _positions(step: ColumnTransformer, selection: Any) -> Sequence[int]:
    numbers = pd.Series(range(step.n_features_in_), getattr(step, "feature_names_in_", None))
    selection = selection if isinstance(selection, slice) else np.atleast_1d(selection).tolist()
    keys = [selection.start, selection.stop] if isinstance(selection, slice) else selection
    by_name = any(isinstance(each, str) for each in keys)
    return list((numbers.loc if by_name else numbers.iloc)[selection])


def scaler_constants(scaler: Any, name: str) -> Constants:
    if getattr(scaler, "clip", False):
        refuse(name, scaler, "clip=True is not a change of units", "Fit with clip=False")
    if isinstance(scaler, MinMaxScaler):
        return Constants.of(-scaler.min_ / scaler.scale_, 1 / scaler.scale_)
    if isinstance(scaler, StandardScaler):  # which fills mean_ whether or not it subtracts it
        return Constants.of(scaler.mean_ if scaler.with_mean else None, scaler.scale_)
    return Constants.of(getattr(scaler, "center_", None), scaler.scale_)


def _extent(scaler: Any) -> Any:
    if isinstance(scaler, MinMaxScaler):
        return np.ptp, np.ptp(scaler.feature_range)
    return (lambda values: abs(values).max(), 1.0) if isinstance(scaler, MaxAbsScaler) else None


def _scaled(column: Column, center: float, scale: float, extent: Any = None) -> Column:
    gain = column.gain * (1 + 2 * abs(center / scale))
    return Column(poly.scaled(column.scaled, center, scale), column.raw, gain, extent)


def _product(columns: Sequence[Column], powers: Any) -> Column:
    factors = [columns[j] for j in np.repeat(np.arange(len(powers)), powers).tolist()]
    [raw] = poly.multiply({each.raw: 1} for each in factors)
    return Column(
        poly.multiply(each.scaled for each in factors), raw, prod(each.gain for each in factors)
    )


def basis_of(columns: Sequence[Column], names: Sequence[Any]) -> scipy.sparse.csr_array:
    """Return B, with scaled columns equal to ``B[0] + raw columns @ B[1:]``."""
    places = {column.raw: i + 1 for i, column in reversed(list(enumerate(columns)))}
    entries = []
    for j, column in enumerate(columns):
        for monomial, value in column.scaled.items():
            if monomial and monomial not in places:
                raise StatsScaleError(
                    f"Cannot convert the column {names[j]!r}: multiplied out, it needs a lower "
                    "power or product that the transformers do not make. Keep every degree from 1 "
                    "up, or scale without centring."
                )
            row = j + 1 if monomial == column.raw else places[monomial] if monomial else 0
            entries.append((value, row, j))
    values, rows, at = zip(*entries, strict=True)
    return scipy.sparse.csr_array(
        (values, (rows, at)), shape=(len(columns) + 1, len(columns)), dtype=float
    )


def output_names(step: Any, width: int) -> list[str]:
    try:
        return list(step.get_feature_names_out())
    except (AttributeError, TypeError, ValueError):  # a step need not name its output
        return [f"x{j}" for j in range(width)]


def refuse(name: str, step: Any, cause: str, fix: str) -> NoReturn:
    raise StatsScaleError(
        f"Cannot convert the step {name!r} ({type(step).__name__}): {cause}. {fix}."
    )
