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


class Centred(NamedTuple):
    """A column's `gaps` to its groups' means, which are `anchor + offset`."""

    gaps: Array
    counts: Array
    anchor: Array
    offset: Array


def centred_in_groups(x: Array, groups: Groups) -> Centred:
    """Subtract each group's mean from the float column `x`. What is missing stays so."""
    codes, size = groups.codes, len(groups.labels)
    if np.isnan(x).any() or codes.min(initial=0) < 0:
        is_present = ~np.isnan(x) & (codes >= 0)
        present = centred_in_groups(x[is_present], Groups(codes[is_present], groups.labels))
        gaps = np.full(len(x), np.nan)
        gaps[is_present] = present.gaps
        return present._replace(gaps=gaps)

    gaps, (counts, anchor, offset) = np.empty(len(x)), np.zeros((3, size))
    anchor[codes] = x  # about one of its own values, a constant group's mean is exact
    for rows in row_blocks(len(x), 4):
        np.subtract(x[rows], anchor.take(codes[rows], mode="wrap"), out=gaps[rows])
        np.add.at(offset, codes[rows], gaps[rows])
        np.add.at(counts, codes[rows], 1.0)
    offset /= np.maximum(counts, 1)
    for rows in row_blocks(len(x), 4):
        gaps[rows] -= offset.take(codes[rows], mode="wrap")
    return Centred(gaps, counts, anchor, offset)


def group_moments(x: Array, groups: Groups) -> Moments:
    """Return the moments of the float column `x` in each group, skipping what is missing."""
    gaps, counts, anchor, offset = centred_in_groups(x, groups)
    is_present = ~np.isnan(gaps)
    squares = np.bincount(groups.codes[is_present], gaps[is_present] ** 2, len(counts))
    return Moments(counts, counts, anchor, offset, np.sqrt(squares / np.maximum(counts, 1)))
