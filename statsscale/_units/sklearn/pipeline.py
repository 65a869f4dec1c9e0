"""A fitted pipeline without its scalers."""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from statsscale._errors import StatsScaleError
from statsscale._units.sklearn.columns import (
    SCALERS,
    basis_of,
    holds_scaler,
    is_identity,
    output_names,
    refuse,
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
    "classes_ n_features_in_ feature_names_in_ n_iter_ t_ solver_ rank_ scale_ outliers_ active_ "
    "best_score_ l1_ratio_"
).split()


def unscale_pipeline(pipeline: Any) -> Any:
    if not isinstance(pipeline, Pipeline) or len(pipeline.steps) < 2:
        raise StatsScaleError(
            "unscale takes a Pipeline of a scaler, any other steps, and a linear model."
        )
    name, fitted = pipeline.steps[-1]
    kind = type(fitted)
    if kind.__name__ not in ESTIMATORS or not kind.__module__.startswith("sklearn."):
        fix = f"End the pipeline in one of {', '.join(ESTIMATORS)}"
        refuse(name, fitted, "it is not one of the linear models that unscale knows", fix)
    if not hasattr(fitted, "coef_"):
        refuse(name, fitted, "it has not been fitted", "Fit the pipeline first")
    columns = trace(pipeline[:-1], "pipeline")
    basis = basis_of(columns, output_names(pipeline[:-1], len(columns)))

    raw = _without_scalers(deepcopy(pipeline))[0]
    estimator = raw.steps[-1][1]
    learnt = {name for name in vars(estimator) if name.endswith("_") and name[0] != "_"}
    for attribute in learnt.difference(_UNIT_FREE):
        delattr(estimator, attribute)
    coef = fitted.coef_.toarray() if scipy.sparse.issparse(fitted.coef_) else fitted.coef_
    converted = (basis @ coef.T).T
    estimator.coef_ = converted[..., 1:]
    estimator.intercept_ = fitted.intercept_ + converted[..., 0]
    if np.any(converted[..., 0]):
        estimator.set_params(fit_intercept=True)
    return raw


def _without_scalers(step: Any, names: Any = None) -> tuple[Any, Any]:
    """Take the scalers out of a copied `step`.

    A scaler turned a frame into an array, so the next step must now expect that frame. `names` are
    its columns; those of the frame that this step hands on are returned along with the step.
    """
    if isinstance(step, SCALERS):
        return "passthrough", getattr(step, "feature_names_in_", names)
    if is_identity(step) or step == "drop":
        return step, names
    if isinstance(step, Pipeline):
        for i, (name, inner) in enumerate(step.steps):
            inner, names = _without_scalers(inner, names)
            step.steps[i] = name, inner
        return step, names
    if names is not None:
        step.feature_names_in_ = names
    if type(step) is ColumnTransformer and holds_scaler(step):
        step.transformers = [
            (n, _without_scalers(each)[0], at) for n, each, at in step.transformers
        ]
        step.transformers_ = [(n, _fitted_branch(each), at) for n, each, at in step.transformers_]
        step.remainder, step.transformer_weights = _without_scalers(step.remainder)[0], None
    return step, None


def _fitted_branch(step: Any) -> Any:
    """A fitted ColumnTransformer holds a passthrough as a transformer that does nothing."""
    if not isinstance(step, SCALERS):
        return _without_scalers(step)[0]
    if not hasattr(step, "n_features_in_"):  # it was given no columns
        return "passthrough"
    example = (
        pd.DataFrame(columns=step.feature_names_in_)
        if hasattr(step, "feature_names_in_")
        else np.zeros((1, step.n_features_in_))
    )
    return FunctionTransformer(
        accept_sparse=True, check_inverse=False, feature_names_out="one-to-one"
    ).fit(example)
