"""Data as people hold it gives the result of clean data, or names the cause."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula
import statsmodels.formula.api as plain
from helpers import assert_close, assert_same_table, quietly

import statsscale.api as smf
from statsscale import StatsScaleError, ar1, fit_scaled, slopes, standardized, unscale

FRAMES = {
    "duplicate index": lambda d: d.set_axis(d.group),
    "multi-level index": lambda d: d.set_index([d.h.rename("one"), d.group.rename("two")]),
    "dates as index": lambda d: d.set_axis(pd.date_range("2020", periods=len(d))[::-1]),
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda d: d.astype({"g": "category"}),
    "polars": lambda d: pytest.importorskip("polars").from_pandas(d),
}


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.parametrize(
    "terms", ["scale(a) * scale(count) + g + b", "scale(a):scale(count) + scale(b:c)"]
)
def test_any_frame(engine, data, kind, terms):
    data["count"] = data["count"].where(data.index != 5)
    data.loc[8, "a"] = data.loc[9, "y"] = data.loc[11, "b"] = np.nan
    data.loc[12, "g"] = None
    held = FRAMES[kind](data)
    fit, clean = (smf.ols(f"scale(y) ~ {terms}", frame).fit() for frame in (held, data))
    for convert in (unscale, standardized):
        ours, theirs = convert(fit), convert(clean)
        assert_close(ours.params, theirs.params)
        assert_close(ours.condition_number, theirs.condition_number)  # which reads the design
        assert_close(ours.fittedvalues.to_numpy(), theirs.fittedvalues.to_numpy())
        assert ours.resid.index.equals(fit.resid.index)
    assert_close(slopes(fit, "a"), slopes(clean, "a"))
    new = FRAMES[kind](data[:4])
    if kind == "polars":
        assert unscale(fit).model.data.frame is held
        new = new if hasattr(statsmodels.formula, "options") else new.to_pandas()  # for 0.14
    if engine == "formulaic" and kind in ("nullable", "arrow"):
        new = new.astype({"g": object})  # statsmodels' predict hands the frame straight to it
    assert_close(np.asarray(unscale(fit).predict(new)), unscale(clean).predict(data[:4]).to_numpy())
    series = (smf.gls("y ~ a", frame, sigma=ar1(0.5, groups="h")).fit() for frame in (held, data))
    assert_same_table(*series)


@pytest.mark.parametrize(
    "name", ["my var", "größe", "class", "a:b", "x[1]", "it's", "scale(x)", "1", "a + b"]
)
def test_any_column_name(engine, data, name):
    data[name] = data.a
    quoted = f"Q({name!r})" if engine == "patsy" else f"`{name}`"
    if (engine, name) == ("formulaic", "class"):
        with pytest.raises(StatsScaleError, match="Python keyword"):
            smf.ols(f"y ~ scale({quoted})", data)
        return
    scaled = smf.ols(f"scale(y) ~ scale({quoted}) * scale(b) + I(scale({quoted}) ** 2)", data).fit()
    raw = plain.ols("y ~ a * b + I(a ** 2)", data).fit()
    converted = unscale(scaled)
    assert_close(converted.params.to_numpy(), raw.params.to_numpy())
    assert converted.model.exog_names[1] == (
        scaled.model.exog_names[1][6:-1] if engine == "patsy" else name
    )
    assert_close(slopes(converted, name).slope, slopes(raw, "a").slope)
    assert_same_table(standardized(converted), scaled)


def test_unused_levels(engine, data):
    data["g"] = pd.Categorical(data.g, ["p", "q", "none", "r"])
    fits = [quietly(smf.ols(f"y ~ {x} * g", data).fit) for x in ("scale(a)", "a")]
    assert_close(unscale(fits[0]).params, fits[1].params, 2e-6)


@pytest.mark.parametrize("size", [1e140, 1e-140])
def test_large_and_small_values(data, size):
    raw = unscale(smf.ols("y ~ scale(x)", data.assign(x=data.a * size)).fit())
    assert_close(raw.tvalues.to_numpy(), plain.ols("y ~ a", data).fit().tvalues.to_numpy())


@pytest.mark.parametrize("size", [1e300, 1e-300])
@pytest.mark.parametrize(
    "text", ["y ~ scale(x)", "y ~ scale(x) + I(scale(x) ** 2)", "scale(x) ~ a"]
)
def test_values_whose_variances_no_float_holds(data, size, text):
    fit = smf.ols(text, data.assign(x=data.c * size)).fit()
    with pytest.raises(StatsScaleError, match="too large or too small"):
        unscale(fit)
    expected = standardized(smf.ols(text, data.assign(x=data.c)).fit())
    assert_same_table(standardized(fit), expected)


GROUPED = {
    "mixedlm": lambda d, **more: smf.mixedlm(
        "y ~ a + g", d, groups="h", re_formula="0 + np.log(a)", missing="drop", **more
    ),
    "components": lambda d, **more: smf.mixedlm(
        "y ~ a + g", d, groups="group", vc_formula={"h": "0 + h"}, missing="drop", **more
    ),
    "gee": lambda d, **more: smf.gee("y ~ a + g", "group", d, **more),
    "gee by text": lambda d, **more: smf.gee("y ~ a + g + h", "h", d, **more),
    "phreg": lambda d, **more: smf.phreg("time ~ a + g", d, status="yes", strata="h", **more),
    "conditional": lambda d, **more: smf.conditional_logit("yes ~ 0 + a", d, groups="h", **more),
}


def assert_same_rows(model, expected):
    assert model.exog_names == expected.exog_names
    ours, theirs = (quietly(fit_scaled, each) for each in (model, expected))
    assert_close(np.asarray(ours.params), np.asarray(theirs.params))


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.parametrize("family", GROUPED)
def test_any_frame_in_models_with_groups(engine, data, kind, family):
    if family in ("mixedlm", "components"):
        data.loc[8, "a"] = np.nan
    assert_same_rows(GROUPED[family](FRAMES[kind](data)), GROUPED[family](data.dropna()))


@pytest.mark.parametrize("family", GROUPED)
def test_subset_is_never_ignored(engine, data, family):
    assert_same_rows(GROUPED[family](data, subset=data.c > 28), GROUPED[family](data[data.c > 28]))


def test_subset_reaches_arrays(sleep):
    model = smf.mixedlm("Reaction ~ Days", sleep, groups=sleep.Subject, subset=sleep.Days >= 2)
    assert (model.nobs, model.fit().params["Days"]) == (144, pytest.approx(11.435, abs=1e-3))
