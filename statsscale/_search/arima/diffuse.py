"""A start for the Kalman filter that is diffuse in the response's own units."""

from copy import deepcopy
from typing import Any

import numpy as np
from statsmodels.tsa.arima import model as arima
from statsmodels.tsa.statespace import sarimax

from statsscale._likelihood.arima import diffuse_rows
from statsscale._storage import stored
from statsscale._typing import Model

# statsmodels' defaults, which suit innovations with a variance of 1.
INITIAL_VARIANCE = 1e6
_TOLERANCE = 1e-19  # on squared variances, for the filter to count as converged


class _SkipsDiffuseRows:
    """A missing value can leave a diffuse row after those that statsmodels skips."""

    def _wrap_results(self: Any, params: Any, filtered: Any, *args: Any, **keywords: Any) -> Any:
        has_gaps = np.isnan(self.endog).any()
        if has_gaps and not self.use_exact_diffuse and filtered.llf_obs is not None:
            filtered.llf_obs[diffuse_rows(self)] = 0
            filtered.llf = filtered.llf_obs[self.loglikelihood_burn :].sum()
            self.update(params, includes_fixed=True)
        return super()._wrap_results(params, filtered, *args, **keywords)  # type: ignore[misc]


class ARIMA(_SkipsDiffuseRows, arima.ARIMA):
    """statsmodels' model, with two keywords of `SARIMAX` that `append` and `apply` then pass on."""

    def __init__(
        self,
        *args: Any,
        initial_variance: float = INITIAL_VARIANCE,
        tolerance: float = _TOLERANCE,
        **keywords: Any,
    ) -> None:
        super().__init__(*args, **keywords)
        _set(self, initial_variance, tolerance)

    def __reduce__(self) -> tuple:
        return *stored("arima", {}), vars(self)


class SARIMAX(_SkipsDiffuseRows, sarimax.SARIMAX):
    def __reduce__(self) -> tuple:
        return *stored("sarimax", {}), vars(self)


def in_units(original: Model, variance: float, level: float) -> Model:
    """Copy a model for errors that start near `level`, with innovations of this `variance`."""
    # Compiled filters from an earlier fit would no longer see the copy's matrices.
    stale = "_representations _statespaces _kalman_filters _kalman_smoothers _simulators".split()
    model = deepcopy(original, {id(getattr(original.ssm, name)): {} for name in stale})
    model.__class__ = ARIMA if isinstance(model, arima.ARIMA) else SARIMAX
    unit = 1.0 if model.concentrate_scale else variance
    # The start pulls the first forecast towards 0 by level / initial_variance.
    farness = max(1, level / variance**0.5 / 10)
    _set(model, INITIAL_VARIANCE * unit * farness, _TOLERANCE * unit**2)
    return model


def _set(model: Model, initial_variance: float, tolerance: float) -> None:
    model.initial_variance, model.tolerance = initial_variance, tolerance
    model._init_keys = list(dict.fromkeys([*model._init_keys, "initial_variance", "tolerance"]))
    model.initialize_default()
