"""One contract: each number of `fit_scaled` follows from one likelihood, written here anew."""

import pickle
from functools import partial

import numpy as np
import pytest
import scipy.optimize
import statsmodels.api as sm
from cases import F
from conftest import simulate
from helpers import assert_close, quietly
from scipy import special, stats
from statsmodels.discrete import truncated_model as truncated
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel
from statsmodels.tools.numdiff import approx_fprime, approx_hess3

from statsscale import coefficients, fit_scaled

DATA = simulate(600, seed=3)
X = sm.add_constant((DATA[["a", "b"]].to_numpy() - [11, -1.4]) / [2, 0.5])
SIDE = sm.add_constant(DATA.c.to_numpy() / 5 - 6)
EXPOSURE, OFFSET = 3 * DATA.w.to_numpy(), DATA.c.to_numpy() / 30 - 1
_rng = np.random.default_rng(0)
COUNTS = _rng.poisson(np.exp(X @ [0.3, 0.2, -0.2]) * EXPOSURE * _rng.gamma(3, 1 / 3, len(X)))
ZEROS = COUNTS * (_rng.random(len(X)) < special.expit(SIDE @ [1, 0.7]))
YES, GRADE, SHARE = (DATA[name].to_numpy() for name in ("yes", "grade", "share"))
SHIFTS = {
    "none": ({}, 0),
    "offset": ({"offset": OFFSET}, OFFSET),
    "exposure": ({"exposure": EXPOSURE}, np.log(EXPOSURE)),
    "both": ({"exposure": EXPOSURE, "offset": OFFSET}, np.log(EXPOSURE) + OFFSET),
}

# A density takes the parameters, the two designs and the offset, and has a value for each row.


def poisson(y, mean, extra):
    return stats.poisson.logpmf(y, mean)


def negative_binomial(y, mean, extra, p=2):
    size = mean ** (2 - p) / (extra[0] if len(extra) else 1)
    return stats.nbinom.logpmf(y, size, size / (size + mean))


def generalized(y, mean, extra, p=1):
    """Consul's form, with theta = mean * (1 - rate)."""
    rate = extra[0] * mean ** (p - 1) / (1 + extra[0] * mean ** (p - 1))
    theta = mean * (1 - rate)
    reach = theta + rate * y
    return np.log(theta) + (y - 1) * np.log(reach) - reach - special.gammaln(y + 1)


def counts(pmf, params, x, side, shift, y=COUNTS):
    return pmf(y, np.exp(x @ params[: x.shape[1]] + shift), params[x.shape[1] :])


def above(pmf, cut, params, x, side, shift, y=COUNTS):
    lost = sum(np.exp(counts(pmf, params, x, side, shift, k)) for k in range(cut + 1))
    return (counts(pmf, params, x, side, shift, y) - np.log1p(-lost))[y > cut]


def inflated(pmf, cdf, params, x, side, shift):
    extra = cdf(side @ params[: side.shape[1]])
    own = np.exp(counts(pmf, params[side.shape[1] :], x, side, shift, ZEROS))
    return np.log(extra * (ZEROS == 0) + (1 - extra) * own)


def hurdle(pmf, params, x, side, shift):
    at_zero = counts(poisson, params[: x.shape[1]], x, side, 0, 0)
    rows = np.where(ZEROS == 0, at_zero, np.log(-np.expm1(at_zero)))
    rows[ZEROS > 0] += above(pmf, 0, params[x.shape[1] :], x, side, 0, ZEROS)
    return rows


def binary(y, cdf, params, x, side, shift):
    chance = cdf(x @ params + shift)
    return y * np.log(chance) + (1 - y) * np.log1p(-chance)


def multinomial(params, x, side, shift):
    etas = np.column_stack([np.zeros(len(x)), x @ params.reshape(2, -1).T])
    return special.log_softmax(etas, axis=1)[range(len(x)), GRADE]


def ordered(distribution, params, x, side, shift):
    cuts = np.r_[-np.inf, params[-2], params[-2] + np.exp(params[-1]), np.inf]
    eta = x[:, 1:] @ params[:-2] + shift
    return np.log(distribution.cdf(cuts[GRADE + 1] - eta) - distribution.cdf(cuts[GRADE] - eta))


def beta(params, x, side, shift):
    mean = special.expit(x @ params[: x.shape[1]])
    precision = np.exp(side @ params[x.shape[1] :])
    return stats.beta.logpdf(SHARE, mean * precision, (1 - mean) * precision)


def families():
    """Yield a name, the model's builder, its density, the shifts it takes, and a null start."""
    every, offsets, none = list(SHIFTS), ["none", "offset"], ["none"]
    nb1, gp2 = partial(negative_binomial, p=1), partial(generalized, p=2)
    plain = {
        "Poisson": (sm.Poisson, {}, poisson),
        "nb2": (sm.NegativeBinomial, {}, negative_binomial),
        "nb1": (sm.NegativeBinomial, {"loglike_method": "nb1"}, nb1),
        "geometric": (sm.NegativeBinomial, {"loglike_method": "geometric"}, negative_binomial),
        "P2": (sm.NegativeBinomialP, {}, negative_binomial),
        "P1": (sm.NegativeBinomialP, {"p": 1}, nb1),
        "GP1": (sm.GeneralizedPoisson, {}, generalized),
        "GP2": (sm.GeneralizedPoisson, {"p": 2}, gp2),
        "GLM Poisson": (sm.GLM, {"family": F.Poisson()}, poisson),
        "GLM negative": (sm.GLM, {"family": F.NegativeBinomial(alpha=1)}, negative_binomial),
    }
    for name, (kind, options, pmf) in plain.items():
        start = [1] if name in ("Poisson", "geometric") or kind is sm.GLM else [1, 0.3]
        yield name, partial(kind, COUNTS, X, **options), partial(counts, pmf), every, start
    for cut in (0, 2):
        for name, kind, options, pmf, start in [
            ("Poisson", truncated.TruncatedLFPoisson, {}, poisson, [1]),
            ("P2", truncated.TruncatedLFNegativeBinomialP, {}, negative_binomial, [1, 0.3]),
            ("P1", truncated.TruncatedLFNegativeBinomialP, {"p": 1}, nb1, [1, 0.3]),
        ]:
            build = partial(kind, COUNTS, X, truncation=cut, **options)
            yield f"{name} above {cut}", build, partial(above, pmf, cut), every, start
    for link, cdf in (("logit", special.expit), ("probit", special.ndtr)):
        for name, kind, options, pmf, start in [
            ("Poisson", sm.ZeroInflatedPoisson, {}, poisson, [-1, 1]),
            ("P2", sm.ZeroInflatedNegativeBinomialP, {}, negative_binomial, [-1, 1, 0.3]),
            ("P1", sm.ZeroInflatedNegativeBinomialP, {"p": 1}, nb1, [-1, 1, 0.3]),
            ("GP2", sm.ZeroInflatedGeneralizedPoisson, {}, gp2, [-1, 1, 0.3]),
        ]:
            build = partial(kind, ZEROS, X, exog_infl=SIDE, inflation=link, **options)
            yield f"{name} {link} zeros", build, partial(inflated, pmf, cdf), ["both"], start
        kind = sm.Logit if link == "logit" else sm.Probit
        yield link, partial(kind, YES, X), partial(binary, YES, cdf), offsets, [0]
        family = F.Binomial(F.links.Logit() if link == "logit" else F.links.Probit())
        yield (
            f"GLM {link}",
            partial(sm.GLM, YES, X, family),
            partial(binary, YES, cdf),
            offsets,
            [0],
        )
    for name, options, pmf, start in [
        ("Poisson", {}, poisson, [0, 1]),
        ("P2", {"dist": "negbin"}, negative_binomial, [0, 1, 0.3]),
        ("P1", {"dist": "negbin", "p": 1}, nb1, [0, 1, 0.3]),
    ]:
        build = partial(truncated.HurdleCountModel, ZEROS, X, **options)
        yield f"{name} hurdle", build, partial(hurdle, pmf), none, start
    for distribution in (stats.logistic, stats.norm, stats.gumbel_l, stats.gumbel_r):
        build = partial(OrderedModel, GRADE, X[:, 1:], distr=distribution)
        yield distribution.name, build, partial(ordered, distribution), offsets, [0, 0]
    yield "shares", partial(sm.Logit, SHARE, X), partial(binary, SHARE, special.expit), offsets, [0]
    yield "multinomial", partial(sm.MNLogit, GRADE, X), multinomial, none, [0, 0]
    yield "beta", partial(BetaModel, SHARE, X, exog_precision=SIDE), beta, none, [0, 1]


MODELS = {
    f"{name}, {shift}": (partial(build, **SHIFTS[shift][0]), density, SHIFTS[shift][1], start)
    for name, build, density, shifts, start in families()
    for shift in shifts
}


@pytest.mark.parametrize("name", MODELS)
def test_every_number_follows_from_the_likelihood(name):
    build, density, shift, null_start = MODELS[name]
    observed = {"method": "newton"} if name.startswith("GLM") else {}
    fit = pickle.loads(pickle.dumps(fit_scaled(build(), **observed)))
    params, rows = np.ravel(fit.params, "F"), partial(density, x=X, side=SIDE, shift=shift)
    cov = np.linalg.inv(-approx_hess3(params, lambda at: rows(at).sum(), epsilon=1e-4))
    scores = approx_fprime(params, rows, centered=True)
    assert fit.converged
    assert fit.llf == pytest.approx(rows(params).sum(), abs=1e-7)
    assert abs(cov @ scores.sum(axis=0) / np.sqrt(np.diag(cov))).max() < 1e-4
    assert_close(np.asarray(fit.cov_params()), cov, 1e-4, floor=0.1)

    ones = X[:, :1]
    null = scipy.optimize.minimize(
        lambda at: -quietly(density, at, ones, ones, shift).sum(), null_start, method="Nelder-Mead"
    )
    assert fit.llnull == pytest.approx(-null.fun, abs=1e-3)
    if not name.startswith("GLM"):
        assert fit.llr == pytest.approx(2 * (fit.llf + null.fun), abs=2e-3)
        assert 0 <= fit.llr_pvalue <= 1

    if "hurdle" not in name:  # for which statsmodels has no sandwich
        sandwich = cov @ scores.T @ scores @ cov
        # statsmodels' BFGS needs its loglike, which for shares does not match its score.
        named = {"method": "newton"} if "shares" in name else {"method": "bfgs", "gtol": 1e-8}
        for method in ({}, named):
            robust = fit_scaled(build(), cov_type="HC0", **method)
            assert_close(np.asarray(robust.cov_params()), sandwich, 3e-4, floor=0.1)
            assert robust.cov_type == "HC0"


@pytest.mark.parametrize("name", [name for name in MODELS if name.endswith("exposure")])
def test_an_exposure_is_its_offset(name):
    build = MODELS[name][0]
    fit, other = (
        fit_scaled(model, cov_type="HC0")
        for model in (build(), build(exposure=None, offset=np.log(EXPOSURE)))
    )
    for read in (
        lambda f: [f.params, f.bse, f.llf, f.llnull, f.predict(), f.model.loglike(f.params)],
        lambda f: f.model.score_obs(f.params),
        coefficients,
    ):
        assert_close(read(fit), read(other), 1e-6)
    assert "Log-Likelihood" in str(fit.summary())
