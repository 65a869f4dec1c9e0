"""One contract for every family: converted results match a converged refit."""

import copy
import pickle

import numpy as np
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as plain
from conftest import simulate
from helpers import assert_close, assert_same_table, public_values, quietly, undated
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import statsscale.api as smf
from statsscale import StatsScaleError, ar1, formula, scale, standardized, unscale
from statsscale._fits.versions import eval_env

NEWTON = {"method": "newton", "maxiter": 200, "disp": 0}
ENV = {"scale": scale}


def polished(model):
    """Fit by Newton's method from where BFGS stops."""
    start = model.fit(method="bfgs", maxiter=2000, gtol=1e-8, disp=0).params
    return model.fit(np.asarray(start), **NEWTON)


def from_formula(cls, text, data, **keywords):
    return cls.from_formula(formula(text), data, eval_env=eval_env(ENV), **keywords)


def side(text, data):
    return patsy.dmatrix(formula(text), data, return_type="dataframe")


def zero_inflated(cls):
    return lambda x, s, y, d: polished(from_formula(cls, f"zeros ~ {x}", d, exog_infl=side(s, d)))


def gee(y, x, d, **keywords):
    model = smf.gee(f"{y} ~ {x}", "group", d, cov_struct=sm.cov_struct.Exchangeable(), **keywords)
    return model.fit(ctol=1e-10, maxiter=200, cov_type="bias_reduced")


def mixed(y, x, d, reml=True, **keywords):
    model = smf.mixedlm(f"{y} ~ {x}", d, groups="group", **keywords)
    return model.fit(reml=reml, method="bfgs", gtol=1e-9, maxiter=500)


F = sm.families
# Each takes the main terms, those of a second design, a linear model's response, and the data.
FAMILIES = {
    "ols": lambda x, s, y, d: smf.ols(f"{y} ~ {x}", d).fit(method="qr"),
    "glsar": lambda x, s, y, d: smf.glsar(f"{y} ~ {x}", d, rho=2).iterative_fit(50, rtol=1e-13),
    "ar1": lambda x, s, y, d: smf.gls(f"{y} ~ {x}", d, sigma=ar1(groups="group")).fit(),
    "rlm": lambda x, s, y, d: smf.rlm(f"{y} ~ {x}", d).fit(tol=1e-12, maxiter=500, conv="sresid"),
    "quantreg": lambda x, s, y, d: smf.quantreg(f"{y} ~ {x}", d).fit(
        0.37, p_tol=1e-11, max_iter=20000
    ),
    "glm gaussian": lambda x, s, y, d: smf.glm(f"{y} ~ {x}", d).fit(cov_type="HC0"),
    "glm poisson": lambda x, s, y, d: smf.glm(
        f"count ~ {x}", d, family=F.Poisson(), exposure=d.w, offset=d.c / 100
    ).fit(tol=1e-13),
    "glm gamma": lambda x, s, y, d: smf.glm(f"time ~ {x}", d, family=F.Gamma(F.links.Log())).fit(
        tol=1e-14, tol_criterion="params"
    ),
    "glm two columns": lambda x, s, y, d: smf.glm(
        f"count + zeros ~ {x}", d[d["count"] > 0].reset_index(), family=F.Binomial()
    ).fit(),
    "gee gaussian": lambda x, s, y, d: gee(y, x, d),
    "gee binomial": lambda x, s, y, d: gee("yes", x, d, family=F.Binomial()),
    "logit": lambda x, s, y, d: smf.logit(f"yes ~ {x}", d).fit(**NEWTON),
    "probit": lambda x, s, y, d: smf.probit(f"yes ~ {x}", d).fit(cov_type="HC1", **NEWTON),
    "poisson": lambda x, s, y, d: smf.poisson(f"count ~ {x}", d).fit(**NEWTON),
    "negativebinomial": lambda x, s, y, d: polished(smf.negativebinomial(f"count ~ {x}", d)),
    "negativebinomialp": lambda x, s, y, d: polished(
        from_formula(sm.NegativeBinomialP, f"count ~ {x}", d)
    ),
    "generalized poisson": lambda x, s, y, d: polished(
        from_formula(sm.GeneralizedPoisson, f"count ~ {x}", d)
    ),
    "mnlogit": lambda x, s, y, d: smf.mnlogit(f"grade ~ {x}", d).fit(**NEWTON),
    "mixed intercepts": lambda x, s, y, d: mixed(
        y, x, d, vc_formula={"h": "0 + C(flag)"}, re_formula="1"
    ),
    "mixed slopes": lambda x, s, y, d: mixed(
        y, x, d, re_formula=s.replace("c)", "a)") if "(" in s else "a"
    ),
    "mixed ml": lambda x, s, y, d: mixed(y, x, d, reml=False),
    "phreg": lambda x, s, y, d: smf.phreg(f"time ~ {x}", d, status=d.w < 1.8, strata=d.flag).fit(),
    "conditional logit": lambda x, s, y, d: smf.conditional_logit(
        f"yes ~ 0 + {x.replace(' + g', '')}", d, groups="group"
    ).fit(**NEWTON),
    "conditional poisson": lambda x, s, y, d: smf.conditional_poisson(
        f"count ~ 0 + {x.replace(' + g', '')}", d, groups="group"
    ).fit(**NEWTON),
    "ordered": lambda x, s, y, d: polished(
        from_formula(OrderedModel, f"grade ~ {x}", d, distr="logit")
    ),
    "beta": lambda x, s, y, d: polished(
        from_formula(BetaModel, f"share ~ {x}", d, exog_precision=side(s, d))
    ),
    "zero-inflated poisson": zero_inflated(sm.ZeroInflatedPoisson),
    "zero-inflated generalized poisson": zero_inflated(sm.ZeroInflatedGeneralizedPoisson),
}
# The refits of these are as accurate as an optimiser or a numerical Hessian.
ROUGH = (
    "quantreg",
    "mixed",
    "ordered",
    "conditional",
    "zero-inflated",
    "negativebinomial",
    "beta",
    "ar1",
)
# The optimiser's path, and objects that are compared through what they give.
NOT_COMPARED = {
    *("model", "data", "family", "cov_struct", "params_object", "rescaling", "distr", "M", "surv"),
    *("mle_retvals", "mle_settings", "fit_history", "history", "hist", "iterations", "iter"),
    *("score_norm", "converged", "link", "link_precision", "model_main", "model_infl", "exog_vc"),
    *(
        "baseline_cumulative_hazard_function",
        "distribution",
        "design_info",
        "model_spec",
        "formula",
    ),
}
DATA = simulate(240)
RAW, SCALED = ("a * b + g", "c", "y"), ("scale(a) * scale(b) + g", "scale(c)", "scale(y)")


def fit(family, form):
    return quietly(FAMILIES[family], *form, DATA.copy())


def predictions(family, results):
    new = DATA[:5]
    if family == "phreg":
        return results.predict(exog=new, pred_type="hr").predicted_values
    if family.startswith(("zero-inflated", "beta")):
        extra = "exog_precision" if family == "beta" else "exog_infl"
        return results.predict(new, **{extra: getattr(results.model, extra)[:5]})
    return None if family.startswith("conditional") else results.predict(new)


def assert_matches(family, ours, theirs):
    rtol = 2e-3 if family.startswith(ROUGH) else 1e-6
    assert type(ours).__name__ == type(theirs).__name__
    assert_same_table(ours, theirs, rtol)
    for pair in [(ours, theirs), (ours.model, theirs.model)]:
        found, expected = map(public_values, pair)
        for name in (
            expected.keys() - NOT_COMPARED - ({"weights"} if family == "quantreg" else set())
        ):
            assert_close(found[name], expected[name], rtol * 50, name)

    assert_close(predictions(family, ours), predictions(family, theirs), rtol)
    if not family.startswith(("rlm", "quantreg", "gee")):  # which have no likelihood
        params = np.asarray(theirs.params) * 1.01
        assert_close(*(quietly(f.model.loglike, params) for f in (ours, theirs)), rtol)

    tables = [str(quietly(f.summary)).splitlines() for f in (ours, theirs)]
    assert [line.split()[:1] for line in tables[0][2:]] == [
        line.split()[:1] for line in tables[1][2:]
    ]
    for method, read in [
        ("get_margeff", lambda result: [result.margeff, result.margeff_se]),
        ("get_influence", lambda result: result.summary_frame()),
        ("get_prediction", lambda result: result.summary_frame()),
        ("wald_test_terms", lambda result: result.table),
    ]:
        try:
            expected = quietly(lambda m=method, r=read: r(getattr(theirs, m)()))
        except Exception:  # statsmodels does not offer it for this model
            continue
        found = quietly(lambda m=method, r=read: r(getattr(ours, m)()))
        assert_close(found, expected, rtol * 50, method)


@pytest.mark.parametrize("family", FAMILIES)
def test_contract(engine, family):
    scaled, raw = fit(family, SCALED), fit(family, RAW)
    summary = undated(quietly(unscale(scaled).summary))
    quietly(scaled.summary), public_values(scaled)  # what these leave behind must not carry over
    assert undated(quietly(unscale(scaled).summary)) == summary
    assert_matches(family, unscale(scaled), raw)

    standard = standardized(raw)
    if family != "glm two columns":  # whose trials weight the moments
        assert_matches(family, standard, fit(family, SCALED))
    assert_same_table(unscale(standard), raw, 1e-12)
    flat = np.ravel(raw.params, order="F")
    assert_close(standard.rescaling.apply(flat), np.ravel(standard.params, order="F"))
    assert_close(unscale(standard).rescaling.apply(np.ravel(standard.params, order="F")), flat)
    by_column = standardized(raw, method="columns")
    assert_close(
        by_column.rescaling.apply_cov(np.asarray(raw.cov_params())),
        np.asarray(by_column.cov_params()),
    )


@pytest.mark.parametrize("family", [name for name in FAMILIES if "conditional" not in name])
def test_saving(engine, family):
    """statsmodels cannot pickle the conditional models at all."""
    scaled = fit(family, SCALED)
    for results in (unscale(scaled), standardized(scaled), scaled):
        for twin in (pickle.loads(pickle.dumps(results)), copy.deepcopy(results)):
            assert_same_table(twin, results, 1e-14)
            assert_close(predictions(family, twin), predictions(family, results), 0)
    assert_same_table(unscale(twin), unscale(scaled), 1e-14)

    if family.startswith("gee") and not hasattr(statsmodels.formula, "options"):
        return  # remove_data never ends in 0.14's GEE
    raw = unscale(scaled)
    raw.remove_data()
    assert_close(pickle.loads(pickle.dumps(raw)).params, raw.params, 0)


def test_reaches_the_raw_optimum_where_a_raw_fit_does_not():
    def model(x, s):
        data = DATA.assign(spread=DATA["count"] * (DATA.zeros > 0))
        cls = sm.ZeroInflatedNegativeBinomialP
        return from_formula(cls, f"spread ~ {x}", data, exog_infl=side(s, data))

    converted, raw = unscale(quietly(polished, model(*SCALED[:2]))), model(*RAW[:2])
    params = converted.params.to_numpy()
    assert converted.llf == pytest.approx(raw.loglike(params))
    assert abs(raw.score(params) * converted.bse).max() < 1e-4


def test_logit_on_mtcars(cars):
    raw = unscale(smf.logit("am ~ scale(hp)", cars).fit(disp=0))
    assert_close([*raw.params, *raw.bse], [0.77661, -0.008117, 0.91543, 0.006074], 1e-4)


def test_poisson_far_from_zero(data):
    data["x"] = 1e6 + 1e4 * data.a
    converted = unscale(smf.poisson("count ~ scale(x)", data).fit(disp=0))
    assert converted.mle_retvals["converged"]
    slope = plain.poisson("count ~ I(x / 1e6)", data).fit(disp=0).params.iloc[1]
    assert converted.params["x"] == pytest.approx(slope / 1e6, rel=1e-7)


@pytest.mark.parametrize("api", [smf, plain])
def test_sleepstudy_matches_lme4(engine, r, sleep, api):
    model = api.mixedlm("Reaction ~ scale(Days)", sleep, groups="Subject", re_formula="scale(Days)")
    raw = unscale(model.fit(method="bfgs", gtol=1e-7))
    [expected] = r["mixed"].values()
    found = {
        "params": raw.fe_params.tolist(),
        "cov_re": raw.cov_re.to_numpy().tolist(),
        "scale": raw.scale,
        "llf": raw.llf,
    }
    assert_close(found, expected, 2e-4)
    assert raw.llf == pytest.approx(expected["llf"], abs=1e-5)
    assert list(raw.random_effects[308].index) == ["Subject", "Days"]


def test_mixed_refusals(sleep):
    def run(api=smf, **keywords):
        return quietly(
            api.mixedlm("Reaction ~ scale(Days)", sleep, groups="Subject", **keywords).fit
        )

    with pytest.raises(StatsScaleError, match="variance component 'slope'"):
        unscale(run(vc_formula={"slope": "0 + scale(Days)"}))
    with pytest.raises(
        StatsScaleError, match=r"random effects scale\(Days\): they imply Intercept"
    ):
        unscale(run(re_formula="0 + scale(Days)"))
    fits = run(plain, re_formula="scale(Days)"), run(re_formula="scale(Days)")
    sleep["Days"] = sleep.Days**2
    with pytest.raises(StatsScaleError, match=r"random design.*frame does not reproduce"):
        unscale(fits[0])
    assert unscale(fits[1]).cov_re.loc["Days", "Days"] == pytest.approx(35.07, abs=0.01)


def test_a_precision_formula(engine, data):
    def run(mean, precision):
        model = from_formula(BetaModel, f"share ~ {mean}", data, exog_precision_formula=precision)
        return quietly(polished, model)

    raw = run("a", "h + b")
    assert_same_table(unscale(run("scale(a)", "h + b")), raw, 1e-4)
    data["z"] = scale(data.b)
    assert_same_table(standardized(raw), run("scale(a)", "h + z"), 1e-4)
    with pytest.raises(StatsScaleError, match="precision-2: statsmodels kept neither"):
        unscale(run("scale(a)", "scale(c)"))


def test_phreg_baseline_hazard_shifts(data):
    converted, raw = (quietly(smf.phreg(f"time ~ {x}", data).fit) for x in ("scale(a)", "a"))
    assert_close(unscale(converted).baseline_cumulative_hazard, raw.baseline_cumulative_hazard)


def test_implied_terms_in_other_families(data):
    for scaled in [
        smf.logit("yes ~ scale(a):scale(b)", data).fit(disp=0),
        smf.mnlogit("grade ~ scale(a):scale(b)", data).fit(disp=0),
        quietly(polished, from_formula(OrderedModel, "grade ~ scale(a):scale(b)", data)),
        quietly(mixed, "y", "scale(a):scale(b)", data, reml=False),
    ]:
        raw = unscale(scaled)
        assert_close(raw.predict(data), scaled.predict(data))
        assert_close(
            raw.model.predict(raw._results.params), scaled.model.predict(scaled._results.params)
        )
        assert_close([raw.llf, raw.aic, raw.df_resid], [scaled.llf, scaled.aic, scaled.df_resid])
        assert "freely: a, b" in " ".join(str(raw.summary()).split())


def test_a_robust_covariance_with_implied_terms(data):
    scaled = smf.rlm("y ~ scale(a):scale(b)", data).fit(cov="H2")
    assert unscale(scaled).tvalues["a:b"] == pytest.approx(scaled.tvalues.iloc[1])


def test_an_offset_converts_with_the_response(data):
    def run(response, unit):
        return smf.glm(
            f"{response} ~ scale(a)", data, offset=data.c / unit, var_weights=data.w
        ).fit()

    converted, raw = unscale(run("scale(y)", data.y.std())), unscale(run("y", 1))
    assert_same_table(converted, raw)
    assert_close(converted.model.offset, raw.model.offset)
    for which in (None, "mean", "linear"):
        ours, theirs = (
            f.get_prediction(data, offset=data.b, which=which) for f in (converted, raw)
        )
        assert_close(ours.summary_frame(), theirs.summary_frame())


@pytest.mark.parametrize(
    "run",
    [
        lambda d: smf.ols("scale(y) ~ scale(a) * scale(b)", d).fit_regularized(alpha=0.1),
        lambda d: smf.ols("y ~ scale(a) * scale(b)", d).fit_regularized(alpha=0.1, L1_wt=0),
        lambda d: smf.ols("y ~ scale(a) + scale(c)", d).fit_regularized(alpha=1, refit=True),
        lambda d: smf.glm("count ~ scale(a) + scale(c)", d, family=F.Poisson()).fit_regularized(
            alpha=0.1
        ),
        lambda d: smf.logit("yes ~ scale(a) + scale(c)", d).fit_regularized(
            alpha=[0, 1, 30], disp=0
        ),
        lambda d: smf.glm("y ~ scale(a) + scale(b)", d).fit_constrained("scale(a) + scale(b) = 1"),
        lambda d: smf.poisson("count ~ scale(a) + scale(b)", d).fit_constrained(
            ([0, 1, 1], 0.1), disp=0
        ),
    ],
)
def test_penalised_and_constrained_fits(data, run):
    scaled = quietly(run, data)
    raw = unscale(scaled)
    assert raw.model.exog_names[1] == "a"
    expected = scaled.predict(data)
    if scaled.model.endog_names == "scale(y)":
        expected = data.y.mean() + data.y.std() * expected
    assert_close(raw.predict(data), expected)
    assert_close(raw.model.predict(np.asarray(raw.params)), expected.to_numpy())
    if hasattr(scaled, "bse"):
        assert_close(np.asarray(raw.tvalues)[1:], np.asarray(scaled.tvalues)[1:])
        assert np.isfinite(np.asarray(raw.bse)[0])
        assert "Intercept" in str(quietly(raw.summary))
    if hasattr(scaled, "constraints"):
        matrix, values = raw.constraints.tuple
        assert_close(matrix @ np.asarray(raw.params), np.ravel(values))


def test_refusals(data):
    for results, message in [
        (
            smf.glm("scale(time, center=False) ~ a", data, family=F.Gamma(F.links.Log())).fit(),
            "not linear",
        ),
        (
            quietly(lambda: smf.ordinal_gee("grade ~ 0 + scale(a)", "group", data).fit()),
            "OrdinalGEE",
        ),
        (sm.OLS(data[["y", "c"]], side("scale(a)", data)).fit(), "several responses"),
    ]:
        with pytest.raises(StatsScaleError, match=message):
            unscale(results)
    with pytest.raises(StatsScaleError, match="not linear"):
        standardized(smf.logit("yes ~ a", data).fit(disp=0), response=True)
