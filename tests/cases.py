"""A fit of each family, and of each fit option that changes what statsmodels stores.

A new family is one line in `CASES`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import patsy
import statsmodels.api as sm
from conftest import simulate
from helpers import quietly
from statsmodels.discrete import truncated_model as truncated
from statsmodels.gam.api import BSplines
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import statsscale.api as smf
from statsscale import ar1, between, formula, replicates, scale, within
from statsscale._statsmodels.versions import eval_env

F = sm.families
NEWTON = {"method": "newton", "maxiter": 200, "disp": 0}
DATA = simulate(240)
DATA["spread"] = DATA["count"] * (DATA.zeros > 0)
DATA["cell"] = np.arange(240) // 4
# The main terms, those of a second design, and a linear model's response.
RAW, SCALED = ("a * b + g", "c", "y"), ("scale(a) * scale(b) + g", "scale(c)", "scale(y)")


def from_formula(cls, text, data, **keywords):
    return cls.from_formula(
        formula(text),
        data,
        eval_env=eval_env({"scale": scale, "within": within, "between": between, "np": np}),
        **keywords,
    )


def side(text, data):
    return patsy.dmatrix(formula(text), data, return_type="dataframe")


def plainly(model, start, **keywords):
    return model.fit(**keywords)


def polished(model, start=None, **keywords):
    """Fit by Newton's method, from `start` or from where BFGS stops."""
    if start is None:
        start = model.fit(method="bfgs", maxiter=2000, gtol=1e-8, disp=0)
    return model.fit(np.ravel(start.params, order="F"), **NEWTON, **keywords)


def mixed_fit(model, start=None, **keywords):
    start = start and start.params_object
    return model.fit(start, method="bfgs", gtol=1e-9, maxiter=500, **keywords)


@dataclass
class Case:
    """`build` takes the three parts of a formula and the data.

    `fit` takes the model, results to start from or None, and the `options`. `rtol` is how
    precisely a refit repeats itself: less so where statsmodels differentiates numerically.
    """

    build: Callable
    fit: Callable = plainly
    options: dict = field(default_factory=dict)
    rtol: float = 1e-6

    def __call__(self, form, start=None, data=DATA):
        return quietly(lambda: self.fit(self.build(*form, data.copy()), start, **self.options))


def linear(build, **keywords):
    return lambda x, s, y, d: build(
        f"{y} ~ {x}", d, **{n: v(d) if callable(v) else v for n, v in keywords.items()}
    )


def of(cls, response, **keywords):
    return lambda x, s, y, d: from_formula(cls, f"{response} ~ {x}", d, **keywords)


def glm(response, family, **columns):
    return lambda x, s, y, d: smf.glm(
        f"{response} ~ {x}", d, family=family, **{n: d.eval(e) for n, e in columns.items()}
    )


def gee(response, **keywords):
    return lambda x, s, y, d: smf.gee(
        f"{response or y} ~ {x}", "group", d, cov_struct=sm.cov_struct.Exchangeable(), **keywords
    )


def two_part(cls, response, part):
    return lambda x, s, y, d: from_formula(cls, f"{response} ~ {x}", d, **{part: side(s, d)})


def conditional(build, response):
    return lambda x, s, y, d: build(f"{response} ~ 0 + {x.replace(' + g', '')}", d, groups="cell")


def random_slopes(x, s, y, d):
    return smf.mixedlm(
        f"{y} ~ {x}", d, groups="group", re_formula=s.replace("c)", "a)") if "(" in s else "a"
    )


def replicated(x, s, y, d):
    shared = d.groupby("cell")[["a", "b", "c", "g"]].transform("first")
    return smf.gls(f"{y} ~ {x}", d.assign(**shared), sigma=replicates("cell"))


def gam(x, s, y, d):
    smoother = BSplines(d[["c"]], df=[5], degree=[3])
    return smf.glmgam(f"count ~ {x}", d, smoother=smoother, alpha=50.0, family=F.Poisson())


CLUSTERS = {"cov_type": "cluster", "cov_kwds": {"groups": DATA.group.to_numpy()}}
TIGHT = {"tol": 1e-13, "tol_criterion": "params"}
GEE = {"ctol": 1e-10, "maxiter": 200}
NUMERICAL = {"fit": polished, "rtol": 1e-3}
CASES = {
    "ols": Case(linear(smf.ols), options={"method": "qr"}),
    "wls clusters": Case(linear(smf.wls, weights=lambda d: d.w), options=CLUSTERS),
    "gls": Case(linear(smf.gls, sigma=lambda d: d.w.to_numpy()), options={"cov_type": "HC1"}),
    "glsar": Case(
        linear(smf.glsar, rho=2), lambda model, start: model.iterative_fit(50, rtol=1e-13)
    ),
    "ar1": Case(linear(smf.gls, sigma=ar1(groups="group")), rtol=1e-4),
    "replicates": Case(replicated),
    "rlm": Case(linear(smf.rlm), options={"tol": 1e-12, "maxiter": 500, "conv": "sresid"}),
    "quantreg": Case(
        linear(smf.quantreg), options={"q": 0.37, "p_tol": 1e-11, "max_iter": 20000}, rtol=1e-4
    ),
    "glm gaussian": Case(linear(smf.glm), options={"cov_type": "HC0", "attach_wls": True}),
    "glm newton": Case(linear(smf.glm, var_weights=lambda d: d.w), options={"method": "newton"}),
    "glm poisson": Case(glm("count", F.Poisson(), exposure="w", offset="c / 100"), options=TIGHT),
    "glm gamma": Case(glm("I(time + 1)", F.Gamma(F.links.Log())), options=TIGHT | {"scale": "dev"}),
    "glm two columns": Case(glm("I(count + 1) + zeros", F.Binomial()), options=TIGHT),
    "gee gaussian": Case(gee(None), options=GEE | {"cov_type": "bias_reduced"}),
    "gee binomial": Case(
        gee("yes", family=F.Binomial(), weights=DATA.group.to_numpy() + 1.0), options=GEE
    ),
    "gam": Case(gam, options={"tol": 1e-13}),
    "logit": Case(of(sm.Logit, "yes"), options=NEWTON),
    "probit": Case(of(sm.Probit, "yes"), options=NEWTON | {"cov_type": "HC1"}),
    "poisson": Case(of(sm.Poisson, "count", exposure=DATA.w), options=NEWTON | CLUSTERS),
    "negativebinomial": Case(of(sm.NegativeBinomial, "count"), polished),
    "negativebinomialp": Case(of(sm.NegativeBinomialP, "count"), polished),
    "generalized poisson": Case(of(sm.GeneralizedPoisson, "count"), polished),
    "mnlogit": Case(of(sm.MNLogit, "grade"), options=NEWTON),
    "truncated poisson": Case(of(truncated.TruncatedLFPoisson, "count"), **NUMERICAL),
    "truncated negbin": Case(of(truncated.TruncatedLFNegativeBinomialP, "count"), **NUMERICAL),
    "hurdle": Case(
        of(truncated.HurdleCountModel, "spread"),
        lambda model, start: model.fit(**NEWTON),
        rtol=1e-3,
    ),
    "mixed components": Case(
        linear(smf.mixedlm, groups="group", re_formula="1", vc_formula={"h": "0 + C(flag)"}),
        mixed_fit,
        rtol=1e-5,
    ),
    "mixed slopes": Case(random_slopes, mixed_fit, rtol=1e-5),
    "mixed ml": Case(
        linear(smf.mixedlm, groups="group"), mixed_fit, {"reml": False, "full_output": True}, 1e-5
    ),
    "phreg": Case(
        lambda x, s, y, d: smf.phreg(f"time ~ {x}", d, status=d.w < 1.8, strata=d.flag * 1)
    ),
    "phreg groups": Case(
        lambda x, s, y, d: smf.phreg(f"time ~ {x}", d, ties="efron"), options={"groups": DATA.group}
    ),
    "conditional logit": Case(conditional(smf.conditional_logit, "yes"), options=NEWTON, rtol=1e-4),
    "conditional poisson": Case(
        conditional(smf.conditional_poisson, "count"), options=NEWTON, rtol=1e-4
    ),
    "ordered": Case(of(OrderedModel, "grade", distr="logit"), **NUMERICAL),
    "beta": Case(two_part(BetaModel, "share", "exog_precision"), polished),
    "zero-inflated poisson": Case(two_part(sm.ZeroInflatedPoisson, "zeros", "exog_infl"), polished),
    "zero-inflated generalized": Case(
        two_part(sm.ZeroInflatedGeneralizedPoisson, "spread", "exog_infl"), **NUMERICAL
    ),
    "zero-inflated negbin": Case(
        two_part(sm.ZeroInflatedNegativeBinomialP, "spread", "exog_infl"), **NUMERICAL
    ),
}
