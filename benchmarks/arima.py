"""Fit real series with ARIMA errors, plainly and by fit_scaled; and simulate what that changes."""

import json
import time
import warnings

import numpy as np
import pandas as pd
from arima_cases import MAXIMA, NO_SEASON, cases
from joblib import Parallel, delayed
from statsmodels.tsa.api import ARIMA, arma_generate_sample

from statsscale import fit_scaled

REACHED = 0.01  # of the log-likelihood
WAYS = {"plain": lambda model: model.fit(), "fit_scaled": fit_scaled}


def _timed(way, case) -> tuple[float, float, bool]:
    """Return the height on the dense covariance, the best time of two, and the verdict."""
    times = []
    for model in (case.model(), case.model()):
        start = time.perf_counter()
        try:
            fit = way(model)
        except np.linalg.LinAlgError:
            return -np.inf, np.nan, False
        times.append(time.perf_counter() - start)
    try:
        return case.height_of(fit), min(times), fit.mle_retvals["converged"]
    except (ValueError, np.linalg.LinAlgError):  # at an AR unit root
        return -np.inf, min(times), False


def outcomes() -> pd.DataFrame:
    maxima, rows = json.loads(MAXIMA.read_text()), {}
    for case in cases():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            plain, ours = (_timed(way, case) for way in WAYS.values())
        kind = "no regressors" if case.x is None else "regressors"
        rows[case.name] = {
            "kind": kind if case.season == NO_SEASON else "seasonal",
            "plain": plain[0] - maxima[case.name],
            "ours": ours[0] - maxima[case.name],
            "converged": ours[2],
            "time": ours[1] / plain[1],
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def print_arima() -> None:
    found = outcomes()
    print("| models | count | plain fit reaches | `fit_scaled` reaches | exceeds | ", end="")
    print("is below the plain fit | says not converged | time in plain fits: median | worst |")
    print("| --- |" + " ---: |" * 8)
    for kind, rows in [*found.groupby("kind"), ("all", found)]:
        counts = [
            rows.plain > -REACHED,
            rows.ours > -REACHED,
            rows.ours > REACHED,
            rows.ours < rows.plain - REACHED,
            ~rows.converged,
        ]
        cells = [kind, len(rows), *map(sum, counts), *rows.time.quantile([0.5, 1]).round(1)]
        print(f"| {' | '.join(map(str, cells))} |")


def _one_series(seed: int, order: tuple, rows: int = 100, ahead: int = 10) -> list:
    """The errors are ARMA(1, 1), and the regressor is AR(1), with a true coefficient of 1."""
    normal = np.random.default_rng(seed).standard_normal
    x = arma_generate_sample([1, -0.7], [1], rows + ahead, distrvs=normal, burnin=100)
    y = x + arma_generate_sample([1, -0.6], [1, 0.3], rows + ahead, distrvs=normal, burnin=100)
    found = []
    for way in WAYS.values():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            fit = way(ARIMA(y[:rows], x[:rows], order))
        lower, upper = fit.conf_int()[1]
        misses = fit.forecast(ahead, exog=x[rows:]) - y[rows:]
        found.append(
            [lower < 1 < upper, misses[0] ** 2, np.mean(misses**2), np.isnan(fit.bse).any()]
        )
    return found


def print_lags(repeats: int = 400) -> None:
    print("| order | fit | coverage, % | RMS error 1 step ahead | 1 to 10 steps | unit root, % |")
    print("| --- | --- |" + " ---: |" * 4)
    for order in [(1, 0, 1), (2, 0, 2), (3, 0, 3)]:
        runs = Parallel(-1)(delayed(_one_series)(seed, order) for seed in range(repeats))
        for way, (covers, first, later, flagged) in zip(WAYS, np.mean(runs, axis=0), strict=True):
            errors = f"{np.sqrt(first):.3f} | {np.sqrt(later):.3f}"
            print(f"| {order} | {way} | {100 * covers:.1f} | {errors} | {100 * flagged:.0f} |")
