"""The map of a whole parameter vector. It knows designs, a layout and estimates, but no library."""
