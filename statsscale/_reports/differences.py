"""The numerical derivative of a function that a formula applies to a variable."""

from collections.abc import Callable

import numpy as np

from statsscale._typing import Array

# Weights for the derivative at the last, the middle and the first of five points.
_WEIGHTS = np.array([[3, -16, 36, -48, 25], [1, -8, 0, 8, -1], [-25, 48, -36, 16, -3]]) / 12
_STEPS = 2.0 ** np.array([-10, -16, -22, -28])  # in SDs: a shorter one is tried beside a knot
_KINK = 1e-6  # slopes from the left and right that differ by more, for the change, show a kink
_ROUNDING = 1e-9  # of the function's value: a change below this has too few digits to judge by


def five_point(evaluate: Callable[[Array], Array], x: Array, observed: Array) -> Array | None:
    """Take five-point differences at `x`, or return None if the left and the right ones disagree.

    `evaluate` takes five values for each of `x`, and gives a row for each.
    """
    low, high, size = observed.min(), observed.max(), 2.0 ** np.round(np.log2(observed.std(ddof=1)))
    derivative, pending = np.zeros(1), np.True_
    for step in size * _STEPS:
        # At the ends of the data a spline is defined on one side only, so look inwards.
        inward = np.select([abs(x - low) < 2 * step, abs(x - high) < 2 * step], [2, -2], 0)
        offsets = np.arange(-2, 3)[:, None] + inward
        f = evaluate((x + step * offsets).ravel()).reshape(5, len(x), -1)
        estimate = np.einsum("pi,ipc->pc", _WEIGHTS[inward // 2 + 1], f) / step
        left, right = (3 * f[2] - 4 * f[1] + f[0]), (-3 * f[2] + 4 * f[3] - f[4])
        change = np.ptp(f, axis=0).max(axis=1, keepdims=True) + _ROUNDING * abs(f[2])
        is_smooth = abs(left - right) <= _KINK * change
        derivative = np.where(pending & is_smooth, estimate, derivative)
        pending = pending & ~is_smooth
        if not np.any(pending):
            return derivative
    return None
