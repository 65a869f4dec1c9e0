import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import assert_close, assert_same_table, quietly
from sklearn import linear_model, svm
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, VarianceThreshold, f_regression
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
)

from statsscale import StatsScaleError, slopes, standardized, unscale
from statsscale._units.sklearn.pipeline import ESTIMATORS

SCALERS = [
    StandardScaler(),
    StandardScaler(with_mean=False),
    StandardScaler(with_std=False),
    RobustScaler(unit_variance=True),
    RobustScaler(with_centering=False),
    RobustScaler(with_scaling=False),
    MinMaxScaler((-1, 3)),
    MaxAbsScaler(),
]
NUMBERS = ["a", "b", "c"]


def squares():
    return PolynomialFeatures(include_bias=False)


def assert_same_predictions(raw, pipeline, x):
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(pipeline, method):
            assert_close(
                *(getattr(each, method)(x) for each in (raw, pipeline)), 1e-8, method, floor=1
            )


@pytest.mark.parametrize("output", ["array", "frame", "frames throughout"])
@pytest.mark.parametrize("layout", ["s", "sp", "ps", "sps", "isp"])
@pytest.mark.parametrize("scaler", SCALERS, ids=str)
def test_equals_a_refit(data, scaler, layout, output):
    x = data[NUMBERS].mask(data[NUMBERS] > 38) if "i" in layout else data[NUMBERS]
    x = x.to_numpy() if output == "array" else x
    steps = [
        {"s": clone(scaler), "p": squares(), "i": SimpleImputer()}[letter] for letter in layout
    ]
    pipeline = make_pipeline(*steps, LinearRegression())
    if output == "frames throughout":
        pipeline.set_output(transform="pandas")
    saved = pickle.dumps(pipeline.fit(x, data.y))
    raw = unscale(pipeline)
    assert pickle.dumps(pipeline) == saved
    assert list(raw.named_steps) == list(pipeline.named_steps)
    assert [isinstance(step, FunctionTransformer) for _, step in raw.steps[:-1]] == [
        letter == "s" for letter in layout
    ]
    assert_same_predictions(raw, pipeline, x)
    columns = x if layout == "s" else clone(raw[:-1]).fit_transform(x)
    refit = sm.OLS(data.y.to_numpy(), sm.add_constant(np.asarray(columns))).fit()
    assert_close(np.r_[raw[-1].intercept_, raw[-1].coef_], refit.params, 1e-6)
    assert list(raw[:-1].get_feature_names_out()) == list(pipeline[:-1].get_feature_names_out())
    assert raw.n_features_in_ == 3
    assert list(getattr(raw, "feature_names_in_", [])) == NUMBERS * (output != "array")
    assert not hasattr(raw[-1], "singular_")


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_each_estimator(data, name, fit_intercept):
    estimator = (getattr(linear_model, name, None) or getattr(svm, name))(
        fit_intercept=fit_intercept
    )
    if "alpha" in estimator.get_params():
        estimator.set_params(alpha=0.01)
    targets = (
        [data.yes, data.g]
        if is_classifier(estimator)
        else [data[["y", "w"]] if "Multi" in name else data.w]
    )
    for y in targets:
        pipeline = quietly(
            make_pipeline(StandardScaler(), squares(), clone(estimator)).fit, data[NUMBERS], y
        )
        raw = unscale(pipeline)
        assert_same_predictions(raw, pipeline, data[NUMBERS])
        assert raw[-1].coef_.shape == pipeline[-1].coef_.shape
        assert raw[-1].fit_intercept
        repr(raw), quietly(raw._repr_html_)


@pytest.mark.parametrize("remainder", ["passthrough", "drop", RobustScaler()])
@pytest.mark.parametrize(
    "then", [(), (squares(),), (MaxAbsScaler(), SelectKBest(f_regression, k=5))]
)
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_column_transformer(data, remainder, then, output):
    x = data[["a", "b", "c", "g", "w", "time"]].assign(b=data.b.where(data.index > 3))
    branches = [
        ("filled", make_pipeline(KNNImputer(), StandardScaler()), ["a", "b"]),
        ("ranged", MinMaxScaler(), [2]),
        ("none", StandardScaler(), []),
        ("dummies", OneHotEncoder(drop="first", sparse_output=False), ["g"]),
        ("kept", "passthrough", slice("w", "w")),
    ]
    columns = ColumnTransformer(
        branches, remainder=remainder, transformer_weights={"ranged": 3, "dummies": 0.5}
    )
    pipeline = make_pipeline(clone(columns), *map(clone, then), Ridge()).set_output(
        transform=output
    )
    raw = unscale(quietly(pipeline.fit, x, data.y))
    assert_same_predictions(raw, pipeline, x)
    names = raw[:-1].get_feature_names_out()
    assert list(names) == list(pipeline[:-1].get_feature_names_out())
    assert_close(np.asarray(raw[0].transform(x))[:, 2], data.c.to_numpy())
    assert raw[0].transformers[1][1] == "passthrough"
    assert_close(np.asarray(clone(raw[0]).fit_transform(x)), np.asarray(raw[0].transform(x)))


def test_sparse_input(data):
    x = scipy.sparse.csr_array(data[NUMBERS])
    pipeline = make_pipeline(StandardScaler(with_mean=False), Ridge(fit_intercept=False)).fit(
        x, data.y
    )
    assert_same_predictions(unscale(pipeline), pipeline, x)
    assert not unscale(pipeline)[-1].fit_intercept


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([MinMaxScaler(clip=True), Ridge()], "'minmaxscaler'.*clip=True"),
        ([StandardScaler(), PCA(2), Ridge()], "'pca'"),
        ([StandardScaler(), SimpleImputer(), Ridge()], "'simpleimputer'.*ahead of the scaler"),
        ([make_union(StandardScaler(), PCA(1)), Ridge()], "'featureunion'"),
        ([StandardScaler(), svm.SVR()], "'svr'.*not one of the linear models"),
        ([StandardScaler(), PolynomialFeatures((2, 2)), Ridge()], r"'a\^2'.*lower power"),
        ([PCA(2), Ridge()], "Nothing in this Pipeline is scaled"),
    ],
)
def test_refusals(data, steps, message):
    pipeline = make_pipeline(*steps)
    with pytest.raises(StatsScaleError, match=r"not been fitted|not one of"):
        unscale(pipeline)
    with pytest.raises(StatsScaleError, match=message):
        unscale(pipeline.fit(data[NUMBERS], data.y))


@pytest.mark.parametrize("is_labelled", [False, True])
@pytest.mark.parametrize("layout", ["s", "ps", "sp", "sb"])
@pytest.mark.parametrize("scaler", SCALERS[:2] + SCALERS[-2:], ids=str)
def test_a_statsmodels_fit_on_the_output(data, scaler, layout, is_labelled):
    def run(letters):
        steps = [
            {"s": clone(scaler), "p": squares(), "b": PolynomialFeatures()}[each]
            for each in letters
        ]
        x = data[["a", "b"]]
        transformers = (
            make_pipeline(*steps).set_output(transform="pandas").fit(x) if steps else None
        )
        x = transformers.transform(x) if steps else x
        x = sm.add_constant(x if is_labelled else x.to_numpy())
        return sm.GLM(data.y.to_numpy(), x).fit(cov_type="HC1"), transformers, x

    (fit, transformers, _), (refit, _, x) = run(layout), run(layout.replace("s", ""))
    raw = unscale(fit, scaler=transformers[0] if layout == "s" else transformers)
    for results in (raw, pickle.loads(pickle.dumps(raw))):
        assert_same_table(results, refit, 1e-6)
        assert_close(
            [results.model.exog, results.predict(x[:3])], [refit.model.exog, refit.predict(x[:3])]
        )
    assert_close(raw.rescaling.apply(fit.params), refit.params, 1e-6)
    assert_same_table(standardized(raw), standardized(refit), 1e-6)


def test_a_formula_fit_on_the_output(engine, data):
    scaler = StandardScaler().set_output(transform="pandas").fit(data[[*NUMBERS, "y"]])
    scores = data.assign(**scaler.transform(data[[*NUMBERS, "y"]]))
    raw = unscale(smf.ols("y ~ a * b + g", scores).fit(), scaler=scaler)
    refit = smf.ols("y ~ a * b + g", data).fit()
    assert_same_table(raw, refit)
    assert_close(slopes(raw, "a"), slopes(refit, "a"))
    assert_close(raw.model.data.frame.c, data.c)
    with pytest.raises(StatsScaleError, match="'y' does not look scaled"):
        unscale(smf.ols("y ~ a", scores.assign(y=data.y)).fit(), scaler=scaler)
    with pytest.raises(StatsScaleError, match="Cannot tell which columns"):
        unscale(
            sm.OLS(data.y, pd.DataFrame(np.eye(120, 4), columns=list("stuv"))).fit(), scaler=scaler
        )


@pytest.fixture
def states():
    return sm.datasets.statecrime.load_pandas().data


def test_a_constant_is_none_of_the_scalers_columns(states):
    scaler = StandardScaler().fit(states[["poverty", "urban", "murder"]])
    scores = scaler.transform(states[["poverty", "urban", "murder"]])
    with pytest.raises(StatsScaleError, match="Cannot tell which columns"):
        unscale(sm.OLS(states.murder, sm.add_constant(scores[:, :2])).fit(), scaler=scaler)


def test_integer_labels_are_positions_in_the_scalers_output(states):
    scaler = StandardScaler().fit(states[["poverty", "urban"]].to_numpy())
    scores = pd.DataFrame(scaler.transform(states[["poverty", "urban"]].to_numpy()))
    fit = sm.OLS(states.murder.to_numpy(), sm.add_constant(scores[[1, 0]])).fit()
    assert unscale(fit, scaler=scaler).params.tolist() == pytest.approx(
        [-9.6894, 0.0735, 0.7310], abs=1e-4
    )


@pytest.mark.parametrize(
    "scaler", [MinMaxScaler(), MinMaxScaler((-1, 3)), MaxAbsScaler(), RobustScaler()]
)
@pytest.mark.parametrize("unit", [1, 1e-4])
def test_a_column_that_the_fit_has_raw(states, scaler, unit):
    states["violent"] *= unit
    scores = clone(scaler).set_output(transform="pandas").fit(states[["poverty", "violent"]])
    frame = states.assign(poverty=scores.transform(states[["poverty", "violent"]]).poverty)
    with pytest.raises(StatsScaleError, match="'violent' does not look scaled"):
        unscale(smf.ols("violent ~ poverty", frame).fit(), scaler=scores)


def test_high_powers_of_years():
    years = np.arange(2000, 2021, dtype=np.float32)[:, None]
    y = np.sin(years[:, 0] / 4)

    def run(degree):
        return make_pipeline(StandardScaler(), PolynomialFeatures(degree), Ridge()).fit(years, y)

    assert abs(unscale(run(3)).predict(years) - run(3).predict(years)).max() < 1e-5
    with pytest.raises(StatsScaleError, match=r"'x0\^7'.*lose their digits"):
        unscale(run(7))


def test_a_scaler_and_then_columns_by_position(data):
    columns = ColumnTransformer([("first", squares(), [0, 1])], remainder="passthrough")
    pipeline = make_pipeline(StandardScaler(), columns, Ridge()).fit(data[NUMBERS], data.y)
    assert_same_predictions(unscale(pipeline), pipeline, data[NUMBERS])


@pytest.mark.parametrize("scaler", SCALERS, ids=str)
@pytest.mark.parametrize("target", ["y", ["y"], ["y", "w"]])
@pytest.mark.parametrize("nesting", ["bare", "inside", "outside"])
def test_a_scaled_target(data, scaler, target, nesting):
    x, y = data[NUMBERS], data[target]
    inner = LinearRegression()
    inner = make_pipeline(StandardScaler(), inner) if nesting == "inside" else inner
    fitted = TransformedTargetRegressor(inner, transformer=clone(scaler))
    fitted = make_pipeline(StandardScaler(), fitted) if nesting == "outside" else fitted
    raw, refit = pickle.loads(pickle.dumps(unscale(fitted.fit(x, y)))), LinearRegression().fit(x, y)
    assert_same_predictions(raw, fitted, x)
    regressor = raw[-1] if nesting == "outside" else raw
    assert regressor.transformer is None
    linear = regressor.regressor_[-1] if nesting == "inside" else regressor.regressor_
    for name in ("coef_", "intercept_"):
        assert_close(np.ravel(getattr(linear, name)), np.ravel(getattr(refit, name)))


@pytest.mark.parametrize(
    ("regressor", "options", "message"),
    [
        (Ridge(), {"func": np.log, "inverse_func": np.exp}, "no change of units"),
        (Ridge(), {"transformer": QuantileTransformer(n_quantiles=9)}, "no change of units"),
        (
            linear_model.PoissonRegressor(),
            {"transformer": MinMaxScaler()},
            "not linear in its target",
        ),
        (Ridge(), {}, "Nothing in this TransformedTargetRegressor is scaled"),
    ],
)
def test_targets_that_cannot_be_converted(data, regressor, options, message):
    fitted = quietly(TransformedTargetRegressor(regressor, **options).fit, data[NUMBERS], data.y)
    with pytest.raises(StatsScaleError, match=message):
        unscale(fitted)


def test_a_column_of_nothing_that_a_selector_drops(data):
    x = data[["a", "b", "c"]].assign(b=np.nan)
    pipeline = quietly(make_pipeline(StandardScaler(), VarianceThreshold(), Ridge()).fit, x, data.y)
    raw = pickle.loads(pickle.dumps(unscale(pipeline)))
    assert_close(raw.predict(x), pipeline.predict(x))
    with pytest.raises(ValueError, match="feature names"):
        raw.predict(x[["c", "b", "a"]])
