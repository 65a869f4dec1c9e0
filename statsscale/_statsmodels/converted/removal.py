"""`remove_data` on converted results, and converting a fit whose data are gone."""

from typing import Any

import numpy as np

from statsscale._errors import StatsScaleError, WithheldError
from statsscale._statsmodels.attributes.copies import Overrides
from statsscale._statsmodels.kept import bases_of
from statsscale._statsmodels.reading.rows import fitted_matrix
from statsscale._statsmodels.reading.snapshot import snapshot
from statsscale._typing import Results


class RemovingData(Overrides):
    def remove_data(self: Any) -> None:
        """Remove from these results what statsmodels removes from the original fit.

        Its own method would first build each attribute that is converted only when read.
        """
        change, source = self._change, self._change.old_results
        # The table needs these two, which statsmodels caches when they are first read.
        change.family.covariance(self)
        getattr(self, "nobs", None)
        _keep_what_survives(self, source)
        _strip(source)
        change.matrix.cache_clear()
        for results in (self, vars(self).get("_working", source)):
            for ours, theirs in zip(_stores(results), _stores(source), strict=True):
                gone = {name for name, value in theirs.items() if value is None}
                ours.update({n: None for n in gone & ours.keys() if not np.isscalar(ours[n])})
            results._cache.update(dict.fromkeys(results._data_in_cache))


def _strip(source: Results) -> None:
    source.__dict__.setdefault("_cache", {})  # some results get one only when it is first used
    source.remove_data()
    if "main" in (bases := bases_of(source.model)):
        bases["main"] = bases["main"]._replace(design=None)


def _keep_what_survives(results: Any, source: Results) -> None:
    """Build the attributes that outlive the rows, while those are there, and have them saved."""
    _strip(stripped := snapshot(source))
    loses_design = fitted_matrix(stripped.model, "main") is None
    rules = results._change.family.model_rules
    for new, old in ((results, stripped), (results.model, stripped.model)):
        for name in new._later.keys() - new._withheld.keys():
            value = vars(old)[name]
            is_small = isinstance(value, np.ndarray) and value.shape == source.params.shape
            is_design = value is not None and name in rules and rules[name].kind == "design"
            if is_small or (loses_design and is_design):
                getattr(new, name)
                new._made.pop(name, None)


def _stores(results: Results) -> list[dict[str, Any]]:
    return [
        results._cache,
        results.__dict__,
        vars(results.model),
        vars(results.model.data),
    ]


class WithoutData:
    """Names the cause where statsmodels would stumble over a missing array."""

    def __getattribute__(self, name: str) -> Any:
        try:
            return super().__getattribute__(name)
        except (TypeError, ValueError, AttributeError) as error:
            if isinstance(error, StatsScaleError) or not hasattr(type(self), name):
                raise
            raise WithheldError(
                f"{name} needs the fitted rows, which remove_data() took. Convert the fit, and "
                "read its summary, before remove_data()."
            ) from error
