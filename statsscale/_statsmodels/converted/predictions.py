"""Predictions of converted results, taken from the working fit."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from statsscale._errors import StatsScaleError
from statsscale._statsmodels.attributes.copies import Cached, Overrides, plain_class
from statsscale._statsmodels.attributes.rules import would_free
from statsscale._statsmodels.converted.implied import with_designs
from statsscale._statsmodels.converted.undetermined import (
    asked_in_own_units,
    with_errors_where_determined,
)
from statsscale._transforms.columns import with_units
from statsscale._typing import Array


def _shifted(results: Any, name: str) -> Any:
    value = getattr(results._working, name)
    return None if value is None else value + results._change.shift


class FittedValues(Overrides):
    fittedvalues = Cached(_shifted)
    mu = Cached(_shifted)


class Predictions(Overrides):
    def predict(self: Any, *args: Any, **keywords: Any) -> Any:
        native = plain_class(self).predict
        arguments = _by_keyword(self, native, args, keywords)
        if self._change.family.moves_with_constant(arguments):
            return asked_in_own_units(self, lambda twin: native(twin, *args, **keywords))
        if not self._still_has("params"):
            return native(with_designs(self), *args, **keywords)
        predicted, shift = _ask_working(self, native, arguments)
        return predicted + shift if shift else predicted

    def get_prediction(self: Any, *args: Any, **keywords: Any) -> Any:
        native = plain_class(self).get_prediction
        arguments = _by_keyword(self, native, args, keywords)
        if not self._is_unchanged() or self._change.family.moves_with_constant(arguments):
            return asked_in_own_units(self, lambda twin: native(twin, *args, **keywords))
        flat = self._change.conversion.undetermined

        def with_errors(working: Any, **named: Any) -> Any:
            if flat is None:
                return native(working, **named)
            ask, same = partial(native, **named), np.eye(len(flat))
            return with_errors_where_determined(ask, working, working.cov_params(), flat, same)

        prediction, shift = _ask_working(self, with_errors, arguments, drop_missing=True)
        if arguments.get("average") and arguments.get("agg_weights") is not None:
            shift *= np.mean(arguments["agg_weights"])  # statsmodels does not normalise them
        return self._change.family.finish_prediction(self, _shift(prediction, shift), arguments)

    def get_hat_matrix_diag(self: Any, *args: Any, **keywords: Any) -> Any:
        return self._working.get_hat_matrix_diag(*args, **keywords)


class ScaledColumns(Overrides):
    """For ``method="columns"`` on a formula fit, whose columns no formula makes."""

    def _transform_predict_exog(self: Any, exog: Any, transform: bool = True) -> Any:
        if exog is None or not transform:
            return plain_class(self)._transform_predict_exog(self, exog, False)
        change = self._change
        rows, index = change.old_results._transform_predict_exog(_frame_as_fitted(self, exog))
        if (converted := change.conversion.main.converted_rows(rows)) is None:
            raise StatsScaleError(would_free("This prediction", change.conversion.implied))
        return converted, index


def _by_keyword(results: Any, method: Any, args: tuple, keywords: dict) -> dict[str, Any]:
    """Name all the arguments of a call, those that it passes on to the model too."""
    signature = inspect.signature(method)
    named: dict[str, Any] = {}
    for name, value in list(signature.bind(results, *args, **keywords).arguments.items())[1:]:
        kind = signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_POSITIONAL:
            passed_on = list(inspect.signature(plain_class(results.model).predict).parameters)[3:]
            named |= zip(passed_on, value, strict=False)
        else:
            named |= value if kind is inspect.Parameter.VAR_KEYWORD else {name: value}
    return named


def _ask_working(
    results: Any, method: Any, arguments: Mapping[str, Any], drop_missing: bool = False
) -> tuple[Any, float]:
    """Call a predicting `method` on the working fit; also return what is left to add."""
    change, working, arguments = results._change, results._spare_working(), dict(arguments)
    maps, exog = change.conversion.maps, arguments.get("exog")
    for part, name in change.family.matrices.items():
        if part != "main" and part in maps and arguments.get(name) is not None:
            rows = np.asarray(arguments[name], dtype=float)
            arguments[name] = maps[part].fitted_rows(rows.reshape(-1, len(maps[part].target.names)))

    has_formula = hasattr(change.old_model, change.family.formula_attribute)
    is_frame = has_formula and arguments.get("transform", True)
    if exog is not None and is_frame and maps["main"].basis is None:
        arguments["exog"] = _frame_as_fitted(results, exog)
    elif exog is not None:
        if is_frame:
            frame = _frame_as_fitted(results, exog)
            rows, index = change.old_results._transform_predict_exog(frame)
            rows = maps["main"].in_basis(rows)
        else:
            rows, index = _fitted_rows(results, exog)
        if index is not None:
            rows = pd.DataFrame(rows, index)
            rows = rows.dropna() if is_frame and drop_missing else rows
        arguments["exog"] = rows
        # statsmodels would apply the formula to rows in places, even under transform=False.
        vars(working.model).pop("formula", None)
    is_location = arguments.get("which") in (None, "mean", "linear")
    return method(working, **arguments), change.shift if is_location else 0


def _frame_as_fitted(results: Any, frame: Any) -> Any:
    """Scale the columns of new data that were scaled before the fit."""
    if not (prescaled := results._change.conversion.recipe.prescaled):
        return frame
    if isinstance(frame, pd.Series):
        frame = frame.to_frame() if frame.name in prescaled else frame.to_frame().T.infer_objects()
    return with_units(frame, prescaled, raw=False)


def _fitted_rows(results: Any, exog: Any) -> tuple[Array, Any]:
    """Turn rows of the converted design into fitted ones; further columns pass through."""
    main = results._change.conversion.main
    width, rows = len(main.target.names), np.asarray(exog, dtype=float)
    index = exog.index if isinstance(exog, pd.Series | pd.DataFrame) else None
    if rows.ndim < 2:
        rows = rows.reshape(-1, 1) if width == 1 else rows.reshape(1, -1)
        index = index if index is None or width == 1 else [index.name]
    return np.hstack([main.fitted_rows(rows[:, :width]), rows[:, width:]]), index


def _shift(prediction: Any, shift: float) -> Any:
    if shift:
        prediction.predicted = prediction.predicted + shift
        if hasattr(linear := getattr(prediction, "linpred", None), "predicted"):
            _shift(linear, shift)
        elif linear is not None:
            prediction.linpred = linear + shift
    return prediction
