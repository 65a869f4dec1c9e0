"""What all converted results share: the original fit, and the working fit.

A raw design may be singular in floating point where the scaled one is not, so nothing that is
the same in both is computed from the raw one. It comes from the *working* fit: the original,
with its response scaled to the new units but not shifted.
"""

from functools import cached_property
from typing import Any

import numpy as np
from statsmodels.regression.linear_model import RegressionResults

from statsscale._fits.conversion import Conversion
from statsscale._fits.copies import Deferring, Overrides, plain_class, shallow_copy
from statsscale._fits.model_rows import defer_rows
from statsscale._fits.snapshot import copy_model
from statsscale._fits.stored_values import convert_values
from statsscale._typing import Array, Results


class Converted(Deferring):
    params: Array
    _source: Results
    _conversion: Conversion
    _params_at_first: Array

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

    @property
    def _has_own_params(self) -> bool:
        """Whether the parameters are still the converted ones; some tools set their own."""
        return np.array_equal(self.params, self._params_at_first, equal_nan=True)


class RemovingData(Overrides):
    def remove_data(self: Any) -> None:
        if isinstance(self, RegressionResults):
            self.scale, self.nobs  # noqa: B018  the table will need them
        self.__dict__.pop("_working", None)
        self._source.remove_data()
        plain = object.__new__(plain_class(self))  # GLM's method fails on a subclass in 0.14
        plain.__dict__ = self.__dict__
        plain.remove_data()
