"""Building converted statsmodels results. `build.convert` is the way in."""
