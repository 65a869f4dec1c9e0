"""Converted results: statsmodels' own classes, asking the original fit for what is invariant.

A raw design may be singular in floating point where the scaled one is not, so nothing that is
the same in both is computed from the raw one. It comes from the *working* fit: the original,
with its response scaled to the new units but not shifted.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import RegressionResults

from statsscale._fits.conversion import Conversion
from statsscale._fits.copies import Deferring, cached, shallow_copy
from statsscale._fits.model import defer_rows, refusing
from statsscale._fits.rows import with_units
from statsscale._fits.snapshot import copy_model
from statsscale._fits.stored_values import convert_values
from statsscale._scale.moments import row_blocks
from statsscale._typing import Array, Results


def from_working(*names: str, shifted: bool = False) -> dict[str, property]:
    def getter(name: str) -> Callable[[Any], Any]:
        def get(self: "Converted") -> Any:
            value = getattr(self._working, name)
            return value + self._conversion.shift if shifted and value is not None else value

        return get

    return {name: cached(getter(name), name) for name in names}


class Converted(Deferring):
    """What all converted results share."""

    params: Array
    _source: Results
    _conversion: Conversion
    _params_at_first: Array
    _plain_class: type
    _overrides: Mapping[str, Any] = from_working("llf")

    @cached_property
    def _working(self) -> Results:
        source, conversion = self._source, self._conversion
        if conversion.factor == 1:
            return source
        units = np.ones(len(source.params))
        units[: len(conversion.main.source.names)] = conversion.factor
        working = shallow_copy(source, Deferring)
        working.model = copy_model(source.model, Deferring)
        defer_rows(working.model, source.model, conversion.factor, 0, {})
        convert_values(
            working,
            source,
            conversion.family,
            conversion.factor,
            lambda params: params * units,
            lambda cov: cov * units * units[:, None],
        )
        if isinstance(source, RegressionResults) and conversion.family.scale_power:
            working.scale = self.scale
        return working

    @property
    def _is_intact(self) -> bool:
        """Whether the parameters are still the converted ones; some tools set their own."""
        return np.array_equal(self.params, self._params_at_first, equal_nan=True)

    def _transform_predict_exog(self, exog: Any, transform: bool = True) -> Any:
        if exog is None or not (transform and self._conversion.recipe.by_column):
            return self._plain_class._transform_predict_exog(self, exog, transform)  # type: ignore[attr-defined]
        if not hasattr(self._source.model, "formula"):
            return self._plain_class._transform_predict_exog(self, exog, False)  # type: ignore[attr-defined]
        fitted, index = self._source._transform_predict_exog(self._as_fitted(exog, True))
        converted = self._conversion.main.converted_rows(fitted)
        return (refusing("predict")(self) if converted is None else converted), index

    def _as_fitted(self, exog: Any, transform: bool) -> Any:
        """Turn what the user passes to `predict` into what the original fit takes."""
        given = self._conversion.recipe.given
        if transform and hasattr(self._source.model, "formula"):
            if given and isinstance(exog, Mapping):
                exog = pd.DataFrame({name: np.atleast_1d(column) for name, column in exog.items()})
            elif given and isinstance(exog, pd.Series):
                exog = exog.to_frame() if exog.name in given else exog.to_frame().T.infer_objects()
            return with_units(exog, given, raw=False) if given else exog
        rows, index = self._plain_class._transform_predict_exog(self, exog, False)  # type: ignore[attr-defined]
        fitted = rows @ self._conversion.main.matrix
        return fitted if index is None else pd.DataFrame(fitted, index)


def _predicting(name: str, add: Callable[[Any, float], Any]) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **keywords: Any) -> Any:
        native = getattr(self._plain_class, name)
        if not (self._is_intact and (name == "predict" or self._is_own(None))):
            return native(self, *args, **keywords)
        self._working._use_t = getattr(self, "use_t", None)
        call = inspect.signature(native).bind(self._working, *args, **keywords)
        if (exog := call.arguments.get("exog")) is not None:
            call.arguments["exog"] = self._as_fitted(exog, call.arguments.get("transform", True))
        predicted = native(*call.args, **call.kwargs)
        which = {**call.arguments, **keywords}.get("which")
        is_location = self._conversion.shift != 0 and which in (None, "mean", "linear")
        return add(predicted, self._conversion.shift) if is_location else predicted

    method.__name__ = name
    return method


def _shift_prediction(prediction: Any, shift: float) -> Any:
    prediction.predicted = prediction.predicted + shift
    if (linear := getattr(prediction, "linpred", None)) is not None:
        is_nested = hasattr(linear, "predicted")
        prediction.linpred = _shift_prediction(linear, shift) if is_nested else linear + shift
    return prediction


def _asking_working(name: str) -> Callable[..., Any]:
    return lambda self, *args, **keywords: getattr(self._working, name)(*args, **keywords)


class SamePredictions:
    """For models whose predictions follow from the main design alone."""

    _overrides = {
        **from_working("fittedvalues", "mu", shifted=True),
        **from_working("resid", "wresid", "resid_response", "resid_pearson", "resid_dev"),
        **from_working("resid_generalized", "resid_misclassified"),
        "predict": _predicting("predict", np.add),
        "get_prediction": _predicting("get_prediction", _shift_prediction),
        "get_hat_matrix_diag": _asking_working("get_hat_matrix_diag"),
    }


class WithImpliedTerms:
    """Refuses whatever would refit the wider design, or invert its singular Hessian."""

    _overrides = {
        **from_working("fvalue", "f_pvalue"),
        **{
            name: refusing(f"{name}()")
            for name in (
                *("el_test", "conf_int_el", "score_test", "bootstrap", "profile_re"),
                *("plot_added_variable", "plot_partial_residuals", "plot_ceres_residuals"),
                *("sensitivity_params", "params_sensitivity", "get_diagnostic"),
            )
        },
        **{
            name: property(refusing(name))
            for name in ("im_ratio", "hessv", "covjac", "covjhj", "bsejac", "bsejhj")
        },
    }
    effects = property(refusing("anova_lm"))  # the first thing that it asks for


def error_variance(source: Results) -> float:
    """Return ``source.scale``, without the array of residuals that statsmodels would keep."""
    model = source.model
    is_cached = {"scale", "wresid"} & source._cache.keys()
    if not is_cached and type(source).scale is RegressionResults.scale and model.wexog is not None:
        ssr = np.float64(0)
        for rows in row_blocks(*model.wexog.shape):
            residuals = model.wendog[rows] - model.wexog[rows] @ source.params
            ssr += residuals @ residuals
        source._cache["scale"] = ssr / source.df_resid
    return source.scale


def _robust_cov(name: str) -> property:
    def get(self: Any) -> Array:
        cov = self._conversion.cov(getattr(self._source, name))
        self.het_scale = self._source.het_scale * self._conversion.factor**2
        return cov

    return cached(get, name)


def _uncentered_tss(self: Any) -> Any:
    if self._conversion.shift == 0 or self._conversion.has_fixed_constant:
        return self._working.uncentered_tss
    return self._plain_class.uncentered_tss.fget(self)


def _scale(self: Any) -> Any:
    conversion = self._conversion
    return (
        error_variance(self._source)
        * np.float64(conversion.factor) ** conversion.family.scale_power
    )


class LeastSquares:
    _overrides = {
        **from_working("nobs", "ssr", "centered_tss"),
        **{f"cov_HC{i}": _robust_cov(f"cov_HC{i}") for i in range(4)},
        "scale": cached(_scale, "scale"),
        "uncentered_tss": cached(_uncentered_tss, "uncentered_tss"),
        "compare_lm_test": _asking_working("compare_lm_test"),
    }
