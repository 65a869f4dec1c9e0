"""OrderedModel, whose first threshold takes the place of an intercept."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import scipy.stats
from statsmodels.genmod.families import links

from statsscale._conversion.layout import Coefficients, Layout, Thresholds
from statsscale._likelihood import densities
from statsscale._likelihood.likelihood import Height, Likelihood
from statsscale._likelihood.rows import summed
from statsscale._likelihood.smooth import Smooth
from statsscale._statsmodels.attributes.rules import now, same
from statsscale._statsmodels.families.common_attributes import GENERIC_RESULTS, plus_gained
from statsscale._statsmodels.families.counts import offset_of
from statsscale._statsmodels.families.family import Family
from statsscale._statsmodels.families.fitting import Fitting, Keywords
from statsscale._statsmodels.families.wording import Wording
from statsscale._typing import Array, Model


class _OrderedLikelihood(Likelihood):
    """A row's two bounds are linear in the slopes, the first threshold, and the gaps after it.

    The parameters hold the logs of those gaps.
    """

    def __init__(self, model: Model, keywords: Keywords) -> None:
        self.model, self.rows, self.offset = model, len(model.endog), offset_of(model)
        self.starts = [model.start_params[: model.k_vars + model.k_levels - 1]]

    def at(self, point: Array) -> Height:
        model, slopes = self.model, slice(self.model.k_vars)
        thresholds, cuts = slice(model.k_vars, None), model.transform_threshold_params(point)
        eta = model.exog @ point[slopes] + self.offset

        def predictors(rows: slice) -> Iterable[tuple[Array, Array, slice]]:
            yield eta[rows], model.exog[rows], slopes
            for level in (model.endog[rows], model.endog[rows] + 1):
                yield (
                    cuts[level],
                    1.0 * (np.arange(model.k_levels - 1) < level[:, None]),
                    thresholds,
                )

        def density(y: Array, eta: Smooth, lower: Smooth, upper: Smooth) -> Smooth:
            return densities.between(model.distr, lower - eta, upper - eta)

        value, gradient, hessian = summed(density, [model.endog], predictors, len(point))
        is_gap = np.arange(len(point)) > model.k_vars
        rates = np.exp(point * is_gap)
        hessian = hessian * np.outer(rates, rates) + np.diag(gradient * rates * is_gap)
        return Height(point, value, gradient * rates, -hessian)


class Ordered(Family):
    models = "OrderedModel"
    fitting = Fitting(_OrderedLikelihood, refresh=lambda model: None)
    wording = Wording("log-odds of a higher {}", mean=None, has_level=False)
    absorbs_constant = True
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


FAMILIES = [Ordered()]
