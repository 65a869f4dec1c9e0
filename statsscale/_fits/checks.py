"""Refusing a conversion that would leave scaled numbers somewhere that it cannot reach."""

import re

from statsscale._engines.arrays import ArrayEngine
from statsscale._errors import StatsScaleError
from statsscale._fits.conversion import Conversion
from statsscale._fits.parts import SCALING_CALL
from statsscale._typing import Model


def refuse_hidden_scaling(model: Model, conversion: Conversion) -> None:
    given = conversion.recipe.given

    def given_in(name: str) -> list[str]:
        return [each for each in given if re.search(rf"(?<!\w){re.escape(each)}(?!\w)", name)]

    components = getattr(model, "exog_vc", None)
    for component, groups in (
        zip(components.names, components.colnames, strict=True) if components else ()
    ):
        for name in {str(name) for names in groups for name in names}:
            if SCALING_CALL.search(name) or given_in(name):
                raise StatsScaleError(
                    f"Cannot convert the variance component {component!r}: {name} is scaled, and "
                    "vc_formula scales within each group. Use the raw variable there, or move "
                    "it to re_formula."
                )
    for design in conversion.designs.values():
        for name in design.names if isinstance(design.engine, ArrayEngine) else ():
            if name not in given and re.search(r"[:*^(]", name) and given_in(name):
                raise StatsScaleError(
                    f"Cannot convert the column {name!r}: it seems to be made from "
                    f"{given_in(name)[0]!r}, and no formula says how. Fit from a formula, or "
                    "give this column its own center and scale."
                )
