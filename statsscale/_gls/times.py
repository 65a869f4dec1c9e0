"""Reading the times of a series as numbers, and finding the step that they share."""

import numpy as np
import pandas as pd

from statsscale._errors import StatsScaleError
from statsscale._typing import Array

# How far a gap may lie from a whole number of steps, in steps.
_EXACT = 1e-4  # times that were stored with a few decimals
_CALENDAR = 0.125  # months and years in days: the longest month is 11% longer than the shortest


def read_times(column: pd.Series) -> tuple[Array, str]:
    """Return the times as numbers, and the name of their unit."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.array.asi8, f"period of {column.name} ({column.array.freqstr})"
    kind = pd.api.types.infer_dtype(column) if column.dtype.kind == "O" else ""
    if column.dtype.kind == "M" or kind in ("date", "datetime", "datetime64"):
        return _count_dates(pd.DatetimeIndex(pd.to_datetime(column)))
    if column.dtype.kind == "m" or kind.startswith("timedelta"):
        return np.asarray(pd.to_timedelta(column) / pd.Timedelta(days=1), dtype=float), "day"
    if column.dtype.kind not in "fiu" or not np.isfinite(column.to_numpy(float)).all():
        raise StatsScaleError(
            f"The times in {column.name!r} are not finite numbers, dates or periods. Convert them "
            "with pd.to_numeric or pd.to_datetime."
        )
    dtype = float if column.dtype.kind == "f" else np.int64
    return column.to_numpy(dtype), f"unit of {column.name}"


def _count_dates(dates: pd.DatetimeIndex) -> tuple[Array, str]:
    """Count in months, quarters or years if the dates lie on such a grid, and else in days."""
    local = dates.tz_localize(None)
    time_of_day = local - local.normalize()
    if (time_of_day == time_of_day[0]).all():
        dates = local  # so that a change to summer time does not make a day shorter
        is_one_day = (local.day == np.minimum(local.day.max(), local.days_in_month)).all()
        if is_one_day or local.is_month_end.all():
            months = np.asarray(12 * local.year + local.month, dtype=np.int64)
            months -= months.min()
            for size, unit in [(12, "year"), (3, "quarter"), (1, "month")]:
                if not (months % size).any():
                    return months // size, unit
    return np.asarray((dates - dates.min()) / pd.Timedelta(days=1), dtype=float), "day"


def common_step(gaps: Array) -> float | None:
    """Return the greatest step of which all `gaps` are multiples, if they have one.

    Gaps that are only near multiples of the smallest, as months are in days, count as such.
    """
    smallest = gaps.min()
    # Each is a number of steps in the smallest gap, and how far a gap may lie from a multiple.
    exact = [(parts, _EXACT) for parts in range(1, 1001)]
    for parts, slack in [*exact[:20], (1, _CALENDAR), *exact[20:]]:
        step = smallest / parts
        for sample in (gaps[:50], gaps):
            counts = np.round(sample / step)
            if slack == _CALENDAR:
                step = sample.sum() / counts.sum()
            if abs(sample / step - np.round(sample / step)).max() > slack:
                break
        else:
            return float(gaps.sum() / np.round(gaps / step).sum())
    return None
