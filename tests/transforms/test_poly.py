"""`poly`, against R and against a refit on raw powers."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from helpers import assert_close, assert_same_table, real

import statsscale
import statsscale.api as smf
from statsscale import (
    StatsScaleError,
    coefficients,
    fit_scaled,
    formula,
    slopes,
    standardized,
    unscale,
)


def test_cars_as_in_r(engine):
    fit = smf.ols("dist ~ poly(speed, 2)", real("datasets cars")).fit()
    assert fit.params.tolist() == pytest.approx([42.98, 145.552255, 22.995764])
    raw = unscale(fit)
    assert raw.params.tolist() == pytest.approx([2.47014, 0.91329, 0.09996], abs=1e-5)
    assert raw.model.formula == "dist ~ poly(speed, 2, raw=True)"


def test_alone(data):
    x = (data.a + 2000).where(data.index != 3)
    columns = statsscale.poly(x, 5)
    assert columns.isna().all(axis=1).tolist() == x.isna().tolist()
    directions, triangle = np.linalg.qr(np.vander(x.dropna() - 2012, 6, increasing=True))
    assert_close(
        columns.dropna().to_numpy(), (directions * np.sign(np.diag(triangle)))[:, 1:], floor=1
    )
    assert statsscale.poly([10**10], 2, raw=True).tolist() == [[1e10, 1e20]]


@pytest.mark.parametrize(
    "terms",
    [
        "poly(a, 3{})",
        "poly(a, 1{}) + b",
        "poly(a, degree=2{}) * g",
        "poly(a, 2{}) * poly(b, 2{})",
        "poly(np.log(a), 2{}) * scale(b)",
        "scale(poly(a, 2{}))",
        "poly(scale(a), 2{})",
        "0 + g + poly(a, 2{})",
    ],
)
def test_equals_a_refit_on_powers(engine, data, terms):
    data.loc[3, "a"] = np.nan
    fit = smf.ols("y ~ " + terms.replace("{}", ""), data).fit(cov_type="HC1")
    powers = smf.ols("y ~ " + terms.replace("{}", ", raw=True").replace("degree=", ""), data).fit(
        cov_type="HC1"
    )
    raw = pickle.loads(pickle.dumps(unscale(fit)))
    assert_same_table(raw, unscale(powers) if "scale" in terms else powers, 1e-6)
    assert_same_table(standardized(fit), standardized(powers), 1e-6)
    assert_close(coefficients(fit), coefficients(powers), 1e-5)
    assert_close(slopes(fit, "a"), slopes(powers, "a"), 1e-6)
    assert_close(raw.predict(data[4:9]), fit.fittedvalues[3:8])
    assert_close(smf.ols(raw.model.formula, data).exog, raw.model.exog)


@pytest.mark.parametrize(
    ("terms", "implied"),
    [("0 + poly(a, 2)", "Intercept"), ("poly(a, 2):b", "b"), ("poly(a):poly(b, 2)", "b")],
)
def test_implied_terms(engine, data, terms, implied):
    fit = smf.ols(f"y ~ {terms}", data).fit()
    raw = unscale(fit)
    assert any(implied in name and ":" not in name for name in raw.params.index)
    assert_close(smf.ols(raw.model.formula, data).exog @ raw.params, fit.fittedvalues.to_numpy())


def test_random_slopes(engine):
    boys = real("nlme Oxboys")
    fit, refit = (
        fit_scaled(smf.mixedlm(f"height ~ {terms}", boys, groups="Subject", re_formula=terms))
        for terms in ("poly(age, 2)", "poly(age, 2, raw=True)")
    )
    assert_same_table(unscale(fit), refit, 1e-5)
    assert unscale(fit).llf == pytest.approx(refit.llf)


def test_chunks(data):
    text = formula("poly(a, 3)")
    info = patsy.incr_dbuilder(text, lambda: (data[:50], data[50:]))
    assert_close(
        np.asarray(patsy.build_design_matrices([info], data)[0]),
        np.asarray(patsy.dmatrix(text, data)),
    )


def test_the_users_own_poly_is_left_alone(data):
    def poly(x, degree, raw=True):
        return pd.concat([np.sin(x), np.cos(x)], axis=1)

    fit = smf.ols("y ~ poly(a, 2, raw=True) + scale(b)", data).fit()
    assert_close(fit.model.exog[:, 1], np.sin(data.a.to_numpy()))
    assert_close(standardized(fit, response=False).params[1:3], fit.params[1:3])


def test_a_degree_that_the_values_cannot_carry(engine, data):
    with pytest.raises(StatsScaleError, match="degree 3 needs more than 3 distinct values"):
        smf.ols("y ~ poly(grade, 3)", data)
