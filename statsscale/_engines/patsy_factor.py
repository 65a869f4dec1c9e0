"""The patsy factor behind `statsscale.formula`, and the state that patsy keeps for a factor."""

import ast
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins
from patsy.categorical import _CategoricalBox
from patsy.eval import ast_names
from patsy.state import Center, Standardize

from statsscale._syntax.bitwise import refuse_bitwise
from statsscale._syntax.colons import find_scale_calls
from statsscale._syntax.expression import parse
from statsscale._transforms.callstack import calling_term
from statsscale._transforms.columns import complete_rows, like, read_columns
from statsscale._transforms.functions import in_scope

_PRODUCT = "_statsscale_product"


class _SkipsMissing:
    """Makes one of patsy's own transforms learn from the complete rows, not from NaN."""

    def memorize_chunk(self, x: Any, *args: Any, **keywords: Any) -> None:
        super().memorize_chunk(complete_rows(x), *args, **keywords)  # type: ignore[misc]

    def transform(self, x: Any, *args: Any, **keywords: Any) -> Any:
        x = _without_na(x, categorical=False)
        return super().transform(x, *args, **keywords)  # type: ignore[misc]


SKIPPING = {each: type(each.__name__, (_SkipsMissing, each), {}) for each in (Center, Standardize)}


class ScaleFactor(patsy.EvalFactor):
    """A factor that finds our transforms, multiplies by colons in `scale`, and takes any dtype."""

    def __init__(self, code: str, origin: patsy.Origin | None = None) -> None:
        super().__init__(code, origin)
        self.typed: str = self.code
        if colons := find_scale_calls(self.typed).colons:
            ends = zip([-1, *colons], [*colons, None], strict=True)
            self.typed = ":".join(self.typed[start + 1 : end].strip() for start, end in ends)
            self.code: str = _with_product_calls(self.typed)

    def name(self) -> str:
        return self.typed

    def memorize_passes_needed(self, state: dict, eval_env: patsy.EvalEnvironment) -> int:
        ours = in_scope(eval_env.namespace)
        bound = patsy.EvalEnvironment([ours, eval_env.namespace], eval_env.flags)
        passes = super().memorize_passes_needed(state, bound)
        # The calls are bound by now, so a bare name can go back to being the user's variable.
        own = {name: eval_env.namespace[name] for name in ours if name in eval_env.namespace}
        spaces = [{_PRODUCT: _product, **own}, state["eval_env"].namespace]
        state["eval_env"] = patsy.EvalEnvironment(spaces, eval_env.flags)
        for slot, transform in state["transforms"].items():
            if type(transform) in SKIPPING:
                state["transforms"][slot] = SKIPPING[type(transform)]()
        return int(passes)

    def eval(self, memorize_state: dict, data: Any) -> Any:
        floats = {
            n: _floats(data[n], self.typed) for n in memorize_state.get("floats", ()) if n in data
        }
        value = super().eval(memorize_state, ChainMap(floats, data) if floats else data)
        if not isinstance(value, _CategoricalBox):
            return _coded(_without_na(value, categorical=False), None, memorize_state)
        column = _without_na(value.data, categorical=True)
        if value.levels is None and isinstance(column, pd.Series):
            return _coded(column, value, memorize_state)
        return _CategoricalBox(column, value.contrast, value.levels)


def _coded(column: Any, box: _CategoricalBox | None, state: dict) -> Any:
    """Hand over a factor as a Categorical with its fitted levels, where those are known.

    patsy reads the codes of that, looks up anything else row by row, and refuses other levels.
    """
    contrast, dtype = box and box.contrast, getattr(column, "dtype", None)
    is_categorical = isinstance(dtype, pd.CategoricalDtype)
    levels = state.setdefault("levels", tuple(column.dtype.categories) if is_categorical else None)
    if levels is not None and (is_categorical or dtype == np.dtype(object)):
        codes, found = pd.factorize(column)
        position = {level: i for i, level in enumerate(levels)}
        if all(value in position for value in found):
            recoded = np.array([*(position[value] for value in found), -1])[codes]
            coded = pd.Categorical.from_codes(
                recoded, pd.Index(levels, object, tupleize_cols=False)
            )
            coded.contrast = contrast
            return coded
    return _CategoricalBox(column, contrast, None) if box or is_categorical else column


def remember_levels(info: patsy.DesignInfo) -> None:
    for each in info.factor_infos.values():
        each.state["levels"] = each.categories


class _TypedFactor(ScaleFactor):
    """A factor as the user has just typed it. Those of saved fits are not checked again."""

    def eval(self, memorize_state: dict, data: Any) -> Any:
        refuse_bitwise(self.typed, data)
        return super().eval(memorize_state, data)


def model_description(text: str) -> patsy.ModelDesc:
    parsed = patsy.ModelDesc.from_formula(text)
    return patsy.ModelDesc(
        *(
            [patsy.Term([_TypedFactor(f.code, f.origin) for f in term.factors]) for term in terms]
            for terms in (parsed.lhs_termlist, parsed.rhs_termlist)
        )
    )


def _with_product_calls(typed: str) -> str:
    expression = parse(typed)

    def replace(node: ast.expr) -> str | None:
        if not expression.is_colon(node):
            return None
        operands = (expression.text(part, replace) for part in expression.colon_operands(node))
        return f"{_PRODUCT}({', '.join(operands)})"

    return expression.text(expression.tree, replace)


def _floats(values: Any, term: str | None = None) -> Any:
    return like(values, read_columns(values, term).values.astype(float, copy=False))


def _product(*operands: Any) -> Any:
    return reduce(np.multiply, (_floats(each, calling_term()) for each in operands))


def _without_na(value: Any, categorical: bool) -> Any:
    """Turn pandas' NA, which patsy cannot read, into NaN, and its dtypes into NumPy's."""
    if not isinstance(value, pd.Series) or isinstance(value.dtype, pd.CategoricalDtype):
        return value
    if isinstance(value.dtype, np.dtype) and value.dtype != object:
        return value
    if value.dtype.kind in "fiu" and not categorical:
        return _floats(value)
    plain = value.to_numpy(dtype=object, na_value=np.nan)
    return pd.Series(plain, index=value.index, name=value.name, dtype=object)


def environment(factor: patsy.EvalFactor, state: dict) -> dict[str, Any]:
    """Collect the caller's names that `factor` uses."""
    namespace = state["eval_env"].namespace
    names = (name for name in ast_names(factor.code) if name in namespace and name != _PRODUCT)
    found = {name: namespace[name] for name in names}
    return {n: v for n, v in found.items() if v is not getattr(patsy.builtins, n, None)}


def stateful_calls(factor: patsy.EvalFactor, state: dict) -> Iterator[tuple[ast.Call, str]]:
    """Pair each stateful call with its key in ``state["transforms"]``, numbered as they come."""
    if not state["transforms"]:
        return
    count = 0
    for call in parse(factor.name()).calls:
        slot = f"_patsy_stobj{count}__{getattr(call.func, 'id', '')}__"
        if slot in state["transforms"]:
            count += 1
            yield call, slot


def fresh_state(factor: patsy.EvalFactor, names: Mapping[str, Any], floats: Iterable[str]) -> dict:
    """Start the state of `factor`, with transforms that have yet to be filled in."""
    state = {"floats": list(floats)}
    factor.memorize_passes_needed(state, patsy.EvalEnvironment([names]))
    return state
