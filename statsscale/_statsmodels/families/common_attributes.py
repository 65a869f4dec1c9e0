"""The rules for attributes that most families have. In a rule, `c` is the `Change`."""

from typing import Any

import numpy as np
import pandas as pd

from statsscale._algebra.formula_text import rewrite
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.rules import (
    design,
    dropped,
    in_response_units,
    later,
    now,
    record,
    same,
    unless_response_changes,
    withheld,
)
from statsscale._statsmodels.kept import BASES, KEPT_SPECS, UNDETERMINED
from statsscale._statsmodels.versions import SPEC_ATTRIBUTE
from statsscale._syntax.tokens import sides
from statsscale._transforms.columns import with_units
from statsscale._typing import Array, Model


def plus_gained(c: Change, count: int) -> int:
    return count + c.gained()


def converted_cov(c: Change, cov: Array) -> Array:
    return c.conversion.cov(cov)


def converted_scale(c: Change, scale: Any) -> Any:
    return c.times_factor(scale, c.family.scale_power)


def inner_model(c: Change, old: Model, matrix: Array, part: str = "main") -> Model:
    """Copy an unfitted model that another holds, with `matrix` as its design."""
    inner, each = c.family.copy_model(old), c.conversion.maps[part]
    inner.exog = matrix
    if each.changes:
        inner.data.xnames = each.target.names + inner.exog_names[len(each.source.names) :]
        inner.data.exog = inner.data.orig_exog = matrix
    return inner


def converted_formula(c: Change, old: Any) -> str:
    left, right = sides(old if isinstance(old, str) else f"{c.old_model.endog_names} ~")
    if c.conversion.response is not None:
        left = rewrite(left, c.conversion.response)
    main = c.conversion.main
    return f"{left}~{rewrite(right, main.steps[0].target, main.padded) if main.steps else right}"


def converted_spec(c: Change, old: Any) -> Any:
    return c.conversion.main.target.engine.spec(c.conversion.main.target)


def _normalized_cov(c: Change, old: Array) -> Array:
    half = -c.family.cov_power / 2
    return c.times_factor(c.times_factor(c.conversion.cov(old), half), half)


def _each_params(c: Change, steps: Any) -> list[Array]:
    shape = np.shape(c.old_results.params)
    return [c.conversion.params(step) for step in steps if np.shape(step) == shape]


def _constraints(c: Change, fitted: Any) -> Any:
    """Write the constraints of ``fit_constrained`` in the converted coefficients."""
    matrix, offset = c.conversion.matrix[:, :-1].T, c.conversion.matrix[:, -1]
    sizes = abs(matrix).max(axis=0, initial=1e-300)
    left = np.linalg.lstsq(matrix / sizes, fitted.coefs.T, rcond=1e-15)[0].T / sizes
    right = fitted.constants + (left @ offset).reshape(np.shape(fitted.constants))
    return type(fitted)(left, right, c.names)


def _like(original: Any, values: Array, names: Any) -> Any:
    if isinstance(original, pd.DataFrame):
        table = values.reshape(len(values), -1)
        return pd.DataFrame(table, original.index, np.atleast_1d(names).tolist(), copy=False)
    if isinstance(original, pd.Series) and values.size == len(values):
        return pd.Series(values.ravel(), original.index, name=np.atleast_1d(names)[0])
    return values


def _passed_endog(c: Change, old: Any) -> Any:
    if c.factor == 1 and not c.shift:
        return old
    return _like(old, c.response(np.asarray(old, dtype=float)), c.model.endog_names)


def _complete_rows(c: Change, old: Any) -> Any:
    """Convert the main design as it was passed, which may have more rows than were fitted."""
    main, fitted = c.conversion.main, c.old_model.exog
    rows, others = np.hsplit(np.asarray(old).reshape(len(old), -1), [len(main.source.names)])
    is_fitted = fitted is not None and len(fitted) == len(rows)
    converted: Any = c.matrix("main") if is_fitted else main.converted_rows(rows)
    return np.hstack([converted, others]) if others.size else converted


def _passed_exog(c: Change, old: Any) -> Any:
    if not c.conversion.main.changes:
        return old
    width = len(c.conversion.main.source.names)
    others = list(getattr(old, "columns", ()))[width:]
    table = _like(old, _complete_rows(c, old), c.column_names() + others)
    if isinstance(table, pd.DataFrame) and hasattr(old, "design_info"):
        table.design_info = converted_spec(c, old)
    return table


def _const_idx(c: Change, old: int) -> int | None:
    if old >= len(c.conversion.main.source.names):
        return old + c.gained()
    name, names = c.conversion.main.source.names[old], c.column_names()
    return names.index(name) if name in names else c.conversion.main.target.intercept_column


def _names(c: Change, old: dict[str, Any]) -> dict[str, Any]:
    data, response = c.old_model.data, c.conversion.response
    ynames = response.design.names[0] if response else data.ynames
    return {"xnames": list(c.family.exog_names(c)), "ynames": ynames, "row_labels": data.row_labels}


def _frame(c: Change, old: Any) -> Any:
    prescaled = c.conversion.recipe.prescaled
    return with_units(old, prescaled, raw=True) if prescaled else old


_HISTORY = record(
    same("iteration rho dep_params cov_adjust")
    | now("params", _each_params)
    | now("deviance scale mse weights sresid", unless_response_changes)
)
_COV_KWDS = record(
    same("description use_t adjust_df groups time maxlags use_correction df_correction")
    | same("weights_func scaling_factor crv_type")
    | now("scale", in_response_units(2))
)
_MLE_RETVALS = record(
    same("converged iterations warnflag fcalls gcalls hcalls nit message")
    | now("fopt", unless_response_changes)
)
_MLE_SETTINGS = record(
    same("optimizer maxiter maxfun full_output disp retall cov_type use_t wls_method")
    | same("tol gtol xtol ftol pgtol factr avextol epsilon norm ridge_factor min_method")
)

RESULTS = (
    same("_data_attr _data_in_cache _use_t cov_type k_constant nobs converged method regularized")
    | same("df_model df_resid df_resid_inference n_groups k_constr")
    | same("_optim_kwds_null _attach_nullmodel")
    | now("model", lambda c, old: c.model)
    | now("params", lambda c, old: c.conversion.params(old))
    | now("scale", converted_scale)
    | now("normalized_cov_params", _normalized_cov)
    | now("cov_params_default", converted_cov)
    | now("cov_kwds", _COV_KWDS)
    | now("history fit_history", _HISTORY)
    | now("mle_retvals", _MLE_RETVALS)
    | now("mle_settings", _MLE_SETTINGS)
    | later("constraints", _constraints)
    | withheld("results_constrained")
    | dropped("_cache res_null")
)

# Those of statsmodels' GenericLikelihoodModel.
GENERIC_RESULTS = (
    RESULTS
    | later("endog", lambda c, old: c.response(old))
    | design("exog", lambda c, old: c.matrix("main"))
    | later("bootstrap_results", lambda c, old: np.array(_each_params(c, old)))
)

MODEL = (
    same("_data_attr _init_keys k_constant missing missing_idx nobs df_model df_resid")
    | same("k_extra offset exposure")
    | now("data", lambda c, old: c.model.data)
    | later("endog", lambda c, old: c.response(old))
    | design("exog", lambda c, old: c.matrix("main"))
    | later("formula", converted_formula)
    | later(SPEC_ATTRIBUTE, converted_spec)
    | dropped("_cache")
)

DATA = (
    same("k_constant missing_row_idx")
    | now("_cache", _names)
    | now("const_idx", _const_idx)
    | later("endog", lambda c, old: c.response(old))
    | later("orig_endog", _passed_endog)
    | design("exog", _complete_rows)
    | design("orig_exog", _passed_exog)
    | later("frame", _frame)
    | later("formula", converted_formula)
    | later(SPEC_ATTRIBUTE, converted_spec)
    | dropped(f"_param_names {KEPT_SPECS} {BASES} {UNDETERMINED}")
)
