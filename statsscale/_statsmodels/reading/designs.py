"""Finding the design of each part of a model: the main one, the response, and any others."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import patsy

from statsscale._algebra.columns import column_design
from statsscale._algebra.design import Design, Engine, Factor
from statsscale._engines import read_design, require_constants, spec_of
from statsscale._engines.patsy_design import response_info
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.families import family_of
from statsscale._statsmodels.kept import KEPT_SPECS
from statsscale._statsmodels.reading.recovery import recover_spec
from statsscale._statsmodels.reading.rows import fitted_matrix
from statsscale._statsmodels.reading.snapshot import column_dtypes
from statsscale._statsmodels.versions import SPEC_ATTRIBUTE
from statsscale._storage import SCALED_INSIDE_GROUPS
from statsscale._syntax.expression import SCALING_CALL
from statsscale._typing import Model


def read_designs(model: Model) -> dict[str, Design]:
    """Describe the designs of a snapshot's `model`, keeping on it what had to be recovered."""
    dtypes = column_dtypes(model)
    vars(model.data)[KEPT_SPECS].update(known_specs(model.data))
    designs = {
        part: _read_part(model, part, dtypes) for part in family_of(model).layout(model).parts
    }
    if "main" not in designs:
        raise StatsScaleError("This model has no columns, so there is nothing to convert.")
    if (response := _read_response(model, designs["main"].engine, dtypes)) is not None:
        designs["response"] = response
    for design in designs.values():
        require_constants(design)
    return designs


def _main_spec(model: Model) -> Any:
    data = vars(model.data)
    found = (
        vars(model).get(family_of(model).spec_attribute),
        data.get(SPEC_ATTRIBUTE),
        data[KEPT_SPECS].get("main"),
    )
    return next((spec for spec in found if spec is not None), None)


def known_specs(data: Any) -> dict[str, Any]:
    """Gather the descriptions that are only attached to matrices, which lose them easily."""
    specs = {"response": spec_of(data.orig_endog)}
    if (spec := vars(data).get(SPEC_ATTRIBUTE)) is None:
        specs["main"] = _attached_spec(data.orig_exog)
    elif specs["response"] is None and isinstance(spec, patsy.DesignInfo):
        specs["response"] = response_info(spec, _response_name(data))
    return {part: s for part, s in specs.items() if s is not None} | vars(data).get(KEPT_SPECS, {})


def _attached_spec(matrix: Any) -> Any:
    """Return the description on `matrix`, unless its columns were changed after it was built."""
    spec = spec_of(matrix)
    return spec if spec and _has_columns(matrix, spec.column_names) else None


def _has_columns(matrix: Any, names: Sequence[str]) -> bool:
    return not isinstance(matrix, pd.DataFrame) or list(matrix.columns) == list(names)


def _response_name(data: Any) -> Any:
    """Name the response as it was fitted, whatever the user has called it since."""
    if isinstance(data.orig_endog, pd.DataFrame):
        names = list(data.orig_endog.columns)
        return names if len(names) > 1 else names[0]
    return data.ynames


def _read_part(model: Model, part: str, dtypes: Any) -> Design:
    family, specs = family_of(model), vars(model.data)[KEPT_SPECS]
    names, passed = family.column_names(model, part), family.as_passed(model, part)
    if part != "main" and part not in specs:
        specs[part] = _attached_spec(passed) or recover_spec(model, part, names, _main_spec(model))
    spec = _main_spec(model) if part == "main" else specs[part]
    if spec is None:
        return _column_design(model, part, names)
    design = read_design(spec, dtypes, opens_groups=SCALED_INSIDE_GROUPS not in vars(model.data))
    labels = getattr(passed, "columns", design.names) if part == "main" else design.names
    if len(design.names) != len(names) or design.names != list(labels[: len(names)]):
        raise StatsScaleError(
            "Cannot convert this fit: its columns are not those of its formula's terms. Leave out "
            "drop_cols, and write the wanted columns as terms."
        )
    return design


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
    elif intercept is not None and (
        intercept >= len(names) or (matrix is not None and matrix[0, intercept] != 1)
    ):
        intercept = None
    return family_of(model).describe_columns(model, part, intercept) or column_design(
        names, intercept
    )


def _read_response(model: Model, engine: Engine, dtypes: Any) -> Design | None:
    specs, spec = vars(model.data)[KEPT_SPECS], _main_spec(model)
    name = _response_name(model.data)
    if isinstance(name, list):
        if family_of(model).is_linear(model) or any(SCALING_CALL.search(str(n)) for n in name):
            raise StatsScaleError(
                f"Cannot convert a fit of several responses, {name}. Fit one at a time."
            )
        return None
    if "response" not in specs and "formula" in vars(model.data) and spec is not None:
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
