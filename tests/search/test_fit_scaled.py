"""`fit_scaled`; the contract test has its results walk beside a refit of each family."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import CASES, DATA, RAW, F, from_formula, polished
from helpers import assert_close, assert_same_table, for_users, quietly
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import statsscale.api as smf
from statsscale import StatsScaleError, fit_scaled, linear_hypothesis, slopes, standardized, unscale

NAMED = "glm logit negativebinomial hurdle mixed phreg ordered beta zero-inflated".split()


@pytest.fixture
def hard(data):
    return data.assign(year=1990 + 3 * data.a, income=3e4 * np.exp(data.b))


def test_converges_where_a_raw_fit_does_not(engine, hard):
    text = "count ~ year * income + I(year ** 2)"
    model = smf.negativebinomial(text, hard)
    assert not quietly(smf.negativebinomial(text, hard).fit, disp=0).mle_retvals["converged"]
    before = (
        {name: id(value) for name, value in vars(model).items()},
        model.exog.copy(),
        list(model.exog_names),
    )
    fit = fit_scaled(model)
    scaled = quietly(
        polished,
        smf.negativebinomial("count ~ scale(year) * scale(income) + I(scale(year) ** 2)", hard),
    )
    assert fit.converged
    assert fit.mle_retvals["converged"]
    assert_same_table(fit, unscale(scaled), 1e-5)
    assert_same_table(standardized(fit), scaled, 1e-5)
    assert_close(pickle.loads(pickle.dumps(fit)).predict(hard[:3]), scaled.predict(hard[:3]), 1e-6)
    assert_close(slopes(fit, "year"), slopes(scaled, "year"), 1e-4)
    assert_close(standardized(fit).rescaling.apply(fit.params), scaled.params, 1e-5)
    assert linear_hypothesis(fit, "year:income = 0").pvalue == pytest.approx(
        scaled.pvalues.iloc[3], rel=1e-4
    )
    assert_close(
        ({name: id(value) for name, value in vars(model).items()}, model.exog, model.exog_names),
        before,
        0,
    )


@pytest.mark.parametrize(
    "terms", ["0 + a + b", "0 + g + a", "a:b", "g:a", "scale(a):b", "1", "bs(a, df=4) + C(g, Sum)"]
)
def test_it_is_always_the_same_model(engine, data, terms):
    data.loc[3, "b"] = np.nan
    for build in (
        lambda: smf.wls(f"y ~ {terms}", data, weights=data.w),
        lambda: smf.glm(f"count ~ {terms}", data, family=F.Poisson(), exposure=data.w),
    ):
        fit, refit = fit_scaled(build()), build().fit(tol=1e-12)
        assert_same_table(fit, refit, 1e-5)
        assert_close(
            [fit.llf, fit.df_model, fit.predict(data[:5])],
            [refit.llf, refit.df_model, refit.predict(data[:5])],
        )
        assert_close(
            *(f.get_prediction(data[:5]).summary_frame().to_numpy() for f in (fit, refit)), 1e-5
        )


def test_designs_that_conversion_could_not_read(data):
    for model in [
        from_formula(BetaModel, "share ~ a", data, exog_precision_formula="scale(c)"),
        smf.logit("yes ~ a + g", data, drop_cols=["g[T.q]"]),
        sm.Logit(data.yes.to_numpy(), data[["a", "b"]].to_numpy(np.float32)),
    ]:
        assert_same_table(
            pickle.loads(pickle.dumps(fit_scaled(model)))
            if "Beta" in str(model)
            else fit_scaled(model),
            quietly(polished, model),
            1e-5,
        )


def test_a_polynomial_that_statsmodels_takes_for_singular():
    frame = pd.DataFrame({"x": np.linspace(-9, -3, 80)})
    frame["y"] = np.sin(frame.x)
    fit = fit_scaled(smf.ols("y ~ " + " + ".join(f"I(x ** {n})" for n in range(1, 11)), frame))
    exact = unscale(
        smf.ols("y ~ " + " + ".join(f"I(scale(x) ** {n})" for n in range(1, 11)), frame).fit()
    )
    np.testing.assert_allclose(fit.params, exact.params, 1e-4)
    assert fit.df_model == 10


def test_a_cluster_robust_quadratic_in_year(data):
    data["year"] = 2016 + np.arange(120) % 5
    options = {"cov_type": "cluster", "cov_kwds": {"groups": data.group}}
    fit = fit_scaled(smf.ols("y ~ year + I(year ** 2)", data), **options)
    scaled = smf.ols("scale(y) ~ scale(year) + I(scale(year) ** 2)", data).fit(**options)
    assert_same_table(standardized(fit), scaled, 1e-6)
    test = linear_hypothesis(fit, "I(year ** 2) = 0")
    assert test.reduced.ssr == pytest.approx(smf.ols("y ~ year", data).fit().ssr)


@pytest.mark.parametrize("build", [smf.poisson, smf.negativebinomial])
def test_a_few_counts_that_dwarf_the_rest(data, build):
    data.loc[0, "b"] = 6
    data["count"] = np.random.default_rng(0).poisson(np.exp(4 + 1.5 * data.b) * data.w)
    fit = fit_scaled(build("count ~ b", data))
    assert fit.params["b"] == pytest.approx(1.5, abs=0.15)


def test_errors_where_statsmodels_hessian_overflows(data):
    data["zeros"] *= 300
    model = from_formula(sm.ZeroInflatedPoisson, "zeros ~ a", data)
    fit = fit_scaled(model)
    positive = smf.poisson("zeros ~ a", data[data.zeros > 0]).fit(disp=0)
    assert_close(pickle.loads(pickle.dumps(fit)).bse[1:], positive.bse, 1e-4)


def test_a_start_is_in_the_models_units(data):
    for model in (
        from_formula(OrderedModel, "grade ~ a * b", data),
        smf.mnlogit("grade ~ a", data),
    ):
        best, seen = fit_scaled(model), []
        again = fit_scaled(
            model, start_params=best.params, method="newton", maxiter=1, callback=seen.append
        )
        assert_same_table(again, best, 1e-4)
        assert_close(seen[0], np.ravel(best.params, order="F"), 1e-4)
    with pytest.raises(StatsScaleError, match="has 2 values"):
        fit_scaled(model, start_params=[0, 0])


@pytest.mark.parametrize(
    "build",
    [
        smf.logit,
        smf.probit,
        smf.poisson,
        smf.mnlogit,
        lambda text, d: smf.glm(text, d, family=F.Binomial()),
        lambda text, d: from_formula(OrderedModel, text, d, distr="logit"),
    ],
)
def test_quasi_separation_is_not_success(data, build):
    data.loc[data.g == "r", "yes"] = 0
    with pytest.warns(
        ConvergenceWarning, match=r"estimates of g\[T.r\] are not settled.*separation"
    ) as caught:
        fit = fit_scaled(build("yes ~ a + g", data))
    assert not fit.converged
    assert len(for_users(caught)) == 1


def test_an_iteration_limit_is_kept(data):
    with pytest.warns(ConvergenceWarning, match="did not reach a maximum"):
        assert not fit_scaled(smf.logit("yes ~ a * b", data), maxiter=1).converged


def test_refusals(data):
    data = data.assign(total=1e4 + data.a + data.b, one=3.0)
    for model, keywords, message in [
        (smf.ols("y ~ a + c + b + total", data), {}, "columns a, b, total are collinear"),
        (smf.logit("yes ~ a + one", data), {}, "column one is constant"),
        (smf.ols("y ~ a", data).fit(), {}, "unfitted"),
        (smf.logit("yes ~ a", data), {"method": "lbfgs", "bounds": [(0, 1)] * 2}, "bounds"),
        (sm.tsa.AutoReg(data.y, 1), {}, "not supported"),
    ]:
        with pytest.raises(StatsScaleError, match=message):
            fit_scaled(model, **keywords)
    with pytest.raises(ValueError, match="cov_type"):
        fit_scaled(smf.ols("y ~ a", data), cov_type="none")


@pytest.mark.parametrize("name", [n for n in CASES if n.split()[0] in NAMED])
def test_a_named_method_runs_under_the_same_verdict(name):
    model = quietly(CASES[name].build, *RAW, DATA)
    best, named = fit_scaled(model), fit_scaled(model, method="bfgs", gtol=1e-7)
    assert named.converged
    assert named.llf == pytest.approx(best.llf, abs=1e-4)
    with pytest.warns(ConvergenceWarning, match="method that you named stopped short") as caught:
        assert not fit_scaled(model, method="nm", maxiter=2).converged
    assert len(for_users(caught)) == 1


def test_threads_change_nothing(data):
    models = [smf.quantreg("y ~ a * b", data), smf.negativebinomial("count ~ a * b", data)] * 20
    options = [{"max_iter": 3}, {}] * 20
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        filters = list(warnings.filters)
        with ThreadPoolExecutor(4) as pool:
            fits = list(pool.map(lambda m, o: fit_scaled(m, **o), models, options))
        assert warnings.filters == filters
    assert [fit.converged for fit in fits] == [False, True] * 20
    assert len({tuple(fit.params) for fit in fits}) == 2


def test_an_attribute_that_might_hold_the_raw_design(data, monkeypatch):
    model = smf.phreg("time ~ a + b", data)
    model.note = "the user's own, which does no harm"
    assert_same_table(fit_scaled(model), model.fit(), 1e-6)
    monkeypatch.setattr(sm.PHReg, "surv", property(lambda self: self.renamed), raising=False)
    model.renamed = vars(model).pop("surv")
    with pytest.raises(StatsScaleError, match="reads renamed"):
        fit_scaled(model)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize(
    ("build", "power"),
    [
        (smf.rlm, 1),
        (smf.quantreg, 1),
        (smf.glm, 1),
        (lambda t, d: quietly(smf.glm, t, d, family=F.Gamma()), -1),
        (lambda t, d: quietly(smf.glm, t, d, family=F.InverseGaussian()), -2),
        (lambda t, d: smf.gee(t, "group", d, cov_struct=sm.cov_struct.Exchangeable()), 1),
        (lambda t, d: smf.mixedlm(t, d, groups="group"), 1),
    ],
)
def test_the_responses_units_change_nothing_else(data, build, power, unit):
    data = data[:119]  # an odd number, so that a median is unique
    fit, other = (fit_scaled(build("y ~ a + b", d)) for d in (data, data.assign(y=data.y * unit)))
    assert other.converged
    for name in ("params", "bse"):
        assert_close(getattr(other, name)[:3] / unit**power, getattr(fit, name)[:3], 1e-5)
