"""The link from converted results back to the fit that they were made from."""

from collections.abc import Callable
from typing import Any, NamedTuple

from statsscale._conversion.parameter_map import Conversion
from statsscale._typing import Results


class Origin(NamedTuple):
    """What converted results came from.

    Attributes
    ----------
    source, conversion
        A private copy of the original fit, and the map from its parameters.
    working
        Gives the working fit: `source` with its response scaled to the new units, but not shifted.
    is_unchanged
        Whether the results' parameters and covariance are unchanged since conversion.
    """

    source: Results
    conversion: Conversion
    working: Callable[[], Results]
    is_unchanged: bool


def origin_of(results: Any) -> Origin | None:
    """Return the origin of unwrapped `results`, or None if they were not converted."""
    return results._origin() if hasattr(type(results), "_origin") else None
