"""Mixed models. The maxima and errors of the real ones are lme4's, by bobyqa."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, assert_same_table, quietly, real
from statsmodels.base._penalties import PSD
from statsmodels.regression.mixed_linear_model import MixedLMParams
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import statsscale.api as smf
from statsscale import StatsScaleError, fit_scaled


def test_mixed_keywords_keep_their_meaning(sleep):
    model = smf.mixedlm("Reaction ~ Days", sleep, groups="Subject", re_formula="Days")
    best = fit_scaled(model, reml=False)
    assert (best.method, best.llf) == ("ML", pytest.approx(-875.9697, abs=1e-3))
    assert_same_table(
        fit_scaled(model, reml=False, start_params=best.params_object, maxiter=1), best, 1e-4
    )
    free = MixedLMParams.from_components(np.ones(2), np.eye(2))
    diagonal = fit_scaled(model, free=free)
    assert diagonal.cov_re.iloc[0, 1] == 0
    assert diagonal.llf == pytest.approx(model.fit(free=free).llf, abs=1e-4)
    with pytest.raises(StatsScaleError, match="another model"):
        fit_scaled(model, free=MixedLMParams.from_components(np.array([1.0, 0]), np.eye(2)))


def test_a_penalty_on_the_covariance(sleep):
    model = smf.mixedlm("Reaction ~ Days", sleep, groups="Subject", re_formula="Days")
    penalty = PSD(0.5)
    plain = quietly(model.fit, cov_pen=penalty, method="nm", maxiter=2000, ftol=1e-12)
    assert_close(fit_scaled(model, cov_pen=penalty).cov_re, plain.cov_re, 1e-2)


def test_a_singular_fit_has_the_errors_of_generalized_least_squares():
    chicks = real("datasets ChickWeight")
    model = smf.mixedlm(
        "weight ~ Time * C(Diet)", chicks, groups="Chick", re_formula="Time + I(Time**2)"
    )
    with pytest.warns(ConvergenceWarning, match="is singular: among Chick Var") as caught:
        fit = pickle.loads(pickle.dumps(fit_scaled(model)))
    assert (len(caught), fit.converged) == (1, True)
    assert [fit.llf, *fit.bse[1:4]] == pytest.approx([-2115.2511, 2.6144, 2.6144, 2.6156], abs=1e-4)
    z, same = model.exog_re, np.equal.outer(model.groups, model.groups)
    v = z @ fit.cov_re.to_numpy() @ z.T * same + fit.scale * np.eye(len(z))
    expected = np.linalg.inv(model.exog.T @ np.linalg.solve(v, model.exog))
    assert_close(fit.cov_params().to_numpy()[:8, :8], expected, 1e-6)
    assert fit.bse[8:].isna().all()
    effects = fit.cov_re.to_numpy() @ (z.T * (model.groups == 1))
    effects = effects @ np.linalg.solve(v, model.endog - model.exog @ fit.fe_params)
    assert_close(fit.random_effects[1].to_numpy(), effects, 1e-4)


def test_a_variance_component_at_zero(data):
    data["c"] += 3 * np.sin(data.group) - data.groupby(["group", "h"]).c.transform("mean")
    model = smf.mixedlm("c ~ a", data, groups="group", re_formula="1", vc_formula={"h": "0 + h"})
    with pytest.warns(ConvergenceWarning, match="singular: h Var is at 0"):
        fit = fit_scaled(model)
    assert fit.converged
    assert fit.bse.isna().tolist() == [False, False, False, True]


def test_slopes_on_years_and_dollars():
    model = smf.mixedlm(
        "lifeExp ~ year + gdpPercap + pop",
        real("gapminder gapminder"),
        groups="country",
        re_formula="year + gdpPercap",
    )
    assert fit_scaled(model).llf == pytest.approx(-4337.946, abs=1e-3)


@pytest.mark.parametrize("seed", range(40))
def test_never_below_a_plain_fit(seed):
    rng, g = np.random.default_rng(seed), np.arange(48) % 8
    frame = pd.DataFrame({"x": rng.normal(size=48), "g": g})
    frame["y"] = frame.x + rng.normal(size=8)[g] + rng.normal(size=48)
    model = smf.mixedlm("y ~ x", frame, groups="g", re_formula="x")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This MixedLM fit is singular")
        fit = fit_scaled(model)
    assert fit.converged
    assert fit.llf > quietly(model.fit).llf - 1e-6


@pytest.mark.parametrize("unit", [1, 1e7])
def test_a_component_in_raw_units(unit):
    americas = real("gapminder gapminder").query("continent == 'Americas'")
    americas = americas.assign(pop=americas["pop"] / unit)
    model = smf.mixedlm(
        "lifeExp ~ pop", americas, groups="country", re_formula="1", vc_formula={"v": "0 + pop"}
    )
    fit = fit_scaled(model)
    assert fit.converged
    assert fit.llf - np.log(unit) == pytest.approx(-737.964, abs=1e-3)
    assert fit.bse["pop"] / unit == pytest.approx(7.108e-7, rel=1e-3)
