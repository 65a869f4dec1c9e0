"""Least squares: the main oracle is a refit of the raw formula."""

import copy
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as plain
from conftest import simulate
from helpers import assert_close, assert_same_table, public_values, quietly, undated, without_scale

import statsscale.api as smf
from statsscale import StatsScaleError, formula, standardized, unscale

BOTH_ENGINES = [
    "y ~ scale(a)",
    "y ~ scale(a) * scale(b) * scale(c)",
    "y ~ scale(a) + scale(b) + scale(a:b)",
    "y ~ scale(a:b:c) + g",
    "y ~ g * scale(a:b)",
    "y ~ scale(a) + I(scale(a) ** 2) + I(scale(a) ** 3)",
    "y ~ scale(a) + I(a ** 2) + I(scale(a) ** 3)",
    "y ~ scale(a) + scale(b) + I(scale(a) * scale(b))",
    "y ~ scale(a) + np.power(scale(a), 2)",
    "y ~ I(2 * scale(a) - 3) + I(-scale(b) / 4)",
    "y ~ I(scale(a) + 1) + I((scale(a) + 1) ** 2)",
    "y ~ I(1 / c) + I(scale(a) / c)",
    "y ~ scale(a) * b + scale(c, center=False):b",
    "y ~ scale(a, center='median', scale='mad') * scale(b, 2, 3)",
    "y ~ scale(a) * g * h",
    "y ~ g / scale(a)",
    "y ~ g:h + g:scale(a)",
    "y ~ 0 + g + scale(a)",
    "y ~ 0 + g + g:scale(a)",
    "y ~ C(g, Sum) * scale(a)",
    "y ~ C(g, Helmert) + C(g, Helmert):scale(a)",
    "y ~ C(g, Poly) * scale(a) + C(h, Treatment('v')) / scale(b)",
    "y ~ C(g, Sum) + g:scale(a)",
    "y ~ C(g, levels=['r', 'p', 'q']) + g:scale(a)",
    "y ~ bs(c, df=4) * scale(a)",
    "y ~ scale(scale(a))",
    "y ~ scale(flag) * scale(a)",
    "y ~ flag * scale(a)",
    "scale(y) ~ scale(a) * scale(b) * g",
    "scale(y) ~ 0 + g + a",
    "scale(y) ~ 1",
]
REWORDED = [
    ("y ~ scale(np.log(a)) * scale(b)", "y ~ np.log(a) * b"),
    ("y ~ scale(a + c) * g", "y ~ I(a + c) * g"),
    ("y ~ scale(I(a * c))", "y ~ I(a * c)"),
    ("y ~ scale(a + c) + I(scale(a + c) ** 2)", "y ~ I(a + c) + I((a + c) ** 2)"),
    ("y ~ scale(a:b) + I(scale(a:b) ** 2)", None),
    ("y ~ scale(a) * scale(b) + scale(scale(a):scale(c)) + c", None),
    ("y ~ scale(bs(c, df=4)) * g", "y ~ bs(c, df=4) * g"),
    ("y ~ np.exp(scale(a)) * scale(b)", "y ~ np.exp(scale(a)) * b"),
    ("y ~ bs(scale(a), df=4) + scale(b)", "y ~ bs(scale(a), df=4) + b"),
    ("y ~ a + a:scale(a)", "y ~ a + I(a ** 2)"),
    ("y ~ a + I(scale(a) + scale(b))", "y ~ a + b"),
    ("y ~ standardize(a) * center(b)", "y ~ a * b"),
    ("y ~ standardize(a, center=False, ddof=1) * g", "y ~ a * g"),
    ("scale(np.log(y)) ~ a", "np.log(y) ~ a"),
    ("scale(y + c) ~ a", "I(y + c) ~ a"),
]


@pytest.mark.parametrize(
    ("scaled", "raw"), [(text, without_scale(text)) for text in BOTH_ENGINES] + REWORDED
)
def test_equals_a_refit(engine, data, scaled, raw):
    fit = smf.ols(scaled, data).fit()
    converted = unscale(fit)
    refit = smf.ols(raw or converted.model.formula, data).fit()
    assert_same_table(converted, refit, 1e-6)
    assert_close(converted.model.exog, refit.model.exog)
    assert_close(converted.model.endog, refit.model.endog)
    assert_close(converted.predict(data[3:9]), refit.predict(data[3:9]))
    assert_close(
        converted.wald_test_terms(scalar=True).table, refit.wald_test_terms(scalar=True).table, 1e-5
    )
    assert_same_table(smf.ols(converted.model.formula, data).fit(), refit, 1e-6)

    # Its own description of the design builds the raw columns.
    converted._results.params = 2 * converted._results.params
    assert_close(converted.predict(data[3:9]), 2 * refit.predict(data[3:9]))


def test_formula_is_the_text_without_wrappers(engine, data):
    fit = smf.ols("scale(y) ~ scale(a)*g + I(scale(a)**2) + scale(b:c)", data).fit()
    assert unscale(fit).model.formula == "y ~ a*g + I(a**2) + b:c"


def test_matrices_custom_contrasts_and_the_callers_numbers(data):
    matrix, k, unit = data[["a", "b"]].to_numpy(), 2, 10.0  # noqa: F841  the formula reads them
    coding = np.array([[1.0, 0.5], [-2, 1], [0.3, 4]])  # noqa: F841
    text = "y ~ C(g, coding) * scale(matrix) + I(scale(c) / unit) + I(scale(c) ** k)"
    assert_same_table(
        unscale(smf.ols(text, data).fit()), smf.ols(without_scale(text), data).fit(), 1e-6
    )


def test_matches_r(engine, r, cars, airquality):
    for case, expected in r["lm"].items():
        name, text = case.split(": ")
        fit = smf.ols(text, cars if name == "mtcars" else airquality).fit()
        assert_close({"params": fit.params.tolist(), "bse": fit.bse.tolist()}, expected, 1e-9)
    for scaled, raw in [
        ("scale(wt)", "wt"),
        ("scale(wt) * scale(hp)", "wt * hp"),
        ("scale(wt) + scale(hp) + scale(wt:hp)", "wt * hp"),
    ]:
        fit = unscale(smf.ols(f"mpg ~ {scaled}", cars).fit())
        found = {"params": fit.params.tolist(), "bse": fit.bse.tolist()}
        assert_close(found, r["lm"][f"mtcars: mpg ~ {raw}"], 1e-10)


GROUPS = np.arange(120) % 12
COVARIANCES = [
    ("nonrobust", None),
    ("HC0", None),
    ("HC3", None),
    ("fixed scale", {"scale": 3.0}),
    ("HAC", {"maxlags": 2}),
    ("cluster", {"groups": GROUPS}),
    ("hac-panel", {"groups": np.sort(GROUPS), "maxlags": 1}),
    ("hac-groupsum", {"time": GROUPS, "maxlags": 1}),
]
MODELS = {
    "ols": lambda text, data: smf.ols(text, data),
    "wls": lambda text, data: smf.wls(text, data, weights=data.w),
    "gls": lambda text, data: smf.gls(
        text, data, sigma=0.5 ** abs(np.subtract.outer(*[range(120)] * 2))
    ),
}


def contrast(result):
    return [
        result.statistic,
        result.pvalue,
        getattr(result, "effect", None),
        getattr(result, "sd", None),
    ]


def call_each_method(fit, data, smaller):
    """Call every public method; one that statsmodels adds later must be added here."""
    new, rows = data[:4], np.eye(len(fit.params))[1:3]
    calls = {
        "compare_f_test": lambda f: f(smaller),
        "compare_lm_test": lambda f: f(smaller),
        "compare_lr_test": lambda f: f(smaller),
        "conf_int": lambda f: f(0.1),
        "conf_int_el": lambda f: None,  # an optimisation on model.exog, which is compared
        "el_test": lambda f: (
            f(np.asarray(fit.params)[[1]], np.array([1]), return_weights=0)[1] > 0.99
        ),
        "cov_params": lambda f: [
            f(),
            fit._results.cov_params(rows),
            fit._results.cov_params(column=1),
        ],
        "f_test": lambda f: contrast(f("a = 1, b = a:b")),
        "t_test": lambda f: contrast(f("a + 2 * b = 1, Intercept")),
        "wald_test": lambda f: contrast(f(rows, use_f=False, scalar=True)),
        "wald_test_terms": lambda f: f(scalar=True).table,
        "t_test_pairwise": lambda f: f("g").result_frame,
        "get_influence": lambda f: [
            f().summary_frame(),
            f().dfbeta,
            f().cov_ratio,
            f().det_cov_params_not_obsi,
        ],
        "get_prediction": lambda f: [
            f(new, weights=np.ones(4)).summary_frame(),
            f().summary_frame(),
        ],
        "get_robustcov_results": lambda f: [
            f("HC2").cov_params(),
            undated(f("HC1").summary()),
            f("fixed scale").bse,
        ],
        "info_criteria": lambda f: f("hqic"),
        "outlier_test": lambda f: f(),
        "predict": lambda f: [
            f(),
            f(new),
            f(new.iloc[0].to_dict()),
            f(fit.model.exog[:2], transform=False),
        ],
        "summary": lambda f: undated(f()),
        "summary2": lambda f: undated(f()),
    }
    methods = {
        n
        for n in dir(fit)
        if not n.startswith("_") and callable(getattr(type(fit._results), n, None))
    }
    values = {}
    for name in sorted(
        methods - {"initialize", "load", "normalized_cov_params", "remove_data", "save", "scale"}
    ):
        try:
            values[name] = quietly(calls[name], getattr(fit, name))
        except (ValueError, NotImplementedError) as error:
            values[name] = str(error)
    return values


@pytest.mark.parametrize(("cov_type", "options"), COVARIANCES)
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("response", ["y", "scale(y)"])
def test_cannot_be_told_from_a_refit(data, response, model, cov_type, options):
    build, unit = MODELS[model], data.y.var() if response != "y" else 1
    scaled_options = {"scale": 3.0 / unit} if cov_type == "fixed scale" else copy.copy(options)
    fit = build(f"{response} ~ scale(a) * scale(b) + g", data).fit(
        cov_type=cov_type, cov_kwds=scaled_options
    )
    refit = build("y ~ a * b + g", data).fit(cov_type=cov_type, cov_kwds=copy.copy(options))
    quietly(fit.summary)  # leaves values on the fit that must not carry over
    converted = unscale(fit)

    assert type(converted) is type(refit)
    assert isinstance(converted._results, type(refit._results))
    for ours, theirs in [(converted, refit), (converted.model, refit.model)]:
        ours, theirs = public_values(ours), public_values(theirs)
        for name in theirs.keys() - {"model", "data"}:
            assert_close(ours[name], theirs[name], what=name)
        assert ours.keys() - theirs.keys() <= {"rescaling", "het_scale"}
    if model == "ols" and cov_type not in ("nonrobust", "HC3"):
        return  # leave-one-out refits are slow, and do not depend on cov_type
    smaller = build("y ~ a", data).fit()
    assert_close(
        call_each_method(converted, data, smaller), call_each_method(refit, data, smaller), 1e-6
    )


@pytest.mark.parametrize("api", [smf, plain])
def test_dropped_rows_and_subsets(engine, data, api):
    from statsscale import scale  # noqa: F401  the formula reads it

    data.loc[[3, 50], "a"] = data.loc[7, "y"] = np.nan
    data.loc[9, "g"] = None
    converted = unscale(
        api.ols("scale(y) ~ scale(a) * scale(b) * g", data, subset=data.c > 24).fit()
    )
    refit = plain.ols("y ~ a * b * g", data, subset=data.c > 24).fit()
    assert_same_table(converted, refit)
    assert_close(converted.fittedvalues, refit.fittedvalues)
    assert_close(converted.predict(data[:6]), refit.predict(data[:6]))


def test_the_engines_own_scale(engine, data):
    data.loc[3, "c"] = np.nan  # so that patsy's description of the response is lost
    fit = plain.ols("scale(y) ~ scale(a) * center(b) + c", data).fit()
    assert_same_table(unscale(fit), plain.ols("y ~ a * b + c", data).fit())
    if engine == "patsy":
        data["y"] = data.y**2
        with pytest.raises(StatsScaleError, match=r"scale\(y\).*frame does not reproduce"):
            unscale(fit)


def test_a_renamed_response_is_still_converted(engine, data):
    data.loc[3, "a"] = np.nan
    fit = smf.ols("scale(y) ~ scale(a)", data).fit()
    fit.model.data.ynames = "Yield, %"
    assert_same_table(unscale(fit), plain.ols("y ~ a", data).fit())


def test_where_a_raw_fit_gets_the_sign_wrong():
    frame = pd.DataFrame({"x": np.linspace(1.9e14, 2.5e14, 10), "y": np.linspace(1, 0, 10)})
    params = unscale(smf.ols("y ~ scale(x)", frame).fit()).params
    np.testing.assert_allclose(params, [25 / 6, -1 / 6e13], rtol=1e-12)


def test_exact_quadratic():
    frame = pd.DataFrame({"x": range(10)}).eval("y = 1 + 2 * x + 3 * x ** 2")
    params = unscale(smf.ols("y ~ scale(x) + I(scale(x)**2)", frame).fit()).params
    assert_close(params, pd.Series([1.0, 2, 3], ["Intercept", "x", "I(x ** 2)"]), 1e-11)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_a_cubic_in_timestamps(engine, data, cov_type):
    data["t"] = 1_700_000_000 + 600 * np.arange(len(data))
    fit = smf.ols("y ~ scale(t) + I(scale(t) ** 2) + I(scale(t) ** 3)", data).fit(cov_type=cov_type)
    raw = unscale(fit)
    assert np.linalg.matrix_rank(raw.model.exog) < 4
    assert (raw.df_model, raw.df_resid, raw.model.rank) == (3, 116, 4)
    assert_close([raw.fvalue, raw.f_pvalue, raw.rsquared], [fit.fvalue, fit.f_pvalue, fit.rsquared])
    for rows in (np.eye(4)[1:], np.eye(4)[2:], np.eye(4)[3:], np.eye(4)[::-1]):
        assert_close(raw.f_test(rows).fvalue, fit.f_test(rows).fvalue)
    assert_close(raw.predict(data), fit.predict(data), 1e-12)
    assert_close(raw.get_prediction(data).summary_frame(), fit.get_prediction(data).summary_frame())
    assert_close(raw.get_influence().cooks_distance, fit.get_influence().cooks_distance)
    assert raw.HC1_se.iloc[3] == pytest.approx(fit.HC1_se.iloc[3] / data.t.std() ** 3)
    assert "I(t ** 3)" in str(raw.summary())


@pytest.mark.parametrize(
    "text", ["y ~ scale(a) + scale(d) + b", "y ~ scale(a) + a", "y ~ scale(a:b) + I(a * b)"]
)
def test_a_rank_deficient_fit_keeps_its_predictions_and_df(data, text):
    data["d"] = 2 * data.a + 1
    fit = quietly(smf.ols(text, data).fit)
    raw = unscale(fit)
    assert (raw.df_model, raw.df_resid) == (fit.df_model, fit.df_resid)
    assert_close(raw.model.exog @ raw.params.to_numpy(), fit.fittedvalues.to_numpy())
    assert "Implied" not in str(raw.summary())


def test_dependent_rows_warn_as_in_statsmodels(data):
    raw = unscale(smf.ols("y ~ scale(a) * scale(b)", data).fit())
    with pytest.warns(UserWarning, match="does not have full rank"):
        assert raw.f_test("a = 0, 2 * a = 0").fvalue == pytest.approx(raw.tvalues["a"] ** 2)


def test_a_covariance_set_afterwards_is_used(data):
    raw = unscale(smf.ols("y ~ scale(a) * scale(b)", data).fit())
    before = raw.f_test("a = 0").fvalue
    raw._results.cov_params_default = 4 * raw.cov_params().to_numpy()
    assert raw.f_test("a = 0").fvalue == pytest.approx(before / 4)
    assert raw.t_test("a = 0").tvalue.item() ** 2 == pytest.approx(before / 4)
    refit = plain.ols("y ~ a * b", data).fit()
    assert_close(raw.get_prediction(data).se_mean, 2 * refit.get_prediction(data).se_mean)
    assert_close(copy.deepcopy(raw).cov_params(), raw.cov_params())
    with pytest.raises(StatsScaleError, match="changed afterwards"):
        standardized(raw)


def test_the_input_is_not_changed(data):
    fit = smf.ols("scale(y) ~ scale(a) * g", data).fit()

    def state():
        holders = (fit._results, fit._results._cache, fit.model, fit.model.data)
        return [{n: id(v) for n, v in getattr(h, "__dict__", h).items()} for h in holders]

    before, values = state(), (fit._results.params.copy(), fit.model.exog.copy())
    raw = unscale(fit)
    raw.summary(), raw.HC3_se, raw.get_robustcov_results(), raw.model.fit(), raw.remove_data()
    assert state() == before
    assert_close((fit._results.params, fit.model.exog), values, 0)


def test_the_table_allocates_nothing_of_the_size_of_the_rows():
    fit = smf.ols("scale(y) ~ scale(a) * scale(b)", simulate(400_000)).fit()
    tracemalloc.start()
    raw = unscale(fit)
    raw.params, raw.bse, raw.pvalues, raw.conf_int(), raw.t_test("a = b"), raw.f_test("a = b")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400_000


def test_a_design_built_by_patsy(data):
    y, x = patsy.dmatrices(formula("scale(y) ~ scale(a) * g"), data, return_type="dataframe")
    raw, refit = unscale(sm.OLS(y, x).fit()), plain.ols("y ~ a * g", data).fit()
    assert_same_table(raw, refit)
    assert_close(raw.predict(refit.model.exog), refit.fittedvalues.to_numpy())


def test_calls_from_several_threads(data):
    def run(i):
        fit = smf.ols(f"scale(y) ~ scale(a, center={i}) * g", data).fit()
        return unscale(fit), unscale(shared).HC3_se

    shared, refit = smf.ols("y ~ scale(a) * g", data).fit(), plain.ols("y ~ a * g", data).fit()
    with ThreadPoolExecutor(8) as pool:
        for converted, errors in pool.map(run, range(24)):
            assert_same_table(converted, refit)
            assert_close(errors, refit.HC3_se)


def test_refusals(data):
    class Custom(sm.OLS):
        pass

    m = data[["a", "b"]].to_numpy()  # noqa: F841  the formula reads it

    for results, message in [
        (smf.ols("y ~ scale(a)", data), "has not been fitted"),
        (data, "Expected the results of a statsmodels"),
        (smf.ols("y ~ a", data).fit(), "Nothing in this fit"),
        (smf.ols("y ~ np.exp(scale(a))", data).fit(), "Nothing in this fit"),
        (unscale(smf.ols("y ~ scale(a)", data).fit()), "Nothing in this fit"),
        (smf.ols("y ~ I(scale(m) * np.exp(m / 9))", data).fit(), "Scale each variable alone"),
        (Custom.from_formula("y ~ scale(a)", data).fit(), "Custom models are not supported"),
        (smf.ols("y ~ scale(a) + g", data, drop_cols=["g[T.q]"]).fit(), "drop_cols"),
    ]:
        with pytest.raises(StatsScaleError, match=message):
            unscale(results)
