"""Translation between each formula engine and the neutral `Design`.

Everything that relies on the internals of patsy or formulaic is here.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import patsy

from statsscale._algebra.design import Design
from statsscale._engines import patsy_design
from statsscale._engines.patsy_factor import ScaleFactor
from statsscale._engines.patsy_saving import SavedDesignInfo
from statsscale._errors import StatsScaleError
from statsscale._scale.callstack import SIBLINGS
from statsscale._storage import restorer


def read_design(spec: Any, dtypes: Mapping[Hashable, Any] | None = None) -> Design:
    """Describe a patsy ``DesignInfo`` or a formulaic ``ModelSpec``."""
    if isinstance(spec, patsy.DesignInfo) and spec.factor_infos is not None:
        return patsy_design.read(spec, dtypes)
    if hasattr(spec, "transform_state") and spec.structure is not None:
        from statsscale._engines import formulaic_design  # formulaic is optional

        return formulaic_design.read(spec, dtypes)
    raise StatsScaleError(
        f"This {type(spec).__name__} does not describe the terms of a design. Pass the "
        "design_info of a patsy design matrix, or the model_spec of one formulaic matrix."
    )


def spec_of(matrix: Any) -> Any:
    """Return the description that an engine attached to `matrix`, if it is still there."""
    if hasattr(type(matrix), "model_spec"):
        return matrix.model_spec
    spec = getattr(matrix, "__dict__", {}).get("design_info")
    return spec if getattr(spec, "factor_infos", None) is not None else None


def saveable(spec: Any, hidden: Iterable[Hashable] = ()) -> Any:
    """Return a twin of `spec` that pickles; columns named in `hidden` hide the caller's names."""
    if type(spec) is patsy.DesignInfo:
        twin = object.__new__(SavedDesignInfo)
        twin.__dict__.update(vars(spec), hidden=frozenset(hidden))
        return twin
    return _saved_model_spec(spec.__getstate__()) if type(spec).__name__ == "ModelSpec" else spec


@restorer("model spec")
def _saved_model_spec(fields: dict[str, Any]) -> Any:
    from statsscale._engines.formulaic_saving import SavedModelSpec

    return SavedModelSpec(**fields)


def uses_statsscale(spec: Any) -> bool:
    """Tell whether `spec`, or the response beside it, holds our `scale` or our factors."""
    if isinstance(spec, patsy.DesignInfo):
        infos = (spec.factor_infos or {}).items()
        return any(isinstance(f, ScaleFactor) or SIBLINGS in info.state for f, info in infos)
    return _is_marked(getattr(spec, "transform_state", None))


def _is_marked(state: Any) -> bool:
    return isinstance(state, dict) and (
        "statsscale" in state or any(map(_is_marked, state.values()))
    )
