"""Questions asked of a fit, scaled or not."""
