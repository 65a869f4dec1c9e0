"""The units to convert to, and what a form becomes in them: as a polynomial, and as code."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from statsscale._algebra import polynomial as poly
from statsscale._algebra.design import Constants, Engine, Factor
from statsscale._algebra.forms import (
    Atom,
    Form,
    Number,
    Power,
    Product,
    Reach,
    Scaled,
    Sum,
    atoms,
    open_factor,
    unwrapped,
    walk,
)
from statsscale._errors import StatsScaleError
from statsscale._syntax.expression import is_enclosed, parse, variable_name, variables_in

# Given a label, a centre and a scale, returns what stands for them: themselves, or symbols.
Stand: TypeAlias = Callable[[str, float, float], tuple[Any, Any]]


def as_numbers(label: str, center: float, scale: float) -> tuple[float, float]:
    return center, scale


@dataclass(frozen=True)
class Units:
    """Raw units, but for the atoms in `standard`, which get a `scale` with those constants.

    `given` holds, by name, the constants of variables that were scaled before the fit.
    """

    given: Mapping[str, Constants] = field(default_factory=dict)
    standard: Mapping[str, Constants] = field(default_factory=dict)
    reach: Reach = "monomials"

    def open(self, factor: Factor, engine: Engine) -> Form:
        form = open_factor(factor, engine, self.reach, self.given)
        for atom in atoms(form).values():
            if variable_name(atom.core) is None:
                self.refuse_given_in(atom.core, factor)
        return form

    def refuse_given_in(self, node: ast.expr, factor: Factor) -> None:
        for name in variables_in(node) if self.given else ():
            if name in self.given:
                raise StatsScaleError(
                    f"Cannot convert {name!r} in {factor.name}: that term is no polynomial in it. "
                    "Leave it out of center and scale, or fit the term on the raw column."
                )

    def changes(self, form: Form) -> bool:
        return any(
            isinstance(f, Scaled)
            or (isinstance(f, Atom) and (f.key in self.standard or f.label in self.given))
            for f in walk(form)
        )

    def fitted(
        self,
        form: Form,
        column: int,
        stand: Stand = as_numbers,
        label: str = "",
        value_of: Callable[[Atom, int], poly.Polynomial] | None = None,
    ) -> poly.Polynomial:
        """Write a column of `form`, as fitted, in these units' atoms or in what replaces them."""

        def scaled(inner: poly.Polynomial, name: str, constants: Constants) -> poly.Polynomial:
            center, scale = stand(name + label, *constants.at(column))
            return {m: v / scale for m, v in poly.add([inner, {(): -center}]).items()}

        def leaf(atom: Atom) -> poly.Polynomial:
            value = (value_of or _symbol)(atom, column)
            if atom.key in self.standard:
                center, scale = stand(atom.label, *self.standard[atom.key].at(column))
                value = poly.add([dict.fromkeys(value, scale), {(): center}])
            given = self.given.get(atom.label)
            return value if given is None else scaled(value, atom.label, given)

        return _evaluate(form, leaf, scaled)

    def code(self, form: Form, typed: str, spelled: bool = False) -> str:
        """Write `form`, a part of the code `typed`, in these units; `spelled` shows constants."""
        expression = parse(typed)

        def write(whole: Form) -> str:
            whole = unwrapped(whole)
            if isinstance(whole, Atom):
                return self.atom_code(whole, spelled)
            parts = {id(f.node): f for f in walk(whole) if isinstance(f, Atom | Scaled)}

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
    return _evaluate(form, lambda atom: _symbol(atom, column), lambda inner, *_: inner)


def _symbol(atom: Atom, column: int) -> poly.Polynomial:
    return {(((atom.key, column), 1),): 1}


def _evaluate(
    form: Form,
    leaf: Callable[[Atom], poly.Polynomial],
    scaled: Callable[[poly.Polynomial, str, Constants], poly.Polynomial],
) -> poly.Polynomial:
    if isinstance(form, Atom):
        return leaf(form)
    if isinstance(form, Number):
        return poly.constant(form.value)
    assert isinstance(form, Sum | Product | Power | Scaled)
    parts = [_evaluate(part, leaf, scaled) for part in form.parts]
    if isinstance(form, Scaled):
        return scaled(parts[0], form.label, form.constants)
    if isinstance(form, Power):
        return poly.power(parts[0], form.exponent)
    return poly.add(parts) if isinstance(form, Sum) else poly.multiply(parts)
