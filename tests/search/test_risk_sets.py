"""Cox and conditional models. The oracles are statsmodels, R, and sums over each risk set."""

import numpy as np
import pandas as pd
import pytest
import scipy.special
import statsmodels.api as sm
from helpers import assert_close, quietly, real
from statsmodels.discrete.conditional_models import ConditionalLogit, ConditionalPoisson
from statsmodels.tools.numdiff import approx_fprime
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import statsscale.api as smf
from statsscale import StatsScaleError, fit_scaled


def assert_at_maximum(fit, loglike, score, hessian, rtol=1e-7):
    params = np.asarray(fit.params)
    assert fit.converged
    assert fit.llf == pytest.approx(loglike(params), rel=1e-10)
    assert abs(fit.cov_params() @ score(params) / fit.bse).max() < 1e-5
    assert_close(np.asarray(fit.cov_params()), np.linalg.inv(-hessian(params)), rtol, floor=0.1)


def survival(seed, rows=150):
    rng = np.random.default_rng(seed)
    x = rng.normal([50, 0], [10, 0.1], (rows, 2))
    time = rng.exponential(np.exp(-(x - [50, 0]) @ [0.05, -4]))
    return rng, x, time, 1 * (rng.random(rows) < 0.7)


@pytest.mark.parametrize("ties", ["breslow", "efron"])
@pytest.mark.parametrize("grid", [1e-9, 0.5])
@pytest.mark.parametrize("options", ["", "strata", "entry", "strata entry offset"])
def test_cox_against_statsmodels(ties, grid, options):
    rng, x, time, status = survival(0)
    time, strata = np.ceil(time / grid) * grid, rng.choice(list("abcde"), len(time))
    status[strata == "c"] = 0  # a stratum with no events
    entry = np.floor(time * rng.random(len(time)) / grid) * grid  # on the grid, often at an event
    every = {"strata": strata, "entry": entry, "offset": rng.normal(size=len(time))}
    model = sm.PHReg(time, x, status, ties=ties, **{n: every[n] for n in options.split()})
    assert_at_maximum(fit_scaled(model), model.loglike, model.score, model.hessian)


def test_late_entry_with_a_steep_linear_predictor():
    """Hazards grow by e⁸⁰ over time, so rows that have left dwarf those still at risk."""
    rng = np.random.default_rng(0)
    entry = rng.uniform(0, 40, 400)
    x = np.column_stack([2 * entry + rng.normal(size=400), rng.normal(size=400)])
    left = 1 - 2 * rng.exponential(np.exp(2 * entry - x[:, 0]))  # the baseline is exp(-2 t)
    time, status = entry - np.log(left.clip(0.1)) / 2, left > 0.1
    is_at_risk = (entry <= time[:, None]) & (time >= time[:, None])

    def logs(params):
        return scipy.special.log_softmax(np.where(is_at_risk, x @ params, -np.inf), axis=1)

    def score(params):
        return status @ (x - np.exp(logs(params)) @ x)

    fit = fit_scaled(sm.PHReg(time, x, status, entry))
    assert np.ptp(x @ fit.params) > 30
    assert_at_maximum(
        fit,
        lambda b: status @ logs(b).diagonal(),
        score,
        lambda b: approx_fprime(b, score, centered=True),
        1e-5,
    )


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_clustered_errors_are_those_of_r(r, ties):
    eyes = real("survival diabetic").sample(frac=1, random_state=0)
    model = smf.phreg("np.ceil(time / 12) ~ trt + age", eyes, status="status", ties=ties)
    fit = fit_scaled(model, groups=eyes.id)
    assert_close(
        {"params": list(fit.params), "bse": list(fit.bse)}, r[f"cox_clusters_{ties}"], 1e-6
    )


def test_clustered_errors_with_late_entry_strata_and_an_offset(r):
    heart = real("survival heart")
    options = {"entry": heart.start + 0.25, "strata": "surgery", "offset": heart.year / 10}
    model = smf.phreg("stop ~ age + transplant", heart, "event", ties="efron", **options)
    fit = fit_scaled(model, groups=heart.id)
    assert_close({"params": list(fit.params), "bse": list(fit.bse)}, r["cox_late_entry"], 1e-6)


def test_a_row_that_is_never_at_risk_adds_nothing():
    _, x, time, status = survival(1)
    time[0], status[0], groups = time.min() / 2, 0, np.arange(len(time)) // 3
    fit = fit_scaled(sm.PHReg(time, x, status), groups=groups)
    assert_close(fit.bse, fit_scaled(sm.PHReg(time[1:], x[1:], status[1:]), groups=groups[1:]).bse)
    with pytest.raises(StatsScaleError, match="no group"):
        fit_scaled(sm.PHReg(time, x, status), groups=np.where(groups == 2, np.nan, groups))
    with pytest.raises(StatsScaleError, match="no events"):
        fit_scaled(sm.PHReg(time, x, 0 * status))


@pytest.mark.parametrize("kind", [ConditionalLogit, ConditionalPoisson])
@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize("largest", [3, 14])
def test_conditional_models_against_statsmodels(kind, has_offset, largest):
    """Sets are shuffled and of many sizes; some have one row, no case, or only cases."""
    rng = np.random.default_rng(largest)
    sets = rng.permutation(np.repeat(np.arange(40), rng.integers(1, largest + 1, 40)))
    x = rng.normal([3, 0], [2, 0.1], (len(sets), 2))
    eta = (x - [3, 0]) @ [0.3, -4] + rng.normal(size=40)[sets]
    y = rng.poisson(np.exp(eta)) if kind is ConditionalPoisson else 1 * (rng.logistic(eta) > 0)
    offset = {"offset": rng.normal(size=len(y))} if has_offset else {}
    model = quietly(kind, y, x, groups=sets.astype(str), **offset)
    assert_at_maximum(fit_scaled(model), model.loglike, model.score, model.hessian, 1e-5)


def test_several_cases_against_r(r):
    text = "case ~ 0 + spontaneous + induced"
    fit = fit_scaled(smf.conditional_logit(text, real("datasets infert"), groups="pooled_stratum"))
    assert_close(
        {"params": list(fit.params), "bse": list(fit.bse)}, r["clogit_several_cases"], 1e-6
    )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("family", ["cox", "order", "one", "several", "counts"])
def test_separation_names_its_column(family, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=120), "set": np.arange(120) // 6})
    frame["y"] = np.tile([1, 1, 0, 0, 0, 0] if family != "one" else [1, 0, 0, 0, 0, 0], 20)
    frame["rare"] = 1.0 * ((frame.y == 0) & (rng.random(120) < 0.1))
    frame["time"] = rng.exponential(size=120)
    if family == "order":
        model = smf.phreg("time ~ x + rare", frame.assign(rare=-frame.time))
    elif family == "cox":
        model = smf.phreg("time ~ x + rare", frame, status="y")
    else:
        build = smf.conditional_poisson if family == "counts" else smf.conditional_logit
        model = build("y ~ 0 + x + rare", frame, groups="set")
    names = "(x, )?rare" if family == "order" else "rare"
    with pytest.warns(ConvergenceWarning, match=f"estimates of {names} .*separation"):
        fit = fit_scaled(model)
    assert not fit.converged
    assert np.isnan(np.asarray(fit.bse)[1])
