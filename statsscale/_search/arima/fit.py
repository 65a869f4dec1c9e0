"""From an `ARIMA` or `SARIMAX` model to its maximum."""

from typing import Any

import numpy as np
from statsmodels.tsa.arima.model import ARIMA

from statsscale._likelihood.climb import LIMIT, height_at, search
from statsscale._search.arima.problem import ARIMAProblem
from statsscale._search.arima.results import raw_results
from statsscale._search.solve import OF_AN_OPTIMISER, refuse
from statsscale._search.verdict import Verdict, judge
from statsscale._statsmodels.families.fitting import Keywords
from statsscale._typing import Array, Model, Results

_KEYWORDS = OF_AN_OPTIMISER | {"cov_type", "cov_kwds", "full_output", "optim_score"}
_DEFAULTS = dict.fromkeys(["includes_fixed", "return_params", "low_memory", "gls"], False)
_DEFAULTS["transformed"] = True
_OPTIONS = set(
    "order seasonal_order trend trend_offset measurement_error simple_differencing "
    "enforce_stationarity enforce_invertibility hamilton_representation concentrate_scale "
    "time_varying_regression mle_regression missing hasconst dates freq validate_specification "
    "loglikelihood_burn initial_variance tolerance".split()
)


def fit_arima(raw: Model, given: Keywords) -> tuple[Results, Verdict]:
    keywords = {n: v for n, v in given.items() if v is not None and v is not _DEFAULTS.get(n)}
    inexact = _inexact_options(raw)
    if isinstance(raw, ARIMA):  # whose `method` is an estimator, with the optimiser's options apart
        if (estimator := keywords.pop("method", "statespace")) != "statespace":
            inexact.append(f"method={estimator!r}")
        keywords |= keywords.pop("method_kwargs", {})
    for name in [*inexact, *sorted(keywords.keys() - _KEYWORDS)]:
        refuse(raw, f"fit_scaled has no exact map for {name}. Leave that out, or call model.fit")

    problem = ARIMAProblem(raw)
    fitted, iterations, verdict = _solve(problem, keywords)
    results = raw_results(problem, fitted, verdict.undetermined, keywords)
    inner = results._results
    inner.converged = verdict.converged
    inner.mle_settings = {"optimizer": keywords.get("method", "newton")}
    inner.mle_retvals = {"converged": verdict.converged, "iterations": iterations}
    return results, verdict


def _inexact_options(raw: Model) -> list[str]:
    """List the options that are tied to the model's own units, or that we do not know."""
    start = raw.ssm.initialization
    blocks = start.blocks or {range(raw.k_states): start}
    kinds = [block.initialization_type for states, block in blocks.items() for _ in states]
    usual = ["diffuse" if raw.use_exact_diffuse else "approximate_diffuse"] * raw.k_states
    if raw.enforce_stationarity:
        usual[raw._k_states_diff :] = ["stationary"] * raw._k_order
    has_relative_noise = raw.measurement_error and raw.concentrate_scale
    checks = {
        "time_varying_regression": raw.time_varying_regression,
        "mle_regression=False": raw.state_regression,
        "fixed parameters (fix_params)": raw._has_fixed_params,
        "an initialization of your own": kinds != usual,
        "measurement_error with concentrate_scale": has_relative_noise,
    }
    return [name for name in checks if checks[name]] + sorted(set(raw._init_keys) - _OPTIONS)


def _solve(problem: ARIMAProblem, keywords: Keywords) -> tuple[Array, int, Verdict]:
    raw, likelihood = problem.raw, problem.likelihood
    starts, count = likelihood.starts, len(raw.param_names)
    if (given := keywords.get("start_params")) is not None:
        if len(given) != count:
            refuse(raw, f"start_params has {len(given)} values, not {count}. Pass one for each")
        with_variance = np.append(given, [problem.size**2] * raw.concentrate_scale)
        starts = [likelihood.point(problem.as_fitted(with_variance))]
    start = next(filter(None, (height_at(likelihood, point) for point in starts)), None)

    limit, callback = keywords.get("maxiter", LIMIT), keywords.get("callback")
    is_named = "method" in keywords
    if is_named and start:  # the search then only finds out how well that did
        options = {name: keywords[name] for name in keywords.keys() & OF_AN_OPTIMISER}
        ours = {"start_params": likelihood.params(start.point), "warn_convergence": False}
        ours |= {"return_params": True, "callback": None}
        found = problem.model.fit(**{"maxiter": 1000, "disp": 0} | options | ours)
        start, limit, callback = height_at(likelihood, likelihood.point(found)), LIMIT, None
    if start is None:
        refuse(raw, "its likelihood is not finite. Leave out start_params and method")

    def report(point: Array) -> Any:
        return callback and callback(problem.params(likelihood.params(point))[:count])

    best = search(likelihood, start, limit, report)
    reached = start if is_named else best.height
    verdict = judge(likelihood, best, reached.value, problem.names_moved_by)
    return likelihood.params(reached.point), best.iterations, verdict
