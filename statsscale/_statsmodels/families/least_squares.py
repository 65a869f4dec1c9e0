"""OLS, WLS, GLS and GLSAR, and GLS with this package's error structures."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from statsmodels.genmod.families import links
from statsmodels.regression.linear_model import GLS, RegressionResults

from statsscale._blocks import row_blocks
from statsscale._errors import WithheldError
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.copies import (
    Cached,
    Overrides,
    as_subclass,
    cached,
    plain_class,
)
from statsscale._statsmodels.attributes.rules import design, dropped, later, now, same
from statsscale._statsmodels.families.family import Family
from statsscale._statsmodels.families.fitting import Fitting
from statsscale._statsmodels.families.influence import (
    Equations,
    Influence,
    fixed_scale,
    usual_obstacle,
)
from statsscale._transforms.moments import Weights
from statsscale._typing import Array, Model, Results

_HALF_THE_DIGITS = 1e-8  # a singular value below this share of the largest has lost as many


def error_variance(results: Results) -> float:
    """Return ``results.scale``, without the array of residuals that statsmodels would keep."""
    model = results.model
    is_cached = {"scale", "wresid"} & results._cache.keys()
    if not is_cached and type(results).scale is RegressionResults.scale and model.wexog is not None:
        ssr = np.float64(0)
        for rows in row_blocks(len(model.wexog), 8):
            misses = model.wexog[rows] @ results.params
            misses -= model.wendog[rows]
            ssr += np.einsum("i,i", misses, misses)
        results._cache["scale"] = ssr / results.df_resid
    return results.scale


def _robust_cov(results: Any, name: str) -> Array:
    change = results._change
    cov = change.conversion.cov(getattr(change.old_results, name))
    if (variances := getattr(change.old_results, "het_scale", None)) is not None:
        results.het_scale = change.times_factor(variances, change.family.scale_power)
    return cov


class _ConvertedRegression(Overrides):
    cov_HC0 = Cached(_robust_cov)
    cov_HC1 = Cached(_robust_cov)
    cov_HC2 = Cached(_robust_cov)
    cov_HC3 = Cached(_robust_cov)

    @cached
    def scale(self: Any) -> Any:
        change = self._change
        return change.times_factor(error_variance(change.old_results), change.family.scale_power)

    @cached
    def uncentered_tss(self: Any) -> Any:
        # With no constant to fit, R² stays that of the response as it was centred.
        conversion = self._change.conversion
        if conversion.shift == 0 or conversion.has_fixed_constant:
            return self._working.uncentered_tss
        return plain_class(self).uncentered_tss.fget(self)

    def compare_lm_test(self: Any, *args: Any, **keywords: Any) -> Any:
        return self._working.compare_lm_test(*args, **keywords)

    def get_robustcov_results(self: Any, *args: Any, **keywords: Any) -> Results:
        change = self._change
        if (*args, keywords.get("cov_type"))[0] in ("fixed scale", "fixed_scale"):
            keywords["scale"] = change.times_factor(
                keywords.get("scale", 1.0), -change.family.scale_power
            )
        in_place = keywords.pop("use_self", False)
        results = self._redone(lambda source: source.get_robustcov_results(*args, **keywords))
        if in_place:
            self.__dict__ = results.__dict__
        return self if in_place else results


class _WorkingRegression(Overrides):
    scale = _ConvertedRegression.scale


def converted_pinv(c: Change, old: Array) -> Array:
    return c.times_factor(c.conversion.main.apply(old)[0], 1 - c.family.cov_power / 2)


def converted_inverse(c: Change, old: Array) -> Array:
    return converted_pinv(c, converted_pinv(c, old).T)


def _whitened(c: Change, old: Any = None) -> Array:
    if c.old_model.wexog is None:
        raise WithheldError(
            "This needs the weights, which remove_data() took. Convert the fit before that."
        )
    return c.model.whiten(c.matrix("main"))


def _singular_values(c: Change, old: Array) -> Array:
    """Return the singular values of the converted, whitened design.

    The smallest may be lost in rounding, but its inverse is the largest of the inverse.
    """
    values = np.linalg.svd(_whitened(c), compute_uv=False)
    if c.model.rank == len(values) and values[-1] < _HALF_THE_DIGITS * values[0]:
        values[-1] = np.linalg.norm(c.model.normalized_cov_params, 2) ** -0.5
        values = np.maximum(values, values[-1])
    return values


def _equations(results: Results) -> Equations:
    model = results.model

    def at(rows: Any) -> tuple[Array, Array, Array]:
        x = model.wexog[rows]
        return x, x, model.wendog[rows] - x @ results.params

    return Equations(model.normalized_cov_params, at)


def forget_fit(model: Model) -> None:
    for name in ("pinv_wexog", "normalized_cov_params", "exog_Q", "exog_R", "effects"):
        if vars(model).get(name) is not None:  # from an earlier fit, which 0.14 would reuse
            delattr(model, name)
    model.rank = model._df_model = model._df_resid = None


def _inflation(results: Results) -> float:
    given = fixed_scale(results)
    return 1 if given is None else given / results.mse_resid


class Linear(Family):
    """What least squares shares with the robust and quantile regressions."""

    main_link = links.Identity()
    results_rules = (
        Family.results_rules
        | same("_nobs_int")
        | later("_wexog_singular_values", lambda c, old: c.model.wexog_singular_values)
        | later("het_scale", lambda c, old: c.times_factor(old, c.family.scale_power))
        | dropped("_summary_cache diagn")
    )
    model_rules = (
        Family.model_rules
        | same("_df_model _df_resid rank weights")
        | later("wendog", lambda c, old: c.model.whiten(c.model.endog))
        | later("pinv_wexog", converted_pinv)
        | later("normalized_cov_params", converted_inverse)
        | later("wexog_singular_values", _singular_values)
        | design("wexog", _whitened)
        | design("exog_Q", lambda c, old: np.linalg.qr(_whitened(c))[0])
        | design("exog_R", lambda c, old: np.linalg.qr(_whitened(c), mode="r"))
        | design("effects", lambda c, old: np.linalg.qr(_whitened(c))[0].T @ c.model.wendog)
        | dropped("_wendog_xprod _wexog_xprod _wexog_x_wendog")
    )
    from_working = "llf nobs ssr centered_tss resid wresid resid_pearson"
    reads_design = "eigenvals condition_number"
    mixins: tuple[type, ...] = (_ConvertedRegression,)
    working_mixins: tuple[type, ...] = (_WorkingRegression,)

    def weights(self, model: Model) -> Weights | None:
        return Weights.of(model.weights) if type(model).__name__ == "WLS" else None

    def rank(self, model: Model) -> int | None:
        return model.rank

    def is_linear(self, model: Model) -> bool:
        return True

    def covariance(self, results: Results) -> Array | None:
        if isinstance(results, RegressionResults):
            error_variance(results)
        return super().covariance(results)

    def model_covariance(self, results: Results) -> Array | None:
        if "scale" not in results._cache and results.model.endog is None:
            return None
        return super().model_covariance(results)


class LeastSquares(Linear):
    models = "OLS WLS"
    fitting = Fitting(
        results=None, run=lambda model, keywords: model.fit(**keywords), refresh=forget_fit
    )
    influence = Influence(_equations, inflation=_inflation)

    def error_covariance(self, model: Model) -> Any:
        """Return the errors' covariance up to a factor: a matrix, a diagonal, or None."""
        with np.errstate(divide="ignore"):
            return 1 / model.weights

    def with_same_errors(self, model: Model) -> Callable[[Model], Model]:
        """Return a function that gives a new OLS model the error structure of `model`."""
        return partial(_with_errors_of, model, plain_class(model))


def _with_errors_of(model: Model, kind: type, ols: Model) -> Model:
    new = as_subclass(ols, kind)
    for name in "weights sigma cholsigmainv rho order rho_is_estimated rho_unit".split():
        if hasattr(model, name):
            setattr(new, name, getattr(model, name))
    new._init_keys = [name for name in model._init_keys if name in ("weights", "sigma")]
    new.initialize()
    return new


def _correlation_obstacle(results: Results) -> str | None:
    sigma = results.model.sigma
    if np.ndim(sigma) == 2 and np.count_nonzero(sigma) > len(sigma):
        return "its errors are correlated"
    return usual_obstacle(results)


class Generalized(LeastSquares):
    models = "GLS"
    influence = replace(LeastSquares.influence, obstacle=_correlation_obstacle)
    model_rules = LeastSquares.model_rules | same("sigma cholsigmainv")

    def error_covariance(self, model: Model) -> Any:
        return np.ones(len(model.endog)) if model.sigma is None else model.sigma


class AR1(Generalized):
    models = "AR1GLS"
    influence = Influence(obstacle=lambda results: "its rows are serially dependent")
    model_rules = Generalized.model_rules | same("rho rho_is_estimated rho_unit")


class Autoregressive(AR1):
    models = "GLSAR"
    results_rules = Generalized.results_rules | same("iter")
    model_rules = Generalized.model_rules | same("rho order")

    def error_covariance(self, model: Model) -> Any:
        return None


def _replicate_equations(results: Results) -> Equations:
    """Return the normal equations of a fit whose weights come from replicates.

    Leaving out a row changes its group's weight too, which the model works out.
    """
    (directions, sizes), group = results.model.changes(results), results.model.replicate_groups
    return Equations(
        np.eye(len(results.params)), lambda rows: (directions[group[rows]], None, -sizes[rows])
    )


class Replicates(Generalized):
    """The variances are estimated in the response's units, so `scale` has none."""

    models = "ReplicatesGLS"
    influence = Influence(_replicate_equations)
    scale_power = cov_power = 0
    model_rules = (
        Generalized.model_rules
        | same("replicate_groups replicate_table")
        | now("replicate_variances", lambda c, old: old * [c.factor**2, 1])
        | later("sigma", lambda c, old: c.times_factor(old, 2))
        | later("cholsigmainv", lambda c, old: c.times_factor(old, -1))
    )

    def finish_prediction(
        self, results: Results, prediction: Any, arguments: Mapping[str, Any]
    ) -> Any:
        """The working fit may have been given bare rows, which do not say their groups."""
        if np.isfinite(prediction.var_resid).all():
            return prediction
        return results.model.with_group_variances(prediction, arguments.get("exog"))

    def with_same_errors(self, model: Model) -> Callable[[Model], Model]:
        return partial(_with_errors_of, model, GLS)


FAMILIES = [LeastSquares(), Generalized(), AR1(), Autoregressive(), Replicates()]
