"""The likelihood of a regression with ARIMA errors, from statsmodels' Kalman filter."""

from collections.abc import Iterable
from copy import copy

import numpy as np
from statsmodels.tsa.statespace.tools import diff

from statsscale._likelihood.likelihood import Boundary, Height, Likelihood
from statsscale._typing import Array, Model

_STEP = 1e-4
_POLYNOMIALS = {"ar": 1, "seasonal_ar": 1, "ma": -1, "seasonal_ma": -1}  # with their signs


def places(model: Model) -> dict[str, Array]:
    """Return the places of each kind of parameter in a `SARIMAX` model's vector."""
    counts = {
        "trend": model._k_trend,
        "exog": model._k_exog,
        "ar": model.k_ar_params,
        "ma": model.k_ma_params,
        "seasonal_ar": model.k_seasonal_ar_params,
        "seasonal_ma": model.k_seasonal_ma_params,
        "noise": int(model.measurement_error),
    }
    *edges, end = np.cumsum(list(counts.values()))
    return dict(zip(counts, np.split(np.arange(end), edges), strict=True))


def ar_at_one(params: Array, at: dict[str, Array]) -> float:
    """Return what multiplies the mean of a series to give the intercept of its autoregression."""
    return (1 - params[at["ar"]].sum()) * (1 - params[at["seasonal_ar"]].sum())


class ARIMALikelihood(Likelihood):
    """The innovation variance has a closed form, so a point holds only the other parameters.

    `model` has a response of about unit size, and orthogonal regressors and trend. The search
    starts from `trend`, in the units of the series' mean, and from regression coefficients of 0.
    """

    is_discrete = False
    boundary_converges = True
    resolution = 1e-7
    little_gain = 1e-6

    def __init__(self, model: Model, trend: Array) -> None:
        self.model, self.places = model, places(model)
        self._means = model._k_trend + model._k_exog
        self._is_enforced = {
            kind: model.enforce_stationarity if sign > 0 else model.enforce_invertibility
            for kind, sign in _POLYNOMIALS.items()
        }
        origin = np.zeros(model.k_params - 1)
        origin[self.places["trend"]], origin[self.places["noise"]] = trend, 0.5

        # A row that only tells the filter where the series starts says nothing of the parameters.
        variances = self._filtered(origin)[1]
        self.is_used = ~np.isnan(model.endog[:, 0]) & (variances < 1e4)
        self.is_used[: model.loglikelihood_burn] = False
        self.rows = int(self.is_used.sum())

        usual, guess = origin.copy(), self.point(self._usual_lags())
        for at in (self.places[kind] for kind in _POLYNOMIALS):
            usual[at] = guess[at] if np.isfinite(guess[at]).all() else 0  # NaN if out of range
        self.starts = [usual, origin]
        self._untried = iter([origin] * (not np.allclose(usual, origin)))

    def at(self, point: Array) -> Height:
        """Take differences of the residuals, which are linear in the regression coefficients."""
        here, steps = self._residuals(point), _STEP * np.eye(len(point))
        ups = np.array([self._residuals(point + step) for step in steps]).reshape(-1, len(here))
        downs, bends = 2 * here - ups, np.zeros_like(steps)
        for i in range(self._means, len(point)):
            downs[i] = self._residuals(point - steps[i])
            bends[i, i] = (ups[i] + downs[i] - 2 * here) @ here
            for j in range(i):
                corner = self._residuals(point + steps[i] + steps[j])
                bends[i, j] = bends[j, i] = (corner - ups[i] - ups[j] + here) @ here
        slopes, variance = (ups - downs) / (2 * _STEP), here @ here / self.rows
        gradient = -slopes @ here / variance
        information = (slopes @ slopes.T + bends / _STEP**2) / variance
        information -= 2 * np.outer(gradient, gradient) / self.rows
        return Height(point, self._value(here), gradient, information)

    def may_exceed(self, point: Array, value: float) -> bool:
        return self._value(self._residuals(point)) > value

    def params(self, point: Array) -> Array:
        errors, variances = (each[self.is_used] for each in self._filtered(point))
        params = self._at_unit_variance(point)
        params[[*self.places["noise"], -1]] *= np.mean(errors**2 / variances)
        return params

    def point(self, params: Array) -> Array:
        point, at = self.model.untransform_params(params)[:-1], self.places
        for kind in filter(self._is_enforced.get, _POLYNOMIALS):
            point[at[kind]] = (np.arcsinh if _POLYNOMIALS[kind] > 0 else np.arctan)(point[at[kind]])
        point[at["noise"]] /= np.sqrt(params[-1])
        if self.model.enforce_stationarity:
            point[at["trend"]] /= ar_at_one(params, at)
        return point

    def restarts(self, point: Array, is_interior: bool) -> Iterable[Array]:
        """A unit root in an MA polynomial is often a lower maximum than one inside."""
        return () if is_interior else self._untried

    def boundaries(self, point: Array) -> list[Boundary]:
        found = []
        for kind in filter(self._is_enforced.get, _POLYNOMIALS):
            at, is_ar = self.places[kind], _POLYNOMIALS[kind] > 0
            gaps = 1 - abs((np.tanh if is_ar else np.sin)(point[at]))
            if (gaps < (1e-8 if is_ar else 0.05 / self.rows)).any():
                advice = "difference the series" if is_ar else "try fewer differences or lags"
                found.append(
                    Boundary(list(at), f"the polynomial of {{}} has a unit root; {advice}")
                )
        for j in self.places["noise"]:
            if abs(point[j]) < 1e-3:
                found.append(Boundary([j], "{} is 0; leave out measurement_error"))
        return found

    def _usual_lags(self) -> Array:
        """Return parameters with statsmodels' start for the lags, or 0 where rows are too few.

        statsmodels would warn of too few rows, or of a start out of range, so it sees neither.
        """
        twin, params = copy(self.model), np.eye(self.model.k_params)[-1]
        twin.enforce_stationarity = twin.enforce_invertibility = False
        changes = diff(twin.endog, twin._k_diff, twin._k_seasonal_diff, twin.seasonal_periods)
        rows, at = np.isfinite(changes).sum(), []
        for ar, ma in (("ar", "ma"), ("seasonal_ar", "seasonal_ma")):
            if rows > max(getattr(twin, f"k_{ar}"), 3 * getattr(twin, f"k_{ma}")):
                at += [*self.places[ar], *self.places[ma]]
            else:
                vars(twin).update({f"k_{ar}": 0, f"k_{ma}": 0})
        params[at] = twin.start_params[self._means :][: len(at)]
        return params

    def _at_unit_variance(self, point: Array) -> Array:
        """Turn a point into parameters, by way of partial autocorrelations.

        Those of an AR polynomial are tanh(point), as the likelihood vanishes at a unit root. Those
        of an MA polynomial are sin(point), as it can be highest there.
        """
        free, at = np.append(point, 1.0), self.places
        for kind in filter(self._is_enforced.get, _POLYNOMIALS):
            x = point[at[kind]]  # statsmodels takes free / sqrt(1 + free**2)
            free[at[kind]] = np.sinh(x) if _POLYNOMIALS[kind] > 0 else np.sin(x) / abs(np.cos(x))
        params = self.model.transform_params(free)
        if self.model.enforce_stationarity:
            params[at["trend"]] *= ar_at_one(params, at)
        return params

    def _filtered(self, point: Array) -> tuple[Array, Array]:
        """Return the errors of the one-step forecasts, and their variances."""
        self.model.update(self._at_unit_variance(point))
        kalman = self.model.ssm._filter()
        return np.array(kalman.forecast_error[0]), np.array(kalman.forecast_error_cov[0, 0])

    def _residuals(self, point: Array) -> Array:
        """Weigh the errors so that the likelihood depends on their sum of squares alone."""
        errors, variances = (each[self.is_used] for each in self._filtered(point))
        return errors * np.sqrt(np.exp(np.log(variances).mean()) / variances)

    def _value(self, residuals: Array) -> float:
        return -self.rows / 2 * (np.log(2 * np.pi * residuals @ residuals / self.rows) + 1)
