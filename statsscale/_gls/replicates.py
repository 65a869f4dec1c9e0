"""Variances estimated from replicates, and a jackknife that allows for their estimation.

Leaving out row i changes the weight of its own group g from w to w_i. With the weighted design
rotated to have identity cross-products, and S the unweighted cross-products of g, the new
cross-products are I + (w_i - w) S - w_i x_i x_i'. One eigendecomposition of S inverts the first
two terms for every row of g, and the Sherman-Morrison formula adds the third.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import GLS

from statsscale._errors import StatsScaleError
from statsscale._fits.rows import kept_rows
from statsscale._gls.structure import ErrorStructure, as_subclass, named_columns, require_complete
from statsscale._typing import Array, Indices, Model, Results

_SMALLEST_GROUP = 3


def replicates(by: Hashable | Sequence[Hashable]) -> ErrorStructure:
    """Describe errors whose variance is that of the response among replicate rows.

    Pass it as ``sigma`` to ``statsscale.api.gls``. The fit's default covariance is a delete-one
    jackknife that re-estimates the weights, since the usual one, ``cov_type="nonrobust"``, is
    far too small with estimated weights.

    Parameters
    ----------
    by : str or list of str
        The columns whose values replicates share. Each group needs three rows or more.

    Returns
    -------
    ErrorStructure

    Examples
    --------
    >>> import pandas as pd
    >>> import statsscale.api as smf
    >>> from statsscale import replicates
    >>> data = pd.DataFrame(
    ...     {"x": [1, 1, 1, 2, 2, 2, 3, 3, 3], "y": [1.9, 2, 2.2, 3.5, 4, 4.6, 5, 6, 8]}
    ... )
    >>> smf.gls("y ~ x", data, sigma=replicates("x")).fit().cov_type
    'jackknife'
    """
    return _Replicates(by)


@dataclass(frozen=True, repr=False)
class _Replicates(ErrorStructure):
    by: Any

    def __repr__(self) -> str:
        return f"replicates({self.by!r})"

    def _structured(self, model: Model) -> Model:
        labels = named_columns(model, self.by, "by").iloc[kept_rows(model)]
        require_complete(labels, "by")
        group = labels.groupby(list(labels), sort=False, observed=True).ngroup().to_numpy()
        variance, variance_without = _variances(model.endog, group)
        sizes = np.bincount(group)[group]
        rounding = (4 * np.finfo(float).eps * model.endog) ** 2
        for faulty, cause in [
            (
                sizes < _SMALLEST_GROUP,
                f"has fewer than the {_SMALLEST_GROUP} rows that the jackknife needs",
            ),
            (variance <= rounding, "has no spread in the response"),
            (
                variance_without <= 1e-12 * variance,
                "has no spread once one of its rows is left out",
            ),
        ]:
            if faulty.any():
                row = labels.iloc[[np.argmax(faulty)]].to_dict("records")[0]
                name = ", ".join(f"{column}={value!r}" for column, value in row.items())
                raise StatsScaleError(
                    f"The replicate group {name} {cause}. Merge it with another, or drop it."
                )
        structured = as_subclass(model, ReplicatesGLS)
        structured.replicate_groups = group
        structured._data_attr.append("replicate_groups")
        structured.sigma, structured.cholsigmainv = variance, variance**-0.5
        structured.initialize()
        return structured


def _variances(y: Array, group: Indices) -> tuple[Array, Array]:
    """For each row, its group's sample variance with it and without it."""
    size = np.bincount(group)[group]
    squares = (y - pd.Series(y).groupby(group).transform("mean").to_numpy()) ** 2
    total = np.bincount(group, squares)[group]
    with np.errstate(divide="ignore", invalid="ignore"):
        return total / (size - 1), (total - squares * size / (size - 1)) / (size - 2)


class ReplicatesGLS(GLS):
    """GLS with variances from the groups numbered in `replicate_groups`."""

    replicate_groups: Indices

    def fit(
        self, method: str = "pinv", cov_type: str = "jackknife", *args: Any, **keywords: Any
    ) -> Results:
        is_jackknife = cov_type == "jackknife"
        fitted = super().fit(method, "nonrobust" if is_jackknife else cov_type, *args, **keywords)
        if is_jackknife:
            results = fitted._results
            results.cov_type, results.cov_params_default = cov_type, self._jackknife(results)
            results.cov_kwds = {
                "description": "Standard Errors are from a delete-one jackknife that "
                "re-estimates the weights."
            }
        return fitted

    def _jackknife(self, results: Results) -> Array:
        _, singular, rotation = np.linalg.svd(np.linalg.qr(self.wexog, mode="r"))
        to_params = rotation[: self.rank].T / singular[: self.rank]
        x, residuals, group = self.exog @ to_params, results.resid, self.replicate_groups
        variance, variance_without = _variances(self.endog, group)
        weights = 1 / self.sigma
        new_weights = weights * variance / variance_without

        changes = np.empty_like(x)
        order, sizes = np.argsort(group, kind="stable"), np.bincount(group)
        for size in np.unique(sizes):  # groups of one size are handled at once
            at = order[sizes[group[order]] == size].reshape(-1, size)
            changes[at] = _changes(x[at], residuals[at], weights[at], new_weights[at])
        changes = (changes - changes.mean(axis=0)) @ to_params.T
        return changes.T @ changes * (len(x) - 1) / len(x)


def _changes(x: Array, residuals: Array, old: Array, new: Array) -> Array:
    """How leaving out each row moves the coefficients. The axes are group, row and column."""
    _, singular, rotation = np.linalg.svd(x, full_matrices=False)
    x = x @ rotation.transpose(0, 2, 1)
    gain, new, residuals = (new - old)[..., None], new[..., None], residuals[..., None]
    inverse = 1 / (1 + gain * singular[:, None, :] ** 2)
    pull = gain * (x * residuals).sum(axis=1, keepdims=True) - new * x * residuals
    leverage = new * (x * inverse * x).sum(axis=2, keepdims=True)
    if (leverage > 1 - 1e-10).any():
        raise StatsScaleError(
            "The jackknife is not defined: one row alone determines a coefficient. Drop that "
            "row or its term, or pass cov_type='nonrobust' to fit."
        )
    along = new * (x * inverse * pull).sum(axis=2, keepdims=True) / (1 - leverage)
    return (inverse * (pull + along * x)) @ rotation
