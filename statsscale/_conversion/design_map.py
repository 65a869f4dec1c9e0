"""The map of one design's coefficients: a basis, an expansion or two, and the constant."""

from dataclasses import replace
from functools import cached_property, reduce
from operator import matmul
from typing import Any

import numpy as np

from statsscale._algebra.columns import column_design
from statsscale._algebra.design import Block, Design, Term
from statsscale._algebra.expansion import Expansion
from statsscale._algebra.forms import variable_key
from statsscale._algebra.origins import ColumnOrigin, origins
from statsscale._algebra.units import Substitute, Units
from statsscale._blocks import row_blocks
from statsscale._conversion.basis import Basis
from statsscale._conversion.recipe import Recipe
from statsscale._typing import Array


class DesignMap:
    """Converts the coefficients of `source`, a fit's design `part`, as `recipe` says.

    With no recipe, the design stays as it is. With a `basis`, the fit was on other columns
    than those of `source`.

    Centring adds a constant to the linear predictor. Where the model `absorbs` that, or the
    recipe names columns that add up to 1, the algebra runs with an intercept put before both
    designs. Its converted coefficient is then absorbed, or shared out among those columns.
    """

    def __init__(
        self,
        source: Design,
        part: str = "main",
        recipe: Recipe | None = None,
        basis: Basis | None = None,
        needs_constant: bool = False,
        absorbs: bool = False,
    ) -> None:
        self.source, self.target, self.basis = source, source, basis
        self.steps: list[Expansion] = []
        self._shares = recipe.constant_weights.get(part, {}) if recipe else {}
        self.padded = (absorbs or bool(self._shares)) and not source.spans_constant
        if recipe is None:
            return
        if self.padded:
            source = Design([Term((), [Block(())]), *source.terms], source.engine)
        self.steps = [
            Expansion(source, recipe.units(part), needs_constant and not recipe.by_column)
        ]
        if recipe.by_column:
            raw = self.steps[0].target.design
            names = ["", *raw.names[1:]] if self.padded else raw.names
            columns = column_design(names, raw.intercept_column, raw.engine.intercept)
            units = Units(standard=(recipe.standard or {}).get(part, {}))
            self.steps.append(Expansion(columns, units, needs_constant))
        target = self.steps[-1].target.design
        self.target = Design(target.terms[1:], target.engine) if self.padded else target

    @property
    def changes(self) -> bool:
        """Whether the target's columns differ from the source's."""
        return any(step.target.changed or step.implied for step in self.steps)

    @property
    def implied(self) -> list[str]:
        return [name for step in self.steps for name in step.implied]

    @property
    def is_square(self) -> bool:
        return len(self.source.names) == len(self.target.names)

    @cached_property
    def origins(self) -> list[ColumnOrigin]:
        """What each column of the target is made of."""
        first, last = self.steps[0].target, self.steps[-1].target
        found = origins(first)
        if last is not first:  # each raw column was then scaled, and an intercept may be added
            added = origins(last)[: len(last.design.names) - len(found)]
            for j, (origin, name) in enumerate(zip(found, first.design.names, strict=True)):
                constants = last.units.standard.get(variable_key(name))
                if constants and origin.unit:
                    found[j] = replace(origin, unit=constants.at(0)[1])
            found = added + found
        return found[1:] if self.padded else found

    def apply(
        self, values: Array, constant: Any = 0, substitute: Substitute | None = None
    ) -> tuple[Array, Any]:
        """Convert each column of `values` and add `constant`; also return what is absorbed."""
        blank = np.zeros((1, values.shape[1]), dtype=values.dtype)
        if self.basis is not None:
            weights = self.basis.weights if self.padded else self.basis.weights[1:]
            values = weights @ values
        elif self.padded:
            values = np.concatenate([blank, values])
        for step in self.steps:
            if step.needs_constant:
                values = np.concatenate([values, blank + constant])
            values = step.apply(values, substitute)
        if not self.padded:
            return values, 0
        if not self._shares:
            return values[1:], values[0]
        shares = np.array([self._shares.get(name, 0) for name in self.target.names])
        return values[1:] + shares[:, None] * values[0], 0

    @cached_property
    def _matrix_and_absorbed(self) -> tuple[Array, Any]:
        return self.apply(np.eye(len(self.source.names)))

    @property
    def matrix(self) -> Array:
        return self._matrix_and_absorbed[0]

    def fitted_rows(self, converted: Array) -> Array:
        """Turn rows of the target design into rows as they were fitted."""
        matrix, absorbed = self._matrix_and_absorbed
        return converted @ matrix + absorbed

    def in_basis(self, rows: Array, constant: Any = 1) -> Array:
        """Turn sums of the source design's rows into fitted ones.

        `constant` is the total of each sum's weights: 1 for a row, and 0 for a difference.
        """
        if self.basis is None:
            return rows
        return rows @ self.basis.weights[1:] + self.basis.weights[0] * constant

    @cached_property
    def _inverse(self) -> Any:
        inverses = [step.inverse for step in self.steps]
        return None if any(each is None for each in inverses) else reduce(matmul, inverses)

    def converted_rows(self, rows: Array) -> Array | None:
        """Turn rows of the source design into rows of the target, if they determine them."""
        if not self.changes:
            return rows
        if self._inverse is None:
            return None
        if not self.padded:
            return _recombine(rows, self._inverse)
        return _recombine(np.column_stack([np.ones(len(rows)), rows]), self._inverse[:, 1:])


def _recombine(matrix: Array, weights: Any) -> Array:
    """Return ``matrix @ weights``, with whole numbers, such as indicators, exactly whole."""
    sizes = np.maximum(matrix.max(axis=0, initial=0), -matrix.min(axis=0, initial=0))
    changed = np.flatnonzero(abs(weights).sum(axis=0) != 1)
    rounding = 4 * np.finfo(float).eps * (sizes @ abs(weights))[changed, None]
    result = np.empty((weights.shape[1], len(matrix)))
    transposed = weights.T.tocsr()
    for rows in row_blocks(*matrix.shape):
        block = transposed @ np.ascontiguousarray(matrix[rows].T, dtype=float)
        values = block[changed]
        whole = np.round(values) + 0.0
        block[changed] = np.where(abs(values - whole) <= rounding, whole, values)
        result[:, rows] = block
    return result.T
