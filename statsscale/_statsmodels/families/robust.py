"""RLM and QuantReg."""

from typing import Any

import numpy as np

from statsscale._statsmodels.attributes.copies import Overrides, cached
from statsscale._statsmodels.attributes.rules import in_response_units, later, now, same
from statsscale._statsmodels.families.common_attributes import converted_scale
from statsscale._statsmodels.families.family import Family
from statsscale._statsmodels.families.fitting import (
    Fitting,
    Keywords,
    standing_in,
)
from statsscale._statsmodels.families.influence import Equations, Influence
from statsscale._statsmodels.families.least_squares import (
    Linear,
    converted_inverse,
    converted_pinv,
    forget_fit,
)
from statsscale._statsmodels.families.wording import Wording
from statsscale._typing import Array, Model, Results

_SMALL_LEVEL = 0.199  # a leverage above this is that of a level with five rows or fewer
_ON_THE_FIT = 1e-3  # of the typical residual: QuantReg's iterations leave less where it would be 0
_NO_SPREAD = 1e-8  # of the largest response: the least that counts as a residual's typical size
_SETTLED, _ROUNDING = 1e-9, 1e-14  # RLM stops at steps of these shares of that, and of the response


class _ConvertedRLM(Overrides):
    @cached
    def bcov_scaled(self: Any) -> Array:
        return self._made["cov_params_default"]


def _robust_equations(results: Results) -> Equations:
    model, standard = results.model, results.sresid
    slopes = 1.0 * model.M.psi_deriv(standard)
    # The few rows of a small level could all be outliers, and leave its coefficient no slope.
    leverage = np.einsum("ij,ji->i", model.exog, model.pinv_wexog)
    slopes[leverage > _SMALL_LEVEL] = slopes.mean()
    residuals = results.scale * model.M.psi(standard)
    return Equations.of(model.exog, model.exog * slopes[:, None], residuals)


def _spread(model: Model) -> float:
    """Return the typical size of a residual, in orthogonal columns. It is never 0."""
    y, x = model.endog, model.exog
    gaps = abs(y - x @ (y @ x) / len(y))
    return float(max(np.median(gaps), _NO_SPREAD * abs(y).max()) or 1)


def _run_robust(model: Model, keywords: Keywords) -> Results:
    """Fit by statsmodels' iterations, with a stopping rule that is free of units.

    By default statsmodels stops on a deviance that depends on the response's units.
    """
    usual: Keywords = {"maxiter": 1000}
    if not keywords.keys() & {"conv", "tol"}:
        usual |= {
            "conv": "coefs",
            "tol": _SETTLED * _spread(model) + _ROUNDING * abs(model.endog).max(),
        }
    fitted = model.fit(**usual | keywords)
    fitted._results.converged = fitted.fit_history["iteration"] < (usual | keywords)["maxiter"]
    return fitted


class Robust(Linear):
    models = "RLM"
    fitting = Fitting(results=None, run=_run_robust, refresh=lambda model: model._initialize())
    influence = Influence(_robust_equations)
    scale_power = 1
    results_rules = Family.results_rules | same("cov fit_options weights")
    model_rules = (
        Family.model_rules
        | same("M cov scale_est weights")
        | now("scale", converted_scale)
        | later("pinv_wexog", converted_pinv)
        | later("normalized_cov_params", converted_inverse)
    )
    from_working = "resid sresid"
    mixins = (_ConvertedRLM,)
    working_mixins = ()

    def rank(self, model: Model) -> int | None:
        return int(model.df_model) + 1

    def model_covariance(self, results: Results) -> Array | None:
        return self.covariance(results)


def _quantile_equations(results: Results) -> Equations:
    """Return the estimating equations of a quantile regression.

    The fit passes through a few rows, whose residuals have only the sign of rounding error.
    """
    misses = results.resid
    residuals = results.sparsity * np.where(misses < 0, results.q - 1, results.q)
    residuals[abs(misses) < _ON_THE_FIT * abs(misses).mean()] = 0
    return Equations.of(results.model.exog, results.model.exog, residuals)


def _run_quantile(model: Model, keywords: Keywords) -> Results:
    """Fit by statsmodels' iterations, in a way that is free of the response's units.

    statsmodels takes a residual or a step of 1e-6 for 0, so fit a response of a fixed size.
    """
    unit, keywords = _spread(model), {"max_iter": 10_000} | keywords
    if "p_tol" in keywords:
        keywords["p_tol"] /= unit
    with standing_in(model, endog=model.endog / unit):
        fitted = model.fit(**keywords)
    results, history = fitted._results, fitted.history
    for name in ("params", "sparsity", "bandwidth"):
        setattr(results, name, getattr(results, name) * unit)
    results.normalized_cov_params = results.normalized_cov_params * unit**2
    history["params"] = [each * unit for each in history["params"]]
    history["mse"] = [each * unit**2 for each in history["mse"]]
    results.converged = results.iterations < keywords["max_iter"]
    return fitted


class Quantile(Linear):
    models = "QuantReg"
    wording = Wording(
        mean=lambda fit: "median of {}" if fit.q == 0.5 else f"{fit.q:g} quantile of {{}}"
    )
    fitting = Fitting(results=None, run=_run_quantile, refresh=forget_fit)
    influence = Influence(_quantile_equations)
    scale_power = cov_power = 0
    results_rules = (
        Linear.results_rules
        | same("q iterations")
        | now("sparsity bandwidth", in_response_units(1))
    )


FAMILIES = [Robust(), Quantile()]
