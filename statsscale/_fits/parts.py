"""Finding the design of each part of a model: the main one, the response, and any others."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import patsy

from statsscale._algebra.design import Design, Engine, Factor
from statsscale._engines import read_design, spec_of
from statsscale._engines.arrays import column_design
from statsscale._engines.patsy_design import response_info
from statsscale._errors import StatsScaleError
from statsscale._fits.families import family_of
from statsscale._fits.recovery import numbered_precision, recover_spec
from statsscale._fits.rows import fitted_matrix
from statsscale._fits.snapshot import SPECS, column_dtypes
from statsscale._fits.versions import SPEC
from statsscale._syntax.expression import SCALING_NAMES, is_scaling_call, key, parse
from statsscale._typing import Model

SCALING_CALL = re.compile(rf"(?<!\w)(?:{'|'.join(SCALING_NAMES)})\(")


def read_parts(model: Model) -> dict[str, Design]:
    """Describe the designs of a snapshot's `model`, keeping on it what had to be recovered."""
    designs, dtypes = {}, column_dtypes(model)
    vars(model.data)[SPECS].update(known_specs(model.data))
    for part in family_of(model).parts:
        if names := column_names(model, part):
            designs[part] = _read_part(model, part, names, dtypes)
    if (response := _read_response(model, designs["main"].engine, dtypes)) is not None:
        designs["response"] = response
    for design in designs.values():
        refuse_unknown_scaling(design)
    return designs


def main_spec(model: Model) -> Any:
    found = (vars(model).get(SPEC), vars(model.data).get(SPEC), vars(model.data)[SPECS].get("main"))
    return next((spec for spec in found if spec is not None), None)


def known_specs(data: Any) -> dict[str, Any]:
    """Gather the descriptions that are only attached to matrices, which lose them easily."""
    specs = {"response": spec_of(data.orig_endog)}
    if (spec := vars(data).get(SPEC)) is None:
        attached = spec_of(data.orig_exog)
        if attached and list(attached.column_names) == list(data._get_names(data.orig_exog)):
            specs["main"] = attached
    elif specs["response"] is None and isinstance(spec, patsy.DesignInfo):
        specs["response"] = response_info(spec, _response_name(data))
    return {part: s for part, s in specs.items() if s is not None} | vars(data).get(SPECS, {})


def _response_name(data: Any) -> Any:
    """Name the response as it was fitted, whatever the user has called it since."""
    if isinstance(data.orig_endog, pd.DataFrame):
        names = list(data.orig_endog.columns)
        return names if len(names) > 1 else names[0]
    return data.ynames


def column_names(model: Model, part: str) -> list[Any]:
    """Name the columns of one part's matrix; `exog_names` may list other parameters too."""
    names = model.exog_names
    if part == "random":
        return list(model.data.exog_re_names) if model.k_re else []
    if part == "inflation":
        return [name.removeprefix("inflate_") for name in names[: model.k_inflate]]
    if part == "precision":
        return [name.removeprefix("precision-") for name in names[-model.exog_precision.shape[1] :]]
    start = getattr(model, "k_inflate", 0)
    for matrix in (model.exog, model.data.orig_exog):
        if matrix is not None:
            return list(names[start : start + (*np.shape(matrix), 1)[1]])
    if (spec := main_spec(model)) is not None:
        return list(names[start : start + len(spec.column_names)])
    if len(family_of(model).parts) > 1 or vars(model).get("k_extra"):
        raise StatsScaleError("This fit's data were removed. Convert it before remove_data().")
    return list(names)


def _read_part(model: Model, part: str, names: Sequence[Any], dtypes: Any) -> Design:
    specs = vars(model.data)[SPECS]
    if part != "main" and part not in specs:
        specs[part] = _attached_spec(model, part) or recover_spec(
            model, part, names, main_spec(model)
        )
    spec = main_spec(model) if part == "main" else specs[part]
    if spec is None:
        return _column_design(model, part, names)
    design = read_design(spec, dtypes)
    if len(design.names) != len(names):
        raise StatsScaleError(
            "Cannot convert this fit: columns were dropped from within a term of its formula. "
            "Leave out drop_cols, and write the wanted columns as terms."
        )
    return design


def _attached_spec(model: Model, part: str) -> Any:
    if part == "inflation":
        return spec_of(model.model_infl.data.orig_exog)
    return spec_of(model.data.exog_re) if part == "random" else None


def _column_design(model: Model, part: str, names: Sequence[Any]) -> Design:
    for name in map(str, names):
        if SCALING_CALL.search(name):
            raise StatsScaleError(
                f"Cannot convert {name} in the {part} design: statsmodels kept no constants for "
                "it, and the frame does not reproduce it. Fit again through statsscale.api, or "
                "rename the column and pass center and scale."
            )
    matrix = fitted_matrix(model, part)
    intercept = model.data.const_idx if part == "main" else None
    if matrix is not None and part not in ("main", "response"):
        intercept = next((j for j, column in enumerate(matrix.T) if (column == 1).all()), None)
    elif matrix is not None and intercept is not None and matrix[0, intercept] != 1:
        intercept = None
    if part == "precision" and names[0] == "1" and hasattr(model, "formula"):
        return numbered_precision(model, intercept)
    return column_design(names, intercept)


def _read_response(model: Model, engine: Engine, dtypes: Any) -> Design | None:
    specs, spec = vars(model.data)[SPECS], main_spec(model)
    name = _response_name(model.data)
    if isinstance(name, list):
        if family_of(model).is_linear(model) or any(SCALING_CALL.search(str(n)) for n in name):
            raise StatsScaleError(
                f"Cannot convert a fit of several responses, {name}. Fit one at a time."
            )
        return None
    if "response" not in specs and hasattr(model, "formula"):
        if not isinstance(spec, patsy.DesignInfo):
            from statsscale._engines.formulaic_design import response_design

            return response_design(spec, name, dtypes)
        if not SCALING_CALL.search(name):
            return engine.arrange([(Factor(name, name),)])
        specs["response"] = recover_spec(model, "response", [name], spec)
    if specs.get("response") is None:
        return _column_design(model, "response", [name])
    design = read_design(specs["response"], dtypes)
    return design if len(design.names) == 1 else None


def refuse_unknown_scaling(design: Design) -> None:
    for factor in design.factors:
        for call in parse(factor.code).calls if factor.levels is None else ():
            if is_scaling_call(call) and key(call) not in factor.constants:
                raise StatsScaleError(
                    f"Cannot convert {factor.name}: {key(call.func)} kept no constants, so it "
                    "would also rescale each new batch in predict. Fit again with a plain "
                    "scale(...), after `from statsscale import scale`."
                )
