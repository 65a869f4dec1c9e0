"""Tests of converted coefficients, computed on the side where the covariance is well scaled."""

from typing import Any

import numpy as np

from statsscale._algebra.elimination import reduce_rows
from statsscale._conversion.estimates import moved_by, without_trimmed
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.attributes.copies import plain_class
from statsscale._statsmodels.attributes.rules import would_free
from statsscale._statsmodels.converted.converted import Converted
from statsscale._statsmodels.reading.constraints import (
    flat_names,
    linear_constraints,
    require_errors,
)
from statsscale._typing import Array


class Inference(Converted):
    """For converted results that have a covariance."""

    def _is_unchanged(self: Any, cov: Any = None) -> bool:
        """Also check `scale`, which the covariance may be made from, and that `cov` is ours."""
        if not hasattr(self, "cov_params_default"):
            change, now = self._change, self.scale
            fitted = change.times_factor(change.old_results.scale, change.family.scale_power)
            if not np.array_equal(now, fitted, equal_nan=True):
                return False
        is_own = cov is None or np.array_equal(cov, self.cov_params(), equal_nan=True)
        return is_own and super()._is_unchanged()

    def cov_params(
        self: Any,
        r_matrix: Any = None,
        column: Any = None,
        scale: Any = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        plain = np.ndim(r_matrix) == 0 or column is not None or scale is not None
        if plain or not self._is_unchanged(cov_p):
            return plain_class(self).cov_params(self, r_matrix, column, scale, cov_p, other)
        sides = [np.asarray(rows) for rows in (r_matrix, r_matrix if other is None else other)]
        left, right = map(self._as_fitted, sides)
        return left @ without_trimmed(self._change.old_results.cov_params()) @ right.T

    def _as_fitted(self: Any, rows: Array) -> Array:
        """Write combinations in the fitted parameters, with NaN for those that have no error."""
        conversion = self._change.conversion
        fitted = rows @ conversion.matrix[:, :-1]
        if conversion.undetermined is None:
            is_unknown = (rows != 0) @ np.isnan(np.diag(self.cov_params()))
        else:  # the sum of two undetermined coefficients may be determined
            is_unknown = moved_by(np.atleast_2d(fitted), conversion.undetermined)
        return np.where(is_unknown.reshape(*fitted.shape[:-1], 1), np.nan, fitted)

    def wald_test(
        self: Any,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        *args: Any,
        **keywords: Any,
    ) -> Any:
        native = plain_class(self).wald_test
        conversion, source = self._change.conversion, self._change.old_results
        if conversion.implied and (cov_p is not None or invcov is not None):
            raise StatsScaleError(would_free("A test with its own covariance", conversion.implied))
        if invcov is not None or not self._is_unchanged(cov_p):
            return native(self, r_matrix, cov_p, invcov, use_f, *args, **keywords)

        names = flat_names(self.model.data.cov_names)
        matrix, values = linear_constraints(r_matrix, names)
        require_errors(matrix, self.cov_params(), names)
        reduced = reduce_rows(*conversion.constraints_as_fitted(matrix, values))
        # With dependent rows put back as zeros, statsmodels gives its usual warning.
        dropped = len(matrix) - len(reduced.values)
        rows = np.pad(reduced.matrix, [(0, dropped), (0, 0)]), np.pad(reduced.values, (0, dropped))
        use_f = bool(self.use_t) if use_f is None else use_f
        return native(
            source, rows, without_trimmed(source.cov_params()), None, use_f, *args, **keywords
        )
