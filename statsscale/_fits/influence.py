"""Influence measures of converted results, taken from the working fit."""

from typing import Any

import numpy as np

from statsscale._fits.copies import cached, shallow_copy
from statsscale._typing import Array


def _invariant(name: str) -> property:
    return cached(lambda self: getattr(self._working, name), name)


def _converted_changes(influence: Any, changes: Array) -> Array:
    """Convert rows of changes in the working fit's coefficients."""
    conversion = influence.results._conversion
    return conversion.apply(np.asarray(changes).T / conversion.factor).T


def _leave_one_out(self: Any) -> dict[str, Array]:
    fits = self._working._res_looo
    changes = _converted_changes(self, self._working.results.params - fits["params"])
    ratio = fits["det_cov_params"] / np.linalg.det(self._working.results.cov_params())
    determinants = ratio * np.linalg.det(self.results.cov_params())
    return fits | {"params": self.results.params - changes, "det_cov_params": determinants}


class _ConvertedInfluence:
    _overrides = {
        **{
            name: _invariant(name)
            for name in (
                *("hat_matrix_diag", "hat_matrix_exog_diag", "cooks_distance", "cov_ratio"),
                *("resid_studentized", "d_fittedvalues", "d_fittedvalues_scaled", "d_linpred"),
                *("d_linpred_scaled", "dffits", "dffits_internal"),
            )
        },
        "_res_looo": cached(_leave_one_out, "_res_looo"),
        "d_params": cached(
            lambda self: _converted_changes(self, self._working.d_params), "d_params"
        ),
    }


def _get_influence(self: Any, *args: Any, **keywords: Any) -> Any:
    native = self._plain_class.get_influence
    influence = shallow_copy(native(self, *args, **keywords), _ConvertedInfluence)
    influence._working = working = native(self._working, *args, **keywords)
    influence._cache = {}
    for count in {"k_vars", "k_params"} & vars(working).keys():
        setattr(influence, count, getattr(working, count))
    return influence


class Influence:
    _overrides = {"get_influence": _get_influence}
