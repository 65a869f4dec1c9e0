"""Time Cox, conditional and variance-component fits against statsmodels' own, and against R.

R takes part if RSCRIPT names an Rscript that has survival and lme4.
"""

import os
import subprocess
import tempfile
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.formula.api as plain
from timing import best_times, milliseconds, peak_bytes

import statsscale.api as smf
from statsscale import coefficients, fit_scaled

TERMS = "x0 + x1 + x2 + x3 + x4"
PLAIN_ROWS = 20_000  # beyond this, a plain fit takes minutes


def simulate(rows: int) -> pd.DataFrame:
    rng, row = np.random.default_rng(0), np.arange(rows)
    x = rng.normal(size=(rows, 5))
    eta = x @ [0.5, -0.3, 0.2, 0, 0.1]
    frame = pd.DataFrame(50 + 10 * x, columns=TERMS.split(" + "))
    frame["time"], frame["status"] = rng.exponential(np.exp(-eta)), 1 * (rng.random(rows) < 0.7)
    frame["months"], frame["entry"] = np.ceil(12 * frame.time), frame.time * rng.random(rows) / 2
    frame["shift"], frame["slope"] = 0.2 * rng.normal(size=rows), x[:, 0]
    frame["five"], frame["ten"], frame["school"] = row // 5, row // 10, row // 50
    utility = pd.Series(eta + rng.gumbel(size=rows))
    frame["one"] = 1 * (utility.groupby(frame.five).rank(ascending=False) == 1)
    frame["several"] = 1 * (rng.logistic(eta - 1) > 0)
    frame["counts"] = rng.poisson(np.exp(eta + rng.normal(size=rows)[frame.five]))
    effects = rng.normal(size=(3, rows))
    noise = eta + effects[0, frame.school] + rng.normal(size=rows)
    frame["nested"] = noise + 0.7 * effects[1, frame.five]
    frame["sloped"] = noise + 0.5 * effects[2, frame.school] * frame.slope
    return frame


class Work(NamedTuple):
    """`build` takes a formula interface and the frame. `r` is R's call on the frame d."""

    build: Callable
    r: str | None
    has_groups: bool = False


def cox(response: str, **options) -> Callable:
    return lambda api, d: api.phreg(f"{response} ~ {TERMS}", d, status="status", **options)


def conditional(name: str, response: str, sets: str) -> Callable:
    return lambda api, d: getattr(api, name)(f"{response} ~ 0 + {TERMS}", d, groups=sets)


def mixed(response: str, component: str) -> Callable:
    options = {"groups": "school", "re_formula": "1", "vc_formula": {"v": component}}
    return lambda api, d: api.mixedlm(f"{response} ~ {TERMS}", d, **options)


WORKS = {
    "Cox, no ties": Work(cox("time", ties="efron"), f"coxph(Surv(time, status) ~ {TERMS}, d)"),
    "Cox, Efron ties": Work(
        cox("months", ties="efron"), f"coxph(Surv(months, status) ~ {TERMS}, d)"
    ),
    "Cox, Breslow ties": Work(
        cox("months"), f"coxph(Surv(months, status) ~ {TERMS}, d, ties = 'breslow')"
    ),
    "Cox, strata, entry and offset": Work(
        cox("time", strata="school", entry="entry", offset="shift"),
        f"coxph(Surv(entry, time, status) ~ {TERMS} + strata(school) + offset(shift), d, "
        "timefix = FALSE)",
    ),
    "Cox, `groups=`": Work(
        cox("time"), f"coxph(Surv(time, status) ~ {TERMS}, d, cluster = five)", has_groups=True
    ),
    "Conditional logit, 1 case in 5": Work(
        conditional("conditional_logit", "one", "five"), f"clogit(one ~ {TERMS} + strata(five), d)"
    ),
    "Conditional logit, several in 10": Work(
        conditional("conditional_logit", "several", "ten"),
        f"clogit(several ~ {TERMS} + strata(ten), d)",
    ),
    "Conditional Poisson, sets of 5": Work(
        conditional("conditional_poisson", "counts", "five"), None
    ),
    "Nested components": Work(
        mixed("nested", "0 + C(five)"), f"lmer(nested ~ {TERMS} + (1 | school / five), d)"
    ),
    "Uncorrelated slope": Work(
        mixed("sloped", "0 + slope"), f"lmer(sloped ~ {TERMS} + (slope || school), d)"
    ),
}


def _times_in_r(frame: pd.DataFrame) -> dict[str, float]:
    if "RSCRIPT" not in os.environ:
        return {}
    calls = {name: work.r for name, work in WORKS.items() if work.r}
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "d.csv"), index=False)
        lines = ["library(survival)", "library(lme4)", "d <- read.csv('d.csv')"]
        lines += [f"cat(min(replicate(3, system.time({c})[[3]])), '')" for c in calls.values()]
        Path(folder, "times.R").write_text("\n".join(lines))
        command = [os.environ["RSCRIPT"], "times.R"]
        printed = subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL)
    return dict(zip(calls, map(float, printed.split()), strict=True))


def _seconds(function: Callable) -> float:
    return timeit.timeit(function, number=1)


def _cells(work: Work, frame: pd.DataFrame, in_r: float | None) -> list[str]:
    model, options = work.build(smf, frame), {"groups": frame.five} if work.has_groups else {}
    ways = {
        "build": partial(work.build, smf, frame),
        "fit": lambda: fit_scaled(model, **options).bse,
    }
    times = best_times(ways, budget=1, least=2)
    cells = [*map(milliseconds, times.values()), f"{peak_bytes(ways['fit']) / 1e6:.0f}", "", ""]
    if len(frame) <= PLAIN_ROWS:
        own = work.build(plain, frame)
        seconds = _seconds(lambda: own.fit(**options).bse)
        cells[3] = f"{milliseconds(seconds)} ({seconds / times['fit']:.0f})"
    if in_r:
        cells[4] = f"{milliseconds(in_r)} ({in_r / times['fit']:.1f})"
    for read in (lambda fit: fit.summary(), coefficients):
        fits = [fit_scaled(model, **options) for _ in range(2)]
        cells.append(milliseconds(min(_seconds(partial(read, fit)) for fit in fits)))
    return cells


def print_risk(sizes: tuple = (20_000, 200_000)) -> None:
    warnings.simplefilter("ignore")
    print("| rows | work | building, ms | `fit_scaled`, ms | MB | plain fit, ms (times) | ", end="")
    print("R's whole call, ms (times) | `summary()`, ms | `coefficients`, ms |")
    print("| ---: | --- |" + " ---: |" * 7)
    for rows in sizes:
        frame = simulate(rows)
        in_r = _times_in_r(frame)
        for name, work in WORKS.items():
            cells = _cells(work, frame, in_r.get(name))
            print(f"| {rows:,} | {name} | {' | '.join(cells)} |", flush=True)


def print_effects() -> None:
    """Time the first read of what a mixed fit of 4,000 groups predicts."""
    frame = simulate(40_000)
    print("| model | attribute | `fit_scaled`, ms | plain fit, ms |\n| --- | --- | ---: | ---: |")
    for name, options in [
        ("Random slope", {"re_formula": "slope"}),
        ("Nested components", {"re_formula": "1", "vc_formula": {"v": "0 + C(five)"}}),
    ]:
        model = smf.mixedlm(f"nested ~ {TERMS}", frame, groups="ten", **options)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            own = model.fit(fit_scaled(model).params_object, maxiter=1, method="bfgs")
            for attribute in ("random_effects", "fittedvalues", "resid"):
                turns = []
                for _ in range(3):
                    own._results._cache = {}
                    reads = [partial(getattr, fit, attribute) for fit in (fit_scaled(model), own)]
                    turns.append(list(map(_seconds, reads)))
                times = np.min(turns, axis=0)
                print(f"| {name} | `{attribute}` | {' | '.join(map(milliseconds, times))} |")
