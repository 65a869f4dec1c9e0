"""Multiplying out: the matrix A with Z = X A, for a fitted design Z and its target X.

Each fitted column is a sum of monomials, times a product of contrasts. Each target column has
one top monomial. Going down from the highest degree, a monomial that is *wanted* by fitted
columns is met from the target columns that *offer* it as their top, by a solve on the contrast
matrices alone. Where such a target column has lower monomials too, as I((x + 1) ** 2) does, they
are taken back by wanting their negatives.

The arithmetic is the same for numbers and for symbols.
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
from statsscale._algebra.units import Stand, Units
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
    coefficient: Any
    rows: Indices
    columns: Indices
    values: Array


class Expansion:
    """The map from the coefficients of `source` to those of its target in `units`.

    With `needs_constant`, the matrices have one more column: the coefficients that add 1.
    """

    def __init__(self, source: Design, units: Units, needs_constant: bool = False) -> None:
        self.source, self.needs_constant = source, needs_constant
        self.target = Target(source, units, needs_constant)
        self.shape = len(self.target.design.names), len(source.names) + needs_constant
        self._level_order: dict[Hashable, Sequence[Hashable]] = {}

    @cached_property
    def matrix(self) -> scipy.sparse.csr_array:
        entries = list(self._entries(self.target.fitted))
        for coefficient, _, columns, _ in entries:
            if not np.finfo(float).tiny <= abs(coefficient) < np.inf:
                raise out_of_range(self.source.names[columns[0]])
        rows, columns, values = (
            np.concatenate([np.zeros(0, int), *arrays])
            for arrays in (
                (e.rows for e in entries),
                (e.columns for e in entries),
                (e.values * e.coefficient for e in entries),
            )
        )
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
        """B with X = Z B, if the two designs have the same columns' worth."""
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

    def symbolic(self, stand: Stand) -> Array:
        """Return the matrix as objects, with whatever `stand` puts for the constants."""
        matrix = np.zeros(self.shape, dtype=object)
        fitted = self.target.fitted_columns(stand)
        # The target has no place for what cancels at the constants' actual values.
        for factor, numeric in self.target.fitted.items():
            pairs = zip(fitted[factor], numeric, strict=True)
            fitted[factor] = [{m: symbols[m] for m in numbers} for symbols, numbers in pairs]
        for coefficient, rows, columns, values in self._entries(fitted):
            for row, column, value in zip(rows, columns, values.tolist(), strict=True):
                matrix[row, column] += coefficient * (value if value % 1 else int(value))
        return matrix

    def _entries(self, fitted: _Columns) -> Iterator[_Entries]:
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
                for offer, weights in self._meet(wanted, offers.get(monomial, [])):
                    top = offer.polynomial[monomial]
                    share = wanted.coefficient if top == 1 else wanted.coefficient / top
                    yield _spread(share, offer.columns, wanted.strip.columns, weights)
                    for lower, value in offer.polynomial.items():
                        if lower != monomial:
                            want(
                                lower, _Want(wanted.strip, offer.contrasts, weights, -share * value)
                            )

    def _meet(self, wanted: _Want, offers: list[_Strip]) -> Iterator[tuple[_Strip, Array | None]]:
        own = set(self.target.counterparts.get(wanted.strip.term, ()))
        offers = sorted(offers, key=lambda offer: set(offer.term.factors) != own)
        solution = combine(wanted.contrasts, [offer.contrasts for offer in offers])
        if solution is None:
            raise StatsScaleError(
                f"Cannot convert {term_name(wanted.strip.term.factors)}: no formula has the "
                "lower-order columns that it implies. Use contrasts of full rank, and do not "
                "multiply a matrix by itself."
            )
        for i, weights in solution.items():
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


def _spread(coefficient: Any, rows: Indices, columns: Indices, weights: Array | None) -> _Entries:
    if weights is None:
        return _Entries(coefficient, rows, columns, np.ones(len(rows)))
    i, j = np.nonzero(weights)
    return _Entries(coefficient, rows[i], columns[j], weights[i, j])


def out_of_range(name: str) -> StatsScaleError:
    return StatsScaleError(
        f"Cannot convert {name}: its coefficient or variance would be too large or too small for "
        "floating point. Measure its variables in units that bring them nearer to 1."
    )
