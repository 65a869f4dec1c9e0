"""Showing a result as captioned tables, in a terminal and in a notebook."""

import html
from abc import ABC, abstractmethod

import pandas as pd


class Tables(ABC):
    @abstractmethod
    def _tables(self) -> dict[str, pd.DataFrame | None]:
        """Each table under its caption; a caption with no table is a remark."""

    def __repr__(self) -> str:
        return "\n\n".join(
            caption if table is None else f"{caption}\n{table.to_string(**_FORMAT)}"
            for caption, table in self._tables().items()
        )

    def _repr_html_(self) -> str:
        return "\n".join(
            f"<p>{html.escape(caption)}</p>{'' if table is None else table.to_html(**_FORMAT)}"
            for caption, table in self._tables().items()
        )


class Summary(Tables):
    """Fixed tables, with the methods by which statsmodels' summaries are exported."""

    def __init__(self, tables: dict[str, pd.DataFrame | None]) -> None:
        self.tables = tables

    def _tables(self) -> dict[str, pd.DataFrame | None]:
        return self.tables

    as_text = Tables.__repr__
    as_html = Tables._repr_html_


_FORMAT = {"float_format": "{:.6g}".format, "max_rows": 60, "max_cols": 20}
