"""R's ``scale()`` for statsmodels formulas, and exact conversion between scaled and raw units."""

from statsscale._engines.formula import formula
from statsscale._errors import StatsScaleError
from statsscale._gls.ar1 import ar1
from statsscale._gls.ols_covariance import ols_covariance
from statsscale._gls.replicates import replicates
from statsscale._reports.coefficients import coefficients
from statsscale._reports.comparison import ScalingComparison, compare_scalings
from statsscale._reports.hypothesis import HypothesisTest, linear_hypothesis
from statsscale._reports.johnson_neyman import johnson_neyman
from statsscale._reports.plots.coefficients import plot_coefficients
from statsscale._reports.plots.lines import plot_predictions, plot_slopes
from statsscale._reports.predictions import predictions
from statsscale._reports.slopes import slopes
from statsscale._rescaling.rescaling import Rescaling
from statsscale._search.fit_scaled import fit_scaled
from statsscale._statsmodels.converted.loading import restore_converted as _restore_converted
from statsscale._statsmodels.reading import saving as _saving
from statsscale._storage import restorer as _restorer
from statsscale._transforms.poly import poly
from statsscale._transforms.scale import scale
from statsscale._transforms.within import between, within
from statsscale._units.standardized import standardized
from statsscale._units.unscale import unscale

__version__ = "0.4.0"

__all__ = [
    "HypothesisTest",
    "Rescaling",
    "ScalingComparison",
    "StatsScaleError",
    "ar1",
    "between",
    "coefficients",
    "compare_scalings",
    "fit_scaled",
    "formula",
    "johnson_neyman",
    "linear_hypothesis",
    "ols_covariance",
    "plot_coefficients",
    "plot_predictions",
    "plot_slopes",
    "poly",
    "predictions",
    "replicates",
    "scale",
    "slopes",
    "standardized",
    "unscale",
    "within",
]

_saving.register()
_restorer("converted")(_restore_converted)
