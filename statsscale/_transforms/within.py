"""`within` and `between`: a variable's two parts, inside its groups and across them."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import astuple, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from statsscale._errors import StatsScaleError, require_choice
from statsscale._transforms.columns import factor_column, like, read_one_column
from statsscale._transforms.groups import centred_in_groups, group_moments, read_groups
from statsscale._transforms.moments import Moments
from statsscale._transforms.stateful import Transform, stateful
from statsscale._typing import Array


class Pinned(float):
    """Given as a row's group, this is what the transform gives for that row.

    The reports use it to evaluate a function of ``within(x, g)`` at values of their own choosing.
    """


class GroupTransform(Transform):
    """A transform that learns a mean and an SD for each group.

    `table` has a row for each training group in `labels`, with the fields of its `Moments`.
    """

    term: str
    labels: pd.Index
    table: Array

    def see(self, term: str | None, x: Any, by: Any, *args: Any, **keywords: Any) -> None:
        self.term = term or type(self).__name__.lower() + "()"
        self.is_scaled = self.options(*args, **keywords)[0]
        _refuse_factor(x, by, self.term)
        groups = read_groups(by, x, self.term)
        seen = group_moments(read_one_column(x, self.term), groups)
        labels, table = (
            groups.labels[seen.weight > 0],
            np.column_stack(astuple(seen))[seen.weight > 0],
        )
        if "table" in vars(self):  # from earlier chunks
            every = self.labels.append(labels).unique()
            earlier, later = _rows(self.labels, self.table, every), _rows(labels, table, every)
            labels, table = every, np.column_stack(astuple(earlier + later))
        self.labels, self.table = labels, table

    def learn(self) -> None:
        seen = Moments(*self.table.T)
        if self.is_scaled:
            self._refuse(seen.weight < 2, self.labels, "has one row, and so no SD", _UNSCALED)
            is_flat = seen.spread <= np.finfo(float).eps * abs(seen.mean)
            self._refuse(is_flat, self.labels, "has no spread", _UNSCALED)

    def transform(self, x: Any, by: Any, *args: Any, **keywords: Any) -> Any:
        if (
            isinstance(by, pd.Series)
            and by.dtype == object
            and len(by)
            and type(by.iloc[0]) is Pinned
        ):
            return by.astype(float)
        values, groups = read_one_column(x, self.term), read_groups(by, x, self.term)
        known = _rows(self.labels, self.table, groups.labels)
        is_needed = ~np.isnan(values) & (groups.codes >= 0)
        is_new = (known.weight == 0) & (
            np.bincount(groups.codes[is_needed], minlength=len(groups.labels)) > 0
        )
        if is_new.any():
            if self.options(*args, **keywords)[1] == "raise":
                fix = (
                    "Pass unseen='own' in the formula, for it to take the constants of its new rows"
                )
                self._refuse(is_new, groups.labels, "was not in the data that were fitted", fix)
            own = type(self)()
            own.see(
                self.term, np.where(is_new[groups.codes], values, np.nan), by, *args, **keywords
            )
            own.learn()
            known += _rows(own.labels, own.table, groups.labels)
        result = np.full(len(values), np.nan)
        result[is_needed] = self.of_rows(values[is_needed], known, groups.codes[is_needed])
        return like(x, result[:, None])

    def options(self, unseen: str = "raise") -> tuple[bool, str]:
        """Check the options, and return whether to scale, and `unseen`."""
        require_choice("unseen", unseen, ["raise", "own"])
        return False, unseen

    @abstractmethod
    def of_rows(self, x: Array, seen: Moments, codes: Array) -> Array: ...

    def _refuse(self, where: Array, labels: pd.Index, fault: str, fix: str) -> None:
        if where.any():
            [label] = labels[[int(np.argmax(where))]].tolist()
            raise StatsScaleError(
                f"Cannot evaluate {self.term}: the group {label!r} {fault}. {fix}."
            )


_UNSCALED = "Drop that group, or leave out scale=True"


def _refuse_factor(x: Any, by: Any, term: str) -> None:
    """Refuse an `x` that is a factor.

    The usual advice, to use such a column as a factor, would not work here.
    """
    if (column := factor_column(x)) is not None:
        name, level = column.name or "x", max(column.dropna().tolist(), key=str, default="")
        groups = getattr(by, "name", None) or "g"
        function = "between" if "between(" in term else "within"
        raise StatsScaleError(
            f"Cannot evaluate {term}: it takes numbers, but its column holds text or is a factor. "
            f"Compare that with a level, as in {function}({name} == {level!r}, {groups})."
        )


def _rows(labels: pd.Index, table: Array, wanted: pd.Index) -> Moments:
    """Look up the groups `wanted`. Those that are not there have no weight."""
    places = labels.get_indexer(wanted) if labels.nlevels == wanted.nlevels else [-1] * len(wanted)
    return Moments(*np.vstack([table, np.zeros(table.shape[1])])[places].T)


def in_raw_units(state: Mapping[str, Any], center: float, scale: float) -> dict[str, Any]:
    """Return what a transform would have learnt from ``center + scale * x``, given that from x."""
    seen = Moments(*state["table"].T)
    raw = replace(
        seen,
        anchor=center + scale * seen.anchor,
        offset=scale * seen.offset,
        spread=scale * seen.spread,
    )
    return {**state, "table": np.column_stack(astuple(raw))}


class Within(GroupTransform):
    def options(self, scale: Any = False, unseen: str = "raise") -> tuple[bool, str]:  # type: ignore[override]
        if not isinstance(scale, bool | np.bool_):
            raise StatsScaleError(f"scale={scale!r} is not valid in within. Pass True or False.")
        return bool(scale), super().options(unseen)[1]

    def of_rows(self, x: Array, seen: Moments, codes: Array) -> Array:
        gaps = (x - seen.anchor[codes]) - seen.offset[codes]
        with np.errstate(all="ignore"):  # in groups that have no rows here
            return gaps / seen.sd(ddof=1)[codes] if self.is_scaled else gaps


class Between(GroupTransform):
    def of_rows(self, x: Array, seen: Moments, codes: Array) -> Array:
        return seen.mean[codes]


@stateful(Within)
def within(x: Any, by: Any, scale: bool = False, unseen: Literal["raise", "own"] = "raise") -> Any:
    """Subtract from each value the mean of its group.

    In a formula it is stateful: ``predict`` reuses the constants of the training groups.

    Parameters
    ----------
    x : array_like
        One column. Missing values are skipped and stay missing, as do rows with no group.
    by : array_like, or a list of them
        The group of each row: text, numbers or categories, in one column or several.
    scale : bool, default False
        Also divide by the group's SD. A group with one row or no spread is then refused.
    unseen : {"raise", "own"}
        In ``predict``, refuse a group that was not fitted, or take the constants of its new rows.

    Returns
    -------
    ndarray or Series
        In float64, with the labels of `x`.

    Examples
    --------
    >>> from statsscale import within
    >>> within([1, 3, 10, 20], ["a", "a", "b", "b"])
    array([-1.,  1., -5.,  5.])
    """
    if Within().options(scale, unseen)[0]:
        return Within.alone(x, by, scale, unseen)
    _refuse_factor(x, by, "within()")
    values = read_one_column(x, "within()")
    groups = read_groups(by, x, "within()", needs_labels=False)
    return like(x, centred_in_groups(values, groups).gaps[:, None])


@stateful(Between)
def between(x: Any, by: Any, unseen: Literal["raise", "own"] = "raise") -> Any:
    """Replace each value by the mean of its group.

    In a formula it is stateful: ``predict`` reuses the means of the training groups.

    Parameters
    ----------
    x, by, unseen
        As in `within`. The two add up to `x`.

    Returns
    -------
    ndarray or Series
        In float64, with the labels of `x`.

    Examples
    --------
    >>> from statsscale import between
    >>> between([1, 3, 10, 20], ["a", "a", "b", "b"])
    array([ 2.,  2., 15., 15.])
    """
    return Between.alone(x, by, unseen)
