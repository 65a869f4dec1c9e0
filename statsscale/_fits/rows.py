"""The rows of a fit: its matrices, its frame, and the same in other units."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from statsscale._algebra.design import Constants, Design
from statsscale._engines.arrays import ArrayEngine
from statsscale._errors import StatsScaleError
from statsscale._fits.families import MATRICES
from statsscale._fits.snapshot import as_pandas
from statsscale._scale.columns import read_columns
from statsscale._scale.moments import row_blocks
from statsscale._typing import Array, Indices, Model


def fitted_matrix(model: Model, part: str) -> Array | None:
    """Return the matrix that one part was fitted on, or None after ``remove_data``."""
    values = getattr(model, MATRICES.get(part, "endog"))
    return None if values is None else np.asarray(values).reshape(len(values), -1)


def numbered_frame(model: Model) -> pd.DataFrame:
    frame = as_pandas(model.data.frame).copy(deep=False)
    frame.index = pd.RangeIndex(len(frame))
    return frame


def kept_rows(model: Model) -> Indices:
    """Give the positions in the frame of the rows that were fitted."""
    frame = as_pandas(model.data.frame)
    rows = np.arange(len(frame))
    if len(dropped := getattr(model.data, "missing_row_idx", [])):
        rows = rows[~np.isin(rows, dropped)]
    if len(rows) == len(model.endog):
        return rows
    return frame.index.get_indexer_for(model.data.row_labels)


def agree(built: Array, fitted: Array) -> bool:
    tolerance = 1e-6 if fitted.dtype == np.float32 else 1e-9
    with np.errstate(all="ignore"):
        spread = np.ptp(fitted.astype(float), axis=0)
        allowed = tolerance * spread + 1e-14 * abs(fitted)
        return built.shape == fitted.shape and bool((abs(built - fitted) <= allowed).all())


def with_units(frame: Any, given: Mapping[str, Constants], raw: bool) -> pd.DataFrame:
    """Turn the columns named in `given` from scaled to `raw`, or back."""
    frame = as_pandas(frame).copy(deep=False)
    for label in frame.columns:
        if (constants := given.get(str(label))) is not None:
            values, (center, scale) = read_columns(frame[label]).values[:, 0], constants.at(0)
            values = values.astype(float)
            frame[label] = center + scale * values if raw else (values - center) / scale
    return frame


def verified_frame(
    model: Model, part: str, fitted: Design, given: Mapping[str, Constants], wanted: Iterable[str]
) -> tuple[pd.DataFrame, Indices]:
    """Return the frame in raw units and the fitted rows in it, if it still gives `fitted`.

    `wanted` names what the frame is needed for.
    """
    matrix = fitted_matrix(model, part)
    if matrix is None:
        raise _cannot_build(wanted, "remove_data() took the fitted rows")
    if isinstance(fitted.engine, ArrayEngine):
        frame = pd.DataFrame(matrix, columns=fitted.names, copy=False)
        return with_units(frame, given, raw=True), np.arange(len(frame))
    if getattr(model.data, "frame", None) is None:
        raise _cannot_build(wanted, "the model has no frame")
    frame, kept = numbered_frame(model), kept_rows(model)
    if len(kept) != len(matrix) or not agree(evaluate(fitted, frame)[kept], matrix):
        raise _cannot_build(wanted, "the frame has been edited since the fit")
    return with_units(frame, given, raw=True), kept


def evaluate(design: Design, frame: pd.DataFrame) -> Array:
    try:
        with np.errstate(all="ignore"):
            return design.engine.evaluate(design, frame)
    except Exception as error:  # the user's code, on a frame that may have changed
        raise _cannot_build(design.names[-3:], str(error).partition("\n")[0]) from error


def _cannot_build(names: Iterable[str], cause: str) -> StatsScaleError:
    return StatsScaleError(
        f"Cannot work out the values of {', '.join(names)}: {cause}. That needs a formula fit "
        "whose variables are all columns of its frame, with that frame unchanged, and values "
        "at which its functions are defined."
    )


def recombine(matrix: Array, weights: Any) -> Array:
    """Return ``matrix @ weights``, with whole numbers, such as indicators, exactly whole."""
    sizes = np.maximum(matrix.max(axis=0, initial=0), -matrix.min(axis=0, initial=0))
    changed = np.flatnonzero(abs(weights).sum(axis=0) != 1)
    rounding = 4 * np.finfo(float).eps * (sizes @ abs(weights))[changed, None]
    result = np.empty((weights.shape[1], len(matrix)))
    transposed = weights.T.tocsr()
    for rows in row_blocks(*matrix.shape):
        block = transposed @ np.ascontiguousarray(matrix[rows].T, dtype=float)
        values = block[changed]
        whole = np.round(values) + 0.0
        block[changed] = np.where(abs(values - whole) <= rounding, whole, values)
        result[:, rows] = block
    return result.T
