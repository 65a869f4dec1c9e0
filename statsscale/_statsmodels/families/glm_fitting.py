"""How `fit_scaled` fits GLM and GEE."""

from collections.abc import Iterator
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLMResults, GLMResultsWrapper

from statsscale._blocks import row_blocks
from statsscale._errors import StatsScaleError
from statsscale._likelihood.likelihood import Boundary, Likelihood, floored
from statsscale._likelihood.rows import Predictor, RowLikelihood
from statsscale._likelihood.smooth import Smooth, log
from statsscale._statsmodels.families.counts import offset_of
from statsscale._statsmodels.families.fitting import Fitting, Found, Keywords, standing_in
from statsscale._typing import Array, Model, Results

_EDGE = 1e-6  # a mean this near an end of its range, for the response's size, is at that end
_SOFTENINGS = 1e-1, 1e-3, 1e-5, 1e-7, 1e-9  # the last leaves a mean well within _EDGE
# A flat direction gets this share of the largest curvature, so that the others keep their digits.
_FLOOR = 1e-7
_STEP = 1e-5  # of a central difference
_SETTLED = 1e-10  # IRLS stops at steps of this share of the linear predictor's size
_GEE_SETTLED = 1e-7  # GEE stops at a score of this share of its standard error
_LEAST_MISS = 1e-6  # of the mean: keeps that standard error above 0 when the start fits exactly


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
        is_signed = isinstance(family, families.Gaussian) or getattr(family, "var_power", 1) == 0
        self.ends = -np.inf if is_signed else 0, 1 if is_binomial else np.inf

        # The mean to start from, and how far the linear predictor moves for a large change in it.
        mean = np.atleast_1d(np.average(y, weights=weights))
        if not np.isfinite(link(mean) * link.deriv(mean)).all() or mean[0] in self.ends:
            mean[0] = 0.5 if is_binomial else y.std() or 0.5
        size = min(mean[0], 1 - mean[0]) if is_binomial else abs(mean[0])
        self.size = y.std() or 1 if isinstance(link, families.links.Identity) else size
        unit = 1.0 if is_binomial else float(abs(link.deriv(mean) * self.size).item())
        information = (weights.mean() * family.weights(mean) * unit**2).item()
        weights = weights / (min(information, 1) if self.is_discrete else information)

        # A link such as the binomial's log, or an inverse, lets a mean reach the end of its range.
        far = link.inverse(link(mean) + 100 * unit * np.array([-1, 1]))
        self.can_leave = bool(((far < self.ends[0]) | (far > self.ends[1])).any())
        main = Predictor(model.exog, link(mean).item() - np.mean(offset), offset, unit)
        super().__init__(self._density, [y, weights], [main])
        self.starts = [*self.starts, *self._other_starts(main, link(mean).item())]

    def _other_starts(self, main: Predictor, level: float) -> list[Array]:
        """List further starting points.

        An offset, or the lack of a constant, can put some means of the first out of range.
        """
        levels = level - np.max(main.offset), level - np.min(main.offset), level - main.offset
        return [*map(main.at_level, levels), np.zeros(main.width)]

    def _density(self, y: Array, weights: Array, eta: Smooth, barrier: float = 0) -> Smooth:
        """`barrier` weighs a term that falls away as a mean grows to a pole of the link."""
        family, link = self.family, self.family.link
        mean, slope = link.inverse(eta.value), link.inverse_deriv(eta.value)
        if not (self.ends[0] <= mean.min() and mean.max() <= self.ends[1]):
            return Smooth(np.nan, {}, {})
        variance, misses = family.variance(mean), y - mean
        pull = weights / variance
        expected = pull * slope**2
        bend = link.inverse_deriv2(eta.value) - slope**2 * family.variance.deriv(mean) / variance
        observed = expected - pull * misses * bend
        density = eta.through(
            -family.deviance(y, mean, weights) / 2, pull * misses * slope, -observed
        )
        if barrier:
            away = log(eta) * barrier
            density += Smooth(away.value.sum(), away.first, away.second)
        return density

    def softened(self) -> Iterator[Likelihood]:
        """List likelihoods whose responses are pulled ever less far inside their range.

        A response that is a little inside its range keeps every mean off the ends.
        """
        y, weights = self.data
        if not self.can_leave:
            return
        for share in _SOFTENINGS:
            soft = copy(self)
            soft.data = [y + share * (y.mean() - y), weights]
            if getattr(self.family.link, "power", 1) < 0:
                soft.density = partial(self._density, barrier=share)
            yield soft

    def boundaries(self, point: Array) -> list[Boundary]:
        """Report fitted means that lie at an end of their range.

        The likelihood is finite at an end only if the response is there, or at a pole.
        """
        if not self.can_leave:
            return []
        y, mean = self.data[0], self.family.link.inverse(self.predictors[0].values(point))
        is_at_zero = (y == 0) & (mean < _EDGE * self.size)
        is_at_top = (self.ends[1] - mean < _EDGE) | (_EDGE * mean > y.max())
        if not (is_at_zero | is_at_top).any():
            return []
        text = (
            "a fitted mean is at the end of its range, where the standard errors hold it; use a "
            "link that keeps the mean inside"
        )
        return [Boundary([], text)]


def _deviance(model: Model, weights: Array) -> Likelihood | None:
    """Return None if the variance function is not the deviance's, as after it was replaced."""
    family, y, mean = copy(model.family), np.array([0.3]), np.array([0.6])  # valid in every family
    family.n = 1
    rise = family.deviance(y, mean + _STEP) - family.deviance(y, mean - _STEP)
    if np.isclose(rise / (2 * _STEP), 2 * (mean - y) / family.variance(mean)).all():
        return _Deviance(model, weights)
    return None


def _glm_results(model: Model, found: Found, keywords: Keywords) -> Results:
    """Build the results at the maximum. IRLS with no iterations estimates the scale there.

    As in statsmodels, the information is the expected one under IRLS or ``cov_type="eim"``, and
    the observed one under any other method.
    """
    chosen = {
        name: keywords[name] for name in ("cov_type", "cov_kwds", "use_t") if name in keywords
    }
    is_irls = (found.method or "irls").lower() == "irls"
    is_eim = chosen.get("cov_type", "").lower() == "eim"
    if is_eim:
        chosen["cov_type"] = "nonrobust"
    first = model.fit(found.params, maxiter=0, scale=keywords.get("scale"))._results
    model.weights = model.iweights * model.n_trials * model.family.weights(model.mu)
    if is_irls or is_eim:
        blocks = ((model.exog[at], model.weights[at]) for at in row_blocks(len(model.exog), 8))
        information: Any = sum((x.T * weights) @ x for x, weights in blocks)
    else:
        information = -model.hessian(found.params, scale=1.0, observed=True)
    tamed = {}
    if found.is_held.any():  # as the search's own information is
        hessian = -floored(-model.hessian(found.params), share=_FLOOR)
        information, tamed = floored(information, share=_FLOOR), {"hessian": lambda *_: hessian}
    with standing_in(model, **tamed):
        results = GLMResults(model, found.params, np.linalg.inv(information), first.scale, **chosen)
    if is_irls:
        results.method, results.mle_settings = first.method, first.mle_settings
    else:
        results.method = found.method
    results.fit_history = first.fit_history | {"iteration": found.iterations}
    return GLMResultsWrapper(results)


def _run_glm(model: Model, keywords: Keywords) -> Results:
    """Fit by statsmodels' IRLS, until the linear predictor stops changing.

    By default statsmodels stops on a deviance that depends on the response's units.
    """
    usual: Keywords = {"maxiter": 1000, "skip_hessian": True, "warn_convergence": False}
    is_irls = keywords.get("method", "irls").lower() == "irls"
    if is_irls and not keywords.keys() & {"tol", "atol", "rtol", "tol_criterion"}:
        size = abs(model.family.link(model.family.starting_mu(model.endog))).max()
        usual |= {"tol_criterion": "params", "tol": _SETTLED * size}
    fitted = model.fit(**usual | keywords)
    if not is_irls:
        fitted._results.converged = fitted.mle_retvals["converged"]
    return fitted


def _run_gee(model: Model, keywords: Keywords) -> Results:
    """Fit by statsmodels' iterations, with a stopping rule that is free of units.

    `ctol` bounds the score, so set it by the size that a score has in these units.
    """
    if "start_params" not in keywords:
        keywords = keywords | {"start_params": model._starting_params()}
    eta = model.exog @ keywords["start_params"] + offset_of(model)
    mean, slope = model.family.link.inverse(eta), model.family.link.inverse_deriv(eta)
    misses = np.hypot(model.endog - mean, _LEAST_MISS * mean)
    scores = gee_weights(model) * misses * slope / model.family.variance(mean)
    limits = {"maxiter": 200, "ctol": _GEE_SETTLED * np.linalg.norm(scores)}
    fitted = model.fit(**limits | keywords)
    if fitted is None:
        raise StatsScaleError(
            "Cannot fit this GEE: its working covariance is singular. Use a simpler cov_struct."
        )
    return fitted


def gee_weights(model: Model) -> Array:
    return np.ones(len(model.endog)) if model.weights is None else model.weights


GLM_FITTING = Fitting(
    likelihood=lambda model, keywords: _deviance(model, model.iweights * model.n_trials),
    results=_glm_results,
    run=_run_glm,
    fits_null=False,
)
# GEE starts from the maximum under independence, and that search also finds any separation.
GEE_FITTING = Fitting(
    likelihood=lambda model, keywords: _deviance(model, gee_weights(model)),
    results=None,
    run=_run_gee,
    fits_null=False,
)
