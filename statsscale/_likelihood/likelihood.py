"""What the search asks of a log-likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from statsscale._typing import Array


class Height(NamedTuple):
    """The log-likelihood at `point`. Its `information` is minus the Hessian."""

    point: Array
    value: float
    gradient: Array
    information: Array

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.value + self.gradient.sum() + self.information.sum()))


class Boundary(NamedTuple):
    """A limit of the parameter space, such as a variance of 0, at which a fit ended.

    The parameters `at` these places have no standard error. `text` has {} for their names.
    """

    at: Sequence[int]
    text: str


def floored(information: Array, least: float = 0.0, share: float = 0.0) -> Array:
    """Return the matrix with no eigenvalue below `least`, or below this `share` of the largest."""
    curvatures, axes = np.linalg.eigh(information)
    return axes * np.maximum(abs(curvatures), max(least, share * curvatures[-1])) @ axes.T


class Likelihood(ABC):
    """A function of a *point*: the parameters, put on scales where a step of 1 is a large one.

    Attributes
    ----------
    rows
        The number of independent observations.
    starts
        Points to start from. The first at which the likelihood is finite is taken.
    dispersions
        The places in a point of any dispersion parameters.
    is_discrete
        Whether the response is one that some columns could predict perfectly.
    is_llf
        Whether its value is statsmodels' ``llf``, and not just highest at the same point.
    boundary_converges
        Whether a maximum on a boundary counts as converged.
    resolution
        The information per row below which it is rounding error.
    little_gain
        A gain that is small enough to stop at, once the steps no longer shrink fast.
    """

    rows: float
    starts: Sequence[Array]
    dispersions: Sequence[int] = ()
    is_discrete = is_llf = True
    boundary_converges = False
    resolution = 1e-10
    little_gain = 1e-9

    @abstractmethod
    def at(self, point: Array) -> Height: ...

    def scores(self, point: Array) -> Array:
        """Return each row's score in statsmodels' parameters, if this is a sum over rows."""
        raise NotImplementedError

    def may_exceed(self, point: Array, value: float) -> bool:
        """Rule out a step cheaply, where the derivatives cost much more than the value."""
        return True

    def params(self, point: Array) -> Array:
        """Return statsmodels' parameters at `point`."""
        return point

    def point(self, params: Array) -> Array:
        return params

    def rates(self, point: Array) -> Array:
        """Return the derivative of each parameter with respect to its own entry of `point`."""
        return np.ones(len(point))

    def restarts(self, point: Array, is_interior: bool) -> Iterable[Array]:
        """List further starts, where there may be a higher maximum than that at `point`."""
        return ()

    def softened(self) -> Iterable["Likelihood"]:
        """Where the maximum may lie on an edge, list likelihoods with ever weaker barriers there.

        Steps jam against an edge, but the maxima of these lead along it.
        """
        return ()

    def boundaries(self, point: Array) -> list[Boundary]:
        return []

    def in_params(self, directions: Array) -> Array:
        """Turn columns that are directions among points into directions among parameters."""
        return directions
