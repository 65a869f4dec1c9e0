"""`standardized`: a fit in standard units."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from statsscale._algebra.design import Constants
from statsscale._errors import StatsScaleError, require_known
from statsscale._fits.convert import Fit
from statsscale._fits.families import require_equivariance
from statsscale._fits.inputs import Input, inputs_of, row_weights
from statsscale._fits.recipe import Recipe
from statsscale._scale.columns import Columns
from statsscale._scale.constants import Options, learn
from statsscale._typing import Results


def standardized(
    results: Results,
    *,
    response: bool | None = None,
    center: Any = True,
    scale: Any = True,
    ddof: float = 1,
    exclude: Collection[str] = (),
    method: Literal["inputs", "columns"] = "inputs",
) -> Results:
    """Convert a fit to standard units, exactly and with no refit.

    Parameters
    ----------
    results : statsmodels results
        Any fit that `unscale` covers, scaled or not. It is not changed.
    response : bool, optional
        Whether to standardize the response too. By default, only in linear models.
    center, scale : bool, float, str or mapping, default True
        What `scale` takes, or a mapping to that from variable names; variables that it does not
        name get the default. ``scale=True`` is the SD. Numbers and ``"2sd"`` reach the response
        only through a mapping.
    ddof : float, default 1
        Sums of squares are divided by ``n - ddof``.
    exclude : collection of str
        Variables to leave raw.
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
    them as fixed, as those of a refit do.

    Examples
    --------
    >>> import pandas as pd
    >>> import statsmodels.formula.api as smf
    >>> from statsscale import standardized
    >>> data = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 5, 4, 9, 7]})
    >>> round(float(standardized(smf.ols("y ~ x", data).fit()).params["scale(x)"]), 3)
    0.819
    """
    if method not in ("inputs", "columns"):
        raise StatsScaleError(f"method={method!r} is not known. Pass 'inputs' or 'columns'.")
    fit = Fit(results)
    inputs = inputs_of(fit, by_column=method == "columns")
    exclude = [str(name) for name in ([exclude] if isinstance(exclude, str) else exclude)]
    require_known(exclude, [n for each in inputs for n in (each.label, *each.variables)], "exclude")
    center, scale = _by_name(center, "center", inputs), _by_name(scale, "scale", inputs)
    if response:
        require_equivariance(fit.model, fit.model.endog_names)
    elif response is None:
        response = fit.family.is_linear(fit.model)

    weights = row_weights(fit.model)
    standard: dict[str, dict[str, Constants]] = {part: {} for part in fit.designs}
    for each in inputs:
        options = _option(center, each), _option(scale, each)
        left_raw = not {each.label, *each.variables}.isdisjoint(exclude) or all(
            o is False for o in options
        )
        if left_raw or (each.part == "response" and not response):
            continue
        term = "standardized(), where exclude can leave it raw"
        columns = Columns(np.empty((0, each.width)), [each.label] * each.width, term)
        read = Options.read(columns, options[0], "sd" if options[1] is True else options[1], ddof)
        if not read.is_fixed:
            columns = Columns(each.values(), columns.names, term)
        standard[each.part][each.key] = each.settled(learn(columns, read, weights))
    return fit.converted(fit.conversion(Recipe(fit.given, standard, method == "columns")))


def _by_name(option: Any, argument: str, inputs: list[Input]) -> Any:
    if not isinstance(option, Mapping | pd.Series):
        return option
    mapping = {str(name): value for name, value in option.items()}
    require_known(mapping, [each.label for each in inputs], argument)
    return mapping


def _option(option: Any, each: Input) -> Any:
    if isinstance(option, dict):
        option = option.get(each.label, True)
    elif each.part == "response" and not isinstance(option, bool | np.bool_):
        option = option if isinstance(option, str) and option != "2sd" else True
    return bool(option) if isinstance(option, np.bool_) else option
