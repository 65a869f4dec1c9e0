"""Tests of converted coefficients, computed on the side where the covariance is well scaled."""

from functools import cached_property
from typing import Any

import numpy as np

from statsscale._algebra.elimination import reduce_rows
from statsscale._errors import StatsScaleError
from statsscale._fits.model import refusing
from statsscale._fits.names import flat_names
from statsscale._fits.results import Converted
from statsscale._fits.versions import linear_constraints
from statsscale._typing import Array, Results


def residual_df(results: Results) -> float:
    """Give the degrees of freedom that the fit's own tests use."""
    return float(getattr(results, "df_resid_inference", getattr(results, "df_resid", np.inf)))


class Inference(Converted):
    _overrides: Any = {}

    @cached_property
    def _map(self) -> Array:
        """The matrix of the conversion, with its offset as a last column."""
        size = self._source.params.size
        return self._conversion.apply(np.eye(size, size + 1), ones=np.eye(1, size + 1, size))

    @cached_property
    def _fitted_cov(self) -> Array:
        self.scale  # noqa: B018  has the source's computed, without its residuals
        cov = self._source.cov_params()
        trimmed = np.isnan(np.diag(cov))
        return np.where(trimmed | trimmed[:, None], 0, cov)

    def _is_own(self, cov: Any) -> bool:
        """Tell whether `cov`, or else the default covariance, is the converted one."""
        if cov is None:
            cov = self._plain_class.cov_params(self)  # type: ignore[attr-defined]
        own = self._converted_cov
        with np.errstate(all="ignore"):
            return np.shape(cov) == own.shape and np.allclose(cov, own, 1e-12, 0, equal_nan=True)

    @cached_property
    def _converted_cov(self) -> Array:
        self.scale  # noqa: B018
        return self._conversion.cov(self._source.cov_params())

    def _without_error(self, rows: Array) -> Array:
        """Tell which `rows` involve a coefficient that has no standard error."""
        return (rows != 0) @ np.isnan(np.diag(self._converted_cov))

    def _constraints_as_fitted(self, matrix: Array, values: Array) -> tuple[Array, Array]:
        """Write C b = d in the fitted coefficients: the rows [C d], and the sizes of their sums."""
        rows, sizes = matrix @ self._map, abs(matrix) @ abs(self._map)
        rows[:, -1] = values - rows[:, -1]
        sizes[:, -1] += abs(values)
        return rows, sizes

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: Any = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        plain = np.ndim(r_matrix) == 0 or column is not None or scale is not None
        if plain or not self._is_own(cov_p):
            return self._plain_class.cov_params(self, r_matrix, column, scale, cov_p, other)  # type: ignore[attr-defined]
        sides = [np.asarray(rows) for rows in (r_matrix, r_matrix if other is None else other)]
        left, right = (
            np.where(self._without_error(rows)[..., None], np.nan, rows @ self._map[:, :-1])
            for rows in sides
        )
        return left @ self._fitted_cov @ right.T

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        *args: Any,
        **keywords: Any,
    ) -> Any:
        native = self._plain_class.wald_test  # type: ignore[attr-defined]
        if self._conversion.implied and (cov_p is not None or invcov is not None):
            refusing("A test with its own covariance, as in anova_lm,")(self)
        if invcov is not None or not (self._is_intact and self._is_own(cov_p)):
            return native(self, r_matrix, cov_p, invcov, use_f, *args, **keywords)

        matrix, values = linear_constraints(r_matrix, flat_names(self))
        self._require_errors(matrix)
        reduced = reduce_rows(*self._constraints_as_fitted(matrix, values))
        # With dependent rows put back as zeros, statsmodels gives its usual warning.
        dropped = len(matrix) - len(reduced.values)
        rows = np.pad(reduced.matrix, [(0, dropped), (0, 0)]), np.pad(reduced.values, (0, dropped))
        use_f = bool(self.use_t) if use_f is None else use_f
        return native(self._source, rows, self._fitted_cov, None, use_f, *args, **keywords)

    def _require_errors(self, matrix: Array) -> None:
        if self._without_error(matrix).any():
            involved = matrix.any(axis=0) & np.isnan(np.diag(self._converted_cov))
            raise StatsScaleError(
                f"Cannot test {flat_names(self)[np.argmax(involved)]}: it has no standard error, "
                "as it was not estimated freely. Leave it out of the hypothesis."
            )
