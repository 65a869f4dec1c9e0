"""Refusing a conversion that would leave a wrong number behind."""

import re

import numpy as np

from statsscale._algebra.expansion import out_of_range
from statsscale._engines.arrays import ArrayEngine
from statsscale._errors import StatsScaleError
from statsscale._fits.conversion import Conversion
from statsscale._fits.names import flat_names
from statsscale._fits.parts import SCALING_CALL
from statsscale._typing import Model, Results


def refuse_hidden_scaling(model: Model, conversion: Conversion) -> None:
    """Refuse scaled variables in places that `conversion` does not reach."""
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


def require_in_range(results: Results, source: Results) -> None:
    """Refuse a table in which a number has overflowed, or a variance has vanished."""
    lost = ~np.isfinite(results.params.ravel("F")) & np.isfinite(source.params).all()
    cov = vars(source).get("cov_params_default", vars(source).get("normalized_cov_params"))
    if cov is not None:
        spread = np.nan_to_num(np.sqrt(abs(np.diag(cov))))[:, None]
        with np.errstate(all="ignore"):
            size = abs(results._conversion.apply(spread))[:, 0]
        lost |= ~(size < 1e150) | ((size > 0) & (size < 1e-150))
    if lost.any():
        raise out_of_range(flat_names(results)[np.argmax(lost)])
