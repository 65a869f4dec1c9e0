"""OrderedModel, whose first threshold takes the place of an intercept."""

from collections.abc import Mapping
from typing import Any

import scipy.stats
from statsmodels.genmod.families import links

from statsscale._conversion.layout import Coefficients, Layout, Thresholds
from statsscale._statsmodels.attributes.rules import now, same
from statsscale._statsmodels.families.common_attributes import GENERIC_RESULTS, plus_gained
from statsscale._statsmodels.families.discrete import quasi_newton_keywords
from statsscale._statsmodels.families.family import Family
from statsscale._statsmodels.families.wording import Wording
from statsscale._typing import Model


class Ordered(Family):
    models = "OrderedModel"
    wording = Wording("log-odds of a higher {}", predicts_mean=False, has_level=False)
    absorbs_constant, retries_from_null = True, False
    results_rules = GENERIC_RESULTS | same("hasconst")
    model_rules = (
        Family.model_rules
        | same("distr k_levels labels results_class")
        | now("k_vars nparams", plus_gained)
    )

    def layout(self, model: Model) -> Layout:
        return Layout([Coefficients(model.k_vars), Thresholds(model.k_levels - 1)], True)

    def link(self, model: Model, part: str = "main") -> Any:
        return links.Logit() if isinstance(model.distr, type(scipy.stats.logistic)) else None

    def moves_with_constant(self, arguments: Mapping[str, Any]) -> bool:
        return arguments.get("which") == "linpred"

    def fit_keywords(self, model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
        return quasi_newton_keywords(given, 1e-6)  # its score is a numerical derivative


FAMILIES = [Ordered()]
