"""What each column of a design is made of, whatever its units.

``a:b``, ``scale(a):scale(b)`` and ``scale(a:b)`` have one origin, and so have ``I(x * x)`` and
``I(x ** 2 / 100)``. That pairs the raw and the standardized coefficients of a fit.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

from statsscale._algebra import polynomial as poly
from statsscale._algebra.design import Block, Coding, Factor
from statsscale._algebra.forms import shared_atoms
from statsscale._algebra.target import Target, grouping
from statsscale._algebra.units import Units, converted


class Piece(NamedTuple):
    """A factor's share in a column, which in raw units would be called `name` and then `label`."""

    factor: Factor
    name: str
    label: str
    coding: Coding | None


@dataclass(frozen=True)
class ColumnOrigin:
    """A column with every `scale` taken out: its top monomial, times a contrast of some factors.

    Attributes
    ----------
    pieces
        Its factors. The intercept has none.
    sign
        That of the monomial's coefficient.
    inputs
        The atoms and the factors that it involves.
    unit
        If it is one input on its own, the number of raw units in one of its own; otherwise None.
    """

    monomial: poly.Monomial
    contrasts: frozenset
    pieces: tuple[Piece, ...] = field(default=(), compare=False)
    sign: float = field(default=1, compare=False)
    inputs: frozenset[Hashable] = field(default=frozenset(), compare=False)
    unit: float | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        return ":".join(piece.name + piece.label for piece in self.pieces)


def origins(target: Target) -> list[ColumnOrigin]:
    shared = shared_atoms(target.source, target.units)
    plain = replace(target.units, prescaled={}, standard={}, opening="monomials", shared=shared)
    return [each for block in target.design.blocks for each in _of_block(target, block, plain)]


def _of_block(target: Target, block: Block, plain: Units) -> Iterator[ColumnOrigin]:
    forms = {f: plain.open(f, target.engine) for f in block.factors if f.levels is None}
    names = {f: target.engine.name(plain.code(form, f.code)) for f, form in forms.items()}
    flags = {factor: key for key, factor in target.booleans.items()}

    for backwards in product(*(range(len(labels)) for labels in reversed(block.labels))):
        parts: list[poly.Polynomial] = []
        contrasts, pieces = {}, []
        for factor, labels, j in zip(block.factors, block.labels, backwards[::-1], strict=True):
            pieces.append(
                Piece(factor, names.get(factor, factor.name), labels[j], block.codings.get(factor))
            )
            if factor in forms:
                parts.append(converted(forms[factor], j))
            elif factor in flags and j == len(labels) - 1:  # the column for True is the variable
                parts.append({(((flags[factor], 0), 1),): 1})
            else:
                contrasts[factor] = labels[j]
        polynomial = poly.multiply(parts)
        symbols = {symbol for monomial in polynomial for symbol, _ in monomial}
        yield ColumnOrigin(
            poly.leading(polynomial),
            frozenset(contrasts.items()),
            tuple(pieces),
            1 if polynomial.get(poly.leading(polynomial), 1) > 0 else -1,
            frozenset([*symbols, *map(grouping, contrasts)]),
            _unit(target, block.factors[0], backwards[0]) if len(block.factors) == 1 else None,
        )


def _unit(target: Target, factor: Factor, column: int) -> float | None:
    if factor.levels is not None:
        return 1.0
    top = poly.leading(target.polynomials[factor][column])
    if poly.degree(top) > 1:
        return None
    [((key, j), _)] = top
    return target.units.standard[key].at(j)[1] if key in target.units.standard else 1.0
