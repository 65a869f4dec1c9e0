"""Where statsmodels 0.14 and 0.15 differ."""

from collections.abc import Mapping
from typing import Any

import patsy
import statsmodels
import statsmodels.formula

_PATSY_ONLY = statsmodels.__version__.startswith("0.14.")

# The attribute that holds a formula engine's description of the design.
SPEC = "design_info" if _PATSY_ONLY else "model_spec"


def uses_formulaic() -> bool:
    return not _PATSY_ONLY and statsmodels.formula.options.formula_engine == "formulaic"


def eval_env(names: Mapping[str, Any]) -> Any:
    """Put `names` in the form that ``from_formula`` takes."""
    return patsy.EvalEnvironment([names]) if _PATSY_ONLY else dict(names)
