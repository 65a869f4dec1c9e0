"""The likelihood of a linear mixed model, with its fixed effects and its scale profiled out.

A group's responses have the covariance ``scale * V``, with ``V = I + Z P Z'``. Everything follows
from each group's ``Z'Z`` and ``Z'[X y]``, and the total ``[X y]'[X y]`` (Bates et al. 2015). The
groups lie along the last axis of each array, so no loop runs over them.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from statsscale._likelihood.likelihood import Boundary, Height, Likelihood
from statsscale._typing import Array, Indices

_RIDGE = 1e-9  # added to each variance, since statsmodels inverts P even where it is singular
_FEW_GROUPS = 200


class Profile(NamedTuple):
    """The likelihood at some variances: the lower triangle of P, then any variance components.

    The `gradient` is in those variances. The `hessian` is statsmodels', in the fixed `effects` too.
    """

    value: float
    effects: Array
    scale: float
    gradient: Array
    hessian: Array


@cache
def _triangle(size: int) -> Array:
    """Return a symmetric matrix of 0 and 1 for each entry of a lower triangle."""
    rows, columns = np.tril_indices(size)
    basis = np.zeros((len(rows), size, size))
    basis[range(len(rows)), rows, columns] = basis[range(len(rows)), columns, rows] = 1
    return basis


@cache
def _squaring(size: int, components: int) -> Array:
    """Return T, such that each variance is ``roots @ T[k] @ roots / 2``."""
    rows, columns = np.tril_indices(size)
    count = len(rows) + components
    tensor, own = np.zeros((count,) * 3), np.arange(len(rows), count)
    pairs = _triangle(size)[:, rows[:, None], rows] * (columns[:, None] == columns)
    tensor[: len(rows), : len(rows), : len(rows)] = pairs * (1 + (rows == columns))[:, None, None]
    tensor[own, own, own] = 2
    return tensor


def _times(matrix: Array, stack: Array) -> Array:
    """Multiply each group's matrix in `stack` by `matrix`."""
    return (matrix @ stack.reshape(len(stack), -1)).reshape(stack.shape)


class GroupSums:
    """The sums for the designs `x` and `z`, whose groups are runs of rows from `starts`."""

    def __init__(self, y: Array, x: Array, z: Array, starts: Indices, reml: bool) -> None:
        gram = x.T @ x
        self.ols = np.linalg.solve(gram, y @ x)
        y = y - x @ self.ols  # what is left is small, so its sums keep their digits
        self.size, self.reml, self.count = z.shape[1], reml, len(y) - reml * x.shape[1]
        self.total = np.block([[gram, (y @ x)[:, None]], [y @ x, y @ y]])
        columns, product = [*z.T, *x.T, y], np.empty(len(y))
        self.sums = np.empty((self.size, len(columns), len(starts)))
        for i, j in np.ndindex(self.sums.shape[:2]):
            if j < i:
                self.sums[i, j] = self.sums[j, i]
            else:
                np.multiply(columns[i], columns[j], out=product)
                self.sums[i, j] = np.add.reduceat(product, starts)

    def solved(self, root: Array) -> tuple[Array, float]:
        """Return ``P Z'V⁻¹[Z X y]`` by group, and the sum of log det V, for P = root root'."""
        right = _times(root.T, self.sums)
        left = root.T @ right[:, : self.size] + np.eye(self.size)[:, :, None]
        log_determinant = 0.0
        for i in range(self.size):  # Gauss-Jordan elimination, in all groups at once
            log_determinant += np.log(left[i, i]).sum()
            right[i] /= left[i, i]
            left[i] /= left[i, i].copy()
            for j in (j for j in range(self.size) if j != i):
                right[j] -= left[j, i] * right[i]
                left[j] -= left[j, i] * left[i]
        return _times(root, right), log_determinant

    def _fitted(self, root: Array) -> "_Fitted":
        q = self.size
        solved, log_determinant = self.solved(root)
        total = self.total - (self.sums[:, q:] @ solved[:, q:].swapaxes(1, 2)).sum(axis=0)
        inverse = np.linalg.inv(total[:-1, :-1])
        effects = inverse @ total[:-1, -1]
        scale = (total[-1, -1] - total[-1, :-1] @ effects) / self.count
        log_determinant -= self.reml * np.linalg.slogdet(inverse)[1]
        value = -(log_determinant + self.count * (np.log(2 * np.pi * scale) + 1)) / 2

        whitened = self.sums - np.einsum("abg,bcg->acg", self.sums[:, :q], solved)
        zz, zx = whitened[:, :q], whitened[:, q:-1]
        zr = whitened[:, -1] - effects @ zx
        spread = zr[:, None] * (zr / scale)
        explained = np.einsum("jab,ab", _triangle(q), spread.sum(axis=2))
        if self.reml:
            spread += np.einsum("apg,bpg->abg", zx, inverse @ zx)
        return _Fitted(value, effects, scale, total[:-1, :-1], zz, zx, zr, spread, explained)

    def profile(self, root: Array, components: Array | None = None) -> Profile:
        fit, basis = self._fitted(root), _triangle(self.size)
        gradient = np.einsum("jab,ab", basis, (fit.spread - fit.zz).sum(axis=2)) / 2
        pairs = _over_groups(fit.zz, fit.zz / 2 - fit.spread)
        variances = np.einsum("jab,kcd,bcda->jk", basis, basis, pairs)
        variances += np.outer(fit.explained, fit.explained) / (2 * self.count)
        if self.reml:
            changes = np.einsum("jab,apbr->jpr", basis, _over_groups(fit.zx, fit.zx))
            changes = np.linalg.solve(fit.xx, changes)
            variances += np.einsum("jpr,krp->jk", changes, changes) / 2
        cross = -np.einsum("jab,apb->jp", basis, _over_groups(fit.zx, fit.zr)) / fit.scale
        rows = [-fit.xx / fit.scale, cross.T], [cross, variances]
        hessian = np.vstack([np.hstack(each) for each in rows])
        return Profile(fit.value, self.ols + fit.effects, fit.scale, gradient, hessian)

    def scores(self, root: Array, squares: Array, sizes: Array) -> tuple[Array, Array, Array]:
        """Return each group's scores for P and for the log of the scale, and some rates.

        The log of the scale falls at those rates as P grows, and P's scores allow for that.
        `squares` are the sums of the groups' squared residuals, and `sizes` their numbers of rows.
        """
        fit, q = self._fitted(root), self.size
        z_residuals = self.sums[:, -1] - fit.effects @ self.sums[:, q:-1]
        squares = squares - (z_residuals * (root @ root.T @ fit.zr)).sum(axis=0)
        of_scale = (squares / fit.scale - sizes * self.count / sizes.sum()) / 2
        scores = np.einsum("jab,abg->jg", _triangle(q), fit.spread - fit.zz) / 2
        rates = fit.explained / self.count
        return scores - np.outer(rates, of_scale), of_scale, rates


class _Fitted(NamedTuple):
    """A fit at given variances. `xx` is X'V⁻¹X, and `zz`, `zx` and `zr` are the like, by group.

    r stands for the residuals. The score for P is half of ``spread - zz``, and `explained` is
    the rate at which each entry of P lowers ``r'V⁻¹r / scale``.
    """

    value: float
    effects: Array
    scale: float
    xx: Array
    zz: Array
    zx: Array
    zr: Array
    spread: Array
    explained: Array


def _over_groups(left: Array, right: Array) -> Array:
    """Sum the products of each entry of `left` with each of `right`."""
    groups = left.shape[-1]
    flat = left.reshape(-1, groups) @ right.reshape(-1, groups).T
    return flat.reshape(left.shape[:-1] + right.shape[:-1])


class MixedLikelihood(Likelihood):
    """A point holds the free entries of the Cholesky factor of P, and then the components' SDs.

    Parameters
    ----------
    profile
        Takes a square root of P, and the variance components.
    sizes
        The root mean square of each column of Z.
    is_free, fixed
        For each of those entries and SDs: whether it is estimated, and its value if it is not.
    """

    is_discrete, boundary_converges = False, True

    def __init__(
        self,
        profile: Callable[[Array, Array], Profile],
        sizes: Array,
        is_free: Array,
        fixed: Array,
        shape: tuple[int, int, int],
    ) -> None:
        self._profile, self.sizes, self.is_free, self.fixed = profile, sizes, is_free, fixed
        observations, self.rows, self.fixed_effects = shape
        self.group_size, self.lower = observations / self.rows, np.tril_indices(len(sizes))
        self.entries = len(self.lower[0])
        self.units = np.r_[1 / sizes[self.lower[0]], np.ones(len(fixed) - self.entries)][is_free]
        self.is_sd = np.r_[np.equal(*self.lower), np.ones(len(fixed) - self.entries)][is_free]
        self.starts = [0.5 * self.is_sd]
        self._last: tuple[Array, Profile] | None = None

    def _roots(self, point: Array) -> Array:
        roots = self.fixed.copy()
        roots[self.is_free] = point * self.units
        return roots

    def variances(self, point: Array) -> tuple[Array, Array]:
        roots, factor = self._roots(point), np.zeros((len(self.sizes),) * 2)
        factor[self.lower], sds = roots[: self.entries], roots[self.entries :]
        ridge = np.maximum(_RIDGE / self.sizes**2, 1e-14 * np.square(factor).sum(axis=1))
        return factor @ factor.T + np.diag(ridge), sds**2 + _RIDGE

    def profile(self, point: Array) -> Profile:
        if self._last is None or self._last[0] is not point:
            cov, components = self.variances(point)
            self._last = point, self._profile(np.linalg.cholesky(cov), components)
        return self._last[1]

    def at(self, point: Array) -> Height:
        found, p = self.profile(point), self.fixed_effects
        cross = found.hessian[p:, :p]
        hessian = found.hessian[p:, p:] - cross @ np.linalg.solve(found.hessian[:p, :p], cross.T)

        # The chain rule, from the variances to their roots.
        squaring = _squaring(len(self.sizes), len(self.fixed) - self.entries)
        jacobian = (squaring @ self._roots(point))[:, self.is_free] * self.units
        bends = (squaring.T @ found.gradient)[self.is_free][:, self.is_free] * self.units
        information = -(jacobian.T @ hessian @ jacobian + bends * self.units[:, None])
        return Height(point, found.value, found.gradient @ jacobian, information)

    def params(self, point: Array) -> Array:
        cov, components = self.variances(point)
        return np.r_[self.profile(point).effects, cov[self.lower], components]

    def point(self, params: Array) -> Array:
        return roots_of(params[self.fixed_effects :], len(self.sizes))[self.is_free] / self.units

    def restarts(self, point: Array, is_interior: bool) -> Iterable[Array]:
        """With few groups the likelihood can have two maxima, as it can beside a singular one."""
        if self.rows < _FEW_GROUPS or not is_interior:
            large = max(3.0, abs(point).max(initial=0))
            yield from (0.05 * self.is_sd, large * self.is_sd)
            if not self.is_sd.all():  # strong correlations, of either sign
                yield from (np.where(self.is_sd, 1.0, each) for each in (-2.0, 2.0))

    def boundaries(self, point: Array) -> list[Boundary]:
        (cov, components), first = self.variances(point), self.fixed_effects
        smallest = 1e-6 / self.group_size + 2 * _RIDGE
        text = "{} is at 0"
        found = [
            Boundary([first + self.entries + int(k)], text)
            for k in np.flatnonzero(components < smallest)
        ]
        spectrum = np.linalg.eigvalsh(cov * np.outer(self.sizes, self.sizes))
        if len(cov) and spectrum[0] < max(smallest, 1e-13 * spectrum[-1]):
            if len(cov) > 1:
                text = "among {}, a variance is at 0 or a correlation at ±1"
            found.append(Boundary(range(first, first + self.entries), text))
        return found

    def in_params(self, directions: Array) -> Array:
        """A flat direction leaves the fixed effects as they are, but may mix all the variances."""
        count = len(self.fixed) if directions.size else 0
        return np.eye(self.fixed_effects + len(self.fixed), count, -self.fixed_effects)


def roots_of(variances: Array, size: int) -> Array:
    """Turn the triangle of P and the variance components into the entries of their roots."""
    triangle, components = np.split(variances, [len(_triangle(size))])
    cov = np.tensordot(triangle, _triangle(size), 1)
    factor = np.linalg.cholesky(cov + np.diag(1e-12 * np.diag(cov) + 1e-300))
    return np.r_[factor[np.tril_indices(size)], np.sqrt(components)]
