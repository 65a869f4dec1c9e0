"""`fit_scaled` for regression with ARIMA errors, whose results are statsmodels' own.

statsmodels' time-series code is slow to import, so the modules here load only when they are used.
"""

from typing import Any

from statsscale._storage import restorer
from statsscale._typing import Model

_MODELS = {
    "statsmodels.tsa.arima.model.ARIMA",
    "statsmodels.tsa.statespace.sarimax.SARIMAX",
    f"{__name__}.diffuse.ARIMA",
    f"{__name__}.diffuse.SARIMAX",
}


def is_arima(model: Model) -> bool:
    return f"{type(model).__module__}.{type(model).__name__}" in _MODELS


@restorer("arima")
def _blank_arima(state: dict[str, Any]) -> Model:
    from statsscale._search.arima.diffuse import ARIMA

    return ARIMA.__new__(ARIMA)


@restorer("sarimax")
def _blank_sarimax(state: dict[str, Any]) -> Model:
    from statsscale._search.arima.diffuse import SARIMAX

    return SARIMAX.__new__(SARIMAX)


@restorer("arima covariance")
def _restore_covariance(state: dict[str, Any]) -> Any:
    from statsscale._search.arima.results import Covariance

    return Covariance(**state)
