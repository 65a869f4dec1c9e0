"""`unscale`: a fit in raw units."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from statsscale._algebra.design import Constants
from statsscale._errors import StatsScaleError, require_known
from statsscale._fits.convert import Fit
from statsscale._fits.recipe import Recipe
from statsscale._typing import Results


def unscale(
    results: Results,
    *,
    center: Mapping[Any, float] | pd.Series | None = None,
    scale: Mapping[Any, float] | pd.Series | None = None,
) -> Results:
    """Convert a fit to raw units, exactly and with no refit.

    Parameters
    ----------
    results : statsmodels results
        A fit whose formula uses ``scale``, or patsy's or formulaic's ``standardize`` or
        ``center``; or what `standardized` returned. It is not changed.
    center, scale : mapping or Series, optional
        By variable, what was subtracted from and what divided columns that were scaled before
        the fit. Their names stay as they are.

    Returns
    -------
    statsmodels results
        Of the same class, as if the formula had been fitted without its wrappers. They also
        have ``rescaling``, the `Rescaling` that gives their parameters.

    Raises
    ------
    StatsScaleError
        If nothing in the fit is scaled, or some part of it cannot be converted exactly.

    Notes
    -----
    Centring a variable in an interaction, or in a model with no intercept, implies lower-order
    terms. Those that the formula lacks are added, and the summary names them.

    Examples
    --------
    >>> import pandas as pd
    >>> import statsscale.api as smf
    >>> from statsscale import unscale
    >>> data = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 4.1, 5.9, 8.2, 9.8]})
    >>> unscale(smf.ols("y ~ scale(x)", data).fit()).params.round(2)
    Intercept    0.09
    x            1.97
    dtype: float64
    """
    fit = Fit(results)
    given = _read_given(fit, center, scale)
    conversion = fit.conversion(Recipe({**fit.given, **given}))
    if not (given or (fit.recipe.standard is not None if fit.recipe else conversion.changes)):
        raise StatsScaleError(
            f"Nothing in this fit of {fit.model.endog_names} is scaled in a way that can be "
            "undone. Use scale(...) in its formula or, for columns that were scaled beforehand, "
            "pass center and scale."
        )
    return fit.converted(conversion)


def _read_given(fit: Fit, center: Any, scale: Any) -> dict[str, Constants]:
    if center is None and scale is None:
        return {}
    factors = (factor for design in fit.designs.values() for factor in design.factors)
    variables = [name for factor in factors for name in factor.variables]
    # A scaler's constants may cover columns of the frame that this model does not use.
    columns = map(str, getattr(getattr(fit.model.data, "frame", None), "columns", ()))
    known = [*variables, *columns]
    centers, scales = _read_mapping("center", center, known), _read_mapping("scale", scale, known)
    names = centers | scales
    if not names.keys() & set(variables):
        require_known(names, variables, "center or scale")
    for name in names.keys() & fit.given.keys():
        raise StatsScaleError(
            f"{name!r} is in raw units already. Leave it out of center and scale."
        )
    return {name: Constants.of(centers.get(name), scales.get(name)) for name in names}


def _read_mapping(argument: str, mapping: Any, known: list[str]) -> dict[str, float]:
    if mapping is None:
        return {}
    if not isinstance(mapping, Mapping | pd.Series):
        raise StatsScaleError(
            f"{argument} must say which variable each number is for. Pass a dict or a Series, "
            "such as dict(zip(scaler.feature_names_in_, scaler.mean_))."
        )
    values = {str(name): value for name, value in mapping.items()}
    require_known(values, known, argument)
    for name, value in values.items():
        lowest = -np.inf if argument == "center" else 0
        if not (isinstance(value, Real) and lowest < float(value) < np.inf):
            wanted = "a finite number" if argument == "center" else "a positive number"
            raise StatsScaleError(f"{argument} of {name!r} is {value!r}. Pass {wanted}.")
    return values
