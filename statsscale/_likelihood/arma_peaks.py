"""Finding the peaks of an ARMA likelihood, by climbing from many starts at once.

The Kalman filter is too slow for that. But once a complete series is filtered by its AR polynomial,
its covariance is a band matrix (Ansley 1979). Those of many candidates, set along one diagonal, are
then factored in one call to LAPACK. The regression and the variance are profiled out.

Each array has the candidates on its first axis.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import lapack
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from statsscale._blocks import row_blocks
from statsscale._typing import Array

_STARTS_PER_LAG = 16
_WIDEST_START = 0.99  # of the partial autocorrelations
_ROUNDS = 60
_STEP = 1e-6  # of a forward difference
_LONGEST_MOVE = 0.5  # of any entry of a point: a longer one could leap over a narrow peak
_LEVEL = 1e-4  # a climb ends at a smaller gain in the log-likelihood
_SAME_PLACE = 0.02  # two climbs this close in every coefficient have joined
_LEAST_BEND = 0.2  # the share of its curvature along a step that a BFGS update must keep
_FURTHEST = 7.0  # tanh of this is within 2e-6 of an AR unit root, where the covariance loses digits


class Polynomial(NamedTuple):
    """The `lags` that have coefficients, and whether they are autoregressive ones."""

    lags: Array
    is_ar: bool

    def entries(self, correlations: Array) -> Array:
        """Turn partial autocorrelations into entries of a point.

        Those of an AR polynomial never reach 1, as the likelihood vanishes at a unit root. Those of
        an MA polynomial do, as it can be highest there.
        """
        return np.arctanh(correlations) if self.is_ar else np.arcsin(correlations)

    def gap(self, params: Array) -> float:
        """Return how near a root comes to modulus 1; in a seasonal polynomial's own lag."""
        powers = self.lags // np.gcd.reduce(self.lags)
        whole = np.eye(1, powers[-1] + 1)[0]
        whole[powers] = -params if self.is_ar else params
        return float(abs(abs(np.roots(whole)) - 1).min())

    def params(self, entries: Array) -> Array:
        """Return statsmodels' parameters, which for AR lags stand on the equation's other side."""
        return -self.coefficients(entries) if self.is_ar else self.coefficients(entries)

    def coefficients(self, entries: Array) -> Array:
        """Return the coefficients of 1 + c[0] L + ..., by the Durbin-Levinson recursion."""
        coefficients = np.tanh(entries) if self.is_ar else np.sin(entries)
        for k in range(1, coefficients.shape[-1]):
            coefficients[..., :k] += coefficients[..., k, None] * coefficients[..., k - 1 :: -1]
        return coefficients


class Peak(NamedTuple):
    """A local maximum of the likelihood.

    `entries` are those of the polynomials in turn, and `slopes` those of the regression.
    """

    value: float
    entries: Array
    slopes: Array


class BandedARMA:
    """The regression of the last of `columns` on the others, with errors from `polynomials`."""

    def __init__(self, columns: Array, polynomials: Sequence[Polynomial]) -> None:
        self.columns, self.polynomials = columns, polynomials
        ends = np.cumsum([0, *(len(each.lags) for each in self.polynomials)])
        self.places, self.size = list(map(slice, ends, ends[1:])), int(ends[-1])
        self._is_ar = np.repeat([each.is_ar for each in self.polynomials], np.diff(ends))

        # The columns at each lag, where the first rows, which stay unfiltered, have only lag 0.
        order = sum(each.lags[-1] for each in self.polynomials if each.is_ar)
        padded = np.pad(columns, [(order, 0), (0, 0)])
        lagged = sliding_window_view(padded, order + 1, axis=0)[:, :, ::-1].copy()
        lagged[:order, :, 1:] = 0
        self._lagged = lagged.transpose(1, 2, 0).copy()

    def peaks(self) -> list[Peak]:
        """Return the distinct peaks that climbs from a Halton sequence reach, the highest first."""
        halton = qmc.Halton(self.size, scramble=False).random(_STARTS_PER_LAG * self.size + 1)[1:]
        correlations = np.sin((2 * halton - 1) * np.arcsin(_WIDEST_START))  # denser near the ends
        points, values = self._climb(self._by_polynomial(Polynomial.entries, correlations))
        order = np.argsort(-values)[: np.isfinite(values).sum()]
        if not len(order):
            return []
        return list(map(Peak, values[order], points[order], self._residuals(points[order])[1]))

    def _by_polynomial(self, function: Callable[..., Array], points: Array) -> Array:
        pairs = zip(self.polynomials, self.places, strict=True)
        return np.hstack([function(each, points[:, at]) for each, at in pairs])

    def _climb(self, points: Array) -> tuple[Array, Array]:
        """Take BFGS steps, from Gauss-Newton's curvature. A step that fails is shortened."""
        values, gradients, curvatures = self._heights(points)
        lengths, is_active = np.ones(len(points)), np.isfinite(values)
        for _ in range(_ROUNDS):
            at = np.flatnonzero(is_active)
            if not len(at):
                break
            steps = np.linalg.solve(curvatures[at], gradients[at, :, None])[:, :, 0]
            steps *= (
                lengths[at, None] / np.maximum(abs(steps).max(axis=1) / _LONGEST_MOVE, 1)[:, None]
            )
            limits = np.where(self._is_ar, _FURTHEST, np.inf)
            steps = (points[at] + steps).clip(-limits, limits) - points[at]
            new_values, new_gradients, _ = self._heights(points[at] + steps)
            is_active[at] = (steps * gradients[at]).sum(axis=1) > _LEVEL
            curvatures[at] = _updated(curvatures[at], steps, gradients[at] - new_gradients)

            is_higher = new_values > values[at]
            lengths[at] = np.where(is_higher, np.minimum(2 * lengths[at], 1), lengths[at] / 3)
            moved = at[is_higher]
            points[moved] += steps[is_higher]
            values[moved], gradients[moved] = new_values[is_higher], new_gradients[is_higher]

            places = self._by_polynomial(Polynomial.coefficients, points)
            is_near = cdist(places, places, "chebyshev") < _SAME_PLACE
            has_joined = (is_near & (values > values[:, None])).any(axis=1)
            values[has_joined], is_active[has_joined] = -np.inf, False
        return points, values

    def _heights(self, points: Array) -> tuple[Array, Array, Array]:
        """Return the log-likelihoods, their gradients, and Gauss-Newton's curvatures."""
        rows, shifts = len(self.columns), _STEP * np.eye(self.size + 1, self.size, -1)
        residuals = self._residuals((points[:, None] + shifts).reshape(-1, self.size))[0]
        residuals = residuals.reshape(len(points), self.size + 1, rows)
        variances = np.einsum("ijk,ijk->ij", residuals, residuals) / rows
        values = -rows / 2 * (np.log(2 * np.pi * variances) + 1)
        gradients = (values[:, 1:] - values[:, :1]) / _STEP
        slopes = (residuals[:, 1:] - residuals[:, :1]) / _STEP
        curvatures = slopes @ slopes.swapaxes(1, 2) / variances[:, :1, None] + np.eye(self.size)
        return (
            np.where(np.isfinite(values).all(axis=1), values[:, 0], -np.inf),
            gradients,
            curvatures,
        )

    def _residuals(self, points: Array) -> tuple[Array, Array]:
        """Return residuals whose sum of squares alone gives the likelihood, and the slopes."""
        (rows, width), (ar, ma) = self.columns.shape, self._multiplied_out(points)
        first_rows = _first_covariances(ar, ma)[:, :rows]
        residuals, slopes = np.empty((len(points), rows)), np.empty((len(points), width - 1))
        for at in row_blocks(len(points), rows * first_rows.shape[2], least=1):
            factors, has_failed = _band_factors(first_rows[at], rows)
            filtered = (ar[at] @ self._lagged).reshape(width, -1).T
            flat = factors.reshape(len(filtered), -1).T
            whitened = lapack.dtbtrs(flat, filtered, uplo="L", overwrite_b=True)[0]
            whitened = whitened.T.reshape(width, -1, rows).swapaxes(0, 1)
            x, y = whitened[:, :-1], whitened[:, -1:]
            best = np.linalg.solve(x @ x.swapaxes(1, 2), x @ y.swapaxes(1, 2))
            sizes = np.exp(np.log(factors[:, :, 0]).mean(axis=1, keepdims=True))
            residuals[at], slopes[at] = (y - best.swapaxes(1, 2) @ x)[:, 0] * sizes, best[:, :, 0]
            residuals[at][has_failed] = np.nan
        return residuals, slopes

    def _multiplied_out(self, points: Array) -> tuple[Array, Array]:
        """Return the whole AR and MA polynomials, from lag 0."""
        whole = dict.fromkeys([True, False], np.ones((len(points), 1)))
        for each, at in zip(self.polynomials, self.places, strict=True):
            factor = whole[each.is_ar]
            product = np.zeros((len(points), factor.shape[1] + each.lags[-1]))
            product[:, : factor.shape[1]] = factor
            for lag, coefficient in zip(each.lags, each.coefficients(points[:, at]).T, strict=True):
                product[:, lag : lag + factor.shape[1]] += coefficient[:, None] * factor
            whole[each.is_ar] = product
        return whole[True], whole[False]


def _updated(curvatures: Array, steps: Array, falls: Array) -> Array:
    """Apply the BFGS update for `steps` along which the gradients fell by `falls`."""
    pushed = (curvatures @ steps[:, :, None])[:, :, 0]
    expected, seen = (steps * pushed).sum(axis=1), (steps * falls).sum(axis=1)
    # Powell's damping keeps each matrix positive definite.
    is_damped = seen < _LEAST_BEND * expected
    share = np.where(is_damped, (1 - _LEAST_BEND) * expected / (expected - seen), 1)[:, None]
    falls = share * falls + (1 - share) * pushed
    seen = (steps * falls).sum(axis=1)
    change = falls[:, :, None] * falls[:, None] / seen[:, None, None]
    change -= pushed[:, :, None] * pushed[:, None] / expected[:, None, None]
    return curvatures + np.where(np.isfinite(change).all(axis=(1, 2), keepdims=True), change, 0)


def _first_covariances(ar: Array, ma: Array) -> Array:
    """Return the covariances of the filtered series' first p + 1 values with those that follow.

    The first p values are unfiltered. All later ones are moving averages, like the last one here.
    """
    count, p, q = len(ar), ar.shape[1] - 1, ma.shape[1] - 1
    width = max(p, q) + 1
    responses = ma.copy()  # of the series to a shock, at lags up to q
    for j in range(1, q + 1):
        back = min(j, p)
        responses[:, j] -= np.einsum("ij,ij->i", ar[:, back:0:-1], responses[:, j - back : j])
    ahead = sliding_window_view(np.pad(ma, [(0, 0), (0, width - 1)]), q + 1, axis=1)
    with_series, with_itself = (np.einsum("ihk,ik->ih", ahead, each) for each in (responses, ma))

    # The Yule-Walker equations, with the moving average's part on the right.
    equations, lags = np.zeros((count, p + 1, p + 1)), np.arange(p + 1)
    for k in lags:
        equations[:, lags, abs(lags - k)] += ar[:, k, None]
    is_singular = np.linalg.det(equations) == 0  # at a unit root; a variance of 0 fails later
    equations[is_singular], with_series[is_singular] = np.eye(p + 1), 0
    own = np.zeros((count, width))
    own[:, : p + 1] = np.linalg.solve(equations, with_series[:, : p + 1, None])[:, :, 0]

    is_unfiltered = np.arange(p)[:, None] + np.arange(width) < p
    first = np.where(is_unfiltered, own[:, None], with_series[:, None])
    return np.concatenate([first, with_itself[:, None]], axis=1)[:, :, : max(p, q + 1)]


def _band_factors(first_rows: Array, rows: int) -> tuple[Array, Array]:
    """Return each Cholesky factor by its diagonals, and mark the matrices that have none."""
    count, known, width = first_rows.shape
    bands = np.empty((count, rows, width))
    bands[:, :known], bands[:, known:] = first_rows, first_rows[:, -1:]
    last = np.arange(max(rows - width, 0), rows)
    bands[:, last] *= last[:, None] + np.arange(width) < rows  # or they would reach the next one
    start, has_failed = 0, np.zeros(count, bool)
    while start < count:
        flat = bands[start:].reshape(-1, width).T
        failure = lapack.dpbtrf(flat, lower=True, overwrite_ab=True)[1]
        if not failure:
            break
        start += (failure - 1) // rows + 1
        bands[start - 1], has_failed[start - 1] = np.eye(1, width), True
    return bands, has_failed
