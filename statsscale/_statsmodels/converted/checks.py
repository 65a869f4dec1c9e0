"""Refusing a conversion that would leave a wrong number behind. Loading skips these checks."""

import re

import numpy as np

from statsscale._algebra.expansion import out_of_range
from statsscale._conversion.estimates import Estimates, require_precise
from statsscale._conversion.parameter_map import Conversion
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.kept import WHOLE_COMPONENTS
from statsscale._statsmodels.reading.fit import Fit
from statsscale._syntax.expression import SCALING_CALL
from statsscale._typing import Results

_LARGEST = 1e150  # of a standard error or its inverse, so that its square is still a float


def refuse_hidden_scaling(fit: Fit, conversion: Conversion) -> None:
    """Refuse scaled variables in designs that `conversion` does not reach."""
    mentions = [rf"(?<!\w){re.escape(name)}(?!\w)" for name in conversion.recipe.prescaled]
    if WHOLE_COMPONENTS not in vars(fit.model.data):
        mentions += [SCALING_CALL.pattern, r"(?<![\w.])(?:poly|within|between)\((?!.*raw=True)"]
    if not mentions:
        return
    scaled = re.compile("|".join(mentions))
    for place, names in fit.family.unconverted_columns(fit.model).items():
        for name in sorted(filter(scaled.search, map(str, names))):
            raise StatsScaleError(
                f"Cannot convert {place}: {name} is scaled, and statsmodels keeps no constants "
                "for that design. Use the raw variable there or, for a transform in mixedlm, build "
                "the model with statsscale.api."
            )


def require_representable(fit: Fit, conversion: Conversion, results: Results) -> None:
    """Refuse converted `results` in which a number has overflowed, vanished or cancelled."""
    source, names = fit.source, conversion.names(fit.family.names(fit.model))
    lost = ~np.isfinite(results.params.ravel("F")) & np.isfinite(source.params).all()
    # The error variance is the same factor throughout, and may cost a pass over the rows.
    is_own = "cov_params_default" in vars(source)
    name = "cov_params_default" if is_own else "normalized_cov_params"
    if (cov := vars(source).get(name)) is not None:
        with np.errstate(all="ignore"):
            size = abs(conversion.apply(np.nan_to_num(np.sqrt(abs(np.diag(cov))))[:, None]))[:, 0]
        lost |= ~(size < _LARGEST) | ((size > 0) & (size < 1 / _LARGEST))
    if lost.any():
        raise out_of_range(names[np.argmax(lost)])
    if cov is not None and "constraints" not in vars(source):
        model_cov = fit.family.model_covariance(source) if is_own else None
        fitted = Estimates(names, source.params.ravel("F"), cov, model_cov=model_cov)
        unit = 1 if is_own else conversion.factor**fit.family.cov_power
        require_precise(fitted, conversion.apply, np.diag(vars(results)[name]) * unit, names)
