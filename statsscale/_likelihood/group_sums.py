"""A linear mixed model's sums by group, and its profiled likelihood from those alone.

A group's responses have the covariance ``scale * V``, with ``V = I + Z P Z'``. Z has the columns of
the random effects, and then a block for each variance component, whose part of P is a multiple of
the identity. Everything follows from each group's ``Z'Z`` and ``Z'[X y]``, and the total
``[X y]'[X y]`` (Bates et al. 2015).

Groups with about as many columns in each component are padded with columns of zeros to form a
batch. The groups of a batch lie along the last axis of each array, so no loop runs over them.
"""

from collections.abc import Iterator, Sequence
from functools import cache, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from statsscale._typing import Array, Indices

_SMALL = 4  # for matrices up to this size, arithmetic on whole arrays beats a LAPACK call on each
_WIDTHS_PER_DOUBLING = 2  # fewer would waste more on padding, and more would make more batches


class Profile(NamedTuple):
    """The likelihood at some variances: the lower triangle of P, then any variance components.

    The `gradient` is in those variances. The `hessian` is statsmodels', in the fixed `effects` too.
    """

    value: float
    effects: Array
    scale: float
    gradient: Array
    hessian: Array


class Components(NamedTuple):
    """The columns of all the variance components, as one sparse `matrix`.

    They are ordered by component and then by group, and `widths` counts them in that shape.
    """

    matrix: Any
    widths: Array

    @classmethod
    def of(cls, blocks: Sequence[Sequence[Any]], rows: int, groups: int) -> "Components":
        """`blocks` has each component's matrix for each group, dense or sparse."""
        if not blocks:
            return cls(None, np.zeros((0, groups), int))
        empty = scipy.sparse.coo_array((0, 0))  # makes SciPy return an array, not its older class
        diagonals = [scipy.sparse.block_diag([empty, *each]) for each in blocks]
        padding = scipy.sparse.coo_array((rows, 1))
        matrix = scipy.sparse.hstack([*diagonals, padding], format="csc", dtype=float)
        matrix.eliminate_zeros()
        return cls(matrix, np.array([[block.shape[1] for block in each] for each in blocks]))

    @property
    def firsts(self) -> Array:
        """The number of the first column of each component in each group."""
        return self.widths.cumsum().reshape(self.widths.shape) - self.widths


@cache
def triangle(size: int) -> Array:
    """Return a symmetric matrix of 0 and 1 for each entry of a lower triangle."""
    rows, columns = np.tril_indices(size)
    basis = np.zeros((len(rows), size, size))
    basis[range(len(rows)), rows, columns] = basis[range(len(rows)), columns, rows] = 1
    return basis


class _Batch:
    """Some `groups` whose Z has one shape. `sums` is ``Z'[Z X y]``.

    The first `size` columns of Z are the random effects. For the others, `members` has a row that
    marks those of each component, and `columns` has their numbers in `Components`, or -1.

    Below, B stands for the derivative of P with respect to one variance.
    """

    def __init__(self, sums: Array, groups: Any, members: Array, columns: Indices) -> None:
        self.sums, self.groups, self.members, self.columns = sums, groups, members, columns
        self.width = len(sums)
        self.size = self.width - members.shape[1]

    def solved(self, root: Array, sds: Array) -> tuple[Array, float]:
        """Return ``P Z'V⁻¹[Z X y]`` by group, and the sum of log det V."""
        whole = np.diag(np.append(np.zeros(self.size), sds @ self.members))
        whole[: self.size, : self.size] = root
        right = _times(whole.T, self.sums)
        left = whole.T @ right[:, : self.width] + np.eye(self.width)[:, :, None]
        solution, log_determinant = _solve(left, right)
        return _times(whole, solution), log_determinant

    def traces(self, matrices: Array) -> Array:
        """Return the trace of B times each group's matrix, with a row for each variance."""
        size = self.size
        of_effects = np.einsum("jab,abg->jg", triangle(size), matrices[:size, :size])
        return np.vstack([of_effects, self.members @ matrices.diagonal().T[size:]])

    def quadratic_forms(self, columns: Array) -> Array:
        """Return ``columns' B columns`` for each variance, summed over the groups."""
        first, rest = columns[: self.size], columns[self.size :]
        of_effects = np.einsum("jab,apbr->jpr", triangle(self.size), _over_groups(first, first))
        of_components = np.tensordot(self.members, rest @ rest.swapaxes(1, 2), 1)
        return np.concatenate([of_effects, of_components])

    def paired_traces(self, left: Array, right: Array) -> Array:
        """Return the trace of ``B[j] left B[k] right``, summed over the groups."""
        basis, first, rest = triangle(self.size), slice(self.size), slice(self.size, None)
        pairs = _over_groups(left[first, first], right[first, first])
        effects = np.einsum("jab,kcd,bcda->jk", basis, basis, pairs)
        if not len(self.members):
            return effects
        pairs = np.einsum("bcg,acg->abc", left[first, rest], right[first, rest])
        mixed = np.einsum("jab,abc->jc", basis, pairs) @ self.members.T
        pairs = np.einsum("cdg,cdg->cd", left[rest, rest], right[rest, rest])
        return np.block([[effects, mixed], [mixed.T, self.members @ pairs @ self.members.T]])


class _Whitened(NamedTuple):
    """For each group of a `batch`: `zz` is Z'V⁻¹Z, and `zw` is Z'V⁻¹[X r] for the residuals r.

    `spread` is the outer product of Z'V⁻¹r over the scale, plus REML's allowance for the fixed
    effects. The score for P is half of ``spread - zz``.
    """

    batch: _Batch
    zz: Array
    zw: Array
    spread: Array


class _Fitted(NamedTuple):
    """The fixed effects and the scale that are best at given variances. `xx` is X'V⁻¹X."""

    value: float
    effects: Array
    scale: float
    xx: Array
    whitened: list[_Whitened]


class GroupSums:
    """The sums for the designs `x` and `z`, whose groups are runs of rows from `starts`.

    Its methods take a square `root` of the random effects' part of P, and the components' `sds`.

    Attributes
    ----------
    sizes, component_sizes
        The root mean square of each column of `z`; and of the rows' lengths in each component.
    """

    def __init__(
        self,
        y: Array,
        x: Array,
        z: Array,
        starts: Indices,
        reml: bool,
        blocks: Sequence[Sequence[Any]] = (),
    ) -> None:
        self.rows, self.groups, self.fixed_effects = len(y), len(starts), x.shape[1]
        self.reml, self.count = reml, len(y) - x.shape[1] if reml else len(y)
        gram = x.T @ x
        self.ols = np.linalg.solve(gram, y @ x)
        y = y - x @ self.ols  # what is left is small, so its sums keep their digits
        self.total = np.block([[gram, (y @ x)[:, None]], [y @ x, y @ y]])

        columns, size = [*z.T, *x.T, y], z.shape[1]
        sums, product = np.empty((size, len(columns), len(starts))), np.empty(len(y))
        for i, j in np.ndindex(sums.shape[:2]):
            if j < i:
                sums[i, j] = sums[j, i]
            else:
                np.multiply(columns[i], columns[j], out=product)
                sums[i, j] = np.add.reduceat(product, starts)
        self.sizes = np.sqrt(sums.diagonal().sum(axis=0) / len(y))

        self.components = Components.of(blocks, len(y), len(starts))
        if blocks:
            self.batches = list(_in_batches(sums, self.components, np.column_stack(columns)))
        else:
            self.batches = [_Batch(sums, slice(None), np.zeros((0, 0)), np.zeros((0, 0), int))]
        squares = sum(b.members @ b.sums.diagonal()[:, size:].sum(axis=0) for b in self.batches)
        self.component_sizes = np.where(squares > 0, np.sqrt(squares / len(y)), 1.0)

    def predicted(self, root: Array, sds: Array) -> tuple[Array, Array]:
        """Return the random effects that are predicted from each column of X, and then from y.

        Those of `z` have the groups on a last axis. The components' have a row for each column.
        """
        count = self.fixed_effects + 1
        of_z = np.empty((len(root), count, self.groups))
        of_components = np.zeros((self.components.widths.sum() + 1, count))
        for batch in self.batches:
            solved = batch.solved(root, sds)[0][:, batch.width :]
            solved[:, -1] += self.ols @ solved[:, :-1]
            of_z[:, :, batch.groups] = solved[: batch.size]
            if batch.columns.size:
                of_components[batch.columns] = solved[batch.size :].swapaxes(1, 2)
        return of_z, of_components

    def profile(self, root: Array, sds: Array) -> Profile:
        fit = self._fitted(root, sds)
        by_batch = [
            (
                batch.traces((spread - zz).sum(axis=2, keepdims=True))[:, 0] / 2,
                batch.paired_traces(zz, zz / 2 - spread),
                batch.quadratic_forms(zw),
            )
            for batch, zz, zw, spread in fit.whitened
        ]
        gradient, variances, forms = (reduce(add, each) for each in zip(*by_batch, strict=True))
        explained = forms[:, -1, -1] / fit.scale
        variances += np.outer(explained, explained) / (2 * self.count)
        if self.reml:
            changes = np.linalg.solve(fit.xx, forms[:, :-1, :-1])
            variances += np.einsum("jpr,krp->jk", changes, changes) / 2
        cross = -forms[:, -1, :-1] / fit.scale
        rows = [-fit.xx / fit.scale, cross.T], [cross, variances]
        hessian = np.vstack([np.hstack(each) for each in rows])
        return Profile(fit.value, self.ols + fit.effects, fit.scale, gradient, hessian)

    def scores(
        self, root: Array, sds: Array, squares: Array, sizes: Array
    ) -> tuple[Array, Array, Array]:
        """Return each group's scores for the variances, and for the log of the scale.

        A third array has the derivative of minus the log of the profiled scale in each variance,
        which the variances' scores allow for. `squares` are the sums of the groups' squared
        residuals, and `sizes` their numbers of rows.
        """
        fit, whitened_squares = self._fitted(root, sds), np.array(squares)
        scores = np.empty((len(triangle(len(root))) + len(sds), self.groups))
        explained, weights = np.zeros(len(scores)), np.append(-fit.effects, 1)
        for batch, zz, zw, spread in fit.whitened:
            z_residuals = weights @ batch.sums[:, batch.width :]
            predicted = weights @ batch.solved(root, sds)[0][:, batch.width :]
            whitened_squares[batch.groups] -= (z_residuals * predicted).sum(axis=0)
            scores[:, batch.groups] = batch.traces(spread - zz) / 2
            explained += batch.quadratic_forms(zw[:, -1:])[:, 0, 0] / fit.scale
        of_scale = (whitened_squares / fit.scale - sizes * self.count / sizes.sum()) / 2
        scale_slopes = explained / self.count
        return scores - np.outer(scale_slopes, of_scale), of_scale, scale_slopes

    def _fitted(self, root: Array, sds: Array) -> _Fitted:
        total, log_determinant, products = self.total, 0.0, []
        for batch in self.batches:
            (solved, own), sums, q = batch.solved(root, sds), batch.sums, batch.width
            total = total - (sums[:, q:] @ solved[:, q:].swapaxes(1, 2)).sum(axis=0)
            products.append(sums - _product(sums[:, :q], solved))
            log_determinant += own
        xx = total[:-1, :-1]
        inverse = np.linalg.inv(xx)
        effects = inverse @ total[:-1, -1]
        scale = (total[-1, -1] - total[-1, :-1] @ effects) / self.count
        if self.reml:
            log_determinant -= np.linalg.slogdet(inverse)[1]
        value = -(log_determinant + self.count * (np.log(2 * np.pi * scale) + 1)) / 2

        whitened = []
        for batch, product in zip(self.batches, products, strict=True):
            zz, zw = product[:, : batch.width], product[:, batch.width :]
            zx, zr = zw[:, :-1], zw[:, -1]
            zr -= effects @ zx
            spread = zr[:, None] * (zr / scale)
            if self.reml:
                spread += _product(zx, (inverse @ zx).swapaxes(0, 1))
            whitened.append(_Whitened(batch, zz, zw, spread))
        return _Fitted(value, effects, scale, xx, whitened)


def _in_batches(sums: Array, components: Components, columns: Array) -> Iterator[_Batch]:
    """Widen the `sums` of z by the components. `columns` are those of z, X and y."""
    widths, firsts, size = components.widths, components.firsts, len(sums)
    classes = np.ceil(_WIDTHS_PER_DOUBLING * np.log2(np.maximum(widths, 1)))
    kinds = np.unique(classes, axis=1, return_inverse=True)[1].ravel()
    for kind in range(kinds.max() + 1):
        groups = np.flatnonzero(kinds == kind)
        padded = widths[:, groups].max(axis=1)
        owners = np.repeat(np.arange(len(widths)), padded)
        levels = np.concatenate(list(map(np.arange, padded)))[:, None]
        own = np.ix_(owners, groups)
        numbers = np.where(levels < widths[own], firsts[own] + levels, -1)

        matrix, end = components.matrix[:, numbers.ravel()], size + len(owners)
        whole = np.zeros((end, columns.shape[1] + len(owners), len(groups)))
        others = np.r_[:size, end : whole.shape[1]]
        whole[:size, others] = sums[:, :, groups]
        whole[size:, others] = (matrix.T @ columns).reshape(*numbers.shape, -1).swapaxes(1, 2)
        whole[:size, size:end] = whole[size:, :size].swapaxes(0, 1)
        gram = (matrix.T @ matrix).tocoo()  # in which columns of different groups never meet
        row, group = np.divmod(gram.row, len(groups))
        whole[size + row, size + gram.col // len(groups), group] = gram.data
        yield _Batch(whole, groups, np.eye(len(widths))[:, owners], numbers)


def _times(matrix: Array, stack: Array) -> Array:
    """Multiply each group's matrix in `stack` by `matrix`."""
    return (matrix @ stack.reshape(len(stack), -1)).reshape(stack.shape)


def _product(left: Array, right: Array) -> Array:
    """Multiply each group's matrix in `left` by its own in `right`."""
    if len(left) <= _SMALL:
        return np.einsum("abg,bcg->acg", left, right)
    return np.ascontiguousarray((_groups_first(left) @ _groups_first(right)).transpose(1, 2, 0))


def _solve(left: Array, right: Array) -> tuple[Array, float]:
    """Solve each group's positive definite system; also sum the logs of their determinants."""
    if len(left) > _SMALL:
        left = _groups_first(left)
        solution = np.linalg.inv(left) @ _groups_first(right)
        return solution.transpose(1, 2, 0), np.linalg.slogdet(left)[1].sum()
    log_determinant = 0.0
    for i in range(len(left)):  # Gauss-Jordan elimination, in place
        log_determinant += np.log(left[i, i]).sum()
        right[i] /= left[i, i]
        left[i] /= left[i, i].copy()
        for j in (j for j in range(len(left)) if j != i):
            right[j] -= left[j, i] * right[i]
            left[j] -= left[j, i] * left[i]
    return right, log_determinant


def _groups_first(stack: Array) -> Array:
    return np.ascontiguousarray(stack.transpose(2, 0, 1))


def _over_groups(left: Array, right: Array) -> Array:
    """Sum the products of each entry of `left` with each of `right`."""
    groups = left.shape[-1]
    flat = left.reshape(-1, groups) @ right.reshape(-1, groups).T
    return flat.reshape(left.shape[:-1] + right.shape[:-1])
