"""`within` and `between`, against pandas' groupby."""

import pickle
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as plain
from cases import CASES, DATA
from helpers import assert_close, assert_same_table, converted_design, real

import statsscale
import statsscale.api as smf
from statsscale import (
    StatsScaleError,
    coefficients,
    fit_scaled,
    formula,
    johnson_neyman,
    plot_coefficients,
    plot_predictions,
    predictions,
    slopes,
    standardized,
    unscale,
)


def by_hand(frame, by="g"):
    means = frame.groupby(by).a.transform("mean").where(frame.a.notna())
    return frame.assign(aw=frame.a - means, ab=means)


GROUPS = {
    "text": lambda d: d.g,
    "arrow": lambda d: d.g.astype("string[pyarrow]"),
    "category": lambda d: d.g.astype(pd.CategoricalDtype([*"zrqp"])),
    "integers": lambda d: d.group - 5,
    "large integers": lambda d: d.group * 10**12,
    "nullable": lambda d: d.group.astype("Int64").where(d.a > 8),
    "floats": lambda d: d.group.where(d.a > 8) / 3,
    "dates": lambda d: pd.to_datetime(d.group, unit="D"),
    "booleans": lambda d: d.flag,
    "several": lambda d: [d.g.where(d.a > 8), d.flag, d.group % 2],
}


@pytest.mark.parametrize("kind", GROUPS)
@pytest.mark.parametrize("has_holes", [False, True])
def test_alone(data, kind, has_holes):
    data.index = np.random.default_rng(0).integers(0, 50, 120)
    x, by = (data.c + 1e9).where(data.b < -1.2 if has_holes else data.b < 9), GROUPS[kind](data)
    grouped = (x - 1e9).groupby(by, observed=True)
    means = grouped.transform("mean").where(x.notna())
    assert_close(statsscale.within(x, by), x - 1e9 - means, 1e-12, floor=1)
    assert_close(statsscale.between(x, by), means + 1e9, 1e-15)
    if kind != "several":
        expected = (x - 1e9 - means) / grouped.transform("std")
        assert_close(
            statsscale.within(x.to_numpy(), by, scale=True), expected.to_numpy(), 1e-12, floor=1
        )


@pytest.mark.parametrize("by", ["g", "group", "[g, h]"])
def test_predict_uses_the_training_groups(engine, data, by):
    data.loc[3, "a"] = np.nan
    fit = smf.ols(f"y ~ within(a, {by}) * between(a, {by})", data).fit()
    frame = by_hand(data, by.strip("[]").split(", "))
    refit = smf.ols("y ~ aw * ab", frame).fit()
    assert_close(fit.params.to_numpy(), refit.params.to_numpy())
    new = data[5:6].astype({"g": "category", "group": float})
    data["a"] = 0.0
    for results in (fit, standardized(fit, response=False), pickle.loads(pickle.dumps(fit))):
        assert_close(results.predict(new), refit.predict(frame[5:6]))


@pytest.mark.parametrize("name", CASES)
def test_every_family(engine, name):
    if name == "replicates":
        pytest.skip("its rows share their predictors only under plain columns")
    fit = CASES[name](("within(a, g) * between(c, group)", "c", "y"))
    means = DATA.groupby("g").a.transform("mean")
    frame = DATA.assign(aw=DATA.a - means, cb=DATA.groupby("group").c.transform("mean"))
    refit = CASES[name](("aw * cb", "c", "y"), data=frame)
    table, expected = slopes(fit, "within( a,g )"), slopes(refit, "aw")
    assert_close(table.slope.to_numpy(), expected.slope.to_numpy(), 1e-3)
    assert_close(coefficients(fit).beta.to_numpy(), coefficients(refit).beta.to_numpy(), 1e-3)


def test_a_new_process(engine, data, tmp_path):
    fit = smf.ols("y ~ scale(within(a, g, scale=True)) + between(a, g)", data).fit()
    (tmp_path / "fit").write_bytes(pickle.dumps((unscale(fit), data[:1])))
    script = "import pickle; f, d = pickle.load(open('fit', 'rb')); print(f.predict(d).item())"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(printed) == pytest.approx(fit.fittedvalues[0])


def test_a_group_that_was_not_fitted(engine, data):
    known, new = data[data.g != "r"], data[:12]
    with pytest.raises(Exception, match=r"the group 'r' was not in.*unseen='own'"):
        smf.ols("y ~ within(a, g)", known).fit().predict(new)
    fit = smf.ols("y ~ between(a, g, unseen='own')", known).fit()
    means = pd.concat([known, new[new.g == "r"]]).groupby("g").a.mean()
    assert_close(fit.predict(new), fit.params.iloc[0] + fit.params.iloc[1] * new.g.map(means))


def test_chunks(data):
    data = data.sort_values("g")
    text = formula("0 + within(a, g, scale=True) + between(a, [g, h])")
    info = patsy.incr_dbuilder(text, lambda: (data[i : i + 25] for i in range(0, 120, 25)))
    assert_close(
        np.asarray(patsy.build_design_matrices([info], data)[0]),
        np.asarray(patsy.dmatrix(text, data)),
    )


def test_the_users_own_names_win(engine, data):
    def within(x, by):
        return x * 0 + np.arange(len(x)) % 7

    frame = data.assign(between=data.b)
    fit = smf.ols("y ~ within(a, g) + between + I(1.0 * a.between(10, 14))", frame).fit()
    expected = np.c_[within(data.a, None), data.b, data.a.between(10, 14)]
    assert_close(fit.model.exog[:, 1:], expected)
    if engine == "formulaic":  # whose predict cannot see it, and must not find ours instead
        smf.ols("y ~ between(a, g)", data), smf.ols("y ~ within(a, g)", data, eval_env=-1)
        with pytest.raises(Exception, match="cannot find the function within"):
            fit.predict(frame)


def test_imported_into_plain_statsmodels(engine, data):
    from statsscale import within  # noqa: F401

    fit = pickle.loads(pickle.dumps(plain.ols("y ~ within(a, g)", data).fit()))
    assert_close(fit.predict(data[:1]), fit.fittedvalues[:1])


def test_refusals(engine, data):
    data["level"] = data.group * 0.1
    for terms, message in [
        ("within(a, a, scale=True)", "the group [0-9.]+ has one row"),
        ("within(level, group, scale=True)", "the group 0 has no spread"),
        ("within(a, 'g')", "write their names bare"),
        ("within(g, h)", "holds text"),
        ("between(a, g, unseen='mean')", "'raise' or 'own'"),
        ("scale(a, by=g)", r"Use within\(x, by"),
    ]:
        with pytest.raises(StatsScaleError, match=message):
            smf.ols(f"y ~ {terms}", data)
    with pytest.raises(StatsScaleError, match="predict would"):
        smf.ols("y ~ statsscale.within(a, g)", data)
    with pytest.raises(StatsScaleError, match="same index"):
        statsscale.within(data.a, data.g[::-1])


@pytest.mark.parametrize(
    "terms", ["{w} * {b} + I({w} ** 2)", "bs({w}, df=4) * np.log({b})", "{w} * I({b} > 12)"]
)
def test_each_is_a_variable_of_its_own(engine, data, terms):
    w, b = "within(a, group)", "between(a, group)"
    fit = smf.ols("y ~ " + terms.format(w=w, b=b), data).fit()
    refit = smf.ols("y ~ " + terms.format(w="aw", b="ab"), by_hand(data, "group")).fit()
    for ours, theirs in [
        (slopes(fit, w, {b.replace(" ", ""): 12.5}), slopes(refit, "aw", {"ab": 12.5})),
        (slopes(standardized(fit), w, raw=False), slopes(standardized(refit), "aw", raw=False)),
        (predictions(fit, w, by=b)[1:100], predictions(refit, "aw", by="ab")[1:100]),
        (johnson_neyman(fit, w, b), johnson_neyman(refit, "aw", "ab")),
    ]:
        assert_close(ours.to_numpy(float), theirs.to_numpy(float), 1e-5)
    assert plot_predictions(fit, b).get_xlabel() == "group mean of a"
    assert_same_table(
        unscale(standardized(fit, only=[w.replace(" ", "")] if "bs" not in terms else None)), fit
    )
    plt.close("all")


def test_random_slopes(engine, data):
    text = "y ~ within(a, group) * between(a, group)"
    fit = fit_scaled(smf.mixedlm(text, data, groups="group", re_formula="within(a, group)"))
    frame = by_hand(data, "group")
    refit = fit_scaled(smf.mixedlm("y ~ aw * ab", frame, groups="group", re_formula="aw"))
    for method in ("inputs", "levels"):
        assert_close(*(coefficients(f, method=method).to_numpy() for f in (fit, refit)), 1e-5)
    labels = [t.get_text() for t in plot_coefficients(fit, method="levels").get_yticklabels()]
    assert labels[:2] == ["a within group (level 1)", "group mean of a (level 2)"]
    plt.close("all")


@pytest.mark.parametrize("inner", ["scale(SES)", "scale(scale(SES, center=3), center=False)"])
def test_a_scaling_inside_the_groups_is_undone(engine, inner):
    pupils = real("nlme MathAchieve")[:900]
    text = "MathAch ~ within({0}, School) * Sex + between({0}, School)"
    fit, raw = (smf.ols(text.format(x), pupils).fit() for x in (inner, "SES"))
    converted = pickle.loads(pickle.dumps(unscale(fit)))
    assert_same_table(converted, raw)
    assert_close(converted.predict(pupils[::50]), raw.predict(pupils[::50]))
    assert_close(coefficients(fit), coefficients(raw))
    assert_close(slopes(fit, "within(SES, School)"), slopes(raw, "within(SES, School)"))
    implied = unscale(smf.ols(f"MathAch ~ between({inner}, School):scale(MEANSES)", pupils).fit())
    assert_close(converted_design(implied) @ implied.params, implied.fittedvalues.to_numpy())
    with pytest.raises(StatsScaleError, match="Nothing"):
        unscale(smf.ols(f"MathAch ~ within({inner}, School, scale=True)", pupils).fit())


@pytest.mark.parametrize(
    "term", ["within(h, group)", "within(C(h), group)", "between(C(h), group)"]
)
def test_a_factor_is_refused_with_advice_that_works(engine, data, term):
    with pytest.raises(StatsScaleError, match="takes numbers") as caught:
        smf.ols(f"y ~ {term}", data)
    advised = str(caught.value).partition("as in ")[2].rstrip(".")
    assert advised == term.replace("C(h)", "h").replace("h,", "h == 'v',")
    means = (data.h == "v").groupby(data.group).transform("mean")
    expected = means if "between" in term else (data.h == "v") - means
    assert_close(smf.ols(f"y ~ {advised}", data).exog[:, 1], expected.to_numpy())


def test_formulaic_learns_only_the_names_that_were_called():
    pytest.importorskip("statsmodels.formula._manager")
    script = """
import formulaic, numpy as np, pandas as pd, statsmodels.formula, statsscale, statsscale.api as smf
statsmodels.formula.options.formula_engine = "formulaic"
data = pd.DataFrame({"between": [1.0, 2, 4, 3], "x": [1.0, 3, 2, 5]})
statsscale.unscale(smf.ols("between ~ scale(x)", data).fit())
assert list(formulaic.model_matrix("np.exp(between) ~ .", data).rhs) == ["Intercept", "x"]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_far_group_costs_the_others_no_digits():
    x, groups = np.array([1e15, 1e15 + 2, 0.1, 0.1, 0.1, 0.25, 0.75]), list("aabbbcc")
    assert statsscale.within(x, groups).tolist() == [-1, 1, 0, 0, 0, -0.25, 0.25]
