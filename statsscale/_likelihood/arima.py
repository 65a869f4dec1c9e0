"""The likelihood of a regression with ARIMA errors, from statsmodels' Kalman filter."""

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from functools import cached_property

import numpy as np
from statsmodels.tsa.statespace.tools import diff

from statsscale._likelihood.arma_peaks import BandedARMA, Peak, Polynomial
from statsscale._likelihood.likelihood import Boundary, Height, Likelihood
from statsscale._typing import Array, Model

_STEP = 1e-4  # of the differences: about the fourth root of the rounding error, as for a Hessian
_DIFFUSE = 1e-2  # a forecast with this share of the filter's initial variance knows nothing yet
_UNIT_ROOT = 0.05  # over the rows: a root this near modulus 1 is within a sliver of its error of it
_BESIDE_UNIT_ROOT = 0.5  # over the rows: an MA root this near can cancel an AR unit root
_AR_UNIT_ROOT = 1e-8  # an AR root that none cancels can be far nearer, and still be estimated
_NO_NOISE = 1e-3  # an SD of the measurement error below this share of the innovations' counts as 0
_INSIDE = 1 - 1e-9  # shrinks a start with an MA unit root, which has no partial autocorrelations
_MOST_PEAKS = 12  # whose heights are checked by the filter
_MOST_CLIMBS = 4  # from those
# A peak whose log-likelihood is higher by no more than this is not worth a climb.
_SAME_HEIGHT = 1e-3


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


def diffuse_rows(model: Model) -> Array:
    """Mark the rows that only tell the filter where the series starts, and so have no likelihood.

    They depend only on the differences and the missing values. This changes the model's parameters.
    """
    params = np.zeros(model.k_params)
    if not model.concentrate_scale:
        params[-1] = model.initial_variance * _DIFFUSE**3
    model.update(params)
    variances = np.array(model.ssm._filter().forecast_error_cov[0, 0])
    return variances > _DIFFUSE * model.initial_variance


class ARIMALikelihood(Likelihood):
    """The Gaussian likelihood of a `SARIMAX` model, from its Kalman filter.

    The innovation variance has a closed form, so a point holds only the other parameters.

    `model` has a response of about unit size, and orthogonal regressors and trend. The search
    starts from `trend`, in the units of the series' mean, and from regression coefficients of 0.
    `changes` are the differenced trend, regressors and residuals there, with any gaps bridged.

    Attributes
    ----------
    looks_around
        Whether the search tries other starts than its first.
    """

    is_discrete = False
    boundary_converges = looks_around = True
    resolution = 1e-7
    little_gain = 1e-6

    def __init__(self, model: Model, trend: Array, changes: Array) -> None:
        self.model, self.places, self._changes = model, places(model), changes
        self._means = model._k_trend + model._k_exog
        self._polynomials = {
            kind: Polynomial(lags, kind.endswith("ar"))
            for kind in ("ar", "ma", "seasonal_ar", "seasonal_ma")
            if len(lags := np.flatnonzero(getattr(model, f"polynomial_{kind}"))[1:])
        }
        self._enforced = {
            kind: each
            for kind, each in self._polynomials.items()
            if (model.enforce_stationarity if each.is_ar else model.enforce_invertibility)
        }
        self.is_used = ~np.isnan(model.endog[:, 0]) & ~diffuse_rows(model)
        self.is_used[: model.loglikelihood_burn] = False
        self.rows = int(self.is_used.sum())

        self._origin = origin = np.zeros(model.k_params - 1)
        origin[self.places["trend"]], origin[self.places["noise"]] = trend, 0.5
        usual, guess = origin.copy(), self.point(self._usual_lags())
        for at in (self.places[kind] for kind in self._polynomials):
            usual[at] = guess[at] if np.isfinite(guess[at]).all() else 0  # NaN if out of range
        self.starts = [usual, origin]
        self._has_restarted = False

    def at(self, point: Array) -> Height:
        """Return the log-likelihood with its gradient and information.

        Take differences of the residuals, which are linear in the regression coefficients.
        """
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
        params, at = params.copy(), self.places
        for kind in self._enforced.keys() & {"ma", "seasonal_ma"}:
            params[at[kind]] *= _INSIDE ** np.arange(1, len(at[kind]) + 1)
        point = self.model.untransform_params(params)[:-1]
        for kind, each in self._enforced.items():  # statsmodels' are r / sqrt(1 - r²)
            point[at[kind]] = (np.arcsinh if each.is_ar else np.arctan)(point[at[kind]])
        point[at["noise"]] /= np.sqrt(params[-1])
        if self.model.enforce_stationarity:
            point[at["trend"]] /= ar_at_one(params, at)
        return point

    @cached_property
    def peaks(self) -> list[tuple[float, float, Array]]:
        """List points near the likelihood's peaks, each with its height and that height's error.

        The search for them leaves out missing values and measurement error. Where that changes
        their heights, the filter's own peaks may lie as much higher.
        """
        if len({each.is_ar for each in self._polynomials.values()}) < 2:
            return []
        found = []
        for peak in BandedARMA(self._changes, list(self._polynomials.values())).peaks():
            with suppress(np.linalg.LinAlgError):  # too near an AR unit root for the filter
                if np.isfinite(value := self._value(self._residuals(point := self._near(peak)))):
                    found.append((value, value - peak.value, point))
            if len(found) == _MOST_PEAKS:
                break
        misses = [miss for _, miss, _ in found]
        doubt = max(misses, default=0) - min(misses, default=0)
        return sorted(((value, doubt, point) for value, _, point in found), key=lambda e: -e[0])

    def _near(self, peak: Peak) -> Array:
        point, at, entries = self._origin.copy(), self.places, np.zeros(len(self._origin))
        entries[np.concatenate([at[kind] for kind in self._polynomials])] = peak.entries
        point[: self._means] += peak.slopes
        point[at["noise"]] = 0.1
        for kind, each in self._polynomials.items():
            own = entries[at[kind]]
            point[at[kind]] = own if kind in self._enforced else each.params(own)
        if not self.model.enforce_stationarity:
            point[at["trend"]] *= ar_at_one(point, at)
        return point

    def restarts(self, point: Array, is_interior: bool) -> Iterable[Array]:
        """List starts at the other peaks that may be higher.

        With both AR and MA lags there are often several peaks, and any may be the highest.

        With MA lags alone, a unit root is often a lower maximum than one inside.
        """
        if self._has_restarted or not self.looks_around:
            return []
        self._has_restarted = True
        if not self.peaks:
            return (
                [] if is_interior or np.allclose(self.starts[0], self._origin) else [self._origin]
            )
        lowest = max(self._value(self._residuals(point)) + _SAME_HEIGHT, self.peaks[0][0])
        return [at for value, doubt, at in self.peaks[:_MOST_CLIMBS] if value + doubt >= lowest]

    def is_beside_unit_root(self, point: Array) -> bool:
        """Tell whether an MA root is too near modulus 1 for a peak of its own."""
        gaps = (gap for kind, gap in self._gaps(point).items() if kind.endswith("ma"))
        return min(gaps, default=1) < _BESIDE_UNIT_ROOT / self.rows

    def _gaps(self, point: Array) -> dict[str, float]:
        params, at = self._at_unit_variance(point), self.places
        return {kind: each.gap(params[at[kind]]) for kind, each in self._polynomials.items()}

    def boundaries(self, point: Array) -> list[Boundary]:
        at, found = self.places, []
        for kind, gap in self._gaps(point).items():
            is_ar = self._polynomials[kind].is_ar
            if gap > _UNIT_ROOT / self.rows or (is_ar and kind not in self._enforced):
                continue
            if not is_ar:
                advice = "try fewer differences or lags"
            elif self.is_beside_unit_root(point):
                advice = "an MA root may cancel it, so try fewer lags"
            elif gap < _AR_UNIT_ROOT:
                advice = "difference the series"
            else:
                continue
            text = f"the polynomial of {{}} has a unit root; {advice}"
            found.append(Boundary(list(at[kind]), text))
        for j in at["noise"]:
            if abs(point[j]) < _NO_NOISE:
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
        """Turn a point into parameters, with 1 for the innovation variance."""
        params, at = np.append(point, 1.0), self.places
        for kind, each in self._enforced.items():
            params[at[kind]] = each.params(point[at[kind]])
        params[at["noise"]] **= 2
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
