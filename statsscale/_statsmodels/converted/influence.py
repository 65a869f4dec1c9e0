"""Influence measures of converted results, taken from the working fit."""

from typing import Any

import numpy as np

from statsscale._statsmodels.attributes.copies import (
    Overrides,
    cached,
    from_working,
    overriding,
    plain_class,
    shallow_copy,
)
from statsscale._statsmodels.converted.implied import with_designs
from statsscale._typing import Array


class Influence(Overrides):
    def get_influence(self: Any, *args: Any, **keywords: Any) -> Any:
        native = plain_class(self).get_influence
        influence = shallow_copy(
            native(with_designs(self), *args, **keywords), _SAME, _ConvertedInfluence
        )
        influence._working = working = native(self._spare_working(), *args, **keywords)
        influence._cache = {}
        for count in {"k_vars", "k_params"} & vars(working).keys():
            setattr(influence, count, getattr(working, count))
        return influence


_SAME = overriding(
    "cooks_distance cov_ratio d_fittedvalues d_fittedvalues_scaled d_linpred d_linpred_scaled "
    "dffits dffits_internal hat_matrix_diag hat_matrix_exog_diag resid_studentized",
    from_working,
)


class _ConvertedInfluence(Overrides):
    @cached
    def d_params(self: Any) -> Array:
        return _converted_changes(self, self._working.d_params)

    @cached
    def _res_looo(self: Any) -> dict[str, Array]:
        """The fits that leave out one row each."""
        fits, working = self._working._res_looo, self._working.results
        params = self.results.params - _converted_changes(self, working.params - fits["params"])
        ratio = fits["det_cov_params"] / np.linalg.det(working.cov_params())
        determinants = ratio * np.linalg.det(self.results.cov_params())
        return fits | {"params": params, "det_cov_params": determinants}


def _converted_changes(influence: Any, changes: Array) -> Array:
    """Convert rows of changes in the working fit's coefficients."""
    conversion = influence.results._change.conversion
    return conversion.apply(np.asarray(changes).T / conversion.factor).T
