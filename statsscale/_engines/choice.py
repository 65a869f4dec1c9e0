"""Which formula engine statsmodels is set to use."""

import statsmodels.formula

PATSY_ONLY = statsmodels.__version__.startswith("0.14.")


def uses_formulaic() -> bool:
    return not PATSY_ONLY and statsmodels.formula.options.formula_engine == "formulaic"


def sorts_terms() -> bool:
    return uses_formulaic() and statsmodels.formula.options.ordering == "sort"
