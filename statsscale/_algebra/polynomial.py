"""Polynomials in atoms, with coefficients that may be floats, arrays or SymPy expressions."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, TypeAlias

from statsscale._errors import StatsScaleError

MAX_DEGREE = 64
MAX_IMPLIED_COLUMNS = 5000

Symbol: TypeAlias = tuple[str, int]  # an atom's key, and which of its columns
Monomial: TypeAlias = tuple[tuple[Symbol, int], ...]  # symbols and their powers, sorted
Polynomial: TypeAlias = dict[Monomial, Any]


class TooLargeError(StatsScaleError):
    """Raised without a term's name by the arithmetic, for the caller to add it."""


def too_many_columns() -> TooLargeError:
    return TooLargeError(f"it implies more than the limit of {MAX_IMPLIED_COLUMNS} columns")


def _too_high_degree() -> TooLargeError:
    return TooLargeError(f"its degree is above the limit of {MAX_DEGREE}")


def constant(value: Any) -> Polynomial:
    return add([{(): value}])


def add(polynomials: Iterable[Polynomial]) -> Polynomial:
    total: Polynomial = {}
    for polynomial in polynomials:
        for monomial, value in polynomial.items():
            total[monomial] = total[monomial] + value if monomial in total else value
    return {m: v for m, v in total.items() if not (isinstance(v, int | float) and v == 0)}


def scaled(polynomial: Polynomial, center: Any, scale: Any) -> Polynomial:
    return {monomial: value / scale for monomial, value in add([polynomial, {(): -center}]).items()}


def multiply(polynomials: Iterable[Polynomial]) -> Polynomial:
    return reduce(_times, polynomials, {(): 1})


def power(polynomial: Polynomial, exponent: int) -> Polynomial:
    if len(polynomial) == 1:
        [(monomial, value)] = polynomial.items()
        if isinstance(value, int) and value == 1:
            return {tuple((symbol, n * exponent) for symbol, n in monomial): 1}
    if exponent > MAX_DEGREE:
        raise _too_high_degree()
    return multiply([polynomial] * exponent)


def _times(left: Polynomial, right: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for first, a in left.items():
        for second, b in right.items():
            powers = dict(first)
            for symbol, exponent in second:
                powers[symbol] = powers.get(symbol, 0) + exponent
            monomial = tuple(sorted(powers.items()))
            total[monomial] = total[monomial] + a * b if monomial in total else a * b
        if len(total) > MAX_IMPLIED_COLUMNS:
            raise too_many_columns()
    if len(total) > 1 and max(map(degree, total)) > MAX_DEGREE:
        raise _too_high_degree()
    return total


def degree(monomial: Monomial) -> int:
    return sum(exponent for _, exponent in monomial)


def rank(monomial: Monomial) -> tuple[int, Monomial]:
    """A sort key under which a monomial comes after all that divide it."""
    return degree(monomial), monomial


def leading(monomials: Iterable[Monomial]) -> Monomial:
    return max(monomials, key=rank, default=())


def has_one_top(polynomial: Polynomial) -> bool:
    """Tell whether all monomials divide the leading one, as in (x + 1)² but not in x + z."""
    top = dict(leading(polynomial))
    return bool(top) and all(n <= top.get(s, 0) for monomial in polynomial for s, n in monomial)
