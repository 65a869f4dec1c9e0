"""Mixed models. The maxima and errors of the real ones are lme4's, by bobyqa."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.formula.api as native
from helpers import assert_close, assert_same_table, for_users, quietly, real
from statsmodels.base._penalties import PSD
from statsmodels.regression.mixed_linear_model import MixedLMParams
from statsmodels.tools.numdiff import approx_fprime
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import statsscale.api as smf
from statsscale import StatsScaleError, fit_scaled, poly, scale, unscale
from statsscale._statsmodels.versions import eval_env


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
    assert (len(for_users(caught)), fit.converged) == (1, True)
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


def nested(seed=0, schools=12):
    """Schools have from 1 to 9 classes, of 1 to 5 pupils each. The rows are shuffled."""
    rng = np.random.default_rng(seed)
    school = np.repeat(np.arange(schools), rng.integers(1, 10, schools))
    room = rng.permutation(np.repeat(np.arange(len(school)), rng.integers(1, 6, len(school))))
    frame = pd.DataFrame({"school": school[room], "room": room, "x": rng.normal(3, 1, len(room))})
    frame["name"], frame["half"] = "r" + frame.room.astype(str), rng.choice(["a", "b"], len(room))
    effects = rng.normal(size=(3, len(school)))
    frame["y"] = (
        2 * effects[0, frame.school] + effects[1, frame.school] * frame.x + effects[2, room]
    )
    frame["y"] += rng.normal(size=len(room)) + effects[0, room] * (frame.half == "a")
    return frame.astype({"name": object, "half": object})


COMPONENTS = [
    {"re_formula": "1", "vc_formula": {"room": "0 + C(room)"}},
    {"re_formula": "1", "vc_formula": {"x": "0 + x", "room": "name - 1"}},
    {"re_formula": "x", "vc_formula": {"room": "0 + C(room)"}, "use_sparse": True},
    {"vc_formula": {"room": "0 + x:C(room)", "one": "1"}},
    {"re_formula": "1", "vc_formula": {"room": "C(room)"}},
]


@pytest.mark.parametrize("options", COMPONENTS)
@pytest.mark.parametrize("reml", [True, False])
def test_components_against_statsmodels(engine, options, reml):
    frame = nested()
    model, plain = (
        api.mixedlm("y ~ x", frame, groups="school", **options) for api in (smf, native)
    )
    assert model.exog_vc.colnames == plain.exog_vc.colnames
    assert model.data.param_names == plain.data.param_names
    fit = fit_scaled(model, reml=reml)
    if options.get("use_sparse"):  # on which statsmodels' own results fail
        plain = native.mixedlm("y ~ x", frame, groups="school", **options | {"use_sparse": False})
    refit = quietly(plain.fit, fit.params_object, reml=reml, method="bfgs", gtol=1e-7)
    assert_same_table(fit, refit, 1e-4)
    for name in ("llf", "random_effects", "fittedvalues", "resid"):
        assert_close(getattr(fit, name), getattr(refit, name), 1e-4, name, floor=1)


def test_crossed_components_against_the_dense_likelihood():
    frame = nested(1, 30).assign(one=1, other=lambda d: d.index % 17)
    components = {"a": "0 + C(school)", "b": "0 + C(other):half"}
    frame["y"] += np.random.default_rng(0).normal(size=34)[2 * frame.other + (frame.half == "a")]
    fit = fit_scaled(smf.mixedlm("y ~ x", frame, groups="one", vc_formula=components), reml=False)
    cells = frame.school.to_numpy(), (2 * frame.other + (frame.half == "a")).to_numpy()

    def llf(params):
        v = sum(each * np.equal.outer(c, c) for each, c in zip(params[2:4], cells, strict=True))
        cov = params[4] * (v + np.eye(len(frame)))
        return scipy.stats.multivariate_normal(params[0] + params[1] * frame.x, cov).logpdf(frame.y)

    params = np.append(fit.params, fit.scale)
    assert fit.llf == pytest.approx(llf(params))
    assert abs(approx_fprime(params, llf, centered=True)).max() < 1e-3


@pytest.mark.parametrize("text", ["0 + poly(Days, 1)", "0 + scale(Days)"])
def test_a_components_constants_are_those_of_all_rows(engine, sleep, text):
    rows = sleep[sleep.Days < 4 + sleep.Subject % 7]
    options = {"groups": "Subject", "re_formula": "1", "vc_formula": {"v": text}}
    fit = fit_scaled(smf.mixedlm("Reaction ~ Days", rows, **options))
    assert [fit.params["Days"], fit.llf] == pytest.approx([9.356, -550.928], abs=1e-3)
    scaled = unscale(quietly(smf.mixedlm("Reaction ~ scale(Days)", rows, **options).fit))
    assert_close(scaled.vcomp, fit.vcomp, 1e-2)
    with pytest.raises(Exception, match=r"anew in each group.*statsscale\.api"):
        names = eval_env({"poly": poly, "scale": scale})
        native.mixedlm("Reaction ~ Days", rows, eval_env=names, **options)


def test_missing_values_in_a_component(engine):
    frame, options = (
        nested(),
        {"groups": "school", "vc_formula": {"room": "0 + name", "x": "0 + x"}},
    )
    holes = frame.assign(name=frame.name.where(frame.index > 3)).set_axis(frame.index // 2)
    with pytest.raises(StatsScaleError, match="missing='drop'"):
        smf.mixedlm("y ~ half", holes, **options)
    fit = fit_scaled(smf.mixedlm("y ~ half", holes, missing="drop", **options))
    assert_same_table(fit, fit_scaled(smf.mixedlm("y ~ half", frame[4:], **options)))
    assert fit.resid.index.equals(holes.index[4:])


@pytest.mark.parametrize("seed", [415, 1454, 1466])
def test_the_higher_of_two_maxima(seed):
    """Three single rows ask for a large variance, and two large groups ask for none."""
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(5), [1, 1, 1, 12, 12])
    y = ((rng.normal(size=5) * [2, 2, 2, 0.1, 0.1])[group] + rng.normal(size=27)).round(1)
    model = native.mixedlm("y ~ 1", pd.DataFrame({"y": y}), groups=group)

    def dense_reml(ratio):
        inverse = np.linalg.inv(np.eye(27) + ratio * (group[:, None] == group))
        gaps = y - (inverse @ y).sum() / inverse.sum()
        spread = 26 * (np.log(2 * np.pi * gaps @ inverse @ gaps / 26) + 1)
        return (np.linalg.slogdet(inverse)[1] - np.log(inverse.sum()) - spread) / 2

    heights = np.array([dense_reml(ratio) for ratio in np.linspace(0, 3, 61)])
    assert (np.diff(heights) > 0).any()  # there is a second peak
    assert quietly(fit_scaled, model).llf == pytest.approx(heights.max(), abs=1e-6)
