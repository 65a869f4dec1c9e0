"""What changes in a mixed model's results besides its parameters."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg

from statsscale._fits.copies import Cached, Overrides, cached
from statsscale._typing import Array


def _criterion(results: Any, name: str) -> float:
    return float(getattr(results._source, name) - 2 * (results.llf - results._source.llf))


class Mixed(Overrides):
    aic = Cached(_criterion)
    bic = Cached(_criterion)

    @cached
    def llf(self: Any) -> float:
        """A likelihood is a density in the response, and REML's depends on the basis of X too."""
        conversion, source = self._conversion, self._source
        reml = getattr(source, "reml", source.model.reml)  # fit_regularized leaves it out
        count = source.nobs - source.k_fe * reml
        llf = source.llf - count * np.log(conversion.factor)
        if reml and conversion.main.is_square and not conversion.implied:
            llf += np.linalg.slogdet(conversion.main.matrix)[1]
        return float(llf)

    @cached
    def random_effects(self: Any) -> dict[Any, pd.Series]:
        converted = {}
        for group, effects in self._source.random_effects.items():
            matrix, names = _effects_map(self, effects.index)
            converted[group] = pd.Series(matrix @ effects.to_numpy(), names)
        return converted

    @cached
    def random_effects_cov(self: Any) -> dict[Any, pd.DataFrame]:
        converted = {}
        for group, cov in self._source.random_effects_cov.items():
            matrix, names = _effects_map(self, cov.index)
            converted[group] = pd.DataFrame(matrix @ cov.to_numpy() @ matrix.T, names, names)
        return converted


def _effects_map(results: Any, labels: pd.Index) -> tuple[Array, list[str]]:
    """The map of one group's random effects, which end with any variance components."""
    conversion, count = results._conversion, results.k_re
    random = conversion.maps["random"].matrix if count else np.zeros((0, 0))
    matrix = scipy.linalg.block_diag(random, np.eye(len(labels) - count))
    return matrix * conversion.factor, [*results.model.data.exog_re_names[:count], *labels[count:]]
