"""Which combinations of a fit's coefficients the data determine."""

import numpy as np

from statsscale._errors import StatsScaleError
from statsscale._statsmodels.families import nearest_family
from statsscale._typing import Array, Model

_FULL_RANK = 1e-10  # an eigenvalue of the columns' cosines above this is clear of rounding
_NO_RANK = 1e-13  # a singular value below this share of the largest is 0
_NO_LEAK = 1e-8  # the share of a row that rounding may put outside the design's row space


def is_estimable(model: Model, rows: Array) -> Array:
    """Tell for each row of weights on the main coefficients whether all equally good fits agree."""
    family, everywhere = nearest_family(model), np.ones(len(rows), bool)
    matrix, rank = getattr(model, family.matrices["main"]), family.rank(model)
    if rank == rows.shape[1] or (matrix is None and rank is None):
        return everywhere
    if matrix is None:
        raise StatsScaleError(
            "The design's columns are collinear, and remove_data() took the rows that tell what is "
            "estimable. Ask this before remove_data()."
        )
    if (weights := family.weights(model)) is not None:
        matrix = matrix[np.broadcast_to(weights.total > 0, len(matrix))]
    matrix = (
        matrix - matrix.mean(axis=0)
        if family.absorbs_constant
        else matrix.astype(float, copy=False)
    )
    gram = matrix.T @ matrix
    lengths = np.where(np.diag(gram) > 0, np.sqrt(np.diag(gram)), 1)
    if rank is None and np.linalg.eigvalsh(gram / np.outer(lengths, lengths))[0] > _FULL_RANK:
        return everywhere
    _, singular, rotation = np.linalg.svd(np.linalg.qr(matrix, mode="r") / lengths)
    rank = min(rank or len(singular), (singular > singular[0] * _NO_RANK).sum())
    leak = np.linalg.norm(rows / lengths @ rotation[rank:].T, axis=1)
    return leak <= _NO_LEAK * np.linalg.norm(rows / lengths, axis=1)
