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
from statsscale._algebra.forms import Atom, atom_width, atoms
from statsscale._algebra.target import Target, grouping
from statsscale._errors import StatsScaleError
from statsscale._reports.differences import five_point
from statsscale._statsmodels.reading import rows
from statsscale._statsmodels.reading.estimability import is_estimable
from statsscale._statsmodels.reading.fit import Fit
from statsscale._syntax.expression import parse, variable_name, variables_in
from statsscale._transforms.within import Pinned
from statsscale._typing import Array, Indices
from statsscale._units.inputs import Input, atom_inputs, atom_values

_STEP: poly.Monomial = ((("step", 0), 1),)
# A row by itself may differ from the same among others by these shares of the range and the value.
_OF_RANGE, _OF_VALUE = 1e-6, 1e-12


class Predictor:
    """The terms of one of `fit`'s designs that involve `variable`, or with None all of them.

    Attributes
    ----------
    blocks, factors, atoms
        What those terms are made of.
    opaque
        The keys of the atoms that are more than a plain variable.
    closed
        The calls of `within` and `between`. Each is a variable of its own, named by its text.
    """

    def __init__(self, fit: Fit, variable: str | None = None, part: str = "main") -> None:
        self.fit, self.part, self.design = fit, part, fit.designs[part]
        self.closed = self.design.engine.group_calls
        self.conversion = fit.conversion(fit.raw_recipe)
        self.map = self.conversion.maps[part]
        self.target = self.map.steps[0].target
        if self.map.padded:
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
            self.fit.model, self.part, self.design, self.target.units.prescaled, wanted
        )

    @cached_property
    def plain_inputs(self) -> dict[str, Input]:
        """The design's variables that are inputs by themselves, and not only inside a function."""
        every = {k: a for form in self.target.forms.values() for k, a in atoms(form).items()}
        inputs = atom_inputs(self.fit.model, self.part, self.target)
        return {n: e for e in inputs if e.width == 1 and (n := self.name_of(every[e.key]))}

    @cached_property
    def known(self) -> list[str]:
        """Every name that the whole design reads."""
        return [name for factor in self.design.factors for name in self.variables_of(factor)]

    @cached_property
    def variables(self) -> list[str]:
        """The variables that these terms need a value for."""
        columns = self.design.engine.dtypes or ()
        plain = {*map(self.name_of, self.atoms.values()), *self.closed, *self.levels}
        names = (name for factor in self.factors for name in self.variables_of(factor))
        return list(dict.fromkeys(name for name in names if name in plain or name in columns))

    @cached_property
    def levels(self) -> dict[str, Sequence[Any]]:
        """The levels of each variable that is used as a factor, or holds Booleans."""
        coded = {grouping(f)[0]: f.levels for f in self.factors if f.levels is not None}
        is_boolean = self.design.engine.is_boolean
        flags = {atom.label: (False, True) for atom in self.atoms.values() if is_boolean(atom.core)}
        return {name: levels for name, levels in (flags | coded).items() if name in self.known}

    def variables_of(self, factor: Factor) -> list[str]:
        return variables_in(parse(factor.code).tree, self.closed)

    def name_of(self, atom: Atom) -> str | None:
        return variable_name(atom.core, self.closed)

    def observed(self, name: str) -> pd.Series:
        """Return a variable's raw values in the fitted rows."""
        if name not in self._observed:
            if name in self.plain_inputs:
                values = self.plain_inputs[name].values()[:, 0]
                self._observed[name] = pd.Series(values, copy=False)
            elif name in self.closed:
                alone = self.design.engine.arrange([(Factor(self.design.engine.name(name), name),)])
                self._observed[name] = pd.Series(
                    rows.evaluate(alone, self.frame[0])[self.frame[1], 0]
                )
            else:
                self._observed[name] = self.frame[0][name].iloc[self.frame[1]]
        return self._observed[name]

    def has_column(self, name: str) -> bool:
        """Tell whether the fitted design holds the variable, so that it needs no frame."""
        return name in self.plain_inputs and self.plain_inputs[name].is_in_design

    def is_at(self, name: str, value: Any) -> Array:
        """Tell which fitted rows have this value of a discrete variable."""
        matrix = rows.fitted_matrix(self.fit.model, self.part)
        for block, at in self.design.columns.items():  # its own columns tell, with no frame
            for factor, coding in block.codings.items():
                if matrix is not None and len(block.factors) == 1 and grouping(factor)[0] == name:
                    code = coding.matrix[list(factor.levels or ()).index(value)]
                    return np.all(
                        [matrix[:, j] == c for j, c in zip(at, code, strict=True)], axis=0
                    )
        return (self.observed(name) == value).to_numpy(bool)

    def reference(self, name: str) -> Any:
        """Return the level of a factor whose contrasts are all 0, or None if it has none."""
        for block in self.blocks:
            for factor, coding in block.codings.items():
                if grouping(factor)[0] == name and not coding.matrix.any(axis=1).all():
                    return (factor.levels or ())[np.argmin(coding.matrix.any(axis=1))]
        return None

    def is_linear_in(self, variable: str) -> bool:
        """Tell whether the slope in `variable` is the same at all of its own values."""
        if any(variable in variables_in(self.atoms[key].core, self.closed) for key in self.opaque):
            return False
        own = {key for key, atom in self.atoms.items() if self.name_of(atom) == variable}

        def degree(factor: Factor) -> int:
            monomials = (m for column in self.target.fitted.get(factor, [{(): 1}]) for m in column)
            return max(sum(n for (key, _), n in m if key in own) for m in monomials)

        return all(sum(map(degree, block.factors)) <= 1 for block in self.blocks)

    def columns(
        self, points: pd.DataFrame, along: str | None = None, only: Collection[Factor] | None = None
    ) -> Array:
        """Return the design's columns at each point, or their derivatives `along` a variable.

        Given `only` some factors, the others count as 1.
        """
        factors = [f for f in self.factors if only is None or f in only]
        keys = {key for f in factors if f.levels is None for key in atoms(self.target.forms[f])}
        pairs = {key: self._atom_at(key, points, along) for key in self.atoms if key in keys}

        def value_of(atom: Atom, column: int) -> poly.Polynomial:
            value, derivative = (array[:, column] for array in pairs[atom.key])
            return {(): value, _STEP: derivative} if along else {(): value}

        built = np.zeros((len(points), len(self.design.names)))
        for block in self.blocks:
            contrasts = self._contrasts(block, points, factors)
            for chosen, columns in block.strips(self.design.columns[block]):
                numeric = poly.multiply(
                    self.target.units.fitted(self.target.forms[factor], j, value_of=value_of)
                    for factor, j in chosen.items()
                    if factor in factors
                )
                built[:, columns] = contrasts * np.reshape(numeric[_STEP if along else ()], (-1, 1))
        return built

    def mixes(self, named: Collection[str]) -> bool:
        """Tell whether a factor, such as ``np.log(x + z)``, has variables both `named` and not."""
        needs = map(self._needs, self.factors)
        return any(each & set(named) and each - set(named) for each in needs)

    def split(self, points: pd.DataFrame) -> tuple[Array, Array]:
        """Set the variables of `points` in every fitted row, and leave the others as they are.

        For a point and a fitted row, the design is then the point's row of the first matrix times
        that row of the second. If a factor `mixes` the two, there must be only one point.
        """
        named, fitted = set(points.columns), rows.fitted_matrix(self.fit.model, self.part)
        assert fitted is not None
        of_points = [f for f in self.factors if self._needs(f) and self._needs(f) <= named]
        touched = [b for b in self.blocks if any(self._needs(f) & named for f in b.factors)]
        of_rows = {f for block in touched for f in block.factors if f not in of_points}
        values = {
            name: points[name].iloc[0] if name in named else self.observed(name).array
            for factor in of_rows
            for name in self._needs(factor)
        }
        at_rows = self.columns(pd.DataFrame(values, pd.RangeIndex(len(fitted))), only=of_rows)
        for block in (block for block in self.blocks if block not in touched):
            at = self.design.columns[block].ravel()
            at_rows[:, at] = fitted[:, at]
        return self.columns(points, only=of_points), at_rows

    def _needs(self, factor: Factor) -> set[str]:
        return set(self.variables_of(factor)) & set(self.variables)

    def as_fitted(self, columns: Array, constant: Any) -> Array:
        """Turn sums of rows of the design, whose weights add up to `constant`, into fitted ones."""
        return self.map.in_basis(columns, constant)

    def estimate(
        self, columns: Array, what: str, is_level: bool = False
    ) -> list[tuple[Array, Array]]:
        """Combine the coefficients by each row of `columns`, in the response's raw units.

        Returns values and standard errors for each outcome, with NaN for what is not estimable.
        The rows are differences, unless `is_level`.
        """
        fit, conversion = self.fit, self.conversion
        columns = self.as_fitted(columns, 1 if is_level else 0)
        shift = conversion.shift if is_level else 0
        unknown = np.where(is_estimable(fit.model, columns), 0, np.nan)
        found = []
        for _, at in fit.layout.coefficients():
            weights = np.where(unknown[:, None] == 0, columns * conversion.factor, 0)
            values, errors = fit.estimates.part(at).combine(weights, lambda i: what)
            found.append((values + shift + unknown, errors + unknown))
        return found

    def _contrasts(self, block: Block, points: pd.DataFrame, factors: list[Factor]) -> Array:
        """Multiply out the block's categorical factors, the first one's columns varying fastest."""
        product = np.ones((1, 1))
        for factor in (factor for factor in block.factors if factor in block.codings):
            if factor not in factors:
                coded = np.ones((1, len(block.codings[factor].labels)))
            elif (name := grouping(factor)[0]) in points:
                position = {level: i for i, level in enumerate(factor.levels or ())}
                codes, levels = pd.factorize(points[name])
                coded = block.codings[factor].matrix[[position[level] for level in levels]][codes]
            else:
                coded = rows.evaluate(
                    self._alone(factor, block), self._evaluable(points, factor.code)
                )
            outer = coded[:, :, None] * product[:, None, :]
            product = outer.reshape(len(outer), -1)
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
            allowed = _OF_RANGE * np.ptp(whole[kept], axis=0) + _OF_VALUE * abs(alone)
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
        stacked, code = pd.concat([points] * 5, ignore_index=True), self.atoms[key].code

        def evaluate(values: Array) -> Array:
            frame = self._evaluable(stacked.assign(**{variable: values}), code)
            return atom_values(self.target, [key], frame)[key]

        x, observed = points[variable].to_numpy(float), self.observed(variable).to_numpy(float)
        if (derivative := five_point(evaluate, x, observed)) is None:
            raise refusal(code, "it has a kink or a jump at some of these values")
        return derivative


def refusal(term: str, cause: str) -> StatsScaleError:
    return StatsScaleError(
        f"Cannot follow the linear predictor through {term}: {cause}. Compare the fit's own "
        "predictions instead, or pass other values in at."
    )
