"""Finding columns that add up to 1, as a full set of dummies does, where there is no intercept."""

import numpy as np

from statsscale._algebra.design import Design
from statsscale._algebra.units import Units
from statsscale._conversion.estimates import diagonal_roots
from statsscale._statsmodels.reading.rows import fitted_matrix
from statsscale._typing import Array, Model

_NO_RANK = 1e-12  # a singular value of the cosines below this share of the largest is 0
_NEAR = 1e-7  # cross-products keep half the digits: a weight this near 0 or a whole number is that
_CANCELS = 100  # a column this much longer than the constant, once weighted, is cancelled by others
_EXACT = 1e-11  # how near 1 the sum must come in every row


def constant_weights(model: Model, part: str, design: Design, units: Units) -> dict[str, float]:
    """Weigh columns that `units` leave alone so that they add up to 1, if any do."""
    if design.spans_constant or (matrix := fitted_matrix(model, part)) is None:
        return {}
    changed = {
        f
        for f in design.factors
        if f.levels is None and units.changes(units.open(f, design.engine))
    }
    kept = [at.ravel() for block, at in design.columns.items() if changed.isdisjoint(block.factors)]
    columns = np.concatenate([np.zeros(0, int), *kept])
    weights = adding_up_to_one(matrix[:, columns])
    return {design.names[j]: float(w) for j, w in zip(columns, weights, strict=True) if w}


def adding_up_to_one(matrix: Array) -> Array:
    """Return w with ``matrix @ w = 1``, or zeros if that takes cancellation or cannot be had."""
    gram = matrix.T @ matrix.astype(float, copy=False)
    lengths = diagonal_roots(gram)
    if not np.isfinite(gram).all():
        return np.zeros(len(gram))
    cosines = gram / np.outer(lengths, lengths)
    shares = np.linalg.lstsq(cosines, matrix.sum(axis=0) / lengths, _NO_RANK)[0]
    shares[abs(shares) < _NEAR * np.sqrt(len(matrix))] = 0
    weights = shares / lengths
    whole = np.round(weights)
    weights = np.where(abs(weights - whole) < _NEAR * abs(weights), whole, weights)
    is_tame = abs(shares).max(initial=0) < _CANCELS * np.sqrt(len(matrix))
    if is_tame and abs(matrix @ weights - 1).max() < _EXACT:
        return weights
    return np.zeros(len(gram))
