"""Variances estimated from replicates, and a jackknife that allows for their estimation.

Replicates share one row x of the design, so a group acts as one point: its mean, with the weight
W of all its rows. Leaving out a row changes that mean and that weight. This is a change of rank
one, so the Sherman-Morrison formula gives the new coefficients.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
from statsmodels.regression._prediction import PredictionResults
from statsmodels.regression.linear_model import GLS, RegressionResults

from statsscale._errors import StatsScaleError
from statsscale._gls.columns import named_columns, require_complete
from statsscale._statsmodels.attributes.copies import as_subclass
from statsscale._statsmodels.error_structure import ErrorStructure
from statsscale._statsmodels.reading.rows import agree, kept_rows
from statsscale._transforms.columns import as_pandas
from statsscale._typing import Array, Indices, Model, Results

_SMALLEST_GROUP = 3
_NO_SPREAD = 1e-12  # of a group's variance: what rounding leaves once its one odd row is out


def replicates(by: Hashable | Sequence[Hashable]) -> ErrorStructure:
    """Describe errors whose variance is that of the response among replicate rows.

    Pass it as ``sigma`` to ``statsscale.api.gls``. The fit's default covariance is a delete-one
    jackknife that re-estimates the weights, since the usual one, ``cov_type="nonrobust"``, is
    far too small with estimated weights.

    Parameters
    ----------
    by : str or list of str
        The columns whose values replicates share. Each group needs three rows or more, with the
        same predictors.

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
        labels = named_columns(model.data.frame, self.by, "by").iloc[kept_rows(model)]
        require_complete(labels, "by")
        group = labels.groupby(list(labels), sort=False, observed=True).ngroup().to_numpy()
        variance, variance_without, _ = _variances(model.endog, group)
        sizes, members = np.bincount(group), _one_member(group)
        rounding = (4 * np.finfo(float).eps * model.endog) ** 2
        too_few = f"has fewer than the {_SMALLEST_GROUP} rows that the jackknife needs"
        faults = {
            too_few: sizes[group] < _SMALLEST_GROUP,
            "has no spread in the response": variance <= rounding,
            "has no spread once one of its rows is left out": (
                variance_without <= _NO_SPREAD * variance
            ),
        }
        for cause, faulty in faults.items():
            if faulty.any():
                row = labels.iloc[[np.argmax(faulty)]].to_dict("records")[0]
                name = ", ".join(f"{column}={value!r}" for column, value in row.items())
                raise StatsScaleError(
                    f"The replicate group {name} {cause}. Merge it with another, or drop it."
                )
        structured = as_subclass(model, ReplicatesGLS)
        structured.replicate_groups = group
        structured.shared_rows()
        structured.replicate_table = labels.iloc[members].set_axis(range(len(sizes)))
        structured.replicate_variances = np.column_stack([variance[members], sizes - 1])
        structured._data_attr.append("replicate_groups")
        structured.sigma, structured.cholsigmainv = variance, variance**-0.5
        structured.initialize()
        return structured


def _one_member(group: Indices) -> Indices:
    members = np.empty(group.max() + 1, np.intp)
    members[group] = np.arange(len(group))
    return members


def _variances(y: Array, group: Indices) -> tuple[Array, Array, Array]:
    """For each row: its group's sample variance with it and without it, and its gap to the mean."""
    size = np.bincount(group)[group]
    gaps = y - y[_one_member(group)][group]
    gaps = gaps - np.bincount(group, gaps)[group] / size
    total = np.bincount(group, gaps**2)[group]
    with np.errstate(divide="ignore", invalid="ignore"):
        return total / (size - 1), (total - gaps**2 * size / (size - 1)) / (size - 2), gaps


class ReplicatesGLS(GLS):
    """GLS with variances from the groups numbered in `replicate_groups`.

    Each group has a row of labels in `replicate_table`, and its variance and degrees of freedom
    in `replicate_variances`.
    """

    replicate_groups: Indices
    replicate_table: pd.DataFrame
    replicate_variances: Array

    def fit(
        self, method: str = "pinv", cov_type: str = "jackknife", *args: Any, **keywords: Any
    ) -> Results:
        is_jackknife = cov_type == "jackknife"
        fitted = super().fit(method, "nonrobust" if is_jackknife else cov_type, *args, **keywords)
        results = fitted._results
        results.__class__ = ReplicatesResults
        if is_jackknife:
            directions, sizes = self.changes(results)
            count, group = len(sizes), self.replicate_groups
            mean = np.bincount(group, sizes) @ directions / count
            squares = directions.T * np.bincount(group, sizes**2) @ directions
            results.cov_params_default = (squares / count - np.outer(mean, mean)) * (count - 1)
            results.cov_type = cov_type
            results.cov_kwds = {
                "description": "Standard Errors are from a delete-one jackknife that "
                "re-estimates the weights."
            }
        return fitted

    def shared_rows(self) -> Array:
        """Return each group's row of the design, having checked that it has only one."""
        shared = self.exog[_one_member(self.replicate_groups)]
        for name, column, own in zip(self.exog_names, self.exog.T, shared.T, strict=True):
            if not agree(own[self.replicate_groups], column.astype(float, copy=False)):
                raise StatsScaleError(
                    f"These rows are not replicates: {name} varies within a group, so the group's "
                    "variance would hold its effect. Add its variables to by, or fit by ols with "
                    "cov_type='HC3' or 'cluster'."
                )
        return shared

    def changes(self, results: Results) -> tuple[Array, Array]:
        """Leaving out a row moves the coefficients by its group's direction, times its own size."""
        x, group = self.shared_rows(), self.replicate_groups
        directions = x @ results.normalized_cov_params
        leverage = np.einsum("ij,ij->i", directions, x)[group]
        variance, variance_without, gaps = _variances(self.endog, group)
        size, mean = np.bincount(group)[group], self.endog - gaps - (x @ results.params)[group]
        old, new = size / self.sigma, (size - 1) / self.sigma * variance / variance_without
        pull = new * (mean - gaps / (size - 1)) - old * mean
        return directions, pull / (1 + (new - old) * leverage)

    def with_group_variances(self, prediction: Any, exog: Any, weights: Any = None) -> Any:
        """Give each predicted row the error variance of its group, unless there are `weights`."""
        # Migration: models saved in format 1 have no table of groups, and predict as they did.
        if weights is not None or "replicate_table" not in dir(self):
            return prediction
        group = self.replicate_groups if exog is None else self._groups_of(exog, prediction)
        prediction = as_subclass(prediction, _GroupPrediction)
        by_group = np.vstack([self.replicate_variances, [np.nan] * 2])  # the last is for group -1
        prediction.var_resid, prediction.df_group = by_group[group].T
        return prediction

    def _groups_of(self, exog: Any, prediction: Any) -> Indices:
        """Number the group of each predicted row, with -1 where it is not known."""
        by, unknown = list(self.replicate_table), np.full(len(prediction.predicted), -1)
        frame = (
            as_pandas(exog)
            if isinstance(exog, Mapping) or hasattr(exog, "columns")
            else pd.DataFrame()
        )
        if not set(by) <= {*frame.columns, *frame.index.names}:
            return unknown
        if len(frame) != len(unknown):  # rows with missing values were dropped
            if prediction.row_labels is None or not frame.index.is_unique:
                return unknown
            frame = frame.loc[prediction.row_labels]
        known, new = (
            pd.MultiIndex.from_frame(each)
            for each in (self.replicate_table, named_columns(frame, by, "by"))
        )
        return known.get_indexer(new)


class ReplicatesResults(RegressionResults):
    def get_prediction(
        self,
        exog: Any = None,
        transform: bool = True,
        weights: Any = None,
        *args: Any,
        **keywords: Any,
    ) -> Any:
        prediction = super().get_prediction(exog, transform, weights, *args, **keywords)
        return self.model.with_group_variances(prediction, exog, weights)


class _GroupPrediction(PredictionResults):
    """A prediction whose error variances are estimates, each on `df_group` degrees of freedom."""

    var_resid: Array
    df_group: Array

    @property
    def se_obs(self) -> Array:
        if np.isnan(self.var_resid).any():
            raise StatsScaleError(
                "Cannot give an interval for a new observation: some rows are of no replicate "
                "group, so their variance is not known. Pass rows with the fitted groups' labels, "
                "or pass weights, the inverse variances."
            )
        return super().se_obs

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        if not obs:
            return super().conf_int(obs, alpha)
        variance = self.se_obs**2
        # Satterthwaite's degrees of freedom, for a sum of two estimated variances.
        df = variance**2 / (self.var_resid**2 / self.df_group + self.var_pred**2 / self.df)
        margin = scipy.stats.t.isf(alpha / 2, df) * np.sqrt(variance)
        return self.predicted[:, None] + np.outer(margin, [-1, 1])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Rows of no known group have NaN for the ends of an observation's interval."""
        filled = as_subclass(self, _GroupPrediction)
        filled.var_resid = np.nan_to_num(self.var_resid)  # their NaN degrees of freedom carry on
        return PredictionResults.summary_frame(filled, alpha)
