"""Fit both kinds of scaled interaction to real data, and read them in raw units."""

import pandas as pd
import statsmodels.api as sm

import statsscale.api as smf
from statsscale import unscale

# The US states in 2009, from the Statistical Abstract; these data come with statsmodels.
states = sm.datasets.statecrime.load_pandas().data

fits = {
    "inputs": smf.ols("murder ~ scale(poverty) * scale(urban)", states).fit(),
    "product": smf.ols(
        "murder ~ scale(poverty) + scale(urban) + scale(poverty:urban)", states
    ).fit(),
}

print("Scaling before multiplying:")
print(fits["inputs"].summary().tables[1])
print("\nScaling the product:")
print(fits["product"].summary().tables[1])
print("\nThey are one model, so both unscale to the same coefficients:")
print(pd.DataFrame({way: unscale(fit).params for way, fit in fits.items()}), end="\n\n")
print(unscale(fits["inputs"]).summary())
