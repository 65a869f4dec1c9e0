"""Which powers are opened, and which are scaled whole. The oracle is a refit on z-scores."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from helpers import assert_close

import statsscale.api as smf
from statsscale import coefficients, plot_coefficients, standardized

STATES = sm.datasets.statecrime.load_pandas().data
Z = "I(scale(poverty) ** 2)"


@pytest.mark.parametrize(
    ("others", "power", "beta"),
    [
        ("poverty + single", "I((poverty - single) ** 2)", 0.827),
        ("poverty + single", "I((poverty - single) * (poverty - single))", 0.827),
        ("poverty", "I(np.maximum(poverty - 14, 0) ** 2)", 0.039),
        ("poverty", "np.square(np.maximum(poverty - 14, 0))", 0.039),
    ],
)
def test_a_power_of_what_is_no_term_is_scaled_whole(engine, others, power, beta):
    fit = smf.ols(f"murder ~ {others} + {power}", STATES).fit()
    table = coefficients(fit)
    assert list(table.index) == fit.model.exog_names
    assert table.beta.iloc[-1] == pytest.approx(beta, abs=5e-4)
    assert table.per.iloc[-1] == pytest.approx(fit.model.exog[:, -1].std(ddof=1))
    assert plot_coefficients(fit).get_xlabel().startswith("Standardized coefficient per SD")
    assert_close(
        pickle.loads(pickle.dumps(standardized(fit))).params[1:].values, table.beta[1:].values
    )


@pytest.mark.parametrize(
    ("terms", "scaled"),
    [
        ("poverty + I((poverty - poverty.mean()) ** 2)", f"scale(poverty) + {Z}"),
        ("poverty + I((poverty - np.median(poverty)) ** 2)", f"scale(poverty) + {Z}"),
        ("poverty + I(((poverty - poverty.min()) / poverty.std()) ** 2)", f"scale(poverty) + {Z}"),
        (
            "np.log(poverty) + I((np.log(poverty) - 2) ** 2)",
            "scale(np.log(poverty)) + I(scale(np.log(poverty)) ** 2)",
        ),
    ],
)
def test_a_power_of_a_shift_is_opened(engine, terms, scaled):
    fit, refit = (smf.ols(f"scale(murder) ~ {x}", STATES).fit() for x in (terms, scaled))
    table = coefficients(fit, moments="fixed")
    assert_close(table[["beta", "beta_se"]].to_numpy(), np.column_stack([refit.params, refit.bse]))
    assert_close(pickle.loads(pickle.dumps(standardized(fit))).params.values, refit.params.values)
