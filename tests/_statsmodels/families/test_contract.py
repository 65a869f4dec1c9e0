"""One contract for every family: converted results cannot be told from a converged refit."""

import copy
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula
from cases import CASES, DATA, RAW, SCALED
from helpers import assert_close, assert_same_table, quietly, undated
from statsmodels.tools.numdiff import approx_fprime
from walk import assert_all_same, assert_like_refit, assert_same, is_refusal, read

from statsscale import StatsScaleError, fit_scaled, standardized, unscale

# These are left over from the optimiser's start.
PATH = {"glm newton": {"model.scale", "model.mu", "model.weights"}}
WEIGHTED = (
    "wls clusters",
    "glm newton",
    "glm two columns",
    "gee binomial",
    "truncated poisson",
    "truncated negbin",
)


@pytest.mark.parametrize("name", CASES)
def test_unscaled(engine, name):
    case = CASES[name]
    scaled = case(SCALED)
    summary = undated(quietly(unscale(scaled).summary))
    method = vars(scaled._results).get("method") if hasattr(scaled, "_results") else None
    read(scaled)  # what this leaves behind must not carry over
    if method:
        scaled._results.method = method  # which 0.14's summary2() overwrites
    raw = unscale(scaled)
    assert undated(quietly(raw.summary)) == summary
    refit = case(RAW, start=raw)
    assert_same_table(raw, refit, case.rtol)
    assert_like_refit(raw, refit, case.rtol, PATH.get(name, ()))


@pytest.mark.parametrize("name", CASES)
def test_standardized(engine, name):
    case = CASES[name]
    raw = case(RAW, start=unscale(case(SCALED)))
    standard = standardized(raw)
    if name not in WEIGHTED:  # whose moments are not those that scale() learns
        assert_like_refit(standard, case(SCALED, start=standard), case.rtol, PATH.get(name, ()))
    assert_same_table(unscale(standard), raw, 1e-12)
    flat, flat_standard = (np.ravel(each.params, order="F") for each in (raw, standard))
    assert_close(standard.rescaling.apply(flat), flat_standard)
    assert_close(unscale(standard).rescaling.apply(flat_standard), flat)
    by_column = standardized(raw, method="columns")
    cov = by_column.rescaling.apply_cov(np.asarray(raw.cov_params()))
    assert_close(cov, np.asarray(by_column.cov_params()))


def differenced_score(model, params):
    return approx_fprime(params, model.score, centered=True)


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("gam", "glsar")])
def test_fit_scaled(engine, name, monkeypatch):
    case = CASES[name]
    results = quietly(fit_scaled, quietly(case.build, *RAW, DATA), **case.options)
    assert results.converged
    if name == "zero-inflated poisson":  # whose own Hessian leaves out the block between its parts
        monkeypatch.setattr(sm.ZeroInflatedPoisson, "hessian", differenced_score)
    refit = case(RAW, start=results)
    names_optimiser = {"summary2"} if hasattr(refit, "mle_retvals") else set()
    assert_like_refit(results, refit, max(case.rtol, 1e-5), PATH.get(name, set()) | names_optimiser)
    assert_same_table(standardized(results), standardized(refit), max(case.rtol, 1e-5))


@pytest.mark.parametrize("attribute", ["bse", "llf", "model.exog", "cov_re", "resid"])
def test_the_contract_sees_an_error_of_one_percent(attribute):
    for name in ("mixed slopes", "hurdle") if attribute != "cov_re" else ("mixed slopes",):
        raw = unscale(CASES[name](SCALED))
        refit = CASES[name](RAW, start=raw)
        holder = raw.model if attribute.startswith("model.") else raw._results
        wrong = 1.01 * getattr(holder, last := attribute.rpartition(".")[2])
        (vars(holder) if last in vars(holder) else holder._cache)[last] = wrong
        with pytest.raises(AssertionError):
            assert_like_refit(raw, refit, CASES[name].rtol)


@pytest.mark.parametrize("name", CASES)
def test_implied_terms(engine, name):
    """What has no units in a hierarchical model is the scaled fit's here, or is refused."""
    case = CASES[name]
    whole = case((*SCALED[:2], "y"))
    before, after = read(whole), read(case(RAW, start=unscale(whole)))
    scaled = case(("scale(a):scale(b) + g", SCALED[1], "y"))
    raw = unscale(scaled)
    found, expected = read(raw), read(scaled)
    refused = set()
    for key, value in expected.items():
        if isinstance(value, Exception):
            continue
        if key not in found or is_refusal(found[key]):
            refused.add(key)
            continue
        assert not isinstance(found[key], Exception), f"{key}: {found[key]!r}"
        try:
            assert_same(before[key], after[key], case.rtol, key)
        except (AssertionError, ValueError):
            continue  # it has units
        if key not in ("K", "k_fe", "edf", "wald_test_terms"):  # these have an entry for each term
            assert_same(found[key], value, case.rtol, key)
    assert refused <= {
        "exog",
        "bsejac",
        "bsejhj",
        "covjac",
        "covjhj",
        "hessv",
        "score_obsv",
        "im_ratio",
        "predict",
        "get_prediction",
    } | ({"fittedvalues"} if name.startswith("zero") else set())
    if not name.startswith(("phreg", "conditional")):  # whose linear predictors shift
        assert_close(raw.predict(), scaled.predict())
    assert "freely: a, b" in " ".join(str(quietly(raw.summary)).split())
    for holder in (raw, raw.model, raw.model.data):
        assert "exog" not in dir(holder)
    with pytest.raises(StatsScaleError, match="a, b as free"):
        raw.model.fit()
    if not any(
        isinstance(value, Exception) and not isinstance(value, AttributeError)
        for value in expected.values()
    ):
        assert dict(quietly(inspect.getmembers, raw))["params"] is not None


def _is_blank(value):
    return "None" in str(value) or (
        isinstance(value, pd.Series | pd.DataFrame) and value.isna().all(axis=None)
    )


def converted_forms(name):
    case = CASES[name]
    scaled = case(SCALED)
    yield from (unscale(scaled), standardized(scaled))
    if name not in ("gam", "glsar"):
        yield quietly(fit_scaled, quietly(case.build, *RAW, DATA), **case.options)


@pytest.mark.parametrize("name", [name for name in CASES if "conditional" not in name])
def test_saving(engine, name):
    """statsmodels cannot pickle the conditional models at all."""
    for results in (CASES[name](SCALED), *converted_forms(name)):
        predicted = getattr(p := results.predict(), "predicted_values", p)
        for twin in (pickle.loads(pickle.dumps(results)), copy.deepcopy(results)):
            assert_same_table(twin, results, 1e-14)
            assert_close(getattr(p := twin.predict(), "predicted_values", p), predicted, 1e-14)
        assert_same_table(standardized(twin), standardized(results), 1e-12)


@pytest.mark.parametrize("name", CASES)
def test_remove_data(name):
    """What a raw fit still offers after summary() and remove_data(), converted results do too."""
    if name.startswith(("gee", "gam")) and not hasattr(statsmodels.formula, "options"):
        pytest.skip("remove_data never ends in 0.14's GEE and GLMGam")
    case = CASES[name]
    scaled = case(SCALED)
    raw = unscale(scaled)
    refit = case(RAW, start=raw)
    for results in (raw, refit, scaled):
        quietly(results.summary), results.remove_data()
    expected = {
        n: v for n, v in read(refit).items() if not (isinstance(v, Exception) or _is_blank(v))
    }
    for key in ("diagn", "predict"):  # left by summary(); and with no rows, not a prediction
        expected.pop(key, None)
    forms = [raw] if "conditional" in name else [raw, pickle.loads(pickle.dumps(raw))]
    for results in (*forms, late := unscale(scaled)):
        found = read(results)
        refused = {name for name, value in found.items() if is_refusal(value) and results is late}
        assert_all_same(found, {n: expected[n] for n in expected.keys() - refused}, case.rtol)
