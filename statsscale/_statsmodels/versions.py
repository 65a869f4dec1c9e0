"""Where statsmodels 0.14 and 0.15 differ."""

from collections.abc import Mapping
from typing import Any

import patsy

from statsscale._engines.choice import PATSY_ONLY

# The attribute that holds a formula engine's description of the design.
SPEC_ATTRIBUTE = "design_info" if PATSY_ONLY else "model_spec"


def eval_env(names: Mapping[str, Any]) -> Any:
    """Put `names` in the form that ``from_formula`` takes."""
    return patsy.EvalEnvironment([names]) if PATSY_ONLY else dict(names)
