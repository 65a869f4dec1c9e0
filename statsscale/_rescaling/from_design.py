"""The conversion behind `Rescaling.from_design`, which has no fit to read."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from statsscale._algebra.design import Design
from statsscale._algebra.target import term_name
from statsscale._conversion.layout import Coefficients, Layout
from statsscale._conversion.parameter_map import Conversion
from statsscale._conversion.recipe import Recipe
from statsscale._engines import read_design, require_constants, scaled_elsewhere
from statsscale._errors import StatsScaleError, require_known


def convert_design(
    spec: Any, response: Any, absorbed: Collection[str]
) -> tuple[Conversion, list[int], list[int]]:
    """Return the conversion, the raw coefficients that it can give, and those that were fitted."""
    designs = {"main": (design := read_design(spec))}
    if response is None and (scaled := scaled_elsewhere(spec, design)):
        raise StatsScaleError(
            f"The formula also has {scaled[0]}, which is no part of this design. If that is the "
            "response, pass its design_info or model_spec as response. Pass response=False to "
            "leave it scaled."
        )
    if response is not None and response is not False:
        designs["response"] = read_design(response)
        if len(designs["response"].names) != 1:
            raise StatsScaleError("response must describe one column. Convert one at a time.")
    for each in designs.values():
        require_constants(each)

    absorbed = [absorbed] if isinstance(absorbed, str) else list(absorbed)
    layout = Layout([Coefficients(len(design.names))], design.engine.intercept in absorbed)
    conversion = Conversion(layout, designs, Recipe())
    if not conversion.changes:
        raise StatsScaleError(
            f"Nothing in {design.names[:5]} is scaled. Use scale(...) in the formula."
        )
    source, target = (list(_column_names(each)) for each in (design, conversion.main.target))
    require_known(absorbed, {design.engine.intercept}.union(*source, *target), "absorbed")
    is_fitted = np.array([names.isdisjoint(absorbed) for names in source])
    is_known: Any = ~conversion.apply(np.eye(len(source))[:, ~is_fitted]).any(axis=1)
    is_known &= [names.isdisjoint(absorbed) for names in target]
    return conversion, np.flatnonzero(is_known).tolist(), np.flatnonzero(is_fitted).tolist()


def _column_names(design: Design) -> Iterator[set[str]]:
    """Yield the two names that each column goes by: its own, and its term's."""
    for term in design.terms:
        for name in Design([term], design.engine).names:
            yield {name, term_name(term.factors, design.engine.intercept)}
