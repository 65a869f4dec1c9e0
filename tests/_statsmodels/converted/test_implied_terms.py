"""Formulas whose raw form spans more than was fitted."""

import inspect

import numpy as np
import pytest
from conftest import simulate
from helpers import assert_close, assert_same_table, converted_design, quietly
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.diagnostic import acorr_breusch_godfrey, linear_reset

import statsscale.api as smf
from statsscale import StatsScaleError, standardized, unscale


@pytest.mark.parametrize(
    ("text", "names", "implied"),
    [
        ("y ~ scale(a):scale(b)", ["Intercept", "a", "b", "a:b"], "a, b."),
        ("y ~ 0 + scale(a)", ["Intercept", "a"], "Intercept."),
        ("y ~ h:scale(a)", ["Intercept", "h[T.v]", "h[u]:a", "h[v]:a"], "h."),
        ("y ~ I(scale(a) ** 3)", ["Intercept", "a", "I(a ** 2)", "I(a ** 3)"], "a, I(a ** 2)."),
        ("y ~ 0 + I(scale(a, 1, 1) + 1)", ["Intercept", "I(a + 1)"], "Intercept."),
        ("y ~ I(scale(a) + scale(b))", ["Intercept", "a", "b"], "a, b."),
    ],
)
def test_implied_terms_appear(engine, data, text, names, implied):
    fit = smf.ols(text, data).fit()
    raw = unscale(fit)
    assert list(raw.params.index) == names
    assert_close(converted_design(raw) @ raw.params.to_numpy(), fit.fittedvalues.to_numpy())
    assert_close(raw.get_prediction(data).summary_frame(), fit.get_prediction(data).summary_frame())
    for name in ("df_model", "df_resid", "rsquared", "fvalue", "aic", "bic"):
        assert_close(getattr(raw, name), getattr(fit, name), what=name)
    assert np.linalg.matrix_rank(raw.cov_params()) == len(fit.params)
    for summary in (raw.summary(), raw.summary2()):
        assert f"not estimated freely: {implied}" in " ".join(str(summary).split())


def test_a_boolean_as_a_factor_and_as_a_number(data):
    fit = quietly(smf.ols("y ~ flag + I(scale(flag) * scale(a))", data).fit)
    raw = unscale(fit)
    assert raw.model.exog_names == [
        "Intercept",
        "flag[T.True]",
        "I(1.0 * flag)",
        "a",
        "I(flag * a)",
    ]
    assert_close(smf.ols(raw.model.formula, data).data.orig_exog @ raw.params, fit.fittedvalues)


def test_what_would_free_the_implied_terms_is_right_or_refuses(cars):
    fit = smf.ols("mpg ~ scale(wt):scale(hp)", cars).fit()
    raw = unscale(fit)
    for attempt in [raw.model.fit, raw.model.fit_regularized, lambda: raw.conf_int_el(1)] + [
        lambda typ=typ: anova_lm(raw, typ=typ) for typ in (1, 2, 3)
    ]:
        with pytest.raises(StatsScaleError, match="wt, hp as free"):
            attempt()

    for refits in (acorr_breusch_godfrey, linear_reset, lambda results: results.model.wexog):
        with pytest.raises(StatsScaleError, match="wt, hp as free"):
            quietly(refits, raw)
    assert dict(inspect.getmembers(raw.model))["endog_names"] == "mpg"

    ours, theirs = raw.get_influence(), fit.get_influence()
    for name in (
        "hat_matrix_diag",
        "cooks_distance",
        "resid_studentized_external",
        "dffits",
        "cov_ratio",
    ):
        assert_close(getattr(ours, name), getattr(theirs, name), what=name)
    assert_close(ours.dfbeta, raw.rescaling.apply(theirs.dfbeta))
    assert_close(ours.dfbetas[:, 3], theirs.dfbetas[:, 1])
    assert_close(raw.HC3_se["wt:hp"], fit.HC3_se.iloc[1] / cars.wt.std() / cars.hp.std())
    with pytest.warns(UserWarning, match="rank is 1"):
        assert raw.f_test("wt = 0, hp = 0").fvalue == pytest.approx(fit.fvalue)
    with pytest.raises(StatsScaleError, match="contradictory"):
        raw.f_test("wt = 1, hp = 0")


def test_a_response_mean_on_an_implied_constant_has_no_error(data):
    fit = smf.ols("scale(y) ~ 0 + scale(a)", data).fit()
    raw = unscale(fit)
    assert_close(raw.params, smf.ols("y ~ a", data).fit().params)
    assert_close(raw.bse.tolist(), [np.nan, fit.bse.iloc[0] * data.y.std() / data.a.std()])
    assert_close(raw.predict(data), data.y.mean() + data.y.std() * fit.predict(data))
    assert raw.rsquared == pytest.approx(fit.rsquared)
    assert raw.t_test("a").tvalue.item() == pytest.approx(fit.tvalues.iloc[0])
    assert "constant has no standard error" in str(raw.summary())
    with pytest.raises(StatsScaleError, match="Intercept: it has no standard error"):
        raw.f_test("Intercept = 0")


def test_names_stay_text_in_html_and_latex(data):
    data["<b>_&"] = data.a
    raw = unscale(smf.ols("y ~ scale(Q('<b>_&')):scale(b)", data).fit())
    for summary in (raw.summary(), raw.summary2()):
        assert "Q(&#x27;&lt;b&gt;_&amp;&#x27;), b." in summary._repr_html_()
        assert r"Q('\textless{}b\textgreater{}\_\&'), b." in summary.as_latex()
        assert "freely: Q('<b>_&')" in str(summary)
    assert "<b>" not in raw.rescaling._repr_html_()


@pytest.mark.parametrize(
    ("term", "limit"),
    [
        (":".join(f"scale(x{i})" for i in range(26)), "5000 columns"),
        ("I(scale(x0) ** 100)", "degree"),
    ],
)
def test_refuses_a_huge_expansion(data, term, limit):
    data = data.assign(**{f"x{i}": np.roll(data.a, i) for i in range(26)})
    with pytest.raises(StatsScaleError, match=rf"scale\(x0\).*{limit}"):
        unscale(quietly(smf.ols(f"y ~ {term}", data).fit))


NUMERIC = {
    "a": ["scale(a)", "scale(a, center=False)", "center(a)", "a"],
    "b": ["scale(b)", "scale(b, center='median', scale='2sd')", "b"],
    "np.log(c)": ["scale(np.log(c))", "np.log(c)"],
}
CATEGORICAL = {"g": ["g", "C(g, Sum)", "C(g, Helmert)", "C(g, Poly)"], "h": ["h", "C(h, Diff)"]}
DATA = simulate(200)


@st.composite
def formulas(draw, hierarchical):
    """Draw a formula in which at least `a` is scaled, and its raw form."""
    scaled = {name: draw(st.sampled_from(forms)) for name, forms in (NUMERIC | CATEGORICAL).items()}
    raw = scaled | {name: name for name in NUMERIC}
    scaled["a"] = draw(st.sampled_from(NUMERIC["a"][:3]))
    others = st.lists(st.sampled_from(sorted(raw)), min_size=1, max_size=3, unique=True)
    terms = draw(st.lists(others, min_size=1, max_size=3))
    terms[0] = list(dict.fromkeys([*terms[0][:2], "a"]))
    start = draw(st.sampled_from(["", "0 + "] if not hierarchical else [""]))
    square, response = draw(st.booleans()), draw(st.sampled_from(["y", "scale(y)"]))

    def write(response, forms):
        listed = [("*" if hierarchical else ":").join(forms[n] for n in term) for term in terms]
        return f"{response} ~ {start}" + " + ".join(listed + [f"I({forms['a']} ** 2)"] * square)

    return write(response, scaled), write("y", raw)


@settings(max_examples=40)
@given(texts=formulas(hierarchical=True))
def test_any_hierarchical_formula_equals_its_refit(engine, texts):
    assert_same_table(unscale(smf.ols(texts[0], DATA).fit()), smf.ols(texts[1], DATA).fit(), 1e-5)


@settings(max_examples=50)
@given(texts=formulas(hierarchical=False))
def test_any_formula_keeps_its_predictions(engine, texts):
    fit = quietly(smf.ols(texts[0], DATA).fit)
    fitted = fit.fittedvalues.to_numpy()
    if texts[0].startswith("scale"):
        fitted = DATA.y.mean() + DATA.y.std() * fitted
    raw = unscale(fit)
    rebuilt = smf.ols(raw.model.formula, DATA)
    assert_close(rebuilt.data.orig_exog @ raw.params, raw.fittedvalues)
    assert_close(converted_design(raw) @ raw.params.to_numpy(), fitted)
    assert raw.df_resid == fit.df_resid

    standard = standardized(fit)
    assert_close(
        converted_design(standard) @ standard.params.to_numpy(),
        (fitted - DATA.y.mean()) / DATA.y.std(),
        1e-6,
    )
    assert_close(unscale(standard).params, raw.params, 1e-12)


@pytest.mark.parametrize("dtype", ["category", "string", "string[pyarrow]"])
def test_implied_columns_from_each_kind_of_text(engine, data, dtype):
    fits = [smf.ols("y ~ g:scale(a)", each).fit() for each in (data, data.astype({"g": dtype}))]
    assert_close(*(unscale(fit).condition_number for fit in fits))
