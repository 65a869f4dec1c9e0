"""`johnson_neyman` and `plot_predictions`."""

import numpy as np
import pytest
import scipy.stats
from cases import CASES, DATA, RAW, SCALED
from helpers import assert_close

import statsscale.api as smf
from statsscale import (
    StatsScaleError,
    johnson_neyman,
    plot_coefficients,
    plot_predictions,
    plot_slopes,
    slopes,
    standardized,
    unscale,
)


def test_slopes_match_emtrends(engine, r, cars):
    fit = smf.ols("mpg ~ scale(wt) * scale(hp) + scale(wt) * C(am)", cars).fit()
    table = slopes(fit, "wt", {"hp": [100, 200]}, level=0.9).sort_values(["am", "hp"])
    found = table[["slope", "se", "ci_lower", "ci_upper"]].to_dict("list")
    assert_close(found, r["emtrends"], 1e-7)
    contrast = slopes(fit, "am", {"wt": [2, 4]})
    assert_close(contrast[["slope", "se", "pvalue"]].to_dict("list"), r["emmeans contrast"], 1e-7)


@pytest.mark.parametrize("noise", [1, 1e-7])
def test_a_linear_interaction_is_exact(data, noise):
    """With little noise, the stretch that holds zero is far narrower than any grid."""
    data["y"] = (data.b + 1.5) * data.a + noise * (data.y - 50) / 8
    fit = smf.ols("y ~ a * b", data).fit()
    (first, second), cov = fit.params[["a", "a:b"]], fit.cov_params().to_numpy()[1::2, 1::2]
    t, zero = scipy.stats.t.ppf(0.95, fit.df_resid) ** 2, -first / second
    at_zero = np.array([[1, zero], [0, 1]]) @ cov @ np.array([[1, 0], [zero, 1]])
    roots = zero + np.sort(
        np.roots([second**2 - t * at_zero[1, 1], -2 * t * at_zero[0, 1], -t * at_zero[0, 0]])
    )
    table = johnson_neyman(fit, "a", level=0.9)
    assert table["sign"].tolist() == [-1, 0, 1]
    assert_close(table.lower.tolist(), [data.b.min(), *roots], 1e-12)
    assert_close(table.upper.tolist(), [*roots, data.b.max()], 1e-12)
    assert_close(table.share.tolist(), (np.histogram(data.b, [-9, *roots, 9])[0] / 120).tolist())


@pytest.mark.parametrize(
    ("terms", "variable", "moderator"),
    [
        ("a * bs(b, df=5) * h", "a", "b"),
        ("a + I(a ** 2) + I(a ** 3)", "a", "a"),
        ("g * b + a * b * c", "g", None),
        ("a * b * c", "a", "b"),
        ("a * I(b > -1.5)", "a", "b"),
    ],
)
def test_curves_and_further_moderators(data, terms, variable, moderator):
    fit = smf.ols(f"y ~ {terms}", data).fit()
    table, along = johnson_neyman(fit, variable, moderator), moderator or "b"
    for share in (1e-6, 0.3, 1 - 1e-6):
        points = table.iloc[:, :-4].assign(
            **{along: table.lower + share * (table.upper - table.lower)}
        )
        found = slopes(fit, variable, points)
        assert (np.sign(found.slope) * (found.pvalue < 0.05)).tolist() == table["sign"].tolist()
    assert table.share.sum() == pytest.approx(
        len(table.iloc[:, :-4].drop_duplicates()) if table.shape[1] > 4 else 1
    )


@pytest.mark.parametrize("name", CASES)
def test_every_family_and_form(name):
    scaled = CASES[name](SCALED)
    raw = CASES[name](RAW, start=unscale(scaled))
    drawn = []
    for fit in (raw, scaled, standardized(scaled)):
        ax = plot_predictions(fit, "a", by="b")
        assert_close(
            johnson_neyman(fit, "a").iloc[:, -4:],
            johnson_neyman(raw, "a").iloc[:, -4:],
            10 * CASES[name].rtol,
        )
        drawn.append(
            [
                ax.get_ylabel(),
                [line.get_ydata() for line in ax.lines],
                ax.collections[0].get_paths()[0].vertices,
            ]
        )
    for other in drawn[1:]:
        assert_close(other, drawn[0], 10 * CASES[name].rtol, floor=1)
    has_mean = not name.startswith(("gam", "phreg", "cond"))
    assert drawn[0][0].startswith("Predicted") == has_mean
    assert len(plot_coefficients(scaled).get_yticklabels()) >= 3
    assert plot_slopes(scaled, "a").get_xlabel() == "b"


@pytest.mark.parametrize("name", ["ols", "logit", "glm gamma"])
def test_predictions_are_the_fits_own(engine, name):
    ax, raw = plot_predictions(CASES[name](SCALED), "a", by="g", at={"b": -1}), CASES[name](RAW)
    x, y = ax.lines[1].get_data()
    new = DATA.iloc[[0] * len(x)].reset_index(drop=True).assign(a=x, b=-1, g="q")
    prediction = raw.get_prediction(new)
    own = DATA.a[DATA.g == "q"]
    assert_close([x[0], x[-1], y], [own.min(), own.max(), raw.predict(new).to_numpy()], 1e-6)
    band = ax.collections[1].get_paths()[0].vertices
    assert_close(np.unique(band[band[:, 0] == x[5], 1]), prediction.conf_int()[5], 1e-6)
    assert [text.get_text() for text in ax.get_legend().texts] == ["g = p", "g = q", "g = r"]


def test_others_stand_at_their_mean_or_reference(data):
    fit = smf.ols("y ~ a * C(g, Treatment('q')) + h", data).fit()
    ax = plot_predictions(fit, "h")
    expected = fit.predict(data[:2].assign(a=data.a.mean(), g="q", h=["u", "v"]))
    assert_close(np.asarray(ax.lines[0].get_ydata(), float), expected.to_numpy())


def test_plot_slopes_shades_the_stretches(data):
    fit = smf.logit("yes ~ a * b", data).fit(disp=0)
    ax, table = plot_slopes(fit, "a"), johnson_neyman(fit, "a").query("sign != 0")
    spans = [
        (patch.get_transform() - ax.get_xaxis_transform()).transform(patch.get_path().vertices)[
            :, 0
        ]
        for patch in ax.patches
    ]
    assert_close(
        [[span.min(), span.max()] for span in spans], table[["lower", "upper"]].to_numpy().tolist()
    )
    assert "log-odds of yes" in ax.get_ylabel()
    data["rare"] = 1.0 * data.flag
    assert len(plot_slopes(smf.ols("y ~ a * rare", data).fit(), "a").lines[0].get_xdata()) == 2


def test_refusals(data):
    fit = smf.ols("y ~ a * b + a * g + c", data).fit()
    for arguments, message in [
        (("a", "g"), "not continuous"),
        (("c",), "no moderator"),
        (("a", "b", {"b": 1}), "Leave it out of at"),
        (("a", "c"), "does not have"),
    ]:
        with pytest.raises(StatsScaleError, match=message):
            johnson_neyman(fit, *arguments)
