import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as plain
from helpers import assert_close
from sklearn.preprocessing import scale as sklearn_scale

import statsscale as ss
import statsscale.api as smf
from statsscale import StatsScaleError, scale, unscale

X = np.array([1, 2, np.nan, 5, 6])


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("default", {}),
        ("center_false", {"center": False}),
        ("scale_false", {"scale": False}),
        ("scale_false", {"rescale": False}),
        ("center_2", {"center": 2}),
    ],
)
def test_matches_r(r, case, options):
    assert_close(scale(X, **options), np.array(r["scale"][case], dtype=float), 1e-14)


@pytest.mark.parametrize(
    ("options", "center", "spread"),
    [
        ({}, 3.5, 2.380476142847617),
        ({"ddof": 0}, 3.5, np.sqrt(17 / 4)),
        ({"scale": "2sd"}, 3.5, 2 * 2.380476142847617),
        ({"center": 0, "scale": "sd"}, 0, 2.380476142847617),
        ({"center": "median", "scale": "mad"}, 3.5, 2 * 1.4826),
        ({"center": 1, "scale": 10}, 1, 10),
    ],
)
def test_options(options, center, spread):
    assert_close(scale(X, **options), (X - center) / spread, 1e-14)


def test_weights():
    x, w = np.array([1.0, 2, 5, 9]), np.array([1.0, 3, 2, 0.5])
    expected = (x - np.average(x, weights=w)) / np.sqrt(np.cov(x, aweights=w))
    assert_close(scale(x, weights=w), expected, 1e-13)


def test_keeps_labels_and_input():
    frame = pd.DataFrame({"p": [1.0, 2, 4], "q": [3, 9, 5]}, index=list("xxz"))
    before = frame.copy()
    assert_close(scale(frame), (frame - frame.mean()) / frame.std())
    assert_close(scale(frame.convert_dtypes()), scale(frame))
    assert scale(frame.q).name == "q"
    assert_close(scale(frame, center={"q": 3, "p": 1}, scale=False), frame - [1.0, 3])
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "float32", "Int64", "Float32", "int64[pyarrow]", "object"]
)
def test_any_number_type(dtype):
    values = [100, 120, 3, 127, 90]
    scaled = scale(pd.Series(values, dtype=dtype))
    assert scaled.dtype == np.float64
    assert_close(scaled.to_numpy(), scale(np.array(values, float)), 1e-15)


@pytest.mark.parametrize("dtype", ["boolean", "bool[pyarrow]"])
def test_missing_booleans_stay_missing(dtype):
    scaled = scale(pd.Series([True, None, False, True], dtype=dtype))
    assert_close(scaled.to_numpy(), scale(np.array([1, np.nan, 0, 1])))


def test_accurate_where_the_mean_dwarfs_the_sd():
    x = 1e9 + 1e-3 * np.random.default_rng(0).normal(size=2000)
    exact = [Fraction(value) for value in x]
    mean = sum(exact) / len(x)
    sd = float(sum((value - mean) ** 2 for value in exact) / (len(x) - 1)) ** 0.5
    assert_close(scale(x), (x - float(mean)) / sd, 1e-13)


@pytest.mark.parametrize("size", [1e300, 1e-300])
def test_extreme_magnitudes(size):
    assert_close(scale(X * size), scale(X), 1e-14)


def test_allocates_only_its_result():
    x = np.random.default_rng(0).normal(size=1_000_000)
    tracemalloc.start()
    scale(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * x.nbytes


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([5, 5, 5], "constant"),
        ([0.1] * 3, "constant"),
        ([np.nan] * 3, "missing"),
        ([1, np.nan, np.nan], "too few"),
        ([1, np.inf, 2], "infinite"),
        (["1", "2", "b"], "text"),
        (pd.Categorical([1, 2, 3]), "categorical"),
        (pd.date_range("2020", periods=3), "dates"),
    ],
)
def test_names_the_variable_and_the_cause(engine, values, cause):
    frame = pd.DataFrame({"x": values, "y": [1.0, 2, 4]})
    with pytest.raises(StatsScaleError, match=f"'x'.*{cause}"):
        scale(frame.x)
    with pytest.raises(StatsScaleError, match=rf"scale\(x\).*{cause}"):
        smf.ols("y ~ scale(x)", frame)


@pytest.mark.parametrize(
    "options",
    [
        {"center": "mode"},
        {"scale": 0},
        {"scale": -1},
        {"scale": [1, 2]},
        {"center": np.nan},
        {"ddof": -1},
        {"centre": False},
        {"weights": [1, 2]},
    ],
)
def test_refuses_bad_options(options):
    with pytest.raises(StatsScaleError, match=next(iter(options))):
        scale(X, **options)


def test_refuses_weights_in_a_formula(engine, data):
    with pytest.raises(StatsScaleError, match="weights cannot be used in a formula"):
        smf.ols("y ~ scale(a, weights=w)", data)


def test_plain_statsmodels_predicts_with_the_training_constants(engine, cars):
    fit = plain.ols("mpg ~ scale(wt)", cars).fit()
    assert_close(fit.params.to_numpy(), [20.090625, -5.229338], 1e-6)
    assert fit.predict(pd.DataFrame({"wt": [3]})).item() == pytest.approx(21.25171, abs=1e-5)


def test_skips_missing_values_in_a_formula(engine):
    fit = plain.ols("y ~ scale(x)", pd.DataFrame({"x": X, "y": [1, 3, 2, 5, 4]})).fit()
    assert fit.nobs == 4
    assert_close(unscale(fit).rescaling.constants.loc["x"].to_numpy(), [3.5, 2.380476], 1e-6)


def test_merges_chunks(data):
    data.loc[:45, "a"] = np.nan
    chunks = [data.iloc[i : i + 40] for i in range(0, len(data), 40)]
    info = patsy.incr_dbuilder("scale(a) + scale(c, center=False)", lambda: iter(chunks))
    whole = patsy.dmatrix("scale(a) + scale(c, center=False)", data)
    assert_close(np.asarray(patsy.dmatrix(info, data)), np.asarray(whole), 1e-13)
    with pytest.raises(StatsScaleError, match="cannot be merged"):
        patsy.incr_dbuilder("scale(c, center='median')", lambda: iter(chunks))


@pytest.mark.parametrize("call", ["ss.scale(a)", "z(a)"])
def test_dotted_and_aliased_calls_never_rescale_a_new_batch(engine, data, call):
    names = {"ss": ss, "z": scale}
    if engine == "patsy" and call == "z(a)":
        fit = smf.ols(f"y ~ {call}", data, eval_env=names).fit()
        assert_close(fit.predict(data[:3]), fit.fittedvalues[:3])
        assert list(unscale(fit).params.index) == ["Intercept", "a"]
    else:
        with pytest.raises(StatsScaleError, match="from statsscale import scale"):
            smf.ols(f"y ~ {call}", data, eval_env=names)


def test_unscale_refuses_a_stateless_scale(engine, data):
    scale = sklearn_scale  # noqa: F841  the formula reads it
    with pytest.raises(StatsScaleError, match=r"scale\(a\): scale kept no constants"):
        unscale(plain.ols("y ~ scale(a) + center(b)", data).fit())


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(60_001, 2), (1003, 101), (11, 9500), (8194, 64)])
def test_large_matrices_of_any_shape(shape, order):
    x = np.random.default_rng(0).normal(np.arange(shape[1]), 7, shape).copy(order)
    assert_close(scale(x), (x - x.mean(axis=0)) / x.std(axis=0, ddof=1))
