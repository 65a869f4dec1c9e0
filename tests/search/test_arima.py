"""Regression with ARIMA errors. Reference values are from R's arima(method = "ML")."""

import json
import pickle
import re
import subprocess
import sys
import warnings
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.stats
import statsmodels.api as sm
from helpers import assert_close, for_users, quietly, real
from statsmodels.tools.numdiff import approx_fprime, approx_hess3
from statsmodels.tools.sm_exceptions import ConvergenceWarning
from statsmodels.tsa.api import ARIMA, SARIMAX
from statsmodels.tsa.arima_process import arma_acovf

from statsscale import StatsScaleError, coefficients, fit_scaled, standardized, unscale

MACRO = sm.datasets.macrodata.load_pandas().data
MACRO.index = pd.date_range("1959-01-01", periods=len(MACRO), freq="QS")
HURON = real("datasets LakeHuron")
AIRLINE = {"order": (0, 1, 1), "seasonal_order": (0, 1, 1, 12)}


def table(source):
    if source == "dollars":
        return MACRO.eval("realinv = realinv * 1e9").eval("realgdp = realgdp * 1e9")
    return MACRO if source == "macro" else real(f"datasets {source}")


@pytest.mark.parametrize(
    ("source", "y", "x", "order", "slope", "llf"),
    [
        ("LakeHuron", "value", ["time"], (2, 0, 0), -0.021568, -101.198),
        ("Seatbelts", "drivers", ["kms", "PetrolPrice", "law"], (2, 0, 0), -0.00865, -1283.786),
        ("longley", "Employed", ["GNP", "Year"], (1, 0, 0), 0.074955, -11.146),
        ("macro", "realcons", ["realdpi", "pop"], (1, 1, 1), 0.110242, -957.969),
        ("dollars", "realinv", ["realgdp", "tbilrate"], (1, 1, 0), 0.43018, -5170.402),
    ],
)
@pytest.mark.parametrize("kind", [ARIMA, SARIMAX])
def test_real_models_reach_the_maximum(kind, source, y, x, order, slope, llf):
    data = table(source)
    fit = fit_scaled(kind(data[y], data[x], order=order, trend="n" if order[1] else "c"))
    assert fit.mle_retvals["converged"]
    assert fit.params[x[0]] == pytest.approx(slope, rel=2e-4)
    assert fit.llf == pytest.approx(llf, abs=1e-3)
    assert "singular" not in str(fit.summary())


@pytest.mark.parametrize(
    ("source", "gaps", "options", "params", "llf"),
    [
        ("presidents", [], {"order": (1, 0, 0)}, [56.15048, 0.824165], -416.8923),
        ("presidents", [], {"order": (0, 1, 1)}, [-0.193252], -415.1436),
        ("AirPassengers", [], AIRLINE, [-0.401823, -0.556936], 244.6965),
        ("AirPassengers", [2, 39], AIRLINE, [-0.422367, -0.546479], 241.1751),
    ],
)
def test_missing_values_and_seasons(source, gaps, options, params, llf):
    y = table(source).value
    y = np.log(y).drop(gaps).reindex(y.index) if options is AIRLINE else y
    fit = fit_scaled(ARIMA(y, **options))
    assert_close(fit.params.to_numpy()[:-1], np.array(params), 1e-4)
    assert fit.llf == pytest.approx(llf, abs=1e-3)


@pytest.mark.parametrize("kind", [ARIMA, SARIMAX])
def test_errors_and_forecasts(kind):
    model = kind(HURON.value, HURON[["time"]], order=(2, 0, 0), trend="c")
    fit = fit_scaled(model, cov_type="approx")
    assert_close(fit.bse.to_numpy()[1:4], np.array([0.0080999, 0.0976137, 0.1003824]), 2e-3)
    ahead = fit.get_forecast(2, exog=[[1973], [1974]])
    assert_close(ahead.predicted_mean.to_numpy(), np.array([579.3972579, 578.8052346]), 1e-7)
    assert_close(ahead.se_mean.to_numpy(), np.array([0.6757354, 0.9579390]), 1e-5)


OPTIONS = [
    (ARIMA, {"order": (1, 0, 1), "trend": "ct"}),
    (ARIMA, {"order": (1, 1, 0), "trend": "t"}),
    (ARIMA, {"order": (1, 0, 0), "trend": "n", "concentrate_scale": True}),
    (ARIMA, {"order": (1, 1, 0), "seasonal_order": (1, 0, 0, 4), "enforce_stationarity": False}),
    (SARIMAX, {"order": (1, 0, 0), "seasonal_order": (1, 0, 0, 4), "trend": "ct"}),
    (SARIMAX, {"order": (1, 0, 0), "trend": "c", "hamilton_representation": True}),
    (SARIMAX, {"order": (1, 0, 0), "trend": [0, 1], "trend_offset": 7}),
    (SARIMAX, {"order": (1, 1, 0), "trend": "c", "simple_differencing": True}),
    (SARIMAX, {"order": ([1, 0, 1], 1, 0), "use_exact_diffuse": True}),
    (SARIMAX, {"order": (1, 0, 0), "measurement_error": True}),
    (SARIMAX, {"order": (0, 1, 1), "enforce_invertibility": False, "concentrate_scale": True}),
]


@pytest.fixture(scope="module")
def series():
    """A series in units that statsmodels can fit by itself."""
    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.normal(2, 1, (120, 2)), columns=["a", "b"])
    errors = sm.tsa.arma_generate_sample([1, -0.7], [1], 120, distrvs=rng.standard_normal)
    return 1 + x.a - x.b / 2 + errors + 0.8 * rng.normal(size=120), x


@pytest.mark.parametrize(("kind", "options"), OPTIONS)
def test_options_against_statsmodels_in_easy_units(series, kind, options):
    model = kind(*series, **options)
    fit = fit_scaled(model)
    tight = {"method": "bfgs", "gtol": 1e-8, "maxiter": 500, "disp": 0}
    plain = quietly(model.fit, **{"method_kwargs": tight} if kind is ARIMA else tight)
    assert type(fit) is type(plain)
    assert fit.llf == pytest.approx(plain.llf, abs=1e-4)
    assert abs((fit.params - plain.params) / plain.bse).max() < 2e-3
    at_ours = model.smooth(fit.params)
    assert_close(fit.cov_params(), at_ours.cov_params(), 2e-3, floor=0.01)
    assert_close(fit.cov_params_approx, at_ours.cov_params_approx, 5e-3, floor=0.01)
    again = fit_scaled(model, start_params=fit.params)  # on a model that has now been fitted
    assert again.llf == pytest.approx(fit.llf)
    assert again.mle_retvals["iterations"] <= 2


@pytest.mark.parametrize("kind", [ARIMA, SARIMAX])
@pytest.mark.parametrize(("order", "trend"), [((1, 1, 1), "n"), ((2, 0, 0), "c")])
@pytest.mark.parametrize(("times", "by"), [(1e9, 1), (1e-3, 1e9), (1, 1e-9)])
def test_units_change_only_what_they_should(kind, order, trend, times, by):
    def observed(times, by):
        y, x = MACRO.realcons * times, MACRO[["realdpi", "unemp"]] * [by, 1]
        fit = fit_scaled(kind(y[:190], x[:190], order=order, trend=trend))
        fit = pickle.loads(pickle.dumps(fit))
        units = np.array([times] * (trend == "c") + [times / by, times, 1, 1, times**2])
        longer = fit.append(y[190:200], x[190:200])
        return [
            fit.params / units,
            fit.bse / units,
            np.sqrt(np.diag(fit.cov_params_robust)) / units,
            longer.bse / units,
            fit.resid[1:] / times,
            longer.get_forecast(3, exog=x[200:]).conf_int() / times,
            *(f.llf + f.nobs_effective * np.log(times) for f in (fit, longer, fit.apply(y, x))),
        ]

    assert_close(observed(times, by), observed(1, 1), 1e-5, floor=1e-2)


def test_a_level_that_is_far_from_zero():
    y = MACRO.realcons
    near, far = (fit_scaled(ARIMA(y + shift, order=(1, 1, 0))) for shift in (0, 1e7))
    assert far.llf == pytest.approx(near.llf, abs=1e-3)
    assert_close(far.resid[1:], near.resid[1:], 1e-4, floor=1)
    assert fit_scaled(far.model).llf == pytest.approx(far.llf)


def test_the_model_is_not_changed():
    model = ARIMA(MACRO.realcons, order=(1, 1, 0))
    before = deepcopy(model).loglike([0.5, 900])
    fit_scaled(model)
    assert (type(model), model.loglike([0.5, 900])) == (ARIMA, before)


def test_a_unit_root_is_a_boundary():
    with pytest.warns(ConvergenceWarning, match=r"singular.*ma\.L1 has a unit root"):
        fit = fit_scaled(ARIMA(real("datasets lh").value, order=(0, 2, 1)))
    assert fit.converged
    assert fit.params["ma.L1"] == pytest.approx(-1, abs=1e-3)
    assert fit.bse.isna().tolist() == [True, False]


def test_a_search_that_is_cut_short(series):
    model = SARIMAX(*series, order=(1, 0, 1))
    with pytest.warns(ConvergenceWarning, match="limit of 1 iterations"):
        assert not fit_scaled(model, maxiter=1).converged
    with pytest.warns(ConvergenceWarning, match="method that you named"):
        assert not fit_scaled(model, method="nm", maxiter=5).mle_retvals["converged"]
    assert fit_scaled(model, method="bfgs").converged


def test_refusals(series):
    y, x = series
    known = SARIMAX(y)
    known.initialize_known([0], [[1]])
    months = 1990 + np.arange(len(y)) / 12
    seen_once = y.where(y.index != 5), x.assign(pulse=1.0 * (x.index == 5))
    for model, keywords, cause in [
        (SARIMAX(y, x, time_varying_regression=True, mle_regression=False), {}, "time_varying"),
        (SARIMAX(y, x, mle_regression=False), {}, "mle_regression"),
        (SARIMAX(y, order=(1, 1, 0), initial_variance=2), {}, "initial_variance"),
        (known, {}, "initialization"),
        (ARIMA(y, order=(1, 0, 0)), {"method": "yule_walker"}, "yule_walker"),
        (ARIMA(y, x), {"gls": True}, "gls"),
        (ARIMA(y, x), {"start_params": [0]}, "start_params has 1"),
        (ARIMA(y, x.assign(c=x.a - x.b)), {}, "a, b, c are collinear"),
        (ARIMA(y, x.assign(c=x.a + 3), order=(0, 1, 0)), {}, r"c \(differenced\) are collinear"),
        (ARIMA(y, x.assign(t=months), order=(0, 2, 0)), {}, r"t \(differenced\) is zero"),
        (SARIMAX(y, x.assign(t=months), order=(0, 1, 0), trend="c"), {}, "are collinear"),
        (ARIMA(*seen_once), {}, "pulse is constant"),
        (ARIMA(y * 1e-6, order=(1, 0, 0)), {}, "Rescale the response"),
        (ARIMA(y + 1e12, order=(1, 1, 0)), {}, "Subtract a constant"),
        (ARIMA(2 * x.a, x), {}, "exactly"),
        (ARIMA(y[:3], order=(2, 0, 0)), {}, "too few rows"),
        (sm.tsa.UnobservedComponents(y, "llevel"), {}, "UnobservedComponents models are not"),
        (sm.tsa.VARMAX(x), {}, "VARMAX models are not"),
    ]:
        with pytest.raises(StatsScaleError, match=cause):
            fit_scaled(model, **keywords)
    with known.fix_params({"ar.L1": 0.5}), pytest.raises(StatsScaleError, match="fixed"):
        fit_scaled(known)


@pytest.mark.parametrize("function", [unscale, standardized, coefficients])
def test_conversions_say_what_works(series, function):
    with pytest.raises(StatsScaleError, match="raw units to fit_scaled"):
        function(ARIMA(*series).fit())
    with pytest.raises(StatsScaleError, match="raw units already: read its params"):
        function(fit_scaled(ARIMA(*series)))


@pytest.mark.parametrize("rows", [30, None])
def test_the_warning_filters_are_left_alone(rows, monkeypatch):
    """statsmodels' own start warns here: of too few rows, or of an explosive AR polynomial."""
    y = np.log(table("AirPassengers").value.to_numpy()[:rows]).cumsum()  # pandas sets filters
    model = SARIMAX(y, order=(1, 0, 0), seasonal_order=(0, 0, 1, 12))
    with pytest.warns(UserWarning, match="starting"):
        _ = model.start_params
    with warnings.catch_warnings(record=True) as caught, monkeypatch.context() as patch:
        warnings.simplefilter("always")
        patch.setattr(warnings, "simplefilter", lambda *_, **__: pytest.fail("a filter was set"))
        fit_scaled(model)
    assert {each.category for each in for_users(caught)} <= {ConvergenceWarning}


def test_loading_in_a_new_process(series, tmp_path):
    fit = fit_scaled(ARIMA(*series, order=(1, 1, 0)))
    fit.save(tmp_path / "fit")
    script = (
        "import pickle, sys, statsscale; assert 'statsmodels.tsa.arima.model' not in sys.modules; "
        "print(pickle.load(open('fit', 'rb')).cov_params_oim.iloc[0, 0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(printed) == pytest.approx(fit.cov_params_oim.iloc[0, 0])


def dense_llf(fit):
    """The exact likelihood of the differenced series, from its whole covariance matrix."""
    y = np.diff(fit.model.endog[:, 0] - fit.params.get("const", 0), fit.model.order[1])
    covariances = arma_acovf(fit.polynomial_ar, fit.polynomial_ma, len(y), fit.params["sigma2"])
    return scipy.stats.multivariate_normal(cov=scipy.linalg.toeplitz(covariances)).logpdf(y)


@pytest.mark.parametrize(
    ("source", "order", "llf"),
    [
        ("LakeHuron", (1, 1, 1), -106.298),
        ("USAccDeaths", (2, 1, 1), -563.415),
        ("USAccDeaths", (2, 1, 2), -557.145),
        ("discoveries", (1, 1, 2), -213.841),
        ("discoveries", (2, 0, 2), -213.695),
        ("log JohnsonJohnson", (1, 1, 1), 27.468),
        ("log JohnsonJohnson", (1, 1, 2), 39.790),
        ("log JohnsonJohnson", (2, 0, 2), 38.191),
        ("airmiles", (2, 0, 2), -202.026),
        ("log AirPassengers", (2, 1, 2), 144.985),
    ],
)
def test_the_highest_of_several_peaks(source, order, llf):
    y = table(source.removeprefix("log ")).value
    fit = quietly(fit_scaled, ARIMA(np.log(y) if "log" in source else y, order=order))
    assert fit.converged
    assert [fit.llf, dense_llf(fit)] == pytest.approx([llf, llf], abs=2e-3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"concentrate_scale": True},
        {"enforce_invertibility": False},
        {"measurement_error": True},
    ],
)
def test_the_highest_peak_with_gaps_and_options(options):
    y = table("USAccDeaths").value.astype(float)
    start = quietly(fit_scaled, SARIMAX(y, order=(2, 1, 2))).params
    y[[0, 17, 18, 40]] = np.nan
    nearby = quietly(fit_scaled, SARIMAX(y, order=(2, 1, 2)), start_params=start)
    assert quietly(fit_scaled, SARIMAX(y, order=(2, 1, 2), **options)).llf > nearby.llf - 0.02


def test_the_warning_leads_to_a_peak_with_no_unit_root():
    model = ARIMA(table("USAccDeaths").value, order=(2, 0, 2))
    with pytest.warns(ConvergenceWarning, match="no unit root is only 1.02 lower") as caught:
        best = fit_scaled(model)
    start = json.loads(
        re.search(r"start_params=(\[.*\])", str(caught.pop(ConvergenceWarning).message))[1]
    )
    inside = fit_scaled(model, start_params=start)
    assert best.llf - inside.llf == pytest.approx(1.02, abs=0.01)
    assert np.isfinite(inside.bse).all()
    assert quietly(fit_scaled, model, start_params=best.params).llf == pytest.approx(best.llf)


def test_a_unit_root_is_judged_by_the_roots():
    power, errors = real("fpp2 elecdaily")[:351], []
    x = power[["Temperature", "WorkDay"]].assign(square=power.Temperature**2)
    for unit in (1, 1000):
        with pytest.warns(ConvergenceWarning, match="ma.L1, ma.L2 has a unit root"):
            fit = fit_scaled(ARIMA(power.Demand * unit, x, (2, 1, 2), (2, 0, 0, 7)))
        errors.append(fit.bse / np.r_[[unit] * 3, [1] * 6, unit**2])
    assert_close(*errors, 1e-3)
    assert errors[0]["sigma2"] < 5


@pytest.mark.parametrize("kind", [ARIMA, SARIMAX])
def test_other_data_get_the_same_likelihood(kind):
    y = table("presidents").value
    fit = pickle.loads(pickle.dumps(fit_scaled(kind(y, order=(1, 1, 0)))))
    longer = fit.apply(y[:100]).append(y[100:])
    assert [fit.llf, fit.apply(y).llf, longer.llf] == pytest.approx([-414.72] * 3, abs=5e-3)
    complete = fit_scaled(kind(y[20:30].reset_index(drop=True), order=(1, 1, 0)))
    assert complete.apply(y[:10]).llf == pytest.approx(complete.apply(y[1:10].to_numpy()).llf)


def test_errors_and_sandwich_from_the_dense_likelihood(series):
    y, x = (each.to_numpy() for each in series)

    def rows(params):
        covariances = arma_acovf([1, -params[2]], [1, params[3]], len(y), params[4])
        root = np.linalg.cholesky(scipy.linalg.toeplitz(covariances))
        return scipy.stats.norm.logpdf(np.linalg.solve(root, y - x @ params[:2])) - np.log(
            root.diagonal()
        )

    fit = fit_scaled(SARIMAX(y, x, order=(1, 0, 1)), cov_type="approx")
    cov = np.linalg.inv(-approx_hess3(fit.params, lambda at: rows(at).sum()))
    scores = approx_fprime(fit.params, rows, centered=True)
    assert_close(fit.cov_params(), cov, 1e-3, floor=0.1)
    assert_close(fit.cov_params_robust_approx, cov @ scores.T @ scores @ cov, 1e-3, floor=0.1)
