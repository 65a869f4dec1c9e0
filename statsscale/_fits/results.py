"""What all converted results share: the original fit, and the working fit.

A raw design may be singular in floating point where the scaled one is not, so nothing that is
the same in both is computed from the raw one. It comes from the *working* fit: the original,
with its response scaled to the new units but not shifted.
"""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from statsmodels.regression.linear_model import RegressionResults

from statsscale._fits.conversion import Conversion
from statsscale._fits.copies import Deferring, Overrides, shallow_copy
from statsscale._fits.model_rows import defer_rows
from statsscale._fits.snapshot import copy_model
from statsscale._fits.stored_values import convert_values
from statsscale._typing import Array, Results


class Converted(Deferring):
    params: Array
    _source: Results
    _conversion: Conversion
    _at_first: dict[str, Any]  # copies of the values that statsmodels lets callers replace

    @cached_property
    def _working(self) -> Results:
        source, conversion = self._source, self._conversion
        if conversion.factor == 1:
            return source
        units = np.ones(len(source.params))
        units[: len(conversion.main.source.names)] = conversion.factor
        working = shallow_copy(source, Deferring)
        working.model = copy_model(source.model, Deferring)
        defer_rows(working.model, source.model, conversion.factor)
        convert_values(
            working,
            source,
            conversion.factor,
            params=lambda params: params * units,
            cov=lambda cov: cov * units * units[:, None],
        )
        if isinstance(source, RegressionResults):
            working.scale = self.scale
        return working

    def _remember(self) -> None:
        names = ("params", "cov_params_default", "normalized_cov_params")
        self._at_first = {name: copy(self.__dict__.get(name)) for name in names}

    def _still_has(self, name: str) -> bool:
        now, before = self.__dict__.get(name), self._at_first[name]
        if now is None or before is None:
            return now is before
        return np.array_equal(now, before, equal_nan=True)

    def _is_as_converted(self) -> bool:
        """Tell whether the original fit can still speak for these results."""
        return all(map(self._still_has, self._at_first))


class RemovingData(Overrides):
    def remove_data(self: Any) -> None:
        if isinstance(self, RegressionResults):
            self.scale, self.nobs  # noqa: B018  the table will need them
        self.__dict__.pop("_working", None)
        self._source.remove_data()
        # statsmodels' method would first build each deferred attribute, so mirror what it did.
        for ours, theirs in zip(_stores(self), _stores(self._source), strict=True):
            ours.update({n: None for n, value in theirs.items() if value is None and n in ours})


def _stores(results: Results) -> list[dict[str, Any]]:
    return [
        getattr(results, "_cache", {}),
        results.__dict__,
        results.model.__dict__,
        results.model.data.__dict__,
    ]
