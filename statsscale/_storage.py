"""The one function that saved objects name. docs/models.md describes what it is given."""

from collections.abc import Callable
from typing import Any

from statsscale._errors import StatsScaleError

FORMAT_VERSION = 1

_Restorer = Callable[[dict[str, Any]], Any]
_RESTORERS: dict[str, _Restorer] = {}


def restorer(kind: str) -> Callable[[_Restorer], _Restorer]:
    """Register the function that rebuilds one kind of object from its state."""
    return lambda function: _RESTORERS.setdefault(kind, function)


def stored(kind: str, state: dict[str, Any]) -> tuple:
    """Tell pickle to rebuild an object from `state`."""
    return restore, (FORMAT_VERSION, kind, state)


# Saved files hold this function's module and name, so neither may change.
def restore(version: int, kind: str, state: dict[str, Any]) -> Any:
    if version > FORMAT_VERSION:
        raise StatsScaleError(
            f"This was saved in format {version}, and this statsscale reads formats up to "
            f"{FORMAT_VERSION}. Upgrade statsscale."
        )
    return _RESTORERS[kind](state)
