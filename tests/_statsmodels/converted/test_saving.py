import copy
import copyreg
import io
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as plain
from helpers import assert_close, assert_same_table

import statsscale.api as smf
from statsscale import StatsScaleError, _storage, scale, standardized, unscale  # noqa: F401

TEXT = "scale(y) ~ scale(np.log(a)) * C(g, Sum) + bs(c, df=4) + center(b)"
FORMS = {
    "plain": lambda data: plain.ols(TEXT, data).fit(),
    "api": lambda data: smf.ols(TEXT + " + scale(a:w)", data).fit(),
    "only the response": lambda data: plain.ols("scale(y) ~ 1", data).fit(),
    "unscaled": lambda data: unscale(plain.ols(TEXT, data).fit()),
    "standardized": lambda data: standardized(plain.ols("y ~ a * g", data).fit()),
    "by column": lambda data: standardized(plain.ols("y ~ a * g", data).fit(), method="columns"),
    "prescaled": lambda data: unscale(plain.glm("y ~ a * g", data).fit(), center={"a": 3}),
    "round trip": lambda data: unscale(standardized(plain.ols("y ~ a * g", data).fit())),
}


def through_joblib(results):
    buffer = io.BytesIO()
    joblib.dump(results, buffer)
    buffer.seek(0)
    return joblib.load(buffer)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda r: pickle.loads(pickle.dumps(r)), through_joblib]
)
@pytest.mark.parametrize("form", FORMS)
def test_copies_predict_the_same(engine, data, form, duplicate):
    new = data[10:15].copy()
    data.loc[3, "a"] = np.nan
    results = FORMS[form](data)
    expected = results.predict(new)
    data["a"] *= 2
    data["y"] += 5

    twin = duplicate(duplicate(results))
    assert_close(twin.predict(new), expected, 0)
    assert_same_table(twin, results, 1e-15)
    if hasattr(results, "rescaling"):
        assert_close(twin.rescaling.matrix, results.rescaling.matrix)
        assert duplicate(results.model).exog_names == results.model.exog_names
    else:
        assert_same_table(unscale(twin), unscale(results), 1e-15)
    twin.fittedvalues, twin.model.exog  # noqa: B018
    twin.remove_data()
    assert twin.model.exog is twin.model.endog is None
    stripped = duplicate(twin)
    assert stripped.model.exog is None
    assert_close(stripped.predict(new), expected, 0)
    assert_close(stripped.bse, results.bse)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda r: pickle.loads(pickle.dumps(r))])
def test_edits_are_kept(data, duplicate):
    raw = unscale(smf.ols("y ~ scale(a)", data).fit())
    raw.model.exog_names[1], raw.model.data.ynames = "Age", "Yield"
    raw.title, raw._results.itself, raw.model.note = "First", raw._results, [1]
    raw._results.normalized_cov_params = 4 * raw._results.normalized_cov_params
    raw._results.params[0] = 7
    twin = duplicate(raw)
    assert (twin.title, twin.model.note, twin.itself) == ("First", [1], twin._results)
    assert (twin.model.endog_names, twin.params.to_dict()) == ("Yield", raw.params.to_dict())
    assert_close(twin.cov_params(), raw.cov_params())


@pytest.mark.parametrize(
    ("spoil", "what"),
    [
        (lambda recipe: recipe["standard"].update(mian=recipe["standard"].pop("main")), "names"),
        (
            lambda recipe: recipe["standard"]["main"].update({"Q('a')": ([1.0], [2.0])}),
            "coefficients",
        ),
    ],
)
def test_a_replay_that_disagrees_fails_loudly(data, spoil, what):
    restore, (version, kind, state), _ = standardized(
        plain.ols("y ~ a", data).fit()
    )._results.__reduce_ex__(4)
    spoil(state["recipe"])
    with pytest.raises(StatsScaleError, match=f"their {what} differ"):
        restore(version, kind, state)


def test_no_refusal_applies_on_loading(data):
    data["year"] = 2016 + np.arange(120) % 5
    fit = plain.ols("y ~ year + I(year ** 2)", data).fit(
        cov_type="cluster", cov_kwds={"groups": data.group}
    )
    with pytest.raises(StatsScaleError, match="too few digits"):
        standardized(fit)
    recipe = {
        "given": {},
        "standard": {"main": {"Q('year')": ([2018.0], [1.0])}},
        "by_column": False,
    }
    fit._results.title = "kept by format 1"
    state = {"source": fit._results, "recipe": recipe, "previous": None, "kept": {}}
    loaded = pickle.loads(pickle.dumps(_storage.restore(1, "converted", state)))
    assert (loaded.params[2], loaded.title) == (fit.params.iloc[2], "kept by format 1")


def test_a_design_is_saved_for_its_transform_not_for_a_frame(data, monkeypatch):
    monkeypatch.setattr("statsscale._transforms.stateful.link_sibling_factors", lambda: None)
    fit = plain.ols("y ~ scale(a)", data).fit()
    assert_close(pickle.loads(pickle.dumps(fit)).predict(data[:3]), fit.predict(data[:3]), 0)


@pytest.mark.parametrize("function", [patsy.build._factors_memorize, patsy.EvalFactor._eval])
def test_a_frame_that_is_gone_fails_loudly(data, monkeypatch, function):
    monkeypatch.setattr(function, "__code__", function.__code__.replace(co_name="renamed"))
    with pytest.raises(StatsScaleError, match="Cannot tell which term patsy"):
        smf.ols("y ~ scale(a)", data)


def test_converted_models_fit_and_convert_again(engine, data):
    again = unscale(smf.ols("scale(y) ~ scale(a) * g", data).fit()).model.fit()
    assert_same_table(standardized(again), smf.ols("scale(y) ~ scale(a) * g", data).fit())


def test_unscale_after_remove_data(engine, data):
    fit = plain.ols("scale(y) ~ scale(a) * g", data).fit()
    raw = unscale(fit)
    fit.summary(), fit.remove_data()
    later = unscale(pickle.loads(pickle.dumps(fit)))
    assert_same_table(later, raw)
    assert_close(later.predict(data), raw.predict(data))
    assert_close(raw.model.exog, plain.ols("y ~ a * g", data).exog)


def test_a_new_process_that_has_imported_nothing(engine, tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 4.1, 5.9, 8.2, 9.8]})
    fit = plain.ols("y ~ scale(x)", frame).fit()
    unscale(fit).save(tmp_path / "raw")
    fit.save(tmp_path / "scaled", remove_data=True)
    code = """if True:
        import pickle, sys
        for path in sys.argv[1:]:
            with open(path, "rb") as file:
                results = pickle.load(file)
            print(round(results.predict({"x": [10]}).item(), 6))"""
    command = [sys.executable, "-c", code, tmp_path / "scaled", tmp_path / "raw"]
    assert subprocess.check_output(command, text=True).split() == ["19.79", "19.79"]


def test_an_edited_frame_changes_nothing_or_is_named(engine, data):
    fits = [
        smf.ols(text, data).fit() for text in ("scale(y) ~ scale(a) * g", "y ~ scale(a):scale(b)")
    ]
    refit = plain.ols("y ~ a * g", data).fit()
    data.loc[:, ["a", "y"]] = data[["a", "y"]] ** 2
    assert_close(
        unscale(fits[0]).get_influence().summary_frame(), refit.get_influence().summary_frame()
    )
    assert_same_table(standardized(refit), fits[0])
    implied = unscale(fits[1])
    assert_close(implied.fittedvalues, fits[1].fittedvalues)
    with pytest.raises(StatsScaleError, match="a, b: the frame has been edited"):
        implied.summary()


def test_other_models_pickle_exactly_as_before(engine, data, monkeypatch):
    fits = [plain.ols("y ~ center(a) + g", data).fit(), sm.OLS(data.y.values, data.a.values).fit()]
    ours = pickle.dumps(fits)
    for kind, reducer in list(copyreg.dispatch_table.items()):
        if reducer.__module__.startswith("statsscale"):
            monkeypatch.delitem(copyreg.dispatch_table, kind)
    assert pickle.dumps(fits) == ours


def factor(code, **changes):
    blank = {
        "extended": True,
        "width": 1,
        "levels": None,
        "floats": [],
        "imports": {},
        "values": {},
    }
    return {"code": code, **blank, "transforms": [], **changes}


# Format 1 as it was written. It must open in every later release: add to it, never edit it.
DESIGN_1 = {
    "columns": ["Intercept", "g[T.q]", "scale(np.log(x):z)", "center(z)"],
    "factors": [
        factor("g", width=None, levels=("p", "q")),
        factor(
            "scale(np.log(x):z)",
            imports={"np": "numpy", "scale": "statsscale:scale"},
            transforms=[{"center": [2.0], "scale": [4.0]}],
        ),
        factor(
            "center(z)",
            extended=False,
            transforms=[{"attributes": {"_sum": np.array([6.0]), "_count": 3}}],
        ),
    ],
    "terms": [
        ([], [{"factors": [], "contrasts": {}, "width": 1}]),
        (
            ["g"],
            [
                {
                    "factors": ["g"],
                    "contrasts": {"g": (np.array([[0.0], [1]]), ["[T.q]"])},
                    "width": 1,
                }
            ],
        ),
        (
            ["scale(np.log(x):z)"],
            [{"factors": ["scale(np.log(x):z)"], "contrasts": {}, "width": 1}],
        ),
        (["center(z)"], [{"factors": ["center(z)"], "contrasts": {}, "width": 1}]),
    ],
}
RECIPE_1 = {
    "given": {"a": ([1.0], [2.0])},
    "standard": {"main": {"Q('a')": ([5.0], [4.0])}},
    "by_column": False,
}


def test_format_1_opens(data):
    restore = pickle.loads(b"cstatsscale._storage\nrestore\n.")
    design = restore(1, "design", DESIGN_1)
    row = patsy.dmatrix(design, {"g": ["q"], "x": [np.e], "z": [10]})
    assert_close(np.asarray(row), [[1, 1, 2, 8]])
    assert (
        restore(1, "data", {"class": "PandasData", "attributes": {"k_constant": 1}}).k_constant == 1
    )

    fit = plain.ols("y ~ a", data).fit()
    state = {
        "source": fit._results,
        "recipe": RECIPE_1,
        "previous": None,
        "kept": {"_use_t": False},
    }
    results = restore(1, "converted", state)
    intercept, slope = fit.params
    assert_close(results.params, np.array([intercept + 2 * slope, 2 * slope]))
    assert not results.use_t
    with pytest.raises(StatsScaleError, match="Upgrade"):
        restore(_storage.FORMAT_VERSION + 1, "design", {})


@pytest.mark.parametrize(
    "name",
    [
        "statsscale\nformula",
        "statsscale._gls.ar1\nAR1GLS",
        "statsscale._gls.ar1\nAR1Covariance",
        "statsscale._gls.ar1\nAR1Results",
        "statsscale._gls.replicates\nReplicatesGLS",
        "statsscale._gls.replicates\nReplicatesResults",
    ],
)
def test_names_that_saved_files_hold(name):
    assert pickle.loads(f"c{name}\n.".encode()).__name__ == name.split()[1]
