"""From a problem to statsmodels' results in its orthogonal columns, and a verdict on them."""

from typing import NoReturn

import numpy as np
from statsmodels.tools.sm_exceptions import PerfectSeparationError

from statsscale._errors import StatsScaleError
from statsscale._likelihood.climb import LIMIT, Climb, height_at, search
from statsscale._likelihood.likelihood import Height, Likelihood, floored
from statsscale._search.problem import Problem
from statsscale._search.verdict import Verdict, judge
from statsscale._statsmodels.families.fitting import Found
from statsscale._statsmodels.reading.snapshot import unwrap
from statsscale._typing import Array, Model, Results

# Options of statsmodels' optimisers. The search has its own, tighter, rule for stopping.
OF_AN_OPTIMISER = set(
    "start_params method maxiter callback disp retall skip_hessian warn_convergence tol gtol xtol "
    "ftol pgtol factr avextol atol rtol tol_criterion wls_method max_start_irls optim_hessian "
    "optim_kwds_prelim use_transparams ridge_factor maxfun norm epsilon eps m maxcor maxls "
    "min_method approx_grad niter niter_success T stepsize interval minimizer seed".split()
)


def solve(problem: Problem) -> tuple[Results, Verdict]:
    fitting, model, keywords = problem.family.fitting, problem.model, problem.keywords
    if fitting.results is None:
        return _iterated(problem)
    assert fitting.likelihood is not None
    likelihood, named = fitting.likelihood(model, keywords), None
    start = _start(problem, likelihood, keywords.get("start_params"))
    if "method" in keywords:  # the search then only finds out how well that did
        named, reached = _by_named_method(problem, likelihood, start)
        best = search(likelihood, reached)
    else:
        callback = keywords.get("callback")
        best = search(
            likelihood,
            start,
            keywords.get("maxiter", LIMIT),
            lambda point: callback and callback(likelihood.params(point)),
        )
        reached = best.height
    verdict = judge(likelihood, best, reached.value, problem.names_moved_by)
    if named is not None and not likelihood.is_llf and named.normalized_cov_params is not None:
        return named, verdict  # a GLM's covariance depends on its method

    options = {name: value for name, value in keywords.items() if name not in OF_AN_OPTIMISER}
    fitted = fitting.results(model, _found(likelihood, reached, best, verdict), options)
    _record(unwrap(fitted), likelihood, reached, best, named)
    return fitted, verdict


def _start(problem: Problem, likelihood: Likelihood, given: Array | None) -> Height:
    for point in likelihood.starts if given is None else [likelihood.point(given)]:
        if (height := height_at(likelihood, point)) is not None:
            return height
    if given is not None:
        refuse(problem.model, "its likelihood is not finite at start_params. Leave that out")
    if not np.isfinite(problem.model.endog).all():
        refuse(problem.model, "its response has missing or infinite values. Drop those rows")
    refuse(
        problem.model,
        "its likelihood is not finite at any start that was tried. Check that the response and "
        "any offset are within the family's range, or pass start_params",
    )


def _by_named_method(
    problem: Problem, likelihood: Likelihood, start: Height
) -> tuple[Results, Height]:
    """Run the user's optimiser on a copy of the model, since a fit leaves its marks on one."""
    keywords = {"start_params": likelihood.params(start.point)} | problem.keywords
    try:
        fitted = problem.family.fitting.run(problem.family.copy_model(problem.model), keywords)
        reached = height_at(likelihood, likelihood.point(np.ravel(fitted.params, "F")))
    except (np.linalg.LinAlgError, ArithmeticError, PerfectSeparationError):
        reached = None
    if reached is None:
        method = keywords["method"]
        refuse(problem.model, f"method={method!r} found no finite estimates. Leave method out")
    return fitted, reached


def _iterated(problem: Problem) -> tuple[Results, Verdict]:
    """Fit by statsmodels' own iterations, from the maximum of a likelihood if there is one."""
    fitting, model = problem.family.fitting, problem.model
    verdict, keywords = Verdict(True, []), problem.keywords
    if fitting.likelihood is not None:
        likelihood = fitting.likelihood(model, keywords)
        best = search(likelihood, _start(problem, likelihood, None))
        verdict = judge(likelihood, best, best.height.value, problem.names_moved_by)
        point = best.height.point
        point = point - 0.7 * best.flat @ (point @ best.flat)  # well short of infinity
        keywords = {"start_params": likelihood.params(point)} | keywords
    fitted = fitting.run(model, keywords)
    if not np.isfinite(unwrap(fitted).params).all():
        refuse(problem.model, "its estimates are not finite. Check the response for missing values")
    if verdict.converged and not getattr(fitted, "converged", True):
        verdict = Verdict(False, ["its iterations had not settled when they stopped"])
    return fitted, verdict


def _found(likelihood: Likelihood, reached: Height, best: Climb, verdict: Verdict) -> Found:
    """Give flat directions a large but finite variance, so that the others keep their digits."""
    information, params = reached.information, likelihood.params(reached.point)
    if not verdict.converged:
        information = floored(information, 1e-7 * likelihood.rows)
    rates, is_held = likelihood.rates(reached.point), np.zeros(len(params), bool)
    if verdict.undetermined is not None:
        is_held = np.linalg.norm(verdict.undetermined, axis=1) > 1e-6
    information = information / np.outer(rates, rates)
    return Found(likelihood, reached, params, information, is_held, best.iterations)


def _record(
    results: Results, likelihood: Likelihood, reached: Height, best: Climb, named: Results | None
) -> None:
    """Put the search's account of itself in place of that of statsmodels' one empty step."""
    if likelihood.is_llf:  # statsmodels' own can overflow, or lose its digits on a boundary
        results.__dict__.setdefault("_cache", {})["llf"] = reached.value
    if "mle_retvals" in vars(results):
        results.mle_retvals["iterations"] = best.iterations
    for name in {"mle_retvals", "mle_settings"} & vars(results).keys() if named else ():
        setattr(results, name, getattr(named, name))


def refuse(model: Model, reason: str) -> NoReturn:
    raise StatsScaleError(f"Cannot fit this {type(model).__name__}: {reason}.")
