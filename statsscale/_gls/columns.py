"""Reading the columns that an error structure names."""

from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from statsscale._errors import StatsScaleError, require_known
from statsscale._transforms.columns import as_pandas


def named_columns(data: Any, names: Hashable | Sequence[Hashable], argument: str) -> pd.DataFrame:
    """Take columns or index levels of a frame, with rows numbered from 0."""
    frame = as_pandas(data)
    listed = list(names) if isinstance(names, list | tuple) else [names]
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    require_known(listed, [*frame.columns, *levels], argument)
    columns = (frame[n] if n in frame else frame.index.get_level_values(n) for n in listed)
    return pd.DataFrame({name: column.array for name, column in zip(listed, columns, strict=True)})


def require_complete(columns: pd.DataFrame, argument: str) -> None:
    for name in columns.columns[columns.isna().any()]:
        raise StatsScaleError(
            f"The column {name!r}, given as {argument}, is missing in rows that the model uses. "
            "Drop those rows, or fill it in."
        )
