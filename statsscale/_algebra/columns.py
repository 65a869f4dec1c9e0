"""A design that came as a matrix: each column is a variable of its own."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from statsscale._algebra.design import Block, Design, Engine, Factor, Term
from statsscale._algebra.forms import variable_key
from statsscale._errors import StatsScaleError
from statsscale._syntax.expression import function_name, parse, variables_in
from statsscale._typing import Array


def column_design(
    names: Sequence[Hashable], intercept: int | None, default: str = "const"
) -> Design:
    """Describe columns by their `names`; an intercept that is added will be called `default`."""
    labels = list(map(str, names))
    for label, count in Counter(labels).items():
        if count > 1:
            raise StatsScaleError(f"{count} columns are named {label!r}. Give each its own name.")
    engine = ArrayEngine()
    engine.intercept = default if intercept is None else labels[intercept]
    factors = [Factor(label, variable_key(label)) for label in labels]
    return engine.arrange([() if j == intercept else (f,) for j, f in enumerate(factors)])


class ArrayEngine(Engine):
    """Its factors are ``Q('x')`` and ``scale(Q('x'))``."""

    has_formulas = False

    def name(self, code: str) -> str:
        tree = parse(code).tree
        [variable] = variables_in(tree)
        return f"scale({variable})" if function_name(tree) == "scale" else variable

    def arrange(self, terms: Sequence[tuple[Factor, ...]]) -> Design:
        return Design([Term(factors, [Block(factors)]) for factors in terms], self)

    def evaluate(self, design: Design, frame: Any) -> Array:
        built = np.ones((len(frame), len(design.terms)))
        for j, term in enumerate(design.terms):
            for factor in term.factors:
                built[:, [j]] = frame[factor.variables]
                for constants in factor.constants.values():
                    built[:, [j]] = (built[:, [j]] - constants.center) / constants.scale
        return built
