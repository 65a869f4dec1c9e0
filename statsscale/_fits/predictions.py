"""Predictions and residuals of converted results, taken from the working fit."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from statsscale._fits.copies import Cached, Overrides, from_working, plain_class
from statsscale._fits.implied import refusal
from statsscale._fits.rows import with_units


def _shifted(results: Any, name: str) -> Any:
    value = getattr(results._working, name)
    return None if value is None else value + results._conversion.shift


class SamePredictions(Overrides):
    """For models whose predictions follow from the main design alone."""

    fittedvalues = Cached(_shifted)
    mu = Cached(_shifted)
    resid = from_working()
    resid_dev = from_working()
    resid_generalized = from_working()
    resid_misclassified = from_working()
    resid_pearson = from_working()
    resid_response = from_working()
    wresid = from_working()

    def predict(self: Any, *args: Any, **keywords: Any) -> Any:
        native = plain_class(self).predict
        if not self._still_has("params"):
            return native(self, *args, **keywords)
        predicted, shift = _ask_working(self, native, args, keywords)
        return predicted + shift if shift else predicted

    def get_prediction(self: Any, *args: Any, **keywords: Any) -> Any:
        native = plain_class(self).get_prediction
        if not self._is_as_converted():
            return native(self, *args, **keywords)
        self._working.use_t = self.use_t
        return _shift_prediction(*_ask_working(self, native, args, keywords))

    def get_hat_matrix_diag(self: Any, *args: Any, **keywords: Any) -> Any:
        return self._working.get_hat_matrix_diag(*args, **keywords)


class ScaledColumns(Overrides):
    """For ``method="columns"`` on a formula fit, whose columns no formula makes."""

    def _transform_predict_exog(self: Any, exog: Any, transform: bool = True) -> Any:
        if exog is None or not transform:
            return plain_class(self)._transform_predict_exog(self, exog, False)
        fitted, index = self._source._transform_predict_exog(_as_fitted(self, exog, True))
        converted = self._conversion.main.converted_rows(fitted)
        if converted is None:
            raise refusal("predict()", self._conversion)
        return converted, index


def _ask_working(results: Any, method: Any, args: tuple, keywords: dict) -> tuple[Any, float]:
    """Call a predicting `method` on the working fit; also return what is left to add."""
    call = inspect.signature(method).bind(results._working, *args, **keywords)
    if (exog := call.arguments.get("exog")) is not None:
        call.arguments["exog"] = _as_fitted(results, exog, call.arguments.get("transform", True))
    is_location = {**call.arguments, **keywords}.get("which") in (None, "mean", "linear")
    return method(*call.args, **call.kwargs), results._conversion.shift * is_location


def _as_fitted(results: Any, exog: Any, transform: bool) -> Any:
    """Turn what the user passes to `predict` into what the original fit takes."""
    if not (transform and hasattr(results._source.model, "formula")):
        rows, index = plain_class(results)._transform_predict_exog(results, exog, False)
        fitted = rows @ results._conversion.main.matrix
        return fitted if index is None else pd.DataFrame(fitted, index)
    if not (given := results._conversion.recipe.given):
        return exog
    if isinstance(exog, Mapping):
        exog = pd.DataFrame({name: np.atleast_1d(column) for name, column in exog.items()})
    elif isinstance(exog, pd.Series):
        exog = exog.to_frame() if exog.name in given else exog.to_frame().T.infer_objects()
    return with_units(exog, given, raw=False)


def _shift_prediction(prediction: Any, shift: float) -> Any:
    if shift:
        prediction.predicted = prediction.predicted + shift
        if hasattr(linear := getattr(prediction, "linpred", None), "predicted"):
            _shift_prediction(linear, shift)
        elif linear is not None:
            prediction.linpred = linear + shift
    return prediction
