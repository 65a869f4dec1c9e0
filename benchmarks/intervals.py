"""Simulate how often the 95% intervals of standardized coefficients hold the population's.

The predictors are skewed, their effects are strong, and they interact. The population's values
follow from the model that draws the data.
"""

import warnings
from itertools import product

import numpy as np
import pandas as pd
import statsmodels.api as sm
from joblib import Parallel, delayed
from scipy.special import expit
from statsmodels.discrete import truncated_model as truncated
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import statsscale.api as smf
from statsscale import coefficients, fit_scaled

F, TEXT, GROUP_SIZE = sm.families, "y ~ a * b", 5
# The effects of a, b and their product, each per SD of the population, and at its means.
EFFECTS = np.array([1.0, 0.6, 0.3])


def draw(rng, rows: int, respond, size: float) -> pd.DataFrame:
    a, b = rng.gamma(4, 0.5, (2, rows))  # mean 2, SD 1, skewness 1
    group = np.arange(rows) // GROUP_SIZE
    signal = size * EFFECTS @ [a - 2, b - 2, (a - 2) * (b - 2)]
    shared = rng.normal(size=rows // GROUP_SIZE)[group]
    return pd.DataFrame({"a": a, "b": b, "group": group, "y": respond(rng, signal, shared)})


def normal(rng, signal, shared):
    return signal + 0.7 * rng.normal(size=len(signal))


def grouped(rng, signal, shared):
    return signal + 0.5 * shared + 0.5 * rng.normal(size=len(signal))


def binary(rng, signal, shared):
    return 1 * (rng.random(len(signal)) < expit(signal))


def counts(rng, signal, shared):
    return rng.poisson(np.exp(1.5 + signal))


def dispersed(rng, signal, shared):
    return rng.poisson(np.exp(1.5 + signal) * rng.gamma(5, 0.2, len(signal)))


def three_levels(rng, signal, shared):
    return np.argmax(np.outer(signal, [0, 1, 1]) + rng.gumbel(size=(len(signal), 3)), axis=1)


def of(cls, text=TEXT, options=None, **keywords):
    return lambda d: fit_scaled(cls.from_formula(text, d, **keywords), **(options or {}))


# Each has a fit, a response, the size of the effects, and the error variance if it is linear.
FAMILIES = {
    "OLS": (of(sm.OLS), normal, 1, 0.49),
    "OLS, clustered": (
        lambda d: smf.ols(TEXT, d).fit(cov_type="cluster", cov_kwds={"groups": d.group}),
        grouped,
        1,
        0.5,
    ),
    "RLM": (of(sm.RLM), normal, 1, 0.49),
    "QuantReg": (lambda d: smf.quantreg(TEXT, d).fit(), normal, 1, 0.49),
    "GLM, Gaussian": (of(sm.GLM), normal, 1, 0.49),
    "GLM, gamma": (
        of(sm.GLM, family=F.Gamma(F.links.Log())),
        lambda r, s, _: np.exp(s) * r.gamma(5, 0.2, len(s)),
        0.5,
        None,
    ),
    "GEE, Gaussian": (
        lambda d: smf.gee(TEXT, "group", d, cov_struct=sm.cov_struct.Exchangeable()).fit(),
        grouped,
        1,
        0.5,
    ),
    "GEE, Poisson": (
        lambda d: smf.gee(TEXT, "group", d, family=F.Poisson()).fit(),
        counts,
        0.4,
        None,
    ),
    "MixedLM": (lambda d: fit_scaled(smf.mixedlm(TEXT, d, groups="group")), grouped, 1, 0.5),
    "Logit": (of(sm.Logit), binary, 1.5, None),
    "Probit": (of(sm.Probit), lambda r, s, _: 1 * (s > r.normal(size=len(s))), 1, None),
    "MNLogit": (of(sm.MNLogit), three_levels, 1.5, None),
    "Poisson": (of(sm.Poisson), counts, 0.4, None),
    "Poisson, HC0": (of(sm.Poisson, options={"cov_type": "HC0"}), counts, 0.4, None),
    "NegativeBinomial": (of(sm.NegativeBinomial), dispersed, 0.4, None),
    "ZeroInflatedPoisson": (
        of(sm.ZeroInflatedPoisson),
        lambda r, s, _: counts(r, s, _) * (r.random(len(s)) < 0.7),
        0.4,
        None,
    ),
    "TruncatedLFPoisson": (
        of(truncated.TruncatedLFPoisson),
        lambda r, s, _: counts(r, s + 1, _),
        0.4,
        None,
    ),
    "BetaModel": (
        of(BetaModel),
        lambda r, s, _: r.beta(30 * expit(s), 30 * expit(-s)).clip(1e-12, 1 - 1e-12),
        0.5,
        None,
    ),
    "OrderedModel": (
        of(OrderedModel, distr="logit"),
        lambda r, s, _: np.digitize(s + r.logistic(size=len(s)), [-1, 1]),
        1.5,
        None,
    ),
    "PHReg": (of(sm.PHReg), lambda r, s, _: r.exponential(np.exp(-s)), 1, None),
    "HurdleCountModel": (
        of(truncated.HurdleCountModel),
        lambda r, s, _: counts(r, s - 1, _),
        0.4,
        None,
    ),
    "ConditionalLogit": (
        lambda d: fit_scaled(smf.conditional_logit("y ~ 0 + a * b", d, groups="group")),
        lambda r, s, shared: binary(r, s + shared, None),
        1,
        None,
    ),
    "ConditionalPoisson": (
        lambda d: fit_scaled(smf.conditional_poisson("y ~ 0 + a * b", d, groups="group")),
        counts,
        0.4,
        None,
    ),
}


def coverage(sample, names, truth, repeats: int = 1000, **options) -> np.ndarray:
    """Return the percentage of intervals that hold each `truth`. Failed fits are left out."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(repeats):
        try:
            results = sample(rng)
            table = coefficients(results, **options)
        except (ValueError, np.linalg.LinAlgError):  # as when an outcome is never drawn
            continue
        if getattr(results, "converged", True):
            labels = table.index.get_level_values(-1)
            if isinstance(results.model, truncated.HurdleCountModel):  # whose rows are numbered
                labels = labels.map({"x1": "a", "x2": "b", "x3": "a:b"})
            rows = table[labels.isin(names)][: len(names)]
            covered.append((rows.beta_lower < truth) & (truth < rows.beta_upper))
    return 100 * np.mean(covered, axis=0)


def span(shares: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(f"{each:.1f}" for each in (shares.min(), shares.max())))


def family_row(name: str) -> str:
    warnings.simplefilter("ignore")
    fit, respond, size, noise = FAMILIES[name]
    cells = []
    for rows, strength, moments in [
        *((rows, size, None) for rows in (20, 50, 100, 400)),
        (100, 0, None),
        (400, size, "fixed"),
    ]:
        spread = 1 if noise is None else np.sqrt(strength**2 * EFFECTS @ EFFECTS + noise)

        def sample(rng, rows=rows, strength=strength):
            return fit(draw(rng, rows, respond, strength))

        truth = strength * EFFECTS / spread
        cells.append(span(coverage(sample, ["a", "b", "a:b"], truth, moments=moments)))
    return f"| {name} | {' | '.join(cells)} |"


def print_coverage() -> None:
    print("| family | 20 rows | 50 | 100 | 400 | 100, no effect | 400, fixed moments |")
    print("| --- |" + " ---: |" * 6)
    for row in Parallel(n_jobs=-1, return_as="generator")(map(delayed(family_row), FAMILIES)):
        print(row, flush=True)


def small_level(size: int):
    def sample(rng):
        data = pd.DataFrame({"x": rng.normal(size=50), "rare": np.arange(50) < size})
        return smf.ols("y ~ x + rare", data.assign(y=data.x + rng.normal(size=50))).fit()

    return sample, ["rare[T.True]"], 0


def entity_dummies(count: int):
    def sample(rng):
        firm = np.arange(10 * count) // 10
        x, level = rng.normal(size=len(firm)), rng.normal(size=count)[firm]
        data = pd.DataFrame({"x": x, "firm": firm, "y": x + level + rng.normal(size=len(x))})
        return smf.ols("y ~ x + C(firm)", data).fit(cov_type="cluster", cov_kwds={"groups": firm})

    return sample, ["x"], 3**-0.5


def binomial_counts(rng):
    x = rng.normal(size=40)
    data = pd.DataFrame({"x": x, "s": rng.binomial(100, expit(x))})
    return smf.glm("s + I(100 - s) ~ x", data, family=F.Binomial()).fit()


def unequal_variances(build, rows: int):
    def sample(rng):
        x = rng.normal(size=rows)
        return build(
            "y ~ x", pd.DataFrame({"x": x, "y": 0.5 * x + abs(x) * rng.normal(size=rows)})
        ).fit()

    return sample, ["x"], 0.5 / 1.25**0.5


def two_levels(count: int, spread: float):
    """Groups of 5 to 15 rows. `spread` is the SD of the groups' own effects, and the rows' is 1."""

    def sample(rng):
        group = np.repeat(np.arange(count), rng.integers(5, 16, count))
        z, level = rng.normal(size=(2, count))[:, group]
        x = rng.normal(size=len(group))
        y = 0.5 * x + 0.6 * spread * z + spread * level + rng.normal(size=len(group))
        data = pd.DataFrame({"x": x, "z": z, "y": y, "group": group})
        return fit_scaled(smf.mixedlm("y ~ within(x, group) + z", data, groups="group"))

    # The SD of a deviation from its own group's mean is a little below 1.
    return sample, ["within(x, group)", "z"], np.array([0.5 * (0.9 / 1.25) ** 0.5, 0.6 / 1.36**0.5])


def print_levels() -> None:
    warnings.simplefilter("ignore")
    print("| groups | SD of their effects | level 1 | level 2 |\n| ---: | ---: | ---: | ---: |")
    for count, spread in product((30, 100), (0.5, 1)):
        rows, groups = coverage(*two_levels(count, spread), method="levels")
        print(f"| {count} | {spread} | {rows:.1f} | {groups:.1f} |", flush=True)


def print_awkward() -> None:
    warnings.simplefilter("ignore")
    print("| design | coverage |\n| --- | ---: |")
    designs = {f"OLS, a level with {n} of 50 rows": small_level(n) for n in range(1, 6)}
    designs |= {f"OLS, a dummy for each of {n} clusters": entity_dummies(n) for n in (10, 20)}
    designs["Binomial counts, 40 rows of 100 trials"] = binomial_counts, ["x"], 1
    for (name, build), rows in product({"OLS": smf.ols, "RLM": smf.rlm}.items(), (50, 400)):
        designs[f"{name}, errors that grow with abs(x), {rows} rows"] = unequal_variances(
            build, rows
        )
    for name, design in designs.items():
        print(f"| {name} | {span(coverage(*design))} |", flush=True)
