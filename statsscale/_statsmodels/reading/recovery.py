"""Rebuilding a design that statsmodels did not keep, from its column names and the frame.

The names only suggest a formula. It counts if it reproduces the fitted matrix.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import patsy

from statsscale._engines import read_design, spec_of
from statsscale._engines.patsy_factor import model_description
from statsscale._statsmodels.reading.rows import agree, fitted_matrix, kept_rows, numbered_frame
from statsscale._syntax.tokens import nested_tokens
from statsscale._transforms.functions import in_scope
from statsscale._transforms.scale import scale
from statsscale._typing import Model


def recover_spec(model: Model, part: str, names: Sequence[Any], main: Any) -> Any:
    """Return a description of `part` in the engine of the description `main`, or None."""
    matrix = fitted_matrix(model, part)
    if matrix is None or getattr(model.data, "frame", None) is None or (matrix == 1).all():
        return None
    ones = (matrix == 1).all(axis=0)
    terms = ["1" if one else _term(str(name)) for name, one in zip(names, ones, strict=True)]
    if any(term.isdigit() for term, one in zip(terms, ones, strict=True) if not one):
        return None
    text = " + ".join(dict.fromkeys(["1" if ones.any() else "0", *terms]))
    caller = {"np": np, **getattr(read_design(main).engine, "names", {})}  # formulaic keeps none
    for ours in (True, False):
        try:
            built = build(
                text, numbered_frame(model), caller, isinstance(main, patsy.DesignInfo), ours
            )
            if agree(np.asarray(built.reindex(kept_rows(model))), matrix):
                return spec_of(built)
        except Exception:  # the user's code, on a frame that may have changed
            continue
    return None


def build(text: str, frame: Any, names: Mapping[str, Any], with_patsy: bool, ours: bool) -> Any:
    """Build a one-sided formula, with our transforms or with the engine's."""
    others = {name: value for name, value in names.items() if value is not scale}
    if with_patsy:
        description = model_description(text) if ours else str(text)
        env = patsy.EvalEnvironment([others])
        return patsy.dmatrix(description, frame, eval_env=env, return_type="dataframe")
    from statsmodels.formula._manager import FormulaManager  # not in 0.14, which is patsy only

    context = others | in_scope(others) if ours else others
    return FormulaManager("formulaic").get_matrices(str(text), frame, eval_env=context)


def _term(column: str) -> str:
    """Drop the level or column number that follows each factor's name."""
    kept, previous = "", 0
    for match, around in nested_tokens(column):
        if not around or around[0].opener != "[":
            kept += column[previous : match.end()]
        previous = match.end()
    return kept
