"""The least-squares model that is left once constraints hold."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS

from statsscale._algebra.elimination import Reduced
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.families.least_squares import LeastSquares
from statsscale._typing import Model, Results


def combination(weights: Iterable[float], names: Iterable[object]) -> str:
    """Write a weighted sum, such as ``x1 - 2 * x2``; an empty name stands for 1."""
    text = ""
    for weight, name in zip(weights, names, strict=True):
        if weight:
            size = f"{abs(weight):.12g}"
            term = size if name == "" else str(name) if size == "1" else f"{size} * {name}"
            text += f" {'-' if weight < 0 else '+'} {term}"
    return text[3:] if text.startswith(" +") else "-" + text[3:]


def fit_restricted(
    family: LeastSquares, model: Model, constraints: Reduced, response: str, names: list
) -> Results | None:
    """Substitute each constraint for its pivot's coefficient, and fit with the same errors."""
    matrix, values, pivots, _ = constraints
    rows = model.data.row_labels
    free = np.setdiff1d(np.arange(len(names)), pivots)
    if not len(free):
        return None
    if model.exog is None:
        raise StatsScaleError("This fit's data were removed. Take reduced before remove_data().")
    basis = np.eye(len(names))[:, free]
    basis[pivots] = -matrix[:, free]
    columns = [combination(weights, names) for weights in basis.T]
    response = combination([1, *-values], [response, *(names[j] for j in pivots)])
    plain = OLS(
        pd.Series(model.endog - model.exog[:, pivots] @ values, rows, name=response),
        pd.DataFrame(model.exog @ basis, rows, columns),
    )
    return family.with_same_errors(model)(plain).fit()
