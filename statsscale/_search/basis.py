"""Orthogonal columns that span the same space as a design's."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from statsscale._blocks import row_blocks
from statsscale._errors import StatsScaleError, spline_advice
from statsscale._statsmodels.reading.constant import adding_up_to_one
from statsscale._typing import Array

# Cross-products square the condition number, so they serve only for columns that clear these.
_CLEAR_SPREAD = 1e3  # in rounding errors of the column's mean
_CLEAR_RANK = 1e-8  # the least eigenvalue of the correlations: half the digits are left

# What is left of a collinear combination, in rounding errors of its columns.
_NOISE = 30  # the arithmetic that made the columns adds some
_NOISE_IN_FLOAT32 = 2  # there, thirty would refuse ordinary designs
_INVOLVED = 1e-3  # a column with a smaller share in that combination is not named


def orthogonal_basis(matrix: Array, names: Sequence[Any], absorbs: bool) -> tuple[Array, Array]:
    """Return B and Z, where ``Z = B[0] + matrix @ B[1:]`` has orthogonal columns of mean square 1.

    If the columns span a constant, one of Z's is that constant and the rest are centred. They are
    all centred if the model `absorbs` a constant. Otherwise centring would change the model.
    """
    count, width = matrix.shape
    constant = np.zeros(width) if absorbs else _constant_weights(matrix)
    means = np.ones(count) @ matrix / count if absorbs or constant.any() else np.zeros(width)
    pivot = np.flatnonzero(constant)[:1]
    others = np.setdiff1d(np.arange(width), pivot)

    rotation = np.zeros((width, width))
    if len(others):
        rotation[np.ix_(others, others)] = _orthogonalising(matrix, means, others, names)
    columns = np.empty((width, count))
    for rows in row_blocks(count, width):
        np.matmul(rotation.T, (matrix[rows] - means).T, out=columns[:, rows])
    columns[pivot] = 1

    shifts = -means @ rotation
    shifts[pivot] = 1
    absorbed = shifts if absorbs else np.zeros(width)
    return np.vstack([absorbed, rotation + np.outer(constant, shifts)]), columns.T


def _constant_weights(matrix: Array) -> Array:
    """Weigh the columns so that they add up to 1, or return zeros."""
    sample = matrix[:: len(matrix) // 64 + 1]
    for j in np.flatnonzero((sample == sample[0]).all(axis=0) & (sample[0] != 0)):
        if (matrix[:, j] == sample[0, j]).all():
            return np.eye(1, matrix.shape[1], int(j))[0] / sample[0, j]
    weights = adding_up_to_one(matrix)
    return weights if (matrix @ weights == 1).all() else np.zeros_like(weights)


def _orthogonalising(matrix: Array, means: Array, columns: Array, names: Sequence[Any]) -> Array:
    """Return the upper triangular matrix that makes these `columns` orthogonal, once centred."""
    gram = np.zeros((matrix.shape[1],) * 2)
    with np.errstate(all="ignore"):
        for rows in row_blocks(*matrix.shape):
            block = matrix[rows] - means
            gram += block.T @ block
        sizes = np.sqrt(np.diag(gram)[columns] / len(matrix))
        correlations = gram[np.ix_(columns, columns)] / len(matrix) / np.outer(sizes, sizes)
    rounding = np.finfo(matrix.dtype if matrix.dtype.kind == "f" else float).eps
    has_spread = (sizes > _CLEAR_SPREAD * rounding * abs(means[columns])).all()
    is_clear = has_spread and np.isfinite(correlations).all()
    if is_clear and np.linalg.eigvalsh(correlations)[0] > _CLEAR_RANK:
        triangle = np.linalg.cholesky(correlations).T
    else:  # the cross-products have lost too many digits
        centred = matrix[:, columns] - means[columns]
        peaks = abs(centred).max(axis=0)
        for j in columns[peaks <= _NOISE * rounding * abs(means[columns])]:
            refuse_collinear([names[j]], means.any())
        triangle = np.linalg.qr(centred / peaks, mode="r") / np.sqrt(len(matrix))
        triangle = np.pad(triangle, [(0, len(columns) - len(triangle)), (0, 0)])
        lengths = np.linalg.norm(triangle, axis=0)
        sizes, triangle = peaks * lengths, triangle / lengths

    # Rounding in a column is relative to its values, so centring magnifies it.
    _, singular, directions = np.linalg.svd(triangle)
    noise = rounding * (abs(directions) @ np.hypot(1, means[columns] / sizes))
    margin = _NOISE_IN_FLOAT32 if rounding > np.finfo(float).eps else _NOISE
    for direction in directions[singular < margin * noise]:
        involved = columns[abs(direction) > _INVOLVED * abs(direction).max()]
        refuse_collinear([names[j] for j in involved], means.any())
    return np.linalg.inv(triangle) / sizes[:, None]


def refuse_collinear(names: Sequence[Any], is_centred: Any) -> NoReturn:
    listed = ", ".join(map(str, names))
    fault = (
        f"the columns {listed} are collinear"
        if len(names) > 1
        else f"the column {listed} is {'constant' if is_centred else 'zero'}"
    )
    fix = spline_advice(names) or (
        "Drop a redundant term or an empty level. For high powers of a variable far from zero, use "
        "scale(...) in the formula."
    )
    raise StatsScaleError(f"Cannot fit this model: {fault}, to within rounding. {fix}")
