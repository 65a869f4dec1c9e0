"""Where statsmodels 0.14 and 0.15 differ, and what is kept on their objects."""

from collections.abc import Mapping
from typing import Any

import patsy
import statsmodels
import statsmodels.formula

_PATSY_ONLY = statsmodels.__version__.startswith("0.14.")

# The attribute that holds a formula engine's description of the design.
SPEC_ATTRIBUTE = "design_info" if _PATSY_ONLY else "model_spec"


# What this package keeps on a model's data, each by part. Saved files hold these names.
KEPT_SPECS = "statsscale_specs"  # descriptions of designs, which statsmodels would lose
# Where other columns were fitted: the map to them, the design's own, and if they are orthogonal.
BASES = "statsscale_bases"


def uses_formulaic() -> bool:
    return not _PATSY_ONLY and statsmodels.formula.options.formula_engine == "formulaic"


def sorts_terms() -> bool:
    return uses_formulaic() and statsmodels.formula.options.ordering == "sort"


def eval_env(names: Mapping[str, Any]) -> Any:
    """Put `names` in the form that ``from_formula`` takes."""
    return patsy.EvalEnvironment([names]) if _PATSY_ONLY else dict(names)
