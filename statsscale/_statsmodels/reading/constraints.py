"""Reading linear hypotheses about a fit's parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import patsy

from statsscale._errors import StatsScaleError
from statsscale._typing import Array


def flat_names(labels: Any) -> list[str]:
    """Name each parameter as hypotheses do."""
    is_nested = isinstance(labels, pd.MultiIndex)
    return [f"y{outcome}_{name}" for outcome, name in labels] if is_nested else list(labels)


def linear_constraints(hypotheses: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """Read `hypotheses` as C and d in C b = d, in the syntax of ``f_test`` under either engine."""
    if isinstance(hypotheses, Mapping) and all(isinstance(key, str) for key in hypotheses):
        hypotheses = [
            f"{combination} = {float(value)!r}" for combination, value in hypotheses.items()
        ]
    if isinstance(hypotheses, list) and all(isinstance(each, str) for each in hypotheses):
        hypotheses = ", ".join(hypotheses)
    if isinstance(hypotheses, str):
        for name in (name for name in names if f"`{name}`" in hypotheses):
            hypotheses = hypotheses.replace(f"`{name}`", name)
    read = patsy.DesignInfo(list(map(str, names))).linear_constraint(hypotheses)
    return read.coefs, read.constants.ravel()


def require_errors(matrix: Array, cov: Array, names: Sequence[str]) -> None:
    """Refuse constraints on a coefficient that has no standard error."""
    for j in np.flatnonzero(matrix.any(axis=0) & np.isnan(np.diag(cov))).tolist():
        raise StatsScaleError(
            f"Cannot test {names[j]}: it has no standard error, as it was not estimated freely. "
            "Leave it out of the hypothesis."
        )
