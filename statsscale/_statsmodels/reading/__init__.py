"""Reading a statsmodels fit: its designs, its rows and its estimates. `fit.Fit` is the way in."""
