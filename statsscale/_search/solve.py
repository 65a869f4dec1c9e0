"""From a likelihood to a point and a verdict on it, and from there to statsmodels' results."""

from collections.abc import Callable
from typing import NamedTuple, NoReturn

import numpy as np
from statsmodels.tools.sm_exceptions import PerfectSeparationError

from statsscale._conversion.estimates import moved_by
from statsscale._errors import StatsScaleError
from statsscale._likelihood.climb import LIMIT, first_height, height_at, search
from statsscale._likelihood.likelihood import Height, Likelihood, floored
from statsscale._search.problem import Problem
from statsscale._search.verdict import Verdict, judge
from statsscale._statsmodels.families.fitting import Found, Keywords
from statsscale._statsmodels.reading.snapshot import unwrap
from statsscale._typing import Array, Model, Results

# Options of statsmodels' optimisers. The search has its own, tighter, rule for stopping.
OF_AN_OPTIMISER = set(
    "start_params method maxiter callback disp retall skip_hessian warn_convergence tol gtol xtol "
    "ftol pgtol factr avextol atol rtol tol_criterion wls_method max_start_irls optim_hessian "
    "optim_kwds_prelim use_transparams ridge_factor maxfun norm epsilon eps m maxcor maxls "
    "min_method approx_grad niter niter_success T stepsize interval minimizer seed".split()
)
_LEAST_INFORMATION = 1e-7  # per row: a flat direction gets this, so that the others keep digits
_RETREAT = 0.7  # the share of the way back from a maximum at infinity, where iterations can start


class Reached(NamedTuple):
    """Where a fit ended. `named` are the results of the user's own optimiser, if one was named."""

    height: Height
    iterations: int
    verdict: Verdict
    named: Results | None


def reach(
    model: Model,
    likelihood: Likelihood,
    keywords: Keywords,
    run: Callable[[Keywords], Results],
    names: Callable[[Array], str],
) -> Reached:
    """Start, search or `run` the named method, and judge. `keywords` are in the fitted columns.

    `names` lists the parameters that some directions move.
    """
    start = _start(model, likelihood, keywords.get("start_params"))
    if "method" in keywords:  # the search then only finds out how well that did
        named, height = _by_named_method(model, likelihood, start, keywords, run)
        best = search(likelihood, height)
    else:
        callback = keywords.get("callback")
        best = search(
            likelihood,
            start,
            keywords.get("maxiter", LIMIT),
            lambda point: callback and callback(likelihood.params(point)),
        )
        named, height = None, best.height
    return Reached(height, best.iterations, judge(likelihood, best, height.value, names), named)


def solve(problem: Problem) -> tuple[Results, Verdict]:
    """Return statsmodels' results in the problem's orthogonal columns, and the verdict on them."""
    fitting, model, keywords = problem.family.fitting, problem.model, problem.keywords
    likelihood = fitting.likelihood(model, keywords)
    if likelihood is None or fitting.results is None:
        return _iterated(problem, likelihood)

    def run(options: Keywords) -> Results:
        return fitting.run(problem.family.copy_model(model), options)  # a fit leaves its marks

    reached = reach(model, likelihood, keywords, run, problem.names_moved_by)
    found = _found(likelihood, reached, keywords.get("method"))
    problem.require_no_hidden_input(found.params)
    options = {name: value for name, value in keywords.items() if name not in OF_AN_OPTIMISER}
    fitted = fitting.results(model, found, options)
    _record(unwrap(fitted), likelihood, reached)
    return fitted, reached.verdict


def _start(model: Model, likelihood: Likelihood, given: Array | None) -> Height:
    points = likelihood.starts if given is None else [likelihood.point(given)]
    if (height := first_height(likelihood, points)) is not None:
        return height
    if given is not None:
        refuse(model, "its likelihood is not finite at start_params. Leave that out")
    if not np.isfinite(model.endog).all():
        refuse(model, "its response has missing or infinite values. Drop those rows")
    refuse(
        model,
        "its likelihood is not finite at any start that was tried. Check that the response and "
        "any offset are within the family's range, or pass start_params",
    )


def _by_named_method(
    model: Model,
    likelihood: Likelihood,
    start: Height,
    keywords: Keywords,
    run: Callable[[Keywords], Results],
) -> tuple[Results, Height]:
    try:
        fitted = run({"start_params": likelihood.params(start.point)} | keywords)
        height = height_at(likelihood, likelihood.point(np.ravel(fitted.params, "F")))
    except (np.linalg.LinAlgError, ArithmeticError, PerfectSeparationError):
        height = None
    if height is None:
        refuse(model, f"method={keywords['method']!r} found no finite estimates. Leave method out")
    return fitted, height


def _iterated(problem: Problem, likelihood: Likelihood | None) -> tuple[Results, Verdict]:
    """Fit by statsmodels' own iterations, from the maximum of a likelihood if there is one."""
    model, keywords, verdict = problem.model, problem.keywords, Verdict(True, [])
    if likelihood is not None:
        best = search(likelihood, _start(model, likelihood, None))
        verdict = judge(likelihood, best, best.height.value, problem.names_moved_by)
        point = best.height.point
        point = point - _RETREAT * best.flat @ (point @ best.flat)
        keywords = {"start_params": likelihood.params(point)} | keywords
    fitted = problem.family.fitting.run(model, keywords)
    if not np.isfinite(unwrap(fitted).params).all():
        refuse(model, "its estimates are not finite. Check the response for missing values")
    if verdict.converged and not getattr(fitted, "converged", True):
        verdict = Verdict(
            False, ["its iterations had not settled when they stopped; raise maxiter"]
        )
    return fitted, verdict


def _found(likelihood: Likelihood, reached: Reached, method: str | None) -> Found:
    height, verdict = reached.height, reached.verdict
    information, params = height.information, likelihood.params(height.point)
    if not verdict.converged:
        information = floored(information, _LEAST_INFORMATION * likelihood.rows)
    rates = likelihood.rates(height.point)
    is_held = moved_by(np.eye(len(params)), verdict.undetermined)
    information = information / np.outer(rates, rates)
    return Found(likelihood, height, params, information, is_held, reached.iterations, method)


def _record(results: Results, likelihood: Likelihood, reached: Reached) -> None:
    """Put the search's log-likelihood and iterations in the results, or the named optimiser's."""
    if likelihood.is_llf:  # statsmodels' own can overflow, or lose its digits on a boundary
        results.__dict__.setdefault("_cache", {})["llf"] = reached.height.value
    if "mle_retvals" in vars(results):
        results.mle_retvals["iterations"] = reached.iterations
    if reached.named is not None:
        named = vars(unwrap(reached.named))
        # A GLM has an optimiser's account only if a method was named.
        kept = named.keys() & vars(results).keys() if likelihood.is_llf else named.keys()
        results.__dict__.update({n: named[n] for n in kept & {"mle_retvals", "mle_settings"}})


def refuse(model: Model, reason: str) -> NoReturn:
    raise StatsScaleError(f"Cannot fit this {type(model).__name__}: {reason}.")
