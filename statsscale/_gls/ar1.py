"""AR(1) errors, in time and memory linear in the number of rows.

Take the rows in order of group and time, and let phi be rho to the power of the gap to the row
before (0 at the start of a group). Then (e - phi e_before) / sqrt(1 - phi²) is white noise.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.optimize
from statsmodels.regression.linear_model import GLS

from statsscale._errors import StatsScaleError
from statsscale._fits.rows import kept_rows
from statsscale._gls.structure import ErrorStructure, as_subclass, named_columns, require_complete
from statsscale._typing import Array, Indices, Model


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
        Between -1 and 1. By default it is estimated by REML. It stands on ``results.model.rho``.
    time : str, optional
        The column of times, as numbers. By default, a row's position within its group, counting
        rows that are dropped for missing values.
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
        order, gaps = self._series(model)
        whole = bool((gaps == np.round(gaps)).all())
        if self.rho is not None and self.rho < 0 and not whole:
            raise StatsScaleError(
                f"A negative rho needs whole-number gaps in {self.time!r}. Count time in steps."
            )
        rho = _reml(model, order, gaps, -1 if whole else 0) if self.rho is None else self.rho
        structured = as_subclass(model, AR1GLS)
        structured.rho, structured.sigma = float(rho), AR1Covariance(float(rho), order, gaps)
        structured.initialize()
        return structured

    def _series(self, model: Model) -> tuple[Indices | None, Array]:
        """Order the fitted rows (None if they are in order), and give each one's gap in time."""
        rows = kept_rows(model)
        group, times = np.zeros(len(rows), int), rows
        if self.groups is not None:
            labels = named_columns(model, self.groups, "groups")
            require_complete(labels.iloc[rows], "groups")
            grouped = labels.groupby(list(labels), sort=False, observed=True, dropna=False)
            group = grouped.ngroup().to_numpy()[rows]
            if self.time is None:
                times = grouped.cumcount().to_numpy()[rows]
        if self.time is not None:
            times = _read_times(named_columns(model, self.time, "time").iloc[rows])

        order = None
        changes, gaps = np.diff(group, prepend=-1), np.diff(times, prepend=times[0])
        if ((changes < 0) | ((changes == 0) & (gaps < 0))).any():
            order = _sorted_by(group, times)
            times = times[order]
            changes, gaps = np.diff(group[order], prepend=-1), np.diff(times, prepend=times[0])
        gaps = np.where(changes == 0, gaps, np.inf)
        if not gaps.all():
            raise StatsScaleError(
                f"The time {times[np.argmin(gaps)]} occurs twice in {self.time!r} within a "
                "series, which would make two errors identical. Name the series in groups, or "
                "keep one row for each time."
            )
        return order, gaps


def _read_times(column: pd.DataFrame) -> Array:
    require_complete(column, "time")
    [(name, values)] = column.items()
    if values.dtype.kind not in "fiu" or not np.isfinite(values.to_numpy(float)).all():
        raise StatsScaleError(
            f"The times in {name!r} are not finite numbers, so rho has no unit. Count them in "
            "steps, such as (t - t.min()) / pd.Timedelta(days=1)."
        )
    return values.to_numpy(float if values.dtype.kind == "f" else np.int64)


def _sorted_by(group: Array, times: Array) -> Indices:
    by_time = np.argsort(times)
    narrow = group[by_time].astype(np.min_scalar_type(group.max()))  # sorts by radix if small
    return by_time[np.argsort(narrow, kind="stable")] if group.any() else by_time


class AR1Covariance:
    """The correlation matrix V, which is never formed unless it is converted to an array."""

    ndim = 2

    def __init__(self, rho: float, order: Indices | None, gaps: Array) -> None:
        self.order, self.shape = order, (len(gaps), len(gaps))
        self.phi = _carried_over(rho, gaps)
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

    def __matmul__(self, x: Array) -> Array:
        """V x, as two bidiagonal solves: V is the inverse of W'W, where W whitens."""
        diagonal, below = 1 / self.root, -self.phi / self.root
        half = scipy.linalg.solve_banded((0, 1), [below, diagonal], self._in_order(x).T)
        whole = scipy.linalg.solve_banded((1, 0), [diagonal, np.roll(below, -1)], half)
        return self._as_given(whole.T)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self @ np.eye(self.shape[0])


def _carried_over(rho: float, gaps: Array) -> Array:
    phi = np.full(len(gaps), rho)
    uneven = np.flatnonzero(gaps != 1)
    phi[uneven] = rho ** gaps[uneven]
    return phi


class AR1GLS(GLS):
    """GLS whose `sigma` is an `AR1Covariance`."""

    rho: float

    def whiten(self, x: Array) -> Array:
        return self.sigma.whiten(x)

    def loglike(self, params: Array) -> Any:
        ssr = np.sum((self.wendog - self.wexog @ params) ** 2, axis=0)
        concentrated = -self.nobs / 2 * (np.log(2 * np.pi * ssr / self.nobs) + 1)
        return concentrated - self.sigma.log_determinant / 2


def _reml(model: Model, order: Indices | None, gaps: Array, lowest: int) -> float:
    """Maximise the restricted likelihood over rho, from cross-products summed by size of gap."""
    steps = gaps[np.isfinite(gaps)]
    basis = scipy.linalg.orth(model.exog / np.maximum(abs(model.exog).max(axis=0), 1e-300))
    residuals = model.endog - basis @ (basis.T @ model.endog)
    n, rank = basis.shape
    if not len(steps) or n < rank + 2 or not residuals.any():
        raise StatsScaleError(
            "Cannot estimate rho: that needs series of several rows, and residuals that are not "
            "all zero. Pass rho as a number."
        )
    typical = np.median(steps)
    if abs((0.01 ** (1 / typical)) ** typical - 0.01) > 1e-8:
        raise StatsScaleError(
            f"Cannot estimate rho: with times about {typical:.3g} apart, no float could hold the "
            "correlation over one unit of time. Count time in steps."
        )
    both = np.column_stack([basis, residuals / abs(residuals).max()])
    cross_products = _cross_products(both if order is None else both[order], gaps)

    def rho_at(z: float) -> float:
        """`z` is Fisher's transform of the correlation over a typical gap."""
        return float(np.sign(z) * abs(np.tanh(z)) ** (1 / typical))

    def deviance(z: float) -> float:
        products, log_determinant = cross_products(rho_at(z))
        diagonal = np.log(np.diag(np.linalg.cholesky(products)))
        return float(log_determinant + 2 * diagonal[:-1].sum() + 2 * (n - rank) * diagonal[-1])

    grid = np.linspace(-6 * abs(lowest), 6, 25 + 24 * abs(lowest))[::-1]
    best = int(np.argmin([deviance(z) for z in grid]))
    bounds = grid[min(best + 1, len(grid) - 1)], grid[max(best - 1, 0)]
    found = scipy.optimize.minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-10})
    if abs(found.x) > 5.99:
        raise StatsScaleError(
            "Cannot estimate rho: the likelihood rises all the way to a correlation of "
            f"{np.sign(found.x):+.0f}, so the errors do not look stationary. Model the trend or "
            "the differences, or pass rho as a number."
        )
    return rho_at(found.x)


def _cross_products(series: Array, gaps: Array) -> Any:
    """Return a function from rho to the whitened cross-products and the log determinant of V."""
    codes, distinct = pd.factorize(gaps)
    if len(distinct) > 64:

        def directly(rho: float) -> tuple[Array, float]:
            covariance = AR1Covariance(rho, None, gaps)
            white = covariance.whiten(series)
            return white.T @ white, covariance.log_determinant

        return directly

    sums, counts = [], np.bincount(codes)
    for code in range(len(distinct)):
        at = np.flatnonzero(codes == code)
        now, before = series[at], series[at - 1]
        lagged = now.T @ before
        sums.append([now.T @ now, lagged + lagged.T, before.T @ before])

    def from_sums(rho: float) -> tuple[Array, float]:
        phi = _carried_over(rho, distinct)
        weights = np.stack([np.ones_like(phi), -phi, phi**2], axis=1) / (1 - phi**2)[:, None]
        return np.einsum("gk,gkij->ij", weights, sums), float(counts @ np.log1p(-(phi**2)))

    return from_sums
