"""Estimates from any library, their table, and whether their covariance survives a map."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy.special

from statsscale._errors import StatsScaleError, spline_advice
from statsscale._typing import Array

_TOLERANCE = 1e-3  # the largest share of a variance that may be rounding error
_HARMLESS = 1e4  # a variance may be this much smaller than its terms, with no further check
MOVED = 1e-6  # a smaller share of a combination along an undetermined direction is rounding error
_NO_VARIANCE = 1e-13  # an axis of a correlation matrix with less than this is rounding error
_NORMAL_DF = 1e15  # with this many degrees of freedom, Student's t is normal in every digit


@dataclass(frozen=True)
class Estimates:
    """Parameters in a flat vector. Tests use t on `df` degrees of freedom, or z if it is infinite.

    `model_cov` is the covariance if the model is right, where `cov` may be a robust one.
    `undetermined` has a column for each direction in which there is no standard error.
    """

    names: Sequence[Any]
    values: Array
    cov: Array | None
    df: float = np.inf
    model_cov: Array | None = None
    undetermined: Array | None = None

    def part(self, at: slice) -> "Estimates":
        cov, model_cov = (None if c is None else c[at, at] for c in (self.cov, self.model_cov))
        undetermined = None if self.undetermined is None else self.undetermined[at]
        return Estimates(self.names[at], self.values[at], cov, self.df, model_cov, undetermined)

    def covariance(self, purpose: str) -> Array:
        if self.cov is None:
            raise StatsScaleError(f"This fit has no covariance {purpose}. Use an unpenalised fit.")
        return self.cov

    def combine(self, rows: Array, name: Callable[[int], str]) -> tuple[Array, Array]:
        """Return the value and the standard error of each row's combination of the parameters."""
        unknown = np.where(moved_by(rows, self.undetermined), np.nan, 0)
        used = np.flatnonzero(rows.any(axis=0))
        rows, at = rows[:, used], np.ix_(used, used)
        cov = self.covariance("for a standard error")[at]
        variance = ((rows @ cov) * rows).sum(axis=1)

        # A robust variance can truly be 0, so it is not the only yardstick.
        model_cov = cov if self.model_cov is None else self.model_cov[at]
        size = np.fmax(abs(variance), ((rows @ model_cov) * rows).sum(axis=1))
        summed = (abs(rows) @ np.sqrt(abs(np.diag(cov)))) ** 2
        noise = 4 * np.finfo(float).eps * summed
        if (summed > _HARMLESS * size).any():
            noise += _asymmetry(rows, cov, model_cov)
        for i in np.flatnonzero(noise > _TOLERANCE * size).tolist():
            fix = "Fit the same model with fit_scaled(model), or use scale(...) in its formula."
            if "Intercept" in self.names:
                fix = spline_advice(self.names) or fix
            raise StatsScaleError(
                f"Cannot give the standard error of {name(i)}: the fitted columns are so nearly "
                f"collinear that their covariance has too few digits left. {fix}"
            )
        return rows @ self.values[used], np.sqrt(np.maximum(variance, 0)) + unknown


def moved_by(rows: Array, directions: Array | None) -> Array:
    """Tell which of the combinations in `rows` change along some of the unit `directions`."""
    if directions is None:
        return np.zeros(len(rows), bool)
    return np.linalg.norm(rows @ directions, axis=1) > MOVED * np.linalg.norm(rows, axis=1)


def diagonal_roots(matrix: Array) -> Array:
    """Return what to divide each row and column by to free it of its units; 1 in place of 0."""
    roots = np.sqrt(abs(np.diag(matrix)))
    roots[roots == 0] = 1
    return roots


def _asymmetry(rows: Array, cov: Array, model_cov: Array) -> Array:
    """Estimate the rounding error in each row's variance, from how far `cov` is from symmetric.

    A sandwich of ill-conditioned matrices loses far more than its last digit. The loss is read
    along the principal axes of `model_cov`, each in its own standard errors.
    """
    if not (np.isfinite(cov).all() and np.isfinite(model_cov).all()):
        return np.zeros(len(rows))
    spread = diagonal_roots(model_cov)
    variances, axes = np.linalg.eigh(model_cov / np.outer(spread, spread))
    is_kept = variances > _NO_VARIANCE
    axes, errors = axes[:, is_kept], np.sqrt(variances[is_kept])
    whitening = axes / errors / spread[:, None]
    lost = abs(whitening.T @ (cov - cov.T) @ whitening).max(axis=1, initial=0)
    return (rows * spread @ axes * errors) ** 2 @ lost


def without_trimmed(cov: Array) -> Array:
    """Put 0 for the NaN by which statsmodels marks coefficients that a penalty fixed at zero."""
    trimmed = np.isnan(np.diag(cov))
    return np.where(trimmed | trimmed[:, None], 0, cov) if trimmed.any() else np.asarray(cov)


def critical_value(level: float, df: Any) -> Any:
    """Return the number of standard errors that an interval reaches either side."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise StatsScaleError(f"level={level!r} is not valid. Pass a share, such as 0.95.")
    return scipy.special.stdtrit(np.minimum(df, _NORMAL_DF), (1 + level) / 2)


def table(values: Array, errors: Array, df: Any, level: float, index: Any = None) -> pd.DataFrame:
    """Tabulate estimates with their tests and intervals."""
    with np.errstate(all="ignore"):
        statistic = values / errors
    tail = scipy.special.stdtr(np.minimum(df, _NORMAL_DF), -abs(statistic))
    margin = critical_value(level, df) * errors
    columns = [values, errors, statistic, 2 * tail, values - margin, values + margin]
    names = ["b", "se", "statistic", "pvalue", "ci_lower", "ci_upper"]
    return pd.DataFrame(np.column_stack(columns), index, names)


def require_precise(
    estimates: Estimates, apply: Callable[[Array], Array], variances: Array, names: Sequence[Any]
) -> None:
    """Refuse `variances`, which the linear map `apply` made, if they lost too many digits."""
    fitted = replace(estimates, cov=without_trimmed(estimates.covariance("to convert")))
    spread = np.sqrt(abs(np.diag(fitted.covariance("to convert"))))[:, None]
    # A few patterns of signs estimate the size of each variance's terms without the map's matrix.
    # They may fall short of it, so the limit is a tenth of the usual one.
    probes = np.cos(np.outer(np.arange(1, len(spread) + 1), [0, 1, 2.5, 4.1]))
    with np.errstate(all="ignore"):
        summed = abs(apply(spread * probes)).max(axis=1)
        doubtful = np.flatnonzero(summed**2 > _HARMLESS / 10 * abs(variances))
    if len(doubtful):
        fitted.combine(apply(np.eye(len(spread)))[doubtful], lambda i: str(names[doubtful[i]]))
