"""From statsmodels results to the same results in other units.

snapshot -> parts -> conversion -> model, results

Everything that relies on the internals of statsmodels is here.
"""
