"""Reading and remaking statsmodels' regression models and results."""
