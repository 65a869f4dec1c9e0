"""`fit_scaled`: basis -> problem -> attempts -> converted results."""
