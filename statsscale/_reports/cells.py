"""The levels and cells of a design that have too few rows for their residuals to show their error.

A level with one row is fitted exactly, so a jackknife would find no error in its coefficient.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from statsscale._statsmodels.reading.fit import Fit
from statsscale._statsmodels.reading.rows import fitted_matrix
from statsscale._typing import Array
from statsscale._units.inputs import two_values

FEW = 5  # observations or clusters: a cell with no more than this is small


def small_cells(fit: Fit, clusters: Any = None) -> Iterator[tuple[Array, set[str]]]:
    """Yield the rows of a term's cells with few observations or clusters, and its variables."""
    draws = None if fit.weights is None else fit.weights.draws
    for values, variables in _partitions(fit):
        cells = pd.factorize(values, size_hint=64)[0]
        if clusters is None:
            sizes = np.bincount(cells, draws)
        else:
            pairs = pd.unique(cells + (cells.max() + 1) * pd.factorize(np.ravel(clusters))[0])
            sizes = np.bincount(pairs % (cells.max() + 1))
        if sizes.min() <= FEW:
            yield (sizes <= FEW)[cells], variables


def _partitions(fit: Fit) -> Iterator[tuple[Any, set[str]]]:
    """For each term of factors or dummies, yield what tells its cells apart, and its variables."""
    design, matrix = fit.designs["main"], fitted_matrix(fit.model, "main")
    assert matrix is not None
    blocks = [block for block in design.blocks for _ in range(block.width)]

    def variables(columns: Any) -> set[str]:
        return {name for j in columns for factor in blocks[j].factors for name in factor.variables}

    coded = {
        block: at.ravel()
        for block, at in design.columns.items()
        if block.factors and len(block.codings) == len(block.factors)
    }
    for block in coded:
        columns = np.concatenate(
            [at for b, at in coded.items() if set(b.factors) <= set(block.factors)]
        )
        # Rows of one cell are equal in these columns. A sum with arbitrary weights is a hash of
        # the row: it tells the cells apart in one pass, where sorting the rows would take many.
        weights = np.random.default_rng(0).random(len(columns))
        hashes = sum(matrix[:, j] * weight for j, weight in zip(columns, weights, strict=True))
        yield hashes, variables(columns)

    others = (j for block, at in design.columns.items() if block not in coded for j in at.ravel())
    dummies = [j for j in others if two_values(matrix[:, j])]
    for j in dummies:
        yield matrix[:, j], variables([j])
    if len(dummies) > 1 and two_values(total := matrix[:, dummies].sum(axis=1)):
        yield total, variables(dummies)  # they code one factor, whose reference level has none
