"""What `statsscale.api.gls` takes as `sigma` in place of a matrix."""

from abc import ABC, abstractmethod
from typing import Any, NoReturn

from statsscale._errors import StatsScaleError
from statsscale._typing import Model


class ErrorStructure(ABC):
    """A description of the errors' covariance, which becomes one once it meets the data."""

    def applied_to(self, model: Model) -> Model:
        """Turn `model`, a GLS with no `sigma`, into one with this structure."""
        if type(model).__name__ != "GLS":
            raise StatsScaleError(f"{self!r} is for GLS. Pass it to statsscale.api.gls.")
        return self._structured(model)

    @abstractmethod
    def _structured(self, model: Model) -> Model: ...

    def __array__(self, *args: Any, **keywords: Any) -> NoReturn:
        raise StatsScaleError(
            f"statsmodels cannot read {self!r} by itself. Pass it as sigma to statsscale.api.gls."
        )
