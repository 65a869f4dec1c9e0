"""Reports on a fit: its coefficients, slopes, predictions and hypotheses."""
