"""Numbering the groups of some rows, and taking a column's moments within each."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from statsscale._blocks import row_blocks
from statsscale._errors import StatsScaleError
from statsscale._transforms.moments import Moments
from statsscale._typing import Array


class Groups(NamedTuple):
    """Each row's place among `labels`, or -1 if it has no group. A label may have no rows."""

    codes: Array
    labels: pd.Index


def read_groups(by: Any, x: Any, term: str, needs_labels: bool = True) -> Groups:
    """Number the group of each row.

    `by` is one column, a list of columns or a frame, with a value for each row of `x`.
    """
    if isinstance(by, pd.DataFrame):
        by = [column for _, column in by.items()]
    is_several = isinstance(by, list | tuple) and len(by) and np.shape(by[0]) == (len(x),)
    given = by if is_several else [by]
    columns = [getattr(each, "__wrapped__", each) for each in given]
    for column in columns:
        is_labelled = isinstance(column, pd.Series) and isinstance(x, pd.Series)
        if np.shape(column) != (len(x),) or (is_labelled and not column.index.equals(x.index)):
            raise StatsScaleError(
                f"Cannot evaluate {term}: by needs a value for each row of x, under the same "
                "index. Pass a column or a list of columns; in a formula, write their names bare."
            )
    each = [_numbered(column) for column in columns]
    if needs_labels:  # with many text labels, this takes as long as centring does
        each = [Groups(codes, _plain(labels)) for codes, labels in each]
    if len(each) == 1:
        return each[0]

    codes, is_missing = np.zeros(len(x), np.intp), np.any([g.codes < 0 for g in each], axis=0)
    for groups in each:
        codes = pd.factorize(codes * (len(groups.labels) + 1) + groups.codes + 1)[0]
    member = np.empty(codes.max(initial=-1) + 1, np.intp)
    member[codes] = np.arange(len(codes))
    labels = pd.MultiIndex([g.labels for g in each], [g.codes[member] for g in each])
    return Groups(np.where(is_missing, -1, codes), labels)


def _numbered(column: Any) -> Groups:
    values: Any = column.array if isinstance(column, pd.Series) else pd.Series(column).array
    if isinstance(values, pd.Categorical):
        return Groups(values.codes.astype(np.intp), values.categories)
    if isinstance(values, pd.arrays.NumpyExtensionArray):
        values = np.asarray(values)  # pandas 2.1 warns if it has to factorize the wrapper
    if isinstance(values, np.ndarray) and values.dtype.kind == "i" and len(values):
        numbers = np.asarray(values, np.intp)
        low, high = int(numbers.min()), int(numbers.max())
        low = 0 if 0 <= low < len(numbers) else low
        if high - low < 4 * len(numbers):  # so they can serve as codes, with no hashing
            return Groups(numbers - low if low else numbers, pd.RangeIndex(low, high + 1))
    codes, labels = pd.factorize(values)
    return Groups(codes, pd.Index(labels, tupleize_cols=False))


def _plain(labels: pd.Index) -> pd.Index:
    """Use NumPy's types, so that new rows match whichever way they hold the same labels."""
    if isinstance(labels, pd.RangeIndex):
        return labels
    return pd.Index(
        labels.to_numpy(), object if labels.dtype.kind in "OU" else None, tupleize_cols=False
    )


def group_moments(x: Array, groups: Groups) -> Moments:
    """Return the moments of the float column `x` in each group, skipping what is missing."""
    is_present = ~np.isnan(x) & (groups.codes >= 0)
    x, codes, size = x[is_present], groups.codes[is_present], len(groups.labels)
    counts, anchor = np.bincount(codes, minlength=size), np.zeros(size)
    anchor[codes] = x  # about one of its own values, a constant group's mean is exact
    gaps, divisor = x - anchor[codes], np.maximum(counts, 1)
    offset = np.bincount(codes, gaps, size) / divisor
    variance = np.bincount(codes, (gaps - offset[codes]) ** 2, size) / divisor
    return Moments(counts, counts, anchor, offset, np.sqrt(variance))


def less_group_means(x: Array, groups: Groups) -> Array | None:
    """Centre `x` in the fewest passes, or return None if something is missing or infinite."""
    codes = groups.codes
    if not len(x) or codes.min() < 0:
        return None
    centred = x - x[0]
    means = np.bincount(codes, centred) / np.maximum(np.bincount(codes), 1)
    for rows in row_blocks(len(x), 4):
        centred[rows] -= means.take(codes[rows], mode="wrap")
    return centred if np.isfinite(means).all() else None
