"""`fit_scaled`: basis -> problem -> climb -> verdict -> converted results."""
