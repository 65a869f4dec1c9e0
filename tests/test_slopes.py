import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import assert_close, quietly

import statsscale.api as smf
from statsscale import StatsScaleError, plot_slopes, slopes, standardized, unscale


def test_default_points(engine, data):
    raw = smf.ols("y ~ a * b + a:h + c", data).fit()
    table = slopes(raw, "a")
    assert list(table) == ["h", "b", "slope", "se", "pvalue", "ci_lower", "ci_upper"]
    assert_close(
        table.b.to_numpy(), np.tile(data.b.mean() + data.b.std() * np.array([-1, 0, 1]), 2)
    )
    row = table.iloc[4]
    rows = pd.Series({"a": 1, "a:b": row.b, "a:h[T.v]": 1}).reindex(raw.params.index, fill_value=0)
    expected = raw.t_test(rows.to_numpy()).summary_frame().iloc[0].drop("t")
    assert_close(row.iloc[2:].tolist(), expected.tolist())


def test_the_same_from_every_form_of_a_fit(engine, data):
    raw = smf.ols("y ~ a * b * g + I(a ** 2)", data).fit(cov_type="HC3")
    scaled = smf.ols("scale(y) ~ scale(a) * scale(b) * g + I(scale(a) ** 2)", data).fit(
        cov_type="HC3"
    )
    product = smf.ols("y ~ (a + b + scale(a:b)) * g + I(a ** 2)", data).fit(cov_type="HC3")
    at = {"a": [9, 15], "b": -1, "g": ["r", "p"]}
    for fit in (
        scaled,
        product,
        unscale(scaled),
        standardized(raw),
        standardized(raw, method="columns"),
    ):
        assert_close(slopes(fit, "a", at), slopes(raw, "a", at), 1e-6)


def test_the_chain_rule(engine, cars):
    fit = smf.ols("mpg ~ hp + np.log(hp)", cars).fit()
    table = slopes(fit, "hp")
    assert table.slope[1] == pytest.approx(-0.070, abs=5e-4)
    assert_close(
        table.slope.to_numpy(),
        (fit.params["hp"] + fit.params["np.log(hp)"] / table.hp).to_numpy(),
        1e-9,
    )


@pytest.mark.parametrize(
    "terms",
    [
        "bs(a, df=5) * h",
        "scale(np.log(a)) * np.sqrt(c) + np.exp(scale(a))",
        "scale(a + c) + I(b / a)",
        "a * flag + a:I(c > 30)",
    ],
)
def test_matches_the_change_in_predictions(engine, data, terms):
    fit = smf.ols(f"y ~ {terms}", data).fit()
    table = slopes(fit, "a", data[:6])
    above, below = (fit.predict(data[:6].assign(a=data.a[:6] + step)) for step in (1e-5, -1e-5))
    assert_close(table.slope.to_numpy(), (above - below).to_numpy() / 2e-5, 1e-6)
    assert np.isfinite(slopes(fit, "a").se).all()


def test_timestamps(data):
    data["t"] = 1.7e9 + 600 * np.arange(len(data))
    fit = smf.ols("y ~ scale(t) + I(scale(t) ** 2) + I(scale(t) ** 3)", data).fit()
    row = slopes(unscale(fit), "t").iloc[1]
    assert_close([row.slope * data.t.std(), row.pvalue], [fit.params.iloc[1], fit.pvalues.iloc[1]])


def test_other_families_and_interfaces(data):
    at = {"b": 0}
    for fit in [
        smf.logit("yes ~ scale(a) * scale(b)", data).fit(disp=0),
        smf.phreg("time ~ scale(a) * scale(b)", data).fit(),
        quietly(smf.mixedlm("y ~ scale(a) * scale(b)", data, groups="group").fit),
    ]:
        raw = unscale(fit)
        j = raw.model.exog_names.index("a")
        expected = [np.asarray(values)[j] for values in (raw.params, raw.bse, raw.pvalues)]
        assert_close(slopes(fit, "a", at).iloc[0, 1:4].tolist(), expected)
    several = smf.mnlogit("grade ~ scale(a) * scale(b)", data).fit(disp=0)
    assert_close(
        slopes(several, "a", at).slope.to_numpy(), unscale(several).params.loc["a"].to_numpy()
    )
    arrays = sm.OLS(data.y, sm.add_constant(data[["a", "b"]])).fit()
    assert slopes(arrays, "b").slope.tolist() == [arrays.params["b"]]


@pytest.mark.parametrize(
    ("terms", "arguments", "message"),
    [
        ("a * b", ("aa",), "Did you mean 'a'"),
        ("a * b", ("a", {"bb": 1}), "Did you mean 'b'"),
        ("a * b", ("a", {"b": "high"}), "Pass numbers"),
        ("a * g", ("a", {"g": "z"}), "'z', which this model does not have"),
        ("a * g", ("g",), "categorical"),
        ("a + C(a > 12)", ("a",), "categorical"),
        ("np.abs(a - 12)", ("a", {"a": 12}), "kink"),
        ("np.log(a)", ("a", {"a": -1}), "not defined"),
        ("I(a - a.mean()):b", ("a",), "depends on other rows"),
    ],
)
def test_refusals(data, terms, arguments, message):
    with pytest.raises(StatsScaleError, match=message):
        slopes(smf.ols(f"y ~ {terms}", data).fit(), *arguments)


def test_plot(data):
    fit = smf.ols("y ~ scale(a) * scale(b) * h", data).fit()
    _, (left, right) = plt.subplots(1, 2)
    assert plot_slopes(fit, "a", ax=left) is left
    x, y = left.lines[1].get_data()
    assert_close([x.min(), x.max()], [data.b.min(), data.b.max()])
    assert_close(np.asarray(y), slopes(fit, "a", {"b": x, "h": "v"}).slope.to_numpy())
    assert [text.get_text() for text in left.get_legend().texts] == ["h = u", "h = v"]
    assert len(left.collections) == 2

    plot_slopes(fit, "a", "h", ax=right)
    assert [label.get_text() for label in right.get_xticklabels()] == ["u", "v"]
    spline = plot_slopes(smf.ols("y ~ bs(a, df=4)", data).fit(), "a")
    assert np.isfinite(spline.lines[0].get_ydata()).all()
    plt.close("all")
    with pytest.raises(StatsScaleError, match="depends on no variable"):
        plot_slopes(smf.ols("y ~ a", data).fit(), "a")
