"""`ols_covariance`: what ignoring the error structure would really have cost."""

import numpy as np
import pandas as pd

from statsscale._errors import StatsScaleError
from statsscale._search.basis import orthogonal_basis
from statsscale._statsmodels.families import nearest_family
from statsscale._statsmodels.families.least_squares import LeastSquares, error_variance
from statsscale._statsmodels.reading.origin import origin_of
from statsscale._statsmodels.reading.snapshot import snapshot, unwrap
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
    origin = origin_of(inner)
    fitted = origin.source if origin else snapshot(inner)
    model = fitted.model
    if model.exog is None:
        raise StatsScaleError(
            "This fit's data were removed. Use ols_covariance before remove_data()."
        )
    family = nearest_family(model)
    if not isinstance(family, LeastSquares) or (sigma := family.error_covariance(model)) is None:
        raise StatsScaleError(
            f"ols_covariance needs a known error covariance, which a {type(model).__name__} fit "
            "does not hold. Fit with gls or wls; for autocorrelation, pass sigma=ar1()."
        )
    if sigma.ndim == 1 and not np.isfinite(sigma).all():
        raise StatsScaleError(
            "A weight of 0 is an infinite variance, so OLS has no covariance. Drop those rows."
        )
    # OLS's coefficients are ``solver @ columns.T @ y``.
    if model.rank == model.exog.shape[1]:
        basis, columns = orthogonal_basis(model.exog, model.exog_names, absorbs=False)
        solver = basis[1:] / len(columns)
    else:
        solver, columns = np.eye(model.exog.shape[1]), np.linalg.pinv(model.exog).T
    if isinstance(sigma, np.ndarray):
        middle = columns.T @ (sigma @ columns if sigma.ndim == 2 else sigma[:, None] * columns)
    else:
        middle = sigma.between(columns)
    cov, names = error_variance(fitted) * (solver @ middle @ solver.T), inner.model.exog_names
    return pd.DataFrame(origin.conversion.cov(cov) if origin else cov, names, names)
