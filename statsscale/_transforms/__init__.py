"""The stateful transforms of formulas, and the reading of columns that they share."""
