"""`fit_scaled`: a raw model, fitted in orthogonal columns."""

import warnings
from typing import Any

import numpy as np
from statsmodels.base.model import Model as BaseModel
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from statsscale._errors import StatsScaleError
from statsscale._search.arima import is_arima
from statsscale._search.problem import Problem
from statsscale._search.solve import solve
from statsscale._search.verdict import Verdict
from statsscale._statsmodels.converted.build import convert
from statsscale._statsmodels.kept import UNDETERMINED
from statsscale._statsmodels.reading.fit import Fit
from statsscale._statsmodels.reading.snapshot import unwrap
from statsscale._typing import Model, Results


def fit_scaled(model: Model, **keywords: Any) -> Results:
    """Fit a model in orthogonal columns, where it converges, and return it in its own units.

    The columns span the same space as the model's, so it is always the same model. A guarded
    Newton search finds the maximum, and statsmodels builds the results there. The errors, the
    robust covariances and ``llnull`` come from the likelihood that was maximised. A time-series
    model with both AR and MA lags is searched from many starts, unless `start_params` is given.

    Parameters
    ----------
    model : statsmodels model
        An unfitted model of a supported family, from a formula or from arrays, or an ``ARIMA`` or
        ``SARIMAX`` model. It is not changed.
    **keywords
        For the model's ``fit``, with their usual meaning; `start_params` is in the model's units.
        Naming a `method` runs that optimiser in place of the search. Nothing is printed.

    Returns
    -------
    statsmodels results
        As from ``model.fit``. Their ``converged`` is True only at a maximum. A parameter that is
        on a boundary, or that the data do not determine, has NaN for its standard error.

    Raises
    ------
    StatsScaleError
        If columns are collinear, no finite fit is found, or a keyword would mean another model.

    Warns
    -----
    ConvergenceWarning
        If the maximum is on a boundary, or was not reached. It names the parameters and the cause.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> import statsscale.api as smf
    >>> from statsscale import fit_scaled
    >>> strikes = sm.datasets.strikes.load_pandas().data
    >>> fit = fit_scaled(smf.negativebinomial("duration ~ iprod", strikes))
    >>> fit.converged, round(float(fit.params["iprod"]), 2)
    (True, -9.33)
    """
    if not isinstance(model, BaseModel):
        raise StatsScaleError(
            f"fit_scaled takes an unfitted statsmodels model, not a {type(model).__name__}. Leave "
            "out .fit(), or pass the results' model."
        )
    if is_arima(model):
        from statsscale._search.arima.fit import fit_arima

        with np.errstate(all="ignore"):
            results, verdict = fit_arima(model, keywords)
        _warn(model, verdict)
        return results

    with np.errstate(all="ignore"):
        problem = Problem(model, keywords)
        try:
            fitted, verdict = solve(problem)
        except AttributeError as error:
            if error.name not in problem.set_aside:
                raise
            raise problem.hidden_input(error.name) from None
    _keep_verdict(unwrap(fitted), verdict)
    vars(fitted.model).update(problem.set_aside)
    _warn(model, verdict)
    fit = Fit(fitted)
    # Away from a maximum the covariance means little, and the warning has said so.
    return convert(fit, fit.conversion(None), check_digits=not verdict.remarks)


def _warn(model: Model, verdict: Verdict) -> None:
    if verdict.remarks:
        opening = f"This {type(model).__name__} fit " + (
            "is singular" if verdict.converged else "did not reach a maximum inside its range"
        )
        warnings.warn(f"{opening}: {'; '.join(verdict.remarks)}.", ConvergenceWarning, stacklevel=3)


def _keep_verdict(results: Results, verdict: Verdict) -> None:
    results.converged = verdict.converged
    if verdict.undetermined is not None:
        vars(results.model.data)[UNDETERMINED] = verdict.undetermined
    if "mle_retvals" in vars(results):
        results.mle_retvals["converged"] = verdict.converged
    if "mle_settings" in vars(results):  # a callback of ours could not be saved
        results.mle_settings = {n: v for n, v in results.mle_settings.items() if not callable(v)}
