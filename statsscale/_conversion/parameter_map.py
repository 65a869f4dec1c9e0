"""The affine map of a whole parameter vector, put together from those of a model's designs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from statsscale._algebra.design import Design
from statsscale._algebra.target import Target
from statsscale._algebra.units import Substitute, as_numbers
from statsscale._conversion.basis import Basis
from statsscale._conversion.design_map import DesignMap
from statsscale._conversion.estimates import moved_by, without_trimmed
from statsscale._conversion.layout import Coefficients, Covariance, Layout, Thresholds
from statsscale._conversion.recipe import Recipe
from statsscale._errors import StatsScaleError
from statsscale._typing import Array


class Conversion:
    """Converts parameters that are laid out as `layout` says; with no `recipe`, only `bases`.

    Attributes
    ----------
    own_recipe, recipe
        The recipe as it was given, and one that is never None.
    maps
        The map of each design but the response.
    response
        The response's target, or None if it stays as it is.
    undetermined
        The directions among the fitted parameters in which there is no standard error, if any.
    factor, shift
        The converted response is ``factor * fitted response + shift``.
    """

    def __init__(
        self,
        layout: Layout,
        designs: Mapping[str, Design],
        recipe: Recipe | None,
        bases: Mapping[str, Basis] | None = None,
        undetermined: Array | None = None,
    ) -> None:
        self.layout, self.designs, self.undetermined = layout, designs, undetermined
        self.own_recipe, self.recipe = recipe, recipe or Recipe()
        self.response = None
        if recipe is not None and "response" in designs:
            response = Target(designs["response"], recipe.units("response"))
            self.response = response if response.changed else None
        self.factor, self.shift = self.response_map(as_numbers)
        # A shift that is 0 only at these constants still needs a place, where there is one.
        shifts = self.shift != 0 or (self.response is not None and designs["main"].spans_constant)
        self.maps = {
            part: DesignMap(
                designs[part],
                part,
                recipe,
                (bases or {}).get(part),
                needs_constant=part == "main" and shifts,
                absorbs=part == "main" and layout.absorbs_constant,
            )
            for part in layout.parts
        }
        for segment, _ in layout:
            if isinstance(segment, Covariance):
                _require_square(self.maps[segment.part])

    def of_response_alone(self) -> "Conversion":
        """Return the conversion that multiplies the response by `factor`, and does nothing else."""
        alone = Conversion(self.layout, self.designs, None)
        alone.factor = self.factor
        return alone

    @property
    def main(self) -> DesignMap:
        return self.maps["main"]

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

    @cached_property
    def target_layout(self) -> Layout:
        segments = [
            replace(s, size=len(self.maps[s.part].target.names))
            if isinstance(s, Coefficients)
            else s
            for s, _ in self.layout
        ]
        return replace(self.layout, segments=segments)

    @property
    def has_fixed_constant(self) -> bool:
        """Whether the response's centre, which was not estimated, lands on an implied constant."""
        return self.shift != 0 and not (self.main.source.spans_constant or self.main.padded)

    def response_map(self, substitute: Substitute) -> tuple[Any, Any]:
        if self.response is None:
            return 1, 0
        [[fitted]] = self.response.fitted_columns(substitute).values()
        [slope] = [value for monomial, value in fitted.items() if monomial]
        return 1 / slope, -fitted.get((), 0) / slope

    def names(self, fitted: Sequence[Any]) -> list[Any]:
        """Name the converted parameters. A column that stays keeps its name in `fitted`."""
        names: list[Any] = []
        for segment, at in self.layout:
            if isinstance(segment, Coefficients):
                each = self.maps[segment.part]
                kept = dict(zip(each.source.names, fitted[at], strict=True))
                names += [kept.get(name, segment.prefix + name) for name in each.target.names]
            else:
                names += fitted[at]
        return names

    def apply(self, values: Array, offsets: Any = 0, substitute: Substitute | None = None) -> Array:
        """Convert each column of `values`, adding the map's offset `offsets` times.

        With `substitute`, the constants are whatever it puts for them.
        """
        factor, shift = self.response_map(substitute) if substitute else (self.factor, self.shift)
        pieces, absorbed = [], 0
        for segment, at in self.layout:
            piece = values[at]
            if isinstance(segment, Coefficients):
                if segment.part == "main" and not np.array_equal(factor, 1):
                    piece = piece * factor
                piece, absorbed = self.maps[segment.part].apply(piece, shift * offsets, substitute)
            elif isinstance(segment, Covariance):
                each = self.maps[segment.part]
                piece = _on_triangle(lambda v, each=each: each.apply(v, 0, substitute)[0], piece)
            elif isinstance(segment, Thresholds):
                piece = np.concatenate([piece[:1] - absorbed, piece[1:]])
            pieces.append(piece)
        return np.concatenate(pieces)

    @cached_property
    def matrix(self) -> Array:
        """The matrix of the map, with its offset as a last column."""
        size = self.layout.size
        return self.apply(np.eye(size, size + 1), np.eye(1, size + 1, size))

    def params(self, params: Array) -> Array:
        """Convert one set of parameters; a matrix has a column for each segment."""
        flat = self.apply(np.reshape(params, (-1, 1), order="F"), offsets=1)
        return flat.reshape(-1, *np.shape(params)[1:], order="F")

    def cov(self, cov: Array) -> Array:
        """Convert a covariance, with NaN for the coefficients that have no standard error."""
        with np.errstate(all="ignore"):
            converted = self.apply(self.apply(without_trimmed(cov)).T).T
        unknown = (np.diag(converted) == 0) & np.isnan(np.diag(cov)).any()
        if self.has_fixed_constant:
            unknown |= self.apply(np.zeros((len(cov), 1)), offsets=1)[:, 0] != 0
        if self.undetermined is not None:
            unknown |= moved_by(self.matrix[:, :-1], self.undetermined)
        converted[unknown] = converted[:, unknown] = np.nan
        return converted

    def constraints_as_fitted(self, matrix: Array, values: Array) -> tuple[Array, Array]:
        """Write C b = d in the fitted parameters: the rows [C d], and the sizes of their sums."""
        used = matrix.any(axis=0)
        rows = matrix[:, used] @ self.matrix[used]
        sizes = abs(matrix[:, used]) @ abs(self.matrix[used])
        rows[:, -1] = values - rows[:, -1]
        sizes[:, -1] += abs(values)
        return rows, sizes

    def rows_of(self, narrower: "Conversion") -> list[int]:
        """Place the parameters that `narrower` gives among those that this one gives."""
        rows: list[int] = []
        for segment, at in self.target_layout:
            if not isinstance(segment, Coefficients):
                rows += range(at.start, at.stop)
                continue
            position = {name: i for i, name in enumerate(self.maps[segment.part].target.names)}
            wanted = narrower.maps[segment.part].target.names
            if missing := set(wanted) - set(position):
                raise StatsScaleError(
                    f"No single map gives {min(missing)} from results that hold implied terms. "
                    "Convert the original fit, and take rescaling from that."
                )
            rows += [at.start + position[name] for name in wanted]
        return rows


def _require_square(random: DesignMap) -> None:
    if random.implied or not random.is_square:
        raise StatsScaleError(
            f"Cannot convert the random effects {', '.join(random.source.names)}: they imply "
            f"{', '.join(random.implied) or 'others'}, with a singular covariance. Add that to "
            "re_formula, or leave those variables uncentred."
        )


def _on_triangle(times_a: Callable[..., Array], triangles: Array) -> Array:
    """Turn each column, the lower triangle of some S, into that of A S A'."""
    size = int(np.sqrt(2 * len(triangles)))
    i, j = np.nonzero(np.tri(size))
    square = np.empty((size, size, triangles.shape[1]), triangles.dtype)
    square[i, j] = square[j, i] = triangles
    for _ in range(2):
        square = np.stack([times_a(row) for row in square], axis=1)
    return square[i, j]
