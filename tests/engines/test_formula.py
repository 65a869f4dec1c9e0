import inspect
import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula
import statsmodels.formula.api as plain
from conftest import simulate
from helpers import assert_close, assert_same_table, converted_design, quietly
from hypothesis import given, settings
from hypothesis import strategies as st

import statsscale
import statsscale.api as smf
from statsscale import StatsScaleError, coefficients, formula, slopes, standardized, unscale
from statsscale._statsmodels.from_formula import names_in

z = statsscale.scale


def column(text, data):
    return np.asarray(patsy.dmatrix(formula("0 + " + text), data))[:, 0]


def test_colon_multiplies_inside_scale(data):
    assert_close(column("scale(a:b:c)", data), z(data.a * data.b * data.c).to_numpy())
    assert_close(
        column("scale(np.log(a):(b + c))", data), z(np.log(data.a) * (data.b + data.c)).to_numpy()
    )
    assert_close(
        column("I(scale(a:b, center=False)**2)", data), z(data.a * data.b, False).to_numpy() ** 2
    )


def test_product_does_not_overflow(engine):
    frame = pd.DataFrame({"p": np.int8([100, 90, 3]), "q": np.int8([100, 2, 70]), "y": [1.0, 2, 4]})
    assert_close(smf.ols("y ~ scale(p:q)", frame).exog[:, 1], z(np.array([10000, 180, 210])))


def test_other_colons_are_left_alone(data):
    data["a:b"] = data.c
    table = {"values": data[["a", "b"]].to_numpy(), "h": data.h, "a": data.a}
    assert_close(column("scale(values[:, 1])", table), z(data.b).to_numpy())
    assert_close(column("scale(Q('a:b'))", data), z(data.c).to_numpy())
    mapped = z(data.h.map({"u": 1, "v": 3}) * data.a).to_numpy()
    assert_close(column("scale(h.map({'u': 1, 'v': 3}):a)", table), mapped)


def test_a_lambda_keeps_its_colon(engine, data):
    if engine == "patsy":
        with pytest.raises(patsy.PatsyError, match="Lambda"):  # as without statsscale
            smf.ols("y ~ scale(a.map(lambda v: v * 2))", data)
    else:
        assert_close(
            smf.ols("y ~ scale(a.map(lambda v: v * 2))", data).exog[:, 1], z(data.a).values
        )


def test_refuses_an_ambiguous_colon():
    with pytest.raises(StatsScaleError, match="Add brackets"):
        formula("y ~ scale(a + b:c)")


def test_the_name_is_as_typed_and_works_in_tests(engine, data):
    fit = smf.ols("y ~ scale(a : b)", data).fit()
    name = "scale(a:b)" if engine == "patsy" else "scale(1.0 * a * b)"
    assert list(fit.params.index) == ["Intercept", name]
    assert fit.f_test(f"{name} = 0").fvalue == pytest.approx(fit.fvalue)
    assert_close(fit.predict(data[:1]), fit.fittedvalues[:1])


def test_formula_works_in_plain_statsmodels(engine, data):
    fit = plain.ols(formula("y ~ scale(a:b) + scale(c, rescale=False)"), data).fit()
    assert_same_table(unscale(fit), plain.ols("y ~ a:b + c", data).fit())


def test_formula_pickles():
    assert pickle.loads(pickle.dumps(formula("y ~ scale(a:b)"))).typed == "y ~ scale(a:b)"


def test_api_mirrors_statsmodels():
    assert sorted(smf.__all__) == sorted(plain.__all__)
    for name in plain.__all__:
        assert inspect.signature(getattr(smf, name)) == inspect.signature(getattr(plain, name))


@pytest.mark.parametrize(
    "build",
    [
        lambda text, data, env: smf.ols(text, data, eval_env=env),
        lambda text, data, env: smf.gee(text, "group", data, eval_env=env),
        lambda text, data, env: smf.mixedlm(text, data, groups="group", eval_env=env),
        lambda text, data, env: smf.phreg(text, data, eval_env=env),
    ],
)
def test_the_callers_names_resolve(engine, data, build):
    def halve(x):
        return x / 2

    model = build("y ~ scale(halve(a), scale=False)", data, 2)
    assert_close(model.exog[:, -1], halve(data.a - data.a.mean()).to_numpy())


def test_what_plain_statsmodels_takes(engine, data):
    assert pickle.loads(pickle.dumps(smf.ols)) is smf.ols
    column, other = "a", data.c
    if engine == "patsy":
        if not hasattr(statsmodels.formula, "options"):  # 0.15 takes no ModelDesc
            assert smf.ols(patsy.ModelDesc.from_formula("y ~ np.log(a)"), data).exog.shape == (
                120,
                2,
            )
    else:
        assert_close(smf.ols("y ~ `other`", data).exog[:, 1], other.to_numpy())
    assert list(names_in("y ~ Q(f'{column}')", locals())) == ["column"]
    for groups in (data.group, data.group[data.c > 25], "group"):
        model = quietly(
            smf.conditional_logit, "yes ~ 0 + a", data, subset=data.c > 25, groups=groups
        )
        assert len(model.exog) == (data.c > 25).sum()


@pytest.mark.parametrize("name", ["center", "standardize"])
def test_the_engines_transforms_skip_missing_values(engine, data, name):
    text = f"y ~ {name}(a) * b"
    assert_same_table(smf.ols(text, data).fit(), plain.ols(text, data).fit(), 1e-13)
    data.loc[3, "a"] = np.nan
    for held in (data, data.convert_dtypes()):
        fit, expected = smf.ols(text, held).fit(), plain.ols(text, data.dropna()).fit()
        assert_same_table(fit, expected)
        assert_close(pickle.loads(pickle.dumps(fit)).predict(data[:3]), expected.predict(data[:3]))
        assert_same_table(unscale(fit), plain.ols("y ~ a * b", data).fit())


@pytest.mark.filterwarnings("ignore:Using dict data structures")
def test_the_columns_of_a_frame_are_matched_by_label(data):
    fit = smf.ols("y ~ scale(X)", {"y": data.y, "X": data[["a", "b"]]}).fit()
    for results in (fit, unscale(fit), pickle.loads(pickle.dumps(fit))):
        assert_close(results.predict({"X": data[["b", "a"]]}), fit.fittedvalues)
        with pytest.raises((StatsScaleError, patsy.PatsyError), match="constants are those of"):
            results.predict({"X": data[["a", "c"]]})


def test_formulaics_polynomials(engine, data):
    if engine == "patsy":
        pytest.skip("patsy has no poly")
    for scaled, raw in [
        ("poly(scale(a), 3, raw=True) * g", "poly(a, 3, raw=True) * g"),
        ("scale(poly(a, 2, raw=True)) + scale(b)", "poly(a, 2, raw=True) + b"),
        ("scale(poly(a, 2)) * scale(b)", "poly(a, 2, raw=True) * b"),
    ]:
        fit, refit = (smf.ols(f"y ~ {text}", data).fit() for text in (scaled, raw))
        assert_same_table(unscale(fit), refit)
        assert_close(smf.ols(unscale(fit).model.formula, data).exog, refit.model.exog)
        assert_close(slopes(fit, "a"), slopes(refit, "a"), 1e-6)
    listed, written = (
        smf.ols(f"y ~ {x}", data).fit() for x in ("poly(a, 2, raw=True)", "a + I(a ** 2)")
    )
    assert_close(standardized(listed).params.to_numpy(), standardized(written).params.to_numpy())
    assert_close(coefficients(listed).to_numpy(), coefficients(written).to_numpy(), 1e-6)
    implied = unscale(smf.ols("y ~ poly(scale(a), 2, raw=True):scale(b)", data).fit())
    assert_close(
        converted_design(implied) @ implied.params.to_numpy(), implied.fittedvalues.to_numpy()
    )


def test_a_variable_or_column_called_scale(data):
    expected = plain.ols("y ~ a", data).fit().params.to_numpy()
    renamed = data.rename(columns={"a": "scale"})
    assert_close(unscale(smf.ols("y ~ scale(scale)", renamed).fit()).params.to_numpy(), expected)
    assert smf.ols("y ~ scale + scale(b)", renamed).exog_names == ["Intercept", "scale", "scale(b)"]
    scale = data.a  # noqa: F841  the formula reads it
    raw = unscale(smf.ols("y ~ scale(scale)", data).fit())
    assert list(raw.params.index) == ["Intercept", "scale"]
    assert_close(raw.params.to_numpy(), expected)


def test_a_column_called_scale_under_each_engine(engine, data):
    data["scale"] = data.c
    assert smf.ols("y ~ scale", data).exog_names == ["Intercept", "scale"]
    if engine == "formulaic":
        with pytest.raises(StatsScaleError, match="Rename the column"):
            smf.ols("y ~ scale(a)", data)


@pytest.mark.parametrize(
    "text",
    [
        "y ~ scale(a) * g",
        "y ~ C(g, Sum) * scale(a) + h",
        "y ~ C(g, levels=['r', 'q', 'p']) + I(h == 'u')",
    ],
)
def test_large_frames_of_text_give_the_same_fit(text):
    data = simulate(3000).astype({"h": "string"})
    data.loc[5, "g"] = None
    fit = smf.ols(text, data, subset=data.c > 25).fit()
    expected = plain.ols(text, data.astype({"h": object}), subset=data.c > 25).fit()
    assert list(fit.params.index) == list(expected.params.index)
    assert_close(fit.fittedvalues, expected.fittedvalues)
    assert list(fit.model.data.frame.dtypes) == list(data.dtypes)
    for new in (data[10:12], data[10:12].astype({"g": object, "h": object})):
        assert_close(fit.predict(new), expected.predict(new.astype({"h": object})))


def test_an_unseen_level_is_refused(data):
    fit = smf.ols("y ~ scale(a) + g", data).fit()
    for dtype in (object, "category"):
        with pytest.raises(patsy.PatsyError, match="'new' does not match"):
            fit.predict(data[:2].assign(g=pd.Series(["p", "new"], dtype=dtype)))


PIECES = [
    *"ab g:+-*()[],~/ 01",
    "**2",
    "scale(",
    "I(",
    "C(g)",
    "np.log(a)",
    "'a:b'",
    "Q(",
    "{",
    "}",
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_any_text_keeps_its_meaning_or_gets_a_clear_error(text):
    data, env = simulate(12), patsy.EvalEnvironment([{"np": np, "scale": z}])
    errors = (patsy.PatsyError, StatsScaleError)
    try:
        expected = quietly(patsy.dmatrix, text, data, env)
    except Exception as error:
        expected, errors = None, (*errors, type(error))
    try:
        built = quietly(lambda: patsy.dmatrix(formula(text), data, env))
    except errors:
        assert expected is None
        return
    if expected is None:
        assert "scale(" in text
        assert ":" in text
    else:
        assert built.design_info.column_names == expected.design_info.column_names
        assert_close(np.asarray(built), np.asarray(expected))


OPERANDS = st.sampled_from(["a", "b", "Q('c')", "np.log(a)", "(a + b)", "a ** 2", "c[:]", "-b"])


@settings(max_examples=30)
@given(operands=st.lists(OPERANDS, min_size=2, max_size=4), colon=st.sampled_from([":", " : "]))
def test_any_operands_multiply(engine, operands, colon):
    data = simulate(12)
    product = " * ".join(f"({operand})" for operand in operands)
    texts = (f"y ~ scale({text})" for text in (colon.join(operands), product))
    assert_close(*(smf.ols(text, data).exog for text in texts))


@pytest.mark.parametrize(
    "term",
    [
        "I(Days^2)",
        "Days^2",
        "(1 | Subject)",
        "(Days | Subject)",
        "(1 + Days || Subject)",
        "I(Days ^ Subject)",
    ],
)
def test_bitwise_operators_are_refused(engine, sleep, term):
    text = f"Reaction ~ Days + {term}"
    if (engine, term) == ("formulaic", "Days^2"):  # its own operator, as in R
        assert smf.ols(text, sleep).exog_names == ["Intercept", "Days"]
        return
    advice = "re_formula='x'" if "|" in term else r"I\(x \*\* 2\)"
    with pytest.raises(StatsScaleError, match=advice):
        smf.mixedlm(text, sleep, groups="Subject")
    if (engine, term) != ("formulaic", "I(Days ^ Subject)"):  # whose values formulaic does not show
        with pytest.raises(StatsScaleError, match=advice):
            plain.ols(formula(text), sleep)
    assert pickle.loads(pickle.dumps(formula(text))) == text  # as old files hold it


@pytest.mark.parametrize("term", ["I(yes | flag)", "I((a > 12) | (g == 'p'))", "I(yes ^ flag)"])
def test_logical_operators_keep_working(engine, data, term):
    assert_close(smf.ols(f"y ~ {term}", data).exog, plain.ols(f"y ~ {term}", data).exog)
