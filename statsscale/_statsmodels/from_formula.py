"""What `statsscale.api` does around a model's ``from_formula``."""

import functools
import inspect
import re
import sys
from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
import patsy

from statsscale._engines import spec_of
from statsscale._engines.choice import uses_formulaic
from statsscale._engines.formula import formula
from statsscale._engines.frames import for_engine, restore_frame
from statsscale._engines.patsy_factor import remember_levels
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.components import with_components
from statsscale._statsmodels.error_structure import ErrorStructure
from statsscale._statsmodels.kept import KEPT_SPECS
from statsscale._statsmodels.reading.recovery import build
from statsscale._statsmodels.reading.snapshot import order_specs
from statsscale._statsmodels.versions import SPEC_ATTRIBUTE, eval_env
from statsscale._syntax.bitwise import refuse_bitwise
from statsscale._syntax.colons import find_scale_calls
from statsscale._transforms.columns import as_pandas
from statsscale._transforms.functions import FUNCTIONS, in_scope
from statsscale._transforms.scale import scale
from statsscale._typing import Indices, Model

FromFormula = TypeVar("FromFormula", bound=Callable[..., Model])


def with_scale(from_formula: FromFormula, name: str) -> FromFormula:
    """Wrap `from_formula` as the function `name` of `statsscale.api`, with the same signature."""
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
    wrapper.__module__, wrapper.__name__, wrapper.__qualname__ = "statsscale.api", name, name
    return cast(FromFormula, wrapper)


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

    def built(text: str, frame: Any) -> pd.DataFrame:
        return build(formula(text), frame, used, not uses_formulaic(), True)

    data = arguments["data"]
    is_frame = isinstance(data, pd.DataFrame) or hasattr(data, "to_pandas")
    if is_frame and isinstance(arguments["formula"], str):
        data = _rows_to_fit(data, arguments, is_mixed="vc_formula" in call.signature.parameters)
        named = [v for v in (*arguments.values(), *keywords.values()) if type(v) is str]
        text = " + ".join(map(str, _formulas(arguments)))
        arguments["data"] = for_engine(as_pandas(data), text, named)
        refuse_bitwise(text, arguments["data"], is_python=not uses_formulaic())
    frame = arguments["data"]
    if arguments.get("vc_formula") and "groups" in keywords:
        model = with_components(arguments | {"data": as_pandas(frame)}, built)
    else:
        model = from_formula(*call.args, **call.kwargs)
    if frame is not data:
        restore_frame(model, data)
    if isinstance(spec := vars(model.data).get(SPEC_ATTRIBUTE), patsy.DesignInfo):
        remember_levels(spec)
    order_specs(model)
    vars(model.data)[KEPT_SPECS] = specs = {}
    if arguments.get("re_formula") not in (None, "1"):  # statsmodels keeps no description of it
        specs["random"] = spec_of(built(arguments["re_formula"], frame))
    return model if structure is None else structure.applied_to(model)


def _formulas(arguments: Mapping[str, Any]) -> list[Any]:
    """List the main formula, and then any for random effects or a GEE's dependence."""
    others = [arguments.get("re_formula"), *(arguments.get("vc_formula") or {}).values()]
    others.append(arguments["kwargs"].get("dep_data"))
    return [arguments["formula"], *(each for each in others if isinstance(each, str))]


def _rows_to_fit(data: Any, arguments: dict[str, Any], is_mixed: bool) -> Any:
    """Apply `subset`, which some models ignore; and drop a mixed model's incomplete rows.

    Its own `missing` would do that too late for the designs of its random effects.
    """
    if (subset := arguments.pop("subset", None)) is not None:
        frame = as_pandas(data)
        rows = pd.Series(np.arange(len(frame)), frame.index).loc[subset].to_numpy()
        data = _take(frame, rows, arguments)
    groups = arguments["kwargs"].get("groups")
    if is_mixed and arguments.get("missing") == "drop" and groups is not None:
        frame = as_pandas(data)
        mentioned = names_in(" ".join(_formulas(arguments)), dict.fromkeys(frame))
        has_group = np.asarray(pd.notna(frame[groups] if isinstance(groups, str) else groups))
        rows = np.flatnonzero(frame[list(mentioned)].notna().all(axis=1) & has_group)
        data, arguments["missing"] = _take(frame, rows, arguments), "none"
    return data


def _take(frame: pd.DataFrame, rows: Indices, arguments: dict[str, Any]) -> pd.DataFrame:
    """Take `rows` of the frame, and of the arguments that have a value for each of its rows."""
    for holder in (arguments, arguments["kwargs"]):
        for name, value in holder.items():
            is_column = isinstance(value, pd.Series | np.ndarray | list) and name != "drop_cols"
            if is_column and np.shape(value) == (len(frame),) != rows.shape:
                holder[name] = (np.array(value) if type(value) is list else value).take(rows)
    return frame.iloc[rows]


def names_in(text: Any, names: Mapping[str, Any]) -> dict[str, Any]:
    """Pick those of the caller's `names` that a formula may mean, even in strings and backticks."""
    text = text.describe() if isinstance(text, patsy.ModelDesc) else str(text)
    words = {*re.findall(r"\w+", text), *text.split("`"), *re.split("['\"]", text)}
    return {word: names[word] for word in words if word in names}


def _names_used(arguments: Mapping[str, Any], names: Mapping[str, Any]) -> dict[str, Any]:
    """Pick those of the caller's `names` that the formulas mention, and add our transforms."""
    texts = _formulas(arguments)
    used = {name: value for each in texts for name, value in names_in(each, names).items()}
    text = " ".join(map(str, texts))
    for name in ("center", "standardize"):
        if f"{name}(" in text and name not in used and uses_formulaic():
            from statsscale._engines.formulaic_design import skipping_missing

            used[name] = skipping_missing(name)
    if uses_formulaic() and find_scale_calls(text).spans:
        if "scale" in getattr(arguments["data"], "columns", arguments["data"]):
            raise StatsScaleError(
                "Under formulaic, the column named 'scale' hides scale(...). Rename the column, "
                "or use the patsy engine."
            )
        used["scale"] = scale
    # patsy's factors bind ours themselves, but formulaic's do not.
    called = {name for name in in_scope(used) if re.search(rf"(?<![\w.]){name}\s*\(", text)}
    ours = {name: FUNCTIONS[name] for name in called - {"scale"}}
    return {"scale": scale} | used | ours
