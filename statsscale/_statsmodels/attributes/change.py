"""What the rule for an attribute has to work with."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from statsscale._conversion.parameter_map import Conversion
from statsscale._typing import Array, Model, Results


class Change:
    """One conversion of one fit.

    Attributes
    ----------
    family, conversion
        The fit's family, and the map of its parameters.
    old_model, old_results, model, results
        The objects before and after. The new ones may still lack attributes of the kind "now".
    matrix
        Gives a part's converted design matrix, for the fitted rows.
    factor, shift
        The converted response is ``factor * fitted response + shift``.
    names
        The name of each converted parameter.
    """

    old_results: Results
    results: Results
    model: Model
    names: list[Any]

    def __init__(
        self, family: Any, conversion: Conversion, model: Model, matrix: Callable[[str], Array]
    ) -> None:
        self.family, self.conversion, self.old_model = family, conversion, model
        self.factor, self.shift, self.matrix = conversion.factor, conversion.shift, cache(matrix)

    def times_factor(self, value: Any, power: float) -> Any:
        return value if self.factor == 1 else value * np.float64(self.factor) ** power

    def response(self, values: Any) -> Any:
        """Convert values of the response."""
        return values * self.factor + self.shift if self.factor != 1 or self.shift else values

    def gained(self, part: str = "main") -> int:
        """Count the columns that a part's design gains."""
        each = self.conversion.maps[part]
        return len(each.target.names) - len(each.source.names)

    @property
    def main_names(self) -> list[Any]:
        """The leading `names`, one for each column of the main design."""
        return self.names[: len(self.column_names())]

    def column_names(self, part: str = "main") -> list[Any]:
        return self.conversion.maps[part].target.names
