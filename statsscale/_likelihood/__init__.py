"""Log-likelihoods with their derivatives, and the climb to their maxima."""
