"""`compare_scalings`: one formula fitted raw, with scaled inputs, and with scaled products."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from statsscale import api
from statsscale._algebra.design import Constants, Factor
from statsscale._algebra.forms import atoms
from statsscale._algebra.formula_text import list_terms
from statsscale._algebra.target import Target
from statsscale._algebra.units import Units
from statsscale._errors import StatsScaleError
from statsscale._fits.convert import Fit
from statsscale._fits.inputs import atom_inputs
from statsscale._fits.recipe import Recipe
from statsscale._from_formula import caller_names
from statsscale._questions.plots import plot_correlations
from statsscale._syntax.colons import sides
from statsscale._tables import Tables
from statsscale._typing import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def compare_scalings(formula: str, data: Any) -> "ScalingComparison":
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
    return ScalingComparison(formula, data, caller_names())


class ScalingComparison(Tables):
    """The result of `compare_scalings`. Its tables have a row for each raw coefficient.

    Attributes
    ----------
    fits : dict
        The three fits, under "raw", "inputs" and "product".
    same_model : bool
        Whether they are one model in different units. They are if the formula is hierarchical.
    """

    def __init__(self, formula: str, data: Any, names: Mapping[str, Any]) -> None:
        self.fits = {"raw": api.ols(formula, data, eval_env=names).fit()}
        raw = Fit(self.fits["raw"])
        design, engine = raw.designs["main"], raw.designs["main"].engine
        self._columns: dict[str, Any] = {"raw": list(range(len(design.names)))}
        self._implied: dict[str, list[str]] = {}
        for way, terms in _scaled_terms(raw).items():
            right = list_terms(terms, engine)
            self.fits[way] = api.ols(f"{sides(formula)[0]}~ {right}", data, eval_env=names).fit()

            fit = Fit(self.fits[way])
            scaled = fit.designs["main"]
            by_name = {frozenset(f.name for f in term.factors): term for term in scaled.terms}
            blocks = (
                b for codes in terms for b in by_name[frozenset(map(engine.name, codes))].blocks
            )
            self._columns[way] = [j for b in blocks for j in scaled.columns[b].ravel(order="F")]
            self._implied[way] = fit.conversion(Recipe()).implied
        self.same_model = not any(self._implied.values())

    def _by_way(self, values: Any) -> pd.DataFrame:
        columns = {
            way: np.asarray(values(fit))[self._columns[way]] for way, fit in self.fits.items()
        }
        return pd.DataFrame(columns, self.fits["raw"].model.exog_names)

    @cached_property
    def params(self) -> pd.DataFrame:
        """The coefficients, with a column for each way."""
        return self._by_way(lambda fit: fit.params)

    @cached_property
    def bse(self) -> pd.DataFrame:
        """The standard errors, with a column for each way."""
        return self._by_way(lambda fit: fit.bse)

    @cached_property
    def vif(self) -> pd.DataFrame:
        """The variance inflation factors, with a column for each way; the intercept has none."""
        return self._by_way(_inflation)

    @cached_property
    def correlations(self) -> pd.DataFrame:
        """The correlations between the design's columns; ``correlations["raw"]`` is one matrix."""
        names, tables = self.fits["raw"].model.exog_names, {}
        for way, fit in self.fits.items():
            columns = pd.DataFrame(fit.model.exog[:, self._columns[way]], columns=names)
            tables[way] = columns.drop(columns="Intercept", errors="ignore").corr()
        return pd.concat(tables, axis=1)

    @cached_property
    def condition_number(self) -> pd.Series:
        """The condition number of each design."""
        return pd.Series({way: fit.condition_number for way, fit in self.fits.items()})

    def plot(self) -> "Figure":
        """Draw the three correlation matrices side by side, and return the figure."""
        return plot_correlations(self.correlations, self.condition_number)

    def _tables(self) -> dict[str, pd.DataFrame | None]:
        reasons = [
            f"'{way}' implies {', '.join(names)}" for way, names in self._implied.items() if names
        ]
        verdict = (
            "The three are the same model in different units."
            if self.same_model
            else f"These are different models: {'; '.join(reasons)}, which the formula lacks."
        )
        fit = {
            name: [getattr(each, name) for each in self.fits.values()]
            for name in ("rsquared", "condition_number")
        }
        return {
            verdict: None,
            "Coefficients": self.params,
            "Standard errors": self.bse,
            "Variance inflation factors": self.vif.dropna(how="all"),
            "Fit": pd.DataFrame(fit, list(self.fits)).T,
        }


def _scaled_terms(raw: Fit) -> dict[str, list[list[str]]]:
    """For each scaled way, list the code of each term's factors."""
    design = raw.designs["main"]
    target = Target(design, Units(reach="variables"))
    keys = [each.key for each in atom_inputs(raw.model, "main", target) if each.width == 1]
    if target.changed or not keys:
        fault = (
            f"scales {next(iter(target.changed)).name} already"
            if target.changed
            else "has no numeric input"
        )
        raise StatsScaleError(f"The formula {fault}. Pass a raw one, such as 'y ~ x1 * x2'.")
    units = Units(standard=dict.fromkeys(keys, Constants.of()), reach="variables")

    def is_input(factor: Factor) -> bool:
        return factor in target.forms and not atoms(target.forms[factor]).keys().isdisjoint(keys)

    terms: dict[str, list[list[str]]] = {"inputs": [], "product": []}
    for term in design.terms:
        inputs = [factor for factor in term.factors if is_input(factor)]
        terms["inputs"].append(
            [units.code(target.forms[f], f.code) if f in inputs else f.code for f in term.factors]
        )
        whole = f"scale({':'.join(factor.code for factor in inputs)})"
        terms["product"].append(
            [whole if f in inputs else f.code for f in term.factors if f not in inputs[1:]]
        )
    return terms


def _inflation(fit: Results) -> Any:
    exog, at = fit.model.exog, fit.model.data.const_idx
    columns = exog - exog.mean(axis=0) if at is not None else exog
    lengths = np.linalg.norm(columns, axis=0)
    varies = lengths > 0
    _, singular, rotation = np.linalg.svd(
        np.linalg.qr(columns[:, varies] / lengths[varies], mode="r")
    )
    inflation = np.full(len(lengths), np.nan)
    inflation[varies] = ((rotation[: len(singular)].T / np.maximum(singular, 1e-16)) ** 2).sum(
        axis=1
    )
    return inflation
