"""What each column of a design is made of, whatever its units.

``a:b``, ``scale(a):scale(b)`` and ``scale(a:b)`` have one origin, and so have ``I(x * x)`` and
``I(scale(x) ** 2)``. That pairs the raw and the standardized coefficients of a fit.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product

from statsscale._algebra import polynomial as poly
from statsscale._algebra.design import Block, Factor
from statsscale._algebra.target import Target, grouping
from statsscale._algebra.units import converted


@dataclass(frozen=True)
class ColumnOrigin:
    """A column with every `scale` taken out: a polynomial, times a contrast of some factors.

    Attributes
    ----------
    name
        What the column would be called in raw units.
    inputs
        The atoms and the factors that it involves.
    unit
        If it is one input on its own, the number of raw units in one of its own; otherwise None.
    """

    polynomial: frozenset
    contrasts: frozenset
    name: str = field(default="", compare=False)
    inputs: frozenset[Hashable] = field(default=frozenset(), compare=False)
    unit: float | None = field(default=None, compare=False)


def origins(target: Target) -> list[ColumnOrigin]:
    return [origin for block in target.design.blocks for origin in _of_block(target, block)]


def _of_block(target: Target, block: Block) -> Iterator[ColumnOrigin]:
    plain = replace(target.units, prescaled={}, standard={}, opening="monomials")
    forms = {f: plain.open(f, target.engine) for f in block.factors if f.levels is None}
    names = {f: target.engine.name(plain.code(form, f.code)) for f, form in forms.items()}
    flags = {factor: key for key, factor in target.booleans.items()}

    for backwards in product(*(range(len(labels)) for labels in reversed(block.labels))):
        parts: list[poly.Polynomial] = []
        contrasts, pieces = {}, []
        for factor, labels, j in zip(block.factors, block.labels, backwards[::-1], strict=True):
            pieces.append(names.get(factor, factor.name) + labels[j])
            if factor in forms:
                parts.append(converted(forms[factor], j))
            elif factor in flags and j == len(labels) - 1:  # the column for True is the variable
                parts.append({(((flags[factor], 0), 1),): 1})
            else:
                contrasts[factor] = labels[j]
        polynomial = poly.multiply(parts)
        symbols = {symbol for monomial in polynomial for symbol, _ in monomial}
        yield ColumnOrigin(
            frozenset(polynomial.items()),
            frozenset(contrasts.items()),
            ":".join(pieces) or target.engine.intercept,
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
