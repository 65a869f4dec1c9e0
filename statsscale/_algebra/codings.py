"""Writing one product of contrast matrices as a combination of others.

All are functions of a few categorical variables. To compare them without listing every cell,
each is put in treatment coordinates: its value at the first levels, the change that each other
level makes, the further change that each pair of levels makes, and so on.
"""

from collections.abc import Hashable, Sequence
from itertools import product
from math import prod
from typing import TypeAlias

import numpy as np
import scipy.linalg

from statsscale._typing import Array

# A contrast matrix for each variable; the first one's columns vary fastest in their product.
Contrasts: TypeAlias = Sequence[tuple[Hashable, Array]]
# Contrasts are numbers near 1, so only rounding error needs allowing for.
_NO_RANK = 1e-12  # a singular value below this share of the largest is 0
_WHOLE = 1e-13  # a weight this near a whole number, for the largest weight, is that number
_SPANNED = 1e-9  # contrasts that the others match this closely lie in their span


def combine(wanted: Contrasts, offered: Sequence[Contrasts]) -> dict[int, Array | None] | None:
    """Find weights W, by position in `offered`, with wanted = sum(offered[i] @ W[i]).

    None among the weights is the identity. Returns None if no weights give `wanted`.
    """
    for i, candidate in enumerate(offered):
        if len(candidate) == len(wanted) and all(
            a == b and (x is y or np.array_equal(x, y))
            for (a, x), (b, y) in zip(wanted, candidate, strict=True)
        ):
            return {i: None}
    variables = dict(wanted).keys()
    within = [i for i, candidate in enumerate(offered) if dict(candidate).keys() <= variables]
    for chosen in (within, range(len(offered))):
        weights = _solve(wanted, [offered[i] for i in chosen]) if chosen else None
        if weights is not None:
            return {i: w for i, w in zip(chosen, weights, strict=True) if w.any()}
    return None


def _solve(wanted: Contrasts, offered: Sequence[Contrasts]) -> list[Array] | None:
    rows: dict[frozenset, int] = {}
    pieces = [_coordinates(contrasts, rows) for contrasts in (*offered, wanted)]
    widths = [values.shape[1] for _, values in pieces]
    both = np.zeros((len(rows), sum(widths)))
    ends = np.cumsum(widths)
    for (at, values), end, width in zip(pieces, ends, widths, strict=True):
        both[at, end - width : end] = values
    basis, goal = both[:, : ends[-2]], both[:, ends[-2] :]

    weights = scipy.linalg.lstsq(basis, goal, lapack_driver="gelsy", cond=_NO_RANK)[0]
    size = np.abs(weights).max(axis=0, initial=0)
    whole = np.round(weights)
    weights = np.where(abs(weights - whole) <= _WHOLE * size, whole, weights)
    if abs(basis @ weights - goal).max(initial=0) > _SPANNED * abs(goal).max(initial=0):
        return None
    return np.split(weights, ends[:-2])


def _coordinates(contrasts: Contrasts, rows: dict[frozenset, int]) -> tuple[list[int], Array]:
    """Return the coordinates of each column, and their row numbers, new ones added to `rows`."""
    merged: dict[Hashable, Array] = {}
    for variable, matrix in contrasts:
        if variable in merged:  # the same variable twice in a term
            earlier = merged[variable]
            matrix = (matrix[:, :, None] * earlier[:, None, :]).reshape(len(matrix), -1)
        merged[variable] = matrix
    values = np.ones((1, 1))
    for matrix in merged.values():
        values = np.kron(np.vstack([matrix[:1], matrix[1:] - matrix[:1]]), values)
    assert values.shape[1] == prod(matrix.shape[1] for _, matrix in contrasts)
    levels = [[(name, i) for i in range(len(matrix))] for name, matrix in reversed(merged.items())]
    cells = (frozenset(level for level in cell if level[1]) for cell in product(*levels))
    return [rows.setdefault(cell, len(rows)) for cell in cells], values
