"""Which rows the coefficients' table and plot have, and what they call them."""

import numpy as np
import pytest
import statsmodels.api as sm
from cases import CASES, RAW
from helpers import assert_close, quietly

import statsscale.api as smf
from statsscale import (
    StatsScaleError,
    coefficients,
    fit_scaled,
    linear_hypothesis,
    plot_coefficients,
    predictions,
    slopes,
)

TIMES = " \N{MULTIPLICATION SIGN} "


def rows_of(ax):
    return [" ".join(label.get_text().split()) for label in ax.get_yticklabels()]


def test_keep_and_drop(engine, data):
    fit = smf.ols("y ~ C(group) + a * b + np.log(c)", data).fit()
    assert rows_of(plot_coefficients(fit, drop=["group", "a:b"])) == ["a", "b", "log(c)"]
    ax = plot_coefficients(fit, keep=["c", "C(group)[T.3]", "b"])
    assert rows_of(ax) == ["log(c)", "group: 3 vs 0", "b", f"a{TIMES}b"]
    expected = coefficients(fit).beta[["C(group)[T.3]", "b", "a:b", "np.log(c)"]]
    assert sorted(ax.containers[0][0].get_xdata()) == sorted(expected)
    assert "levels" not in plot_coefficients(fit, keep="a", drop="b").get_xlabel()
    with pytest.raises(StatsScaleError, match=r"drop names 'grup'.*Did you mean 'group'"):
        plot_coefficients(fit, drop=["grup"])


def test_each_part_names_its_ratio():
    fit = CASES["zero-inflated poisson"](RAW)
    ax = plot_coefficients(fit, exponentiate=True, keep=["c", "a"], drop=["b"])
    assert rows_of(ax) == ["inflation part: c (odds ratio)", "count part: a (rate ratio)"]
    assert " ".join(ax.get_xlabel().split()).startswith("Rate ratio or odds ratio per SD")
    for table in (
        predictions(fit, "a", reference=12, exponentiate=True),
        slopes(fit, "a", exponentiate=True),
    ):
        assert table.attrs["label"].startswith("Rate ratio of the count part")


def test_an_undetermined_coefficient_has_no_dot(data):
    data.loc[data.g == "r", "yes"] = 0
    ax = plot_coefficients(quietly(fit_scaled, smf.logit("yes ~ a + g", data)))
    [mark] = ax.texts
    assert (mark.get_text(), rows_of(ax)[int(mark.get_position()[1])]) == (
        "undetermined",
        "g: r vs p",
    )
    assert list(ax.containers[0][0].get_ydata()) == [0, 2]


def test_each_contrast_has_a_row(engine, data):
    fits = [smf.ols("y ~ g", d).fit() for d in (data, data[data.g != "p"])]
    table = coefficients(fits).xs("b", axis=1, level=1)
    assert list(table.index) == ["Intercept", "g[T.q]", "g[T.r] vs p", "g[T.r] vs q"]
    assert table.notna().sum(axis=1).tolist() == [2, 1, 1, 1]
    assert rows_of(plot_coefficients(fits)) == ["g: q vs p", "g: r vs p", "g: r vs q"]


def test_a_polynomial_shares_the_rows_of_its_powers(engine, data):
    fits = [smf.ols(f"y ~ {x}", data).fit() for x in ("poly(a, 2)", "a + I(a ** 2)")]
    table = coefficients(fits)
    assert len(table) == 3
    assert_close(table[1].to_numpy(), table[2].to_numpy())
    assert rows_of(plot_coefficients(fits[0])) == ["a", "a²"]


def test_a_fit_that_broke_down():
    model = smf.negativebinomial(
        "EXECUTIONS ~ INCOME + SOUTH", sm.datasets.cpunish.load_pandas().data
    )
    fit = quietly(model.fit, disp=0)
    for ask in (
        coefficients,
        plot_coefficients,
        lambda f: slopes(f, "INCOME"),
        lambda f: predictions(f, "INCOME"),
        lambda f: linear_hypothesis(f, "SOUTH = 0"),
    ):
        with pytest.raises(StatsScaleError, match=r"fit_scaled\(model\)"):
            ask(fit)
        assert ask(fit_scaled(model)) is not None


def test_excluding_a_factor_changes_nothing(data):
    fit = smf.ols("y ~ a + C(group) + g", data).fit()
    assert_close(coefficients(fit, exclude=["group", "g"]), coefficients(fit))


@pytest.mark.parametrize("response", ["np.log(y)", "scale(np.log(y))"])
def test_ratios_of_a_logged_response(data, response):
    fit = smf.ols(f"{response} ~ a", data).fit()
    slope = np.polyfit(data.a, np.log(data.y), 1)[0]
    found = coefficients(fit, exponentiate=True).loc["a", ["b", "beta"]]
    assert_close(found.to_numpy(), np.exp([slope, slope * data.a.std()]))
    assert "geometric mean" in plot_coefficients(fit, exponentiate=True).get_xlabel()
    with pytest.raises(StatsScaleError, match="makes no ratio"):
        coefficients(fit, exponentiate=True, response=True)


def test_a_hypothesis_may_be_spaced_in_any_way(engine, data):
    fit = smf.ols("y ~ within(a, g) * b + I(c**2)", data).fit()
    for typed, name in [("within(a,g)", "within(a, g)"), ("I(c**2)", "I(c ** 2)")]:
        assert linear_hypothesis(fit, f"{typed} = 0").pvalue == pytest.approx(fit.pvalues[name])
