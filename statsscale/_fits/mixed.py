"""What changes in a mixed model's results besides its parameters."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg

from statsscale._fits.copies import cached
from statsscale._typing import Array


def _llf(self: Any) -> float:
    """A likelihood is a density in the response, and REML's also depends on the basis of X."""
    conversion, source = self._conversion, self._source
    count = source.nobs - source.k_fe * source.reml
    llf = source.llf - count * np.log(conversion.factor)
    if source.reml and conversion.main.is_square and not conversion.implied:
        llf += np.linalg.slogdet(conversion.main.matrix)[1]
    return float(llf)


def _criterion(name: str) -> property:
    return cached(
        lambda self: getattr(self._source, name) - 2 * (self.llf - self._source.llf), name
    )


def _effects_map(self: Any, labels: pd.Index) -> tuple[Array, list[str]]:
    """The map of one group's random effects, which end with any variance components."""
    conversion = self._conversion
    random = conversion.maps["random"].matrix if self.k_re else np.zeros((0, 0))
    matrix = scipy.linalg.block_diag(random, np.eye(len(labels) - self.k_re))
    names = [*self.model.data.exog_re_names[: self.k_re], *labels[self.k_re :]]
    return matrix * conversion.factor, names


def _random_effects(self: Any) -> dict[Any, pd.Series]:
    converted = {}
    for group, effects in self._source.random_effects.items():
        matrix, names = _effects_map(self, effects.index)
        converted[group] = pd.Series(matrix @ effects.to_numpy(), names)
    return converted


def _random_effects_cov(self: Any) -> dict[Any, pd.DataFrame]:
    converted = {}
    for group, cov in self._source.random_effects_cov.items():
        matrix, names = _effects_map(self, cov.index)
        converted[group] = pd.DataFrame(matrix @ cov.to_numpy() @ matrix.T, names, names)
    return converted


class Mixed:
    _overrides = {
        "llf": cached(_llf, "llf"),
        "aic": _criterion("aic"),
        "bic": _criterion("bic"),
        "random_effects": cached(_random_effects, "random_effects"),
        "random_effects_cov": cached(_random_effects_cov, "random_effects_cov"),
    }
