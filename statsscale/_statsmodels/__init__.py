"""All that relies on the internals of statsmodels."""
