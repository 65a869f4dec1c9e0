"""The affine map of a whole parameter vector, put together from those of a model's designs."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from statsscale._algebra.design import Design
from statsscale._algebra.target import Target
from statsscale._algebra.units import Stand, as_numbers
from statsscale._errors import StatsScaleError
from statsscale._fits.design_map import DesignMap
from statsscale._fits.families import Family
from statsscale._fits.recipe import Recipe
from statsscale._typing import Array


class Conversion:
    """Converts parameters laid out as `family` says; the main ones occur `repeats` times.

    Attributes
    ----------
    factor, shift
        The converted response is ``factor * fitted response + shift``.
    maps
        The map of each design but the response.
    """

    def __init__(
        self, family: Family, designs: Mapping[str, Design], recipe: Recipe, repeats: int = 1
    ) -> None:
        self.family, self.designs, self.recipe, self.repeats = family, designs, recipe, repeats
        self.response = None
        if "response" in designs:
            response = Target(designs["response"], recipe.units("response"))
            self.response = response if response.changed else None
        self.factor, self.shift = self.response_map(as_numbers)
        self.maps = {
            part: DesignMap(
                designs[part],
                recipe.units(part),
                (recipe.standard or {}).get(part) if recipe.by_column else None,
                needs_constant=part == "main" and self.shift != 0,
                absorbs=part == "main" and family.constant != "intercept",
            )
            for part in family.parts
            if part in designs
        }
        self.main = self.maps["main"]
        random = self.maps.get("random")
        if random is not None and (random.implied or not random.is_square):
            raise StatsScaleError(
                f"Cannot convert the random effects {', '.join(random.source.names)}: they imply "
                f"{', '.join(random.implied) or 'others'}, with a singular covariance. Add that to "
                "re_formula, or leave those variables uncentred."
            )

    @property
    def changes(self) -> bool:
        return self.response is not None or any(each.changes for each in self.maps.values())

    @cached_property
    def implied(self) -> list[str]:
        return [
            name if part == "main" else f"{name} ({part})"
            for part, each in self.maps.items()
            for name in each.implied
        ]

    @property
    def targets(self) -> dict[str, Design]:
        targets = {**self.designs, **{part: each.target for part, each in self.maps.items()}}
        return targets | ({"response": self.response.design} if self.response else {})

    @property
    def has_fixed_constant(self) -> bool:
        """Whether the response's centre, which was not estimated, lands on an implied constant."""
        return self.shift != 0 and not self.main.source.spans_constant

    def response_map(self, stand: Stand) -> tuple[Any, Any]:
        if self.response is None:
            return 1, 0
        [[fitted]] = self.response.fitted_columns(stand).values()
        [slope] = [value for monomial, value in fitted.items() if monomial]
        return 1 / slope, -fitted.get((), 0) / slope

    def apply(self, values: Array, ones: Any = 0, stand: Stand | None = None) -> Array:
        """Convert each column of `values`, adding the map's offset `ones` times.

        With `stand`, the values are objects and the constants are whatever it puts for them.
        """
        factor, shift = (self.factor, self.shift) if stand is None else self.response_map(stand)
        pieces, start, absorbed = [], 0, 0
        for part, each in self.maps.items():
            width = len(each.source.names)
            if part == "random":
                pairs = _on_triangle(each.apply(np.eye(width, dtype=values.dtype), 0, stand)[0])
                pieces.append(pairs @ values[start : start + len(pairs)])
                start += len(pairs)
                continue
            for _ in range(self.repeats if part == "main" else 1):
                block = values[start : start + width]
                if part == "main" and factor != 1:
                    block = block * factor
                converted, absorbed = each.apply(block, shift * ones, stand)
                pieces.append(converted)
                start += width
        rest = values[start:].copy()
        if self.family.constant == "threshold":
            rest[0] = rest[0] - absorbed
        return np.concatenate([*pieces, rest])

    def rows_of(self, narrower: "Conversion", size: int) -> list[int]:
        """Place the `size` parameters that `narrower` gives among those that this one gives."""
        rows, start = [], 0
        for part, each in self.maps.items():
            if part == "random":
                break
            names, wanted = each.target.names, narrower.maps[part].target.names
            if missing := set(wanted) - set(names):
                raise StatsScaleError(
                    f"No single map gives {min(missing)} from results that hold implied terms. "
                    "Convert the original fit, and take rescaling from that."
                )
            position = {name: i for i, name in enumerate(names)}
            for _ in range(self.repeats if part == "main" else 1):
                rows += [start + position[name] for name in wanted]
                start += len(names)
        return rows + list(range(start, start + size - len(rows)))

    def params(self, params: Array) -> Array:
        """Convert one set of parameters, in the shape that statsmodels holds them."""
        flat = self.apply(np.reshape(params, (-1, 1), order="F"), ones=1)
        return flat.reshape(-1, *np.shape(params)[1:], order="F")

    def cov(self, cov: Array) -> Array:
        """Convert a covariance, with NaN for the coefficients that have no standard error."""
        with np.errstate(all="ignore"):
            converted = self.apply(self.apply(without_trimmed(cov)).T).T
        unknown = (np.diag(converted) == 0) & np.isnan(np.diag(cov)).any()
        if self.has_fixed_constant:
            unknown |= self.apply(np.zeros((len(cov), 1)), ones=1)[:, 0] != 0
        converted[unknown] = converted[:, unknown] = np.nan
        return converted


def without_trimmed(cov: Array) -> Array:
    """Put 0 for the NaN by which statsmodels marks coefficients that a penalty fixed at zero."""
    trimmed = np.isnan(np.diag(cov))
    return np.where(trimmed | trimmed[:, None], 0, cov) if trimmed.any() else np.asarray(cov)


def _on_triangle(matrix: Array) -> Array:
    """The map from the lower triangle of S to that of A S A'."""
    i, j = np.tril_indices(len(matrix))
    direct = matrix[np.ix_(i, i)] * matrix[np.ix_(j, j)]
    return direct + matrix[np.ix_(i, j)] * matrix[np.ix_(j, i)] * (i != j).astype(int)
