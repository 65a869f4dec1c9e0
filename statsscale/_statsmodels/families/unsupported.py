"""Where to send the user with a fit that no family covers."""

_RECIPE = "Convert its coefficients with Rescaling.from_design, as docs/other_libraries.md shows"

_ADVICE = {
    "statsscale._search.arima": (
        "This fit is in raw units already: read its params, bse, conf_int() or summary(). For "
        "betas and reports under AR(1) errors, use statsscale.api.gls with sigma=ar1()."
    ),
    "statsmodels.tsa": (
        "Time-series models take their regressors as arrays, so no design holds the constants. "
        "Pass an unfitted ARIMA or SARIMAX model in raw units to fit_scaled, or use "
        "statsscale.api.gls with sigma=ar1()."
    ),
    "statsmodels.imputation": (
        "Each imputed data set has constants of its own, so unscale each fit and then pool them, "
        'as docs/other_libraries.md shows under "Multiple imputation".'
    ),
    "pyfixest": f'{_RECIPE} under "pyfixest".',
    "lifelines": f'{_RECIPE} under "lifelines".',
    "linearmodels": f'{_RECIPE} under "linearmodels".',
    "sklearn": (
        "unscale takes a fitted Pipeline that holds the scaler and the estimator; from a search, "
        "pass best_estimator_."
    ),
    "statsmodels": f"{_RECIPE}, if they are those of a formula's columns.",
    "": f"Pass the results of a supported model. {_RECIPE}, if it is another library's.",
}


def advice(unsupported: object) -> str:
    modules = [kind.__module__ for kind in type(unsupported).__mro__]
    if hasattr(type(unsupported), "conf_int") and hasattr(unsupported, "model"):
        modules.append(type(unsupported.model).__module__)
    return next(
        text for start, text in _ADVICE.items() if any(m.startswith(start) for m in modules)
    )
