"""OrderedModel, whose first threshold takes the place of an intercept."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
from statsmodels.genmod.families import links

from statsscale._conversion.layout import Coefficients, Layout, Thresholds
from statsscale._likelihood import densities
from statsscale._likelihood.likelihood import Height, Likelihood
from statsscale._likelihood.rows import row_scores, summed
from statsscale._likelihood.smooth import Smooth, exp
from statsscale._statsmodels.attributes.rules import now, same
from statsscale._statsmodels.families.common_attributes import GENERIC_RESULTS, plus_gained
from statsscale._statsmodels.families.counts import offset_of
from statsscale._statsmodels.families.family import Family
from statsscale._statsmodels.families.fitting import Fitting, Keywords
from statsscale._statsmodels.families.response import Response
from statsscale._statsmodels.families.wording import Wording
from statsscale._typing import Array, Model


class _OrderedLikelihood(Likelihood):
    """The likelihood of an ordered logit or probit.

    A row's two bounds are linear in the slopes, the first threshold, and the gaps after it.

    The parameters hold the logs of those gaps.
    """

    def __init__(self, model: Model, keywords: Keywords) -> None:
        self.model, self.rows, self.offset = model, len(model.endog), offset_of(model)
        shares = np.bincount(model.endog, minlength=model.k_levels).cumsum()[:-1] / self.rows
        cuts = model.distr.ppf(shares) + np.mean(self.offset)
        self.starts = [np.r_[np.zeros(model.exog.shape[1]), cuts[0], np.log(np.diff(cuts))]]
        self._is_gap = np.arange(len(self.starts[0])) > model.exog.shape[1]

    def at(self, point: Array) -> Height:
        predictors, rates = partial(self._predictors_at, point), self._gap_rates(point)
        value, gradient, hessian = summed(self._density, [self.model.endog], predictors, len(point))
        bends = np.where(self._is_gap, gradient * rates, 0)
        hessian = hessian * np.outer(rates, rates) + np.diag(bends)
        return Height(point, value, gradient * rates, -hessian)

    def scores(self, point: Array) -> Array:
        predictors = partial(self._predictors_at, point)
        scores = row_scores(self._density, [self.model.endog], predictors, len(point))
        return scores * self._gap_rates(point)

    def _gap_rates(self, point: Array) -> Array:
        return np.exp(np.where(self._is_gap, point, 0))

    def _predictors_at(self, point: Array, rows: slice) -> Iterable[tuple[Array, Array, slice]]:
        model, width = self.model, self.model.exog.shape[1]
        offset = np.broadcast_to(self.offset, len(model.endog))[rows]
        yield model.exog[rows] @ point[:width] + offset, model.exog[rows], slice(width)
        cuts = model.transform_threshold_params(point)
        for level in (model.endog[rows], model.endog[rows] + 1):
            is_below = np.arange(model.k_levels - 1) < level[:, None]
            yield cuts[level], is_below.astype(float), slice(width, None)

    def _density(self, y: Array, eta: Smooth, lower: Smooth, upper: Smooth) -> Smooth:
        return densities.between(self.model.distr, lower - eta, upper - eta)


def _shares(model: Model) -> Callable[..., list[Smooth]]:
    def shares(eta: Smooth, first: Smooth, *log_gaps: Smooth) -> list[Smooth]:
        bounds = (cut - eta for cut in accumulate(map(exp, log_gaps), initial=first))
        below = [x.through(model.distr.cdf(x.value), model.distr.pdf(x.value), 0) for x in bounds]
        return [below[0], *(upper - lower for lower, upper in pairwise(below)), below[-1] * -1 + 1]

    return shares


class Ordered(Family):
    models = "OrderedModel"
    fitting = Fitting(_OrderedLikelihood, refresh=lambda model: None)
    wording = Wording("log-odds of a higher {}", mean=lambda results: "probability of each {}")
    response = Response(
        _shares,
        links.Logit(),
        outcomes=lambda model: pd.Index(model.labels, name=model.endog_names),
    )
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
