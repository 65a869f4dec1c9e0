"""A ModelSpec that still predicts once it is loaded where statsmodels is set to use patsy."""

from typing import Any

import formulaic
import numpy as np
import pandas as pd
import patsy

from statsscale._storage import stored
from statsscale._transforms.columns import as_pandas
from statsscale._transforms.functions import FUNCTIONS
from statsscale._transforms.stateful import add_to_formulaic


class SavedModelSpec(formulaic.ModelSpec):
    """To patsy, this is a formula with one factor: the matrix that formulaic builds."""

    def __reduce__(self) -> tuple:
        return stored("model spec", formulaic.ModelSpec.__getstate__(self))

    def __contains__(self, text: str) -> bool:  # statsmodels looks for a tilde
        return False

    def describe(self) -> str:
        return str(self.formula)

    def __patsy_get_model_desc__(self, eval_env: patsy.EvalEnvironment) -> patsy.ModelDesc:
        return patsy.ModelDesc([], [patsy.Term([_WholeMatrix(self)])])


class _WholeMatrix(patsy.LookupFactor):
    def __init__(self, spec: formulaic.ModelSpec) -> None:
        super().__init__("design")
        self._spec = spec

    def eval(self, memorize_state: dict, data: Any) -> Any:
        return build_all_rows(self._spec, as_pandas(data).reset_index(drop=True))


def build_all_rows(spec: Any, frame: pd.DataFrame) -> Any:
    # Some releases of formulaic take pandas' text types for numbers.
    text = [
        n for n in spec.encoder_state if n in frame and pd.api.types.is_string_dtype(frame[n].dtype)
    ]
    frame = frame.astype(dict.fromkeys(text, object))
    built = spec.update(na_action="drop", output="pandas").get_model_matrix(frame)
    return np.asarray(built.reindex(frame.index), dtype=float)


def loaded(fields: dict[str, Any]) -> SavedModelSpec:
    """In a new process, formulaic must again be told of the functions that the formula calls."""
    for call, state in fields["transform_state"].items():
        if "statsscale" in state and (name := call.partition("(")[0]) in FUNCTIONS:
            add_to_formulaic(FUNCTIONS[name])
    return SavedModelSpec(**fields)
