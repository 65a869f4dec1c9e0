import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.signal
import scipy.stats
import statsmodels.api as sm
import statsmodels.formula.api as plain
from helpers import assert_close, assert_same_table, quietly

import statsscale.api as smf
from statsscale import (
    StatsScaleError,
    ar1,
    fit_scaled,
    ols_covariance,
    replicates,
    standardized,
    unscale,
)


def dense(rho, times, groups):
    times, groups = np.asarray(times), np.asarray(groups)
    return rho ** abs(times[:, None] - times) * (groups[:, None] == groups)


@pytest.fixture
def panel(data):
    rng = np.random.default_rng(3)
    data["t"] = rng.permutation(400)[: len(data)]
    data["fine"] = data.t / 7 + rng.random(len(data)) / 10
    return data.set_axis(rng.integers(0, 9, len(data)))


@pytest.mark.parametrize("rho", [0.8, None])
def test_ar1_matches_nlme(engine, r, huron, rho):
    fit = unscale(smf.gls("level ~ scale(year)", huron, sigma=ar1(rho)).fit())
    found = {
        "params": fit.params.tolist(),
        "bse": fit.bse.tolist(),
        "rho": fit.model.rho,
        "sigma": fit.scale**0.5,
    }
    assert_close(
        found, r["gls"][f"lakehuron: level ~ year, rho {'fixed' if rho else 'by REML'}"], 2e-6
    )


@pytest.mark.parametrize(
    ("rho", "time", "groups"),
    [
        (0.6, None, None),
        (-0.5, None, "g"),
        (0.9, "t", None),
        (-0.9, "t", ["g", "h"]),
        (0.3, "fine", "g"),
        (0, None, None),
    ],
)
def test_ar1_equals_dense_gls(engine, panel, rho, time, groups):
    panel.iloc[[4, 17], 0] = np.nan
    kept = panel.a.notna().to_numpy()
    labels = (
        panel[groups].sum(axis=1) if isinstance(groups, list) else panel.get(groups, 0 * panel.t)
    )
    times = panel[time] if time else labels.groupby(labels.to_numpy()).cumcount()
    sigma = dense(rho, times[kept], labels[kept])
    expected = plain.gls("y ~ a + b", panel[kept], sigma=sigma).fit()
    fit = smf.gls("y ~ a + b", panel, sigma=ar1(rho, time=time, groups=groups)).fit()
    assert_same_table(fit, expected)
    for name in ("llf", "aic", "rsquared", "fvalue", "resid", "condition_number"):
        assert_close(getattr(fit, name), getattr(expected, name), what=name)
    assert_close(np.asarray(fit.model.sigma), sigma)
    assert_close(ols_covariance(fit), ols_covariance(expected))
    assert_same_table(pickle.loads(pickle.dumps(fit)), fit)
    assert "GLS" in str(fit.summary())


@pytest.mark.parametrize("time", ["t", "fine"])
def test_reml_with_uneven_times(panel, time):
    noise = np.random.default_rng(0).normal(size=len(panel))
    panel["y"] = panel.a + np.linalg.cholesky(dense(0.8, panel[time], panel.h)) @ noise

    def deviance(rho):
        sigma = dense(rho, panel[time], panel.h)
        fit = plain.gls("y ~ a", panel, sigma=sigma).fit()
        logs = np.linalg.slogdet(sigma)[1] - np.linalg.slogdet(fit.normalized_cov_params)[1]
        return logs + fit.df_resid * np.log(fit.ssr)

    expected = scipy.optimize.minimize_scalar(deviance, bounds=(0, 0.99), options={"xatol": 1e-8}).x
    assert smf.gls("y ~ a", panel, sigma=ar1(time=time, groups="h")).rho == pytest.approx(
        expected, abs=1e-5
    )


def test_reml_with_hundreds_of_different_gaps():
    times = np.random.default_rng(0).uniform(0, 300, 300)
    frame = series(times, 0.6, 1, seed=0)

    def deviance(rho):
        sigma = dense(rho, times, np.zeros(300))
        fit = plain.gls("y ~ x", frame, sigma=sigma).fit()
        logs = np.linalg.slogdet(sigma)[1] - np.linalg.slogdet(fit.normalized_cov_params)[1]
        return logs + fit.df_resid * np.log(fit.ssr)

    expected = scipy.optimize.minimize_scalar(
        deviance, bounds=(0.1, 0.9), options={"xatol": 1e-7}
    ).x
    assert by_reml(frame).model.rho == pytest.approx(expected, abs=1e-5)


def series(times, rho, count, seed):
    """Draw `count` groups, each seen at `times`."""
    rng = np.random.default_rng(seed)
    root = np.linalg.cholesky(dense(rho, times, np.zeros(len(times))))
    frame = pd.DataFrame({"t": np.tile(times, count), "id": np.repeat(range(count), len(times))})
    frame["x"] = rng.normal(size=len(frame))
    return frame.assign(y=frame.x + (rng.normal(size=(count, len(times))) @ root.T).ravel())


def by_reml(frame):
    return smf.gls("y ~ x", frame, sigma=ar1(time="t", groups="id")).fit()


@pytest.mark.parametrize("seed", range(24))
def test_reml_on_drawn_grids_in_any_unit(seed):
    rng = np.random.default_rng(seed)
    times = np.cumsum(np.ceil(np.exp(rng.normal(0, seed % 4, 6))))
    frame = series(times, rng.choice([-0.7, 0.3, 0.8, 0.97]), 12, seed)
    x, y = sm.add_constant(frame.x.to_numpy()), frame.y.to_numpy()

    def deviance(block):
        white = np.kron(np.eye(12), np.linalg.inv(np.linalg.cholesky(block)))
        ssr = np.linalg.lstsq(white @ x, white @ y, rcond=None)[1][0]
        return (
            12 * np.linalg.slogdet(block)[1]
            + np.linalg.slogdet(x.T @ white.T @ white @ x)[1]
            + 70 * np.log(ssr)
        )

    steps = times // np.gcd.reduce(np.diff(times).astype(int))
    sizes = np.exp(-np.exp(np.linspace(-12, 3, 150)))
    searched = min(deviance(dense(rho, steps, np.zeros(6))) for rho in (*sizes, *-sizes))
    fit = by_reml(frame)
    assert deviance(np.asarray(fit.model.sigma)[:6, :6]) < searched + 1e-6
    for unit in (1e-6, 1 / 365.25, 86_400):
        other = by_reml(frame.assign(t=frame.t * unit))
        assert_same_table(other, fit, 1e-5)
        assert other.llf == pytest.approx(fit.llf, abs=1e-4)


def test_close_visits_among_yearly_ones():
    frame = series(np.array([0, 1, 2, 365, 730, 1095, 1460]), 0.7, 300, 0)
    assert by_reml(frame).model.rho == pytest.approx(0.7, abs=0.05)
    assert by_reml(frame.assign(t=frame.t / 7)).model.rho == pytest.approx(
        by_reml(frame).model.rho ** 7, rel=1e-5
    )


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        (lambda t: 2020 + t / 12, "step of 0.0833333"),
        (lambda t: pd.date_range("2020", periods=9, freq="MS")[t], "per month"),
        (
            lambda t: (pd.date_range("2020", periods=9, freq="MS") - pd.Timedelta(days=1))[t].date,
            "per month",
        ),
        (lambda t: pd.date_range("2020", periods=9, freq="QS")[t], "per quarter"),
        (lambda t: pd.date_range("2020", periods=9, freq="YS")[t], "per year"),
        (lambda t: pd.date_range("2020-03-25", periods=9, tz="Europe/Paris")[t], "per day"),
        (lambda t: pd.period_range("2020", periods=9, freq="W")[t], "per period of t (W"),
        (lambda t: pd.to_timedelta(t, "D"), "per day"),
    ],
)
def test_a_negative_correlation_on_any_calendar(times, unit):
    frame = series(np.array([0, 1, 2, 4, 5, 8]), -0.6, 40, 1)
    fit, expected = by_reml(frame.assign(t=times(frame.t.to_numpy()))), by_reml(frame)
    assert_same_table(fit, expected, 1e-6)
    assert fit.model.rho == pytest.approx(expected.model.rho, rel=1e-5)
    assert expected.model.rho == pytest.approx(-0.6, abs=0.1)
    assert unit in " ".join(str(fit.summary()).split())


def test_an_estimated_rho_is_counted_and_printed(huron):
    fit = smf.gls("level ~ scale(year)", huron, sigma=ar1()).fit()
    known = smf.gls("level ~ scale(year)", huron, sigma=ar1(fit.model.rho)).fit()
    for results in (fit, unscale(fit), fit.get_robustcov_results("HC1")):
        assert_close([results.aic, results.bic], [known.aic + 2, known.bic + np.log(len(huron))])
        assert "rho = 0.8248 per row, estimated" in " ".join(str(results.summary()).split())


def test_replicates_predict_with_each_groups_variance():
    rng, x = np.random.default_rng(0), np.repeat(np.arange(200.0), 5)
    y, again = 1 + 2 * x + rng.normal(size=(2, 1000)) * (10 + x)
    frame = pd.DataFrame({"x": x, "y": y})
    fit = smf.gls("y ~ x", frame, sigma=replicates("x")).fit()
    converted = unscale(smf.gls("scale(y) ~ scale(x)", frame, sigma=replicates("x")).fit())
    for results in (fit, converted, fit_scaled(fit.model)):
        lower, upper = results.get_prediction().conf_int(obs=True).T
        assert 0.93 < np.mean((lower < again) & (again < upper)) < 0.97
        prediction = results.get_prediction(pd.DataFrame({"x": [3.0, 3.5]}))
        assert_close(prediction.summary_frame().obs_ci_lower.tolist(), [lower[15], np.nan])
        with pytest.raises(StatsScaleError, match="no replicate group"):
            prediction.conf_int(obs=True)


def test_many_rows():
    noise = np.random.default_rng(0).normal(size=(2, 200_000))
    frame = pd.DataFrame({"x": noise[0], "y": scipy.signal.lfilter([1], [1, -0.6], noise[1])})
    fit = smf.gls("y ~ x", frame, sigma=ar1()).fit()
    assert fit.model.rho == pytest.approx(0.6, abs=0.01)
    assert ols_covariance(fit).loc["x", "x"] / fit.bse["x"] ** 2 == pytest.approx(
        1.36 / 0.64, rel=0.03
    )


@pytest.mark.parametrize(
    ("sigma", "message"),
    [
        (lambda: ar1(1), "between -1 and 1"),
        (lambda: ar1(np.nan), "between -1 and 1"),
        (lambda: ar1(0.5, time="group"), "occurs twice in 'group'"),
        (lambda: ar1(-0.5, time="fine"), "whole-number gaps"),
        (lambda: ar1(0.5, time="g"), "not finite numbers"),
        (lambda: ar1(0.5, time="gaps"), "'gaps', given as time, is missing"),
        (lambda: ar1(0.5, groups="grup"), "Did you mean 'group'"),
        (lambda: replicates("g"), "not replicates: a varies"),
        (lambda: ar1(groups="t"), "Cannot estimate rho"),
        (lambda: replicates("t"), r"group t=\d+ has fewer than"),
    ],
)
def test_refusals(panel, sigma, message):
    panel["gaps"] = panel.t.where(panel.t > 10)
    with pytest.raises(StatsScaleError, match=message):
        smf.gls("y ~ a", panel, sigma=sigma())


def test_plain_statsmodels_points_to_the_api(data):
    with pytest.raises(StatsScaleError, match=r"statsscale\.api\.gls"):
        plain.gls("y ~ a", data, sigma=ar1(0.5))


def test_replicates_equal_a_jackknife_by_refitting(engine, data):
    def weighted(frame):
        variance = frame.groupby(["g", "h"]).y.transform("var")
        return sm.WLS(frame.y, sm.add_constant(frame[["a", "b"]]), weights=1 / variance).fit()

    data = data[:40].assign(**data[:40].groupby(["g", "h"])[["a", "b"]].transform("mean"))
    fit = smf.gls("y ~ a + b", data, sigma=replicates(["g", "h"])).fit()
    assert_close(fit.params.to_numpy(), weighted(data).params.to_numpy())
    refits = np.array([weighted(data.drop(i)).params for i in data.index])
    assert_close(fit.cov_params().to_numpy(), np.cov(refits.T, ddof=0) * 39)
    assert_close(fit.model.fit(cov_type="nonrobust").bse.to_numpy(), weighted(data).bse.to_numpy())
    assert "jackknife" in str(fit.summary())

    scaled = smf.gls("scale(y) ~ scale(a) + scale(b)", data, sigma=replicates(["g", "h"])).fit()
    assert_same_table(unscale(scaled), fit)
    assert_same_table(unscale(scaled).model.fit(), fit)
    assert_same_table(standardized(fit), scaled)
    smaller = smf.gls("y ~ a", data, sigma=replicates(["g", "h"])).fit()
    assert_close(*(quietly(each.compare_f_test, smaller) for each in (unscale(scaled), fit)))
    assert unscale(scaled).scale == pytest.approx(fit.scale)


def test_replicates_cover():
    rng, x = np.random.default_rng(0), np.repeat(np.arange(20.0), 5)
    covered = []
    for _ in range(300):
        frame = pd.DataFrame({"x": x, "y": 1 + 2 * x + rng.normal(size=100) * (1 + x / 4)})
        model = smf.gls("y ~ x", frame, sigma=replicates("x"))
        fits = model.fit(), model.fit(cov_type="nonrobust")
        covered.append([np.prod(fit.conf_int().loc["x"] - 2) < 0 for fit in fits])
    jackknife, usual = np.mean(covered, axis=0)
    assert 0.93 <= jackknife <= 0.99
    assert usual < 0.85


@pytest.mark.parametrize(
    ("y", "cause"), [([0.1] * 3, "no spread in"), ([1, 1, 2], "no spread once")]
)
def test_replicates_without_spread(y, cause):
    frame = pd.DataFrame({"dose": list("aaabbb"), "y": [1, 2, 4, *y]})
    with pytest.raises(StatsScaleError, match=f"group dose='b' has {cause}"):
        smf.gls("y ~ 1", frame, sigma=replicates("dose"))


def test_ols_covariance(data):
    fit = smf.wls("y ~ a * b", data, weights=data.w).fit()
    x = fit.model.exog
    bread = np.linalg.inv(x.T @ x)
    expected = fit.scale * bread @ x.T @ np.diag(1 / data.w) @ x @ bread
    expected = pd.DataFrame(expected, fit.params.index, fit.params.index)
    assert_close(ols_covariance(fit), expected)
    scaled = smf.gls("scale(y) ~ scale(a) * scale(b)", data, sigma=1 / data.w).fit()
    assert_close(ols_covariance(unscale(scaled)), expected)
    with pytest.raises(StatsScaleError, match="Logit"):
        ols_covariance(smf.logit("yes ~ a", data).fit(disp=0))


def test_a_likelihood_ratio_counts_rho(huron):
    fit, ols = (
        smf.gls("level ~ year", huron, sigma=ar1()).fit(),
        smf.ols("level ~ year", huron).fit(),
    )
    statistic = 2 * (fit.llf - ols.llf)
    for results in (fit, standardized(fit, response=False)):
        assert_close(
            list(results.compare_lr_test(ols)), [statistic, scipy.stats.chi2.sf(statistic, 1), 1]
        )
    with pytest.raises(StatsScaleError, match="different values of rho"):
        fit.compare_f_test(ols)
