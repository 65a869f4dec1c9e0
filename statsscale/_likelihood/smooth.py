"""Arrays that carry their first and second derivatives along, by the chain rule.

A density is then written once, as its formula, and its derivatives are exact. Differences would not
do: near a boundary, where the verdict is decided, they are mostly rounding error.
"""

from typing import Any

import numpy as np
import scipy.special

from statsscale._typing import Array


class Smooth:
    """A value for each row, and its derivatives with respect to a few numbered predictors.

    `first` is keyed by a predictor's number, and `second` by a pair in rising order. Derivatives
    that are 0 are left out.
    """

    __array_ufunc__ = None  # so that an array times this is one of these

    def __init__(self, value: Any, first: dict[int, Any], second: dict[tuple[int, int], Any]):
        self.value, self.first, self.second = value, first, second

    def __add__(self, other: Any) -> "Smooth":
        if not isinstance(other, Smooth):
            return Smooth(self.value + other, self.first, self.second)
        first, second = _sum(self.first, other.first), _sum(self.second, other.second)
        return Smooth(self.value + other.value, first, second)

    def __mul__(self, other: Any) -> "Smooth":
        if not isinstance(other, Smooth):
            return Smooth(self.value * other, _times(self.first, other), _times(self.second, other))
        first = _sum(_times(self.first, other.value), _times(other.first, self.value))
        second = _sum(_times(self.second, other.value), _times(other.second, self.value))
        for i, ours in self.first.items():
            for j, theirs in other.first.items():
                product = 2 * ours * theirs if i == j else ours * theirs
                second = _sum(second, {(min(i, j), max(i, j)): product})
        return Smooth(self.value * other.value, first, second)

    def __sub__(self, other: Any) -> "Smooth":
        return self + other * -1

    __radd__, __rmul__ = __add__, __mul__

    def through(self, value: Any, slope: Any, bend: Any) -> "Smooth":
        """Apply a function, given its value and its two derivatives at this one's value."""
        bent = _times(self.first, bend)
        outer = {
            (i, j): _product(b, bent[i]) for i in bent for j, b in self.first.items() if i <= j
        }
        return Smooth(value, _times(self.first, slope), _sum(_times(self.second, slope), outer))


def _sum(left: dict, right: dict) -> dict:
    return left | {key: left[key] + each if key in left else each for key, each in right.items()}


def _times(derivatives: dict, factor: Any) -> dict:
    return {key: _product(each, factor) for key, each in derivatives.items()}


def _product(derivative: Any, factor: Any) -> Any:
    return factor if type(derivative) is int and derivative == 1 else derivative * factor


def exp(x: Smooth) -> Smooth:
    value = np.exp(x.value)
    return x.through(value, value, value)


def log(x: Smooth) -> Smooth:
    slope = 1 / x.value
    return x.through(np.log(x.value), slope, -slope * slope)


def softplus(x: Smooth) -> Smooth:
    """Return log(1 + exp(x)), with no overflow."""
    small = np.exp(-abs(x.value))
    larger = 1 / (1 + small)
    smaller = small * larger
    value = np.maximum(x.value, 0) + np.log1p(small)
    return x.through(value, 0.5 + np.copysign(larger - 0.5, x.value), larger * smaller)


def log_complement(x: Smooth) -> Smooth:
    """Return log(1 - exp(x)), for the log of a probability."""
    rest = -np.expm1(x.value)
    odds = np.exp(x.value) / rest
    return x.through(np.log(rest), -odds, -odds / rest)


def log_normal_cdf(x: Smooth) -> Smooth:
    value = scipy.special.log_ndtr(x.value)
    ratio = np.exp(-0.5 * x.value**2 - value) / np.sqrt(2 * np.pi)
    return x.through(value, ratio, -ratio * (x.value + ratio))


def log_gamma(x: Smooth) -> Smooth:
    at = x.value
    return x.through(scipy.special.gammaln(at), scipy.special.digamma(at), _trigamma(at))


def _trigamma(x: Array) -> Array:
    """Sum six terms, and the asymptotic series for the rest. SciPy's is ten times as slow."""
    near = sum(1 / np.square(x + k) for k in range(6))
    u = 1 / (x + 6)
    v = u * u
    return near + u + v / 2 + u * v * (1 / 6 - v * (1 / 30 - v * (1 / 42 - v / 30)))
