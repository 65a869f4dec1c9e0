"""The null model of results from `fit_scaled`, which the same search fits when it is needed."""

from typing import Any

import numpy as np

from statsscale._likelihood.climb import first_height, search
from statsscale._statsmodels.attributes.copies import Cached, Overrides
from statsscale._statsmodels.families.family import Family
from statsscale._typing import Results


def _against_null(results: Any, name: str) -> Any:
    """Return the statistic `name`, which compares the fit with its null model.

    The null's likelihood is kept in the original fit, and so is saved with that.
    """
    source = results._change.old_results
    if source._cache.get("llnull") is None:
        _fit_null(source, results._change.family)
    return getattr(source, name)


def _fit_null(source: Results, family: Family) -> None:
    model = family.copy_model(source.model)
    for name in family.matrices.values():
        setattr(model, name, np.ones((len(model.endog), 0 if family.absorbs_constant else 1)))
    with np.errstate(all="ignore"):
        likelihood = family.fitting.likelihood(model, {})
        assert likelihood is not None
        start = first_height(likelihood, likelihood.starts)
        source._cache["llnull"] = search(likelihood, start).height.value if start else np.nan
    if "df_resid_null" in family.results_rules:  # which statsmodels' own null fit leaves behind
        source.k_null = len(likelihood.starts[0])
        source.df_resid_null = source.nobs - source.k_null


class NullFit(Overrides):
    llnull = Cached(_against_null)
    llr = Cached(_against_null)
    llr_pvalue = Cached(_against_null)
