"""What a transform can learn about the formula that is calling it.

Neither engine tells a function which term it is evaluating, so this reads their frames. Where an
engine is at work but the expected frame is not there, it has changed, and that is an error.
"""

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from statsscale._errors import StatsScaleError

SIBLINGS = "statsscale_siblings"


def _frames() -> Iterator[tuple[str, FrameType]]:
    """Yield each frame on the stack, innermost first, with its function's dotted name."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}", frame
        frame = frame.f_back


def _engine_frame(*functions: str) -> tuple[str, dict[str, Any]]:
    """Return the name and variables of the innermost of `functions`, if an engine is at work."""
    engine = None
    for name, frame in _frames():
        if name in functions:
            return name, frame.f_locals
        if name.startswith(("patsy.", "formulaic.")):
            engine = name.partition(".")[0]
    if engine is not None:
        raise StatsScaleError(
            f"Cannot tell which term {engine} is evaluating, so its constants might be lost. "
            f"This release of {engine} works in a way that statsscale does not know: upgrade "
            f"statsscale, or install an earlier {engine}."
        )
    return "", {}


def calling_term() -> str | None:
    """Name the factor that a formula engine is evaluating, if one is."""
    function, variables = _engine_frame(
        "patsy.eval._eval",
        "formulaic.materializers.base._evaluate",
        "formulaic.utils.variables._get_ast_node_variables",  # a trial run, thrown away
    )
    if function == "patsy.eval._eval":
        return str(variables["self"].name())
    return str(variables["expr"]) if function.endswith("_evaluate") else None


def is_called_by_group() -> bool:
    """Tell whether statsmodels is building a mixed model's `vc_formula`, one group at a time."""
    for name, frame in _frames():
        if name.startswith("statsmodels.") and name.endswith(".from_formula"):
            return "mixed_linear_model" in name and "vc_name" in frame.f_locals
    return False


def link_sibling_factors() -> None:
    """Let each factor that patsy is learning reach the others' states.

    statsmodels drops the response's design info along with any incomplete row. This keeps a
    scaled response's constants within reach of the right-hand side, which it retains.
    """
    function, variables = _engine_frame("patsy.build._factors_memorize")
    states = variables["factor_states"] if function else {}
    for state in states.values():
        state.setdefault(SIBLINGS, states)
