"""What converted regression results compute on demand, beyond predictions."""

from typing import Any

import numpy as np
from statsmodels.regression.linear_model import RegressionResults

from statsscale._fits.copies import Cached, Overrides, cached, from_working, plain_class
from statsscale._scale.moments import row_blocks
from statsscale._typing import Array, Results


def error_variance(source: Results) -> float:
    """Return ``source.scale``, without the array of residuals that statsmodels would keep."""
    model = source.model
    is_cached = {"scale", "wresid"} & source._cache.keys()
    if not is_cached and type(source).scale is RegressionResults.scale and model.wexog is not None:
        ssr = np.float64(0)
        for rows in row_blocks(len(model.wexog), 8):
            misses = model.wexog[rows] @ source.params
            misses -= model.wendog[rows]
            ssr += misses @ misses
        source._cache["scale"] = ssr / source.df_resid
    return source.scale


def _robust_cov(results: Any, name: str) -> Array:
    cov = results._conversion.cov(getattr(results._source, name))
    results.het_scale = results._source.het_scale * results._conversion.factor**2
    return cov


class LeastSquares(Overrides):
    nobs = from_working()
    ssr = from_working()
    centered_tss = from_working()
    cov_HC0 = Cached(_robust_cov)
    cov_HC1 = Cached(_robust_cov)
    cov_HC2 = Cached(_robust_cov)
    cov_HC3 = Cached(_robust_cov)

    @cached
    def scale(self: Any) -> Any:
        conversion = self._conversion
        return conversion.family.converted_scale(error_variance(self._source), conversion.factor)

    @cached
    def uncentered_tss(self: Any) -> Any:
        # With no constant to fit, R² stays that of the response as it was centred.
        if self._conversion.shift == 0 or self._conversion.has_fixed_constant:
            return self._working.uncentered_tss
        return plain_class(self).uncentered_tss.fget(self)

    def compare_lm_test(self: Any, *args: Any, **keywords: Any) -> Any:
        return self._working.compare_lm_test(*args, **keywords)
