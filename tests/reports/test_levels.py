"""``coefficients(method="levels")``, against R's parameters and against refits."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.formula.api as plain
from helpers import assert_close, quietly, real

import statsscale.api as smf
from statsscale import StatsScaleError, coefficients, fit_scaled, standardized


def test_pseudo_standardized_coefficients_of_r(engine):
    text = "MathAch ~ within(SES, School) + between(SES, School)"
    fit = fit_scaled(smf.mixedlm(text, real("nlme MathAchieve"), groups="School"))
    table = coefficients(fit, method="levels")[1:3]
    assert_close(
        table[["b", "beta", "level"]].to_numpy(),
        [[2.191172, 0.23134, 1], [5.866174, 0.827411, 2]],
        3e-6,
    )


@pytest.fixture
def pupils():
    rng = np.random.default_rng(0)
    group = rng.permutation(np.repeat(np.arange(40), rng.integers(4, 12, 40)))
    z, level, shift = rng.normal(size=(3, 40))[:, group]
    x = 5 + shift + 2 * rng.normal(size=len(group))
    y = 0.4 * x + z + 0.2 * x * z + 1.5 * level + rng.normal(size=len(group))
    return pd.DataFrame(
        {"x": x, "z": 3 * z + 7, "y": y, "g": group, "kind": np.where(group % 2, "u", "v")}
    )


def by_hand(d):
    z = d.groupby("g").z.first()
    scores = d.assign(
        x=(d.x - d.x.mean()) / (d.x - d.groupby("g").x.transform("mean")).std(),
        z=(d.z - z.mean()) / z.std(),
    )
    fit, null = (
        plain.mixedlm(text, scores, groups="g").fit(gtol=1e-8)
        for text in ("y ~ kind + x * z", "y ~ 1")
    )
    within, between = null.scale**0.5, null.cov_re.iloc[0, 0] ** 0.5
    return fit.fe_params[1:] / [between, within, between, within]


def test_plain_columns_and_their_jackknife(pupils):
    fit = fit_scaled(smf.mixedlm("scale(y) ~ kind + scale(x) * z", pupils, groups="g"))
    table = coefficients(fit, method="levels")[1:5]
    assert table.level.tolist() == [2, 1, 2, 1]
    assert_close(table.beta, quietly(by_hand, pupils), 1e-5)
    betas = [quietly(by_hand, pupils[pupils.g != each]) for each in range(40)]
    np.testing.assert_allclose(table.beta_se, np.std(betas, axis=0) * 39**0.5, 0.1)


def test_intervals_have_the_degrees_of_freedom_of_the_groups(pupils):
    fit = fit_scaled(smf.mixedlm("y ~ x + z", pupils[pupils.g < 8], groups="g"))
    table = coefficients(fit, method="levels")[1:3]
    assert_close((table.beta_upper - table.beta) / table.beta_se, [scipy.stats.t.ppf(0.975, 7)] * 2)


def test_refusals(pupils):
    flat = pupils.assign(y=pupils.y - pupils.groupby("g").y.transform("mean"))
    mixed = fit_scaled(smf.mixedlm("y ~ x", pupils, groups="g"))
    components = smf.mixedlm("y ~ x", pupils, groups="kind", vc_formula={"g": "0 + C(g)"})
    for fit, options, message in [
        (smf.ols("y ~ x", pupils).fit(), {}, "OLS has no variances by level"),
        (quietly(components.fit), {}, "variance components"),
        (
            quietly(fit_scaled, smf.mixedlm("y ~ x + z", flat, groups="g")),
            {},
            "z.* no variance between",
        ),
        (mixed, {"scale": "2sd"}, "Leave out center, scale"),
    ]:
        with pytest.raises(StatsScaleError, match=message):
            coefficients(fit, method="levels", **options)
    with pytest.raises(StatsScaleError, match="Pass it to coefficients"):
        standardized(mixed, method="levels")
    only_rows = quietly(fit_scaled, smf.mixedlm("y ~ x", flat, groups="g"))
    assert coefficients(only_rows, method="levels").beta_se["x"] > 0


def test_a_slip_in_a_groups_value_leaves_it_at_level_2():
    pupils = real("nlme MathAchieve")

    def table(term, slip):
        frame = pupils.assign(MEANSES=pupils.MEANSES + np.eye(1, len(pupils))[0] * slip)
        fit = fit_scaled(smf.mixedlm(f"MathAch ~ SES + {term}", frame, groups="School"))
        return coefficients(fit, method="levels")[["beta", "level"]].iloc[2].tolist()

    assert table("MEANSES", 0.01) == pytest.approx([0.518, 2], abs=1e-3)
    with pytest.raises(StatsScaleError, match=r"level of MEANSES.*Write between\(MEANSES"):
        table("MEANSES", 0.3)
    assert table("between(MEANSES, School)", 0.3) == pytest.approx([0.518, 2], abs=1e-3)


def test_a_slowly_changing_input_stays_at_level_1():
    fit = fit_scaled(smf.mixedlm("gsp ~ hwy + I(hwy ** 2)", real("plm Produc"), groups="state"))
    assert coefficients(fit, method="levels").level[1:3].tolist() == [1, 1]
