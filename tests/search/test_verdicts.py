"""Each thing that `fit_scaled` can say of a fit, and that its advice works.

Separation, boundaries and a named method that stops short are in the tests of each family.
"""

import numpy as np
import pytest
import statsmodels.api as sm
from cases import F
from helpers import assert_close, warned
from statsmodels.othermod.betareg import BetaModel

import statsscale.api as smf
from statsscale import StatsScaleError, fit_scaled


def test_a_column_that_the_data_say_nothing_about(data):
    data["level"] = data.group
    model = smf.conditional_logit("yes ~ 0 + a + level", data, groups="group")
    fit = warned(model, "estimates of level are not settled: the data say nothing")
    expected = smf.conditional_logit("yes ~ 0 + a", data, groups="group").fit(method="newton")
    assert_close(fit.bse.dropna(), expected.bse, 1e-4)


def test_a_mean_that_runs_off_is_no_separation(data):
    data.loc[data.g == "r", "y"] = -1.0
    family = F.Gaussian(F.links.Log())
    model = smf.glm("y ~ a + g", data, family=family)
    warned(model, r"of g\[T.r\] are not settled: .* without bound, so fit a simpler model")
    assert fit_scaled(smf.glm("y ~ a", data, family=family)).converged


def test_a_dispersion_that_runs_off_is_no_separation(data):
    model = sm.GeneralizedPoisson(data.yes, sm.add_constant(data[["a"]]))
    warned(model, "alpha are not settled: the likelihood does not fall")


def test_a_search_that_reaches_the_edge_of_the_likelihood(data):
    exact = data.assign(share=1 / (1 + np.exp(3 - data.a / 4)))
    warned(BetaModel.from_formula("share ~ a", exact), "edge of the parameters")


@pytest.mark.parametrize(
    ("build", "message"),
    [(smf.poisson, "limit of 1 iterations"), (smf.rlm, "had not settled when they stopped")],
)
def test_too_few_iterations(data, build, message):
    warned(build("count ~ a", data), f"{message}; raise maxiter", maxiter=1)
    assert fit_scaled(build("count ~ a", data), maxiter=100).converged


@pytest.mark.parametrize(
    ("kind", "message"),
    [(sm.Poisson, "response has missing or infinite values"), (sm.OLS, "estimates are not finite")],
)
def test_a_missing_response(data, kind, message):
    y, x = data["count"].where(data.index > 0), sm.add_constant(data[["a"]])
    with pytest.raises(StatsScaleError, match=message):
        fit_scaled(kind(y, x))
    assert fit_scaled(kind(y, x, missing="drop")).nobs == len(data) - 1


def test_no_start_with_a_finite_likelihood(data):
    with pytest.raises(StatsScaleError, match="not finite at start_params"):
        fit_scaled(smf.poisson("count ~ a", data), start_params=[0, 1e3])
    offset = np.where(data["count"] == data["count"].max(), -np.inf, 0)
    with pytest.raises(StatsScaleError, match=r"not finite at any start.*any offset"):
        fit_scaled(smf.poisson("count ~ a", data, offset=offset))


def test_a_named_method_that_breaks_down(data):
    model = smf.poisson("count ~ a", data)
    with pytest.raises(StatsScaleError, match="method='newton' found no finite estimates"):
        fit_scaled(model, method="newton", start_params=[-30, 0], disp=0)
    assert_close(fit_scaled(model, start_params=[-30, 0]).params, model.fit(disp=0).params)
