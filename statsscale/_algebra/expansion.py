"""Multiplying out: the matrix A with Z = X A, for a fitted design Z and its target X.

Take ``scale(x) * g``, where x has centre m and scale s, and g has one indicator column d.

1. `forms` opens the factor ``scale(x)``, and finds one atom in it: x.
2. `units` writes that factor as the polynomial x/s - m/s, and rewrites its code as ``x``.
3. `target` chooses the terms of ``x * g``, whose columns are 1, d, x and x d.
4. This module multiplies out each fitted column, and finds its pieces among those columns:

       fitted column    multiplied out         1      d      x     x d
       Intercept        1                      1
       g                d                             1
       scale(x)         x/s - m/s            -m/s           1/s
       scale(x):g       x d/s - m d/s               -m/s           1/s

   Each row of this table is a column of A. So fitted coefficients b become A b.

In general, a fitted column is a sum of monomials times a product of contrasts, and a target column
has one top monomial. Going down from the highest degree, a monomial that fitted columns *want* is
met from the target columns that *offer* it as their top. The contrasts on the two sides may
differ, so `codings` solves for the weights. Where the target column has lower monomials too, as
I((x + 1) ** 2) does, they are taken back by wanting their negatives.

The arithmetic is the same for numbers, for symbols, and for arrays of constants.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import maximum_bipartite_matching

from statsscale._algebra import polynomial as poly
from statsscale._algebra.codings import Contrasts, combine
from statsscale._algebra.design import Design, Factor, Term
from statsscale._algebra.target import Target, grouping, term_name
from statsscale._algebra.units import Substitute, Units
from statsscale._errors import StatsScaleError
from statsscale._typing import Array, Indices

_Columns = Mapping[Factor, Sequence[poly.Polynomial]]
_INDICATOR = np.array([[0.0], [1.0]])


class _Strip(NamedTuple):
    """The columns of a block that share one polynomial, and differ by their contrasts."""

    term: Term
    columns: Indices
    contrasts: Contrasts
    polynomial: poly.Polynomial


class _Want(NamedTuple):
    """Fitted columns hold coefficient * monomial * (contrasts @ weights)."""

    strip: _Strip
    contrasts: Contrasts
    weights: Array | None
    coefficient: Any


class _Entries(NamedTuple):
    """A piece of A: `coefficient` times `weights`, where None is the identity."""

    coefficient: Any
    rows: Indices
    columns: Indices
    weights: Array | None

    def nonzero(self) -> tuple[Indices, Indices, Array]:
        if self.weights is None:
            return self.rows, self.columns, np.full(len(self.rows), self.coefficient)
        i, j = np.nonzero(self.weights)
        return self.rows[i], self.columns[j], self.weights[i, j] * self.coefficient


class Expansion:
    """The map from the coefficients of `source` to those of its target in `units`.

    With `needs_constant`, the matrices have one more column: the coefficients that add 1.
    """

    def __init__(self, source: Design, units: Units, needs_constant: bool = False) -> None:
        self.source, self.needs_constant = source, needs_constant
        self.target = Target(source, units, needs_constant)
        width = len(source.names) + 1 if needs_constant else len(source.names)
        self.shape = len(self.target.design.names), width
        self._level_order: dict[Hashable, Sequence[Hashable]] = {}

    @cached_property
    def matrix(self) -> scipy.sparse.csr_array:
        entries = list(self._entries(self.target.fitted))
        for coefficient, _, columns, _ in entries:
            if not np.finfo(float).tiny <= abs(coefficient) < np.inf:
                raise out_of_range(self.source.names[columns[0]])
        pieces = [(np.zeros(0, int),) * 3, *(entry.nonzero() for entry in entries)]
        rows, columns, values = map(np.concatenate, zip(*pieces, strict=True))
        at = rows.astype(np.int32), columns.astype(np.int32)  # as csgraph needs
        return scipy.sparse.csr_array((values, at), shape=self.shape, dtype=float)

    @cached_property
    def implied(self) -> list[str]:
        """Name the terms by which the target spans more than the source."""
        pattern = self.matrix[:, : len(self.source.names)] if self.needs_constant else self.matrix
        unmatched = np.flatnonzero(maximum_bipartite_matching(pattern, "column") < 0)
        if not len(unmatched):
            return []
        added = [term_name(term, self.source.engine.intercept) for term in self.target.added]
        return list(dict.fromkeys(added)) or [self.target.design.names[i] for i in unmatched]

    @cached_property
    def inverse(self) -> scipy.sparse.csr_array | None:
        """B with X = Z B, or None if the two designs do not span the same space."""
        size = len(self.source.names)
        if self.implied or size != self.shape[0]:
            return None
        degrees = np.zeros(size)
        for strip in self._strips(self.target.design, self.target.polynomials):
            degrees[strip.columns] = poly.degree(poly.leading(strip.polynomial))
        # Sorted by degree, A is block triangular, so pivoting mixes no entries of unlike size.
        matrix = self.matrix[:, :size].toarray()
        rows = np.argsort(degrees, kind="stable")
        columns = np.argsort(((matrix != 0) * degrees[:, None]).max(axis=0), kind="stable")
        inverse = np.empty_like(matrix)
        inverse[np.ix_(columns, rows)] = np.linalg.inv(matrix[np.ix_(rows, columns)])
        return scipy.sparse.csr_array(inverse)

    def apply(self, values: Array, substitute: Substitute | None = None) -> Array:
        """Return ``A @ values``, with whatever `substitute` puts for the constants.

        An array in place of a constant has an entry for each column of `values`. The target stays
        that of the actual constants, so what has no place in it is left out.
        """
        if substitute is None:
            return self.matrix @ values
        product = np.zeros((self.shape[0], values.shape[1]), values.dtype)
        fitted = self.target.fitted_columns(substitute)
        for coefficient, rows, columns, weights in self._entries(fitted, whole=False):
            if weights is None:
                product[rows] += values[columns] * coefficient
                continue
            if values.dtype == object:  # symbols read better beside 2 than beside 2.0
                weights = np.frompyfunc(lambda w: w if w % 1 else int(w), 1, 1)(weights)
            product[rows] += weights @ values[columns] * coefficient
        return product

    def _entries(self, fitted: _Columns, whole: bool = True) -> Iterator[_Entries]:
        offers: dict[poly.Monomial, list[_Strip]] = {}
        for strip in self._strips(self.target.design, self.target.polynomials):
            offers.setdefault(poly.leading(strip.polynomial), []).append(strip)

        wants: dict[int, list[tuple[poly.Monomial, _Want]]] = {}

        def want(monomial: poly.Monomial, wanted: _Want) -> None:
            flags = [self.target.booleans.get(name) for (name, _), _ in monomial]
            numeric = tuple(entry for entry, flag in zip(monomial, flags, strict=True) if not flag)
            indicators = [self._contrast(flag, _INDICATOR) for flag in flags if flag]
            wanted = wanted._replace(contrasts=[*wanted.contrasts, *indicators])
            wants.setdefault(poly.degree(numeric), []).append((numeric, wanted))

        strips = list(self._strips(self.source, fitted))
        if self.needs_constant:
            strips.append(_Strip(Term((), ()), np.array([self.shape[1] - 1]), [], {(): 1}))
        for strip in strips:
            for monomial, coefficient in strip.polynomial.items():
                want(monomial, _Want(strip, strip.contrasts, None, coefficient))

        while wants:
            for monomial, wanted in wants.pop(max(wants)):
                for offer, weights in self._meet(wanted, offers.get(monomial, []), whole):
                    top = offer.polynomial[monomial]
                    share = wanted.coefficient if top == 1 else wanted.coefficient / top
                    yield _Entries(share, offer.columns, wanted.strip.columns, weights)
                    for lower, value in offer.polynomial.items():
                        if lower != monomial:
                            want(
                                lower, _Want(wanted.strip, offer.contrasts, weights, -share * value)
                            )

    def _meet(
        self, wanted: _Want, offers: list[_Strip], whole: bool
    ) -> Iterator[tuple[_Strip, Array | None]]:
        own = set(self.target.counterparts.get(wanted.strip.term, ()))
        offers = sorted(offers, key=lambda offer: set(offer.term.factors) != own)
        solution = combine(wanted.contrasts, [offer.contrasts for offer in offers])
        if solution is None and whole:
            raise StatsScaleError(
                f"Cannot convert {term_name(wanted.strip.term.factors)}: no formula has the "
                "lower-order columns that it implies. Use contrasts of full rank, and do not "
                "multiply a matrix by itself."
            )
        for i, weights in (solution or {}).items():
            if wanted.weights is not None:
                weights = wanted.weights if weights is None else weights @ wanted.weights
            yield offers[i], weights

    def _strips(self, design: Design, polynomials: _Columns) -> Iterator[_Strip]:
        for term in design.terms:
            for block in (block for block in term.blocks if block.width):
                coded = (factor for factor in block.factors if factor in block.codings)
                contrasts = [self._contrast(f, block.codings[f].matrix) for f in coded]
                for chosen, columns in block.strips(design.columns[block]):
                    parts = (polynomials[factor][j] for factor, j in chosen.items())
                    yield _Strip(term, columns, contrasts, poly.multiply(parts))

    def _contrast(self, factor: Factor, matrix: Array) -> tuple[Hashable, Array]:
        """Put the rows of `matrix` in the one order of levels kept for the factor's variable."""
        variable, levels = grouping(factor), factor.levels or ()
        order = self._level_order.setdefault(variable, levels)
        if order != levels:
            position = {level: i for i, level in enumerate(levels)}
            matrix = matrix[[position[level] for level in order]]
        return variable, matrix


def out_of_range(name: str) -> StatsScaleError:
    return StatsScaleError(
        f"Cannot convert {name}: its coefficient or variance would be too large or too small for "
        "floating point. Measure its variables in units that bring them nearer to 1."
    )
