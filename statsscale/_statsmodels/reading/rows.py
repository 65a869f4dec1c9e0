"""The rows of a fit: its matrices, its frame, and the same in other units."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from statsscale._algebra.design import Constants, Design
from statsscale._conversion.parameter_map import Conversion
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.families import nearest_family
from statsscale._statsmodels.kept import bases_of
from statsscale._transforms.columns import as_pandas, with_units
from statsscale._typing import Array, Indices, Model

# How far two evaluations of one column may differ by rounding.
_OF_RANGE, _OF_RANGE_IN_FLOAT32 = 1e-9, 1e-6
_OF_VALUE = 1e-14  # for a column that lies far from 0


def fitted_matrix(model: Model, part: str) -> Array | None:
    """Return the columns of one part's design for the fitted rows, or None if they were removed."""
    if part in (bases := bases_of(model)):
        values = bases[part].design
    else:
        values = getattr(model, nearest_family(model).matrices.get(part, "endog"))
    if values is None and part in ("main", "response") and nearest_family(model).keeps_rows:
        values = model.data.orig_exog if part == "main" else model.data.orig_endog
    return None if values is None else np.asarray(values).reshape(len(values), -1)


def converted_matrix(model: Model, conversion: Conversion, part: str) -> Array:
    """Build a part's target design for the fitted rows."""
    each, fitted = conversion.maps[part], fitted_matrix(model, part)
    wanted = each.implied or each.target.names[-3:]
    if fitted is None:
        raise _cannot_build(wanted, "remove_data() took the fitted rows")
    if (recombined := each.converted_rows(fitted)) is not None:
        return recombined
    frame, kept = verified_frame(
        model, part, each.source, each.steps[0].target.units.prescaled, wanted
    )
    built = evaluate(each.steps[0].target.design, frame)[kept]
    for step in each.steps[1:]:
        built = evaluate(step.target.design, pd.DataFrame(built, columns=step.source.names))
    return built[:, 1:] if each.padded else built


def numbered_frame(model: Model) -> pd.DataFrame:
    frame = as_pandas(model.data.frame).copy(deep=False)
    frame.index = pd.RangeIndex(len(frame))
    return frame


def kept_rows(model: Model, is_complete: Array | None = None) -> Indices:
    """Return the positions in the frame of the rows that were fitted.

    Some models do not record which rows they dropped. Their labels tell, or else `is_complete`.
    """
    frame = as_pandas(model.data.frame)
    rows = np.arange(len(frame))
    if len(dropped := getattr(model.data, "missing_row_idx", [])):
        rows = rows[~np.isin(rows, dropped)]
    if len(rows) != len(model.data.orig_endog):
        if is_complete is None or frame.index.is_unique:
            rows = frame.index.get_indexer_for(model.data.row_labels)
        else:
            rows = np.flatnonzero(is_complete)
    return (
        rows[nearest_family(model).is_fitted(model)]
        if len(rows) == len(model.data.orig_endog)
        else rows
    )


def agree(built: Array, fitted: Array) -> bool:
    """Tell whether two sets of columns are the same, to within rounding."""
    if np.array_equal(built, fitted):
        return True
    tolerance = _OF_RANGE_IN_FLOAT32 if fitted.dtype == np.float32 else _OF_RANGE
    with np.errstate(all="ignore"):
        spread = np.ptp(fitted.astype(float), axis=0)
        allowed = tolerance * spread + _OF_VALUE * abs(fitted)
        return built.shape == fitted.shape and bool((abs(built - fitted) <= allowed).all())


def verified_frame(
    model: Model,
    part: str,
    fitted: Design,
    prescaled: Mapping[str, Constants],
    wanted: Iterable[str],
) -> tuple[pd.DataFrame, Indices]:
    """Return the frame in raw units and the fitted rows in it, if it still gives `fitted`.

    `wanted` names what the frame is needed for.
    """
    matrix = fitted_matrix(model, part)
    if matrix is None:
        raise _cannot_build(wanted, "remove_data() took the fitted rows")
    if not fitted.engine.has_formulas:
        frame = pd.DataFrame(matrix, columns=fitted.names, copy=False)
        return with_units(frame, prescaled, raw=True), np.arange(len(frame))
    if getattr(model.data, "frame", None) is None:
        raise _cannot_build(wanted, "the model has no frame")
    frame = numbered_frame(model)
    built = evaluate(fitted, frame)
    has_response = frame[[name for name in _response_variables(model) if name in frame]].notna()
    kept = kept_rows(model, np.isfinite(built).all(axis=1) & has_response.to_numpy().all(axis=1))
    if len(kept) != len(matrix) or not agree(built[kept], matrix):
        raise _cannot_build(wanted, "the frame has been edited since the fit")
    return with_units(frame, prescaled, raw=True), kept


def _response_variables(model: Model) -> list[str]:
    labels = getattr(model.data.orig_endog, "columns", ())
    return [word for label in labels for word in (label, *re.findall(r"\w+", str(label)))]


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
