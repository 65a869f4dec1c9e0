"""What a fit is converted to, in a form that can be saved and replayed on the original."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from statsscale._algebra.design import Constants
from statsscale._algebra.units import Units


@dataclass(frozen=True)
class Recipe:
    """Raw units, unless there are `standard` constants.

    Those are listed by part and atom; with `by_column`, the atoms are the raw columns.
    `given` holds the constants of variables that were scaled before the fit.
    """

    given: Mapping[str, Constants] = field(default_factory=dict)
    standard: Mapping[str, Mapping[str, Constants]] | None = None
    by_column: bool = False

    def units(self, part: str) -> Units:
        standard = (self.standard or {}).get(part, {})
        if part == "response":
            return Units(self.given, standard, "nothing")
        if self.standard is None or self.by_column:
            return Units(self.given)
        return Units(self.given, standard, "variables")

    def to_plain(self) -> dict[str, Any]:
        def plain(constants: Mapping[str, Constants]) -> dict[str, Any]:
            return {name: (c.center.tolist(), c.scale.tolist()) for name, c in constants.items()}

        standard = self.standard and {part: plain(each) for part, each in self.standard.items()}
        return {"given": plain(self.given), "standard": standard, "by_column": self.by_column}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Recipe":
        def read(constants: dict[str, Any]) -> dict[str, Constants]:
            return {name: Constants.of(*pair) for name, pair in constants.items()}

        standard = plain["standard"] and {p: read(each) for p, each in plain["standard"].items()}
        return cls(read(plain["given"]), standard, plain["by_column"])
