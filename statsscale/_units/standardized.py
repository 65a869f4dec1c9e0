"""`standardized`: a fit in standard units."""

from collections.abc import Collection
from typing import Any, Literal, TypeVar

from statsscale._statsmodels.converted.build import convert
from statsscale._statsmodels.reading.fit import Fit
from statsscale._units.standard_units import StandardUnits, opened_recipe

Fitted = TypeVar("Fitted")


def standardized(
    results: Fitted,
    *,
    response: bool | None = None,
    center: Any = True,
    scale: Any = True,
    ddof: float = 1,
    only: Collection[str] | None = None,
    exclude: Collection[str] = (),
    binary: Literal["scale", "center", "keep"] | None = None,
    method: Literal["inputs", "columns"] = "inputs",
) -> Fitted:
    """Convert a fit to standard units, exactly and with no refit.

    Parameters
    ----------
    results : statsmodels results
        Any fit that `unscale` covers, scaled or not. It is not changed.
    response : bool, optional
        Whether to standardize the response too. By default, only in linear models, and not if
        `only` leaves it out.
    center, scale : bool, float, str or mapping, default True
        What `scale` takes, or a mapping to that from variable names; variables that it does not
        name get the default. ``scale=True`` is the SD. A number or ``"2sd"`` applies to the
        response only if a mapping names it.
    ddof : float, default 1
        Sums of squares are divided by ``n - ddof``.
    only : collection of str, optional
        The variables to standardize. Those that share a term with one of them are centred, and
        the others are left raw.
    exclude : collection of str
        Variables to leave raw.
    binary : {"scale", "center", "keep"}, optional
        For numeric inputs with two values: treat them as any other, centre them and divide by
        the gap between the two, or leave them raw. The default is "center" under
        ``scale="2sd"``, and "scale" otherwise.
    method : {"inputs", "columns"}
        "inputs" scales each numeric variable before it enters a product or a power, and leaves
        factors and spline bases alone. "columns" scales each column of the raw design, as the
        beta of SPSS and Stata does.

    Returns
    -------
    statsmodels results
        Of the same class, as if each input had been wrapped in ``scale``. They also have
        ``rescaling``, the `Rescaling` that gives their parameters.

    Notes
    -----
    The moments are those of the fitted rows, with the fit's weights. The standard errors treat
    them as fixed, as those of a refit do. `coefficients` allows for their sampling error.

    Examples
    --------
    >>> import pandas as pd
    >>> import statsmodels.formula.api as smf
    >>> from statsscale import standardized
    >>> data = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 5, 4, 9, 7]})
    >>> round(float(standardized(smf.ols("y ~ x", data).fit()).params["scale(x)"]), 3)
    0.819
    """
    fit = Fit(results)
    units = StandardUnits(response, center, scale, ddof, only, exclude, binary, method)
    return convert(fit, fit.conversion(units.learn(fit, opened_recipe(fit))[0]))
