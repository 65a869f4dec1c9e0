"""RLM and QuantReg."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from statsscale._statsmodels.attributes.copies import Overrides, cached
from statsscale._statsmodels.attributes.rules import in_response_units, later, now, same
from statsscale._statsmodels.families.common_attributes import converted_scale
from statsscale._statsmodels.families.family import Equations, Family
from statsscale._statsmodels.families.least_squares import (
    LeastSquares,
    converted_inverse,
    converted_pinv,
)
from statsscale._typing import Array, Model, Results


class _NotLeastSquares(LeastSquares):
    """Linear in the response like least squares, but with no closed form to lean on."""

    def error_covariance(self, model: Model) -> Any:
        return None

    def with_same_errors(self, model: Model) -> Callable[[Model], Model] | None:
        return None


class _ConvertedRLM(Overrides):
    @cached
    def bcov_scaled(self: Any) -> Array:
        return self._made["cov_params_default"]


class Robust(_NotLeastSquares):
    models = "RLM"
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

    def equations(self, results: Results) -> Equations:
        model, standard = results.model, results.sresid
        residuals = results.scale * model.M.psi(standard) / np.mean(model.M.psi_deriv(standard))
        return Equations.of(model.exog, model.exog, residuals)

    def fit_keywords(self, model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"maxiter": 1000, **given}

    def refresh(self, model: Model) -> None:
        model._initialize()

    def second_attempts(self, model: Model, failed: Results | None) -> list[dict[str, Any]]:
        return []

    def newton_step(self, results: Results) -> Array | None:
        return self.equations(results).step() if results.scale else None


class Quantile(_NotLeastSquares):
    models = "QuantReg"
    scale_power = cov_power = 0
    results_rules = (
        LeastSquares.results_rules
        | same("q iterations")
        | now("sparsity bandwidth", in_response_units(1))
    )

    def equations(self, results: Results) -> Equations:
        residuals = results.sparsity * (results.q - (results.resid < 0))
        return Equations.of(results.model.exog, results.model.exog, residuals)

    def fit_keywords(self, model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"max_iter": 10_000, **given}


FAMILIES = [Robust(), Quantile()]
