"""R's ``scale()`` for statsmodels formulas, and exact conversion between scaled and raw units."""

from statsscale._errors import StatsScaleError
from statsscale._fits import saving as _saving
from statsscale._formula import formula
from statsscale._gls.ar1 import ar1
from statsscale._gls.ols_covariance import ols_covariance
from statsscale._gls.replicates import replicates
from statsscale._questions.comparison import compare_scalings
from statsscale._questions.hypothesis import linear_hypothesis
from statsscale._questions.plots import plot_slopes
from statsscale._questions.slopes import slopes
from statsscale._rescaling import Rescaling
from statsscale._scale.transform import scale
from statsscale._standardized import standardized
from statsscale._unscale import unscale

__all__ = [
    "Rescaling",
    "StatsScaleError",
    "ar1",
    "compare_scalings",
    "formula",
    "linear_hypothesis",
    "ols_covariance",
    "plot_slopes",
    "replicates",
    "scale",
    "slopes",
    "standardized",
    "unscale",
]

_saving.register()
