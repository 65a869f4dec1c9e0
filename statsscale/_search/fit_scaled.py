"""`fit_scaled`: a raw model, fitted in orthogonal columns."""

import warnings
from typing import Any

from statsmodels.base.model import Model as BaseModel
from statsmodels.tools.sm_exceptions import (
    ConvergenceWarning,
    HessianInversionWarning,
    IterationLimitWarning,
    PerfectSeparationWarning,
)

from statsscale._errors import StatsScaleError
from statsscale._search.problem import Problem
from statsscale._statsmodels.converted.build import convert
from statsscale._statsmodels.reading.fit import Fit
from statsscale._typing import Model, Results

# What these report is judged afresh, or belongs to steps that the optimiser rejected.
_SUPERSEDED = (
    ConvergenceWarning,
    IterationLimitWarning,
    HessianInversionWarning,
    PerfectSeparationWarning,
    RuntimeWarning,
)


def fit_scaled(model: Model, **keywords: Any) -> Results:
    """Fit a model in orthogonal columns, where it converges, and return it in its own units.

    The columns span the same space as the model's, so it is always the same model. statsmodels
    does the fitting.

    Parameters
    ----------
    model : statsmodels model
        An unfitted model of a supported family, from a formula or from arrays. It is not changed.
    **keywords
        For the model's ``fit``, with their usual meaning; `start_params` is in the model's units.
        Unless given, the iteration limit is generous and nothing is printed.

    Returns
    -------
    statsmodels results
        As from ``model.fit``. Their ``converged`` is True only if a Newton step from the estimates
        is negligible.

    Raises
    ------
    StatsScaleError
        If columns are collinear, no finite fit is found, or a keyword would mean another model.

    Warns
    -----
    ConvergenceWarning
        If the fit did not reach a maximum. It names the columns that are still moving.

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
    problem = Problem(model, keywords)
    best = problem.best_attempt()
    cause = problem.family.failure_cause(problem.model)
    if (source := best.results) is None:
        raise StatsScaleError(
            f"Cannot fit this {type(model).__name__}: {best.error}. The likely cause is {cause}. "
            "Drop the term at fault, or fit a simpler family."
        )

    source.converged = best.converged
    if "mle_retvals" in vars(source):
        source.mle_retvals["converged"] = best.converged
    if "mle_settings" in vars(source):  # a callback of ours could not be saved
        source.mle_settings = {n: v for n, v in source.mle_settings.items() if not callable(v)}
    for category, message in {(w.category, str(w.message)): 0 for w in best.caught}:
        is_boundary = "boundary" in message and best.converged and best.unsettled is None
        if is_boundary or not issubclass(category, _SUPERSEDED):
            warnings.warn(message, category, stacklevel=2)
    if not best.converged:
        warnings.warn(
            f"This {type(model).__name__} fit did not reach a maximum"
            f"{problem.blame(best.unsettled)}. Unless the iteration limit stopped it, the likely "
            f"cause is {cause}.",
            ConvergenceWarning,
            stacklevel=2,
        )
    fit = Fit(source if best.wrapper is None else best.wrapper(source))
    # Away from a maximum the covariance means little, and the warning has said so.
    return convert(fit, fit.conversion(None), check_digits=best.converged)
