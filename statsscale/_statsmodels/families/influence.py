"""What the jackknife asks of a family: how each row sways the estimates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from statsscale._conversion.estimates import diagonal_roots
from statsscale._typing import Array, Results


class Equations(NamedTuple):
    """The equations that the leading parameters solve, as sums over the rows.

    `at` gives three arrays for some rows: left, right and residuals. The equations are
    ``left.T @ residuals = 0``, and `inverse` inverts their slope, ``left.T @ right``. Where right
    is None, each row's share of that slope is taken to be negligible.

    If the equations hold other estimates fixed, `follow` adds what moving those does. It takes the
    changes as some clusters are left out, and a row number from each.
    """

    inverse: Array
    at: Callable[[Any], tuple[Array, Array | None, Array]]
    follow: Callable[[Array, Array], Array] | None = None

    @classmethod
    def of(cls, left: Array, right: Array, residuals: Array) -> "Equations":
        slope = left.T @ right
        sizes = diagonal_roots(slope)
        units = np.outer(sizes, sizes)  # without them, a column's units would decide the rank
        inverse = np.linalg.pinv(slope / units) / units
        return cls(inverse, lambda rows: (left[rows], right[rows], residuals[rows]))

    @classmethod
    def of_scores(cls, inverse: Array, scores: Array) -> "Equations":
        ones = np.broadcast_to(1.0, len(scores))
        return cls(inverse, lambda rows: (scores[rows], None, ones[rows]))


def _by_scores(results: Results) -> Equations:
    scores = results.model.score_obs(results.params.ravel("F"))
    return Equations.of_scores(results.normalized_cov_params, scores)


def _cov_type(results: Results) -> str:
    return str(getattr(results, "cov_type", "nonrobust")).lower()


def _by_cov_type(results: Results) -> Any:
    return results.cov_kwds["groups"] if _cov_type(results).startswith("cluster") else None


def _is_sandwich(results: Results) -> bool:
    return _cov_type(results) not in ("nonrobust", "fixed scale", "fixed_scale")


def model_groups(results: Results) -> Any:
    return results.model.groups


def usual_obstacle(results: Results) -> str | None:
    if vars(results).keys() & {"regularized", "trimmed", "constraints"}:
        return "the fit is penalised or constrained"
    return (
        "its rows are serially dependent" if _cov_type(results).startswith(("hac", "nw")) else None
    )


def scaling_factor(results: Results) -> float:
    return getattr(results, "cov_kwds", {}).get("scaling_factor") or 1


def fixed_scale(results: Results) -> float | None:
    return results.cov_kwds["scale"] if _cov_type(results).startswith("fixed") else None


@dataclass(frozen=True)
class Influence:
    """Functions of a fit's results. The defaults suit a plain likelihood.

    Attributes
    ----------
    equations
        Returns the estimating equations.
    clusters
        Returns each row's cluster, or None if the rows are independent.
    is_sandwich
        Returns whether the fit's covariance is a robust one.
    inflation
        Returns the factor by which the user's options multiply a linear model's covariance.
    obstacle
        Returns the reason why the jackknife does not apply, or None if it does.
    """

    equations: Callable[[Results], Equations] = _by_scores
    clusters: Callable[[Results], Any] = _by_cov_type
    is_sandwich: Callable[[Results], bool] = _is_sandwich
    obstacle: Callable[[Results], str | None] = usual_obstacle
    inflation: Callable[[Results], float] = scaling_factor
