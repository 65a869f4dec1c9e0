import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as plain
from helpers import assert_close, assert_same_table, converted_design, quietly

import statsscale.api as smf
from statsscale import StatsScaleError, scale, standardized, unscale


@pytest.mark.parametrize(
    ("raw", "scaled"),
    [
        ("a * b * g", "scale(a) * scale(b) * g"),
        ("a + I(a ** 2) + I(a ** 3)", "scale(a) + I(scale(a) ** 2) + I(scale(a) ** 3)"),
        ("a + b + I(a * b)", "scale(a) + scale(b) + I(scale(a) * scale(b))"),
        ("np.log(a) * b", "scale(np.log(a)) * scale(b)"),
        (
            "I(a / 100) + I(b + c) + I(w / c)",
            "scale(I(a / 100)) + scale(I(b + c)) + scale(I(w / c))",
        ),
        ("a + c + I(2 * a * c)", "scale(a) * scale(c)"),
        ("a + I(a ** 2 / 100)", "scale(a) + I(scale(a) ** 2)"),
        ("a + I((a - 10) ** 2)", "scale(a) + I(scale(a) ** 2)"),
        ("I(a / 10) + I(a ** 2)", "scale(a) + I(scale(a) ** 2)"),
        ("I(a / 10) + I((a / 10) ** 2)", "scale(I(a / 10)) + I((scale(a / 10)) ** 2)"),
        ("np.log(a) + I(np.log(a) ** 2)", "scale(np.log(a)) + I(scale(np.log(a)) ** 2)"),
        ("a + I((a - 12) * (a > 12))", "scale(a) + scale(I((a - 12) * (a > 12)))"),
        ("C(g, Sum) / a + flag", "C(g, Sum) / scale(a) + flag"),
        ("bs(c, df=4) * a", "bs(c, df=4) * scale(a)"),
        ("0 + g + a", "0 + g + scale(a)"),
        ("scale(a) * b", "scale(a) * scale(b)"),
        ("center(a) + scale(b, scale='mad') + scale(a:b)", "scale(a) * scale(b)"),
        ("np.exp(scale(a))", "scale(np.exp(scale(a)))"),
        ("Q('a b') * c", "scale(Q('a b')) * scale(c)"),
    ],
)
def test_equals_a_refit(engine, data, raw, scaled):
    data["a b"] = data.a
    fit = smf.ols(f"y ~ {raw}", data).fit(cov_type="HC1")
    found, refit = standardized(fit), smf.ols(f"scale(y) ~ {scaled}", data).fit(cov_type="HC1")
    assert_same_table(found, refit)
    assert_close(found.model.exog, refit.model.exog)
    assert_close(found.predict(data[:3]), refit.predict(data[:3]))
    assert_close(
        found.get_prediction(data[:3]).summary_frame(),
        refit.get_prediction(data[:3]).summary_frame(),
    )
    assert_close(
        smf.ols(found.model.formula, data).fit().params.to_numpy(), refit.params.to_numpy()
    )
    found._results.params = 2 * found._results.params  # now its own description predicts
    assert_close(found.predict(data[:3]), 2 * refit.predict(data[:3]))


def test_matches_r(engine, r, cars):
    product = plain.ols("mpg ~ wt * hp", cars).fit()
    found = {
        "mpg ~ wt * hp": standardized(product),
        "mpg ~ wt * hp, by column": standardized(product, method="columns"),
        "mpg ~ wt * hp, 2sd": standardized(product, scale="2sd"),
        "mpg ~ wt * hp, median and mad": standardized(product, center="median", scale="mad"),
        "mpg ~ wt + I(wt**2)": standardized(plain.ols("mpg ~ wt + I(wt**2)", cars).fit()),
        "mpg ~ wt + hp, weights carb": standardized(
            plain.wls("mpg ~ wt + hp", cars, weights=cars.carb).fit()
        ),
        "logit am ~ wt + hp": standardized(plain.logit("am ~ wt + hp", cars).fit(disp=0)),
    }
    assert len(found) == len(r["standardized"])
    for case, fit in found.items():
        assert_close(
            fit.params.to_numpy(), np.array(r["standardized"][f"mtcars: {case}"]), 1e-7, case
        )


@pytest.mark.parametrize(("term", "slope"), [("np.log(hp)", -0.8488), ("I(hp / 100)", -0.7762)])
def test_an_expression_is_one_input(cars, term, slope):
    fit = plain.ols(f"mpg ~ {term}", cars).fit()
    assert standardized(fit).params.iloc[1] == pytest.approx(slope, abs=1e-4)
    assert standardized(fit).rsquared == pytest.approx(fit.rsquared)


def test_weights_give_the_weighted_correlation(data):
    cov = np.cov(data.a, data.y, aweights=data.w)
    for fit in (
        plain.wls("y ~ a", data, weights=data.w).fit(),
        plain.glm("y ~ a", data, var_weights=data.w).fit(),
    ):
        assert standardized(fit).params.iloc[1] == pytest.approx(
            cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1])
        )


def test_frequencies_and_trials_count_as_rows():
    frame = pd.DataFrame({"x": [0, 1, 2], "n": [900, 50, 50], "k": [100, 20, 30]})
    for fit in [
        plain.glm("k ~ x", frame, family=sm.families.Poisson(), freq_weights=frame.n).fit(),
        plain.glm("k + I(n - k) ~ x", frame, family=sm.families.Binomial()).fit(),
    ]:
        constants = standardized(fit).rescaling.constants
        assert_close(constants.loc["x"].tolist(), [0.15, np.repeat(frame.x, frame.n).std()])
        assert constants.loc["x", "scale"] == pytest.approx(0.477, abs=5e-4)


def test_a_median_of_frequencies(data):
    counts = data["count"] + 1
    fit = plain.glm("y ~ a", data, freq_weights=counts).fit()
    expanded = plain.glm("y ~ a", data.loc[data.index.repeat(counts)]).fit()
    robust = {"center": "median", "scale": "mad"}
    assert_same_table(standardized(fit, **robust), standardized(expanded, **robust))


def test_options(engine, data):
    fit = plain.ols("y ~ a * b + np.log(c)", data).fit()
    for options, text in [
        (
            {"response": False, "ddof": 0},
            "y ~ scale(a, ddof=0) * scale(b, ddof=0) + scale(np.log(c), ddof=0)",
        ),
        ({"exclude": ["c", "a"]}, "scale(y) ~ a * scale(b) + np.log(c)"),
        ({"exclude": "y", "scale": False}, "y ~ center(a) * center(b) + center(np.log(c))"),
        (
            {"center": {"a": 40}, "scale": {"a": 10, "y": "2sd"}},
            "scale(y, scale='2sd') ~ scale(a, 40, 10) * scale(b) + scale(np.log(c))",
        ),
        (
            {"center": False},
            "I(y / y.std()) ~ I(a / a.std()) * I(b / b.std()) + scale(np.log(c), False, 'sd')",
        ),
    ]:
        found, refit = standardized(fit, **options), smf.ols(text, data).fit()
        assert_close(found.params.to_numpy(), refit.params.to_numpy(), what=text)
        assert_close(found.bse.to_numpy(), refit.bse.to_numpy(), what=text)


@pytest.mark.parametrize("binary", ["center", "keep", "scale", None])
def test_two_valued_inputs_match_arm(r, cars, binary):
    fit = plain.ols("mpg ~ wt * am", cars.assign(am=cars.am * (1 if binary == "keep" else 3))).fit()
    found = standardized(fit, scale="2sd", response=False, binary=binary)
    assert_close(
        {"params": found.params.tolist(), "bse": found.bse.tolist()}, r["arm"][binary or "center"]
    )


def test_only(engine, data):
    fit = smf.ols("y ~ a * scale(b) + np.log(c)", data).fit()
    for options, text in [
        ({"only": ["a", "c"]}, "y ~ scale(a) * center(b) + scale(np.log(c))"),
        ({"only": ["a"], "exclude": ["b"]}, "y ~ scale(a) * b + np.log(c)"),
        (
            {"only": ["a"], "center": 10},
            "y ~ scale(a, center=10, scale='sd') * center(b) + np.log(c)",
        ),
        (
            {"only": "a", "scale": 10, "response": True},
            "scale(y) ~ scale(a, scale=10) * center(b) + np.log(c)",
        ),
        ({"only": ["y"]}, "scale(y) ~ a * b + np.log(c)"),
    ]:
        assert_close(
            standardized(fit, **options).params.to_numpy(),
            smf.ols(text, data).fit().params.to_numpy(),
        )


def test_the_interquartile_range(r, cars):
    columns = cars[["wt", "hp"]]
    assert_close(scale(columns, center=False, scale="iqr"), columns / r["iqr"])
    fit = plain.glm("mpg ~ wt + hp", cars, freq_weights=cars.carb).fit()
    expanded = plain.glm("mpg ~ wt + hp", cars.loc[cars.index.repeat(cars.carb)]).fit()
    assert_same_table(standardized(fit, scale="iqr"), standardized(expanded, scale="iqr"))


def test_moments_are_those_of_the_fitted_rows(engine, data):
    data.loc[:20, "b"] = np.nan
    fit = smf.ols("y ~ scale(a) * b", data).fit()
    assert_same_table(
        standardized(fit), smf.ols("scale(y) ~ scale(a) * scale(b)", data.dropna()).fit()
    )


def test_a_formula_that_is_not_hierarchical_gains_terms_and_loses_them_again(engine, data):
    fit = plain.ols("y ~ a:b", data).fit()
    standard = standardized(fit)
    assert list(standard.params.index) == ["Intercept", "scale(a)", "scale(b)", "scale(a):scale(b)"]
    assert_close(
        converted_design(standard) @ standard.params.to_numpy(), standard.fittedvalues.to_numpy()
    )
    assert standard.df_resid == fit.df_resid
    back = unscale(standard)
    assert_same_table(back, fit, 1e-15)
    assert_close(back.rescaling.apply(standard.params), fit.params)


def test_constants_in_use_imply_nothing(data):
    fit = smf.ols("scale(y) ~ scale(a):scale(b)", data).fit()
    assert_same_table(standardized(fit), fit, 1e-13)


@pytest.mark.parametrize("text", ["y ~ a * b + g", "scale(y) ~ scale(a) * b + g"])
def test_by_column(engine, data, text):
    raw = plain.ols("y ~ a * b + g", data).fit()
    columns = scale(raw.model.data.orig_exog.iloc[:, 1:].astype(float))
    refit = sm.OLS(scale(data.y), sm.add_constant(columns)).fit()
    found = standardized(smf.ols(text, data).fit(), method="columns")
    assert list(found.params.index) == ["Intercept", *(f"scale({name})" for name in columns)]
    assert_close(found.cov_params().to_numpy(), refit.cov_params().to_numpy())
    assert_close(found.model.exog, refit.model.exog)
    assert_close(found.predict(data[:3]), refit.fittedvalues[:3])
    assert_same_table(unscale(found), raw)
    assert_close(unscale(found).rescaling.apply(found.params), raw.params)
    kept = standardized(raw, method="columns", exclude=["g"]).params.index
    assert list(kept[1:4]) == ["g[T.q]", "g[T.r]", "scale(a)"]


def test_by_column_predicts_where_the_constant_is_absorbed(data):
    raw = smf.phreg("time ~ a + g", data).fit()
    found = standardized(raw, method="columns")
    assert_close(found.predict(exog=data).predicted_values, found.model.exog @ found.params)


@pytest.mark.parametrize("container", [pd.DataFrame, np.asarray])
def test_the_array_interface(data, container):
    columns = data[["a", "b"]]
    fit = sm.OLS(data.y.to_numpy(), container(sm.add_constant(columns, prepend=False))).fit()
    design = container(sm.add_constant(scale(columns), prepend=False))
    found, refit = standardized(fit), sm.OLS(scale(data.y.to_numpy()), design).fit()
    assert found.model.exog_names[::2] == [
        "scale(a)" if container is pd.DataFrame else "scale(x1)",
        "const",
    ]
    assert_close(np.asarray(found.params), np.asarray(refit.params), 2e-6)
    assert_close(found.predict(design[:2]), refit.predict(design[:2]))
    assert_same_table(unscale(found), fit)


def test_a_patsy_matrix_that_was_added_to(data):
    design = patsy.dmatrix("a", data, return_type="dataframe")
    design["b"] = data.b
    found = standardized(sm.OLS(data.y, design).fit())
    assert_same_table(found, smf.ols("scale(y) ~ scale(a) + scale(b)", data).fit())


def test_a_variable_twice_in_one_factor(engine, data):
    found = standardized(plain.phreg("time ~ a + I(a * a)", data).fit())
    predicted = found.predict(exog=data[:3]).predicted_values
    assert_close(predicted, found.model.exog[:3] @ found.params)
    if engine == "formulaic":
        with pytest.raises(StatsScaleError, match="repeats a call"):
            unscale(plain.ols("y ~ I(center(a) * center(a))", data).fit())
        with pytest.raises(StatsScaleError, match="repeat no call"):
            smf.ols("y ~ I(scale(a) * scale(a))", data)


def test_a_matrix_of_predictors(data):
    matrix = data[["a", "b"]].to_numpy()  # noqa: F841  the formula reads it
    found = standardized(smf.ols("y ~ matrix * h", data).fit())
    assert_same_table(found, smf.ols("scale(y) ~ scale(matrix) * h", data).fit())
    assert_close(smf.ols(found.model.formula, data).exog, found.model.exog)


def test_refusals(data):
    fit = plain.ols("y ~ a + np.log(c)", data).fit()
    for options, message in [
        ({"exclude": ["aa"]}, "Did you mean 'a'"),
        ({"center": {"c": 3}}, r"'c', which this model does not have"),
        ({"scale": "range"}, "scale='range' is not valid"),
        ({"only": ["aa"]}, "Did you mean 'a'"),
        ({"binary": "drop"}, "'center' or 'keep'"),
        ({"method": "basic"}, "'inputs' or 'columns'"),
    ]:
        with pytest.raises(StatsScaleError, match=message):
            standardized(fit, **options)
    with pytest.raises(StatsScaleError, match=r"'one'.*exclude.*constant"):
        standardized(quietly(plain.ols("y ~ a + one", data.assign(one=2.0)).fit))
    for stripped in (fit, sm.OLS(data.y, data.a).fit()):
        stripped.remove_data()
        with pytest.raises(StatsScaleError, match="remove_data"):
            standardized(stripped)
