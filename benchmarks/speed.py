"""Time statsscale beside its peers, and then each public function on its own."""

import pickle
from functools import partial

import formulaic.transforms
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyfixest
import scipy.linalg
import scipy.stats
import statsmodels.formula
import statsmodels.formula.api as plain
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from timing import best_times, milliseconds, peak_bytes, print_race_header, race

import statsscale as ss
import statsscale.api as smf

RAW, SCALED = "y ~ a * b + c", "y ~ scale(a) * scale(b) + scale(c)"
ENGINES = ("patsy", "formulaic")


def simulate(rows: int, levels: int = 5) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal([10, -4, 100, 0], [3, 2, 20, 5], (rows, 4)), columns=[*"abcy"])
    data["y"] += data.a + data.a * data.b / 10
    data["g"] = pd.Series(rng.permutation(rows) % levels).map("level {}".format).astype("str")
    data["cell"] = np.arange(rows) // 5
    return data


def replicated(data: pd.DataFrame) -> pd.DataFrame:
    return data.assign(**data.groupby("cell")[[*"abcg"]].transform("first"))


def table(fit):
    return fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int()


def under(engine: str, work):
    def run():
        statsmodels.formula.options.formula_engine = engine
        try:
            return work()
        finally:
            statsmodels.formula.options.formula_engine = "patsy"

    return run


def in_each_engine(name: str, work) -> dict:
    return {f"{name} ({engine})": under(engine, work) for engine in ENGINES}


def race_scale(size: int) -> None:
    x = np.random.default_rng(0).normal(50, 7, size)
    peers = {
        "formulaic": lambda: formulaic.transforms.scale(x),
        "StandardScaler": lambda: StandardScaler().fit_transform(x[:, None]),
        "zscore": lambda: scipy.stats.zscore(x, ddof=1),
        "NumPy": lambda: (x - x.mean()) / x.std(ddof=1),
    }
    race(f"`scale`, {size:,} values", 2, lambda: ss.scale(x), peers)


def race_wide_scale(rows: int, columns: int, order: str) -> None:
    x = np.asarray(np.random.default_rng(0).normal(50, 7, (rows, columns)), order=order)
    peers = {
        "NumPy": lambda: (x - x.mean(axis=0)) / x.std(axis=0, ddof=1),
        "StandardScaler": lambda: StandardScaler().fit_transform(x),
    }
    race(f"`scale`, {rows:,} by {columns:,}, in {order} order", 2, lambda: ss.scale(x), peers)


def race_series() -> None:
    """This runs while the process holds large frames, so that freed memory is there for reuse."""
    x = simulate(3_000_000).a
    peers = {
        "pandas": lambda: (x - x.mean()) / x.std(),
        "formulaic": lambda: formulaic.transforms.scale(x),
        "NumPy": lambda: (lambda v: (v - v.mean()) / v.std(ddof=1))(x.to_numpy()),
    }
    race("`scale`, a Series of 3,000,000", 2, lambda: ss.scale(x), peers)


def race_within(groups: int, kind: str) -> None:
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.normal(50, 7, 1_000_000), "g": rng.integers(0, groups, 1_000_000)}
    )
    if kind != "integer":
        data["g"] = data.g.map("school {}".format).astype("str" if kind == "text" else kind)
    peer = {"pandas": lambda: data.x - data.groupby("g", observed=True).x.transform("mean")}
    work = f"`within`, 1,000,000 rows, {groups:,} {kind} groups"
    race(work, 2, lambda: ss.within(data.x, data.g), peer)


def race_against_a_fit(data: pd.DataFrame) -> None:
    """The peer is one OLS fit through the api, so a target of 0.5 means two fits."""
    text, shared = RAW + " + g", replicated(data)
    weighted = smf.gls(text, data, sigma=ss.ar1(0.6)).fit()
    for work, target, ours in [
        ("`compare_scalings` and tables", 1 / 2, lambda: repr(ss.compare_scalings(text, data))),
        (
            "`replicates` and `fit`",
            1 / 3,
            lambda: smf.gls(text, shared, sigma=ss.replicates("cell")).fit(),
        ),
        ("`ols_covariance`", 2, lambda: ss.ols_covariance(weighted)),
    ]:
        race(
            f"{work}, 1,000,000 rows",
            target,
            ours,
            {"an OLS fit": lambda: smf.ols(text, data).fit()},
        )


def race_unscale(work: str, target: float, data: pd.DataFrame, raw: str, scaled: str) -> None:
    """statsmodels sums a fit's residuals when its table is first read; until then, we must."""
    unread, read = (smf.ols(scaled, data).fit() for _ in range(2))
    table(read)
    refit = in_each_engine("refit", lambda: table(plain.ols(raw, data).fit()))
    fits = {"": unread} | ({", scaled table read before": read} if len(data) > 100_000 else {})
    for state, fit in fits.items():
        label = f"`unscale` and table, {work}{state}"
        race(label, target, lambda fit=fit: table(ss.unscale(fit)), refit)


def race_standardized(data: pd.DataFrame) -> None:
    def refit():
        return table(plain.ols(RAW, (data - data.mean()) / data.std()).fit())

    fit = plain.ols(RAW, data).fit()
    peers = in_each_engine("z-score and refit", refit)
    race("`standardized` and table, 1,000,000 rows", 10, lambda: table(ss.standardized(fit)), peers)


def race_both_tables(data: pd.DataFrame) -> None:
    def ours():
        fit = smf.ols("y ~ scale(a) * scale(b) + g", data).fit()
        return table(fit), table(ss.unscale(fit))

    def two_fits(tabulate):
        scores = data.assign(**{name: scipy.stats.zscore(data[name], ddof=1) for name in "ab"})
        return [tabulate("y ~ a * b + g", frame) for frame in (scores, data)]

    work = "scaled and raw tables from a frame, 1,000,000 rows"
    fits = in_each_engine("two fits", lambda: two_fits(lambda *a: table(plain.ols(*a).fit())))
    race(work, 2, ours, fits)
    race(work, 1, ours, {"pyfixest": lambda: two_fits(lambda *a: pyfixest.feols(*a).tidy())})


def race_ar1(small: pd.DataFrame, large: pd.DataFrame) -> None:
    def ours(data):
        return lambda: table(smf.gls(RAW, data, sigma=ss.ar1(0.6)).fit())

    sigma = scipy.linalg.toeplitz(0.6 ** np.arange(len(small)))
    dense = {"dense GLS": lambda: table(plain.gls(RAW, small, sigma=sigma).fit())}
    race("GLS with `ar1(0.6)`, 4,000 rows", 50, ours(small), dense)
    ols = in_each_engine("OLS", lambda: table(plain.ols(RAW, large).fit()))
    race("GLS with `ar1(0.6)`, 1,000,000 rows", 1 / 3, ours(large), ols)


def print_races() -> None:
    print_race_header()
    for size in (1000, 1_000_000, 10_000_000):
        race_scale(size)
    large = simulate(1_000_000)
    for order in "CF":
        race_wide_scale(50_000, 100, order)
    race_wide_scale(5000, 1000, "C")
    race_series()
    for kind in ("integer", "category", "text"):
        race_within(100, kind)
        race_within(100_000, kind)
    numbers = large[[*"abcy"]]
    race_unscale("200 rows", 1, simulate(200), RAW, SCALED)
    race_unscale("1,000,000 rows", 50, numbers, RAW, SCALED)
    race_unscale("2,000 columns", 5, simulate(5000, 1000), "y ~ g * a", "y ~ g * scale(a)")
    race_standardized(numbers)
    race_both_tables(large[[*"abgy"]])
    race_ar1(simulate(4000), numbers)
    race_against_a_fit(large)


def print_memory() -> None:
    print("| rows | peak of `scale`, in outputs | peak of `unscale` and table, kB |")
    print("| ---: | ---: | ---: |")
    for rows in (100_000, 1_000_000):
        data, peaks = simulate(rows), []
        fit = smf.ols(SCALED, data).fit()
        for work, argument in [(ss.scale, data.a), (lambda fit: table(ss.unscale(fit)), fit)]:
            peaks.append(peak_bytes(partial(work, argument)))
        print(f"| {rows:,} | {peaks[0] / (8 * rows):.2f} | {peaks[1] / 1000:.0f} |")


def jobs(data: pd.DataFrame) -> dict:
    """Each job starts from a fit, so that none finds another's cached values."""
    text = SCALED + " + g"
    fit, raw = smf.ols(text, data).fit(), smf.ols(RAW + " + g", data).fit()
    weighted = smf.gls(text, data, sigma=ss.ar1(0.6)).fit()
    shared = replicated(data)
    unfitted, scores = smf.ols(RAW + " + g", data), data.assign(**ss.scale(data[[*"abc"]]))
    prescaled = smf.ols(RAW, scores).fit()
    constants = {"center": data[[*"abc"]].mean(), "scale": data[[*"abc"]].std()}
    pipeline = make_pipeline(StandardScaler(), PolynomialFeatures(), Ridge()).fit(
        data[[*"abc"]], data.y
    )
    saved, draws = pickle.dumps(ss.unscale(fit)), np.ones((1000, len(fit.params)))
    return {
        "`api.ols` and `fit`": lambda: smf.ols(text, data).fit(),
        "... with `within` and `poly`": lambda: smf.ols(
            "y ~ within(a, g) * poly(b, 2)", data
        ).fit(),
        "`unscale`": lambda: ss.unscale(fit),
        "... and `summary()`": lambda: str(ss.unscale(fit).summary()),
        "... and `predict(data)`": lambda: ss.unscale(fit).predict(data),
        "... and `pickle.dumps`": lambda: pickle.dumps(ss.unscale(fit)),
        "... and `rescaling.apply`, 1,000 draws": lambda: ss.unscale(fit).rescaling.apply(draws),
        "... and `rescaling.equations()`": lambda: ss.unscale(fit).rescaling.equations(),
        "`pickle.loads` of that": lambda: pickle.loads(saved),
        "`standardized`": lambda: ss.standardized(raw),
        '`standardized(method="columns")`': lambda: ss.standardized(raw, method="columns"),
        "`linear_hypothesis`": lambda: ss.linear_hypothesis(raw, "a = b"),
        "... and `reduced`": lambda: ss.linear_hypothesis(raw, "a = b").reduced,
        "`unscale(center=, scale=)`": lambda: ss.unscale(prescaled, **constants),
        "`unscale(pipeline)`": lambda: ss.unscale(pipeline),
        "`fit_scaled`, OLS": lambda: ss.fit_scaled(unfitted),
        "`coefficients`": lambda: ss.coefficients(raw),
        "`slopes`": lambda: ss.slopes(fit, "a"),
        "`predictions`": lambda: ss.predictions(fit, "a", by="g"),
        "`johnson_neyman`": lambda: ss.johnson_neyman(fit, "a"),
        "`plot_slopes`": lambda: plt.close(ss.plot_slopes(fit, "a").figure),
        "`plot_predictions`": lambda: plt.close(ss.plot_predictions(fit, "a", by="g").figure),
        "`compare_scalings` and tables": lambda: repr(ss.compare_scalings(RAW + " + g", data)),
        "`ar1()` by REML and `fit`": lambda: smf.gls(text, data, sigma=ss.ar1()).fit(),
        "`replicates` and `fit`": lambda: smf.gls(text, shared, sigma=ss.replicates("cell")).fit(),
        "`ols_covariance`": lambda: ss.ols_covariance(weighted),
    }


def print_functions() -> None:
    columns = {}
    for engine in ENGINES:
        for rows in (200, 100_000, 1_000_000):
            times = under(engine, lambda n=rows: best_times(jobs(simulate(n))))()
            columns[f"{engine}, {rows:,}"] = {job: milliseconds(t) for job, t in times.items()}
    print(f"| ms, by engine and rows | {' | '.join(columns)} |")
    print("| --- |" + " ---: |" * len(columns))
    for job, row in pd.DataFrame(columns).iterrows():
        print(f"| {job} | {' | '.join(row)} |")
