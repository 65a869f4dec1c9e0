"""How `fit_scaled` fits MixedLM."""

from typing import Any

import numpy as np
from statsmodels.base.model import LikelihoodModel
from statsmodels.regression import mixed_linear_model as native
from statsmodels.regression.mixed_linear_model import MixedLMParams

from statsscale._errors import require_known
from statsscale._likelihood.mixed import MixedLikelihood
from statsscale._statsmodels.families.fitting import Fitting, Found, Keywords, standing_in
from statsscale._statsmodels.families.mixed_groups import Runs
from statsscale._typing import Array, Model, Results

_OF_THE_MODEL = ("reml", "free", "cov_pen", "full_output", "do_cg", "niter_sa")


def _unpacked(model: Model, params: Array) -> MixedLMParams:
    return MixedLMParams.from_packed(params, model.k_fe, model.k_re, use_sqrt=False, has_fe=True)


def _likelihood(model: Model, keywords: Keywords) -> MixedLikelihood:
    # statsmodels' own fit leaves these on the model.
    model.reml, model.cov_pen = keywords.get("reml", True), keywords.get("cov_pen")
    model._freepat, model.fe_pen, model._cov_sing = keywords.get("free"), None, 0

    sums, penalty = Runs(model).sums(model.reml), model.cov_pen if model.k_re else None
    if model._freepat is None:
        return MixedLikelihood(sums, penalty=penalty)
    is_free = model._freepat.get_packed(use_sqrt=False, has_fe=False) != 0
    held = keywords["start_params"][model.k_fe :] if "start_params" in keywords else None
    return MixedLikelihood(sums, is_free, held, penalty)


def _covariance(model: Model, hessian: Array, found: Found) -> Array:
    """Invert the Hessian. On a boundary that is indefinite, so the fixed effects stand apart."""
    likelihood, count = found.likelihood, model.k_fe
    assert isinstance(likelihood, MixedLikelihood)
    is_free, information = np.r_[np.ones(count, bool), likelihood.is_free], -hessian
    is_free[np.flatnonzero(found.is_held)] = False
    at, cov = np.ix_(is_free, is_free), np.zeros_like(hessian)
    spread = np.sqrt(abs(np.diag(information[at])))
    units = np.outer(spread, spread)
    if found.is_held.any() or np.linalg.eigvalsh(information[at] / units)[0] <= 0:
        information[:count, count:] = information[count:, :count] = 0
    cov[at] = np.linalg.inv(information[at] / units) / units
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
    """Name the designs that must not be made orthogonal.

    A pattern or a penalty on `cov_re` keeps its meaning only if that design stays raw.
    """
    return ["random"] if keywords.keys() & {"free", "cov_pen"} else []


MIXED_FITTING = Fitting(
    likelihood=_likelihood,
    results=_results,
    run=_run,
    refresh=lambda model: None,
    refusal=_refusal,
    raw_parts=_raw_parts,
    flat_start=_flat_start,
)
