"""`unscale` and `standardized`: choosing the units that a fit is converted to."""
