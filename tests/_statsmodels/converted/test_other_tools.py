"""Packages that read results give the same output as on a raw fit."""

import pytest
import statsmodels.formula.api as plain
from helpers import assert_close, quietly
from statsmodels.iolib.summary2 import summary_col
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.diagnostic import het_breuschpagan, linear_reset

import statsscale.api as smf
from statsscale import unscale


@pytest.fixture(params=["ols", "logit"])
def pair(request, engine, data):
    data = data.astype({"g": "category"})[["y", "yes", "a", "b", "g"]]

    def run(api, text):
        return getattr(api, request.param)(text, data).fit(
            **({"disp": 0} if request.param == "logit" else {})
        )

    scaled, raw = ("scale(y)", "y") if request.param == "ols" else ("yes", "yes")
    return unscale(run(smf, f"{scaled} ~ scale(a) * scale(b) + g")), run(
        plain, f"{raw} ~ a * b + g"
    )


def test_summary_col(pair):
    ours, theirs = (summary_col([fit], stars=True).as_text() for fit in pair)
    assert ours == theirs


@pytest.mark.parametrize(
    "options", [{"typ": 1}, {"typ": 2}, {"typ": 3}, {"typ": 2, "robust": "hc3"}]
)
def test_anova(engine, data, options):
    converted = unscale(smf.ols("scale(y) ~ scale(a) * g + scale(b)", data).fit())
    raw, smaller = (plain.ols(text, data).fit() for text in ("y ~ a * g + b", "y ~ a"))
    assert_close(anova_lm(converted, **options), anova_lm(raw, **options))
    assert_close(anova_lm(smaller, converted), anova_lm(smaller, raw))


def test_diagnostics(data):
    fits = (
        unscale(smf.ols("scale(y) ~ scale(a) * g", data).fit()),
        plain.ols("y ~ a * g", data).fit(),
    )
    assert_close(
        *(
            [*het_breuschpagan(f.resid, f.model.exog), quietly(linear_reset, f, 2).pvalue]
            for f in fits
        ),
        1e-5,
    )


def test_stargazer(pair):
    stargazer = pytest.importorskip("stargazer.stargazer")
    ours, theirs = (stargazer.Stargazer([fit]).render_html() for fit in pair)
    assert ours == theirs


def test_maketables(pair):
    maketables = quietly(pytest.importorskip, "maketables")
    ours, theirs = (quietly(lambda f=fit: maketables.ETable([f]).make(type="tex")) for fit in pair)
    assert ours == theirs
    assert "Intercept" in ours


def test_marginaleffects(pair):
    package = quietly(pytest.importorskip, "marginaleffects")
    for function in (package.avg_slopes, package.avg_predictions):
        ours, theirs = (
            quietly(function, fit)[["estimate", "std_error"]].to_numpy() for fit in pair
        )
        assert_close(ours, theirs, 2e-3)
