import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.api as sm
from cases import CASES, RAW, SCALED, F
from helpers import assert_close, quietly

import statsscale.api as smf
from statsscale import (
    StatsScaleError,
    coefficients,
    fit_scaled,
    plot_coefficients,
    replicates,
    standardized,
    unscale,
)

COLUMNS = [
    "b",
    "se",
    "statistic",
    "pvalue",
    "ci_lower",
    "ci_upper",
    "beta",
    "beta_se",
    "beta_pvalue",
    "beta_lower",
    "beta_upper",
    "per",
]


@pytest.mark.parametrize("name", CASES)
def test_the_same_from_every_form_of_a_fit(engine, name):
    scaled = CASES[name](SCALED)
    raw = CASES[name](RAW, start=unscale(scaled))
    table, fixed = coefficients(raw), coefficients(raw, moments="fixed")
    assert list(table) == COLUMNS
    assert list(table.index) == list(raw.model.data.cov_names)
    assert table.attrs["moments"] == ("fixed" if name in ("glsar", "ar1", "gam") else "estimated")
    count = getattr(raw, "k_fe", None)  # a mixed model's variances have a test of their own
    for column, fit, attribute in [
        ("b", raw, "params"),
        ("se", raw, "bse"),
        ("pvalue", raw, "pvalues"),
        ("beta", standardized(raw), "params"),
        ("beta_se", standardized(raw), "bse"),
        ("beta_pvalue", standardized(raw), "pvalues"),
    ]:
        assert_close(
            fixed[column].to_numpy()[:count], np.ravel(getattr(fit, attribute), "F")[:count]
        )
    intervals = np.reshape(raw.conf_int(), (-1, 2))[:count]
    assert_close(fixed[["ci_lower", "ci_upper"]].to_numpy()[:count], intervals)
    for other in (scaled, unscale(scaled), standardized(scaled, scale="2sd")):
        assert_close(
            coefficients(other).drop(columns=["pvalue", "beta_pvalue"]),
            table.drop(columns=["pvalue", "beta_pvalue"]),
            10 * CASES[name].rtol,
            floor=0.01,
        )


def jackknife(run, data, units, **options):
    betas = [standardized(run(data[units != unit]), **options).params for unit in np.unique(units)]
    return np.std(betas, axis=0) * np.sqrt(len(betas) - 1)


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "columns"}, {"scale": "2sd", "ddof": 0}, {"center": False, "exclude": "b"}],
)
@pytest.mark.parametrize(
    "run",
    [
        lambda d: smf.ols("y ~ a * b + I(a ** 2) + h", d).fit(cov_type="HC1"),
        lambda d: smf.wls("scale(y) ~ scale(a) * h + b", d, weights=d.w).fit(),
        lambda d: smf.glm("y ~ a:b", d, var_weights=d.w).fit(),
        lambda d: fit_scaled(smf.ols("y ~ a * b", d)),
    ],
)
def test_least_squares_equals_a_jackknife_by_refitting(data, run, options):
    data = data[:30]
    table = coefficients(run(data), **options)
    expected = jackknife(run, data, data.index, **options)
    expected = expected[expected > 1e-12]  # an intercept that is 0 by construction has no error
    assert_close(np.sort(table.beta_se.dropna()), np.sort(expected), 1e-6, floor=0.01)


@pytest.mark.parametrize("count", [5, 40])
def test_clusters_are_left_out_whole(data, count):
    data["firm"] = np.random.default_rng(0).integers(0, count, len(data))

    def run(d):
        return smf.wls("y ~ a * b", d, weights=d.w).fit(
            cov_type="cluster", cov_kwds={"groups": d.firm}
        )

    table, expected = coefficients(run(data)), jackknife(run, data, data.firm)
    assert_close(table.beta_se.to_numpy(), expected)
    margin = scipy.stats.t.ppf(0.975, data.firm.nunique() - 1) * expected
    assert_close((table.beta_upper - table.beta).to_numpy(), margin)


def test_replicates_re_estimate_their_weights(data):
    def run(d):
        return smf.gls("y ~ group", d, sigma=replicates("group")).fit()

    assert_close(coefficients(run(data)).beta_se.to_numpy(), jackknife(run, data, data.index))


@pytest.mark.parametrize(("response", "family"), [("y", F.Gaussian()), ("yes", F.Binomial())])
def test_a_frequency_counts_as_that_many_rows(data, response, family):
    counts = data["count"] % 4
    weighted = smf.glm(f"{response} ~ a * b", data, family=family, freq_weights=counts).fit()
    expanded = smf.glm(
        f"{response} ~ a * b", data.loc[data.index.repeat(counts)], family=family
    ).fit()
    assert_close(coefficients(weighted), coefficients(expanded), 1e-5)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_poisson_is_near_a_jackknife_by_refitting(cov_type):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(0, 3, 150)})
    frame["y"] = rng.poisson(np.exp(1 + 0.7 * frame.x.clip(upper=2 if cov_type == "HC0" else None)))

    def run(d):
        return sm.GLM(d.y, sm.add_constant(d.x), F.Poisson()).fit(cov_type=cov_type)

    np.testing.assert_allclose(
        coefficients(run(frame)).beta_se, jackknife(run, frame, frame.index), 0.2
    )


@pytest.mark.parametrize("family", ["ols", "poisson"])
def test_intervals_cover(family):
    """x has mean 1 and SD 1 / sqrt(2). The benchmarks do this for each family."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        x = rng.gamma(2, 0.5, 400)
        y = 3 * x + rng.normal(size=400) if family == "ols" else rng.poisson(np.exp(1 + 0.6 * x))
        fit = fit_scaled((sm.OLS if family == "ols" else sm.Poisson)(y, sm.add_constant(x)))
        truth = 0.5**0.5 * (3 / 5.5**0.5 if family == "ols" else 0.6)
        rows = (coefficients(fit, moments=moments).iloc[1] for moments in (None, "fixed"))
        covered.append([row.beta_lower < truth < row.beta_upper for row in rows])
    estimated, fixed = np.mean(covered, axis=0)
    assert 0.91 <= estimated <= 0.97
    assert not 0.85 < fixed < 0.99


def test_constants_that_were_given_are_fixed(data):
    fit = smf.logit("yes ~ a + b + g", data).fit(disp=0)
    options = {"only": ["a"], "scale": 10, "exponentiate": True}
    table, fixed = coefficients(fit, **options), coefficients(fit, moments="fixed", **options)
    assert_close(table[1:], fixed[1:], 0)
    assert table.beta_se["Intercept"] > fixed.beta_se["Intercept"]
    assert_close(table.per.tolist(), [np.nan, 1, 1, 10, 1])
    assert_close(
        table.loc["a", ["b", "beta", "se", "beta_se"]].tolist(),
        [*np.exp(fit.params["a"] * np.array([1, 10])), *fit.bse["a"] * np.array([1, 10])],
    )


@pytest.mark.parametrize(
    ("run", "options", "cause"),
    [
        (
            lambda d: smf.ols("y ~ a", d).fit(cov_type="HAC", cov_kwds={"maxlags": 1}),
            {},
            "serially",
        ),
        (lambda d: smf.gls("y ~ a", d, sigma=np.eye(120) + 0.1).fit(), {}, "correlated"),
        (lambda d: smf.ols("y ~ a", d).fit(), {"scale": "iqr"}, "IQR"),
        (lambda d: smf.ols("y ~ a", d).fit_regularized(alpha=0.1), {}, "penalised"),
        (lambda d: smf.logit("yes ~ a", d).fit_regularized(alpha=0.1, disp=0), {}, "penalised"),
        (
            lambda d: smf.ols("y ~ a", d).fit(
                cov_type="cluster", cov_kwds={"groups": d[["group", "grade"]].to_numpy()}
            ),
            {},
            "two-way",
        ),
        (lambda d: smf.gee("y ~ a", 0 * d.group, d).fit(), {}, "single group"),
    ],
)
def test_where_the_jackknife_does_not_apply(data, run, options, cause):
    fit = quietly(run, data)
    table = coefficients(fit, **options)
    assert table.attrs["moments"] == "fixed"
    assert_close(table, coefficients(fit, moments="fixed", **options))
    with pytest.raises(StatsScaleError, match=cause):
        coefficients(fit, moments="estimated", **options)


def test_per_and_terms_that_one_side_lacks(engine, data):
    table = coefficients(smf.ols("y ~ a:b + np.log(c) + w + I(w ** 2) + flag", data).fit())
    assert list(table.index[-2:]) == list(table.index[table.b.isna()]) == ["a", "b"]
    assert table.beta.notna().all()
    assert_close(
        table.per.dropna().tolist()[:: 1 if engine == "patsy" else -1], [1, np.log(data.c).std()]
    )
    scaled = coefficients(smf.ols("y ~ scale(a):scale(b) + scale(flag)", data).fit())
    assert list(scaled.index[scaled.beta.isna()]) == ["a", "b"]
    by_column = coefficients(smf.phreg("time ~ a + h", data).fit(), method="columns")
    assert_close(by_column.beta, by_column.b * by_column.per)


@pytest.mark.parametrize(
    "name",
    ["logit", "mnlogit", "negativebinomial", "ordered", "phreg", "beta", "zero-inflated poisson"],
)
def test_ratios(name):
    fit = CASES[name](SCALED)
    plain, ratios = coefficients(fit), coefficients(fit, exponentiate=True)
    is_left = [bool(re.match(r"alpha|[\d.]+/|precision", str(label))) for label in plain.index]
    moved = ["b", "ci_lower", "ci_upper", "beta", "beta_lower", "beta_upper"]
    assert_close(ratios.drop(columns=moved), plain.drop(columns=moved))
    assert_close(
        ratios[moved].to_numpy(), np.where(np.c_[is_left], plain[moved], np.exp(plain[moved]))
    )


@pytest.mark.parametrize("name", ["ols", "probit", "mixed ml", "glm gaussian"])
def test_no_ratios(name):
    with pytest.raises(StatsScaleError, match="make no ratios"):
        coefficients(CASES[name](SCALED), exponentiate=True)


def test_bad_options(data):
    fit = smf.ols("y ~ a", data).fit()
    for options, message in [
        ({"level": 95}, "such as 0.95"),
        ({"moments": "boot"}, "'fixed'"),
        ({"onyl": ["a"]}, "'only'"),
    ]:
        with pytest.raises(StatsScaleError, match=message):
            coefficients(fit, **options)


def test_plot(data):
    fit = smf.negativebinomial("count ~ a + Q('$b$')", data.assign(**{"$b$": data.b})).fit(disp=0)
    ax, table = plot_coefficients(fit, exponentiate=True), coefficients(fit, exponentiate=True)[1:3]
    assert ([label.get_text() for label in ax.get_yticklabels()], ax.get_xscale()) == (
        ["a", r"\$b\$"],
        "log",
    )
    assert_close(np.asarray(ax.lines[0].get_xdata(), float), table.beta.to_numpy())
    assert_close(
        np.array(ax.collections[0].get_segments())[..., 0],
        table[["beta_lower", "beta_upper"]].to_numpy(),
    )
    plt.close("all")


def test_a_power_written_as_a_product_has_one_row(engine, data):
    table = coefficients(smf.ols("y ~ a + I(a * a)", data).fit())
    expected = coefficients(smf.ols("y ~ a + I(a ** 2)", data).fit())
    assert_close(table.to_numpy(), expected.to_numpy())
