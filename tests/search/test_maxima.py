"""Models that unguarded optimisers get wrong. The values are from R, or from a nested model."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
import statsmodels.api as sm
from cases import F
from conftest import simulate
from helpers import assert_close, assert_same_table, quietly, real, warned
from statsmodels.discrete import truncated_model as truncated
from statsmodels.miscmodels.ordinal_model import OrderedModel

import statsscale.api as smf
from statsscale import StatsScaleError, fit_scaled, linear_hypothesis, slopes, standardized


@pytest.mark.parametrize(
    ("name", "text", "llf"),
    [
        ("AER DoctorVisits", "visits ~ age + I(age**2) + income * illness + reduced", -3242.091),
        ("wooldridge crime1", "narr86 ~ pcnv + avgsen + inc86 + I(inc86**2) + qemp86", -2194.792),
    ],
)
def test_a_generalized_poisson_stays_where_its_counts_can_occur(name, text, llf):
    model = sm.GeneralizedPoisson.from_formula(text, real(name))
    fit = fit_scaled(model)
    assert fit.converged
    assert [fit.llf, model.loglike(fit.params.to_numpy())] == pytest.approx([llf] * 2, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "text", "family", "deviance"),
    [
        ("MASS birthwt", "low ~ age + lwt + smoke + C(race)", F.Binomial(F.links.Log()), 215.8682),
        ("datasets airquality", "Ozone ~ Temp", F.InverseGaussian(), 2.465722),
    ],
)
def test_links_that_let_the_mean_leave_its_range(name, text, family, deviance):
    fit = fit_scaled(quietly(smf.glm, text, real(name).dropna(), family=family))
    assert (fit.converged, fit.deviance) == (True, pytest.approx(deviance, rel=1e-6))


def test_a_mean_at_the_end_of_its_range():
    x = np.linspace(0, 1, 200)
    y = 1 * (np.random.default_rng(0).random(200) < 0.2 + x)
    model = quietly(sm.GLM, y, sm.add_constant(x), F.Binomial(F.links.Log()))
    fit = warned(model, "mean is at the end of its range")
    best = scipy.optimize.minimize_scalar(
        lambda b: model.family.deviance(y, np.exp(b * (x - 1))), bounds=(0.1, 5)
    )
    assert fit.deviance == pytest.approx(best.fun, abs=1e-5)


def test_cox_with_a_skewed_predictor():
    liver = real("survival pbc")
    fit = fit_scaled(smf.phreg("time ~ bili", liver, status=liver.status == 2, ties="efron"))
    assert [*fit.params, *fit.bse] == pytest.approx([0.141853, 0.011569], abs=1e-6)


def test_rlm_on_a_response_in_dollars():
    fit = fit_scaled(smf.rlm("salary ~ yrs_since_phd + yrs_service", real("carData Salaries")))
    assert (fit.converged, fit.params["yrs_service"]) == (True, pytest.approx(-513.827, abs=1e-3))


@pytest.mark.parametrize("seed", range(20))
def test_zero_inflation_with_only_constants(seed):
    y = np.random.default_rng(seed).negative_binomial(10, 0.5, 100) * (np.arange(100) < 50)
    model = sm.ZeroInflatedNegativeBinomialP(y, np.ones((100, 1)))
    fit = fit_scaled(model)
    assert fit.converged
    assert abs(model.score(fit.params)).max() < 1e-3


def test_a_likelihood_that_statsmodels_overflows():
    rng = np.random.default_rng(0)
    x = np.exp(rng.normal(9, 2.5, 2000))
    y = np.argmax(np.outer(x / 3e3, [0, 0.5, 1]) + rng.gumbel(size=(2000, 3)), axis=1)
    fit = fit_scaled(sm.MNLogit(y, sm.add_constant(x)))
    logs = scipy.special.log_softmax(np.c_[0 * x, sm.add_constant(x) @ fit.params], axis=1)
    assert (fit.converged, fit.llf) == (True, pytest.approx(logs[range(2000), y].sum()))
    assert abs((np.eye(3)[y] - np.exp(logs)).sum(axis=0)).max() < 1e-4


KIDS = "wooldridge fertil1", "kids ~ educ + age + I(age**2) + year"
CHILDREN = "wooldridge fertil2", "children ~ age + I(age**2) + educ + yearborn"


@pytest.mark.parametrize(
    ("cls", "nested", "case", "llf"),
    [
        (sm.NegativeBinomialP, sm.Poisson, KIDS, -2095.082),
        (sm.NegativeBinomial, sm.Poisson, CHILDREN, -6609.792),
        (sm.ZeroInflatedNegativeBinomialP, sm.ZeroInflatedPoisson, KIDS, -2088.958),
    ],
)
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_a_dispersion_at_zero(cls, nested, case, llf, cov_type):
    frame, text = real(case[0]), case[1]
    fit = warned(
        cls.from_formula(text, frame), "alpha is at 0.*no overdispersion", cov_type=cov_type
    )
    expected = fit_scaled(nested.from_formula(text, frame), cov_type=cov_type)
    assert fit.llf == pytest.approx(llf, abs=1e-3)
    assert np.isnan(fit.bse["alpha"])
    assert_close(fit.bse[:-1], expected.bse, 1e-2 if cov_type == "HC0" else 1e-4)


def test_an_inflation_at_zero(data):
    data["few_zeros"] = np.random.default_rng(0).binomial(6, 0.4, 120)
    fit = warned(
        sm.ZeroInflatedPoisson.from_formula("few_zeros ~ a", data), r"inflate_const\) is at 0"
    )
    assert np.isnan(fit.bse.iloc[0])
    assert_close(fit.bse[1:], smf.poisson("few_zeros ~ a", data).fit(disp=0).bse, 1e-5)


@pytest.mark.parametrize("options", [{}, {"method": "bfgs"}])
def test_a_hurdle_with_a_level_that_has_no_zeros(options):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "g": np.arange(300) < 8})
    frame["y"] = rng.poisson(1.5, 300) + frame.g
    model = truncated.HurdleCountModel.from_formula("y ~ x + g", frame)
    fit = warned(model, r"of zm_g\[T.True\] are not settled.*separation", **options)
    assert np.flatnonzero(np.isnan(fit.bse)).tolist() == [1]


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}])
@pytest.mark.parametrize("build", [smf.logit, lambda t, d: smf.glm(t, d, family=F.Binomial())])
def test_errors_under_separation_are_those_of_the_other_rows(data, build, options):
    data.loc[data.g == "r", "yes"] = 0
    fit = warned(build("yes ~ a + g", data), "separation", **options)
    rest = smf.logit("yes ~ a + g", data[data.g != "r"]).fit(disp=0, **options)
    for form in (fit, pickle.loads(pickle.dumps(fit))):
        assert_close(form.bse.dropna(), rest.bse, 1e-5)
    assert standardized(fit).bse.isna().tolist() == [False, False, True, False]
    assert slopes(fit, "g").se.isna().tolist() == [False, True]
    assert linear_hypothesis(fit, "a = 0").pvalue == pytest.approx(rest.pvalues["a"], rel=1e-4)
    with pytest.raises(StatsScaleError, match="no standard error"):
        linear_hypothesis(fit, "g[T.r] = 0")


def test_separation_in_gee_and_cox(data):
    data.loc[data.g == "r", "yes"] = 0
    gee = warned(smf.gee("yes ~ a + g", "group", data, family=F.Binomial()), "separation")
    cox = warned(smf.phreg("time ~ a + g", data, status=data.yes), "separation")
    assert [np.isnan(fit.bse).sum() for fit in (gee, cox)] == [1, 1]


@pytest.mark.parametrize("seed", range(10))
def test_never_below_a_nested_model(seed):
    rng = np.random.default_rng(seed)
    x = sm.add_constant(rng.normal(size=60))
    y = rng.poisson(np.exp(x @ [0.3, 0.5]) * rng.gamma(8, 1 / 8, 60))
    whole = quietly(fit_scaled, sm.ZeroInflatedNegativeBinomialP(y, x))
    for nested in (sm.Poisson, sm.NegativeBinomial, sm.ZeroInflatedPoisson):
        assert whole.llf > np.nan_to_num(quietly(nested(y, x).fit, disp=0).llf, nan=-np.inf) - 1e-4


def test_null_models_that_statsmodels_cannot_fit(cars):
    fit = warned(smf.negativebinomial("carb ~ hp + wt", cars), "alpha is at 0")
    model = truncated.HurdleCountModel.from_formula(
        "y ~ year", real("pscl prussian"), dist="negbin"
    )
    hurdle = pickle.loads(pickle.dumps(quietly(fit_scaled, model)))
    assert [fit.llnull, hurdle.llnull] == pytest.approx([-58.2045, -313.586], abs=1e-3)
    assert np.isfinite([fit.llr_pvalue, fit.prsquared, hurdle.llr_pvalue, hurdle.prsquared]).all()
    fit.remove_data()
    assert pickle.loads(pickle.dumps(fit)).llnull == pytest.approx(-58.2045, abs=1e-3)


def test_marginal_effects_need_no_error_of_alpha(cars):
    fit = warned(smf.negativebinomial("carb ~ hp + wt", cars), "alpha is at 0")
    expected = smf.poisson("carb ~ hp + wt", cars).fit(disp=0)
    assert_close(fit.get_margeff().summary_frame(), expected.get_margeff().summary_frame(), 1e-4)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
@pytest.mark.parametrize("build", [smf.logit, lambda t, d: smf.glm(t, d, family=F.Binomial())])
def test_an_error_is_missing_only_where_it_is_undetermined(data, build, cov_type):
    data.loc[data.g == "p", "yes"] = 0  # the reference level, so the intercept has no error either
    fit = warned(build("yes ~ a + g", data), "separation", cov_type=cov_type)
    rows = data[data.g != "p"]
    rest = build("yes ~ a + g", rows).fit(disp=0, cov_type=cov_type)
    for form in (fit, standardized(fit)):
        found = form.get_prediction(data).summary_frame().to_numpy()
        assert np.isnan(found[data.g == "p", 1:]).all()
        expected = rest.get_prediction(rows).summary_frame().to_numpy()
        assert_close(found[data.g != "p"], expected, 1e-4)
    errors = fit.t_test("g[T.r] - g[T.q] = 0, g[T.r] = 0").sd
    assert_close(errors, np.array([rest.bse["g[T.r]"], np.nan]), 1e-4)
    margins = fit.get_margeff().margeff_se
    assert_close(margins, np.r_[np.nan, np.nan, rest.get_margeff().margeff_se[1] * 2 / 3], 1e-4)


def test_an_ordered_model_with_an_extreme_value_link(cars):
    fit = fit_scaled(OrderedModel(cars.gear, cars[["wt"]], distr=scipy.stats.gumbel_l))
    assert (fit.converged, fit.llf) == (True, pytest.approx(-26.648, abs=1e-3))


def test_a_tweedie_that_is_gaussian(data):
    family = F.Tweedie(F.links.Identity(), var_power=0)
    fit = fit_scaled(quietly(smf.glm, "b ~ a + c", data, family=family))
    assert_close(fit.bse, smf.ols("b ~ a + c", data).fit().bse)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "build", [smf.glm, lambda t, d, family: smf.gee(t, "group", d, family=family)]
)
def test_a_variance_function_of_the_users_own(build, seed):
    data, family = simulate(seed=seed), F.Poisson()
    family.variance = F.varfuncs.mu_squared
    fit = fit_scaled(build("count ~ a + b", data, family=family))
    tight = {"tol": 1e-12, "tol_criterion": "params"} if build is smf.glm else {"ctol": 1e-10}
    assert fit.converged
    assert_same_table(fit, build("count ~ a + b", data, family=family).fit(**tight), 1e-5)


def test_a_mean_at_the_pole_of_its_link():
    x, y = np.arange(8.0), np.array([0.2, 0.25, 0.3, 0.6, 2, 30, 40, 50])
    model = quietly(sm.GLM, y, sm.add_constant(x), F.InverseGaussian(F.links.InversePower()))
    fit = warned(model, "mean is at the end of its range")
    # The deviance is the sum of y (eta - 1 / y)², and eta is 0 in the last row.
    slope = (7 - x).sum() / (y @ (7 - x) ** 2)
    assert_close(fit.params, np.array([7 * slope, -slope]), 1e-4)


@pytest.mark.parametrize("read", [lambda m: m.weights, lambda m: getattr(m, "weights", 1)])
def test_a_likelihood_that_reads_an_unknown_attribute(data, monkeypatch, read):
    monkeypatch.setattr(sm.Poisson, "loglike", lambda m, at: np.sum(read(m) * m.loglikeobs(at)))
    model = smf.poisson("count ~ a", data)
    model.weights = data.w.to_numpy()
    with pytest.raises(StatsScaleError, match="reads weights"):
        fit_scaled(model)
