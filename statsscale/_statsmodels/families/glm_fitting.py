"""How `fit_scaled` fits GLM and GEE."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLMResults, GLMResultsWrapper

from statsscale._blocks import row_blocks
from statsscale._errors import StatsScaleError
from statsscale._likelihood.likelihood import Boundary, Likelihood, floored
from statsscale._likelihood.rows import Predictor, RowLikelihood
from statsscale._likelihood.smooth import Smooth
from statsscale._statsmodels.families.counts import offset_of
from statsscale._statsmodels.families.fitting import Fitting, Found, Keywords, standing_in
from statsscale._typing import Array, Model, Results


class _Deviance(RowLikelihood):
    """Minus half the deviance, over a number that frees it from the response's units."""

    is_llf = False

    def __init__(self, model: Model, weights: Array) -> None:
        self.family = family = copy(model.family)
        family.n = 1  # a binomial's trials are among the weights
        y, link, offset = model.endog, family.link, offset_of(model)
        is_binomial = isinstance(family, families.Binomial)
        self.is_discrete = is_binomial or isinstance(
            family, families.Poisson | families.NegativeBinomial
        )
        self.ends = (
            -np.inf if isinstance(family, families.Gaussian) else 0,
            1 if is_binomial else np.inf,
        )

        # The mean to start from, and how far the linear predictor moves for a large change in it.
        mean = np.atleast_1d(np.average(y, weights=weights))
        if not np.isfinite(link(mean) * link.deriv(mean)).all() or mean[0] in self.ends:
            mean[0] = 0.5 if is_binomial else y.std() or 0.5
        size = min(mean[0], 1 - mean[0]) if is_binomial else abs(mean[0])
        self.size = y.std() or 1 if isinstance(link, families.links.Identity) else size
        unit = 1.0 if is_binomial else float(abs(link.deriv(mean) * self.size).item())
        information = (weights.mean() * family.weights(mean) * unit**2).item()
        weights = weights / (min(information, 1) if self.is_discrete else information)

        # A link such as the binomial's log lets a mean reach the end of its range.
        far = link.inverse(link(mean) + 100 * unit * np.array([-1, 1]))
        self.can_leave = self.is_discrete and bool(((far < 0) | (far > self.ends[1])).any())
        main = Predictor(model.exog, link(mean).item() - np.mean(offset), offset, unit)
        super().__init__(self._density, [y, weights], [main])
        self.starts = [*self.starts, *self._other_starts(main, link(mean).item())]

    def _other_starts(self, main: Predictor, level: float) -> list[Array]:
        """An offset, or the lack of a constant, can put some means of the first out of range."""
        levels = level - np.max(main.offset), level - np.min(main.offset), level - main.offset
        return [*map(main.at_level, levels), np.zeros(main.width)]

    def _density(self, y: Array, weights: Array, eta: Smooth) -> Smooth:
        family, link = self.family, self.family.link
        mean, slope = link.inverse(eta.value), link.inverse_deriv(eta.value)
        if not (self.ends[0] <= mean.min() and mean.max() <= self.ends[1]):
            return Smooth(np.nan, {}, {})
        variance, misses = family.variance(mean), y - mean
        pull = weights / variance
        expected = pull * slope**2
        bend = link.inverse_deriv2(eta.value) - slope**2 * family.variance.deriv(mean) / variance
        observed = expected - pull * misses * bend
        return eta.through(-family.deviance(y, mean, weights) / 2, pull * misses * slope, -observed)

    def softened(self) -> Iterator[Likelihood]:
        """A response that is a little inside its range keeps every mean off the ends."""
        y, weights = self.data
        for share in (1e-1, 1e-3, 1e-5, 1e-7, 1e-9) if self.can_leave else ():
            soft = copy(self)
            soft.data = [y + share * (y.mean() - y), weights]
            yield soft

    def boundaries(self, point: Array) -> list[Boundary]:
        if self.can_leave:
            mean = self.family.link.inverse(self.predictors[0].values(point))
            if min(mean.min() / self.size, self.ends[1] - mean.max()) < 1e-6:
                text = (
                    "a fitted mean is at the end of its range, where the standard errors hold it; "
                    "use a link that keeps the mean inside"
                )
                return [Boundary([], text)]
        return []


def _glm_results(model: Model, found: Found, keywords: Keywords) -> Results:
    """IRLS with no iterations settles the scale. The covariance is that of its next step."""
    chosen = {
        name: keywords[name] for name in ("cov_type", "cov_kwds", "use_t") if name in keywords
    }
    if chosen.get("cov_type", "").lower() == "eim":
        chosen["cov_type"] = "nonrobust"
    first = model.fit(found.params, maxiter=0, scale=keywords.get("scale"))._results
    model.weights = model.iweights * model.n_trials * model.family.weights(model.mu)
    blocks = ((model.exog[at], model.weights[at]) for at in row_blocks(len(model.exog), 8))
    information: Any = sum((x.T * weights) @ x for x, weights in blocks)
    tamed = {}
    if found.is_held.any():  # as the search's own information is
        hessian = -floored(-model.hessian(found.params), share=1e-7)
        information, tamed = floored(information, share=1e-7), {"hessian": lambda *_: hessian}
    with standing_in(model, **tamed):
        results = GLMResults(model, found.params, np.linalg.inv(information), first.scale, **chosen)
    results.method, results.mle_settings = first.method, first.mle_settings
    results.fit_history = first.fit_history | {"iteration": found.iterations}
    return GLMResultsWrapper(results)


def _run_glm(model: Model, keywords: Keywords) -> Results:
    return model.fit(
        **{"maxiter": 1000} | keywords | {"skip_hessian": True, "warn_convergence": False}
    )


def _run_gee(model: Model, keywords: Keywords) -> Results:
    """`ctol` bounds the score, so set it by the size that a score has in these units."""
    eta = model.exog @ keywords["start_params"] + offset_of(model)
    mean, slope = model.family.link.inverse(eta), model.family.link.inverse_deriv(eta)
    misses = np.hypot(model.endog - mean, 1e-6 * mean)
    scores = gee_weights(model) * misses * slope / model.family.variance(mean)
    fitted = model.fit(**{"maxiter": 200, "ctol": 1e-7 * np.linalg.norm(scores)} | keywords)
    if fitted is None:
        raise StatsScaleError(
            "Cannot fit this GEE: its working covariance is singular. Use a simpler cov_struct."
        )
    return fitted


def gee_weights(model: Model) -> Array:
    return np.ones(len(model.endog)) if model.weights is None else model.weights


GLM_FITTING = Fitting(
    lambda model, keywords: _Deviance(model, model.iweights * model.n_trials),
    _glm_results,
    _run_glm,
)
# GEE starts from the maximum under independence, and that search also finds any separation.
GEE_FITTING = Fitting(lambda model, keywords: _Deviance(model, gee_weights(model)), None, _run_gee)
