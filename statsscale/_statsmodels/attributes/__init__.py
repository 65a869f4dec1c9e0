"""Tools for remaking statsmodels' objects. They know no model family."""
