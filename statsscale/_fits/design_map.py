"""The map of one design: an expansion or two, and a constant that the model may absorb."""

from collections.abc import Mapping
from functools import cached_property, reduce
from operator import matmul
from typing import Any

import numpy as np
import pandas as pd

from statsscale._algebra.design import Block, Constants, Design, Term
from statsscale._algebra.expansion import Expansion
from statsscale._algebra.units import Stand, Units
from statsscale._engines.arrays import column_design
from statsscale._fits import rows
from statsscale._typing import Array, Model


class DesignMap:
    """Converts `source` to `units`, and then scales the resulting columns by `column_constants`.

    Where the model `absorbs` a constant, the algebra runs with an intercept put before both
    designs, and that intercept's converted coefficient is what gets absorbed.
    """

    def __init__(
        self,
        source: Design,
        units: Units,
        column_constants: Mapping[str, Constants] | None = None,
        needs_constant: bool = False,
        absorbs: bool = False,
    ) -> None:
        self.source, self.units = source, units
        self.padded = absorbs and not source.spans_constant
        if self.padded:
            source = Design([Term((), [Block(())]), *source.terms], source.engine)
        self.steps = [Expansion(source, units, needs_constant and column_constants is None)]
        if column_constants is not None:
            raw = self.steps[0].target.design
            columns = column_design(raw.names, raw.intercept_column, raw.engine.intercept)
            self.steps.append(Expansion(columns, Units(standard=column_constants), needs_constant))
        self.target = self._unpadded(self.steps[-1].target.design)

    def _unpadded(self, design: Design) -> Design:
        return Design(design.terms[1:], design.engine) if self.padded else design

    @property
    def changes(self) -> bool:
        return any(step.target.changed or step.implied for step in self.steps)

    @property
    def implied(self) -> list[str]:
        return [name for step in self.steps for name in step.implied]

    @property
    def is_square(self) -> bool:
        return len(self.source.names) == len(self.target.names)

    def apply(
        self, values: Array, constant: Any = 0, stand: Stand | None = None
    ) -> tuple[Array, Any]:
        """Convert each column of `values` and add `constant`; also return what is absorbed."""
        blank = np.zeros((1, values.shape[1]), dtype=values.dtype)
        if self.padded:
            values = np.concatenate([blank, values])
        for step in self.steps:
            if step.needs_constant:
                values = np.concatenate([values, blank + constant])
            values = (step.matrix if stand is None else step.symbolic(stand)) @ values
        return (values[1:], values[0]) if self.padded else (values, 0)

    @cached_property
    def matrix(self) -> Array:
        return self.apply(np.eye(len(self.source.names)))[0]

    @cached_property
    def _inverse(self) -> Any:
        inverses = [step.inverse for step in self.steps]
        return None if any(each is None for each in inverses) else reduce(matmul, inverses)

    def converted_rows(self, fitted: Array) -> Array | None:
        """Turn rows of the source design into rows of the target, if they determine them."""
        if self._inverse is None:
            return None
        if not self.padded:
            return rows.recombine(fitted, self._inverse)
        return rows.recombine(np.column_stack([np.ones(len(fitted)), fitted]), self._inverse[:, 1:])

    def converted_matrix(self, model: Model, part: str) -> Array | None:
        """Build the target design for the rows that `model` was fitted on."""
        fitted = rows.fitted_matrix(model, part)
        if fitted is None or not self.changes:
            return fitted
        if (recombined := self.converted_rows(fitted)) is not None:
            return recombined
        wanted = self.implied or self.target.names[-3:]
        frame, kept = rows.verified_frame(model, part, self.source, self.units.given, wanted)
        built = rows.evaluate(self.steps[0].target.design, frame)[kept]
        for step in self.steps[1:]:
            built = rows.evaluate(
                step.target.design, pd.DataFrame(built, columns=step.source.names)
            )
        return built[:, self.padded :]
