"""`unscale`: a fit in raw units."""

from collections.abc import Mapping
from typing import Any, TypeVar

import pandas as pd

from statsscale._errors import StatsScaleError
from statsscale._statsmodels.converted.build import convert
from statsscale._statsmodels.reading.fit import Fit
from statsscale._units.prescaled import prescaled_recipe

Fitted = TypeVar("Fitted")


def unscale(
    results: Fitted,
    *,
    center: Mapping[Any, float] | pd.Series | None = None,
    scale: Mapping[Any, float] | pd.Series | None = None,
    scaler: Any = None,
) -> Fitted:
    """Convert a fit to raw units, exactly and with no refit.

    Parameters
    ----------
    results : statsmodels results or scikit-learn estimator
        A fit whose formula uses ``scale``, or patsy's or formulaic's ``standardize`` or
        ``center``; what `standardized` returned; or a fitted pipeline of scalers and a linear
        model, or a ``TransformedTargetRegressor`` with a scaler. It is not changed.
    center, scale : mapping or Series, optional
        By variable, what was subtracted from and what divided columns that were scaled before
        the fit. Their names stay as they are.
    scaler : scikit-learn transformer, optional
        The fitted scaler, or pipeline of transformers, whose output the model was fitted on.

    Returns
    -------
    statsmodels results or scikit-learn estimator
        Of the same class, as if it had been fitted without its scaling. statsmodels results also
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
    has_constants = center is not None or scale is not None
    is_pipeline = any(
        kind.__module__.startswith(("sklearn.pipeline", "sklearn.compose"))
        for kind in type(results).__mro__
    )
    if [has_constants, is_pipeline, scaler is not None].count(True) > 1:
        raise StatsScaleError(
            "A pipeline, a scaler, and center and scale each say how the columns were scaled. "
            "Pass only one of them."
        )
    if is_pipeline:
        from statsscale._units.sklearn.pipeline import unscale_estimator  # scikit-learn is optional

        return unscale_estimator(results)
    fit = Fit(results)
    if scaler is not None:
        from statsscale._units.sklearn.scaler import unscale_with_scaler

        return unscale_with_scaler(fit, scaler)

    recipe = prescaled_recipe(fit, center, scale) if has_constants else fit.raw_recipe
    conversion = fit.conversion(recipe)
    is_new = len(recipe.prescaled) > len(fit.raw_recipe.prescaled)
    is_raw = fit.passed and fit.passed.own_recipe and fit.passed.recipe.standard is None
    if not is_new and (is_raw or not (conversion.changes or (fit.passed and fit.passed.changes))):
        raise StatsScaleError(
            f"Nothing in this fit of {fit.model.endog_names} is scaled in a way that can be "
            "undone. Use scale(...) in its formula or, for columns that were scaled beforehand, "
            "pass center and scale."
        )
    return convert(fit, conversion)
