"""`fit_scaled`: basis -> attempts -> converted results."""
