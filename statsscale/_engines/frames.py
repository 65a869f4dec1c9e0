"""Handing a formula engine a frame that it reads well, and the model the user's own."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from statsscale._engines.choice import uses_formulaic
from statsscale._syntax.tokens import nested_tokens
from statsscale._typing import Model

_MANY_ROWS = 2000  # with fewer, preparing the frame takes longer than it saves


def for_engine(frame: pd.DataFrame, formula: str, keep: Collection[str]) -> pd.DataFrame:
    """Give patsy text factors as categoricals, and no text that the formula cannot use.

    patsy looks up text row by row, and statsmodels copies every text column, used or not.
    formulaic drops incomplete rows by label, and takes nullable or Arrow text for numbers.
    """
    text = [name for name, dtype in frame.dtypes.items() if pd.api.types.is_string_dtype(dtype)]
    if uses_formulaic():
        known = ("object", "str")
        if odd := [n for n in text if str(n) in formula and str(frame.dtypes[n]) not in known]:
            frame = frame.astype(dict.fromkeys(odd, "category"))
        return frame if frame.index.is_unique else frame.reset_index(drop=True)
    if len(frame) < _MANY_ROWS or not frame.columns.is_unique:
        return frame
    prepared = frame.copy(deep=False)
    for name in (name for name in text if isinstance(name, str) and name not in keep):
        if name not in formula and name.isidentifier():
            del prepared[name]
        elif _is_only_a_factor(name, formula):
            codes, levels = pd.factorize(frame[name], sort=False)
            if pd.api.types.infer_dtype(levels) == "string":
                unsorted = pd.Categorical.from_codes(codes, pd.Index(levels, dtype=object))
                prepared[name] = unsorted.reorder_categories(sorted(levels))
    return prepared


def restore_frame(model: Model, frame: Any) -> None:
    """Undo `for_engine` on a model that was built from its result."""
    data = model.data
    if isinstance(frame, pd.DataFrame) and not data.frame.index.equals(frame.index):
        data.orig_endog.index = data.orig_exog.index = frame.index[data.orig_endog.index]
        data._cache.pop("row_labels", None)
    data.frame = frame


def _is_only_a_factor(name: str, formula: str) -> bool:
    """Tell whether `name` stands only as ``name`` or ``C(name, ...)``, right of the tilde."""
    scanned = list(nested_tokens(formula))
    words = [*(match.group() for match, _ in scanned), ""]
    if name not in words or {"levels", "==", "!=", "<", ">"} & set(words):
        return False
    for i, (match, around) in enumerate(scanned):
        if match.lastgroup == "string" and name in words[i]:
            return False
        if words[i] == name:
            calls = [each.owner for each in around if each.owner or each.opener != "("]
            bare = not calls and words[i + 1] not in (".", "[", "(") and words[i - 1] != "."
            in_c = calls == ["C"] and words[i - 2 : i] == ["C", "("] and words[i + 1] in (",", ")")
            if not ("~" in words[:i] and (bare or in_c)):
                return False
    return True
