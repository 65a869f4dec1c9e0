"""Time statsscale beside its peers, and then each public function on its own."""

import pickle
import tracemalloc

import formulaic.transforms
import numpy as np
import pandas as pd
import pyfixest
import scipy.linalg
import scipy.stats
import statsmodels.formula
import statsmodels.formula.api as plain
from sklearn.preprocessing import StandardScaler
from timing import best_times, milliseconds, race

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
    print("| work | statsscale, ms | fastest peer, ms | times faster | target |")
    print("| --- | ---: | ---: | ---: | ---: |")
    race_scale(1_000_000)
    race_scale(10_000_000)
    large = simulate(1_000_000)
    numbers = large[[*"abcy"]]
    race_unscale("200 rows", 1, simulate(200), RAW, SCALED)
    race_unscale("1,000,000 rows", 50, numbers, RAW, SCALED)
    race_unscale("2,000 columns", 5, simulate(5000, 1000), "y ~ g * a", "y ~ g * scale(a)")
    race_standardized(numbers)
    race_both_tables(large[[*"abgy"]])
    race_ar1(simulate(4000), numbers)


def print_memory() -> None:
    print("| rows | peak of `scale`, in outputs | peak of `unscale` and table, kB |")
    print("| ---: | ---: | ---: |")
    for rows in (100_000, 1_000_000):
        data, peaks = simulate(rows), []
        fit = smf.ols(SCALED, data).fit()
        for work, argument in [(ss.scale, data.a), (lambda fit: table(ss.unscale(fit)), fit)]:
            tracemalloc.start()
            work(argument)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        print(f"| {rows:,} | {peaks[0] / (8 * rows):.2f} | {peaks[1] / 1000:.0f} |")


def jobs(data: pd.DataFrame) -> dict:
    """Each job starts from a fit, so that none finds another's cached values."""
    text = SCALED + " + g"
    fit, raw = smf.ols(text, data).fit(), smf.ols(RAW + " + g", data).fit()
    weighted = smf.gls(text, data, sigma=ss.ar1(0.6)).fit()
    saved, draws = pickle.dumps(ss.unscale(fit)), np.ones((1000, len(fit.params)))
    return {
        "`api.ols` and `fit`": lambda: smf.ols(text, data).fit(),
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
        "`slopes`": lambda: ss.slopes(fit, "a"),
        "`compare_scalings` and tables": lambda: repr(ss.compare_scalings(RAW + " + g", data)),
        "`ar1()` by REML and `fit`": lambda: smf.gls(text, data, sigma=ss.ar1()).fit(),
        "`replicates` and `fit`": lambda: smf.gls(text, data, sigma=ss.replicates("cell")).fit(),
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
