"""From an `ARIMA` or `SARIMAX` model to its maximum."""

import numpy as np
from statsmodels.tsa.arima.model import ARIMA

from statsscale._likelihood.climb import height_at, is_interior, search
from statsscale._search.arima.problem import ARIMAProblem
from statsscale._search.arima.results import raw_results
from statsscale._search.solve import OF_AN_OPTIMISER, Reached, reach, refuse
from statsscale._search.verdict import Verdict
from statsscale._statsmodels.families.fitting import Keywords
from statsscale._typing import Model, Results

_RIVAL = 2.0  # of the log-likelihood: the data hardly tell two peaks this close apart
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
    reached = _solve(problem, keywords)
    verdict = reached.verdict._replace(remarks=reached.verdict.remarks + _rival(problem, reached))
    fitted = problem.likelihood.params(reached.height.point)
    results = raw_results(problem, fitted, verdict.undetermined, keywords)
    inner = results._results
    inner.converged = verdict.converged
    inner.mle_settings = {"optimizer": keywords.get("method", "newton")}
    inner.mle_retvals = {"converged": verdict.converged, "iterations": reached.iterations}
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


def _solve(problem: ARIMAProblem, given: Keywords) -> Reached:
    raw, keywords, count = problem.raw, dict(given), len(problem.raw.param_names)
    if (start := given.get("start_params")) is not None:
        if len(start) != count:
            refuse(raw, f"start_params has {len(start)} values, not {count}. Pass one for each")
        if raw.concentrate_scale:
            start = np.append(start, problem.size**2)
        keywords["start_params"] = problem.as_fitted(np.asarray(start, float))
        problem.likelihood.looks_around = False
    if callback := given.get("callback"):
        keywords["callback"] = lambda fitted: callback(problem.params(fitted)[:count])

    def run(keywords: Keywords) -> Results:
        options = {name: keywords[name] for name in keywords.keys() & OF_AN_OPTIMISER}
        quiet = {"callback": None, "warn_convergence": False, "cov_type": "none"}
        return problem.model.fit(**{"maxiter": 1000, "disp": 0} | options | quiet)

    return reach(raw, problem.likelihood, keywords, run, problem.names_moved_by)


def _rival(problem: ARIMAProblem, reached: Reached) -> list[str]:
    """Beside a maximum with a unit root, describe any peak inside that is nearly as high."""
    likelihood, top = problem.likelihood, reached.height
    if not (likelihood.looks_around and likelihood.boundaries(top.point)):
        return []
    likelihood.looks_around = False
    for value, doubt, point in likelihood.peaks:
        is_candidate = value + doubt > top.value - _RIVAL and not likelihood.is_beside_unit_root(
            point
        )
        if is_candidate and (start := height_at(likelihood, point)):
            other = search(likelihood, start)
            gap = top.value - other.height.value
            if is_interior(likelihood, other) and 0 <= gap < _RIVAL:
                params = problem.params(likelihood.params(other.height.point))
                listed = ", ".join(f"{each:.8g}" for each in params[: len(problem.raw.param_names)])
                return [
                    f"a peak with no unit root is only {gap:.2f} lower in log-likelihood, and its "
                    f"errors may be sounder; for that one, pass start_params=[{listed}]"
                ]
    return []
