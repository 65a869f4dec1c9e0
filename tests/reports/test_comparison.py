import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import assert_close
from statsmodels.stats.outliers_influence import variance_inflation_factor

import statsscale.api as smf
from statsscale import StatsScaleError, compare_scalings


def test_scaling_the_product_leaves_the_collinearity(engine):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal([5, 15, 0], 2, (10_000, 3)), columns=["x1", "x2", "y"])
    found = compare_scalings("y ~ x1 * x2", data)
    with_product = [
        found.correlations[way].loc["x1", "x1:x2"] for way in ("raw", "product", "inputs")
    ]
    assert with_product == pytest.approx([0.94, 0.94, 0], abs=0.02)
    assert found.condition_number["inputs"] < 1.1 < 10 < found.condition_number["product"]


def test_tables(engine, data):
    def half(x):
        return x / 2

    found = compare_scalings("y ~ a * half(b) * h + I(a ** 2)", data)
    inputs = smf.ols("y ~ scale(a) * scale(half(b)) * h + I(scale(a) ** 2)", data).fit()
    product = smf.ols(
        "y ~ (scale(a) + scale(half(b)) + scale(a:half(b))) * h + scale(a ** 2)", data
    ).fit()
    assert found.same_model
    assert "same model" in repr(found)
    assert list(found.params) == list(found.fits) == ["raw", "inputs", "product"]
    assert_close(found.params["raw"], found.fits["raw"].params)
    for way, fit in {"inputs": inputs, "product": product}.items():
        assert_close(found.params[way].to_numpy(), fit.params.to_numpy())
        assert_close(found.bse[way].to_numpy(), fit.bse.to_numpy())
        expected = [variance_inflation_factor(fit.model.exog, j) for j in range(1, len(fit.params))]
        assert_close(found.vif[way].tolist(), [np.nan, *expected])
    figure = found.plot()
    assert_close(figure.axes[1].images[0].get_array().data, found.correlations["inputs"].to_numpy())
    plt.close(figure)


def test_says_when_the_models_differ(engine, data):
    found = compare_scalings("y ~ a + a:b", data)
    assert not found.same_model
    assert "different models: 'inputs' implies b" in repr(found)
    assert found.fits["inputs"].rsquared != pytest.approx(found.fits["raw"].rsquared)


@pytest.mark.parametrize(
    ("text", "message"), [("y ~ scale(a) * b", "already"), ("y ~ g * h", "no numeric")]
)
def test_refusals(data, text, message):
    with pytest.raises(StatsScaleError, match=message):
        compare_scalings(text, data)
