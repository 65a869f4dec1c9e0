"""The unit that a variable is measured in, in the design of scaled or standardized results."""

import ast
from collections.abc import Iterator

from statsscale._algebra.design import Constants, Factor
from statsscale._algebra.forms import variable_key
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.reading.fit import Fit
from statsscale._syntax.expression import first_argument, key, parse, variable_name, variables_in


def unit_of(fit: Fit, variable: str) -> float:
    """Return how many raw units of `variable` make one in the results that were passed."""
    conversion = fit.passed if fit.passed and fit.passed.own_recipe else None
    if conversion and conversion.recipe.by_column:
        raw = conversion.main.steps[0].target.design
        standard = (conversion.recipe.standard or {})["main"]
        uses = {}
        for term in (
            t
            for t in raw.terms
            if any(variable in variables_in(parse(f.code).tree, [variable]) for f in t.factors)
        ):
            for name in (name for block in term.blocks for name in block.names("")):
                is_own = [variable_name(parse(f.code).tree, [variable]) for f in term.factors] == [
                    variable
                ]
                scale = standard.get(variable_key(name), Constants.of()).at(0)[1]
                uses[name] = {scale if is_own or scale == 1 else None}
    else:
        factors = (conversion.main.target if conversion else fit.designs["main"]).factors
        uses = {
            f.name: set(_units(parse(f.code).tree, f, variable))
            for f in factors
            if variable in variables_in(parse(f.code).tree, [variable])
        }
    [unit, *others] = set().union(*uses.values())
    if unit is None or others:
        raise StatsScaleError(
            f"{variable!r} has no single unit in these results: it is scaled in two ways, or only "
            f"within a larger expression ({', '.join(uses)}). Leave raw=True."
        )
    return unit


def _units(node: ast.AST, factor: Factor, variable: str) -> Iterator[float | None]:
    """Yield the scale around each use of `variable`; None if it is that of a larger expression."""
    if isinstance(node, ast.expr) and variable_name(node, [variable]) == variable:
        yield 1.0
    elif isinstance(node, ast.Call) and key(node) in factor.constants:
        inner, scale = first_argument(node), factor.constants[key(node)].at(0)[1]
        is_direct = variable_name(inner, [variable]) is not None or key(inner) in factor.constants
        for unit in _units(inner, factor, variable):
            yield unit * scale if unit is not None and (is_direct or scale == 1) else None
    elif variable in variables_in(node, [variable]):
        for child in ast.iter_child_nodes(node):
            yield from _units(child, factor, variable)
