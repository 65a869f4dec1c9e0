"""`compare_scalings`: one formula fitted raw, with scaled inputs, and with scaled products.

Every table follows from the triangular factor R of a way's columns. Where the three ways are one
model, the scaled columns are the raw ones times a matrix A, and their factor is R A. One fit then
serves for all three.
"""

from collections.abc import Callable, Mapping
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS

from statsscale._algebra.design import Design
from statsscale._algebra.expansion import Expansion
from statsscale._algebra.formula_text import list_terms
from statsscale._algebra.units import Units
from statsscale._blocks import row_blocks
from statsscale._errors import StatsScaleError
from statsscale._reports.plots.drawing import draw_correlations
from statsscale._reports.scalings import scaled_terms
from statsscale._statsmodels.from_formula import caller_names, names_in, with_scale
from statsscale._statsmodels.reading.fit import Fit
from statsscale._syntax.tokens import sides
from statsscale._tables import Tables
from statsscale._typing import Array, Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ols = with_scale(OLS.from_formula, "ols")
_WELL_CONDITIONED = 1e6  # below this condition number, the raw fit has ten digits for the others
_NO_SPREAD = 1e-13  # a column whose spread is a smaller share of its size is constant


def compare_scalings(formula: str, data: Any = None) -> "ScalingComparison":
    """Fit a raw formula by OLS in three ways, and compare their coefficients and collinearity.

    The ways are ``"raw"`` (``x1:x2``), ``"inputs"`` (``scale(x1):scale(x2)``) and
    ``"product"`` (``scale(x1:x2)``). The response, factors and spline bases stay as they are.

    Parameters
    ----------
    formula : str
        A formula with interactions or powers, and no ``scale``.
    data : DataFrame
        The data, as for ``statsscale.api.ols``.

    Returns
    -------
    ScalingComparison
        With ``fits``, ``params``, ``bse``, ``vif``, ``correlations``, ``condition_number``,
        ``same_model`` and ``plot()``.

    Examples
    --------
    >>> import pandas as pd
    >>> from statsscale import compare_scalings
    >>> data = pd.DataFrame(
    ...     {"a": [1, 2, 3, 4, 5, 6], "b": [12, 11, 14, 13, 17, 15], "y": [3, 4, 7, 6, 13, 11]}
    ... )
    >>> compare_scalings("y ~ a * b", data).same_model
    True
    >>> compare_scalings("y ~ a + a:b", data).same_model
    False
    """
    if data is None or not isinstance(formula, str):
        raise StatsScaleError(
            "compare_scalings takes a formula and its data, and fits them itself. From a fit, pass "
            "fit.model.formula and fit.model.data.frame."
        )
    return ScalingComparison(formula, data, caller_names())


class _Way(NamedTuple):
    """One way's numbers. `triangle` is the R of a column of ones followed by the way's columns."""

    params: Array
    bse: Array
    rsquared: float
    triangle: Array

    @classmethod
    def of_fit(cls, fit: Results, triangle: Array) -> "_Way":
        return cls(np.asarray(fit.params), np.asarray(fit.bse), fit.rsquared, triangle)

    @classmethod
    def in_basis(cls, raw: Results, whole: Array, matrix: Any) -> "_Way":
        """Solve for the columns X A, where `whole` is the R of ones, X and the response."""
        triangle = np.column_stack([whole[:, 0], whole[:, 1:-1] @ matrix])
        solver = np.linalg.pinv(triangle[:, 1:])
        errors = np.sqrt(raw.scale) * np.linalg.norm(solver, axis=1)
        return cls(solver @ whole[:, -1], errors, raw.rsquared, triangle)

    def reordered(self, at: Array) -> "_Way":
        return _Way(self.params[at], self.bse[at], self.rsquared, self.triangle[:, [0, *at + 1]])


class ScalingComparison(Tables):
    """The result of `compare_scalings`. Its tables have a row for each raw coefficient.

    Attributes
    ----------
    same_model : bool
        Whether the three are one model in different units, as they are in a hierarchical
        formula.
    """

    def __init__(self, formula: str, data: Any, names: Mapping[str, Any]) -> None:
        self._names, self._data = names_in(formula, names), _frozen(data, formula)
        self._raw = raw = _ols(formula, self._data, eval_env=self._names).fit()
        self._fits, fit = {"raw": raw}, Fit(raw)
        self._terms, engine = scaled_terms(fit), fit.designs["main"].engine
        codes = {way: [[f.code for f in t] for t in terms] for way, terms in self._terms.items()}
        left = sides(formula)[0]
        self._formulas = {way: f"{left}~ {list_terms(each, engine)}" for way, each in codes.items()}
        designs = {way: engine.arrange(terms) for way, terms in self._terms.items()}
        expansions = {
            way: Expansion(design, Units(opens_orthogonal=False)) for way, design in designs.items()
        }
        self._implied = {way: each.implied for way, each in expansions.items()}
        self.same_model = not any(self._implied.values())

        whole = _triangle(raw.model.exog, raw.model.endog)
        self._ways = {"raw": _Way.of_fit(raw, whole[:, :-1])}
        lengths = np.maximum(np.linalg.norm(whole[:, 1:-1], axis=0), 1e-300)
        has_rank = raw.model.rank == len(lengths)
        is_precise = has_rank and np.linalg.cond(whole[:, 1:-1] / lengths) < _WELL_CONDITIONED
        for way, expansion in expansions.items():
            is_same = (
                expansion.target.design.names == raw.model.exog_names and not expansion.implied
            )
            if is_precise and is_same:
                found, design = _Way.in_basis(raw, whole, expansion.matrix), designs[way]
            else:
                own = self._fitted(way)
                found, design = (
                    _Way.of_fit(own, _triangle(own.model.exog)),
                    Fit(own).designs["main"],
                )
            self._ways[way] = found.reordered(_in_raw_order(design, self._terms[way]))

    def _fitted(self, way: str) -> Results:
        if way not in self._fits:
            self._fits[way] = _ols(self._formulas[way], self._data, eval_env=self._names).fit()
        return self._fits[way]

    @cached_property
    def fits(self) -> dict[str, Results]:
        """The three fits, under "raw", "inputs" and "product"."""
        return {way: self._fitted(way) for way in self._ways}

    def _by_way(self, values: Callable[[_Way], Array]) -> pd.DataFrame:
        return pd.DataFrame(
            {name: values(way) for name, way in self._ways.items()}, self._raw.model.exog_names
        )

    @cached_property
    def params(self) -> pd.DataFrame:
        """The coefficients, with a column for each way."""
        return self._by_way(lambda way: way.params)

    @cached_property
    def bse(self) -> pd.DataFrame:
        """The standard errors, with a column for each way."""
        return self._by_way(lambda way: way.bse)

    @cached_property
    def vif(self) -> pd.DataFrame:
        """The variance inflation factors, with a column for each way; the intercept has none."""
        is_centred = self._raw.model.data.const_idx is not None
        return self._by_way(
            lambda way: _variance_inflation(_unit_columns(way.triangle, is_centred))
        )

    @cached_property
    def correlations(self) -> pd.DataFrame:
        """The correlations between the design's columns; ``correlations["raw"]`` is one matrix."""
        names, tables = self._raw.model.exog_names, {}
        for name, way in self._ways.items():
            columns = _unit_columns(way.triangle, centred=True)
            table = pd.DataFrame((columns.T @ columns).clip(-1, 1), names, names)
            tables[name] = table.drop(index="Intercept", columns="Intercept", errors="ignore")
        return pd.concat(tables, axis=1)

    @cached_property
    def condition_number(self) -> pd.Series:
        """The condition number of each design."""
        return pd.Series(
            {name: np.linalg.cond(way.triangle[:, 1:]) for name, way in self._ways.items()}
        )

    def plot(self) -> "Figure":
        """Draw the three correlation matrices side by side, and return the figure."""
        return draw_correlations(self.correlations, self.condition_number)

    def _tables(self) -> dict[str, pd.DataFrame | None]:
        reasons = [
            f"'{way}' implies {', '.join(names)}" for way, names in self._implied.items() if names
        ]
        verdict = (
            "The three are the same model in different units."
            if self.same_model
            else f"These are different models: {'; '.join(reasons)}, which the formula lacks."
        )
        rsquared = {name: way.rsquared for name, way in self._ways.items()}
        return {
            verdict: None,
            "Coefficients": self.params,
            "Standard errors": self.bse,
            "Variance inflation factors": self.vif.dropna(how="all"),
            "Fit": pd.DataFrame(
                {"rsquared": rsquared, "condition_number": self.condition_number}
            ).T,
        }


def _frozen(data: Any, formula: str) -> Any:
    """Copy the columns that a later fit will read, in case the user edits them meanwhile."""
    if not isinstance(data, pd.DataFrame):
        return copy(data)
    frozen = data.copy(deep=False)
    for j in (j for j, name in enumerate(data.columns) if str(name) in formula):
        frozen.isetitem(j, data.iloc[:, j].copy())
    return frozen


def _triangle(*matrices: Array) -> Array:
    """Return the R of a QR decomposition of a column of ones followed by `matrices`."""
    count, width = matrices[0].shape
    blocks: list[Any] = []
    for rows in row_blocks(count, 8 * width, 4 * width):
        columns = [np.ones(rows.stop - rows.start), *(each[rows] for each in matrices)]
        blocks.append(np.linalg.qr(np.column_stack(columns), mode="r"))
    return np.asarray(np.linalg.qr(np.vstack(blocks), mode="r"))


def _in_raw_order(design: Design, terms: list[tuple[Any, ...]]) -> Array:
    by_name = {frozenset(f.name for f in term.factors): term for term in design.terms}
    blocks = (
        block for factors in terms for block in by_name[frozenset(f.name for f in factors)].blocks
    )
    return np.concatenate([design.columns[block].ravel(order="F") for block in blocks])


def _unit_columns(triangle: Array, centred: bool) -> Array:
    """Return columns with the design's correlations or cosines, and NaN for one that has none."""
    columns = triangle[1:, 1:] if centred else triangle[:, 1:]  # the first row holds the means
    lengths = np.linalg.norm(columns, axis=0)
    varies = lengths > _NO_SPREAD * np.linalg.norm(triangle[:, 1:], axis=0)
    return columns / np.where(varies, lengths, np.nan)


def _variance_inflation(columns: Array) -> Array:
    varies = ~np.isnan(columns[0])
    _, singular, rotation = np.linalg.svd(columns[:, varies], full_matrices=False)
    inflation = np.full(len(varies), np.nan)
    inflation[varies] = ((rotation.T / np.maximum(singular, 1e-16)) ** 2).sum(axis=1)
    return inflation
