import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import CASES, DATA
from helpers import assert_close, quietly
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import statsscale.api as smf
from statsscale import StatsScaleError, fit_scaled, plot_slopes, slopes, standardized, unscale
from statsscale._statsmodels.reading.snapshot import order_specs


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


def linear_predictors(name, fit, frame):
    """Ask statsmodels alone, and return a column for each outcome."""
    if name == "gam":
        return np.log(np.asarray(fit.predict(frame, np.full((len(frame), 1), 30.0))))[:, None]
    order_specs(fit.model)  # without which formulaic predicts wrongly from an OrderedModel
    rows = getattr(fit, "_results", fit)._transform_predict_exog(frame)[0]
    params = np.asarray(fit.params)
    if name == "hurdle":
        return rows @ params.reshape(2, -1).T
    start = getattr(fit.model, "k_inflate", 0)
    return (rows @ params[start : start + rows.shape[1]]).reshape(len(frame), -1)


def assert_finite_differences(name, fit, frame):
    table = slopes(fit, "a", frame)
    above, below = (
        linear_predictors(name, fit, frame.assign(a=frame.a + h)) for h in (1e-5, -1e-5)
    )
    assert_close(table.slope.to_numpy(), ((above - below) / 2e-5).ravel("F"), 1e-6, floor=1)


@pytest.mark.parametrize("name", CASES)
def test_every_family(engine, name):
    fit = CASES[name](("scale(a) * np.log(c) + scale(b) + I(scale(a) ** 2)", "scale(c)", "y"))
    assert_finite_differences(name, fit, DATA[:5])
    table = slopes(fit, "a")
    frame = fit.model.data.frame
    frame = frame[frame["count"] > 0] if name.startswith("truncated") else frame
    if name not in ("wls clusters", "glm newton", "glm two columns", "gee binomial"):
        assert_close(np.unique(table.a), frame.a.mean() + frame.a.std() * np.array([-1, 0, 1]))
    assert np.unique(table.a)[1] == pytest.approx(
        standardized(fit, response=False)
        .rescaling.constants.center.filter(regex="^a( .standard.)?$")
        .iloc[0]
    )
    assert frame.c.min() < table.c.min() < table.c.max() < frame.c.max()


PIECES = ["scale(a)", "np.log(a)", "bs(a, df=4)", "I(a ** 2)", "np.sqrt(a * c)"]
MODERATORS = [
    "b",
    "scale(b)",
    "g",
    "C(g, Sum)",
    "flag",
    "bs(c, df=3)",
    "I(c > 30)",
    "center(c)",
    "C(h):g",
]


@settings(max_examples=30)
@given(
    terms=st.lists(
        st.tuples(st.sampled_from(PIECES), st.sampled_from("*:+"), st.sampled_from(MODERATORS)),
        min_size=1,
        max_size=2,
    ),
    build=st.sampled_from(
        [smf.ols, smf.glm, lambda text, d: smf.wls(text, d, weights=d.w.to_numpy())]
    ),
)
def test_drawn_formulas(engine, terms, build):
    frame = DATA.assign(y=DATA.y.where(DATA.index % 17 > 0))
    fit = quietly(build("y ~ " + " + ".join(map(" ".join, terms)), frame).fit)
    # With `a` beside its own spline, statsmodels may invert a singular value that is only rounding.
    assume(np.linalg.matrix_rank(fit.model.exog) == len(fit.params) or fit.bse.max() < 1e9)
    assert_finite_differences("", fit, DATA[1:6])
    for name, values in slopes(fit, "a").iloc[:, :-5].items():
        assert values.between(frame[name].min(), frame[name].max()).all()


@pytest.mark.parametrize("build", [smf.ols, smf.glm])
def test_what_is_not_estimable_is_nan(data, build):
    data.loc[data.g == "q", "a"] = 12.5
    table = slopes(quietly(build("y ~ a * g", data).fit), "a").set_index("g")
    assert table.loc["q"].isna().all()
    assert table.slope["p"] == pytest.approx(
        smf.ols("y ~ a", data[data.g == "p"]).fit().params["a"]
    )
    empty_cell = quietly(build("y ~ g * h", data[(data.g != "r") | (data.h != "v")]).fit)
    assert slopes(empty_cell, "g").slope.isna().tolist() == [False, False, False, True]


def test_default_points_stay_among_the_data(data):
    data["rare"] = 1.0 * (data.c > 36)
    assert slopes(smf.ols("y ~ a * rare", data).fit(), "a").rare.tolist() == [0, 1]
    assert slopes(smf.ols("y ~ a * time", data).fit(), "a").time[0] == data.time.min()
    weighted = slopes(smf.wls("y ~ a * b", data, weights=data.w).fit(), "a")
    assert_close(
        [weighted.b[1], weighted.b.diff()[1]],
        [np.average(data.b, weights=data.w), np.cov(data.b, aweights=data.w) ** 0.5],
    )


def test_too_many_points(data):
    data = data.assign(**{f"x{i}": np.roll(data.c, i) for i in range(15)})
    fit = smf.ols(f"y ~ a * ({' + '.join(f'x{i}' for i in range(15))})", data).fit()
    with pytest.raises(StatsScaleError, match="limit of 1,000,000"):
        slopes(fit, "a")


@pytest.mark.parametrize("coding", ["g", "C(g, Sum)", "C(g, Treatment('q'))"])
def test_a_factor_gives_differences_from_its_reference(engine, data, coding):
    fit = smf.ols(f"scale(y) ~ {coding} * scale(a) + flag * b", data).fit()
    reference = "q" if "Treatment" in coding else "p"
    refit = smf.ols(f"y ~ C(g, Treatment('{reference}')) * I(a - 10) + flag * b", data).fit()
    table = slopes(fit, "g", {"a": 10}, level=0.9)
    assert table.g.tolist() == [level for level in "pqr" if level != reference]
    expected = np.column_stack([refit.params, refit.bse, refit.pvalues, refit.conf_int(0.1)])[1:3]
    assert_close(table.iloc[:, -5:].to_numpy(), expected)
    assert slopes(fit, "flag", {"b": 0}).slope[0] == pytest.approx(
        refit.params.filter(regex=r"^flag[^:]*$").iloc[0]
    )


def test_in_the_units_of_the_results(engine, data):
    raw, scaled = (
        smf.ols(text, data).fit() for text in ("y ~ a * b", "scale(y) ~ scale(a) * scale(b)")
    )
    at = {"b": data.b.mean()}
    for fit in (scaled, standardized(raw)):
        row = slopes(fit, "a", at, raw=False).iloc[0]
        assert_close(
            [row.b, row.slope, row.se], [at["b"], scaled.params.iloc[1], scaled.bse.iloc[1]]
        )
    for fit in (raw, unscale(scaled)):
        assert_close(slopes(fit, "a", at, raw=False), slopes(raw, "a", at))
    by_column = standardized(smf.ols("y ~ a + b", data).fit(), method="columns")
    assert slopes(by_column, "a", raw=False).slope[0] == pytest.approx(by_column.params.iloc[1])
    mixed = [
        smf.ols(f"y ~ {x}", data).fit()
        for x in ("scale(a) + I(a ** 2)", "scale(a) + b + scale(a:b)", "scale(np.log(a))")
    ]
    for fit in (*mixed, standardized(raw, method="columns")):
        with pytest.raises(StatsScaleError, match="no single unit"):
            slopes(fit, "a", raw=False)


def test_a_covariance_that_cancels_is_refused(data):
    data["year"] = 2016 + np.arange(120) % 5
    clusters = {"cov_type": "cluster", "cov_kwds": {"groups": data.group}}
    for build, options in [
        (smf.ols, clusters),
        (smf.glm, clusters),
        (lambda text, d: smf.gee(text, "group", d), {}),
    ]:
        for text in ("year + I(year ** 2)", "year * a"):
            model = build(f"y ~ {text}", data)
            fit, exact = quietly(model.fit, **options), fit_scaled(model, **options)
            for question in (lambda f: standardized(f).bse, lambda f: slopes(f, "year").se):
                if "**" in text:
                    with pytest.raises(StatsScaleError, match="fit_scaled"):
                        question(fit)
                else:
                    assert_close(question(fit), question(exact), 1e-3)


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
        ("a * I(c > c.median())", ("a", {"c": [35, 40]}), "depends on other rows"),
        ("a * I(c - c.min())", ("a", {"c": [35, 40]}), "depends on other rows"),
        ("a * I(c / c.max())", ("a",), "depends on other rows"),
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
    assert_close([x.min(), x.max()], data.b[data.h == "v"].agg(["min", "max"]).tolist())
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
