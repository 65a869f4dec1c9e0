"""Translation between each formula engine and the neutral `Design`.

Everything that relies on the internals of patsy or formulaic is here.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import patsy

from statsscale._algebra.design import Design
from statsscale._engines import patsy_design
from statsscale._engines.patsy_factor import ScaleFactor
from statsscale._engines.patsy_saving import SavedDesignInfo
from statsscale._errors import StatsScaleError
from statsscale._storage import restorer
from statsscale._syntax.expression import SCALING_CALL, is_scaling_call, key, parse
from statsscale._transforms.callstack import SIBLINGS
from statsscale._transforms.stateful import Transform


def read_design(
    spec: Any, dtypes: Mapping[Hashable, Any] | None = None, opens_groups: bool = True
) -> Design:
    """Describe a patsy ``DesignInfo`` or a formulaic ``ModelSpec``.

    With `opens_groups`, a scaling inside `within` or `between` is read as one around it.
    """
    if isinstance(spec, patsy.DesignInfo) and spec.factor_infos is not None:
        return patsy_design.read(spec, dtypes, opens_groups)
    if hasattr(spec, "transform_state") and spec.structure is not None:
        from statsscale._engines import formulaic_design  # formulaic is optional

        return formulaic_design.read(spec, dtypes, opens_groups)
    raise StatsScaleError(
        f"This {type(spec).__name__} does not describe the terms of a design. Pass the "
        "design_info of a patsy design matrix, or the model_spec of one formulaic matrix."
    )


def require_constants(design: Design) -> None:
    """Refuse a function that is named like a scaling transform, but kept no constants."""
    for factor in design.factors:
        if factor.levels is not None:
            continue
        for call in parse(factor.code).calls:
            if is_scaling_call(call) and key(call) not in factor.constants:
                raise StatsScaleError(
                    f"Cannot convert {factor.name}: {key(call.func)} kept no constants, so it "
                    "would also rescale each new batch in predict. Fit again with a plain "
                    "scale(...), after `from statsscale import scale`."
                )


def in_column_order(spec: Any, columns: Sequence[Hashable], maybe_sorted: bool = False) -> Any:
    """Return `spec` with its terms in the order of `columns`, which formulaic's subsets lose.

    They also forget that their terms were sorted by name, which `maybe_sorted` restores.
    """
    if not hasattr(spec, "transform_state"):
        return spec
    if list(spec.column_names) == list(columns) and not maybe_sorted:
        return spec
    from statsscale._engines import formulaic_design

    return formulaic_design.in_column_order(spec, columns, maybe_sorted)


def scaled_elsewhere(spec: Any, design: Design) -> list[str]:
    """Name the scaling calls that were learnt along with `spec`, but are no part of it."""
    if isinstance(spec, patsy.DesignInfo):
        siblings = (info.state.get(SIBLINGS, {}) for info in spec.factor_infos.values())
        codes = {factor.name() for each in siblings for factor in each}
    else:
        codes = set(spec.transform_state)
    used = [factor.name for factor in design.factors]
    return sorted(c for c in codes if SCALING_CALL.search(c) and not any(c in n for n in used))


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
    from statsscale._engines.formulaic_saving import loaded

    return loaded(fields)


def uses_statsscale(spec: Any) -> bool:
    """Tell whether `spec`, or the response beside it, holds our transforms or our factors."""
    if isinstance(spec, patsy.DesignInfo):
        infos = (spec.factor_infos or {}).items()
        states = [info.state for _, info in infos]
        states += [other for state in states[:1] for other in state.get(SIBLINGS, {}).values()]
        transforms = (t for state in states for t in state.get("transforms", {}).values())
        return any(
            isinstance(each, ScaleFactor | Transform) for each in chain(dict(infos), transforms)
        )
    return _is_marked(getattr(spec, "transform_state", None))


def _is_marked(state: Any) -> bool:
    return isinstance(state, dict) and (
        "statsscale" in state or any(map(_is_marked, state.values()))
    )
