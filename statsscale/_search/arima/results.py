"""statsmodels' own time-series results in raw units, with a covariance from the scaled model."""

from typing import Any

import numpy as np

from statsscale._conversion.estimates import moved_by
from statsscale._search.arima import diffuse
from statsscale._search.arima.problem import ARIMAProblem
from statsscale._search.solve import refuse
from statsscale._statsmodels.families.fitting import Keywords
from statsscale._storage import stored
from statsscale._typing import Array, Model, Results

_LEAST_VARIANCE = 1e-10  # statsmodels' filter takes a smaller forecast variance for 0
_DIFFUSE = 1e4  # in innovation variances: a start with less of them pulls on the estimates
_AGREED = 1e-3  # in SDs: how near the raw filter's forecast errors must be to the scaled one's
_ALONE = 1 - 1e-6  # a parameter with this share in the flat directions is flat by itself


def raw_results(
    problem: ARIMAProblem, fitted: Array, undetermined: Array | None, keywords: Keywords
) -> Results:
    """Run the smoother on the raw data, and check it against the scaled filter."""
    raw, whole = problem.raw, problem.params(fitted)
    params, variance = whole[: len(raw.param_names)], whole[-1]
    if variance < _LEAST_VARIANCE:
        refuse(
            raw,
            f"its innovations have a variance of {variance:.1e}, and statsmodels' filter goes "
            f"wrong below {_LEAST_VARIANCE}. Rescale the response",
        )
    enough = min(diffuse.INITIAL_VARIANCE, _DIFFUSE * variance)
    if "initial_variance" in raw._init_keys and raw.initial_variance < enough:
        refuse(raw, "its initial_variance is too small to be diffuse. Leave that out")
    regression = raw.exog @ params[problem.places["exog"]] if raw._k_exog else 0
    model = diffuse.in_units(raw, variance, np.nanmax(abs(raw.endog[:, 0] - regression)))

    flat = np.zeros((len(fitted) - 1, 0)) if undetermined is None else undetermined
    cov_type = keywords.get("cov_type", "opg")
    covariance, scaled = _covariance(problem, fitted, flat, cov_type, keywords.get("cov_kwds"))
    results = model.smooth(params, cov_type="none")
    inner, is_used = results._results, problem.likelihood.is_used
    gaps = inner.forecasts_error[0] / problem.size - scaled.forecasts_error[0]
    if not (abs(gaps) < _AGREED * np.sqrt(scaled.forecasts_error_cov[0, 0]))[is_used].all():
        refuse(
            raw,
            "statsmodels' filter loses its digits, as the response or a regressor is so far from "
            "0 for the size of its changes. Subtract a constant from it",
        )

    inner.cov_type, inner.cov_kwds, inner._rank = cov_type, scaled.cov_kwds, scaled._rank
    inner.cov_params_default = covariance
    for kind in ("opg", "oim", "approx", "robust_oim", "robust_approx"):
        setattr(inner, f"_cov_params_{kind}", Covariance(model, whole, flat, kind))
    return results


def _covariance(
    problem: ARIMAProblem, fitted: Array, flat: Array, cov_type: str, cov_kwds: Any
) -> tuple[Array, Results]:
    """Map the scaled covariance back, with NaN for whatever moves along the directions `flat`."""
    count = len(problem.raw.param_names)
    flat = np.pad(flat, [(0, 1), (0, 0)])[:count]
    held = np.flatnonzero(np.linalg.norm(flat, axis=1) > _ALONE)
    scaled = problem.filtered(fitted, held, cov_type, cov_kwds)
    jacobian = problem.jacobian(fitted)[:count, :count]
    covariance = np.array(scaled.cov_params_default)
    covariance[held], covariance[:, held] = 0, 0
    covariance = jacobian @ covariance @ jacobian.T
    if flat.size:
        is_moved = moved_by(jacobian, flat)
        covariance[is_moved], covariance[:, is_moved] = np.nan, np.nan
    return covariance, scaled


class Covariance:
    """Stands in for a method of the results that would take derivatives in raw units."""

    def __init__(self, model: Model, params: Array, flat: Array, kind: str) -> None:
        self.model, self.params, self.flat, self.kind = model, params, flat, kind

    def __call__(self, approx_complex_step: bool = True, approx_centered: bool = False) -> Array:
        problem = ARIMAProblem(self.model)
        options = {"approx_complex_step": approx_complex_step, "approx_centered": approx_centered}
        fitted = problem.as_fitted(self.params)
        return _covariance(problem, fitted, self.flat, self.kind, options)[0]

    def __reduce__(self) -> tuple:
        return stored("arima covariance", vars(self))
