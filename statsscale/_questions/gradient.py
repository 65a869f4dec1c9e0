"""The derivative of each fitted column in one raw variable.

Each atom is put at its value plus its own derivative times a step, and the columns are multiplied
out as for any other change of units. The coefficient of the step is the derivative. Only atoms
that hold the variable inside a function need a numerical one.
"""

from functools import cached_property

import numpy as np
import pandas as pd

from statsscale._algebra import polynomial as poly
from statsscale._algebra.design import Block, Design, Term
from statsscale._algebra.forms import Atom, atoms
from statsscale._algebra.target import Target
from statsscale._errors import StatsScaleError, require_known
from statsscale._fits import rows
from statsscale._fits.inputs import atom_inputs, atom_values
from statsscale._syntax.expression import variable_name, variables_in
from statsscale._typing import Array, Indices, Model

_STEP: poly.Monomial = ((("step", 0), 1),)


class Gradient:
    """The derivatives in `variable` of the columns that `model` was fitted on.

    Attributes
    ----------
    blocks
        The blocks that involve the variable.
    atoms, opaque
        Their atoms, and those of them that are more than a plain variable.
    """

    def __init__(self, model: Model, target: Target, variable: str) -> None:
        self.model, self.target, self.variable = model, target, variable
        design = target.source
        require_known([variable], (n for f in design.factors for n in f.variables), "variable")
        self.blocks = [b for b in design.blocks if any(variable in f.variables for f in b.factors)]
        self.factors = list(dict.fromkeys(f for block in self.blocks for f in block.factors))
        self.atoms: dict[str, Atom] = {}
        for factor in self.factors:
            if factor.levels is None:
                self.atoms |= atoms(target.forms[factor])
            if variable in factor.variables and factor.levels is not None:
                raise self.refusal(factor.name, "it is categorical there")
            if len(factor.labels) > 1 and any(
                variable_name(a.core) for a in atoms(target.forms[factor]).values()
            ):
                raise self.refusal(factor.name, "that is a matrix of variables")
        self.opaque = [key for key, atom in self.atoms.items() if not variable_name(atom.core)]

    def refusal(self, term: str, cause: str) -> StatsScaleError:
        return StatsScaleError(
            f"Cannot take the slope in {self.variable!r} through {term}: {cause}. Compare "
            "predictions instead, or pass other values in at."
        )

    @cached_property
    def frame(self) -> tuple[pd.DataFrame, Indices]:
        design, given = self.target.source, self.target.units.given
        return rows.verified_frame(
            self.model, "main", design, given, (f.name for f in self.factors)
        )

    def observed(self, name: str) -> pd.Series:
        """Give a variable's raw values in the fitted rows."""
        for each in atom_inputs(self.model, "main", self.target):
            if each.variables == [each.label] == [name]:
                return pd.Series(each.values()[:, 0])
        frame, kept = self.frame
        return frame[name].iloc[kept]

    @property
    def is_linear(self) -> bool:
        """Whether the slope is the same at all values of the variable itself."""
        if any(self.variable in variables_in(self.atoms[key].core) for key in self.opaque):
            return False
        own = {key for key, atom in self.atoms.items() if atom.label == self.variable}
        return all(
            sum(
                max(sum(n for (key, _), n in m if key in own) for m in self.target.fitted[f][0])
                for f in block.factors
                if f.levels is None
            )
            <= 1
            for block in self.blocks
        )

    def at(self, points: pd.DataFrame) -> Array:
        """Give a row for each point, and a column for each fitted column."""
        pairs = self._atoms_at(points)

        def value_of(atom: Atom, column: int) -> poly.Polynomial:
            value, derivative = (array[:, column] for array in pairs[atom.key])
            return {(): value, _STEP: derivative}

        design, units = self.target.source, self.target.units
        gradient = np.zeros((len(points), len(design.names)))
        for block in self.blocks:
            coded = tuple(f for f in block.factors if f in block.codings)
            contrasts = np.ones((len(points), 1))
            if coded:
                alone = Design([Term(coded, [Block(coded, block.codings)])], design.engine)
                contrasts = rows.evaluate(alone, points)
            for chosen, columns in block.strips(design.columns[block]):
                numeric = poly.multiply(
                    units.fitted(self.target.forms[factor], j, value_of=value_of)
                    for factor, j in chosen.items()
                )
                gradient[:, columns] = contrasts * numeric[_STEP][:, None]
        return gradient

    def _atoms_at(self, points: pd.DataFrame) -> dict[str, tuple[Array, Array]]:
        """Give each atom's values and derivatives, with a column for each of its columns."""
        pairs = {}
        for key, atom in self.atoms.items():
            if key not in self.opaque:
                values = np.asarray(points.get(atom.label, np.zeros(len(points))), float)[:, None]
                pairs[key] = values, np.full_like(values, atom.label == self.variable)
                continue
            self._require_rowwise(key)
            values = atom_values(self.target, [key], points)[key]
            if not np.isfinite(values).all():
                raise self.refusal(atom.code, "it is not defined at some of these values")
            moves = self.variable in variables_in(atom.core)
            pairs[key] = values, self._differentiate(key, points) if moves else 0 * values
        return pairs

    def _require_rowwise(self, key: str) -> None:
        frame, kept = self.frame
        few = kept[:: -(len(kept) // 5 + 1)]
        whole = atom_values(self.target, [key], frame)[key][few]
        alone = atom_values(self.target, [key], frame.iloc[few].reset_index(drop=True))[key]
        if not rows.agree(alone, whole):
            raise self.refusal(self.atoms[key].code, "its value in one row depends on other rows")

    def _differentiate(self, key: str, points: pd.DataFrame) -> Array:
        """Take five-point differences, where those from the left and from the right agree."""
        observed, x = self.observed(self.variable), points[self.variable].to_numpy(float)
        spread = float(observed.std())
        stacked = pd.concat([points] * 5, ignore_index=True)
        derivative, pending = np.zeros(1), np.True_
        for exponent in (-10, -16, -22):
            step = 2.0 ** (np.round(np.log2(spread)) + exponent)
            # At the ends of the data a spline is defined on one side only, so look inwards.
            inward = np.select(
                [abs(x - observed.min()) < 2 * step, abs(x - observed.max()) < 2 * step], [2, -2], 0
            )
            offsets = np.arange(-2, 3)[:, None] + inward
            stacked[self.variable] = (x + step * offsets).ravel()
            f = atom_values(self.target, [key], stacked)[key].reshape(5, len(points), -1)
            estimate = np.einsum("pi,ipc->pc", _FIVE_POINT[inward // 2 + 1], f) / step
            left, right = (3 * f[2] - 4 * f[1] + f[0]), (-3 * f[2] + 4 * f[3] - f[4])
            size = np.ptp(f, axis=0).max(axis=1, keepdims=True) + 1e-9 * abs(f[2])
            smooth = abs(left - right) <= 1e-6 * size
            derivative = np.where(pending & smooth, estimate, derivative)
            pending = pending & ~smooth
            if not np.any(pending):
                return derivative
        raise self.refusal(self.atoms[key].code, "it has a kink or a jump at some of these values")


# Weights for the derivative at the last, the middle and the first of five points.
_FIVE_POINT = np.array([[3, -16, 36, -48, 25], [1, -8, 0, 8, -1], [-25, 48, -36, 16, -3]]) / 12
