"""Find each case's maximum without statsscale's search, and write them all to maxima.json.

    python benchmarks/maxima.py

SciPy's BFGS and then Nelder-Mead climb statsmodels' own likelihood, from several random starts, on
parameters that a QR decomposition has made comparable. Cases already in the file are kept.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import scipy.linalg
import scipy.optimize
import statsmodels.api as sm
from cases import SETS, F, cases
from statsmodels.regression.mixed_linear_model import MixedLMParams

STORED = Path(__file__).with_name("maxima.json")
STARTS = 4


def height(model, params: np.ndarray) -> float:
    """Return statsmodels' log-likelihood, or what stands for it; -inf if `params` are not valid."""
    if isinstance(model, sm.GLM):
        family, mean = model.family, model.predict(params)
        is_binomial = isinstance(family, F.Binomial)
        if (mean.min() < 0 and not isinstance(family, F.Gaussian)) or (
            is_binomial and mean.max() > 1
        ):
            return -np.inf
        deviance = family.deviance(model.endog, mean)
        is_scaled = not (is_binomial or isinstance(family, F.Poisson))
        return -len(mean) * np.log(deviance) / 2 if is_scaled else -deviance / 2
    if isinstance(model, sm.QuantReg):
        misses = model.endog - model.exog @ params
        return -len(misses) * np.log(abs(misses).sum())
    if isinstance(model, sm.MixedLM):
        model.reml, model.cov_pen, model.fe_pen, model._cov_sing = True, None, None, 0
        return model.loglike(
            MixedLMParams.from_packed(params, model.k_fe, model.k_re, False, True), False
        )
    counts = getattr(model, "model_main", model)
    if isinstance(counts, sm.GeneralizedPoisson):
        mean = np.exp(model.exog @ params[-1 - model.exog.shape[1] : -1])
        excess = params[-1] * mean**counts.parameterization
        if min((mean + excess * model.endog).min(), 1 + excess.min()) <= 0:
            return -np.inf
    counts._transparams = False
    return model.loglike(params)


def whitening(columns: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.linalg.qr(columns, mode="r")) * np.sqrt(len(columns))


def mixed_space(model):
    """Return the function to climb, and a point to scatter the starts around."""
    random, lower = whitening(model.exog_re), np.tril_indices(model.k_re)
    fixed = whitening(model.exog)
    tame = sm.MixedLM(model.endog, model.exog @ fixed, model.groups, model.exog_re @ random)
    tame.reml, tame.cov_pen, tame.fe_pen, tame._cov_sing = True, None, None, 0

    def climbed(point):
        root = np.zeros((model.k_re,) * 2)
        root[lower] = point
        cov = root @ root.T + 1e-8 * np.eye(model.k_re)
        params = MixedLMParams.from_components(np.zeros(model.k_fe), cov)
        return tame.loglike(params) + np.linalg.slogdet(fixed)[1]

    return climbed, np.eye(model.k_re)[lower]


def other_space(model):
    name, x, y = type(model).__name__, model.exog, model.endog
    has_level = name not in ("OrderedModel", "PHReg", "ConditionalLogit")
    main = whitening(x if has_level else x - x.mean(axis=0))
    level, unit = np.log(y.mean()) if "Poisson" in name or "Negative" in name else 0, 1
    if name == "GLM":
        level = model.family.link(y.mean())
        unit = 0.1 * abs(model.family.link.deriv(np.array([y.mean()]))[0] * y.mean())
    if name == "QuantReg":
        level, unit = np.median(y), y.std()
    blocks = [main * unit]
    centre = [level / unit * (x @ main).mean(axis=0) * has_level]
    repeats = {"MNLogit": getattr(model, "J", 0) - 2, "HurdleCountModel": 1}.get(name, 0)
    blocks, centre = blocks * (1 + repeats), centre * (1 + repeats)
    if name.startswith("ZeroInflated"):
        blocks.insert(0, whitening(model.exog_infl))
        centre.insert(0, np.zeros(model.k_inflate))
    counts = getattr(getattr(model, "model2", model), "model_main", model)
    is_negative = "Negative" in type(counts).__name__
    extra = is_negative or "Generalized" in name or name == "BetaModel"
    count = model.k_levels - 1 if name == "OrderedModel" else int(extra)
    matrix = scipy.linalg.block_diag(*blocks, np.eye(count))
    if name == "OrderedModel":  # the first threshold takes the centring
        matrix[x.shape[1], : x.shape[1]] = x.mean(axis=0) @ main

    def climbed(point):
        params = matrix @ point
        if is_negative:
            params[-1] = np.exp(np.clip(params[-1], -14, 14))
        return height(model, params)

    return climbed, np.concatenate([*centre, np.full(count, 0.2)])


def maximum(model) -> float:
    climbed, centre = (mixed_space if isinstance(model, sm.MixedLM) else other_space)(model)

    def depth(point):
        try:
            value = climbed(point)
        except np.linalg.LinAlgError:
            return 1e12
        return -value if np.isfinite(value) else 1e12

    rng = np.random.default_rng(0)
    starts = [centre, *(centre + 0.3 * rng.normal(size=(STARTS - 1, len(centre))))]
    options = {"eps": 1e-6, "gtol": 1e-3, "maxiter": 200}
    best = min(
        (scipy.optimize.minimize(depth, each, options=options) for each in starts),
        key=lambda r: r.fun,
    )
    for _ in range(10):
        before = best.fun
        options = {"adaptive": True, "fatol": 1e-5, "xatol": 1e-3, "maxfev": 100 * len(centre)}
        best = scipy.optimize.minimize(depth, best.x, method="Nelder-Mead", options=options)
        if before - best.fun < 1e-3:
            break
    return round(-float(best.fun), 4)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    found = json.loads(STORED.read_text()) if STORED.exists() else {}
    for case in (case for rows in SETS.values() for case in cases(rows)):
        if case.name not in found and not isinstance(model := case.model(), sm.GEE | sm.RLM):
            found[case.name] = maximum(model)
            STORED.write_text(json.dumps(found, indent=1) + "\n")
