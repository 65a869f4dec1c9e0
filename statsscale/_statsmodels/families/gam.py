"""GLMGam. Its linear terms convert; its spline block and their penalty stay as they are."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from statsscale._conversion.layout import Coefficients, Layout, Unitless
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.copies import Overrides, cached
from statsscale._statsmodels.attributes.rules import design, later, now, same, withheld
from statsscale._statsmodels.families.common_attributes import (
    converted_formula,
    converted_spec,
    plus_gained,
)
from statsscale._statsmodels.families.fitting import Fitting, Keywords
from statsscale._statsmodels.families.glm import GLM
from statsscale._statsmodels.families.influence import Influence
from statsscale._statsmodels.versions import SPEC_ATTRIBUTE
from statsscale._typing import Array, Model


def _penalty(c: Change, old: Any) -> Any:
    return type(old)(old.multivariate_smoother, old.alpha, None, len(c.column_names()))


class _ConvertedGam(Overrides):
    @cached
    def edf(self: Any) -> Array:
        """The effective degrees of freedom. Each unpenalised column counts 1, in any units."""
        fitted, main = self._working.edf, self._change.conversion.main
        width = len(main.source.names)
        linear = (
            np.diag(main.matrix @ np.linalg.pinv(main.matrix)) if main.implied else fitted[:width]
        )
        return np.concatenate([linear, fitted[width:]])


def _refusal(model: Model, keywords: Keywords) -> str:
    return "it is penalised. Use scale(...) in its formula, fit it, and pass the results to unscale"


class Additive(GLM):
    models = "GLMGam"
    keeps_rows = False
    fitting = Fitting(refusal=_refusal)
    influence = Influence(obstacle=lambda results: "the fit is penalised")
    wording = replace(
        GLM.wording, has_level=False, smoothed=lambda model: list(model.smoother.variable_names)
    )
    matrices: Mapping[str, str] = {"main": "exog_linear"}
    formula_attribute, spec_attribute = "formula_linear", f"{SPEC_ATTRIBUTE}_linear"
    model_rules = (
        GLM.model_rules
        | same("alpha data_weights k_smooths pen_weight smoother _null_drop_keys")
        | now("k_exog_linear", plus_gained)
        | later("penal", _penalty)
        | later(formula_attribute, converted_formula)
        | later(spec_attribute, converted_spec)
        | design("exog_linear", lambda c, old: c.matrix("main"))
        | design("exog", lambda c, old: np.hstack([c.matrix("main"), c.model.smoother.basis]))
        | withheld("data_linear")
    )
    from_working = f"{GLM.from_working} hat_matrix_trace gcv cv"
    reads_design = f"{GLM.reads_design} partial_values plot_partial"
    mixins = (_ConvertedGam,)

    def require_supported(self, model: Model) -> None:
        if not model.k_exog_linear:
            raise StatsScaleError(
                "This GLMGam has no linear terms, so there is nothing to convert."
            )

    def layout(self, model: Model) -> Layout:
        return Layout([Coefficients(model.k_exog_linear), Unitless(model.smoother.dim_basis)])

    def rank(self, model: Model) -> int | None:
        return None

    def is_linear(self, model: Model) -> bool:
        return False

    def response_obstacle(self, model: Model) -> str | None:
        return "the spline block of a GLMGam stays as it is"


FAMILIES = [Additive()]
