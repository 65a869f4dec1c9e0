"""How `fit_scaled` fits MixedLM."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModel
from statsmodels.regression import mixed_linear_model as native
from statsmodels.regression.mixed_linear_model import MixedLMParams
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from statsscale._errors import require_known
from statsscale._likelihood.mixed import GroupSums, MixedLikelihood, Profile, roots_of
from statsscale._statsmodels.families.fitting import Fitting, Found, Keywords, standing_in
from statsscale._typing import Array, Model, Results

_OF_THE_MODEL = ("reml", "free", "cov_pen", "full_output", "do_cg", "niter_sa")


def in_runs(groups: Array, count: int) -> tuple[Any, Array]:
    """Order the rows so that each of the `count` groups is one run; also return the starts."""
    starts = np.flatnonzero(groups[1:] != groups[:-1]) + 1
    if len(starts) + 1 == count:
        return slice(None), np.append(0, starts)
    codes = pd.factorize(groups, size_hint=count)[0]
    sizes = np.bincount(codes)
    return np.argsort(
        codes.astype(np.min_scalar_type(count)), kind="stable"
    ), sizes.cumsum() - sizes


def group_sums(model: Model, reml: bool) -> GroupSums:
    order, starts = in_runs(np.asarray(model.groups), model.n_groups)
    x, z = (each.T[:, order].T for each in (model.exog, model.exog_re))
    return GroupSums(model.endog[order], x, z, starts, reml)


def _unpacked(model: Model, params: Array) -> MixedLMParams:
    return MixedLMParams.from_packed(params, model.k_fe, model.k_re, use_sqrt=False, has_fe=True)


def _own_profile(model: Model, root: Array, components: Array) -> Profile:
    """Use statsmodels' likelihood, which loops over the groups but takes variance components."""
    cov = root @ root.T
    effects = model.get_fe_params(cov, components, tol=0)[0]
    params = _unpacked(model, np.r_[effects, cov[np.tril_indices(len(cov))], components])
    with standing_in(model, cov_pen=None):
        value, scores = model.loglike(params, profile_fe=False), model.score_full(params, False)
    scale, hessian = model.get_scale(effects, cov, components), model.hessian(params)[0]
    return Profile(value, effects, scale, np.concatenate(scores[1:]), hessian)


class _Penalised(MixedLikelihood):
    penalty: Any

    def at(self, point: Array) -> Any:
        def penalty(near: Array) -> float:
            cov = self.variances(near)[0]
            return float(self.penalty.func(cov, np.linalg.inv(cov)))

        plain = super().at(point)
        return plain._replace(
            value=plain.value - penalty(point),
            gradient=plain.gradient - np.ravel(approx_fprime(point, penalty, centered=True)),
            information=plain.information + approx_hess(point, penalty),
        )


def _likelihood(model: Model, keywords: Keywords) -> MixedLikelihood:
    # statsmodels' own fit leaves these on the model.
    model.reml, model.cov_pen = keywords.get("reml", True), keywords.get("cov_pen")
    model._freepat, model.fe_pen, model._cov_sing = keywords.get("free"), None, 0

    z = model.exog_re
    profile = partial(_own_profile, model) if model.k_vc else group_sums(model, model.reml).profile
    sizes = np.sqrt(np.diag(z.T @ z) / len(z)) if model.k_re else np.zeros(0)
    variances = np.r_[np.eye(model.k_re)[np.tril_indices(model.k_re)], np.ones(model.k_vc)]
    is_free = np.ones(len(variances), bool)
    if model._freepat is not None:  # the others stay at their start
        is_free = model._freepat.get_packed(use_sqrt=False, has_fe=False) != 0
        variances = (
            keywords["start_params"][model.k_fe :] if "start_params" in keywords else variances
        )
    shape = model.n_totobs, model.n_groups, model.k_fe
    kind = _Penalised if model.cov_pen is not None and model.k_re else MixedLikelihood
    likelihood = kind(profile, sizes, is_free, roots_of(variances, model.k_re), shape)
    vars(likelihood)["penalty"] = model.cov_pen
    return likelihood


def _covariance(model: Model, hessian: Array, found: Found) -> Array:
    """Invert the Hessian. On a boundary that is indefinite, so the fixed effects stand apart."""
    likelihood, count = found.likelihood, model.k_fe
    assert isinstance(likelihood, MixedLikelihood)
    is_free, information = np.r_[np.ones(count, bool), likelihood.is_free], -hessian
    is_free[np.flatnonzero(found.is_held)] = False
    at, cov = np.ix_(is_free, is_free), np.zeros_like(hessian)
    spread = np.sqrt(abs(np.diag(information[at])))
    if (
        found.is_held.any()
        or np.linalg.eigvalsh(information[at] / np.outer(spread, spread))[0] <= 0
    ):
        information[:count, count:] = information[count:, :count] = 0
    cov[at] = np.linalg.inv(information[at])
    return cov


def _results(model: Model, found: Found, keywords: Keywords) -> Results:
    """Do what statsmodels' fit does once it has its estimates, with no loop over the groups."""
    require_known(keywords, _OF_THE_MODEL, "A keyword")
    assert isinstance(found.likelihood, MixedLikelihood)
    profile, params = found.likelihood.profile(found.height.point), _unpacked(model, found.params)
    cov = _covariance(model, profile.hessian, found) / profile.scale
    with standing_in(model, exog=np.eye(model.k_fe)):  # of which it takes only the rank
        results = native.MixedLMResults(model, found.params, cov)
    vars(results).update(
        {
            name: getattr(model, name)
            for name in "reml cov_pen k_fe k_re k_re2 k_vc use_sqrt".split()
        },
        params_object=params,
        fe_params=params.fe_params,
        cov_re=profile.scale * params.cov_re,
        cov_re_unscaled=params.cov_re,
        vcomp=profile.scale * params.vcomp,
        scale=profile.scale,
        method="REML" if model.reml else "ML",
        hist=[] if keywords.get("full_output") else None,
        freepat=model._freepat,
    )
    return native.MixedLMResultsWrapper(results)


def _run(model: Model, keywords: Keywords) -> Results:
    """Run the named optimisers in turn, as statsmodels' fit does, but without its warnings."""
    options = {"maxiter": 1000, "disp": 0} | {
        n: v for n, v in keywords.items() if n not in _OF_THE_MODEL
    }
    options.pop("start_params")
    start = _unpacked(model, keywords["start_params"]).get_packed(model.use_sqrt, has_fe=False)
    for method in np.atleast_1d(options.pop("method")).tolist():
        if method.lower() in ("newton", "ncg"):
            raise ValueError(f"method {method} is not available for MixedLM")
        results = LikelihoodModel.fit(
            model, start, method, skip_hessian=True, warn_convergence=False, **options
        )
        start = np.atleast_1d(results.params)
        if results.mle_retvals["converged"]:
            break
    results.params = _flat_start(model, start)
    return results


def _flat_start(model: Model, start: Any) -> Array:
    if not isinstance(start, MixedLMParams):
        has_fe = len(start) != model.k_re2 + model.k_vc
        start = MixedLMParams.from_packed(
            np.asarray(start), model.k_fe, model.k_re, model.use_sqrt, has_fe
        )
    return start.get_packed(use_sqrt=False, has_fe=True)


def _refusal(model: Model, keywords: Keywords) -> str | None:
    if "fe_pen" in keywords or ("free" in keywords and not np.all(keywords["free"].fe_params)):
        return (
            "to penalise or fix the fixed effects in other columns would give another model. Leave "
            "out fe_pen, and free them all; or call model.fit"
        )
    return None


def _raw_parts(keywords: Keywords) -> list[str]:
    """A pattern or a penalty on `cov_re` keeps its meaning only if that design stays raw."""
    return ["random"] if keywords.keys() & {"free", "cov_pen"} else []


MIXED_FITTING = Fitting(
    _likelihood, _results, _run, lambda model: None, _refusal, _raw_parts, _flat_start
)
