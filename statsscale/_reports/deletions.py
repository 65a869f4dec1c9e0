"""Leaving out each row or cluster in turn, and what that does to a fit's parameters."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from statsscale._blocks import block_length, row_blocks
from statsscale._conversion.estimates import diagonal_roots
from statsscale._statsmodels.families.influence import Equations
from statsscale._transforms.moments import Weights
from statsscale._typing import Array

_ALONE = 1e-7  # a leverage this near 1 means that the other rows lose rank
# In columns that should be orthonormal, a smaller sum of squares is rounding error.
_NO_RANK = 1e-10
# Up to this condition number, a row's leverage is far more exact than _ALONE.
_WELL_CONDITIONED = 1e6


def blocks(size: int, clusters: Any, width: int) -> Iterator[slice | Array]:
    """Yield runs of single rows, or matrices that hold a cluster's row numbers in each row."""
    # Each block pays once for each column's algebra, so a wide design needs long blocks too.
    least = max(min(size // 8, 4096), 256)
    if clusters is None:
        yield from row_blocks(size, width, least)
        return
    step = block_length(width, least)
    codes = pd.factorize(np.ravel(clusters), size_hint=1024)[0]
    sizes = np.bincount(codes)
    order, starts = np.argsort(codes, kind="stable"), np.cumsum(sizes) - sizes
    del codes
    for members in np.unique(sizes):
        firsts, together = starts[sizes == members], max(step // members, 1)
        for start in range(0, len(firsts), together):
            yield order[firsts[start : start + together, None] + np.arange(members)]


class Deletions:
    """A block of deletions. Each leaves out one observation of a row, or a whole cluster.

    Attributes
    ----------
    rows, members
        The block's rows, and the size of its clusters; that is None if rows are left out singly.
    counts, fraction
        For a row with a frequency: the number of its observations, and the share that one is.
    weight, squares
        For each row, the weight that goes with it, and the sum of those weights' squares.
    """

    def __init__(self, at: slice | Array, weights: Weights | None) -> None:
        self.rows: Any = at if isinstance(at, slice) else at.ravel()
        self.members = None if isinstance(at, slice) else at.shape[1]
        self.counts = np.ones(at.stop - at.start if isinstance(at, slice) else len(at))
        self.fraction: Any = 1.0
        if weights is not None and self.members is None:
            self.counts = weights.draws[at]
            self.fraction = 1 / np.maximum(self.counts, 1)
        self.weight: Any = 1.0 if weights is None else weights.total[self.rows] * self.fraction
        self.squares: Any = 1.0 if weights is None else weights.squares[self.rows] * self.fraction

    def total(self, values: Any) -> Any:
        """Add up a value for each row into one for each deletion."""
        if self.members is None:
            return values
        if np.ndim(values) == 0:
            return values * self.members
        return values.reshape(-1, self.members).sum(axis=1)


class Changes:
    """The changes in the parameters that solve `equations`, under any deletions.

    If `exact`, they are so for least squares; otherwise they are the first-order ones.
    """

    def __init__(self, equations: Equations, rows: int, exact: bool) -> None:
        self.equations, self.inverse, self.basis = equations, equations.inverse, None
        self.exact = exact and equations.at(slice(1))[1] is not None
        if self.exact and np.linalg.cond(self.inverse) > _WELL_CONDITIONED:
            self._precondition(rows)

    def _precondition(self, rows: int) -> None:
        """Change to nearly orthonormal columns, in which the inverse keeps all its digits."""
        sizes = diagonal_roots(self.inverse)
        scaled = self.inverse / np.outer(sizes, sizes)
        variances, axes = np.linalg.eigh((scaled + scaled.T) / 2)
        self.basis = sizes[:, None] * axes * np.sqrt(abs(variances))
        parts = (self._at(block) for block in row_blocks(rows, len(sizes)))
        self.inverse = np.linalg.pinv(sum(left.T @ right for left, right, _ in parts), _NO_RANK)

    def _at(self, rows: Any) -> tuple[Array, Any, Array]:
        left, right, residuals = self.equations.at(rows)
        if self.basis is None:
            return left, right, residuals
        return left @ self.basis, right @ self.basis, residuals

    def under(self, deletions: Deletions, by_model: Array | None = None) -> Array:
        """Return a column for each deletion.

        Single rows that are marked in `by_model` change nothing, and those with a leverage of 1
        are marked there too.
        """
        if deletions.members is None:
            assert by_model is not None
            changes = self._without_rows(deletions, by_model)
        else:
            changes = self._without_clusters(deletions)
        if self.basis is not None:
            changes = self.basis @ changes
        if self.equations.follow is None:
            return changes
        return self.equations.follow(changes, deletions.rows[:: deletions.members])

    def of_clusters(self, numbers: Array) -> Array:
        """Return a column for each cluster, in the order of the rows' cluster `numbers`."""
        changes = np.empty((len(self.inverse), numbers.max() + 1))
        for at in blocks(len(numbers), numbers, len(changes)):
            deletions = Deletions(at, None)
            changes[:, numbers[deletions.rows[:: deletions.members]]] = self.under(deletions)
        return changes

    def _without_rows(self, deletions: Deletions, by_model: Array) -> Array:
        left, right, residuals = self._at(deletions.rows)
        pull, size = self.inverse @ left.T, residuals * -deletions.fraction
        if self.exact:
            leverage = np.einsum("ij,ji->j", pull, right) * deletions.fraction
            by_model[deletions.rows] |= leverage > 1 - _ALONE
            size = size / np.where(by_model[deletions.rows], np.inf, 1 - leverage)
        pull *= size
        return pull

    def _without_clusters(self, deletions: Deletions) -> Array:
        left, right, residuals = self._at(deletions.rows)
        shape = len(deletions.counts), len(left) // len(deletions.counts), -1
        pull = (left @ self.inverse.T).reshape(shape).swapaxes(1, 2)
        residuals = residuals.reshape(shape)
        if not self.exact:
            changes = pull @ residuals
        elif shape[1] < len(self.inverse):  # solve whichever system is smaller
            changes = pull @ _inflated(right.reshape(shape) @ pull, residuals)
        else:
            changes = _inflated(pull @ right.reshape(shape), pull @ residuals)
        return -changes[..., 0].T


def _inflated(hats: Array, values: Array) -> Array:
    """Solve ``(I - hat) x = values`` for each cluster, but skip directions whose leverage is 1.

    There are such directions if it has a dummy of its own. The values have no share in them but
    rounding error, which any ridge would magnify. So they are projected out of the system.
    """
    rest, values = np.eye(hats.shape[1]) - hats, values.copy()
    at = np.flatnonzero(np.einsum("ijj->i", hats) > 1 - _ALONE)  # no eigenvalue exceeds the trace
    if len(at):
        left, singular, right = np.linalg.svd(rest[at])
        is_lost = (singular < _ALONE)[:, None]
        lost_left, lost_right = (left * is_lost).swapaxes(1, 2), right.swapaxes(1, 2) * is_lost
        overlaps = lost_left @ lost_right + np.eye(hats.shape[1]) * ~is_lost
        projections = lost_right @ np.linalg.solve(overlaps, lost_left)
        rest[at] += projections
        values[at] -= projections @ values[at]
    return np.linalg.solve(rest, values)


def moments_left(weight: float, gone: Any, sums: Array, squares: Array) -> tuple[Array, Array]:
    """Return the mean and the variance of z-scores after each deletion.

    All the rows have this `weight`, a mean of 0 and a variance of 1. A deletion takes out the
    weight that is `gone`, with the weighted `sums` of its scores and of their `squares`.
    """
    rest = weight - gone
    mean = sums / -rest
    return mean, np.maximum((weight - squares) / rest - mean * mean, 0)
