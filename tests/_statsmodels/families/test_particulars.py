"""What is particular to one family, or to one way of fitting."""

import copy
import pickle

import numpy as np
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as plain
from cases import DATA, RAW, SCALED, F, from_formula, mixed_fit, polished, side
from helpers import assert_close, assert_same_table, quietly
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel
from statsmodels.regression.mixed_linear_model import MixedLMParams

import statsscale.api as smf
from statsscale import (
    StatsScaleError,
    coefficients,
    fit_scaled,
    formula,
    scale,
    slopes,
    standardized,
    unscale,
)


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
        unscale(run(plain, vc_formula={"slope": "0 + standardize(Days)"}))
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
        quietly(mixed_fit, smf.mixedlm("y ~ scale(a):scale(b)", data, groups="group"), reml=False),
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


@pytest.mark.parametrize(
    "run",
    [
        lambda x, d: smf.phreg(f"time ~ {x}", d).fit(),
        lambda x, d: plain.phreg(f"time ~ {x}", d).fit(),
        lambda x, d: polished(from_formula(OrderedModel, f"grade ~ {x}", d)),
        lambda x, d: smf.ols(f"y ~ {x} + w", d, drop_cols=["w"]).fit(),
    ],
)
def test_columns_are_matched_by_name_where_terms_were_dropped(engine, data, run):
    """formulaic then lists its terms by degree, though the columns keep their order."""
    scaled, refit = (quietly(run, x, data) for x in ("scale(a) * scale(b) + scale(c)", "a * b + c"))
    raw = unscale(scaled)
    assert_same_table(raw, refit, 1e-4)
    assert "w" not in raw.model.formula
    predicted = (raw.predict(exog=data), refit.predict())
    assert_close(*(np.asarray(getattr(each, "predicted_values", each)) for each in predicted), 1e-4)


@pytest.mark.parametrize("build", [smf.ols, smf.phreg])
def test_terms_sorted_by_name(engine, data, monkeypatch, build):
    if engine == "formulaic":
        monkeypatch.setattr(statsmodels.formula.options, "ordering", "sort")
    scaled, refit = (
        build(f"time ~ {x}", data).fit() for x in ("scale(a) * b + c + g", "a * b + c + g")
    )
    assert_same_table(unscale(scaled), refit)
    assert_same_table(standardized(refit, only=["a"], exclude=["b"]), scaled)


def test_nested_results_and_starts_are_converted_or_withheld(data):
    constrained = unscale(smf.glm("y ~ scale(a) + b", data).fit_constrained("b = 1"))
    started = unscale(smf.logit("yes ~ scale(a)", data).fit(start_params=[0.1, 0.2], disp=0))
    for reader in (
        lambda: constrained.results_constrained,
        lambda: started.mle_settings["start_params"],
    ):
        with pytest.raises(StatsScaleError, match="original fit"):
            reader()
    ordered = quietly(polished, from_formula(OrderedModel, "grade ~ scale(a)", data))
    draws = quietly(ordered.bootstrap, 3)[2]
    assert_close(unscale(ordered).bootstrap_results, unscale(ordered).rescaling.apply(draws))


@pytest.mark.parametrize("build", [smf.glm, lambda text, d: smf.gee(text, "group", d)])
def test_a_fixed_scale_converts(data, build):
    standard = standardized(build("y ~ a", data).fit(scale=30.0))
    refit = build("scale(y) ~ scale(a)", data).fit(scale=30.0 / float(data.y.var()))
    assert_close(*([f.scale, f.model.scaletype, f.bse] for f in (standard, refit)))
    if build is smf.glm:
        assert_close(*(f.model.loglike(f.params) for f in (standard, refit)))
        assert_close(*(quietly(f.score_test, data[["b"]].to_numpy())[0] for f in (standard, refit)))


def test_implied_terms_are_not_counted_as_free(data):
    ordered = quietly(polished, from_formula(OrderedModel, "grade ~ scale(a):scale(b)", data))
    gee = smf.gee("y ~ scale(a):scale(b)", "group", data).fit()
    assert_close(unscale(ordered).llr_pvalue, ordered.llr_pvalue)
    assert_close(unscale(gee).qic(scale=1.0), gee.qic(scale=1.0))


def test_predictions_far_from_zero(data):
    data["year"] = 2018 + (data.a - 12) / 2
    hazards = smf.phreg("time ~ scale(year)", data).fit()
    assert_close(unscale(hazards).martingale_residuals, hazards.martingale_residuals)
    survival = (
        f.predict(data.time, data, pred_type="surv").predicted_values
        for f in (unscale(hazards), hazards)
    )
    assert_close(*survival)
    cubic = "scale(year) + I(scale(year) ** 2) + I(scale(year) ** 3)"
    for cls, response in [
        (BetaModel, "share"),
        (sm.ZeroInflatedPoisson, "zeros"),
        (sm.Poisson, "count"),
    ]:
        fit = quietly(polished, from_formula(cls, f"{response} ~ {cubic}", data))
        assert_close(*(quietly(f.get_prediction, data).se for f in (unscale(fit), fit)))


def test_an_average_prediction_with_weights(data):
    fits = unscale(smf.glm("scale(y) ~ scale(a)", data).fit()), smf.glm("y ~ a", data).fit()
    options = {"which": "mean", "average": True, "agg_weights": np.array([1, 2, 3])}
    assert_close(*(f.get_prediction(data[:3], **options).summary_frame() for f in fits), 1e-6)


def test_a_precision_design_without_labels(data):
    def run(text):
        precision = patsy.dmatrix(formula(text), data)
        return quietly(
            polished, BetaModel(data.share, sm.add_constant(data.a), exog_precision=precision)
        )

    assert_same_table(unscale(run("scale(c)")), run("c"), 1e-5)


def test_a_diagonal_pattern_is_not_claimed_in_other_units(sleep):
    free = MixedLMParams.from_components(np.ones(2), np.eye(2))
    model = smf.mixedlm("Reaction ~ Days", sleep, groups="Subject", re_formula="scale(Days)")
    scaled = quietly(model.fit, free=free, reml=False)
    raw = unscale(scaled)
    assert abs(raw.cov_re.iloc[0, 1]) > 1
    assert raw.aic == pytest.approx(scaled.aic)
    with pytest.raises(StatsScaleError, match="freepat is withheld"):
        raw.freepat  # noqa: B018
    assert standardized(scaled, scale={"Days": 2}).freepat is free


def test_gee_with_a_missing_row_and_a_repeated_index(data):
    data.loc[5, "a"] = data.loc[9, "y"] = np.nan
    fits = (
        smf.gee("y ~ a:b", "group", d).fit() for d in (data.set_axis(data.group.to_numpy()), data)
    )
    assert_close(*(standardized(fit).params for fit in fits))


def test_a_conditional_formula_keeps_its_zero(data):
    fit = quietly(smf.conditional_logit("yes ~ 0 + scale(a):scale(b)", data, groups="group").fit)
    assert unscale(fit).model.formula == "yes ~ 0 + a + b + a:b"


def test_arrays_after_remove_data(data):
    raw = unscale(
        sm.PHReg(data.time, scale(data[["a"]])).fit(),
        center={"a": data.a.mean()},
        scale={"a": data.a.std()},
    )
    raw.remove_data()
    expected = sm.PHReg(data.time, data[["a"]]).fit().baseline_cumulative_hazard
    assert_close(pickle.loads(pickle.dumps(raw)).baseline_cumulative_hazard, expected)


@pytest.mark.parametrize(
    ("cls", "response"), [(sm.BinomialBayesMixedGLM, "yes"), (sm.PoissonBayesMixedGLM, "count")]
)
@pytest.mark.parametrize("method", ["fit_vb", "fit_map"])
def test_a_posterior_converts_as_its_draws_do(engine, data, cls, response, method):
    model = cls.from_formula(
        formula(f"{response} ~ scale(a) * scale(b)"), {"group": "0 + C(group)"}, data
    )
    fit = quietly(getattr(model, method))
    raw, cov = unscale(fit), np.asarray(fit.cov_params())
    draws = np.random.default_rng(0).multivariate_normal(
        fit.params, np.diag(cov) if cov.ndim == 1 else cov, 40_000
    )
    rows = patsy.dmatrix("a * b", data, return_type="dataframe")
    draws[:, :4] = np.linalg.lstsq(rows, model.exog @ draws[:, :4].T, rcond=None)[0].T
    assert raw.model.fep_names == list(rows) == list(raw.summary().tables[0].index[:4])
    spread = draws.std(axis=0)
    np.testing.assert_allclose(np.r_[raw.fe_sd, raw.vcp_sd, raw.vc_sd], spread, 0.02)
    np.testing.assert_allclose(
        np.r_[raw.fe_mean, raw.vcp_mean, raw.vc_mean] / spread, draws.mean(axis=0) / spread, 0, 0.03
    )
    np.testing.assert_allclose(
        raw.cov_params() / np.outer(spread, spread), np.corrcoef(draws.T), 0, 0.04
    )
    assert_close(raw.predict(rows.to_numpy()), fit.predict())
    assert_close(standardized(copy.deepcopy(raw)).fe_mean, fit.fe_mean)
    assert list(coefficients(fit).index) == [*rows, "log SD of group"]
    assert slopes(fit, "a", {"b": 0}).se[0] == pytest.approx(raw.fe_sd[1])
    with pytest.raises(StatsScaleError, match="priors depend on the units"):
        fit_scaled(model)


@pytest.mark.parametrize(
    ("run", "advice"),
    [
        (lambda d: sm.tsa.ARIMA(d.y, d[["a"]]).fit(), "ar1"),
        (lambda d: sm.tsa.AutoReg(d.y, 1).fit(), "ar1"),
        (
            lambda d: sm.MICE("y ~ a", sm.OLS, sm.MICEData(d[["y", "a"]])).fit(1, 2),
            "unscale each fit",
        ),
        *[
            (lambda d, name=name: type("Fit", (), {"__module__": f"{name}.fits"})(), f'"{name}"')
            for name in ("pyfixest", "lifelines", "linearmodels")
        ],
    ],
)
def test_each_refusal_leads_somewhere(data, run, advice):
    with pytest.raises(StatsScaleError, match=advice):
        unscale(quietly(run, data))


def test_refusals(data):
    for results, message in [
        (
            smf.glm("scale(time, center=False) ~ a", data, family=F.Gamma(F.links.Log())).fit(),
            "not linear",
        ),
        (
            quietly(lambda: smf.ordinal_gee("grade ~ 0 + scale(a)", "group", data).fit()),
            "OrdinalGEE models are not supported",
        ),
        (sm.OLS(data[["y", "c"]], side("scale(a)", data)).fit(), "several responses"),
    ]:
        with pytest.raises(StatsScaleError, match=message):
            unscale(results)
    with pytest.raises(StatsScaleError, match="not linear"):
        standardized(smf.logit("yes ~ a", data).fit(disp=0), response=True)
