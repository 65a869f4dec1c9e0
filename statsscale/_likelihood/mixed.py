"""A linear mixed model's likelihood, in the square roots of its variances."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from statsscale._likelihood.group_sums import GroupSums, Profile, triangle
from statsscale._likelihood.likelihood import Boundary, Height, Likelihood
from statsscale._typing import Array

_RIDGE = 1e-9  # added to each variance, since statsmodels inverts P even where it is singular
_RELATIVE_RIDGE = 1e-14  # and at least this share of it, or a large one would round the ridge away
_NO_VARIANCE = 1e-6  # a variance below this share of that of a group's mean error counts as 0
_NO_RANK = 1e-13  # as does an eigenvalue of P below this share of the largest: it is the ridge
_FEW_GROUPS = 200  # with fewer, a second maximum is likely enough to be worth further starts
_JITTER = 1e-12  # of each variance: enough for a singular covariance to have a Cholesky factor


@cache
def _squaring(size: int, components: int) -> Array:
    """Return T, such that each variance is ``roots @ T[k] @ roots / 2``."""
    rows, columns = np.tril_indices(size)
    count = len(rows) + components
    tensor, own = np.zeros((count,) * 3), np.arange(len(rows), count)
    pairs = triangle(size)[:, rows[:, None], rows] * (columns[:, None] == columns)
    doubled = np.where(rows == columns, 2, 1)
    tensor[: len(rows), : len(rows), : len(rows)] = pairs * doubled[:, None, None]
    tensor[own, own, own] = 2
    return tensor


class MixedLikelihood(Likelihood):
    """A linear mixed model's likelihood, with the fixed effects and the scale profiled out.

    A point holds the free entries of the Cholesky factor of P, and then the components' SDs.

    Each is multiplied by the size of its columns, so that their units do not matter.

    Parameters
    ----------
    sums
        The model's sums by group.
    is_free, held
        For each variance, whether it is estimated, and its value if it is not. By default all are.
    penalty
        statsmodels' penalty on the random effects' part of P.
    """

    is_discrete, boundary_converges = False, True

    def __init__(
        self,
        sums: GroupSums,
        is_free: Array | None = None,
        held: Array | None = None,
        penalty: Any = None,
    ) -> None:
        self.sums, self.rows, self.penalty = sums, sums.groups, penalty
        self.lower = np.tril_indices(len(sums.sizes))
        self.entries = len(self.lower[0])
        is_sd = np.r_[np.equal(*self.lower), np.ones(len(sums.component_sizes))]
        self.is_free = np.ones(len(is_sd), bool) if is_free is None else is_free
        self._held_roots = is_sd if held is None else _roots_of(held, len(sums.sizes))
        self.units = 1 / np.r_[sums.sizes[self.lower[0]], sums.component_sizes][self.is_free]
        self.is_sd = is_sd[self.is_free]
        self.starts = [0.5 * self.is_sd]
        self._last: tuple[Array, Profile] | None = None

    def _roots(self, point: Array) -> Array:
        roots = self._held_roots.copy()
        roots[self.is_free] = point * self.units
        return roots

    def variances(self, point: Array) -> tuple[Array, Array]:
        """Return the random effects' covariance and the components' variances, over the scale."""
        roots, sizes = self._roots(point), self.sums.sizes
        factor = np.zeros((len(sizes),) * 2)
        factor[self.lower], sds = roots[: self.entries], roots[self.entries :]
        ridge = np.maximum(_RIDGE / sizes**2, _RELATIVE_RIDGE * np.square(factor).sum(axis=1))
        return factor @ factor.T + np.diag(ridge), sds**2 + _RIDGE / self.sums.component_sizes**2

    def profile(self, point: Array) -> Profile:
        if self._last is None or self._last[0] is not point:
            cov, components = self.variances(point)
            self._last = point, self.sums.profile(np.linalg.cholesky(cov), np.sqrt(components))
        return self._last[1]

    def at(self, point: Array) -> Height:
        found, p = self.profile(point), self.sums.fixed_effects
        cross = found.hessian[p:, :p]
        hessian = found.hessian[p:, p:] - cross @ np.linalg.solve(found.hessian[:p, :p], cross.T)

        # The chain rule, from the variances to their roots.
        squaring = _squaring(len(self.sums.sizes), len(self.sums.component_sizes))
        jacobian = (squaring @ self._roots(point))[:, self.is_free] * self.units
        bends = (squaring.T @ found.gradient)[self.is_free][:, self.is_free] * self.units
        information = -(jacobian.T @ hessian @ jacobian + bends * self.units[:, None])
        value, gradient = found.value, found.gradient @ jacobian
        if self.penalty is not None:
            value -= self._penalty_at(point)
            gradient -= np.ravel(approx_fprime(point, self._penalty_at, centered=True))
            information += approx_hess(point, self._penalty_at)
        return Height(point, value, gradient, information)

    def _penalty_at(self, point: Array) -> float:
        cov = self.variances(point)[0]
        return float(self.penalty.func(cov, np.linalg.inv(cov)))

    def params(self, point: Array) -> Array:
        cov, components = self.variances(point)
        return np.r_[self.profile(point).effects, cov[self.lower], components]

    def point(self, params: Array) -> Array:
        roots = _roots_of(params[self.sums.fixed_effects :], len(self.sums.sizes))
        return roots[self.is_free] / self.units

    def restarts(self, point: Array, is_interior: bool) -> Iterable[Array]:
        """List starts with other SDs and correlations.

        With few groups the likelihood can have two maxima, as it can beside a singular one.
        """
        if self.rows < _FEW_GROUPS or not is_interior:  # start from small SDs, and from large ones
            large = max(3.0, abs(point).max(initial=0))
            yield from (0.05 * self.is_sd, large * self.is_sd)
            if not self.is_sd.all():  # strong correlations, of either sign
                yield from (np.where(self.is_sd, 1.0, each) for each in (-2.0, 2.0))

    def boundaries(self, point: Array) -> list[Boundary]:
        (cov, components), sums = self.variances(point), self.sums
        smallest, first = _NO_VARIANCE * sums.groups / sums.rows + 2 * _RIDGE, sums.fixed_effects
        text = "{} is at 0"
        found = [
            Boundary([first + self.entries + int(k)], text)
            for k in np.flatnonzero(components * sums.component_sizes**2 < smallest)
        ]
        spectrum = np.linalg.eigvalsh(cov * np.outer(sums.sizes, sums.sizes))
        if len(cov) and spectrum[0] < max(smallest, _NO_RANK * spectrum[-1]):
            if len(cov) > 1:
                text = "among {}, a variance is at 0 or a correlation at ±1"
            found.append(Boundary(range(first, first + self.entries), text))
        return found

    def in_params(self, directions: Array) -> Array:
        """Turn flat directions among points into directions among parameters.

        A flat direction leaves the fixed effects as they are, but may mix all the variances.
        """
        first, count = self.sums.fixed_effects, len(self.is_free)
        return np.eye(first + count, count if directions.size else 0, -first)


def _roots_of(variances: Array, size: int) -> Array:
    """Turn the triangle of P and the variance components into the entries of their roots."""
    lower, components = np.split(variances, [len(triangle(size))])
    cov = np.tensordot(lower, triangle(size), 1)
    factor = np.linalg.cholesky(cov + np.diag(_JITTER * np.diag(cov) + np.finfo(float).tiny))
    return np.r_[factor[np.tril_indices(size)], np.sqrt(components)]
