"""From the end of a search to what the user is told. A cause is named only once it is checked."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from statsscale._likelihood.climb import Climb, height_at
from statsscale._likelihood.likelihood import Likelihood
from statsscale._typing import Array

_SHORT = 1e-4  # of the log-likelihood: about a hundredth of a standard error
_PART = 0.1  # of a flat direction, whose length is 1: a smaller component is only leakage
_NO_INFORMATION = 1e-6  # per row: with less at the start, a direction was flat all along


class Verdict(NamedTuple):
    """Whether a fit converged, and what its warning should say.

    `undetermined` has a column for each direction in which there is no standard error.
    """

    converged: bool
    remarks: list[str]
    undetermined: Array | None = None


def judge(
    likelihood: Likelihood, best: Climb, reached: float, names: Callable[[Array], str]
) -> Verdict:
    """Judge a fit whose likelihood is `reached`. `names` lists what some directions move."""
    point, remarks = best.height.point, []
    flat = likelihood.in_params(best.flat)
    held = np.zeros((len(flat), 0))
    for boundary in likelihood.boundaries(point):
        directions = np.eye(len(flat))[:, list(boundary.at)]
        remarks.append(boundary.text.format(names(directions)))
        held = np.hstack([held, directions])
    is_on_boundary = bool(remarks)

    if is_on_boundary and likelihood.boundary_converges:  # that explains every flat direction
        others = flat[:, :0]
    else:
        others, sizes, _ = np.linalg.svd(flat - held @ (held.T @ flat), full_matrices=False)
        others = others[:, sizes > _PART]
    if others.size:
        remarks.append(
            f"the estimates of {names(others)} are not settled{_cause(likelihood, best)}"
        )

    shortfall = best.height.value - reached
    if best.ending == "limit":
        remarks.append(f"it stopped at its limit of {best.iterations} iterations; raise maxiter")
    elif shortfall > _SHORT:
        remarks.append(
            "the method that you named stopped short; raise maxiter, or leave method out"
        )
    elif best.ending == "stuck" and not remarks:
        remarks.append(
            "it stopped at the edge of the parameters whose likelihood can be computed; check for "
            "separation, or for data near the end of the family's range"
        )
    is_top = best.ending == "top" and shortfall <= _SHORT and not others.size
    undetermined = scipy.linalg.orth(np.hstack([held, others])) if held.size + others.size else None
    return Verdict(
        is_top and (likelihood.boundary_converges or not is_on_boundary), remarks, undetermined
    )


def _cause(likelihood: Likelihood, best: Climb) -> str:
    """Say why a maximum is flat: the data hold no information, or it lies at infinity."""
    start = height_at(likelihood, likelihood.starts[0])
    if start and abs(start.information @ best.flat).max() < _NO_INFORMATION * likelihood.rows:
        return ": the data say nothing about them, so drop those terms"
    moves_dispersion = abs(best.flat[list(likelihood.dispersions)]).sum() > _PART
    at_zero = likelihood.boundaries(best.height.point)
    if likelihood.is_discrete and (at_zero or not moves_dispersion):
        return (
            ". That is separation: their columns predict some outcomes perfectly, so merge or drop "
            "those levels or terms"
        )
    return ": the likelihood does not fall as they grow without bound, so fit a simpler model"
