import subprocess
import sys

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import sympy
from helpers import assert_close, quietly

import statsscale.api as smf
from statsscale import Rescaling, StatsScaleError, coefficients, formula, standardized, unscale


def test_apply(engine, data):
    fit = smf.ols("scale(y) ~ scale(a) * scale(b) + g", data).fit()
    raw = unscale(fit)
    rescaling = raw.rescaling
    assert_close(rescaling.matrix @ fit.params + rescaling.offset, raw.params)
    assert_close(rescaling.apply(fit.params[::-1]), raw.params)
    assert_close(rescaling.apply_cov(fit.cov_params().iloc[::-1, ::-1]), raw.cov_params())
    draws = pd.DataFrame([fit.params, 2 * fit.params], index=["one", "two"])
    assert_close(rescaling.apply(draws).loc["two"], 2 * raw.params - rescaling.offset)
    assert rescaling.apply(np.ones((4, 50, 6))).shape == (4, 50, 6)
    expected = pd.DataFrame(
        {"center": data[["a", "b", "y"]].mean(), "scale": data[["a", "b", "y"]].std()}
    )
    assert_close(rescaling.constants, expected)
    assert rescaling._repr_html_().count("<table") == 2

    with pytest.raises(StatsScaleError, match="6 coefficients"):
        rescaling.apply([1, 2])
    with pytest.raises(StatsScaleError, match=r"labelled 'scale\(a\)'"):
        rescaling.apply(raw.params)


def test_from_design(data):
    a = 3  # noqa: F841  hidden by the column, and not to be taken for a number
    design = patsy.dmatrix(
        formula("scale(a:b) + I(scale(c) * a) + a + h"), data, return_type="dataframe"
    )
    rescaling = Rescaling.from_design(design.design_info)
    params = pd.Series([1.0, 2, 3, 4, 5], design.columns)
    raw = patsy.dmatrix("a:b + I(c * a) + a + h", data, return_type="dataframe")
    assert_close(raw @ rescaling.apply(params), design @ params)
    for wrong, message in [
        (patsy.dmatrix("a", data).design_info, "Nothing"),
        (design, "DataFrame"),
    ]:
        with pytest.raises(StatsScaleError, match=message):
            Rescaling.from_design(wrong)


def test_each_row_of_constants_says_which_it_is(data):
    constants = standardized(smf.ols("y ~ scale(a, scale=False)", data).fit()).rescaling.constants
    assert sorted(constants.index) == ["a (scale(a, scale=False))", "a (standard)", "y"]


def test_from_design_with_a_scaled_response(engine, data):
    if engine == "patsy":
        left, right = patsy.dmatrices(formula("scale(y) ~ scale(a)"), data, return_type="dataframe")
        response, design = left.design_info, right.design_info
    else:
        left, right = pytest.importorskip("formulaic").model_matrix("scale(y) ~ scale(a)", data)
        response, design = left.model_spec, right.model_spec
    fit, refit = sm.OLS(np.asarray(left), np.asarray(right)).fit(), smf.ols("y ~ a", data).fit()
    table = Rescaling.from_design(design, response=response).table(
        fit.params, fit.cov_params(), fit.df_resid, 0.9
    )
    assert_close(table, coefficients(refit, level=0.9).iloc[:, :6])
    with pytest.raises(StatsScaleError, match=r"also has scale\(y\)"):
        Rescaling.from_design(design)
    assert Rescaling.from_design(design, response=False).apply(fit.params)[1] == pytest.approx(
        fit.params[1] / data.a.std()
    )


@pytest.mark.parametrize(
    ("terms", "absorbed"),
    [
        ("scale(a) * scale(b)", ["Intercept"]),
        ("0 + scale(a) * scale(b)", "Intercept"),
        ("g + scale(a) * scale(b)", ["Intercept", "g"]),
    ],
)
def test_from_design_with_absorbed_columns(data, terms, absorbed):
    rescaling = Rescaling.from_design(
        patsy.dmatrix(formula(terms), data).design_info, absorbed=absorbed
    )
    fit, refit = (
        smf.ols(f"y ~ g + {x}", data).fit(use_t=False) for x in ("scale(a) * scale(b)", "a * b")
    )
    table = rescaling.table(fit.params[3:], fit.cov_params().iloc[3:, 3:])
    assert_close(table, coefficients(refit).iloc[3:, :6])


def test_what_depends_on_an_absorbed_column_is_left_out(data):
    design = patsy.dmatrix(formula("scale(a) * scale(b)"), data).design_info
    assert list(Rescaling.from_design(design, absorbed=["Intercept", "scale(b)"]).matrix.index) == [
        "a",
        "a:b",
    ]
    with pytest.raises(StatsScaleError, match="Did you mean 'Intercept'"):
        Rescaling.from_design(design, absorbed=["intercept"])


def test_from_a_formulaic_design(data):
    formulaic = pytest.importorskip("formulaic")
    design = formulaic.model_matrix("scale(a) * center(b)", data)
    matrix = Rescaling.from_design(design.model_spec).matrix
    assert_close(
        np.asarray(formulaic.model_matrix("a * b", data)) @ matrix.to_numpy(), np.asarray(design)
    )


def test_equations_of_an_interaction(data):
    equations = unscale(smf.ols("y ~ scale(a) * scale(b)", data).fit()).rescaling.equations()
    assert equations == {
        "Intercept": sympy.sympify("b0 - b1*m1/s1 - b2*m2/s2 + b3*m1*m2/(s1*s2)"),
        "a": sympy.sympify("b1/s1 - b3*m2/(s1*s2)"),
        "b": sympy.sympify("b2/s2 - b3*m1/(s1*s2)"),
        "a:b": sympy.sympify("b3/(s1*s2)"),
    }


@pytest.mark.parametrize(
    "convert",
    [
        unscale,
        lambda fit: standardized(fit, scale="2sd"),
        lambda fit: standardized(fit, method="columns"),
    ],
)
@pytest.mark.parametrize(
    "run",
    [
        lambda d: smf.ols(
            "scale(y) ~ C(g, Poly) / scale(a) + I(center(b) ** 2) + scale(c, False)", d
        ).fit(),
        lambda d: smf.mixedlm(
            "scale(y) ~ scale(a)", d, groups="group", re_formula="scale(a)"
        ).fit(),
        lambda d: smf.mnlogit("grade ~ scale(a:b)", d).fit(disp=0),
        lambda d: smf.phreg("time ~ scale(a) * h", d).fit(),
    ],
)
def test_equations_with_numbers_put_in(data, run, convert):
    fit = quietly(run, data)
    rescaling, params = convert(fit).rescaling, np.ravel(fit.params, order="F")
    numbers = {f"b{i}": value for i, value in enumerate(params)}
    for i, (center, scale) in enumerate(rescaling.constants.to_numpy(), start=1):
        numbers |= {f"m{i}": center, f"s{i}": scale}
    values = [float(equation.subs(numbers)) for equation in rescaling.equations().values()]
    assert_close(values, rescaling.apply(params).tolist(), 2e-6)


def test_importing_loads_no_optional_package():
    code = (
        "import sys, statsscale.api; print({'matplotlib', 'sklearn', 'sympy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
