"""Estimating the correlation of AR(1) errors by restricted maximum likelihood.

The correlation over a gap g is exp(-rate * g), and if it is negative, its sign flips at each step.
The search is over the log of the rate, between ends set by the longest gap and the shortest. So it
is the same in any unit of time, and finds the maximum whichever gaps determine it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.optimize

from statsscale._blocks import row_blocks
from statsscale._errors import StatsScaleError
from statsscale._gls.times import common_step
from statsscale._typing import Array, Indices

# The grid of decay rates runs from a correlation of nearly 1 to one of nearly 0.
_SLOWEST = 1e-5  # over the longest gap
_FASTEST = 30  # over the shortest gap
_SPACING = 0.6  # of the log rate: fine enough to put a point in each dip of the deviance

# Differences of deviance that rounding could make.
_HANDICAP = 1e-7  # a negative correlation must win by more than this
_LEVEL = 1e-6  # a correlation of 1 that loses by less than this fits as well as the best


class Decay(NamedTuple):
    """A correlation as a function of the gap. `step` is None if it is positive."""

    rate: float
    step: float | None = None

    def over(self, gaps: Array) -> Array:
        sizes = np.exp(-self.rate * gaps)
        if self.step is None:
            return sizes
        return np.where(np.round(np.nan_to_num(gaps / self.step, posinf=0)) % 2, -sizes, sizes)


def estimate_decay(exog: Array, endog: Array, order: Indices | None, gaps: Array) -> Decay:
    """Maximise the restricted likelihood. `gaps` are infinite at the start of each series."""
    basis = scipy.linalg.orth(exog / np.maximum(abs(exog).max(axis=0), 1e-300))
    residuals = endog - basis @ (basis.T @ endog)
    n, rank = basis.shape
    steps = pd.unique(gaps[np.isfinite(gaps)])
    if not len(steps) or n < rank + 2 or not residuals.any():
        raise StatsScaleError(
            "Cannot estimate rho: that needs series of several rows, and residuals that are not "
            "all zero. Pass rho as a number."
        )
    both = np.column_stack([basis, residuals / abs(residuals).max()])
    cross_products = _cross_products(both if order is None else both[order], gaps)

    def deviance(log_rate: float, step: float | None) -> float:
        products, log_determinant = cross_products(Decay(np.exp(log_rate), step))
        try:
            diagonal = np.log(np.diag(np.linalg.cholesky(products)))
        except np.linalg.LinAlgError:  # only at a correlation of 1, to within rounding
            return np.inf
        return float(log_determinant + 2 * diagonal[:-1].sum() + 2 * (n - rank) * diagonal[-1])

    slowest, fastest = np.log(_SLOWEST / steps.max()), np.log(_FASTEST / steps.min())
    grid = np.linspace(slowest, fastest, int((fastest - slowest) / _SPACING) + 2)
    found = []
    for step in dict.fromkeys([None, common_step(steps)]):
        values = np.array([deviance(each, step) for each in grid])
        padded = np.pad(values, 1, constant_values=np.inf)
        dips = np.flatnonzero((values <= padded[:-2]) & (values <= padded[2:]))
        for i in dips[np.argsort(values[dips])][:3]:
            bounds = grid[max(i - 1, 0)], grid[min(i + 1, len(grid) - 1)]
            best = scipy.optimize.minimize_scalar(
                deviance, bounds=bounds, args=(step,), options={"xatol": 1e-10}
            )
            handicap = 0 if step is None else _HANDICAP
            found.append((best.fun + handicap, best.x, step, values[0]))
    least, log_rate, step, at_one = min(found, key=lambda each: each[0])
    if at_one < least + _LEVEL:
        raise StatsScaleError(
            "Cannot estimate rho: the likelihood rises all the way to a correlation of "
            f"{'-1' if step else '+1'}, so the errors do not look stationary. Model the trend or "
            "the differences, or pass rho as a number."
        )
    return Decay(float(np.exp(log_rate)), step)


def _cross_products(series: Array, gaps: Array) -> Callable[[Decay], tuple[Array, float]]:
    """Return what gives the whitened cross-products and the log determinant of V for a decay."""
    codes, distinct = pd.factorize(gaps)
    if len(distinct) > 256:
        before = np.roll(series, 1, axis=0)

        def directly(decay: Decay) -> tuple[Array, float]:
            unexplained = -np.expm1(-2 * decay.rate * gaps)
            white = (series - decay.over(gaps)[:, None] * before) / np.sqrt(unexplained)[:, None]
            return white.T @ white, float(np.log(unexplained).sum())

        return directly

    # Sum by size of gap. Differences keep their digits where the correlation is near 1.
    width, counts = series.shape[1], np.bincount(codes)
    sums = np.zeros((len(distinct), 3, width, width))
    for code, total in enumerate(sums):
        at = np.flatnonzero(codes == code)
        for rows in row_blocks(len(at), width):
            earlier = series[at[rows] - 1]
            change = series[at[rows]] - earlier
            mixed = change.T @ earlier
            total += [change.T @ change, mixed + mixed.T, earlier.T @ earlier]

    def from_sums(decay: Decay) -> tuple[Array, float]:
        lost, unexplained = 1 - decay.over(distinct), -np.expm1(-2 * decay.rate * distinct)
        weights = np.stack([np.ones_like(lost), lost, lost**2], axis=1) / unexplained[:, None]
        return np.tensordot(weights, sums, 2), float(counts @ np.log(unexplained))

    return from_sums
