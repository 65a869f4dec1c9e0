"""What all converted results share: the original fit, and the working fit.

A raw design may be singular in floating point where the fitted one is not, so nothing that is the
same in both is computed from the raw one. It comes from the *working* fit: the original, with its
response scaled to the new units but not shifted.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from statsscale._conversion.parameter_map import Conversion
from statsscale._conversion.recipe import Recipe
from statsscale._rescaling.rescaling import Rescaling
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.copies import shallow_copy
from statsscale._statsmodels.converted.remaking import working_fit
from statsscale._statsmodels.kept import bases_of
from statsscale._statsmodels.reading.fit import Fit
from statsscale._statsmodels.reading.origin import Origin
from statsscale._statsmodels.reading.snapshot import snapshot
from statsscale._typing import Results


class Converted:
    _change: Change
    _previous: Recipe | None  # what made the results that these were converted from
    _at_first: dict[str, Any]  # copies of the values that statsmodels lets callers replace

    def _start(self, previous: Recipe | None, assemble: Callable[..., Results]) -> None:
        self._assemble = assemble  # builds other converted results, as it built these
        names = ("params", "cov_params_default", "normalized_cov_params")
        self._previous, self._at_first = previous, {n: copy(vars(self).get(n)) for n in names}

    @cached_property
    def _working(self) -> Results:
        return working_fit(self._change.old_results, self._change.conversion)

    def _spare_working(self: Any) -> Results:
        """Copy the working fit, for a method of statsmodels that may leave its model changed."""
        spare = shallow_copy(self._working)
        spare.model = self._change.family.copy_model(spare.model)
        if "_use_t" in vars(self):
            spare.use_t = self.use_t
        if "_cache" in vars(spare):
            spare._cache = self._working._cache
        return spare

    def _origin(self) -> Origin:
        change = self._change
        return Origin(
            change.old_results, change.conversion, lambda: self._working, self._is_unchanged()
        )

    def _still_has(self, name: str) -> bool:
        now, before = vars(self).get(name), self._at_first[name]
        if now is None or before is None:
            return now is before
        return np.array_equal(now, before, equal_nan=True)

    def _is_unchanged(self) -> bool:
        """Return whether the parameters and covariance are unchanged since conversion."""
        return all(map(self._still_has, self._at_first))

    def _redone(self: Any, redo: Callable[[Results], Results]) -> Results:
        """Convert what `redo` makes of the original fit, in the same way."""
        source = snapshot(self._change.old_results)
        source.use_t = self.use_t
        return self._assemble(redo(source), self._change.conversion, self._previous)

    @cached_property
    def rescaling(self) -> Rescaling:
        """The map to these results' parameters from those of the results that were converted."""
        change, previous = self._change, self._previous
        conversion, labels = change.conversion, change.family.labels
        source, bases = labels(change.old_model), bases_of(change.old_model)
        if conversion.own_recipe is None:
            if bases["main"].is_orthogonal:
                source = [f"fitted {j}" for j in range(len(source))]
            return Rescaling(conversion, source, labels(change.model))
        if previous is None:
            if bases:  # the map starts from the formula's columns, not from those fitted
                conversion = Conversion(conversion.layout, conversion.designs, conversion.recipe)
            return Rescaling(conversion, source, labels(change.model))
        earlier = Fit(change.old_results).conversion(previous)
        prescaled = {
            n: c for n, c in conversion.recipe.prescaled.items() if n not in previous.prescaled
        }
        step = Conversion(
            earlier.target_layout, earlier.targets, replace(conversion.recipe, prescaled=prescaled)
        )
        source = labels(self._assemble(change.old_results, earlier, None).model)
        return Rescaling(step, source, labels(change.model), step.rows_of(conversion))


class Owned:
    """A converted model or its data, which is saved as part of the converted results."""

    _change: Change

    def __reduce_ex__(self, protocol: Any) -> tuple:
        path = "model" if hasattr(type(self), "exog_names") else "model.data"
        return attrgetter(path), (self._change.results,)
