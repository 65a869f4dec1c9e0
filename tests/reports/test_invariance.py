"""The table of `coefficients` owes nothing to the rows' order, the units, or the way of fitting."""

import pytest
from cases import F
from helpers import assert_close, quietly, real

import statsscale.api as smf
from statsscale import coefficients, fit_scaled

BELTS = real("AER USSeatBelts").dropna()
BELTS = BELTS.assign(
    deaths=(BELTS.fatalities * BELTS.miles).round(), high=1 * (BELTS.fatalities > 0.0195)
)
FEW = BELTS[BELTS.state.isin(BELTS.state.unique()[::3])]
CURVE = "seatbelt + {income} + I({income} ** 2)"
NEWTON, BFGS = {"method": "newton", "disp": 0}, {"method": "bfgs", "gtol": 1e-9}


def robust(cov_type):
    return lambda d: {"cov_type": cov_type}


def clustered(d):
    return {"cov_type": "cluster", "cov_kwds": {"groups": d.state.factorize()[0]}}


def plainly(d):
    return {}


def linear(api, terms, **options):
    return lambda d, x: api(f"I(1e3 * fatalities) ~ {CURVE}{terms}".format(income=x), d, **options)


def glm(d, x):
    text = f"deaths ~ {CURVE} + C(state)".format(income=x)
    return smf.glm(text, d, family=F.Poisson(), exposure=d.miles)


def of(api, response, **options):
    return lambda d, x: api(f"{response} ~ {CURVE}".format(income=x), d, **options)


PANEL = linear(smf.ols, " + C(state)")
MODELS = {  # the model, the keywords of both fits, and those that a plain fit needs to be exact
    "ols": (PANEL, plainly, {}),
    "ols HC3": (PANEL, robust("HC3"), {}),
    "ols clusters": (PANEL, clustered, {}),
    "ols trends": (linear(smf.ols, " + C(state) * year"), clustered, {}),
    "wls clusters": (
        lambda d, x: linear(smf.wls, " + C(state)", weights=d.age)(d, x),
        clustered,
        {},
    ),
    "gaussian clusters": (linear(smf.glm, " + C(state)"), clustered, {}),
    "rlm": (linear(smf.rlm, " + C(state)"), plainly, {"conv": "sresid", "tol": 1e-9}),
    "quantreg": (linear(smf.quantreg, ""), plainly, {"p_tol": 1e-12, "max_iter": 5000}),
    "gee": (linear(lambda text, d: smf.gee(text, "state", d), " + C(state)"), plainly, {}),
    "mixed": (linear(smf.mixedlm, "", groups="state"), plainly, BFGS),
    "poisson": (glm, plainly, {"tol": 1e-10}),
    "poisson clusters": (glm, clustered, {"tol": 1e-10}),
    "logit HC0": (of(smf.logit, "high"), robust("HC0"), NEWTON),
    "cox": (of(smf.phreg, "fatalities"), plainly, BFGS),
    "cox groups": (of(smf.phreg, "fatalities"), lambda d: {"groups": d.state}, BFGS),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_whole_table_stays_the_same(name):
    build, keywords, exact = MODELS[name]

    def table(frame, way, unit=1):
        model = build(
            frame.assign(income=frame.income / unit),
            "scale(income)" if way == "scaled" else "income",
        )
        if way == "fit_scaled":
            found = coefficients(fit_scaled(model, **keywords(frame)))
        else:
            found = coefficients(quietly(model.fit, **keywords(frame), **exact))
        rates = [
            unit ** (2 if "** 2" in row else 1) if "income" in row else 1 for row in found.index
        ]
        units = ["b", "se", "ci_lower", "ci_upper"]
        found[units] = found[units].div(rates, axis=0)
        return found

    expected, shuffled = table(FEW, "fit_scaled"), FEW.sample(frac=1, random_state=0)
    # In dollars, only least squares has a plain fit that statsmodels gets right.
    dollars = 1 if name.startswith("ols") and "trends" not in name else 1e4
    for found in [
        table(shuffled, "fit_scaled"),
        table(FEW, "fit_scaled", 1e-3),
        table(FEW, "plain", dollars),
        table(shuffled, "plain", 1e4),
        table(shuffled, "scaled"),
    ]:
        for column in expected:
            rtol = 5e-3 if name == "quantreg" else 2e-4
            assert_close(found[column].to_numpy(), expected[column].to_numpy(), rtol, column)


@pytest.mark.parametrize("seed", range(3))
def test_a_state_with_a_dummy_of_its_own(seed):
    rows = BELTS.sample(frac=1, random_state=seed)
    fit = PANEL(rows, "income").fit(**clustered(rows))
    assert coefficients(fit).beta_se["C(state)[T.TX]"] == pytest.approx(0.1854, abs=5e-5)
