"""RLM and QuantReg."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from statsscale._statsmodels.attributes.copies import Overrides, cached
from statsscale._statsmodels.attributes.rules import in_response_units, later, now, same
from statsscale._statsmodels.families.common_attributes import converted_scale
from statsscale._statsmodels.families.family import Family
from statsscale._statsmodels.families.influence import Equations, Influence
from statsscale._statsmodels.families.least_squares import (
    Linear,
    converted_inverse,
    converted_pinv,
)
from statsscale._typing import Array, Model, Results


class _ConvertedRLM(Overrides):
    @cached
    def bcov_scaled(self: Any) -> Array:
        return self._made["cov_params_default"]


def _robust_equations(results: Results) -> Equations:
    model, standard = results.model, results.sresid
    residuals = results.scale * model.M.psi(standard) / np.mean(model.M.psi_deriv(standard))
    return Equations.of(model.exog, model.exog, residuals)


class Robust(Linear):
    models = "RLM"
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

    def fit_keywords(self, model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"maxiter": 1000, **given}

    def refresh(self, model: Model) -> None:
        model._initialize()

    def second_attempts(self, model: Model, failed: Results | None) -> list[dict[str, Any]]:
        return []

    def newton_step(self, results: Results) -> Array | None:
        return _robust_equations(results).step() if results.scale else None


def _quantile_equations(results: Results) -> Equations:
    residuals = results.sparsity * (results.q - (results.resid < 0))
    return Equations.of(results.model.exog, results.model.exog, residuals)


class Quantile(Linear):
    models = "QuantReg"
    influence = Influence(_quantile_equations)
    scale_power = cov_power = 0
    results_rules = (
        Linear.results_rules
        | same("q iterations")
        | now("sparsity bandwidth", in_response_units(1))
    )

    def fit_keywords(self, model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"max_iter": 10_000, **given}


FAMILIES = [Robust(), Quantile()]
