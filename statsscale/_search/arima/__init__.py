"""`fit_scaled` for regression with ARIMA errors, whose results are statsmodels' own."""
