"""Refusing to move a variable when another column of the data was worked out from it.

With ``exper`` and ``expersq`` as two columns, the formula does not say that one is the other's
square, so a slope in ``exper`` would leave half of it out. Only the values can tell.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from statsscale._errors import StatsScaleError
from statsscale._typing import Array

_SAMPLE_ROWS = 200


def refuse_derived(variable: str, values: Array, others: Mapping[str, Array]) -> None:
    """Refuse if one of `others` is a power or the log of `values`, or its product with another."""
    if not others:
        return
    names, sample = list(others), slice(None, None, len(values) // _SAMPLE_ROWS + 1)
    sampled = np.column_stack([column[sample] for column in others.values()])
    for partner, term in _terms(values[sample], names):
        beside = None if partner is None else others[partner]
        for j in np.flatnonzero(
            _follows(sampled, term, values[sample], None if beside is None else beside[sample])
        ):
            if _follows(others[names[j]][:, None], term, values, beside)[0]:
                raise StatsScaleError(
                    f"Cannot vary {variable!r} alone: the column {names[j]!r} is worked out from "
                    f"it. Write {term.format(variable, partner)} in the formula, in place of that "
                    "column."
                )


def _terms(values: Array, names: list[str]) -> Iterator[tuple[str | None, str]]:
    if len(np.unique(values)) > 2:
        yield from ((None, each) for each in ("I({} ** 2)", "I({} ** 3)", "np.log({})"))
    yield from ((name, "{}:{}") for name in names)


def _follows(columns: Array, term: str, x: Array, partner: Array | None) -> Array:
    """Tell which columns are the `term` plus its lower-order ones, to the rounding of a file."""
    z = (x - x.mean()) / (x.std() or 1)
    with np.errstate(all="ignore"):
        if partner is not None:
            centred = (partner - partner.mean()) / (partner.std() or 1)
            basis = [z, centred, z * centred]
        else:
            basis = [np.log(x)] if "log" in term else [z, z**2, z**3][: 2 + ("3" in term)]
    matrix = np.column_stack([np.ones(len(x)), *basis])
    if len(x) < matrix.shape[1] + 3 or not np.isfinite(matrix).all():
        return np.zeros(columns.shape[1], bool)
    directions, triangle = np.linalg.qr(matrix)
    shares = directions.T @ columns
    misses = np.linalg.norm(columns - directions @ shares, axis=0)
    is_new = abs(triangle[-1, -1]) > 1e-8 * np.sqrt(len(x))
    is_exact = misses < 1e-4 * abs(shares[-1])
    is_needed = abs(shares[-1]) > 1e-9 * np.linalg.norm(columns, axis=0)
    # Any function of a variable with few values is some polynomial in it.
    is_telling = partner is not None or len(np.unique(x[:1000])) > matrix.shape[1]
    if not is_telling and "2" in term:
        is_telling = np.isclose(columns, (x**2)[:, None]).all(axis=0)
    return is_exact & is_needed & is_new & is_telling
