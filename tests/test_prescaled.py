"""Columns that were scaled before the fit."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import assert_close, assert_same_table, quietly
from sklearn.preprocessing import StandardScaler

import statsscale.api
from statsscale import StatsScaleError, slopes, standardized, unscale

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
    center, scale = (dict(zip(columns, v, strict=True)) for v in (scaler.mean_, scaler.scale_))
    fit = sm.Logit(data.yes, sm.add_constant(scaler.transform(columns))).fit(disp=0)
    raw, refit = (
        unscale(fit, center=center, scale=scale),
        sm.Logit(data.yes, sm.add_constant(columns)).fit(disp=0),
    )
    assert_same_table(raw, refit)
    assert_close(raw.model.data.orig_exog, refit.model.data.orig_exog)
    assert_close(raw.predict(sm.add_constant(columns)), refit.predict(sm.add_constant(columns)))

    through_origin = sm.OLS(data.y, scaler.transform(columns).to_numpy()).fit()
    raw = unscale(through_origin, center={"x1": center["a"]})
    assert raw.model.exog_names == ["const", "x1", "x2"]
    assert_close(raw.model.exog @ np.asarray(raw.params), np.asarray(through_origin.fittedvalues))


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


def test_refuses_a_product_column_without_a_formula(scaled):
    columns = scaled[["a", "b"]].assign(**{"a:b": scaled.a * scaled.b})
    with pytest.raises(StatsScaleError, match=r"'a:b'.*made from 'a'"):
        unscale(sm.OLS(scaled.y, columns).fit(), center={"a": 1})
