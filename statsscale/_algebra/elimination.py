"""Reducing linear constraints to independent ones, however badly they are scaled.

A rank from singular values would call constraints on raw polynomial coefficients dependent.
Gauss-Jordan elimination can instead carry, beside each entry, the size of all that was added
to make it, and call an entry zero only when it is rounding error by that measure.
"""

from typing import NamedTuple

import numpy as np

from statsscale._errors import StatsScaleError
from statsscale._typing import Array

_ROUNDING = 1e-12  # an entry below this share of the terms that it was summed from is 0


class Reduced(NamedTuple):
    """Constraints in reduced row echelon form.

    `matrix @ b = values`. Row i came from row `kept[i]`, and alone holds `pivots[i]`.
    """

    matrix: Array
    values: Array
    pivots: list[int]
    kept: list[int]


def reduce_rows(rows: Array, sizes: Array | None = None, readable: bool = False) -> Reduced:
    """Reduce `rows`, whose last column is the right-hand side.

    `sizes` bound the terms that each entry was summed from. Each row's pivot is its largest
    entry or, if `readable`, its last.
    """
    rows = np.array(rows, dtype=float)
    sizes = abs(rows) if sizes is None else np.array(sizes, dtype=float)
    kept, pivots = [], []
    for i, (row, size) in enumerate(zip(rows, sizes, strict=True)):
        row[abs(row) <= _ROUNDING * size] = 0
        present = np.flatnonzero(row[:-1])
        if not len(present):
            if row[-1]:
                raise StatsScaleError(
                    f"The hypotheses are contradictory: number {i + 1} cannot hold in this model "
                    "along with those before it. Correct it, or leave it out."
                )
            continue
        pivot = int(present[-1] if readable else np.argmax(abs(row[:-1])))
        size /= abs(row[pivot])
        row /= row[pivot]
        others = np.flatnonzero(rows[:, pivot])
        others = others[others != i]
        multiples = rows[others, pivot]
        multiples[abs(multiples) <= _ROUNDING * sizes[others, pivot]] = 0
        rows[others] -= np.outer(multiples, row)
        sizes[others] += np.outer(abs(multiples), abs(row))
        rows[others, pivot] = 0
        kept.append(i)
        pivots.append(pivot)
    rows[abs(rows) <= _ROUNDING * sizes] = 0
    rows[kept, pivots] = 1
    return Reduced(rows[kept, :-1], rows[kept, -1], pivots, kept)
