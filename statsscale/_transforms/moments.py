"""Means, spreads and quantiles of the columns of a matrix, skipping missing values.

The sums run over blocks that stay in the cache, and are taken about a typical value of each
column, so that one pass is accurate even where the mean dwarfs the spread.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from statsscale._blocks import block_length, row_blocks
from statsscale._typing import Array

_RUN = 8192  # the longest dot product that BLAS does on one thread
_NEAR = 10  # sums about a value this many SDs from the mean lose two digits at most
_SQUARABLE = 1e140  # the squares of a spread up to this, or down to its inverse, are floats
_BESIDE = 1e-12  # of the total weight: finds the values on both sides of an exact half


@dataclass(frozen=True)
class Weights:
    """For each row: its share of the sums, that share's square, and its number of observations.

    The first two are summed over the row's observations. `draws` is the number of times that the
    row was sampled, which is less than `counts` where it holds several trials.
    """

    total: Array
    squares: Array
    counts: Array
    draws: Array

    @classmethod
    def of(
        cls, precision: Any = None, frequency: Any = None, trials: Any = None
    ) -> "Weights | None":
        arrays = [np.asarray(1 if w is None else w, float) for w in (precision, frequency, trials)]
        if all((each == 1).all() for each in arrays):
            return None
        precision, frequency, trials = arrays
        relative = precision / np.max(precision)
        counts = np.where(relative > 0, frequency * trials, 0)
        draws = np.where(counts > 0, frequency, 0)
        return cls(relative * counts, relative**2 * counts, counts, draws)


@dataclass(frozen=True)
class Moments:
    """One entry per column. The mean is `anchor + offset`, kept apart for accuracy.

    `spread` is the root mean square about the mean, and NaN for a column that holds infinity.
    """

    weight: Array
    weight_squares: Array
    anchor: Array
    offset: Array
    spread: Array

    @property
    def mean(self) -> Array:
        return self.anchor + self.offset

    def unbiased_share(self, ddof: float) -> Array:
        """Return (n - ddof) / n, or what takes its place under weights."""
        return 1 - ddof * self.weight_squares / self.weight**2

    def sd(self, ddof: float) -> Array:
        return self.spread / np.sqrt(self.unbiased_share(ddof))

    def __add__(self, other: "Moments") -> "Moments":
        """Merge two chunks of rows (Chan, Golub and LeVeque's update)."""
        weight = self.weight + other.weight
        share = other.weight / np.where(weight > 0, weight, 1)
        anchor = np.where(self.weight > 0, self.anchor, other.anchor)
        gap = (other.anchor - anchor) + (other.offset - self.offset)
        within = np.hypot(np.sqrt(1 - share) * self.spread, np.sqrt(share) * other.spread)
        spread = np.hypot(within, np.sqrt(share * (1 - share)) * gap)
        squares = self.weight_squares + other.weight_squares
        return Moments(weight, squares, anchor, self.offset + share * gap, spread)


def tiles(x: Array) -> Iterator[tuple[slice, slice]]:
    """Cut a matrix into rows and columns that fit in the cache, and lie in long runs in memory."""
    n_rows, n_columns = x.shape
    width = block_length(n_rows, 1) if x.strides[0] < x.strides[1] else max(n_columns, 1)
    for start in range(0, n_columns, width):
        for rows in row_blocks(n_rows, width):
            yield rows, slice(start, start + width)


def moments(x: Array, weights: Weights | None = None) -> Moments:
    """Take the moments of each column of the two-dimensional `x`."""
    with np.errstate(all="ignore"):
        unit = None
        found = _moments_about(_typical(x), x, weights, unit)
        if len(x) and not ((found.spread > 1 / _SQUARABLE) & (found.spread < _SQUARABLE)).all():
            # The squares may have left the range of floats: count in a power of two.
            ends = np.array([np.fmin.reduce(x), np.fmax.reduce(x)], dtype=float)
            unit = np.ldexp(0.5, np.frexp(np.nan_to_num(abs(ends).max(axis=0), posinf=1))[1])
            found = _moments_about(found.anchor, x, weights, unit)
        if (abs(found.offset) > 1.5 * _NEAR * found.spread).any():
            found = _moments_about(found.mean, x, weights, unit)
    return found


def _typical(x: Array) -> Array:
    """Pick a finite value near the middle of each column, from a few rows; or 0 if that will do."""
    sample = x[:: len(x) // 64 + 1].astype(float)
    if not len(sample):
        return np.zeros(x.shape[1])
    if len(x) > 1000 and (abs(sample.mean(axis=0)) < _NEAR * sample.std(axis=0)).mean() > 0.9:
        return np.zeros(x.shape[1])
    finite = np.isfinite(sample)
    sample[~finite] = np.inf
    sample.sort(axis=0)
    middle = sample[finite.sum(axis=0) // 2, np.arange(x.shape[1])]
    return np.where(np.isfinite(middle), middle, 0.0)


def _moments_about(anchor: Array, x: Array, weights: Weights | None, unit: Array | None) -> Moments:
    weight, weight_squares, first, second = np.zeros((4, x.shape[1]))
    is_wide = x.shape[1] > 16 and x.strides[0] > x.strides[1]  # then it is summed across its rows
    is_direct = x.dtype == float and unit is None and weights is None and not anchor.any()
    is_direct &= is_wide or x.strides[0] == x.itemsize
    buffer = None
    for rows, at in tiles(x):
        gaps = block = x[rows, at].T
        if buffer is None:
            buffer = np.empty(block.shape, order="F" if is_wide else "C")
        spare = buffer[: block.shape[0], : block.shape[1]]
        if unit is not None:
            gaps = np.subtract(block / unit[at, None], (anchor / unit)[at, None], out=spare)
        elif not is_direct:
            gaps = np.subtract(block, anchor[at, None], out=spare)

        if weights is None:
            total, count = np.einsum("ij->i", gaps), gaps.shape[1]
            if np.isnan(total).any():
                gaps, present = _without_missing(gaps)
                total, count = gaps.sum(axis=1), present.sum(axis=1)
            weight[at] += count
            weight_squares[at] += count
            weighted = gaps
        else:
            gaps, present = _without_missing(gaps)
            weight[at] += present @ weights.total[rows]
            weight_squares[at] += present @ weights.squares[rows]
            weighted = gaps * weights.total[rows]
            total = weighted.sum(axis=1)
        first[at] += total
        is_short = is_wide or gaps.shape[1] < _RUN
        second[at] += (
            np.einsum("ij,ij->i", weighted, gaps) if is_short else _row_dots(weighted, gaps)
        )

    divisor = np.where(weight > 0, weight, 1)
    offset = first / divisor
    spread = np.sqrt(np.maximum(second / divisor - offset**2, 0))
    size = 1.0 if unit is None else unit
    return Moments(weight, weight_squares, anchor, offset * size, spread * size)


def _row_dots(a: Array, b: Array) -> Array:
    """Dot each row of `a` with that of `b`, in runs too short for BLAS to wake its threads."""
    shape = len(a), a.shape[1] // _RUN
    whole = shape[1] * _RUN
    runs = a[:, :whole].reshape(*shape, 1, _RUN) @ b[:, :whole].reshape(*shape, _RUN, 1)
    return runs.sum(axis=(1, 2, 3)) + np.einsum("ij,ij->i", a[:, whole:], b[:, whole:])


def _without_missing(values: Array) -> tuple[Array, Array]:
    """Put zero for missing values, and tell which were present."""
    present = ~np.isnan(values)
    return np.where(present, values, 0.0), present


def quantile(x: Array, level: float, weights: Weights | None = None) -> Array:
    """Take a quantile of each column, as R does by default.

    With frequencies, it is that of the rows so repeated. Precision weights count as frequencies
    whose mean is 1, except that the median is then the value with half the weight on each side.
    """
    found = []
    for column in x.T:
        present = ~np.isnan(column)
        values = column[present].astype(float, copy=False)
        if weights is None:
            found.append(np.quantile(values, level, overwrite_input=True))
            continue
        order = np.argsort(values)
        reached, count = np.cumsum(weights.total[present][order]), weights.counts[present].sum()
        below, share = divmod((count - 1) * level, 1)
        places = np.minimum((below + np.array([0.5, 1.5])) / count, 1)
        if level == 0.5:
            places, share = np.array([0.5 - _BESIDE, 0.5 + _BESIDE]), 0.5
        neighbours = values[order[np.searchsorted(reached, reached[-1] * places)]]
        found.append(neighbours @ [1 - share, share])
    return np.array(found)
