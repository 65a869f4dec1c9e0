"""A statsmodels fit on the output of fitted transformers."""

from typing import Any

import numpy as np
import pandas as pd

from statsscale._conversion.basis import Basis
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.converted.build import convert
from statsscale._statsmodels.kept import keep_bases
from statsscale._statsmodels.reading.constant import adding_up_to_one
from statsscale._statsmodels.reading.fit import Fit
from statsscale._statsmodels.reading.rows import fitted_matrix
from statsscale._typing import Results
from statsscale._units.prescaled import prescaled_recipe
from statsscale._units.sklearn.columns import Column, basis_of, output_names, trace


def unscale_with_scaler(fit: Fit, scaler: Any) -> Results:
    if not hasattr(scaler, "transform"):
        raise StatsScaleError(
            f"scaler must be a fitted transformer, not a {type(scaler).__name__}. Of a pipeline "
            "that ends in a model, pass pipeline[:-1]."
        )
    columns = trace(scaler, "scaler")
    named = dict(zip(_names_in_fit(fit, scaler, columns), columns, strict=True))
    factors = (factor for design in fit.designs.values() for factor in design.factors)
    used = {name for factor in factors for name in factor.variables}
    simple = {n: c for n, c in named.items() if c.scaled.keys() <= {(), c.raw}}
    if not used.isdisjoint(named.keys() - simple.keys()):
        return _through_products(fit, named)
    used |= set(map(str, getattr(getattr(fit.model.data, "frame", None), "columns", ())))
    scale = {n: 1 / c.scaled[c.raw] for n, c in simple.items() if n in used and not c.is_raw}
    center = {name: -simple[name].scaled.get((), 0) * unit for name, unit in scale.items()}
    extents = {name: extent for name in scale if (extent := simple[name].extent)}
    return convert(fit, fit.conversion(prescaled_recipe(fit, center, scale, extents)))


def _names_in_fit(fit: Fit, scaler: Any, columns: list[Column]) -> list[str]:
    """Name the transformers' columns as the fit does: by their labels, or else by position."""
    design, names = fit.designs["main"], output_names(scaler, len(columns))
    variables = {name for factor in design.factors for name in factor.variables}
    is_labelled = design.engine.has_formulas or isinstance(fit.model.data.orig_exog, pd.DataFrame)
    if (
        is_labelled
        and not variables.isdisjoint(names)
        and (hasattr(scaler, "feature_names_in_") or names[0] in variables or names[0] == "1")
    ):
        return names
    makes_constant = any(not column.raw for column in columns)
    own = [n for j, n in enumerate(design.names) if makes_constant or j != design.intercept_column]
    if not design.engine.has_formulas and len(own) == len(columns):
        numbers = [str(j) for j in range(len(columns))]
        if sorted(own) == sorted(numbers):  # a frame made from the array, perhaps in another order
            return numbers
        if not (is_labelled and (hasattr(scaler, "feature_names_in_") or own[-1].isdigit())):
            return own
    raise StatsScaleError(
        f"Cannot tell which columns of the fit came from the scaler: it makes {names[:8]}, and the "
        f"fit has {design.names[:8]}. Fit on all of its output, or label the columns by "
        "get_feature_names_out()."
    )


def _through_products(fit: Fit, named: dict[str, Column]) -> Results:
    """Convert a design that holds products of scaled columns, by a change of basis."""
    design, model, scaled = fit.designs["main"], fit.model, fitted_matrix(fit.model, "main")
    names, absorbs = design.names, fit.layout.absorbs_constant
    is_plain = not design.engine.has_formulas and fit.passed is None and len(fit.layout.parts) == 1
    if not is_plain or scaled is None or not named.keys() >= set(names) - {design.engine.intercept}:
        raise StatsScaleError(
            "These transformers multiply scaled columns, so the fit must be on their output alone, "
            "as an array or a frame, with any constant and with its data. Or write the products in "
            "a formula."
        )
    basis = basis_of([named.get(name, Column({(): 1}, ())) for name in names], names).toarray()
    constant = np.zeros(len(names)) if absorbs else adding_up_to_one(scaled)
    if basis[0].any() and not (absorbs or constant.any()):
        raise StatsScaleError(
            "Centring implies a constant, which this fit lacks. Add one with sm.add_constant."
        )
    # The raw columns X solve Z = B[0] + X B[1:], which is triangular once sorted by degree.
    raw = (scaled - basis[0]) @ np.linalg.inv(basis[1:])
    if not absorbs:
        basis = np.vstack([0 * basis[0], basis[1:] + np.outer(adding_up_to_one(raw), basis[0])])
    keep_bases(model, {"main": Basis(basis, raw, is_orthogonal=False)})
    passed = model.data.orig_exog
    model.data.exog = raw
    model.data.orig_exog = (
        pd.DataFrame(raw, passed.index, passed.columns) if isinstance(passed, pd.DataFrame) else raw
    )
    return convert(fit, fit.conversion(None))
