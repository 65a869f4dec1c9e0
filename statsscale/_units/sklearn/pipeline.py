"""A fitted pipeline, or a regressor of a scaled target, without its scalers."""

from copy import deepcopy
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from statsscale._errors import StatsScaleError
from statsscale._typing import Array
from statsscale._units.sklearn.columns import (
    SCALERS,
    Column,
    basis_of,
    holds_scaler,
    is_identity,
    nothing_scaled,
    output_names,
    refuse,
    scaler_constants,
    trace,
)

# Each predicts from ``X @ coef_.T + intercept_`` alone.
ESTIMATORS = (
    "LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV Lars LassoLars "
    "MultiTaskLasso MultiTaskElasticNet HuberRegressor QuantileRegressor PoissonRegressor "
    "GammaRegressor TweedieRegressor SGDRegressor LinearSVR LogisticRegression "
    "LogisticRegressionCV RidgeClassifier RidgeClassifierCV SGDClassifier Perceptron LinearSVC"
).split()

# Fitted attributes that say nothing in the columns' units. Any other is dropped.
_UNIT_FREE = (
    "classes_ n_features_in_ feature_names_in_ n_iter_ t_ solver_ rank_ outliers_ active_ l1_ratio_"
).split()
_MOST_ROUNDING = 1e-5  # of a prediction's size, so that five digits are left


def unscale_estimator(fitted: Any) -> Any:
    """Convert a Pipeline or a TransformedTargetRegressor, which may hold one another."""
    if not isinstance(fitted, Pipeline | TransformedTargetRegressor):
        raise StatsScaleError(
            "unscale takes a Pipeline of a scaler, any other steps, and a linear model; or a "
            "TransformedTargetRegressor. From a search, pass best_estimator_."
        )
    raw = deepcopy(fitted)
    _convert(raw, "estimator", [], [])
    if not holds_scaler(fitted):
        raise nothing_scaled(fitted)
    return raw


def _convert(step: Any, name: str, ahead: list[Pipeline], targets: list[Any]) -> None:
    """Go down to the linear model, noting the transformers `ahead` of it and of its target."""
    if isinstance(step, Pipeline):
        _convert(step[-1], step.steps[-1][0], [*ahead, step[:-1]], targets)
        step.steps[:-1] = [(each, _without_scalers(inner)) for each, inner in step.steps[:-1]]
    elif isinstance(step, TransformedTargetRegressor):
        if not hasattr(step, "regressor_"):
            refuse(name, step, "it has not been fitted", "Fit it first")
        _convert(step.regressor_, "regressor", ahead, [*targets, step.transformer_])
        step.set_params(regressor=clone(step.regressor_), transformer=None)
        step.transformer_ = FunctionTransformer(validate=True, check_inverse=False)
        step.transformer_.fit(np.zeros((1, len(np.atleast_1d(_last(step).intercept_)))))
    else:
        _convert_linear(step, name, [pair for each in ahead for pair in each.steps], targets)


def _last(step: Any) -> Any:
    if isinstance(step, Pipeline):
        return _last(step[-1])
    return _last(step.regressor_) if isinstance(step, TransformedTargetRegressor) else step


def _convert_linear(
    model: Any, name: str, ahead: list[tuple[str, Any]], targets: list[Any]
) -> None:
    kind = type(model)
    if kind.__name__ not in ESTIMATORS or not kind.__module__.startswith("sklearn."):
        fix = f"End the pipeline in one of {', '.join(ESTIMATORS)}"
        refuse(name, model, "it is not one of the linear models that unscale knows", fix)
    if not hasattr(model, "coef_"):
        refuse(name, model, "it has not been fitted", "Fit the pipeline first")
    coef = model.coef_.toarray() if scipy.sparse.issparse(model.coef_) else model.coef_
    coef, intercept = coef.astype(float), model.intercept_ + np.zeros(coef.shape[:-1])
    fitted_intercept = intercept
    if any(holds_scaler(step) for _, step in ahead):
        transformers = Pipeline(ahead)
        columns = trace(transformers, "pipeline")
        names = output_names(transformers, len(columns))
        _require_digits(coef, columns, names)
        converted = (basis_of(columns, names) @ coef.T).T
        coef, intercept = converted[..., 1:], intercept + converted[..., 0]
    for transformer in reversed(targets):
        center, scale = _target_constants(transformer, model)
        coef, intercept = (coef.T * scale).T, intercept * scale + center

    kept = _UNIT_FREE if targets else [*_UNIT_FREE, "scale_", "best_score_"]
    for attribute in [n for n in vars(model) if n.endswith("_") and n[0] != "_" and n not in kept]:
        delattr(model, attribute)
    model.coef_, model.intercept_ = coef, intercept[()]
    if np.any(intercept != fitted_intercept):
        model.set_params(fit_intercept=True)


def _target_constants(transformer: Any, model: Any) -> tuple[Any, Any]:
    """Return the centre and the scale of each output, shaped as the model's intercept is."""
    if is_identity(transformer):
        return 0, 1
    if type(transformer) not in SCALERS:
        refuse(
            "transformer", transformer, "it is no change of units", "Use a scaler for the target"
        )
    if type(model).__name__ in ("PoissonRegressor", "GammaRegressor", "TweedieRegressor"):
        refuse("regressor", model, "it is not linear in its target", "Leave the target raw")
    constants = scaler_constants(transformer, "transformer")
    return constants.center.squeeze(), constants.scale.squeeze()


def _require_digits(coef: Array, columns: list[Column], names: list[str]) -> None:
    """Refuse raw coefficients whose terms cancel so far that their sum would be rounding error."""
    sizes = abs(np.atleast_2d(coef)).max(axis=0)
    terms = sizes * [column.gain for column in columns]
    if np.finfo(float).eps * terms.sum() > _MOST_ROUNDING * sizes.sum():
        raise StatsScaleError(
            f"Cannot convert the column {names[np.argmax(terms)]!r}: so far from zero, the raw "
            "powers cancel, and predictions from them would lose their digits. Lower the degree, "
            "or subtract a round number from the variable beforehand."
        )


def _without_scalers(step: Any) -> Any:
    """Take the scalers out of a copied `step`."""
    if isinstance(step, SCALERS):
        return _in_place_of(step)
    if isinstance(step, Pipeline):
        step.steps = [(name, _without_scalers(inner)) for name, inner in step.steps]
    elif type(step) is ColumnTransformer and holds_scaler(step):
        for name in ("transformers", "transformers_"):
            branches = getattr(step, name)
            setattr(step, name, [(n, _without_scalers(each), at) for n, each, at in branches])
        step.remainder, step.transformer_weights = _without_scalers(step.remainder), None
    return step


def _in_place_of(scaler: Any) -> Any:
    """Return a step that takes and gives what `scaler` did, but only turns it into float64.

    Raw powers need those digits, and scikit-learn would keep float32.
    """
    if not hasattr(scaler, "n_features_in_"):
        return "passthrough"
    example = np.zeros((1, scaler.n_features_in_))
    if hasattr(scaler, "feature_names_in_"):
        example = pd.DataFrame(example, columns=scaler.feature_names_in_)
    # A scaler that does nothing checks the columns, but unlike validate=True lets NaN through.
    checks = StandardScaler(with_mean=False, with_std=False).set_output(transform="default")
    to_floats = FunctionTransformer(methodcaller("astype", "float64"))
    step = FunctionTransformer(
        make_pipeline(checks, to_floats.set_output(transform="default")).fit(example).transform,
        check_inverse=False,
        feature_names_out="one-to-one",
    )
    if (library := type(scaler.transform(example)).__module__.partition(".")[0]) != "numpy":
        step.set_output(transform=library)
    return step.fit(example)
