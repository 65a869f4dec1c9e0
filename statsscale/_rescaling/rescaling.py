"""`Rescaling`: the map between two forms of a fit, for any coefficients."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from statsscale._algebra.units import Scaling
from statsscale._conversion import estimates
from statsscale._conversion.parameter_map import Conversion
from statsscale._errors import StatsScaleError
from statsscale._rescaling.from_design import convert_design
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
        columns: list[int] | None = None,
    ) -> None:
        """Name the `rows` and `columns` of `conversion` to keep, by default all of them."""
        self._conversion = conversion
        self._source, self._target = (
            names if isinstance(names, pd.Index) else pd.Index(names) for names in (source, target)
        )
        self._rows, self._columns = slice(None) if rows is None else rows, columns

    @classmethod
    def from_design(
        cls, design_info: Any, *, response: Any = None, absorbed: Collection[str] = ()
    ) -> "Rescaling":
        """Build the map to raw units from a design alone, for coefficients from any library.

        Parameters
        ----------
        design_info : patsy.DesignInfo or formulaic.ModelSpec
            The description of a design matrix whose formula uses ``scale``.
        response : patsy.DesignInfo, formulaic.ModelSpec or False, optional
            The description of the response, which is needed if that is scaled. False leaves it
            in the units that were fitted.
        absorbed : collection of str
            Columns or terms that the fit absorbed or dropped, such as ``"Intercept"`` under fixed
            effects. They are not expected among the coefficients, and raw coefficients that
            depend on them are left out.

        Returns
        -------
        Rescaling
        """
        conversion, rows, columns = convert_design(design_info, response, absorbed)
        source, target = conversion.main.source.names, conversion.main.target.names
        return cls(
            conversion, [source[j] for j in columns], [target[i] for i in rows], rows, columns
        )

    def _convert(self, values: Array, *options: Any) -> Array:
        """Convert each column of `values`, with 0 for the coefficients that were absorbed."""
        if self._columns is not None:
            whole = np.zeros((self._conversion.layout.size, values.shape[1]), values.dtype)
            whole[self._columns] = values
            values = whole
        return self._conversion.apply(values, *options)[self._rows]

    @cached_property
    def matrix(self) -> pd.DataFrame:
        return pd.DataFrame(self._convert(np.eye(len(self._source))), self._target, self._source)

    @cached_property
    def offset(self) -> pd.Series:
        return pd.Series(self.apply(np.zeros(len(self._source))), self._target)

    @cached_property
    def constants(self) -> pd.DataFrame:
        scalings = [scaling for _, scaling in self._scalings.values()]
        uses = Counter(each.label for each in scalings)
        labels = [s.label if uses[s.label] == 1 else f"{s.label} ({s.origin})" for s in scalings]
        return pd.DataFrame([(s.center, s.scale) for s in scalings], labels, ["center", "scale"])

    @cached_property
    def _scalings(self) -> dict[tuple, tuple[int, Scaling]]:
        """Number the distinct scalings from 1, under their label, centre and scale."""
        found: dict[tuple, tuple[int, Scaling]] = {}

        def record(scaling: Scaling) -> tuple[float, float]:
            found.setdefault(scaling[:3], (len(found) + 1, scaling))
            return scaling.center, scaling.scale

        for each in self._conversion.maps.values():
            for step in each.steps:
                step.target.fitted_columns(record)
        self._conversion.response_map(record)
        return found

    def apply(self, params: Any) -> Any:
        """Convert coefficients.

        Parameters
        ----------
        params : array_like
            One vector, or a row for each draw that shares this design, as from a posterior. A
            Series or a DataFrame is read by label. A refit on resampled rows has constants of
            its own, so `unscale` each refit instead.

        Returns
        -------
        ndarray, Series or DataFrame
            Labelled if `params` was.
        """
        values = self._aligned(params, axes=[-1])
        converted = self._convert(values.reshape(-1, values.shape[-1]).T, 1)
        converted = converted.T.reshape(*values.shape[:-1], -1)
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
        fitted = whole = self._aligned(cov, axes=[0, 1])
        if self._columns is not None:
            whole = np.zeros((self._conversion.layout.size,) * 2)
            whole[np.ix_(self._columns, self._columns)] = fitted
        converted = self._conversion.cov(whole)[self._rows][:, self._rows]
        known = estimates.Estimates(self._source, np.zeros(len(fitted)), fitted)
        estimates.require_precise(known, self._convert, np.diag(converted), self._target)
        labelled = isinstance(cov, pd.DataFrame)
        return pd.DataFrame(converted, self._target, self._target) if labelled else converted

    def table(
        self, params: Any, cov: Any, df: float | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Convert estimates, and give their standard errors, tests and intervals.

        Parameters
        ----------
        params, cov : array_like
            One vector of coefficients, and its covariance. Labelled ones are read by label.
        df : float, optional
            Degrees of freedom for t. By default, tests and intervals use z.
        level : float, default 0.95
            The confidence level.

        Returns
        -------
        DataFrame
            A row for each converted coefficient: ``b``, ``se``, ``statistic``, ``pvalue``,
            ``ci_lower`` and ``ci_upper``.
        """
        if np.ndim(params) != 1 or not (df is None or df > 0):
            raise StatsScaleError(
                "table takes one vector of coefficients, and a df above 0 or None."
            )
        values, errors = np.asarray(self.apply(params)), np.sqrt(np.diag(self.apply_cov(cov)))
        return estimates.table(values, errors, df or np.inf, level, self._target)

    def _aligned(self, values: Any, axes: list[int]) -> Array:
        shape, size = np.shape(values), len(self._source)
        if len(shape) < len(axes) or any(shape[axis] != size for axis in axes):
            raise StatsScaleError(
                f"Expected values for the {size} coefficients {list(self._source[:5])}, but got "
                f"shape {shape}. Include the intercept, or name it in from_design's absorbed, and "
                "put each draw in a row."
            )
        if not isinstance(values, pd.Series | pd.DataFrame):
            return np.asarray(values, dtype=float)
        for axis in axes:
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

        def symbols(scaling: Scaling) -> tuple[Any, Any]:
            m, s = sympy.symbols("m{0} s{0}".format(self._scalings[scaling[:3]][0]))
            return m if scaling.center else 0, s if scaling.scale != 1 else sympy.S.One

        params = np.array(sympy.symbols(f"b:{len(self._source)}"), dtype=object)[:, None]
        converted = self._convert(params, 1, symbols)[:, 0]
        return dict(zip(self._target, map(sympy.expand, converted), strict=True))

    def _tables(self) -> dict[str, pd.DataFrame]:
        table = self.matrix.assign(offset=self.offset) if self.offset.any() else self.matrix
        return {"Constants": self.constants, "Converted (rows) from original (columns)": table}
