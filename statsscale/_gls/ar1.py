"""AR(1) errors, in time and memory linear in the number of rows.

Take the rows in order of group and time, and let phi be rho to the power of the gap to the row
before (0 at the start of a group). Then (e - phi e_before) / sqrt(1 - phi²) is white noise.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import scipy.linalg
from statsmodels.regression.linear_model import GLS, RegressionResults

from statsscale._errors import StatsScaleError
from statsscale._gls.columns import named_columns, require_complete
from statsscale._gls.reml import Decay, estimate_decay
from statsscale._gls.times import read_times
from statsscale._statsmodels.attributes.copies import as_subclass
from statsscale._statsmodels.attributes.notes import annotate
from statsscale._statsmodels.error_structure import ErrorStructure
from statsscale._statsmodels.families.fitting import standing_in
from statsscale._statsmodels.reading.rows import kept_rows
from statsscale._typing import Array, Indices, Model, Results

_ODD = 1e-6  # a step this near an odd number of time units alternates in sign as one unit does
_RATES = 1e-12, 700  # beyond these, a correlation over one unit rounds to 1 or to 0


def ar1(
    rho: float | None = None,
    *,
    time: Hashable | None = None,
    groups: Hashable | Sequence[Hashable] | None = None,
) -> ErrorStructure:
    """Describe errors with correlation ``rho ** abs(t[i] - t[j])`` within each group.

    This is nlme's ``corAR1(form = ~ time | groups)``. Pass it as ``sigma`` to
    ``statsscale.api.gls``.

    Parameters
    ----------
    rho : float, optional
        Between -1 and 1. By default it is estimated by REML. It stands on ``results.model.rho``,
        and ``rho_unit`` beside it names the stretch of time that it is per.
    time : str, optional
        The column of times: numbers, dates or periods. By default, a row's position within its
        group, counting rows that are dropped for missing values.
    groups : str or list of str, optional
        The columns that divide the rows into independent series.

    Returns
    -------
    ErrorStructure

    Examples
    --------
    >>> import pandas as pd
    >>> import statsscale.api as smf
    >>> from statsscale import ar1
    >>> data = pd.DataFrame({"t": [1, 2, 3, 5, 6, 9], "y": [1.0, 2.2, 2.9, 4.1, 6.3, 9.2]})
    >>> smf.gls("y ~ t", data, sigma=ar1(0.5, time="t")).fit().params.round(2).tolist()
    [-0.16, 1.03]
    """
    if rho is not None and not (isinstance(rho, Real) and abs(float(rho)) < 1):
        raise StatsScaleError(
            f"rho={rho!r} is not a correlation of a stationary series. Pass a number strictly "
            "between -1 and 1, or None to estimate it."
        )
    return _AR1(rho, time, groups)


@dataclass(frozen=True, repr=False)
class _AR1(ErrorStructure):
    rho: float | None
    time: Any
    groups: Any

    def __repr__(self) -> str:
        return f"ar1({self.rho!r}, time={self.time!r}, groups={self.groups!r})"

    def _structured(self, model: Model) -> Model:
        order, gaps, unit = self._series(model)
        if self.rho is None:
            decay = estimate_decay(model.exog, model.endog, order, gaps)
            phi, (rho, step) = decay.over(gaps), _per_step(decay, gaps)
        elif self.rho < 0 and (gaps != np.round(gaps)).any():
            raise StatsScaleError(
                f"A negative rho needs whole-number gaps in {self.time!r}. Count time in steps."
            )
        else:
            rho, step = float(self.rho), 1.0
            phi, uneven = np.full(len(gaps), rho), np.flatnonzero(gaps != 1)
            phi[uneven] = rho ** gaps[uneven]
        structured = as_subclass(model, AR1GLS)
        structured.rho, structured.sigma = rho, AR1Covariance(phi, order)
        structured.rho_unit = unit if step == 1 else f"step of {step:.6g}, counted by the {unit}"
        structured.rho_is_estimated = self.rho is None
        structured.initialize()
        return structured

    def _series(self, model: Model) -> tuple[Indices | None, Array, str]:
        """Order the fitted rows (None if they are in order), and give their gaps and the unit."""
        rows = kept_rows(model)
        group, times, unit = np.zeros(len(rows), int), rows, "row"
        if self.groups is not None:
            labels = named_columns(model.data.frame, self.groups, "groups")
            require_complete(labels.iloc[rows], "groups")
            grouped = labels.groupby(list(labels), sort=False, observed=True, dropna=False)
            group = grouped.ngroup().to_numpy()[rows]
            if self.time is None:
                times = grouped.cumcount().to_numpy()[rows]
        if self.time is not None:
            column = named_columns(model.data.frame, [self.time], "time").iloc[rows]
            require_complete(column, "time")
            times, unit = read_times(column[self.time])

        order = None
        changes, gaps = np.diff(group, prepend=-1), np.diff(times, prepend=times[0])
        if ((changes < 0) | ((changes == 0) & (gaps < 0))).any():
            order = _sorted_by(group, times)
            times, rows = times[order], rows[order]
            changes, gaps = np.diff(group[order], prepend=-1), np.diff(times, prepend=times[0])
        gaps = np.where(changes == 0, gaps, np.inf)
        if not gaps.all():
            column = named_columns(model.data.frame, [self.time], "time")
            repeated = column.iloc[rows[np.argmin(gaps)], 0]
            raise StatsScaleError(
                f"The time {repeated} occurs twice in {self.time!r} within a "
                "series, which would make two errors identical. Name the series in groups, or "
                "keep one row for each time."
            )
        return order, gaps, unit


def _per_step(decay: Decay, gaps: Array) -> tuple[float, float]:
    """Return the correlation over one unit of time or, where no number says that, over one step."""
    step = 1.0
    if decay.step is not None and not np.isclose(decay.step % 2, 1, rtol=0, atol=_ODD):
        step = decay.step
    elif not _RATES[0] < decay.rate < _RATES[1]:
        step = float(np.median(gaps[np.isfinite(gaps)]))
    return float(np.exp(-decay.rate * step)) * (1 if decay.step is None else -1), step


def _sorted_by(group: Array, times: Array) -> Indices:
    by_time = np.argsort(times)
    narrow = group[by_time].astype(np.min_scalar_type(group.max()))  # sorts by radix if small
    return by_time[np.argsort(narrow, kind="stable")] if group.any() else by_time


class AR1Covariance:
    """The correlation matrix V, which is never formed unless it is converted to an array."""

    ndim = 2

    def __init__(self, phi: Array, order: Indices | None) -> None:
        self.phi, self.order, self.shape = phi, order, (len(phi), len(phi))
        self.root = np.sqrt((1 - self.phi) * (1 + self.phi))

    @property
    def log_determinant(self) -> float:
        return float(2 * np.log(self.root).sum())

    def _in_order(self, x: Array) -> Array:
        """Lay out `x` with each column's series along a row."""
        series = np.asarray(x, dtype=float).T
        return series if self.order is None else series.take(self.order, axis=-1)

    def _as_given(self, series: Array) -> Array:
        if self.order is None:
            return series.T
        restored = np.empty_like(series)
        restored[..., self.order] = series
        return restored.T

    def whiten(self, x: Array) -> Array:
        series = self._in_order(x)
        white = np.empty(series.shape)
        white[..., 0] = 0
        np.multiply(series[..., :-1], self.phi[1:], out=white[..., 1:])
        np.subtract(series, white, out=white)
        white /= self.root
        return self._as_given(white)

    def _solve(self, x: Array, transposed: bool) -> Array:
        """Undo the whitening W, or its transpose, on columns that are in order."""
        if not transposed:
            x = x * self.root[:, None]
        bands = np.stack([np.ones(len(self.phi)), np.roll(-self.phi, -1)])
        solved = scipy.linalg.lapack.dtbtrs(bands, x, "L", "T" if transposed else "N", "U")[0]
        if transposed:
            solved *= self.root[:, None]
        return solved

    def between(self, x: Array) -> Array:
        """Return ``x' V x``. V is the inverse of W'W."""
        half = self._solve(self._in_order(x).T, transposed=True)
        return half.T @ half

    def __matmul__(self, x: Array) -> Array:
        half = self._solve(self._in_order(x).T.reshape(len(x), -1), transposed=True)
        return self._as_given(self._solve(half, transposed=False).T).reshape(np.shape(x))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self @ np.eye(self.shape[0])


class AR1GLS(GLS):
    """GLS whose `sigma` is an `AR1Covariance`."""

    rho: float
    # Migration: models saved in format 1 lack these two, and so take the defaults.
    rho_unit, rho_is_estimated = "unit of time", False

    def fit(self, *args: Any, **keywords: Any) -> Results:
        fitted = super().fit(*args, **keywords)
        fitted._results.__class__ = AR1Results
        return fitted

    def whiten(self, x: Array) -> Array:
        return self.sigma.whiten(x)

    def loglike(self, params: Array) -> Any:
        ssr = np.sum((self.wendog - self.wexog @ params) ** 2, axis=0)
        concentrated = -self.nobs / 2 * (np.log(2 * np.pi * ssr / self.nobs) + 1)
        return concentrated - self.sigma.log_determinant / 2


class AR1Results(RegressionResults):
    """Results that show rho, and count it as a parameter if it was estimated."""

    def info_criteria(self, crit: str, dk_params: float = 0) -> float:
        return super().info_criteria(crit, dk_params + _estimated_rhos(self.model))

    def compare_lr_test(self, restricted: Results, large_sample: bool = False) -> Any:
        """Test against `restricted`, counting an estimated rho as a parameter of either fit."""
        extra = _estimated_rhos(self.model) - _estimated_rhos(restricted.model)
        with standing_in(self, df_resid=self.df_resid - extra):
            return super().compare_lr_test(restricted, large_sample)

    def compare_f_test(self, restricted: Results) -> Any:
        self._require_same_errors(restricted)
        return super().compare_f_test(restricted)

    def compare_lm_test(self, restricted: Results, *args: Any, **keywords: Any) -> Any:
        self._require_same_errors(restricted)
        return super().compare_lm_test(restricted, *args, **keywords)

    def _require_same_errors(self, restricted: Results) -> None:
        if getattr(restricted.model, "rho", 0) != self.model.rho:
            raise StatsScaleError(
                "This test compares residuals, but the two fits have different values of rho. Use "
                "compare_lr_test, or fit the restricted model with ar1(this fit's rho)."
            )

    def summary(self, *args: Any, **keywords: Any) -> Any:
        return annotate(super().summary(*args, **keywords), [self._note()])

    def summary2(self, *args: Any, **keywords: Any) -> Any:
        return annotate(super().summary2(*args, **keywords), [self._note()])

    def _note(self) -> str:
        model = self.model
        how = (
            "estimated by REML, and counted in AIC and BIC"
            if model.rho_is_estimated
            else "as given"
        )
        digits = 4 + max(int(-np.log10(1 - abs(model.rho))), 0)
        return f"AR(1) errors with rho = {model.rho:.{digits}g} per {model.rho_unit}, {how}."


def _estimated_rhos(model: Model) -> int:
    return 1 if getattr(model, "rho_is_estimated", False) else 0
