"""What a fit is converted to, in a form that can be saved and replayed on the original."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from statsscale._algebra.design import Constants
from statsscale._algebra.units import Units


@dataclass(frozen=True)
class Recipe:
    """The units to convert to, and what is known about the units that were fitted.

    Raw units, unless there are `standard` constants.

    Attributes
    ----------
    prescaled
        The constants of variables that were scaled before the fit.
    standard, by_column
        The constants to convert to, by part and atom. With `by_column`, the atoms are the raw
        columns.
    aliases
        For parts that came as bare matrices: the variable that each column holds.
    constant_weights
        For parts with no intercept: a weight for each of some columns that add up to 1.
    opens_powers
        Whether ``poly(x, raw=True)`` is read as powers of x. Format 1 left it alone.
    shared
        By part, the standardized atoms that stand in several guises, such as x and ``x / 10``.
        It is None in formats 1 and 2, which took any expression but a bare product as one input.
    opens_orthogonal
        Whether ``poly(x, 2)`` converts to its powers. Formats 1 and 2 left it alone.
    whole
        By part, the powers that are standardized whole. Formats 1 to 3 opened them all.
    statistics
        The values of calls such as ``x.mean()`` in the formulas.
    """

    prescaled: Mapping[str, Constants] = field(default_factory=dict)
    standard: Mapping[str, Mapping[str, Constants]] | None = None
    by_column: bool = False
    aliases: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    constant_weights: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    opens_powers: bool = True
    shared: Mapping[str, Sequence[str]] | None = None
    opens_orthogonal: bool = True
    whole: Mapping[str, Sequence[str]] = field(default_factory=dict)
    statistics: Mapping[str, float] = field(default_factory=dict)

    def units(self, part: str) -> Units:
        standard, prescaled = (self.standard or {}).get(part, {}), self.prescaled
        if part in self.aliases:
            prescaled = {c: prescaled[v] for c, v in self.aliases[part].items() if v in prescaled}
        if part == "response":
            return Units(prescaled, standard, opening="nothing")
        units = Units(
            prescaled,
            opens_powers=self.opens_powers,
            opens_orthogonal=self.opens_orthogonal,
            whole=self.whole.get(part, ()),
            statistics=self.statistics,
        )
        if self.standard is None or self.by_column:
            return units
        if self.shared is None:
            return replace(units, standard=standard, opening="variables")
        return replace(units, standard=standard, opening="inputs", shared=self.shared.get(part, ()))

    def to_plain(self) -> dict[str, Any]:
        def plain(constants: Mapping[str, Constants]) -> dict[str, Any]:
            return {name: (c.center.tolist(), c.scale.tolist()) for name, c in constants.items()}

        standard = self.standard and {part: plain(each) for part, each in self.standard.items()}
        return vars(self) | {"prescaled": plain(self.prescaled), "standard": standard}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Recipe":
        def read(constants: dict[str, Any]) -> dict[str, Constants]:
            return {name: Constants.of(*pair) for name, pair in constants.items()}

        standard = plain["standard"] and {p: read(each) for p, each in plain["standard"].items()}
        fields: dict[str, Any] = plain | {
            "prescaled": read(plain["prescaled"]),
            "standard": standard,
        }
        return cls(**fields)
