"""Where statsmodels 0.14 and 0.15 differ."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import patsy
import statsmodels
import statsmodels.formula

from statsscale._typing import Array

_PATSY_ONLY = statsmodels.__version__.startswith("0.14.")

# The attribute that holds a formula engine's description of the design.
SPEC = "design_info" if _PATSY_ONLY else "model_spec"


def uses_formulaic() -> bool:
    return not _PATSY_ONLY and statsmodels.formula.options.formula_engine == "formulaic"


def eval_env(names: Mapping[str, Any]) -> Any:
    """Put `names` in the form that ``from_formula`` takes."""
    return patsy.EvalEnvironment([names]) if _PATSY_ONLY else dict(names)


def linear_constraints(hypotheses: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """Read `hypotheses` as ``f_test`` does: as C and d in C b = d."""
    if uses_formulaic():
        from statsmodels.formula._manager import FormulaManager

        read = FormulaManager().get_linear_constraints(hypotheses, names)
        matrix, values = read.constraint_matrix, read.constraint_values
    else:
        read = patsy.DesignInfo(names).linear_constraint(hypotheses)
        matrix, values = read.coefs, read.constants
    return np.asarray(matrix, dtype=float), np.asarray(values, dtype=float).ravel()
