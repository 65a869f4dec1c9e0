"""What a transform can learn about the formula that is calling it.

Neither engine tells a function which term it is evaluating, so this reads their frames.
"""

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

SIBLINGS = "statsscale_siblings"


def _frames(module: str, function: str) -> Iterator[dict[str, Any]]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name == function and frame.f_globals.get("__name__") == module:
            yield frame.f_locals
        frame = frame.f_back


def calling_term() -> str | None:
    """Name the factor that a formula engine is evaluating, if one is."""
    for names in _frames("patsy.eval", "_eval"):
        return str(names["self"].name())
    for _ in _frames("formulaic.utils.variables", "_get_ast_node_variables"):
        return None  # a trial run of a transform's arguments, whose values are thrown away
    for names in _frames("formulaic.materializers.base", "_evaluate"):
        return str(names["expr"])
    return None


def link_sibling_factors() -> None:
    """Let each factor that patsy is learning reach the others' states.

    statsmodels drops the response's design info along with any incomplete row. This keeps a
    scaled response's constants within reach of the right-hand side, which it retains.
    """
    for names in _frames("patsy.build", "_factors_memorize"):
        states = names["factor_states"]
        for state in states.values():
            state.setdefault(SIBLINGS, states)
        return
