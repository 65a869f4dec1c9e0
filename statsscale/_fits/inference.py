"""Tests of converted coefficients, computed on the side where the covariance is well scaled."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import patsy

from statsscale._algebra.elimination import reduce_rows
from statsscale._errors import StatsScaleError
from statsscale._fits.conversion import without_trimmed
from statsscale._fits.copies import plain_class
from statsscale._fits.implied import refusal
from statsscale._fits.names import flat_names
from statsscale._fits.results import Converted
from statsscale._typing import Array, Results


def residual_df(results: Results) -> float:
    """Give the degrees of freedom that the fit's own tests use."""
    return float(getattr(results, "df_resid_inference", getattr(results, "df_resid", np.inf)))


def linear_constraints(hypotheses: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """Read `hypotheses` as C and d in C b = d, in the syntax of ``f_test`` under either engine."""
    if isinstance(hypotheses, Mapping) and all(isinstance(key, str) for key in hypotheses):
        hypotheses = [
            f"{combination} = {float(value)!r}" for combination, value in hypotheses.items()
        ]
    if isinstance(hypotheses, list) and all(isinstance(each, str) for each in hypotheses):
        hypotheses = ", ".join(hypotheses)
    if isinstance(hypotheses, str):
        for name in (name for name in names if f"`{name}`" in hypotheses):
            hypotheses = hypotheses.replace(f"`{name}`", name)
    read = patsy.DesignInfo(list(map(str, names))).linear_constraint(hypotheses)
    return read.coefs, read.constants.ravel()


class Inference(Converted):
    """For converted results that have a covariance."""

    @cached_property
    def _map(self) -> Array:
        """The matrix of the conversion, with its offset as a last column."""
        size = self._source.params.size
        return self._conversion.apply(np.eye(size, size + 1), ones=np.eye(1, size + 1, size))

    @cached_property
    def _fitted_cov(self) -> Array:
        return without_trimmed(self._source.cov_params())

    @cached_property
    def _lacks_error(self) -> Array:
        return np.isnan(np.diag(self.cov_params()))

    def _is_as_converted(self, cov: Any = None) -> bool:
        """Tell whether the original fit can speak for these results, or for them with `cov`."""
        if not hasattr(self, "cov_params_default"):
            family, factor = self._conversion.family, self._conversion.factor
            now = self.scale  # first, as it has the source's computed without keeping residuals
            if not np.array_equal(
                now, family.converted_scale(self._source.scale, factor), equal_nan=True
            ):
                return False
        is_own = cov is None or np.array_equal(cov, self.cov_params(), equal_nan=True)
        return is_own and super()._is_as_converted()

    def _constraints_as_fitted(self, matrix: Array, values: Array) -> tuple[Array, Array]:
        """Write C b = d in the fitted coefficients: the rows [C d], and the sizes of their sums."""
        used = matrix.any(axis=0)
        if (involved := used & self._lacks_error).any():
            raise StatsScaleError(
                f"Cannot test {flat_names(self)[np.argmax(involved)]}: it has no standard error, "
                "as it was not estimated freely. Leave it out of the hypothesis."
            )
        rows, sizes = matrix[:, used] @ self._map[used], abs(matrix[:, used]) @ abs(self._map[used])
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
        if plain or not self._is_as_converted(cov_p):
            return plain_class(self).cov_params(self, r_matrix, column, scale, cov_p, other)
        sides = [np.asarray(rows) for rows in (r_matrix, r_matrix if other is None else other)]
        left, right = (
            np.where(((rows != 0) @ self._lacks_error)[..., None], np.nan, rows @ self._map[:, :-1])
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
        native = plain_class(self).wald_test
        if self._conversion.implied and (cov_p is not None or invcov is not None):
            raise refusal("A test with its own covariance, as in anova_lm,", self._conversion)
        if invcov is not None or not self._is_as_converted(cov_p):
            return native(self, r_matrix, cov_p, invcov, use_f, *args, **keywords)

        matrix, values = linear_constraints(r_matrix, flat_names(self))
        reduced = reduce_rows(*self._constraints_as_fitted(matrix, values))
        # With dependent rows put back as zeros, statsmodels gives its usual warning.
        dropped = len(matrix) - len(reduced.values)
        rows = np.pad(reduced.matrix, [(0, dropped), (0, 0)]), np.pad(reduced.values, (0, dropped))
        use_f = bool(self.use_t) if use_f is None else use_f
        return native(self._source, rows, self._fitted_cov, None, use_f, *args, **keywords)
