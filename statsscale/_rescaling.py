"""`Rescaling`: the map between two forms of a fit, for any coefficients."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from statsscale._engines import read_design
from statsscale._errors import StatsScaleError
from statsscale._fits.conversion import Conversion
from statsscale._fits.families import Family
from statsscale._fits.parts import refuse_unknown_scaling
from statsscale._fits.recipe import Recipe
from statsscale._tables import Tables
from statsscale._typing import Array

if TYPE_CHECKING:
    import sympy


class Rescaling(Tables):
    """The map ``converted = matrix @ params + offset`` between two forms of a fit.

    Take it from ``rescaling`` on what `unscale` and `standardized` return, or from
    `Rescaling.from_design`.

    Attributes
    ----------
    matrix : DataFrame
        A row for each converted parameter, and a column for each original one.
    offset : Series
        What the centre of a scaled response adds; zero otherwise.
    constants : DataFrame
        The ``center`` and ``scale`` of each variable that the map involves.

    Examples
    --------
    >>> import patsy
    >>> from statsscale import Rescaling, formula
    >>> design = patsy.dmatrix(formula("scale(x)"), {"x": [10, 20, 30]})
    >>> Rescaling.from_design(design.design_info).apply([5, 1])
    array([3. , 0.1])
    """

    def __init__(
        self,
        conversion: Conversion,
        source: Sequence[Any],
        target: Sequence[Any],
        rows: list[int] | None = None,
    ) -> None:
        self._conversion = conversion
        self._source, self._target = (
            names if isinstance(names, pd.Index) else pd.Index(names) for names in (source, target)
        )
        self._rows = slice(None) if rows is None else rows

    @classmethod
    def from_design(cls, design_info: Any) -> "Rescaling":
        """Build the map to raw units from a design alone.

        Parameters
        ----------
        design_info : patsy.DesignInfo or formulaic.ModelSpec
            The description of a design matrix whose formula uses ``scale``.

        Returns
        -------
        Rescaling
        """
        design = read_design(design_info)
        refuse_unknown_scaling(design)
        conversion = Conversion(Family(), {"main": design}, Recipe())
        if not conversion.changes:
            raise StatsScaleError(
                f"Nothing in {design.names[:5]} is scaled. Use scale(...) in the formula."
            )
        return cls(conversion, design.names, conversion.main.target.names)

    @cached_property
    def matrix(self) -> pd.DataFrame:
        values = self._conversion.apply(np.eye(len(self._source)))[self._rows]
        return pd.DataFrame(values, self._target, self._source)

    @cached_property
    def offset(self) -> pd.Series:
        return pd.Series(self.apply(np.zeros(len(self._source))), self._target)

    @cached_property
    def constants(self) -> pd.DataFrame:
        rows = self._constants
        return pd.DataFrame(
            [row[1:] for row in rows], [row[0] for row in rows], ["center", "scale"]
        )

    @cached_property
    def _constants(self) -> dict[tuple[str, float, float], int]:
        rows: dict[tuple[str, float, float], int] = {}

        def record(label: str, center: float, scale: float) -> tuple[float, float]:
            rows.setdefault((label, center, scale), len(rows) + 1)
            return center, scale

        for each in self._conversion.maps.values():
            for step in each.steps:
                step.target.fitted_columns(record)
        self._conversion.response_map(record)
        return rows

    def apply(self, params: Any) -> Any:
        """Convert coefficients.

        Parameters
        ----------
        params : array_like
            One vector, or a row for each bootstrap or posterior draw. A Series or a DataFrame
            is read by label.

        Returns
        -------
        ndarray, Series or DataFrame
            Labelled if `params` was.
        """
        values = self._aligned(params, axes=[-1])
        converted = self._conversion.apply(values.reshape(-1, values.shape[-1]).T, ones=1)
        converted = converted[self._rows].T.reshape(*values.shape[:-1], -1)
        if isinstance(params, pd.DataFrame):
            return pd.DataFrame(converted, params.index, self._target)
        if isinstance(params, pd.Series):
            return pd.Series(converted, self._target, name=params.name)
        return converted

    def apply_cov(self, cov: Any) -> Any:
        """Convert the covariance matrix of coefficients.

        Parameters
        ----------
        cov : array_like
            A DataFrame is read by label.

        Returns
        -------
        ndarray or DataFrame
            Labelled if `cov` was.
        """
        converted = self._conversion.cov(self._aligned(cov, axes=[0, 1]))[self._rows][:, self._rows]
        labelled = isinstance(cov, pd.DataFrame)
        return pd.DataFrame(converted, self._target, self._target) if labelled else converted

    def _aligned(self, values: Any, axes: list[int]) -> Array:
        shape, size = np.shape(values), len(self._source)
        if len(shape) < len(axes) or any(shape[axis] != size for axis in axes):
            raise StatsScaleError(
                f"Expected values for the {size} coefficients {list(self._source[:5])}, but got "
                f"shape {shape}. Include the intercept, and put each draw in a row."
            )
        for axis in axes if isinstance(values, pd.Series | pd.DataFrame) else ():
            labels = values.axes[axis]
            if labels.equals(self._source) or labels.equals(pd.RangeIndex(size)):
                continue
            if len(missing := self._source.difference(labels, sort=False)):
                raise StatsScaleError(
                    f"No value is labelled {missing[0]!r}. Label them as the columns of "
                    "Rescaling.matrix, or pass an array in that order."
                )
            values = values.reindex(self._source, axis=axis % values.ndim)
        return np.asarray(values, dtype=float)

    def equations(self) -> dict[Any, "sympy.Expr"]:
        """Write the map in symbols. This needs SymPy, from the extra ``symbolic``.

        Returns
        -------
        dict
            An expression for each converted parameter, by name. ``b0``, ``b1``, ... are the
            original parameters in order; ``m1``, ``s1``, ... are the rows of `constants`.
        """
        import sympy

        def symbols(label: str, center: float, scale: float) -> tuple[Any, Any]:
            number = self._constants[label, center, scale]
            m, s = sympy.symbols(f"m{number} s{number}")
            return m if center else 0, s if scale != 1 else sympy.S.One

        params = np.array(sympy.symbols(f"b:{len(self._source)}"), dtype=object)[:, None]
        converted = self._conversion.apply(params, ones=1, stand=symbols)[self._rows, 0]
        return dict(zip(self._target, map(sympy.expand, converted), strict=True))

    def _tables(self) -> dict[str, pd.DataFrame]:
        table = self.matrix.assign(offset=self.offset) if self.offset.any() else self.matrix
        return {"Constants": self.constants, "Converted (rows) from original (columns)": table}
