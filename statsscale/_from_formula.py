"""What `statsscale.api` does around a model's ``from_formula``."""

import functools
import inspect
import sys
from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import patsy

from statsscale._engines import spec_of
from statsscale._engines.patsy_factor import remember_levels
from statsscale._errors import StatsScaleError
from statsscale._fits.recovery import build
from statsscale._fits.snapshot import SPECS, as_pandas
from statsscale._fits.versions import SPEC, eval_env, uses_formulaic
from statsscale._formula import formula
from statsscale._frames import for_engine, restore_frame
from statsscale._gls.structure import ErrorStructure
from statsscale._scale.transform import scale
from statsscale._syntax.colons import find_scale_calls, tokens
from statsscale._typing import Model


def with_scale(from_formula: Callable[..., Model]) -> Callable[..., Model]:
    signature = inspect.signature(from_formula)

    @functools.wraps(from_formula)
    def wrapper(*args: Any, **keywords: Any) -> Model:
        names = caller_names(keywords.pop("eval_env", None))
        try:
            return _build(from_formula, signature.bind(*args, **keywords), names)
        except Exception as error:
            if isinstance(error.__cause__, StatsScaleError):  # wrapped by the formula engine
                raise error.__cause__ from None
            raise

    wrapper.__signature__ = signature  # type: ignore[attr-defined]
    return wrapper


def caller_names(env: Any = None) -> Mapping[str, Any]:
    """Find the names that `eval_env` refers to, for the caller of this function's caller."""
    if isinstance(env, patsy.EvalEnvironment):
        return env.namespace
    if isinstance(env, Mapping):
        return env
    if env == -1:
        return {}
    frame = sys._getframe(2 + max((env or 1) - 1, 0))  # to statsmodels, 1 is the caller too
    return ChainMap(frame.f_locals, frame.f_globals)


def _build(
    from_formula: Callable[..., Model], call: inspect.BoundArguments, names: Mapping[str, Any]
) -> Model:
    arguments = call.arguments
    keywords = arguments.setdefault("kwargs", {})
    for name in {"formula", "re_formula"} & arguments.keys():
        if isinstance(arguments[name], str):
            arguments[name] = formula(arguments[name])
    used = _names_used(arguments, names)
    keywords["eval_env"] = eval_env(used)
    structure = keywords.pop("sigma") if isinstance(keywords.get("sigma"), ErrorStructure) else None

    data = arguments["data"]
    is_frame = isinstance(data, pd.DataFrame) or hasattr(data, "to_pandas")
    reads_frame_itself = {"re_formula", "groups"} & call.signature.parameters.keys()
    if is_frame and isinstance(arguments["formula"], str) and not reads_frame_itself:
        if arguments.get("subset") is not None:
            data, arguments["subset"] = as_pandas(data).loc[arguments["subset"]], None
        named = [v for v in (*arguments.values(), *keywords.values()) if type(v) is str]
        arguments["data"] = for_engine(as_pandas(data), arguments["formula"], named)

    model = from_formula(*call.args, **call.kwargs)
    if arguments["data"] is not data:
        restore_frame(model, data)
    if isinstance(spec := vars(model.data).get(SPEC), patsy.DesignInfo):
        remember_levels(spec)
    vars(model.data)[SPECS] = specs = {}
    if arguments.get("re_formula") not in (None, "1"):  # statsmodels keeps no description of it
        built = build(arguments["re_formula"], model.data.frame, used, not uses_formulaic(), True)
        specs["random"] = spec_of(built)
    return model if structure is None else structure.applied_to(model)


def _names_used(arguments: Mapping[str, Any], names: Mapping[str, Any]) -> dict[str, Any]:
    """Pick those of the caller's `names` that the formulas mention, and add our `scale`."""
    others = [arguments.get("re_formula"), *(arguments.get("vc_formula") or {}).values()]
    text = " ".join(str(each) for each in (arguments["formula"], *others) if each)
    words = {match.group() for match in tokens(text)}
    used = {word: names[word] for word in words if word in names}
    if uses_formulaic() and find_scale_calls(text).spans:
        if "scale" in getattr(arguments["data"], "columns", arguments["data"]):
            raise StatsScaleError(
                "Under formulaic, the column named 'scale' hides scale(...). Rename the column, "
                "or use the patsy engine."
            )
        used["scale"] = scale
    return {"scale": scale} | used  # for vc_formula, which statsmodels parses itself
