"""Reading ``within(scale(x), g)`` as the scaling of ``within(x, g)`` that it is."""

import ast
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from statsscale._algebra.design import Constants, Factor
from statsscale._syntax.expression import first_argument, key, parse
from statsscale._transforms.within import in_raw_units


def with_scalings_outside(
    factor: Factor, states: Mapping[str, Mapping[str, Any]]
) -> tuple[Factor, dict[str, tuple[str, dict[str, Any]]]]:
    """Rewrite the code of `factor`, which keeps its name.

    `states` has what each call of `within` or `between` learnt, by key. Also returned, by the key
    of each new call, are the key of the call that it came from and its own state.
    """
    expression, constants, derived = parse(factor.code), dict(factor.constants), {}

    def rewritten(node: ast.expr) -> str | None:
        state = states.get(key(node))
        if not isinstance(node, ast.Call) or state is None or state["is_scaled"]:
            return None
        argument = inner = first_argument(node)
        center, scale = 0.0, 1.0
        while isinstance(inner, ast.Call) and key(inner) in factor.constants:
            own_center, own_scale = factor.constants[key(inner)].at(0)
            center, scale = own_center + own_scale * center, own_scale * scale
            inner = first_argument(inner)
        if inner is argument:
            return None
        call = expression.text(node, lambda n: expression.text(inner) if n is argument else None)
        derived[key(parse(call).tree)] = key(node), in_raw_units(state, center, scale)
        if state["is_within"]:
            center = 0.0
        code = f"scale({call}, center={center!r}, scale={scale!r})"
        constants[key(parse(code).tree)] = Constants.of(center, scale)
        return code

    code = expression.text(expression.tree, rewritten) if states else factor.code
    return (replace(factor, code=code, constants=constants) if derived else factor), derived
