"""Log-likelihoods with their derivatives, for `fit_scaled` to climb."""
