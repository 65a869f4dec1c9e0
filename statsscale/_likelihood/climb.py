"""The guarded search: Newton's method, kept from overshooting and from heading downhill."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from statsscale._likelihood.likelihood import Height, Likelihood
from statsscale._typing import Array

# Limits on a step's predicted gain, which is its squared length in standard errors.
_NOTHING = 1e-12
_ROUNDING = 1e-6  # a smaller gain may be lost in adding up the likelihood
_NEGLIGIBLE = 1e-4  # a hundredth of a standard error: a failed step this short is still at the top
_STALLED = 0.1  # near a maximum, each gain is a far smaller share of the last than this

# Limits on the curvature along an axis. The columns have a mean square of 1, so an ordinary
# curvature is of the order of the number of rows.
_WEAK = 1e-6  # of that order: a smaller one may be flat, and a more negative one is a saddle's
_NO_DIGITS = 1e-14  # of the largest: a smaller one is the rounding error of the eigenvalues
_MOVING = 0.03  # in ordinary standard errors: a weak axis with a longer step runs off to infinity

LIMIT = 300  # of iterations
_FIRST_REACH = 2.0  # the longest first step along an axis; it doubles while full steps succeed
_HALVINGS = 40
_ROUNDS = 3  # of further starts, each from the best point so far


class Climb(NamedTuple):
    """Where a search ended, and why.

    `ending` is "top" if no step gains anything, "limit" if the iterations ran out, or "stuck" if
    the likelihood slopes but every step along that slope fails. The columns of `flat` are the
    directions in which a top lies at infinity, or is not determined.
    """

    height: Height
    iterations: int
    ending: str
    flat: Array


def height_at(likelihood: Likelihood, point: Array, floor: float = -np.inf) -> Height | None:
    """Evaluate the likelihood, or return None where it is not finite and above `floor`."""
    try:
        if not likelihood.may_exceed(point, floor):
            return None
        height = likelihood.at(point)
    except np.linalg.LinAlgError:
        return None
    return height if height.is_finite and height.value > floor else None


def first_height(likelihood: Likelihood, points: Iterable[Array]) -> Height | None:
    """Evaluate the likelihood at the first of `points` where it is finite."""
    return next(filter(None, (height_at(likelihood, point) for point in points)), None)


def is_interior(likelihood: Likelihood, climb: Climb) -> bool:
    """Tell whether a climb ended at a maximum where every parameter has a standard error."""
    is_top = climb.ending == "top" and not climb.flat.size
    return is_top and not likelihood.boundaries(climb.height.point)


def search(
    likelihood: Likelihood,
    start: Height,
    limit: int = LIMIT,
    callback: Callable[[Array], object] = lambda point: None,
) -> Climb:
    """Climb from `start`, and from any further starts that the likelihood then asks for."""
    best = _climb(likelihood, start, limit, callback)
    if best.ending == "limit" and limit < LIMIT:  # the user asked for a short search
        return best
    for _ in range(_ROUNDS):
        earlier = best
        was_interior = is_interior(likelihood, best)
        for restart in likelihood.restarts(best.height.point, was_interior):
            if (height := height_at(likelihood, restart)) is not None:
                other = _climb(likelihood, height, limit, callback)
                best = other if other.height.value > best.height.value + _ROUNDING else best
        if best is earlier:
            break

    if was_interior:
        return best
    point = start.point
    for soft in likelihood.softened():
        other = _climb(soft, soft.at(point), limit, callback)
        point = other.height.point
        best = other._replace(height=likelihood.at(point))
    return best


def _climb(
    likelihood: Likelihood, here: Height, limit: int, callback: Callable[[Array], object]
) -> Climb:
    reach, last_gain, iteration = _FIRST_REACH, np.inf, 0
    while True:
        # Along each axis of the curvature, go uphill by Newton's distance, but not beyond reach.
        curvatures, axes = np.linalg.eigh(here.information)
        largest, slopes = abs(curvatures).max(initial=1e-300), here.gradient @ axes
        distances = slopes / np.maximum(abs(curvatures), _NO_DIGITS * largest)
        gain = slopes @ distances
        is_level = gain < _NOTHING or _STALLED * last_gain < gain < likelihood.little_gain
        is_saddle = curvatures.min(initial=0) < -_WEAK * max(largest, likelihood.rows)
        if is_level and is_saddle:
            distances[0], gain = reach, np.inf
        elif is_level or iteration >= limit:
            ending = "top" if gain < _ROUNDING else "limit"
            break

        step = axes @ distances.clip(-reach, reach)
        slack = _ROUNDING if gain < _ROUNDING else 0
        higher, halvings = _step_up(likelihood, here, step, slack)
        if higher is None or iteration >= limit:
            ending = "top" if is_level or gain < _NEGLIGIBLE else "stuck"
            break
        if halvings:
            reach = max(reach / 2, _FIRST_REACH)
        elif abs(distances).max() > reach:
            reach *= 2
        here, last_gain, iteration = higher, gain, iteration + 1
        callback(here.point)

    return Climb(here, iteration, ending, axes[:, _is_flat(likelihood, curvatures, distances)])


def _is_flat(likelihood: Likelihood, curvatures: Array, distances: Array) -> Array:
    """Tell along which axes the maximum is not determined, given Newton's step along each.

    A weak curvature alone is no fault. It is one if the step stays long, or if it is nil.
    """
    rows, largest = likelihood.rows, abs(curvatures).max(initial=0)
    is_weak = curvatures < _WEAK * rows
    is_moving = abs(distances) * np.sqrt(rows) > _MOVING
    is_nil = curvatures < max(likelihood.resolution * rows, _NO_DIGITS * largest)
    if (is_weak & (is_moving | is_nil)).any():
        return is_weak  # all of them: eigenvectors with nearly equal eigenvalues mix freely
    return np.zeros_like(is_weak)


def _step_up(
    likelihood: Likelihood, here: Height, step: Array, slack: float
) -> tuple[Height | None, int]:
    """Halve `step` until the likelihood is finite and higher; also count the halvings."""
    for halvings in range(_HALVINGS):
        there = height_at(likelihood, here.point + step / 2**halvings, here.value - slack)
        if there is not None:
            return there, halvings
    return None, _HALVINGS
