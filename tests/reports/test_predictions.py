"""`predictions`, slopes as ratios, and what the plots say that they draw."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from cases import F
from helpers import assert_close, quietly, real

import statsscale.api as smf
from statsscale import (
    StatsScaleError,
    fit_scaled,
    johnson_neyman,
    plot_predictions,
    plot_slopes,
    predictions,
    slopes,
    within,
)

NUMBERS = ["prediction", "ci_lower", "ci_upper"]


@pytest.mark.parametrize("exposure", [1, 250])
def test_equals_statsmodels_own(engine, data, exposure):
    fit = smf.glm("count ~ scale(a) * g + b", data, family=F.Poisson(), exposure=data.w).fit()
    table = predictions(fit, "a", by="g", at={"a": [9, 15], "exposure": exposure}, level=0.9)
    own = fit.get_prediction(table, exposure=np.full(6, exposure)).summary_frame(0.1)
    assert_close(table[NUMBERS].to_numpy(), own.drop(columns="mean_se").to_numpy())
    assert table.attrs["label"] == f"Predicted count at an exposure of {exposure}"


def test_a_hazard_ratio_through_a_spline(data):
    fit = fit_scaled(smf.phreg("time ~ bs(a, df=4) + b", data))
    table = predictions(fit, "a", reference=12, exponentiate=True)
    spline = patsy.dmatrix("0 + bs(a, df=4)", data).design_info
    [rows] = patsy.build_design_matrices([spline], {"a": [12, *table.a]})
    test = fit.t_test(np.pad(rows[1:] - rows[0], [(0, 0), (0, 1)]))
    assert_close(table[NUMBERS].to_numpy(), np.exp(np.c_[test.effect, test.conf_int()]))
    ax = plot_predictions(fit, "a", reference=12, exponentiate=True)
    assert_close(ax.lines[0].get_ydata(), table.prediction.to_numpy(), 0)
    assert (ax.get_yscale(), table.attrs["label"]) == ("log", "Hazard ratio against a = 12")


def test_a_difference_from_a_level(data):
    fit = smf.ols("y ~ g * a", data).fit()
    table = predictions(fit, "g", at={"a": 10}, reference="q")
    test = fit.t_test("g[T.r] + 10 * g[T.r]:a = g[T.q] + 10 * g[T.q]:a")
    assert_close(table[NUMBERS].to_numpy()[1:], [[0, 0, 0], [*test.effect, *test.conf_int()[0]]])


def test_a_geometric_mean(engine, data):
    fit = smf.ols("scale(np.log(y)) ~ a", data).fit()
    table = predictions(fit, "a", at={"a": data.a.mean()}, exponentiate=True)
    assert table.prediction[0] == pytest.approx(np.exp(np.log(data.y).mean()))
    assert table.attrs["label"] == "Predicted geometric mean of y"


def test_what_makes_no_ratio(data):
    for fit, reference in [
        (smf.ols("y ~ a", data).fit(), 12),
        (smf.ols("np.log10(y) ~ a", data).fit(), None),
        (smf.ols("I(np.log(y) + np.log(c)) ~ a", data).fit(), None),
        (smf.probit("yes ~ a", data).fit(disp=0), 12),
        (smf.logit("yes ~ a", data).fit(disp=0), None),
        (smf.phreg("time ~ a", data).fit(), None),
    ]:
        with pytest.raises(StatsScaleError, match="exponentiate"):
            predictions(fit, "a", reference=reference, exponentiate=True)
    with pytest.raises(StatsScaleError, match="'exposure', but this model has none"):
        predictions(fit, "a", at={"exposure": 1})


def test_an_odds_ratio_per_ten_units(data):
    fit = smf.logit("yes ~ scale(a) * b", data).fit(disp=0)
    table = slopes(fit, "a", {"b": -1}, per=10, exponentiate=True)
    test = smf.logit("yes ~ a * b", data).fit(disp=0).t_test("10 * a - 10 * a:b")
    expected = [*np.exp([*test.effect, *test.conf_int()[0]]), test.sd.item(), test.pvalue]
    assert_close(table.loc[0, ["slope", "ci_lower", "ci_upper", "se", "pvalue"]].tolist(), expected)
    ax = plot_slopes(fit, "a", per=10, exponentiate=True)
    assert (ax.get_yscale(), ax.get_ylabel()[:28]) == ("log", "Odds ratio per 10 units of a")


@pytest.mark.parametrize(
    ("column", "advice"),
    [
        ("a ** 2", r"I\(a \*\* 2\)"),
        ("(a - 10) ** 2 / 100", r"I\(a \*\* 2\)"),
        ("log(a)", r"np.log\(a\)"),
        ("(a - 3) * b", "a:b"),
        ("a * (g == 'q')", r"a:g\[T.q\]"),
    ],
)
def test_a_column_that_was_worked_out_from_the_variable(data, column, advice):
    data["made"] = data.eval(column, engine="python")
    fit = smf.ols("y ~ scale(a) * c + made + b + g + w", data).fit()
    for ask in (slopes, johnson_neyman, predictions):
        with pytest.raises(StatsScaleError, match=f"'made' is worked out.*Write {advice}"):
            ask(fit, "a")
    assert slopes(fit, "w").slope[0] == pytest.approx(fit.params["w"])


def test_each_level_has_its_own_range():
    iris = real("datasets iris")
    fit = smf.ols("Sepal_Length ~ Sepal_Width * Petal_Length * Species", iris).fit()
    table = johnson_neyman(fit, "Sepal_Width").query("Species == 'setosa'")
    assert (table.upper.max(), table.share[table["sign"] == 1].item()) == (1.9, pytest.approx(0.88))
    ends = predictions(fit, "Petal_Length", by="Species").groupby("Species").Petal_Length.max()
    assert ends.to_dict() == iris.groupby("Species").Petal_Length.max().to_dict()


def test_a_band_that_crosses_the_pole():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 40)
    frame = pd.DataFrame({"x": x, "y": rng.gamma(1, 1 / (1.02 - x))})
    fit = fit_scaled(quietly(smf.glm, "y ~ x", frame, family=F.Gamma()))
    table = predictions(fit, "x")
    assert ((table.ci_lower < table.prediction) & (table.prediction < table.ci_upper)).all()
    assert table.ci_upper.iloc[-1] == np.inf
    assert np.isfinite(plot_predictions(fit, "x").get_ylim()).all()


def test_a_moderator_with_three_values(data):
    data["year"] = np.resize([1995, 1996, 1997], 120)
    fit = smf.ols("y ~ a * year", data).fit()
    assert slopes(fit, "a").year.tolist() == [1995, 1996, 1997]
    assert johnson_neyman(fit, "a").upper.iloc[-1] == 1997


def test_labels(data):
    data["answer"], data["centred"] = np.where(data.yes, "Yes", "No"), data.b - data.b.mean()
    for fit, label in [
        (smf.poisson("count ~ a", data, exposure=data.w).fit(disp=0), "count per unit of exposure"),
        (
            smf.glm("count + zeros ~ a", data.query("zeros > 0"), family=F.Binomial()).fit(),
            "proportion of count among count + zeros",
        ),
        (smf.glm("answer ~ a", data, family=F.Binomial()).fit(), "probability of answer = No"),
        (smf.quantreg("y ~ a", data).fit(q=0.25), "0.25 quantile of y"),
        (sm.OLS(data.y.rename("pay, in $"), data[["a"]]).fit(), "pay, in $"),
    ]:
        assert predictions(fit, "a").attrs["label"] == f"Predicted {label}"
    ax = plot_predictions(smf.ols("y ~ a * centred", data).fit(), "a", by="centred")
    assert ax.get_legend().texts[1].get_text() == "centred = 0"


@pytest.mark.parametrize(
    ("terms", "variable", "made"),
    [
        ("poverty", "poverty", lambda d: (d.poverty**2).round(1)),
        ("poverty", "poverty", lambda d: (d.poverty**2).round()),
        ("poverty", "poverty", lambda d: ((d.poverty - 14) ** 2 / 10).round(1)),
        ("scale(poverty)", "poverty", lambda d: np.log(d.poverty).round(1)),
        ("poly(poverty, 2) + urban", "poverty", lambda d: d.poverty * d.urban),
        ("poverty + np.log(urban)", "poverty", lambda d: (d.poverty * d.urban).round()),
        ("within(poverty, g)", "within(poverty, g)", lambda d: within(d.poverty, d.g) ** 2),
    ],
)
def test_a_derived_column_that_is_rounded_or_beside_a_function(engine, terms, variable, made):
    states = sm.datasets.statecrime.load_pandas().data.assign(g=np.arange(51) % 4).assign(made=made)
    fit = smf.ols(f"murder ~ {terms} + made + single", states).fit()
    for ask in (slopes, predictions):
        with pytest.raises(StatsScaleError, match="'made' is worked out"):
            ask(fit, variable)
    assert slopes(fit, "single").slope[0] == pytest.approx(fit.params["single"])


def test_a_spline_that_spans_the_constant():
    people = real("survival flchain")
    model = smf.logit("death ~ cr(kappa, df=4) + age", people)
    advice = r'cr\(kappa, df=4\) spans the constant. Add constraints="center"'
    with pytest.raises(StatsScaleError, match=advice):
        predictions(quietly(model.fit, disp=0), "kappa", reference=1)
    with pytest.raises(StatsScaleError, match=advice):
        fit_scaled(model)
    fit = fit_scaled(smf.logit('death ~ cr(kappa, df=4, constraints="center") + age', people))
    assert np.isfinite(predictions(fit, "kappa", reference=1)[NUMBERS]).all(axis=None)
