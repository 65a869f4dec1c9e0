"""Predictions on the response's scale, and averaged ones. The oracle is statsmodels' `predict`."""

import numpy as np
import pandas as pd
import pytest
import scipy.special
import statsmodels.api as sm
from cases import CASES, DATA, RAW, SCALED, F, from_formula, side
from helpers import assert_close, quietly, real
from statsmodels.discrete import truncated_model as truncated
from statsmodels.tools.numdiff import approx_fprime

import statsscale.api as smf
from statsscale import StatsScaleError, fit_scaled, plot_predictions, predictions, scale, unscale

NUMBERS = ["prediction", "ci_lower", "ci_upper"]
Z = scipy.special.ndtri(0.975)
TICKS = real("lme4 grouseticks")


def delta_method(fit, means, link):
    """Return the values of `means(params)`, with intervals that are symmetric in `link`."""
    params = np.ravel(fit.params, "F")
    linked = lambda at: link(np.ravel(means(at), "F"))  # noqa: E731
    gradient = approx_fprime(params, linked, centered=True).reshape(-1, len(params))
    errors = np.sqrt(np.einsum("ij,jk,ik->i", gradient, fit.cov_params(), gradient))
    return link.inverse(linked(params)[:, None] + np.outer(errors, [0, -Z, Z]))


class Above(F.links.Log):
    def __init__(self, lowest):
        self.lowest = lowest

    def __call__(self, mean):
        return np.log(mean - self.lowest)

    def inverse(self, linear):
        return np.exp(linear) + self.lowest


LINKS = {"mnlogit": F.links.Logit(), "ordered": F.links.Logit(), "hurdle": F.links.Log()}
LINKS |= {name: Above(1) for name in CASES if name.startswith("truncated")}
LINKS |= {name: F.links.Log() for name in CASES if name.startswith("zero-inflated")}
LINKS |= {"logit": F.links.Logit(), "beta": F.links.Logit(), "negativebinomial": F.links.Log()}


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("name", LINKS)
def test_each_family_against_its_own_predict(name, average):
    terms = "a * b + g", "a + c", "y"
    fit = quietly(fit_scaled, CASES[name].build(*terms, DATA))
    rows = DATA[DATA["count"] > 0] if name.startswith("truncated") else DATA
    if not average:
        rows = rows[:1].assign(b=rows.b.mean(), c=rows.c.mean(), g="p")

    def means(params):
        found = []
        for a in (9, 15):
            frame = pd.concat([rows.assign(a=a), DATA])  # which has all the levels
            x = side(terms[0], frame)[: len(rows)][fit.model.data.orig_exog.columns].to_numpy()
            second = {"exog_infl": side(terms[1], frame)[: len(rows)]} if "zero" in name else {}
            shaped = params.reshape(fit.params.shape, order="F")
            found.append(fit.model.predict(shaped, x, **second).mean(axis=0))
        return np.array(found)

    table = predictions(fit, "a", at={"a": [9, 15]}, average=average)
    assert_close(table[NUMBERS].to_numpy(), delta_method(fit, means, LINKS[name]), 1e-5)
    scaled = CASES[name].build("scale(a) * scale(b) + g", "scale(a) + scale(c)", "y", DATA)
    again = predictions(quietly(fit_scaled, scaled), "a", at={"a": [9, 15]}, average=average)
    assert_close(again[NUMBERS], table[NUMBERS], 1e-5)


@pytest.mark.parametrize(
    "build",
    [
        lambda t, d: from_formula(truncated.TruncatedLFPoisson, t, d, truncation=2, exposure=d.w),
        lambda t, d: from_formula(truncated.TruncatedLFNegativeBinomialP, t, d, truncation=1, p=1),
        lambda t, d: from_formula(truncated.HurdleCountModel, t, d, dist="negbin"),
    ],
)
def test_other_truncations_and_hurdles(build):
    fit = fit_scaled(quietly(build, "spread ~ a + b", DATA))
    x = fit.model.exog * [1, 0, 1] + [0, 13, 0]
    own = {"exposure": np.exp(fit.model.exposure)} if hasattr(fit.model, "exposure") else {}
    link = Above(getattr(fit.model, "truncation", -1) + 1)
    expected = delta_method(fit, lambda at: fit.model.predict(at, x, **own).mean(), link)
    table = predictions(fit, "a", at={"a": 13}, average=True)
    assert_close(table[NUMBERS].to_numpy(), expected, 1e-5)


@pytest.mark.parametrize(
    "terms", ["a * g + b", "bs(a, df=4) * b + g", "np.log(a + c) + g:a", "within(b, h) * a + g"]
)
def test_an_average_keeps_each_rows_own_values(engine, data, terms):
    data.loc[3, "b"] = data.loc[3, "c"] = np.nan
    options = {"exposure": data.w, "offset": data.a / 50, "freq_weights": 1 + data.yes}
    fit = smf.glm(f"count ~ {terms}", data, family=F.Poisson(), **options).fit()
    rows = data.dropna()
    table = predictions(fit, "a", by="g", at={"a": [10, 13]}, average=True)
    assert list(table) == ["g", "a", *NUMBERS]
    for point in table.itertuples():
        weights = ((1 + rows.yes) / (1 + rows.yes).mean()).to_numpy()
        x = fit._transform_predict_exog(rows.assign(a=point.a, g=point.g))[0]
        own = {"exposure": rows.w.to_numpy(), "offset": rows.a.to_numpy() / 50}
        mean = lambda at, x=x, w=weights, own=own: np.mean(w * fit.model.predict(at, x, **own))  # noqa: E731
        assert_close(list(point[-3:]), delta_method(fit, mean, F.links.Log())[0], 1e-6)


@pytest.mark.parametrize("name", ["wls clusters", "mixed slopes", "gee gaussian", "phreg"])
def test_an_average_of_a_linear_predictor_is_that_at_the_means(name):
    fit = CASES[name](("scale(a) * scale(b)", *SCALED[1:]))
    averaged, held = (predictions(fit, "a", average=each) for each in (True, False))
    assert_close(averaged[NUMBERS], held[NUMBERS], 1e-7, floor=1)


def test_a_panel_says_where_it_stands():
    belts = real("AER USSeatBelts")
    fit = smf.ols("fatalities ~ seatbelt + C(state) + C(year)", belts).fit()
    table = predictions(fit, "seatbelt", at={"seatbelt": 0.8}, average=True)
    assert table.prediction[0] == pytest.approx(0.018755, abs=5e-7)
    assert (table.attrs["held"], table.attrs["average"]) == ({}, True)
    assert predictions(fit, "seatbelt").attrs["held"] == {"state": "AK", "year": 1983}
    titles = [plot_predictions(fit, "seatbelt", average=a).get_title("left") for a in (False, True)]
    assert titles == ["Held at state = AK, year = 1983", "Averaged over the 556 fitted rows"]
    with pytest.raises(StatsScaleError, match="Leave out reference or average"):
        predictions(fit, "seatbelt", reference=0.5, average=True)


def ticks(inflation):
    return fit_scaled(
        from_formula(sm.ZeroInflatedPoisson, "TICKS ~ HEIGHT + C(YEAR)", TICKS, exog_infl=inflation)
    )


@pytest.mark.parametrize(
    "inflation",
    [
        side("HEIGHT", TICKS),
        side("scale(HEIGHT)", TICKS),
        sm.add_constant(TICKS[["HEIGHT"]]),
        sm.add_constant(scale(TICKS[["HEIGHT"]])),  # which keeps the name
        sm.add_constant(TICKS.HEIGHT.to_numpy() / -3 + 7),
    ],
)
def test_both_parts_follow_the_variable(inflation):
    table = predictions(ticks(inflation), "HEIGHT", at={"HEIGHT": [420, 520]})
    assert table.prediction.tolist() == pytest.approx([14.362, 1.385], abs=1e-3)
    assert table.attrs["held"] == {"YEAR": 95}


@pytest.mark.parametrize("average", [False, True])
def test_a_bare_matrix_equals_its_formula(average):
    noise = np.random.default_rng(0).normal(size=len(TICKS))
    built = side("C(YEAR) + noise", TICKS.assign(noise=noise))
    bare = built.set_axis(["const", "one", "two", "HEIGHT"], axis=1)  # a name that misleads
    ours, theirs = (
        predictions(ticks(each), "HEIGHT", by="YEAR", average=average) for each in (bare, built)
    )
    assert_close(ours[NUMBERS], theirs[NUMBERS], 1e-6)
    assert list(ours.attrs["held"]) == ([] if average else ["inflate_HEIGHT"])


@pytest.mark.parametrize("made", ["HEIGHT ** 2", "np.sqrt(HEIGHT - 400)", "I(HEIGHT > 450)"])
def test_a_bare_column_that_is_worked_out_from_the_variable(made):
    built = side(f"I({made})", TICKS)
    with pytest.raises(StatsScaleError, match=r"'inflate_x1'.*worked out.*patsy\.dmatrix"):
        predictions(ticks(built.to_numpy()), "HEIGHT")
    fit, point = ticks(built), pd.DataFrame({"HEIGHT": [420], "YEAR": [95]})
    expected = fit.predict(point, exog_infl=side(f"I({made})", pd.concat([point, TICKS]))[:1])
    assert_close(predictions(fit, "HEIGHT", at={"HEIGHT": 420}).prediction, expected)


def test_an_inflation_formula_on_another_frame():
    with pytest.raises(StatsScaleError, match="'HEIGHT' has other values in the inflation"):
        predictions(ticks(side("HEIGHT", scale(TICKS[["HEIGHT"]]))), "HEIGHT")


def test_a_variable_of_the_inflation_alone():
    fit = unscale(CASES["zero-inflated poisson"](SCALED))
    table = predictions(fit, "c", at={"c": [25, 35]})
    expected = fit.predict(table, exog_infl=side(RAW[1], table))
    assert_close(table.prediction, expected)
