"""The log density of one row in each family, as a function of its linear predictors.

statsmodels' own are clipped, and overflow or cancel away from the maximum. The densities of counts
leave out the log of y!, which is a constant.
"""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any, TypeAlias

import numpy as np
import scipy.special

from statsscale._likelihood.smooth import (
    Smooth,
    exp,
    log,
    log_complement,
    log_gamma,
    log_normal_cdf,
    softplus,
)
from statsscale._typing import Array

_STEP = 1e-5  # of a central difference: about the cube root of the rounding error
_UPPER_TAIL = 3  # above this, the survival function has more digits than 1 less the cdf

# Takes the response, and then the predictors.
Density: TypeAlias = Callable[..., Smooth]


def logit(y: Array, eta: Smooth) -> Smooth:
    return y * eta - softplus(eta)


def probit(y: Array, eta: Smooth) -> Smooth:
    return log_normal_cdf((2 * y - 1) * eta)


def multinomial(y: Any, *etas: Smooth) -> Smooth:
    largest = reduce(np.maximum, (eta.value for eta in etas), 0.0)
    total = reduce(add, (exp(eta - largest) for eta in etas)) + np.exp(-largest)
    return reduce(add, ((y == k) * eta for k, eta in enumerate(etas, 1))) - largest - log(total)


def poisson(y: Any, eta: Smooth) -> Smooth:
    return y * eta - exp(eta)


def negative_binomial(y: Any, eta: Smooth, log_alpha: Smooth, power: float) -> Smooth:
    """Return the log density of counts whose variance is ``mean + alpha * mean ** power``."""
    log_size = log_alpha * -1 if power == 2 else (2 - power) * eta - log_alpha
    size, log_odds = exp(log_size), eta - log_size
    if np.ndim(y) == 0 and y == 0:
        return size * -1 * softplus(log_odds)
    return log_gamma(size + y) - log_gamma(size) + y * log_odds - (size + y) * softplus(log_odds)


def generalized_poisson(y: Any, eta: Smooth, alpha: Smooth, power: float) -> Smooth:
    """Return the log density, or NaN at an alpha so negative that `y` could not have occurred."""
    excess = alpha * exp(power * eta) if power else alpha
    log_rate, log_spread = log(exp(eta) + excess * y), log(excess + 1)
    return eta + (y - 1) * log_rate - y * log_spread - exp(log_rate - log_spread)


def at_most(counts: Density, at: int, *predictors: Smooth) -> Smooth:
    """Return the log of the chance that `counts` are no more than `at`."""
    total = counts(0, *predictors)
    for k in range(1, at + 1):
        total += softplus(counts(k, *predictors) - scipy.special.gammaln(k + 1) - total)
    return total


def truncated(counts: Density, at: int, y: Array, *predictors: Smooth) -> Smooth:
    """Return the density of `counts`, given that they are above `at`."""
    density = counts(y, *predictors)
    return density if at < 0 else density - log_complement(at_most(counts, at, *predictors))


def hurdle(zeros: Density, counts: Density, width: int, y: Array, *predictors: Smooth) -> Smooth:
    """Return the log density of a hurdle model.

    The first `width` predictors are those of `zeros`, which says whether y is above 0.
    """
    at_zero = zeros(0, *predictors[:width])
    above = log_complement(at_zero) + truncated(counts, 0, np.maximum(y, 1), *predictors[width:])
    zero = np.where(y == 0, 1.0, 0.0)
    return zero * at_zero + (1 - zero) * above


def inflated(counts: Density, binary: Density, y: Array, zeta: Smooth, *rest: Smooth) -> Smooth:
    """Return the log density of zero-inflated counts.

    `binary` gives the chance of an extra zero from the predictor `zeta`.
    """
    not_extra = binary(0, zeta)
    counted = not_extra + counts(y, *rest)
    return counted + np.where(y == 0, 1.0, 0.0) * softplus(binary(1, zeta) - counted)


def beta(y: Array, mean: Smooth, precision: Smooth) -> Smooth:
    a = mean * precision
    b = precision - a
    normaliser = log_gamma(precision) - log_gamma(a) - log_gamma(b)
    return normaliser + (a - 1) * np.log(y) + (b - 1) * np.log1p(-y)


def between(distribution: Any, lower: Smooth, upper: Smooth) -> Smooth:
    """Return the log of the chance that a draw from a SciPy `distribution` lies between the two."""

    def pdf(x: Array) -> Array:
        return np.where(np.isinf(x), 0, distribution.pdf(x))  # SciPy's Gumbels give NaN there

    def cdf(x: Smooth) -> Smooth:
        bend = (pdf(x.value + _STEP) - pdf(x.value - _STEP)) / (2 * _STEP)
        return x.through(distribution.cdf(x.value), pdf(x.value), bend)

    chance, high = cdf(upper) - cdf(lower), lower.value > _UPPER_TAIL
    chance.value[high] = distribution.sf(lower.value[high]) - distribution.sf(upper.value[high])
    return log(chance)
