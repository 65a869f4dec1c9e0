"""The units to convert to, and what a form becomes in them: as a polynomial, and as code."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from statsscale._algebra import polynomial as poly
from statsscale._algebra.design import Constants, Engine, Factor, Recurrence
from statsscale._algebra.forms import (
    Atom,
    Form,
    Number,
    OpeningRule,
    Orthogonal,
    Power,
    Powers,
    Product,
    Scaled,
    Sum,
    atoms,
    open_factor,
    unwrapped,
    walk,
)
from statsscale._errors import StatsScaleError
from statsscale._syntax.expression import is_enclosed, parse, variable_name, variables_in


class Scaling(NamedTuple):
    """One centre and scale that a conversion involves.

    `origin` tells the user where they come from. `atom` is set where the conversion adds them.
    """

    label: str
    center: float
    scale: float
    origin: str
    atom: poly.Symbol | None = None


# Returns what to compute with for a centre and a scale: the numbers, symbols, or arrays.
Substitute: TypeAlias = Callable[[Scaling], tuple[Any, Any]]


def as_numbers(scaling: Scaling) -> tuple[float, float]:
    return scaling.center, scaling.scale


@dataclass(frozen=True)
class Units(OpeningRule):
    """Raw units, but for the atoms in `standard`, which get a `scale` with those constants."""

    standard: Mapping[str, Constants] = field(default_factory=dict)

    def open(self, factor: Factor, engine: Engine) -> Form:
        form = open_factor(factor, engine, self)
        for atom in atoms(form).values():
            if variable_name(atom.core) is None:
                self.refuse_prescaled_in(atom.core, factor)
        return form

    def refuse_prescaled_in(self, node: ast.expr, factor: Factor) -> None:
        if not self.prescaled:
            return
        for name in variables_in(node):
            if name in self.prescaled:
                raise StatsScaleError(
                    f"Cannot convert {name!r} in {factor.name}: that term is no polynomial in it. "
                    "Leave it out of center and scale, or fit the term on the raw column."
                )

    def changes(self, form: Form) -> bool:
        return any(
            isinstance(f, Scaled | Orthogonal)
            or (isinstance(f, Atom) and (f.key in self.standard or f.label in self.prescaled))
            for f in walk(form)
        )

    def fitted(
        self,
        form: Form,
        column: int,
        substitute: Substitute = as_numbers,
        label: str = "",
        value_of: Callable[[Atom, int], poly.Polynomial] | None = None,
    ) -> poly.Polynomial:
        """Write a column of `form`, as fitted, in these units' atoms or in what replaces them."""

        def in_formula(inner: poly.Polynomial, call: Scaled, j: int) -> poly.Polynomial:
            return poly.scaled(
                inner, *substitute(Scaling(call.label + label, *call.constants.at(j), call.code))
            )

        def leaf(atom: Atom, j: int) -> poly.Polynomial:
            value = (value_of or _symbol)(atom, j)
            if (new := self.standard.get(atom.key)) is not None:
                name = atom.label + label if len(new.center) > 1 else atom.label
                center, scale = substitute(Scaling(name, *new.at(j), "standard", (atom.key, j)))
                value = poly.add([dict.fromkeys(value, scale), {(): center}])
            if (old := self.prescaled.get(atom.label)) is not None:
                value = poly.scaled(
                    value, *substitute(Scaling(atom.label, *old.at(j), "beforehand"))
                )
            return value

        return _evaluate(form, column, leaf, in_formula)

    def code(self, form: Form, typed: str, spelled: bool = False) -> str:
        """Write `form`, a part of the code `typed`, in these units; `spelled` shows constants."""
        expression = parse(typed)

        def write(whole: Form) -> str:
            whole = unwrapped(whole)
            if isinstance(whole, Atom):
                return self.atom_code(whole, spelled)
            if isinstance(whole, Orthogonal):
                degree = len(whole.recurrence.centers)
                return f"{whole.function}({write(whole.parts[0])}, {degree}, raw=True)"
            parts = {
                id(f.node): f for f in walk(whole) if isinstance(f, Atom | Scaled | Orthogonal)
            }

            def replace(node: ast.expr) -> str | None:
                if id(node) not in parts:
                    return None
                code = write(parts[id(node)])
                return code if is_enclosed(parse(code).tree) else f"({code})"

            return expression.text(whole.node, replace)

        code = write(form)
        enclose = is_enclosed(expression.tree) and not is_enclosed(parse(code).tree)
        return f"I({code})" if enclose else code

    def atom_code(self, atom: Atom, spelled: bool = False) -> str:
        if atom.key not in self.standard:
            return atom.code
        constants = self.standard[atom.key]
        center, scale = (a.squeeze().tolist() for a in (constants.center, constants.scale))
        options = f", center={center!r}, scale={scale!r}" if spelled else ""
        return f"scale({atom.code}{options})"


def converted(form: Form, column: int) -> poly.Polynomial:
    """Write a column of what `Units.code` makes of `form`, in the atoms of those units."""
    return _evaluate(form, column, _symbol, None)


def _symbol(atom: Atom, column: int) -> poly.Polynomial:
    return {(((atom.key, column), 1),): 1}


def _evaluate(
    form: Form,
    column: int,
    leaf: Callable[[Atom, int], poly.Polynomial],
    scaled: Callable[[poly.Polynomial, Scaled, int], poly.Polynomial] | None,
) -> poly.Polynomial:
    """With no `scaled`, give the column as it is once converted: unscaled, and a plain power."""
    if isinstance(form, Atom):
        return leaf(form, column)
    if isinstance(form, Number):
        return poly.constant(form.value)
    if isinstance(form, Powers):
        inner = _evaluate(form.parts[0], 0, leaf, scaled)
        if isinstance(form, Orthogonal) and scaled:
            return _orthogonal(inner, form.recurrence, column + 1)
        return poly.power(inner, column + 1)
    assert isinstance(form, Sum | Product | Power | Scaled)
    parts = [_evaluate(part, column, leaf, scaled) for part in form.parts]
    if isinstance(form, Scaled):
        return scaled(parts[0], form, column) if scaled else parts[0]
    if isinstance(form, Power):
        return poly.power(parts[0], form.exponent)
    return poly.add(parts) if isinstance(form, Sum) else poly.multiply(parts)


def _orthogonal(x: poly.Polynomial, recurrence: Recurrence, degree: int) -> poly.Polynomial:
    (centers, norms), before, now = recurrence, poly.constant(0), poly.constant(1)
    for k in range(degree):
        raised = poly.multiply([poly.scaled(x, centers[k], 1), now])
        before, now = now, poly.add([raised, poly.scaled(before, 0, -norms[k - 1] / norms[k])])
    return poly.scaled(now, 0, norms[degree] ** 0.5)
