"""The numeric inputs of a fit, with their values in the fitted rows."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from statsscale._algebra.columns import column_design
from statsscale._algebra.design import Constants, Design, Factor
from statsscale._algebra.forms import Atom, Scaled, atom_width, atoms, walk
from statsscale._algebra.target import Target
from statsscale._conversion.recipe import Recipe
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.reading import rows
from statsscale._statsmodels.reading.fit import Fit
from statsscale._syntax.expression import first_argument, parse, variable_name, variables_in
from statsscale._syntax.expression import key as syntax_key
from statsscale._typing import Array, Model

_STATISTICS = {"mean", "median", "min", "max", "std", "nanmean", "nanmedian", "nanstd"}
# How far two sums of one column may differ by rounding.
_OF_SCALE = 1e-13
_OF_CENTER = 8 * np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Input:
    """An atom, or a raw column. `in_use` are the constants that the fit already scales it by.

    Unless it `is_in_design`, as a multiple and shift of some fitted columns, it needs the frame.
    """

    part: str
    key: str
    label: str
    variables: Sequence[str]
    read: Callable[[Any], Array]
    width: int = 1
    in_use: Sequence[Constants] = ()
    is_in_design: bool = True

    def values(self, at: Any = slice(None)) -> Array:
        """Return a matrix of its values, in all the fitted rows or those `at` some positions."""
        return self.read(at)

    @property
    def is_variable(self) -> bool:
        return self.width == 1 and self.variables == [self.label]

    def is_named(self, names: Any) -> bool:
        return not {self.label, *self.variables}.isdisjoint(names)

    def settled(self, new: Constants) -> Constants:
        """Prefer constants in use to `new` ones a rounding error away, which imply terms."""
        for old in self.in_use:
            rounding = _OF_SCALE * old.scale + _OF_CENTER * abs(old.center)
            if (abs(new.center - old.center) <= rounding).all():
                same_scale = (abs(new.scale - old.scale) <= rounding).all()
                center, scale = np.broadcast_arrays(
                    old.center, old.scale if same_scale else new.scale
                )
                return Constants(center, scale)
        return new


def two_values(values: Array) -> tuple[float, float] | None:
    """Return the two values of a column that has exactly two."""
    if len(np.unique(values[:: len(values) // 64 + 1])) > 2:
        return None
    low, high = values.min(), values.max()
    return (low, high) if low < high and ((values == low) | (values == high)).all() else None


def inputs_of(fit: Fit, raw: Recipe, by_column: bool = False) -> list[Input]:
    """List the inputs of every part, with values in the units of `raw`."""
    parts = [p for p in fit.designs if p == "response" or not by_column]
    targets = {p: Target(fit.designs[p], replace(raw, standard={}).units(p)) for p in parts}
    found = [each for part in parts for each in atom_inputs(fit.model, part, targets[part])]
    if by_column:
        conversion = fit.conversion(raw)
        for part, each in conversion.maps.items():
            matrix = cache(partial(rows.converted_matrix, fit.model, conversion, part))
            found += _columns(part, each.target, matrix)
    return found


def statistics_in(fit: Fit) -> dict[str, float]:
    """Evaluate calls such as ``x.mean()`` in designs with powers, which may be about that value."""
    values: dict[str, float] = {}
    for part in fit.layout.parts:
        design = fit.designs[part]
        calls = dict(pair for factor in design.factors for pair in _statistics(factor))
        if not (calls and any(re.search(r"\*|pow|square", f.code) for f in design.factors)):
            continue
        frame, kept = rows.verified_frame(fit.model, part, design, {}, calls)
        for call, column_code in calls.items():
            code = f"I(0.0 * ({column_code}) + {call})"
            alone = design.engine.arrange([(Factor(design.engine.name(code), code),)])
            if np.ptp(column := rows.evaluate(alone, frame)[kept]) == 0:
                values[call] = float(column[0, 0])
    return values


def _statistics(factor: Factor) -> Iterator[tuple[str, str]]:
    """Yield the key of each such call, and the code of the column that it sums up."""
    if factor.levels is not None:
        return
    for call in parse(factor.code).calls:
        if isinstance(call.func, ast.Attribute) and call.func.attr in _STATISTICS:
            is_function = variable_name(call.func.value) in ("np", "numpy")
            column = first_argument(call) if is_function else call.func.value
            if variable_name(column):
                yield syntax_key(call), syntax_key(column)


def _columns(part: str, design: Design, matrix: Callable[[], Array]) -> Iterator[Input]:
    def column(j: int, at: Any) -> Array:
        return matrix()[at, j : j + 1]

    codes = [f.code for f in column_design(design.names, None).factors]
    for block, columns in design.columns.items():
        if not block.factors:  # the intercept
            continue
        variables = [name for f in block.factors for name in f.variables]
        for j in columns.ravel().tolist():
            yield Input(part, codes[j], design.names[j], variables, partial(column, j))


def atom_inputs(model: Model, part: str, target: Target) -> Iterator[Input]:
    in_use: dict[str, list[Constants]] = {}
    for form in target.forms.values():
        for scaled in (each for each in walk(form) if isinstance(each, Scaled)):
            if isinstance(atom := scaled.parts[0], Atom):
                in_use.setdefault(atom.key, []).append(scaled.constants)

    affine, matrix = _affine_columns(target), rows.fitted_matrix(model, part)

    @cache
    def from_frame() -> dict[str, Array]:
        keys = [key for key in found if key not in affine]
        wanted = (found[key].label for key in keys)
        frame, kept = rows.verified_frame(
            model, part, target.source, target.units.prescaled, wanted
        )
        return {key: values[kept] for key, values in atom_values(target, keys, frame).items()}

    def read(key: str, at: Any) -> Array:
        if matrix is None:
            raise StatsScaleError(
                f"Cannot read the values of {found[key].label}: remove_data() took the fitted "
                "rows. Do this before remove_data()."
            )
        if key not in affine:
            return from_frame()[key][at]
        columns, intercept, slope = affine[key]
        held = matrix[at, columns]
        return held if (slope == 1).all() and not intercept.any() else (held - intercept) / slope

    found: dict[str, Input] = {}
    for factor, form in target.forms.items():
        for key, atom in atoms(form).items():
            width = atom_width(form, factor)
            is_basis = width > 1 and variable_name(atom.core) is None
            is_factor = is_basis or (part != "response" and target.engine.is_boolean(atom.core))
            if key in in_use or not is_factor:
                variables, used = variables_in(atom.core), in_use.get(key, ())
                found[key] = Input(
                    part, key, atom.label, variables, partial(read, key), width, used, key in affine
                )
    yield from found.values()


def atom_values(target: Target, keys: Sequence[str], frame: pd.DataFrame) -> dict[str, Array]:
    """Evaluate atoms, in raw units, for each row of `frame`."""
    factors = [target.numeric_power(key, 1) for key in keys]
    design = target.engine.arrange([(factor,) for factor in factors])
    built = rows.evaluate(design, frame)
    at = {block.factors[0]: columns for block, columns in design.columns.items()}
    return {key: built[:, at[factor]] for key, factor in zip(keys, factors, strict=True)}


def _affine_columns(target: Target) -> dict[str, tuple[slice, Array, Array]]:
    """Find, by atom, fitted columns that are `intercept + slope * atom`; those need no frame."""
    found = {}
    for block, columns in target.source.columns.items():
        if len(block.factors) == 1 and not block.codings:
            form = target.forms[block.factors[0]]
            fitted = target.fitted[block.factors[0]][: atom_width(form, block.factors[0])]
            key = next(iter(atoms(form)))
            own = [(((key, j), 1),) for j in range(len(fitted))]
            if all(p.keys() - {()} == {m} for p, m in zip(fitted, own, strict=True)):
                slopes = np.array([p[m] for p, m in zip(fitted, own, strict=True)])
                intercepts = np.array([p.get((), 0) for p in fitted])
                found[key] = slice(columns[0], columns[0] + len(fitted)), intercepts, slopes
    return found
