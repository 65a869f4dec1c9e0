"""The density and the predictors of a plain count model, on which the others are built."""

from functools import partial

import numpy as np
import scipy.special
from statsmodels.discrete.discrete_model import GeneralizedPoisson, Poisson

from statsscale._likelihood import densities
from statsscale._likelihood.densities import Density
from statsscale._likelihood.rows import Predictor
from statsscale._likelihood.smooth import Smooth, exp
from statsscale._typing import Array, Model

_NO_DISPERSION = 0.01  # in its standard errors: an alpha below this counts as 0


def offset_of(model: Model) -> Array | float:
    """Add up the offset and the exposure, which statsmodels holds as its log."""
    parts = (getattr(model, name, None) for name in ("offset", "exposure"))
    return sum(
        (np.asarray(each) + np.zeros(len(model.endog)) for each in parts if each is not None), 0.0
    )


def count_parts(
    kind: Model, model: Model, positive: bool = False
) -> tuple[Density, list[Predictor]]:
    """Return the density of the plain model `kind`, and its predictors in the rows of `model`.

    With `positive`, a generalized Poisson's alpha is kept above 0, as a negative binomial's is.
    """
    y, offset = model.endog, offset_of(model)
    mean = max(y.mean(), 0.5 / len(y))
    level = np.log(mean) - scipy.special.logsumexp(offset) + np.log(np.size(offset))
    main = Predictor(model.exog, level, offset)
    if isinstance(kind, Poisson):
        return densities.poisson, [main]
    is_generalized = isinstance(kind, GeneralizedPoisson)
    if is_generalized and not positive:
        unit = mean**-kind.parameterization
        density = partial(densities.generalized_poisson, power=kind.parameterization)
        return density, [main, Predictor(None, 0.2 * unit, unit=unit)]
    method = getattr(kind, "loglike_method", "")
    if method == "geometric":
        return partial(densities.negative_binomial, log_alpha=Smooth(0.0, {}, {}), power=2), [main]

    if is_generalized:
        power = kind.parameterization + 1
    else:
        power = {"nb1": 1, "nb2": 2}.get(method) or kind.parameterization
    typical = max(np.sqrt(np.mean(np.square(y, dtype=float))), 1)
    floor = np.log(_NO_DISPERSION / np.sqrt(len(y)) / typical ** (power - 1))

    def dispersed(y: Array, eta: Smooth, log_alpha: Smooth) -> Smooth:
        if log_alpha.value <= floor:
            return densities.poisson(y, eta)
        if is_generalized:
            return densities.generalized_poisson(y, eta, exp(log_alpha), power - 1)
        return densities.negative_binomial(y, eta, log_alpha, power)

    return dispersed, [main, Predictor(None, np.log(0.5 * mean ** (2 - power)), floor=floor)]


def log_factorials(model: Model) -> float:
    return float(scipy.special.gammaln(model.endog + 1.0).sum())
