import numpy as np
import pytest
import statsmodels.api as sm
from cases import CASES, SCALED
from helpers import assert_close, quietly

import statsscale.api as smf
from statsscale import StatsScaleError, ar1, linear_hypothesis, replicates, standardized, unscale

ROWS = np.array([[0, 0, 0, 1], [0, 1, -1, 0], [0, 1, -1, 1], [0, 2, -2, 3]])


def assert_f_from_the_sums_of_squares(test, fit):
    assert test.reduced.df_resid == fit.df_resid + test.df_num
    extra = (test.reduced.ssr - fit.ssr) / test.df_num
    assert test.fvalue == pytest.approx(extra / (fit.ssr / fit.df_resid), rel=1e-7)


def test_dependent_rows_are_reduced(engine, r, cars):
    fit = smf.ols("mpg ~ wt + qsec + I(wt**2)", cars).fit()
    test = linear_hypothesis(fit, ROWS)
    [expected] = r["hypothesis"].values()
    found = {
        "fvalue": test.fvalue,
        "pvalue": test.pvalue,
        "ssr_reduced": test.reduced.ssr,
        "ssr": fit.ssr,
    }
    assert_close(found, expected, 1e-9)
    assert (test.df_num, test.df_denom) == (2, 28)
    assert test.constraints == ["I(wt ** 2) = 0", "wt - qsec = 0"]
    assert list(test.reduced.params.index) == ["Intercept", "wt + qsec"]
    assert_close(test.params.to_numpy(), np.append(test.reduced.params.iloc[[0, 1, 1]], 0))
    assert linear_hypothesis(fit, test.constraints).fvalue == pytest.approx(test.fvalue)
    assert "wt - qsec = 0" in str(test.summary())
    with pytest.raises(StatsScaleError, match="contradictory"):
        linear_hypothesis(fit, (ROWS, [0, 0, 1, 0]))


MODELS = {
    "ols": lambda text, d: smf.ols(text, d),
    "wls": lambda text, d: smf.wls(text, d, weights=d.w),
    "gls": lambda text, d: smf.gls(text, d, sigma=np.diag(d.w) + 0.1),
    "glsar": lambda text, d: smf.glsar(text, d, rho=np.array([0.3])),
    "ar1": lambda text, d: smf.gls(text, d, sigma=ar1(0.4)),
}


@pytest.mark.parametrize("model", MODELS)
def test_raw_and_unscaled_fits_agree(engine, data, model):
    raw = MODELS[model]("y ~ a * b", data).fit()
    converted = unscale(MODELS[model]("scale(y) ~ scale(a) * scale(b)", data).fit())
    tests = [linear_hypothesis(fit, "a + 2 * b = 1, a:b = 0.5") for fit in (raw, converted)]
    for test in tests:
        assert_f_from_the_sums_of_squares(test, raw)
        assert test.reduced.model.endog_names == "y - 0.5 * b - 0.5 * a:b"
        assert list(test.reduced.params.index) == ["Intercept", "a - 0.5 * b"]
        assert_close(test.params.to_numpy()[:2], test.reduced.params.to_numpy())
    assert_close(tests[1].params, tests[0].params)


def test_each_way_to_write_hypotheses(engine, data):
    fit = smf.ols("y ~ a * b", data).fit()
    expected = fit.f_test(([[0, 1, 1, 0], [0, 0, 0, 1]], [2, 0])).fvalue
    for hypotheses in ["a + b = 2, a:b", ["a = 2 - b", "`a:b` = 0"], {"a + b": 2, "a:b": 0}]:
        assert linear_hypothesis(fit, hypotheses).fvalue == pytest.approx(expected)


def test_which_matters_more(data):
    fit = smf.ols("y ~ scale(a) + scale(b)", data).fit()
    test = linear_hypothesis(fit, "scale(a) = scale(b)")
    assert_f_from_the_sums_of_squares(test, fit)
    standard = standardized(smf.ols("y ~ a + b", data).fit())
    assert linear_hypothesis(standard, "scale(a) = scale(b)").fvalue == pytest.approx(test.fvalue)


@pytest.mark.parametrize(
    ("text", "hypothesis"),
    [
        ("scale(y) ~ scale(a):scale(b) + c", "a = 0, b = 0"),
        ("y ~ scale(t) + I(scale(t) ** 2) + I(scale(t) ** 3)", "I(t ** 3) = 0"),
    ],
)
def test_where_the_raw_columns_would_mislead(data, text, hypothesis):
    data["t"] = 1.7e9 + 600 * np.arange(len(data))
    raw = unscale(smf.ols(text, data).fit())
    test = linear_hypothesis(raw, hypothesis)
    assert test.df_num == len(test.constraints) == 1
    assert_f_from_the_sums_of_squares(test, raw)


@pytest.mark.parametrize(
    "run",
    [
        lambda d: smf.ols("y ~ scale(a) + b", d).fit(
            cov_type="cluster", cov_kwds={"groups": d.group}
        ),
        lambda d: smf.gls(
            "y ~ scale(a) + b", d.assign(a=d.group, b=d.group**2), sigma=replicates("group")
        ).fit(),
        lambda d: smf.glm("count ~ scale(a) + b", d, family=sm.families.Poisson()).fit(),
        lambda d: smf.quantreg("y ~ scale(a) + b", d).fit(),
        lambda d: smf.mixedlm("y ~ scale(a) + b", d, groups="group").fit(),
    ],
)
def test_other_fits_get_the_wald_test(data, run):
    fit = unscale(quietly(run, data))
    test = linear_hypothesis(fit, "a = b, b = 0, a = 0")
    expected = fit.wald_test("a = 0, b = 0", scalar=True)
    statistic = test.fvalue * (1 if fit.use_t else 2)
    assert_close([statistic, test.pvalue], [expected.statistic, expected.pvalue])
    assert test.df_denom == (expected.df_denom if fit.use_t else np.inf)
    assert test.params[["a", "b"]].tolist() == [0, 0]
    assert (test.reduced is None) == (type(fit.model).__name__ in ("GLM", "QuantReg", "MixedLM"))


@pytest.mark.parametrize("name", CASES)
def test_one_coefficient_gets_the_p_value_of_the_table(name):
    scaled = CASES[name](SCALED)
    for fit in (scaled, unscale(scaled)):
        expected = np.ravel(fit.pvalues, order="F")
        for j in (1, 2):
            assert linear_hypothesis(fit, np.eye(len(expected))[j]).pvalue == pytest.approx(
                expected[j], rel=1e-7
            )


@pytest.mark.parametrize("use_t", [None, True, False])
@pytest.mark.parametrize(
    ("cov_type", "options"),
    [
        ("nonrobust", None),
        ("HC3", None),
        ("HAC", {"maxlags": 2}),
        ("cluster", {"groups": np.arange(120) % 9}),
    ],
)
@pytest.mark.parametrize("build", [smf.ols, smf.glm, smf.poisson])
def test_each_covariance_type(data, build, cov_type, options, use_t):
    quiet = {"disp": 0} if build is smf.poisson else {}
    fit = build("count ~ scale(a) + b", data).fit(
        cov_type=cov_type, use_t=use_t, **quiet, **({"cov_kwds": dict(options)} if options else {})
    )
    assert linear_hypothesis(unscale(fit), "b = 0").pvalue == pytest.approx(fit.pvalues["b"])


def test_chi_squared_where_the_fit_uses_z(cars):
    test = linear_hypothesis(smf.logit("am ~ wt", cars).fit(disp=0), "wt = 0")
    assert (test.pvalue, test.df_denom) == (pytest.approx(0.0051, abs=5e-5), np.inf)
    assert "chi2" in str(test.summary())


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_params_are_those_of_fit_constrained(data, cov_type):
    expected = smf.glm("y ~ a + b", data, var_weights=data.w).fit_constrained("a + b = 1").params
    raw, scaled = (
        smf.glm(text, data, var_weights=data.w).fit(cov_type=cov_type)
        for text in ("y ~ a + b", "scale(y) ~ scale(a) + b")
    )
    gee = smf.gee("y ~ a + b", "group", data, weights=data.w).fit()
    for fit in (raw, unscale(scaled), gee):
        assert_close(linear_hypothesis(fit, "a + b = 1").params, expected)


def test_estimability(data):
    data["d"] = data.a + data.b
    for fit in (
        quietly(smf.ols("y ~ a + b + d", data).fit),
        quietly(smf.glm("y ~ a + b + d", data).fit),
    ):
        with pytest.raises(StatsScaleError, match="a = 0 is not estimable"):
            linear_hypothesis(fit, "a = 0")
        expected = smf.ols("y ~ a + b", data).fit().tvalues["a"] ** 2
        assert linear_hypothesis(fit, "a + d = 0").fvalue == pytest.approx(expected)


@pytest.mark.parametrize(
    ("hypotheses", "message"),
    [("aa = 0", "Intercept, a, b"), ([[1, 0]], "Cannot read"), ([[0, 0, 0]], "whatever the data")],
)
def test_bad_hypotheses(engine, data, hypotheses, message):
    with pytest.raises(StatsScaleError, match=message):
        linear_hypothesis(smf.ols("y ~ a + b", data).fit(), hypotheses)


def test_names_stay_text_in_html(data):
    fit = sm.OLS(data.y, data[["a", "b"]].set_axis(["<b>", "c"], axis=1)).fit()
    test = linear_hypothesis(fit, [[1, -1]])
    assert "&lt;b&gt; - c = 0" in test._repr_html_()
    assert "<b>" not in test.summary().as_html()


def test_a_class_that_cannot_be_converted_is_still_tested(huron):
    fit = sm.tsa.AutoReg(huron.iloc[:, -1].rename("level"), 2).fit()
    assert_close(linear_hypothesis(fit, [0, 0, 1]).pvalue, fit.pvalues.iloc[2])
