"""The numeric inputs of a fit, with their values in the fitted rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

from statsscale._algebra.design import Constants, Design
from statsscale._algebra.forms import Atom, Scaled, atoms, walk
from statsscale._algebra.target import Target
from statsscale._engines.arrays import column_design
from statsscale._errors import StatsScaleError
from statsscale._fits import rows
from statsscale._fits.convert import Fit
from statsscale._fits.recipe import Recipe
from statsscale._scale.moments import Weights
from statsscale._syntax.expression import variable_name, variables_in
from statsscale._typing import Array, Model


@dataclass(frozen=True)
class Input:
    """An atom, or a raw column. `in_use` are the constants that the fit already scales it by."""

    part: str
    key: str
    label: str
    variables: Sequence[str]
    values: Callable[[], Array]
    width: int = 1
    in_use: Sequence[Constants] = ()

    def settled(self, new: Constants) -> Constants:
        """Prefer constants in use to `new` ones a rounding error away, which imply terms."""
        for old in self.in_use:
            rounding = 1e-13 * old.scale + 8 * np.finfo(float).eps * abs(old.center)
            if (abs(new.center - old.center) <= rounding).all():
                same_scale = (abs(new.scale - old.scale) <= rounding).all()
                center, scale = np.broadcast_arrays(
                    old.center, old.scale if same_scale else new.scale
                )
                return Constants(center, scale)
        return new


def inputs_of(fit: Fit, by_column: bool) -> list[Input]:
    given = fit.given
    parts = [p for p in fit.designs if p == "response" or not by_column]
    targets = {p: Target(fit.designs[p], Recipe(given, {}).units(p)) for p in parts}
    found = [each for part in parts for each in atom_inputs(fit.model, part, targets[part])]
    for part, each in fit.conversion(Recipe(given)).maps.items() if by_column else ():
        matrix = cache(partial(each.converted_matrix, fit.model, part))
        found += _columns(part, each.target, matrix)
    return found


def _require(matrix: Array | None) -> Array:
    if matrix is None:
        raise StatsScaleError(
            "Cannot standardize this fit: remove_data() took the rows that give the means and "
            "SDs. Standardize it first, or pass numbers as center and scale."
        )
    return matrix


def _columns(part: str, design: Design, matrix: Callable[[], Array | None]) -> Iterator[Input]:
    def column(j: int) -> Array:
        return _require(matrix())[:, j : j + 1]

    codes = [f.code for f in column_design(design.names, None).factors]
    for block, columns in design.columns.items():
        variables = [name for f in block.factors for name in f.variables]
        for j in columns.ravel().tolist() if block.factors else ():
            yield Input(part, codes[j], design.names[j], variables, partial(column, j))


def atom_inputs(model: Model, part: str, target: Target) -> Iterator[Input]:
    in_use: dict[str, list[Constants]] = {}
    for form in target.forms.values():
        for scaled in (each for each in walk(form) if isinstance(each, Scaled)):
            if isinstance(atom := scaled.parts[0], Atom):
                in_use.setdefault(atom.key, []).append(scaled.constants)

    affine = _affine_columns(target)

    @cache
    def from_frame() -> dict[str, Array]:
        keys = [key for key in found if key not in affine]
        wanted = (found[key].label for key in keys)
        frame, kept = rows.verified_frame(model, part, target.source, target.units.given, wanted)
        return {key: values[kept] for key, values in atom_values(target, keys, frame).items()}

    def values(key: str) -> Array:
        matrix = _require(rows.fitted_matrix(model, part))
        if key not in affine:
            return from_frame()[key]
        at, intercept, slope = affine[key]
        held = matrix[:, at]
        return held if (slope == 1).all() and not intercept.any() else (held - intercept) / slope

    found: dict[str, Input] = {}
    for factor, form in target.forms.items():
        for key, atom in atoms(form).items():
            is_basis = len(factor.labels) > 1 and variable_name(atom.core) is None
            is_factor = is_basis or (part != "response" and target.engine.is_boolean(atom.core))
            if key in in_use or not is_factor:
                found[key] = Input(
                    part,
                    key,
                    atom.label,
                    variables_in(atom.core),
                    partial(values, key),
                    len(factor.labels),
                    in_use.get(key, ()),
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
            fitted = target.fitted[block.factors[0]]
            key = next(iter(atoms(target.forms[block.factors[0]])))
            own = [(((key, j), 1),) for j in range(len(fitted))]
            if all(p.keys() - {()} == {m} for p, m in zip(fitted, own, strict=True)):
                slopes = np.array([p[m] for p, m in zip(fitted, own, strict=True)])
                intercepts = np.array([p.get((), 0) for p in fitted])
                found[key] = slice(columns[0], columns[-1] + 1), intercepts, slopes
    return found


def row_weights(model: Model) -> Weights | None:
    name = type(model).__name__
    precision = {"WLS": "weights", "GLM": "var_weights", "GEE": "weights"}.get(name, "")
    counts = ("freq_weights", "n_trials") if name == "GLM" else ()
    found = [vars(model).get(attribute) for attribute in (precision, *counts)]
    arrays = [np.asarray(1.0 if each is None else each, dtype=float) for each in found]
    if all((each == 1).all() for each in arrays):
        return None
    return Weights.of(arrays[0], np.prod(np.broadcast_arrays(1.0, *arrays[1:]), axis=0))
