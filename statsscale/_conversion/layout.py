"""What each of a model's parameters is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Segment:
    """A run of `size` parameters."""

    size: int


@dataclass(frozen=True)
class Coefficients(Segment):
    """One for each column of the design `part`. Their names are the columns', after `prefix`."""

    part: str = "main"
    prefix: str = ""


@dataclass(frozen=True)
class Covariance(Segment):
    """The lower triangle, by rows, of the covariance of coefficients of the design `part`."""

    part: str


class Thresholds(Segment):
    """A first threshold on the linear predictor, and then parameters for the gaps."""


class Unitless(Segment):
    """Parameters that no change of units touches."""


@dataclass(frozen=True)
class Layout:
    """Segments that cover every parameter once, in order.

    A model that `absorbs_constant` has no intercept: adding a constant to its linear predictor
    changes nothing, or only its thresholds.
    """

    segments: Sequence[Segment]
    absorbs_constant: bool = False

    def __iter__(self) -> Iterator[tuple[Segment, slice]]:
        """Yield each segment that is not empty, with its place among the parameters."""
        start = 0
        for segment in self.segments:
            if segment.size:
                yield segment, slice(start, start + segment.size)
            start += segment.size

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)

    @property
    def parts(self) -> list[str]:
        """Name the designs that the parameters belong to."""
        return list(
            dict.fromkeys(s.part for s, _ in self if isinstance(s, Coefficients | Covariance))
        )

    def coefficients(self, part: str = "main") -> list[tuple[Coefficients, slice]]:
        return [(s, at) for s, at in self if isinstance(s, Coefficients) and s.part == part]
