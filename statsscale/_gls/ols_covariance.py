"""`ols_covariance`: what ignoring the error structure would really have cost."""

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import GLS, GLSAR, WLS

from statsscale._errors import StatsScaleError
from statsscale._fits.results import Converted
from statsscale._fits.snapshot import snapshot, unwrap
from statsscale._typing import Results


def ols_covariance(results: Results) -> pd.DataFrame:
    """Give the covariance that OLS would have under the errors of a GLS or WLS fit.

    That is ``s² (X'X)⁻¹ X'VX (X'X)⁻¹``, with the fit's own ``s²`` and ``V``. It is not what
    OLS reports, which assumes that ``V`` is the identity.

    Parameters
    ----------
    results : statsmodels results
        Of GLS or WLS, converted or not.

    Returns
    -------
    DataFrame
        Labelled by coefficient.

    Examples
    --------
    >>> import pandas as pd
    >>> import statsscale.api as smf
    >>> from statsscale import ar1, ols_covariance
    >>> data = pd.DataFrame({"t": [1, 2, 3, 4, 5, 6], "y": [1.0, 2.2, 2.9, 4.1, 6.3, 6.2]})
    >>> fit = smf.gls("y ~ t", data, sigma=ar1(0.8)).fit()
    >>> bool(ols_covariance(fit).loc["t", "t"] > fit.cov_params().loc["t", "t"])
    True
    """
    inner = unwrap(results)
    fitted = inner._source if isinstance(inner, Converted) else snapshot(inner)
    model = fitted.model
    if not isinstance(model, GLS | WLS) or isinstance(model, GLSAR):
        raise StatsScaleError(
            f"ols_covariance needs a known error covariance, which a {type(model).__name__} fit "
            "does not hold. Fit with gls or wls; for autocorrelation, pass sigma=ar1()."
        )
    if model.exog is None:
        raise StatsScaleError(
            "This fit's data were removed. Use ols_covariance before remove_data()."
        )
    if isinstance(model, WLS) and not model.weights.all():
        raise StatsScaleError(
            "A weight of 0 is an infinite variance, so OLS has no covariance. Drop those rows."
        )
    solver = np.linalg.pinv(model.exog).T
    sigma = 1 / model.weights if isinstance(model, WLS) else model.sigma
    if sigma is None:
        spread = solver
    else:
        spread = sigma @ solver if sigma.ndim == 2 else sigma[:, None] * solver
    cov = fitted.scale * (solver.T @ spread)
    names = inner.model.exog_names
    return pd.DataFrame(
        inner._conversion.cov(cov) if isinstance(inner, Converted) else cov, names, names
    )
