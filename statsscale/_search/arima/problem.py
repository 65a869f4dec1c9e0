"""A time-series model in unit-sized columns, and the way back to its own."""

from typing import Any

import numpy as np
from statsmodels.tools.numdiff import approx_fprime_cs
from statsmodels.tsa.statespace.sarimax import SARIMAX
from statsmodels.tsa.statespace.tools import diff

from statsscale._conversion.estimates import moved_by
from statsscale._likelihood.arima import ARIMALikelihood, ar_at_one, places
from statsscale._search.basis import orthogonal_basis, refuse_collinear
from statsscale._search.solve import refuse
from statsscale._typing import Array, Model, Results

_KEPT = "measurement_error hamilton_representation enforce_stationarity enforce_invertibility"
_EXACT_FIT = 1e-13  # residuals below this share of the response are rounding error
_DIGIT = 1e-16  # the rounding error of a level, as a share of it
_MOST_NOISE = 1e-3  # an orthogonal column with more rounding error than this is collinear
_INVOLVED = 1e-6  # a column with a smaller share in that error is not named


class ARIMAProblem:
    """A time-series model that is rescaled for fitting.

    Least squares comes first, on the columns as the model differences them.

    Attributes
    ----------
    model
        A `SARIMAX` model of what that leaves, divided by `size`, on orthogonal columns. Its last
        parameter is the innovation variance, even if the raw model concentrates that out.
    """

    def __init__(self, raw: Model) -> None:
        self.raw, self.places = raw, places(raw)
        y, rows = raw.endog[:, 0].astype(float), len(raw.endog)
        x = np.zeros((rows, 0)) if raw.exog is None else raw.exog.astype(float)
        if np.isinf(y).any():
            refuse(raw, "its response has infinite values. Make those NaN")
        if (~np.isnan(y)).sum() <= raw.loglikelihood_burn + len(raw.param_names):
            refuse(raw, "it has too few rows for its parameters and differences. Fit fewer")
        trend = raw._trend_data if raw._k_trend else np.zeros((rows, 0))
        changes = self._differenced(np.column_stack([y, x]))
        response, regressors, drift = changes[:, 0], changes[:, 1:], trend[raw._k_states_diff :]

        # An intercept in the state equation absorbs a constant, unless the series is differenced.
        self._absorbs = bool(raw._k_trend and raw.polynomial_trend[0] and not raw._k_states_diff)
        note = " (differenced)" if raw._k_states_diff else ""
        names = [name + note for name in map(str, raw.param_names)]
        self._check_rank(np.hstack([drift, regressors]), np.hstack([trend, x]), names)
        self._trend = _basis(drift, names, False)[1:]
        self._columns = _basis(regressors, names[raw._k_trend :], self._absorbs)

        design = np.hstack([drift @ self._trend, self._columns[0] + regressors @ self._columns[1:]])
        fitted = np.linalg.lstsq(design, response, rcond=None)[0]
        left = response - design @ fitted
        self.size = np.sqrt(min(np.mean(left**2), np.mean(np.diff(left) ** 2)))
        if self.size <= _EXACT_FIT * np.nanmax(abs(y)):
            refuse(raw, "it fits the response exactly, which leaves no errors to model")
        mean = response.mean() if self._absorbs else 0
        self._fitted = self._columns @ fitted[raw._k_trend :] + mean * np.eye(1, x.shape[1] + 1)[0]

        y = (y - self._fitted[0] - x @ self._fitted[1:]) / self.size
        z = self._columns[0] + x @ self._columns[1:]
        if raw._k_states_diff:  # the filter starts from 0
            first = np.argmax(~np.isnan(y))
            y, z = y - y[first], z - z[first]
        self._data = y, z, trend @ self._trend
        self.model = self._model(concentrate_scale=False)
        drifts = fitted[: raw._k_trend] - mean * np.eye(1, raw._k_trend)[0]
        changes = np.column_stack([design, left / self.size])
        self.likelihood = ARIMALikelihood(self.model, drifts / self.size, changes)

    def params(self, fitted: Array) -> Array:
        """Turn parameters of `model` into the raw model's, but keep the variance at the end."""
        at, params = self.places, fitted.copy()
        regression = self._fitted + self.size * self._columns @ fitted[at["exog"]]
        params[at["exog"]] = regression[1:]
        params[at["trend"]] = self.size * self._trend @ fitted[at["trend"]]
        if self._absorbs:
            params[0] += regression[0] * ar_at_one(fitted, at)
        params[[*at["noise"], -1]] *= self.size**2
        return params

    def as_fitted(self, params: Array) -> Array:
        """Undo `params`, which is linear once the lags' coefficients are known."""
        means = len(self.places["trend"]) + len(self.places["exog"])
        fitted = np.concatenate([np.zeros(means), params[means:]])
        fitted[[*self.places["noise"], -1]] /= self.size**2
        matrix = self.jacobian(fitted)[:means, :means]
        sizes = abs(matrix).max(axis=1, initial=0)
        gaps = (params - self.params(fitted))[:means]
        fitted[:means] = np.linalg.solve(matrix / sizes[:, None], gaps / sizes)
        return fitted

    def jacobian(self, fitted: Array) -> Array:
        return approx_fprime_cs(fitted, self.params).reshape(len(fitted), -1)

    def names_moved_by(self, directions: Array) -> str:
        matrix = self.jacobian(np.zeros(len(directions) + 1))[:-1, :-1]
        if self._absorbs:  # the intercept follows the lags, but is not what is wrong with them
            matrix[0, len(self.places["trend"]) + len(self.places["exog"]) :] = 0
        moved = np.flatnonzero(moved_by(matrix, directions))
        return ", ".join(str(self.raw.param_names[j]) for j in moved)

    def filtered(self, fitted: Array, held: Array, cov_type: str, cov_kwds: Any) -> Results:
        """Return the results of `model`, with the parameters `held` treated as known."""
        model = self._model(concentrate_scale=True) if self.raw.concentrate_scale else self.model
        model._validate_can_fix_params = lambda names: None  # that guards a search, which is over
        with model.fix_params({model.param_names[j]: fitted[j] for j in held}):
            options = {"cov_type": cov_type, "cov_kwds": dict(cov_kwds or {})}
            return model.filter(fitted[: model.k_params], includes_fixed=True, **options)

    def _differenced(self, columns: Array) -> Array:
        """Difference the columns, after bridging the rows where the first is missing."""
        raw, rows = self.raw, np.arange(len(columns))
        is_seen = ~np.isnan(columns[:, 0])
        bridged = np.column_stack([np.interp(rows, rows[is_seen], c[is_seen]) for c in columns.T])
        return diff(bridged, raw._k_diff, raw._k_seasonal_diff, raw.seasonal_periods)

    def _check_rank(self, changes: Array, levels: Array, names: list[str]) -> None:
        """Refuse columns that are collinear once they are differenced.

        Differences keep the rounding errors of the levels, which can be all that is left.
        """
        noise = _DIGIT * abs(levels).max(axis=0)[:, None] * abs(_basis(changes, names, False)[1:])
        for each in noise.T[noise.sum(axis=0) > _MOST_NOISE]:
            involved = np.flatnonzero(each > _INVOLVED * each.max())
            refuse_collinear([names[j] for j in involved], False)

    def _model(self, concentrate_scale: bool) -> Model:
        raw, (y, z, trend) = self.raw, self._data
        (p, _, q), (seasonal_p, _, seasonal_q, period) = raw.order, raw.seasonal_order
        model = SARIMAX(
            y,
            z if z.size else None,
            order=(p, raw._k_diff, q),
            seasonal_order=(seasonal_p, raw._k_seasonal_diff, seasonal_q, period),
            trend=list(raw.polynomial_trend) if raw._k_trend else None,
            concentrate_scale=concentrate_scale,
            validate_specification=False,
            **{name: getattr(raw, name) for name in _KEPT.split()},
        )
        model._trend_data = trend
        model.loglikelihood_burn = max(model.loglikelihood_burn, raw.loglikelihood_burn)
        return model


def _basis(matrix: Array, names: list[str], absorbs: bool) -> Array:
    return orthogonal_basis(matrix, names, absorbs)[0] if matrix.size else np.zeros((1, 0))
