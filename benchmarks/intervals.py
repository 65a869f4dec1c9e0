"""Simulate how often the 95% intervals of standardized coefficients hold the population's.

The predictors are skewed, their effects are strong, and they interact. The population's values
follow from the model that draws the data.
"""

import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit
from statsmodels.discrete import truncated_model as truncated
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import statsscale.api as smf
from statsscale import coefficients, fit_scaled

F, TEXT, ROWS, GROUP_SIZE = sm.families, "y ~ a * b", 400, 5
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
    "MixedLM": (lambda d: smf.mixedlm(TEXT, d, groups="group").fit(), grouped, 1, 0.5),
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
    "ConditionalPoisson": (
        lambda d: smf.conditional_poisson("y ~ 0 + a * b", d, groups="group").fit(),
        counts,
        0.4,
        None,
    ),
}


def print_coverage(repeats: int = 1000) -> None:
    warnings.simplefilter("ignore")
    print("| family | estimated moments: a | b | a:b | fixed moments: a | b | a:b |")
    print("| --- |" + " ---: |" * 6)
    for name, (fit, respond, size, noise) in FAMILIES.items():
        rng, covered = np.random.default_rng(0), []
        truth = (
            size * EFFECTS / (1 if noise is None else np.sqrt(size**2 * EFFECTS @ EFFECTS + noise))
        )
        for _ in range(repeats):
            results = fit(draw(rng, ROWS, respond, size))
            tables = (coefficients(results, moments=moments) for moments in ("estimated", "fixed"))
            rows = [t[t.index.get_level_values(-1).isin(["a", "b", "a:b"])][:3] for t in tables]
            covered.append(
                np.concatenate([(r.beta_lower < truth) & (truth < r.beta_upper) for r in rows])
            )
        cells = (f"{100 * share:.1f}" for share in np.mean(covered, axis=0))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
