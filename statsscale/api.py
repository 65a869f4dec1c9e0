"""``statsmodels.formula.api``, with `statsscale.formula` applied to each formula.

>>> import pandas as pd
>>> import statsscale.api as smf
>>> data = pd.DataFrame({"a": [1, 2, 3, 5], "b": [6, 4, 5, 2], "y": [1, 3, 2, 6]})
>>> smf.ols("y ~ scale(a:b)", data).exog_names
['Intercept', 'scale(a:b)']
"""

import statsmodels.formula.api as _smf

from statsscale._statsmodels.from_formula import with_scale as _with_scale

conditional_logit = _with_scale(_smf.conditional_logit, "conditional_logit")
conditional_mnlogit = _with_scale(_smf.conditional_mnlogit, "conditional_mnlogit")
conditional_poisson = _with_scale(_smf.conditional_poisson, "conditional_poisson")
gee = _with_scale(_smf.gee, "gee")
glm = _with_scale(_smf.glm, "glm")
glmgam = _with_scale(_smf.glmgam, "glmgam")
gls = _with_scale(_smf.gls, "gls")
glsar = _with_scale(_smf.glsar, "glsar")
logit = _with_scale(_smf.logit, "logit")
mixedlm = _with_scale(_smf.mixedlm, "mixedlm")
mnlogit = _with_scale(_smf.mnlogit, "mnlogit")
negativebinomial = _with_scale(_smf.negativebinomial, "negativebinomial")
nominal_gee = _with_scale(_smf.nominal_gee, "nominal_gee")
ols = _with_scale(_smf.ols, "ols")
ordinal_gee = _with_scale(_smf.ordinal_gee, "ordinal_gee")
phreg = _with_scale(_smf.phreg, "phreg")
poisson = _with_scale(_smf.poisson, "poisson")
probit = _with_scale(_smf.probit, "probit")
quantreg = _with_scale(_smf.quantreg, "quantreg")
rlm = _with_scale(_smf.rlm, "rlm")
wls = _with_scale(_smf.wls, "wls")

__all__ = [
    "conditional_logit",
    "conditional_mnlogit",
    "conditional_poisson",
    "gee",
    "glm",
    "glmgam",
    "gls",
    "glsar",
    "logit",
    "mixedlm",
    "mnlogit",
    "negativebinomial",
    "nominal_gee",
    "ols",
    "ordinal_gee",
    "phreg",
    "poisson",
    "probit",
    "quantreg",
    "rlm",
    "wls",
]
