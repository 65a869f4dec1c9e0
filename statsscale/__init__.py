"""R's ``scale()`` for statsmodels formulas, and exact conversion between scaled and raw units."""

from statsscale._errors import StatsScaleError
from statsscale._fits import saving as _saving
from statsscale._formula import formula
from statsscale._rescaling import Rescaling
from statsscale._scale.transform import scale
from statsscale._standardized import standardized
from statsscale._unscale import unscale

__all__ = ["Rescaling", "StatsScaleError", "formula", "scale", "standardized", "unscale"]

_saving.register()
