"""Columns that were scaled before the fit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from cases import polished
from helpers import assert_close, assert_same_table, quietly
from sklearn.preprocessing import StandardScaler

import statsscale.api
from statsscale import StatsScaleError, scale, slopes, standardized, unscale

COLUMNS = ["a", "b", "c", "y"]


@pytest.fixture
def scaled(data):
    return data.assign(**((data[COLUMNS] - data[COLUMNS].mean()) / data[COLUMNS].std()))


@pytest.fixture
def constants(data):
    return {"center": data[COLUMNS].mean(), "scale": data[COLUMNS].std()}


@pytest.mark.parametrize(
    "text", ["y ~ a * b * g", "y ~ a + I(a ** 2) + np.log(w)", "time ~ a + b + I(a * b)"]
)
def test_formulas(engine, data, scaled, constants, text):
    before = scaled.copy()
    raw, refit = unscale(smf.ols(text, scaled).fit(), **constants), smf.ols(text, data).fit()
    assert_same_table(raw, refit)
    assert raw.model.formula == text
    assert_close(raw.model.exog, refit.model.exog)
    assert_close(raw.model.data.frame[COLUMNS], data[COLUMNS])
    for new in (data[:3], data[:3].to_dict("list")):
        assert_close(np.asarray(quietly(raw.predict, new)), refit.predict(data[:3]).to_numpy())
    row = data.iloc[0]
    assert_close(raw.predict(row).to_numpy(), refit.predict(data[:1]).to_numpy())
    assert_close(slopes(raw, "a"), slopes(refit, "a"), 1e-6)
    assert_same_table(standardized(raw), standardized(refit))
    assert scaled.equals(before)


def test_a_standard_scaler_and_the_array_interface(data):
    columns = data[["a", "b"]]
    scaler = StandardScaler().set_output(transform="pandas").fit(columns)
    center, unit = (dict(zip(columns, v, strict=True)) for v in (scaler.mean_, scaler.scale_))
    fit = sm.Logit(data.yes, sm.add_constant(scaler.transform(columns))).fit(disp=0)
    raw = unscale(fit, center=center, scale=unit)
    refit = sm.Logit(data.yes, sm.add_constant(columns)).fit(disp=0)
    assert_same_table(raw, refit)
    assert_close(raw.model.data.orig_exog, refit.model.data.orig_exog)
    assert_close(raw.predict(sm.add_constant(columns)), refit.predict(sm.add_constant(columns)))

    through_origin = sm.OLS(data.y, scaler.transform(columns).to_numpy()).fit()
    raw = unscale(through_origin, center={"x1": center["a"]})
    assert raw.model.exog_names == ["const", "x1", "x2"]
    rows = np.column_stack(
        [np.ones(len(data)), through_origin.model.exog + np.array([center["a"], 0])]
    )
    assert_close(rows @ np.asarray(raw.params), np.asarray(through_origin.fittedvalues))


def test_random_slopes(data, scaled, constants):
    def run(y, x, frame):
        return quietly(
            statsscale.api.mixedlm(f"{y} ~ {x}", frame, groups="group", re_formula=x).fit
        )

    expected = unscale(run("scale(y)", "scale(a)", data))
    assert_same_table(unscale(run("y", "a", scaled), **constants), expected, 1e-6)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("y ~ np.exp(a)", {"center": {"a": 1}}, r"'a' in np.exp\(a\).*no polynomial"),
        ("y ~ a + C(a > 0)", {"center": {"a": 1}}, "no polynomial"),
        ("y ~ a", {"scale": {"aa": 2}}, "Did you mean 'a'"),
        ("y ~ a", {"scale": {"b": 2}}, "'b', which this model does not have"),
        ("y ~ a", {"scale": {"a": 0}}, "a positive number"),
        ("y ~ a", {"center": [1.0]}, "dict or a Series"),
    ],
)
def test_refusals(scaled, text, options, message):
    with pytest.raises(StatsScaleError, match=message):
        unscale(smf.ols(text, scaled).fit(), **options)


@pytest.mark.parametrize("name", ["a b", "a_b", "third"])
@pytest.mark.parametrize(
    "make",
    [
        lambda d: d.a * d.b,
        lambda d: (d.a * d.b).round(4),
        lambda d: d.a**3,
        lambda d: d.a * d.b * d.c,
        lambda d: d.a * d.w,
        lambda d: d.a * d.flag,
        lambda d: scale(d.a * d.b),
    ],
)
def test_refuses_a_column_made_of_scores(scaled, constants, name, make):
    frame = scaled.assign(**{name: make(scaled)})
    arrays = sm.OLS(frame.y, sm.add_constant(frame[["a", "b", "c", "w", name]])).fit()
    for fit in (arrays, smf.ols(f"y ~ a + b + Q({name!r})", frame).fit()):
        with pytest.raises(StatsScaleError, match="half converted"):
            unscale(fit, **constants)


def test_a_name_alone_proves_nothing(data, scaled, constants):
    fits = [smf.ols("y ~ a + b + Q('a:b')", d.assign(**{"a:b": d.w})).fit() for d in (scaled, data)]
    assert_same_table(unscale(fits[0], **constants), fits[1])


@pytest.mark.parametrize("rows", [slice(None), slice(40), lambda d: d.y > d.y.quantile(0.3)])
def test_refuses_constants_for_a_column_that_was_not_scaled(data, scaled, constants, rows):
    fit = smf.ols("y ~ a + b", scaled.assign(y=data.y).loc[rows]).fit()
    with pytest.raises(StatsScaleError, match="'y' does not look scaled"):
        unscale(fit, **constants)
    assert_same_table(
        unscale(smf.ols("y ~ a + b", scaled.loc[data.loc[rows].index]).fit(), **constants),
        smf.ols("y ~ a + b", data.loc[rows]).fit(),
    )


@pytest.mark.parametrize("seed", range(120))
def test_drawn_frames_give_the_refit_or_a_refusal(seed):
    """Products are taken before or after scaling, and may be scaled themselves."""
    rng = np.random.default_rng(seed)
    raw = pd.DataFrame(rng.normal(rng.uniform(-9, 9, 4), rng.uniform(0.3, 4, 4), (60, 4)))
    raw[3] = raw[3] if seed % 3 else 1.0 * (raw[3] > raw[3].median())
    chosen = [0, *(j for j in (1, 2, 3) if rng.random() < 0.6)]
    center, unit = raw[chosen].mean() * (seed % 5 > 0), raw[chosen].std()
    fitted, is_plain = raw.copy(), True
    fitted[chosen] = (raw[chosen] - center) / unit
    for j, factors in zip(
        (4, 5), [[0, *rng.choice(3, n)] for n in (1, 2)][: rng.integers(3)], strict=False
    ):
        is_early = rng.random() < 0.6
        raw[j] = raw[factors].prod(axis=1)
        fitted[j] = (raw if is_early else fitted)[factors].prod(axis=1)
        is_plain &= is_early
        if rng.random() < 0.5:
            center[j], unit[j] = fitted[j].mean(), fitted[j].std()
            fitted[j] = (fitted[j] - center[j]) / unit[j]
    names = dict(zip(raw, rng.permutation(["x", "x z", "x:z", "z", "x_2", "log(x)"]), strict=False))
    y = rng.normal(size=60)
    fit, refit = (
        sm.OLS(y, sm.add_constant(each.rename(columns=names))).fit() for each in (fitted, raw)
    )
    try:
        converted = unscale(fit, center=center.rename(names), scale=unit.rename(names))
    except StatsScaleError:
        assert not is_plain
    else:
        assert_same_table(converted, refit, 1e-6)


@pytest.mark.parametrize("hasconst", [None, False])
@pytest.mark.parametrize("columns", [["g_p", "g_q", "g_r", "a"], ["a", "one"]])
def test_columns_that_add_up_to_one_take_the_constant(data, scaled, constants, columns, hasconst):
    raw, scores = (pd.get_dummies(d.assign(one=1.0), dtype=float)[columns] for d in (data, scaled))
    given = {option: values[["a", "y"]] for option, values in constants.items()}
    fit, refit = (
        sm.OLS(d.y, x, hasconst=hasconst).fit() for d, x in [(scaled, scores), (data, raw)]
    )
    converted = unscale(fit, **given)
    assert_same_table(converted, refit)
    assert_close([converted.rsquared, converted.model.exog], [refit.rsquared, refit.model.exog])
    assert_close(standardized(refit).params.to_numpy(), fit.params.to_numpy())


def test_dummies_in_a_formula_take_the_constant(engine, data):
    frame = pd.get_dummies(data, dtype=float)
    raw = unscale(statsscale.api.ols("scale(y) ~ 0 + h_u + h_v + scale(a)", frame).fit())
    assert_same_table(raw, smf.ols("y ~ 0 + h_u + h_v + a", frame).fit())
    assert raw.model.formula == "y ~ 0 + h_u + h_v + a"


def test_each_array_converts_by_what_its_columns_are(data, scaled, constants):
    def run(main, inflation):
        x, z = (sm.add_constant(np.column_stack(each)) for each in (main, inflation))
        return quietly(polished, sm.ZeroInflatedPoisson(data.zeros.to_numpy(), x, exog_infl=z))

    refit = run([data.a], [data.c, data.a])
    first, second = (
        {option: {n: values[v] for n, v in names.items()} for option, values in constants.items()}
        for names in ({"x1": "a"}, {"x1": "a", "inflate_x1": "c"})
    )
    assert_same_table(unscale(run([scaled.a], [data.c, scaled.a]), **first), refit, 1e-5)
    assert_same_table(unscale(run([scaled.a], [scaled.c, scaled.a]), **second), refit, 1e-5)


def test_one_constant_that_is_near_the_sd_by_chance(cars):
    fit = smf.ols("mpg ~ disp", cars.assign(disp=cars.disp / 10)).fit()
    assert_same_table(unscale(fit, scale={"disp": 10}), smf.ols("mpg ~ disp", cars).fit())
