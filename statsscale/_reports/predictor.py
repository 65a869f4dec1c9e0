"""A fit's linear predictor and its derivatives, at any raw values of the variables.

Each atom is put at its value plus its own derivative times a step, and the columns are multiplied
out as for any other change of units. The constant term is then the column's value, and the
coefficient of the step is its derivative. Only atoms that hold the variable inside a function need
a numerical one.
"""

import ast
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from statsscale._algebra import polynomial as poly
from statsscale._algebra.design import Block, Design, Factor, Term
from statsscale._algebra.forms import Atom, atom_width, atoms, unwrapped
from statsscale._algebra.target import Target, grouping
from statsscale._errors import StatsScaleError
from statsscale._reports.derived import refuse_derived
from statsscale._statsmodels.reading import rows
from statsscale._statsmodels.reading.estimability import is_estimable
from statsscale._statsmodels.reading.fit import Fit
from statsscale._syntax.expression import parse, variable_name, variables_in
from statsscale._transforms.within import Pinned
from statsscale._typing import Array, Indices
from statsscale._units.inputs import Input, atom_inputs, atom_values

_STEP: poly.Monomial = ((("step", 0), 1),)
# Weights for the derivative at the last, the middle and the first of five points.
_FIVE_POINT = np.array([[3, -16, 36, -48, 25], [1, -8, 0, 8, -1], [-25, 48, -36, 16, -3]]) / 12


class Predictor:
    """The part of `fit`'s main design that involves `variable`, or with None all of it.

    Attributes
    ----------
    blocks, factors, atoms
        What that part is made of.
    opaque
        The keys of the atoms that are more than a plain variable.
    closed
        The calls of `within` and `between`. Each is a variable of its own, named by its text.
    """

    def __init__(self, fit: Fit, variable: str | None = None) -> None:
        self.fit, self.design = fit, fit.designs["main"]
        self.closed = self.design.engine.group_calls
        self.conversion = fit.conversion(fit.raw_recipe)
        self.target = self.conversion.main.steps[0].target
        if self.conversion.main.padded:
            self.target = Target(self.design, self.target.units)
        self.blocks = [
            block
            for block in self.design.blocks
            if variable is None
            or any(variable in self.variables_of(factor) for factor in block.factors)
        ]
        self.factors = list(dict.fromkeys(f for block in self.blocks for f in block.factors))
        self.atoms: dict[str, Atom] = {}
        for factor in (factor for factor in self.factors if factor.levels is None):
            form = self.target.forms[factor]
            self.atoms |= atoms(form)
            has_variable = any(variable_name(atom.core) for atom in atoms(form).values())
            if has_variable and atom_width(form, factor) > 1:
                raise refusal(factor.name, "that is a matrix of variables")
        self.opaque = [key for key, atom in self.atoms.items() if not self.name_of(atom)]
        self._observed: dict[str, pd.Series] = {}
        self._require_rowwise()

    @cached_property
    def frame(self) -> tuple[pd.DataFrame, Indices]:
        wanted = (factor.name for factor in self.factors)
        return rows.verified_frame(
            self.fit.model, "main", self.design, self.target.units.prescaled, wanted
        )

    @cached_property
    def _plain_inputs(self) -> dict[str, Input]:
        inputs = atom_inputs(self.fit.model, "main", self.target)
        names = {key: self.name_of(atom) for key, atom in self.atoms.items()}
        return {name: each for each in inputs if each.width == 1 and (name := names.get(each.key))}

    def variables_of(self, factor: Factor) -> list[str]:
        return variables_in(parse(factor.code).tree, self.closed)

    def name_of(self, atom: Atom) -> str | None:
        return variable_name(atom.core, self.closed)

    def observed(self, name: str) -> pd.Series:
        """Return a variable's raw values in the fitted rows."""
        if name not in self._observed:
            if name in self._plain_inputs:
                values = self._plain_inputs[name].values()[:, 0]
                self._observed[name] = pd.Series(values, copy=False)
            elif name in self.closed:
                alone = self.design.engine.arrange([(Factor(self.design.engine.name(name), name),)])
                self._observed[name] = pd.Series(
                    rows.evaluate(alone, self.frame[0])[self.frame[1], 0]
                )
            else:
                self._observed[name] = self.frame[0][name].iloc[self.frame[1]]
        return self._observed[name]

    def is_at(self, name: str, value: Any) -> Array:
        """Tell which fitted rows have this value of a discrete variable."""
        matrix = rows.fitted_matrix(self.fit.model, "main")
        for block, at in self.design.columns.items():  # its own columns tell, with no frame
            for factor, coding in block.codings.items() if len(block.factors) == 1 else ():
                if matrix is not None and grouping(factor)[0] == name:
                    code = coding.matrix[list(factor.levels or ()).index(value)]
                    return np.all(
                        [matrix[:, j] == c for j, c in zip(at, code, strict=True)], axis=0
                    )
        return (self.observed(name) == value).to_numpy(bool)

    def require_free(self, name: str, among: Collection[str] | None = None) -> None:
        """Refuse to vary `name` if another column, of all or of those `among`, follows from it."""
        if (matrix := rows.fitted_matrix(self.fit.model, "main")) is None:
            return
        columns = {}  # those that are a variable, scaled or not, or a level's indicator
        for block, at in self.design.columns.items():
            variables = [name for factor in block.factors for name in factor.variables]
            if len(block.factors) == len(variables) == 1 and self.is_bare(block.factors[0]):
                for j in at.ravel():
                    columns[self.design.names[j] if block.codings else variables[0]] = matrix[:, j]
        if name in columns:
            others = {
                n: v for n, v in columns.items() if n != name and (among is None or n in among)
            }
            refuse_derived(name, self.observed(name).to_numpy(float), others)

    def is_bare(self, factor: Factor) -> bool:
        form = factor.levels is None and unwrapped(self.target.forms[factor])
        return not form or (isinstance(form, Atom) and variable_name(form.core) is not None)

    def is_linear_in(self, variable: str) -> bool:
        """Tell whether the slope in `variable` is the same at all of its own values."""
        if any(variable in variables_in(self.atoms[key].core, self.closed) for key in self.opaque):
            return False
        own = {key for key, atom in self.atoms.items() if self.name_of(atom) == variable}

        def degree(factor: Factor) -> int:
            monomials = (m for column in self.target.fitted.get(factor, [{(): 1}]) for m in column)
            return max(sum(n for (key, _), n in m if key in own) for m in monomials)

        return all(sum(map(degree, block.factors)) <= 1 for block in self.blocks)

    def columns(self, points: pd.DataFrame, along: str | None = None) -> Array:
        """Return the design's columns at each point, or their derivatives `along` a variable."""
        pairs = {key: self._atom_at(key, points, along) for key in self.atoms}

        def value_of(atom: Atom, column: int) -> poly.Polynomial:
            value, derivative = (array[:, column] for array in pairs[atom.key])
            return {(): value, _STEP: derivative} if along else {(): value}

        built = np.zeros((len(points), len(self.design.names)))
        for block in self.blocks:
            contrasts = self._contrasts(block, points)
            for chosen, columns in block.strips(self.design.columns[block]):
                numeric = poly.multiply(
                    self.target.units.fitted(self.target.forms[factor], j, value_of=value_of)
                    for factor, j in chosen.items()
                )
                built[:, columns] = contrasts * np.reshape(numeric[_STEP if along else ()], (-1, 1))
        return built

    def estimate(
        self, columns: Array, what: str, is_level: bool = False
    ) -> list[tuple[Array, Array]]:
        """Combine the coefficients by each row of `columns`, in the response's raw units.

        Returns values and standard errors for each outcome, with NaN for what is not estimable.
        The rows are differences, unless `is_level`.
        """
        fit, conversion = self.fit, self.conversion
        columns = conversion.main.in_basis(columns, is_level)
        unknown = np.where(is_estimable(fit.model, columns), 0, np.nan)
        found = []
        for _, at in fit.layout.coefficients():
            weights = columns * conversion.factor * (unknown == 0)[:, None]
            values, errors = fit.estimates.part(at).combine(weights, lambda i: what)
            found.append((values + conversion.shift * is_level + unknown, errors + unknown))
        return found

    def _contrasts(self, block: Block, points: pd.DataFrame) -> Array:
        """Multiply out the block's categorical factors, the first one's columns varying fastest."""
        product = np.ones((len(points), 1))
        for factor in (factor for factor in block.factors if factor in block.codings):
            if (name := grouping(factor)[0]) in points:
                position = {level: i for i, level in enumerate(factor.levels or ())}
                codes, levels = pd.factorize(points[name])
                coded = block.codings[factor].matrix[[position[level] for level in levels]][codes]
            else:
                coded = rows.evaluate(
                    self._alone(factor, block), self._evaluable(points, factor.code)
                )
            product = (coded[:, :, None] * product[:, None, :]).reshape(len(points), -1)
        return product

    def _evaluable(self, points: pd.DataFrame, code: str) -> pd.DataFrame:
        """Add columns to `points`, on which a `closed` call in `code` gives the point's value."""
        variables = variables_in(parse(code).tree, self.closed)
        for name in (name for name in variables if name in self.closed):
            call = parse(name).tree
            assert isinstance(call, ast.Call)
            by = variable_name(call.args[1]) if call.args[1:] else None
            own = {*variables_in(call), *self.closed} - {name, "np"}
            if by is None or not own.isdisjoint(variables):
                raise refusal(
                    code,
                    f"{name} stands there with several columns as groups, or its own variables",
                )
            pinned = pd.Series(map(Pinned, points[name]), points.index, object)
            return points.assign(
                **dict.fromkeys(set(variables_in(call)) & set(self.frame[0]), 1.0) | {by: pinned}
            )
        return points

    def _alone(self, factor: Factor, block: Block) -> Design:
        alone = Block((factor,), {factor: block.codings[factor]})
        return Design([Term(alone.factors, [alone])], self.design.engine)

    def _atom_at(self, key: str, points: pd.DataFrame, along: str | None) -> tuple[Array, Array]:
        """Return an atom's values and derivatives, with a column for each of its columns."""
        atom = self.atoms[key]
        if key not in self.opaque:
            name = self.name_of(atom)
            values = np.asarray(points.get(name, np.zeros(len(points))), float)[:, None]
            return values, np.full_like(values, name == along)
        values = atom_values(self.target, [key], self._evaluable(points, atom.code))[key]
        if not np.isfinite(values).all():
            raise refusal(atom.code, "it is not defined at some of these values")
        moves = along is not None and along in variables_in(atom.core, self.closed)
        return values, self._differentiate(key, points, str(along)) if moves else 0 * values

    def _require_rowwise(self) -> None:
        """Refuse expressions such as ``x - x.min()``, which would learn again from the points."""
        for key in self.opaque:
            atom = self.atoms[key]
            self._compare_rows(
                atom.code,
                variables_in(atom.core),
                lambda f, k=key: atom_values(self.target, [k], f)[k],
            )
        coded = {factor: block for block in self.blocks for factor in block.codings}
        for factor, block in coded.items():
            if grouping(factor)[0] not in factor.variables:
                design = self._alone(factor, block)
                self._compare_rows(
                    factor.name, factor.variables, lambda f, d=design: rows.evaluate(d, f)
                )

    def _compare_rows(
        self, term: str, variables: Sequence[str], evaluate: Callable[..., Array]
    ) -> None:
        """Evaluate the rows with the extreme values one at a time, and among all the others."""
        frame, kept = self.frame
        picked = {kept[-1], kept[len(kept) // 2]}
        numeric = [name for name in variables if name in frame and frame[name].dtype.kind in "fiu"]
        for name in numeric:
            values = frame[name].to_numpy(float, na_value=np.nan)[kept]
            picked |= {kept[np.argmin(values)], kept[np.argmax(values)]}
        try:
            whole = evaluate(frame)
            alone = np.vstack(
                [evaluate(frame.iloc[[row]].reset_index(drop=True)) for row in picked]
            )
            allowed = 1e-6 * np.ptp(whole[kept], axis=0) + 1e-12 * abs(alone)
            if (abs(alone - whole[list(picked)]) <= allowed).all():
                return
        except StatsScaleError:
            pass
        raise StatsScaleError(
            f"Cannot evaluate {term} at new points: its value in one row depends on other rows, or "
            "on values outside the frame. Write its statistic as a number in the formula, or make "
            "it a column."
        )

    def _differentiate(self, key: str, points: pd.DataFrame, variable: str) -> Array:
        """Take five-point differences, where those from the left and from the right agree."""
        observed, x = self.observed(variable), points[variable].to_numpy(float)
        low, high = observed.min(), observed.max()
        stacked = pd.concat([points] * 5, ignore_index=True)
        derivative, pending = np.zeros(1), np.True_
        for exponent in (-10, -16, -22, -28):
            step = 2.0 ** (np.round(np.log2(float(observed.std()))) + exponent)
            # At the ends of the data a spline is defined on one side only, so look inwards.
            inward = np.select([abs(x - low) < 2 * step, abs(x - high) < 2 * step], [2, -2], 0)
            offsets = np.arange(-2, 3)[:, None] + inward
            stacked[variable] = (x + step * offsets).ravel()
            f = atom_values(self.target, [key], self._evaluable(stacked, self.atoms[key].code))[
                key
            ].reshape(5, len(points), -1)
            estimate = np.einsum("pi,ipc->pc", _FIVE_POINT[inward // 2 + 1], f) / step
            left, right = (3 * f[2] - 4 * f[1] + f[0]), (-3 * f[2] + 4 * f[3] - f[4])
            size = np.ptp(f, axis=0).max(axis=1, keepdims=True) + 1e-9 * abs(f[2])
            smooth = abs(left - right) <= 1e-6 * size
            derivative = np.where(pending & smooth, estimate, derivative)
            pending = pending & ~smooth
            if not np.any(pending):
                return derivative
        raise refusal(self.atoms[key].code, "it has a kink or a jump at some of these values")


def refusal(term: str, cause: str) -> StatsScaleError:
    return StatsScaleError(
        f"Cannot follow the linear predictor through {term}: {cause}. Compare the fit's own "
        "predictions instead, or pass other values in at."
    )
