"""The one function that saved objects name, and the migrations of older formats.

docs/saving.md describes what it is given.
"""

from collections.abc import Callable
from typing import Any

from statsscale._errors import StatsScaleError

FORMAT_VERSION = 4
# Set on the data of a fit in which within(scale(x), g) is to stay as it is, as in formats 1 to 3.
SCALED_INSIDE_GROUPS = "statsscale_scaled_inside_groups"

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
    for migrate in (_from_format_1, _from_format_2, _from_format_3)[version - 1 :]:
        state = migrate(kind, state)
    return _RESTORERS[kind](state)


def _from_format_1(kind: str, state: dict[str, Any]) -> dict[str, Any]:
    def recipe(old: dict[str, Any]) -> dict[str, Any]:
        kept = {"standard": old["standard"], "by_column": old["by_column"]}
        return kept | {
            "prescaled": old["given"],
            "aliases": {},
            "constant_weights": {},
            "opens_powers": False,
        }

    if kind == "design":
        factors = [
            factor | {"transforms": [{"labels": None} | each for each in factor["transforms"]]}
            for factor in state["factors"]
        ]
        return state | {"factors": factors}
    if kind == "converted":
        previous = state["previous"] and recipe(state["previous"])
        return state | {"recipe": recipe(state["recipe"]), "previous": previous, "table": None}
    return state


def _from_format_2(kind: str, state: dict[str, Any]) -> dict[str, Any]:
    if kind != "converted":
        return state
    as_then = {"shared": None, "opens_orthogonal": False}
    return state | {n: state[n] and state[n] | as_then for n in ("recipe", "previous")}


def _from_format_3(kind: str, state: dict[str, Any]) -> dict[str, Any]:
    if kind != "converted":
        return state
    vars(state["source"].model.data)[SCALED_INSIDE_GROUPS] = True
    as_then: dict[str, Any] = {"whole": {}, "statistics": {}}
    return state | {n: state[n] and state[n] | as_then for n in ("recipe", "previous")}
