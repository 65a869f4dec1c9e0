"""Time fit_scaled beside a raw fit, and coefficients beside the fit and a bootstrap."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel
from timing import best_times, milliseconds, print_race_header, race

import statsscale.api as smf
from statsscale import coefficients, fit_scaled


def simulate(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, rows))
    signal = 0.4 * a - 0.3 * b + 0.1 * a * b + 0.2 * c
    columns = {
        "y": signal + rng.normal(size=rows),
        "yes": 1 * (rng.random(rows) < expit(signal)),
        "count": rng.poisson(np.exp(signal) * rng.gamma(2, 0.5, rows)),
        "grade": np.digitize(signal + rng.logistic(size=rows), [-1, 0, 1]),
        "share": rng.beta(10 * expit(signal), 10 * expit(-signal)),
    }
    return pd.DataFrame(
        {
            "age": 45 + 12 * a,
            "income": 50 + 20 * b,
            "school": 12 + 3 * c,
            "firm": np.arange(rows) // 20,
            **columns,
        }
    )


def print_fitting() -> None:
    """The model is built beforehand, so these are the times of fitting alone."""
    warnings.simplefilter("ignore")
    print_race_header()
    data, terms = simulate(100_000), "age * income + I(age**2) + school"
    for units, frame in {"thousands": data, "dollars": data.eval("income = 1000 * income")}.items():
        for name, model in {
            "negative binomial": smf.negativebinomial(f"count ~ {terms}", frame),
            "ordered": OrderedModel.from_formula(f"grade ~ {terms}", frame, distr="logit"),
            "beta": BetaModel.from_formula(f"share ~ {terms}", frame),
        }.items():
            work, ours = f"{name}, 100,000 rows, income in {units}", partial(fit_scaled, model)
            raw = partial(model.fit, method="bfgs", maxiter=1000, disp=0)
            if raw().llf > ours().llf - 0.01:
                race(work, 2, ours, {"raw BFGS": raw})
            else:
                own = milliseconds(best_times({work: ours})[work])
                print(f"| {work} | {own} | raw BFGS misses the maximum | | |")
    for rows in (1000, 100_000, 1_000_000):
        data = simulate(rows)
        for name, model, options in [
            ("OLS", smf.ols(f"y ~ {terms}", data), {}),
            ("logit", smf.logit(f"yes ~ {terms}", data), {"disp": 0}),
            ("GLM", smf.glm(f"count ~ {terms}", data, family=sm.families.Poisson()), {}),
        ]:
            peer = {"raw": lambda m=model, o=options: m.fit(**o).bse}
            race(f"{name}, {rows:,} rows", 1 / 1.5, lambda m=model: fit_scaled(m).bse, peer)


def bootstrap(fit, repeats: int = 1000) -> np.ndarray:
    """Refit on arrays, which is the quickest way, standardizing each sample afresh."""
    rng = np.random.default_rng(0)
    columns = fit.model.data.frame[["age", "income", "school", "y"]].to_numpy()
    draws = []
    for _ in range(repeats):
        sample = columns[rng.integers(len(columns), size=len(columns))]
        a, b, c, y = ((sample - sample.mean(axis=0)) / sample.std(axis=0, ddof=1)).T
        draws.append(sm.OLS(y, np.column_stack([np.ones(len(y)), a, b, a * b, c])).fit().params)
    return np.std(draws, axis=0)


def print_report() -> None:
    print_race_header()
    data, terms, peaks = simulate(1_000_000), "age * income + school", []
    clusters = {"cov_type": "cluster", "cov_kwds": {"groups": data.firm.to_numpy()}}
    for name, run in {
        "OLS": lambda: smf.ols(f"y ~ {terms}", data).fit(),
        "OLS with clusters": lambda: smf.ols(f"y ~ {terms}", data).fit(**clusters),
        "logit": lambda: smf.logit(f"yes ~ {terms}", data).fit(disp=0),
        "logit with HC0": lambda: smf.logit(f"yes ~ {terms}", data).fit(disp=0, cov_type="HC0"),
    }.items():
        fit = run()
        race(
            f"`coefficients`, {name}, 1,000,000 rows",
            1,
            lambda fit=fit: coefficients(fit),
            {"the fit": run},
        )
        tracemalloc.start()
        coefficients(fit)
        peaks.append(f"{name} {tracemalloc.get_traced_memory()[1] / fit.model.exog.nbytes:.2f}")
        tracemalloc.stop()

    data = simulate(1000)
    fit, work = smf.ols(f"y ~ {terms}", data).fit(), "`coefficients`, OLS, 1,000 rows"
    scaled = "scale(y) ~ scale(age) * scale(income) + scale(school)"

    def from_formulas():
        return [
            smf.ols(scaled, data.sample(frac=1, replace=True)).fit().params for _ in range(1000)
        ]

    race(work, 100, lambda: coefficients(fit), {"1,000 refits of the formula": from_formulas})
    race(work, 100, lambda: coefficients(fit), {"1,000 refits on arrays": lambda: bootstrap(fit)})
    print(f"\nPeak memory of `coefficients`, in designs: {', '.join(peaks)}.")
