"""Standard errors of standardized coefficients that allow for error in the means and SDs.

Leaving out one observation, or one cluster, moves the means and SDs, and it moves the fitted
coefficients. Both moves are had in closed form, and the conversion is then run with an array in
place of each constant. The rows go through in blocks, so nothing is refitted and nothing has the
size of the design.

- If the response's moments are estimated, they move together with the coefficients, and the
  variance is the jackknife's of both at once.
- Otherwise it is the fit's own, plus the jackknife's of the moments alone. If the model is right
  the two are uncorrelated. A sandwich covariance does not assume that, so it gets the cross term.
- Rows of a small cell, and rows with a leverage of 1, contribute the model's variance instead.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from statsscale._algebra.units import Scaling, Substitute
from statsscale._blocks import block_length
from statsscale._conversion.parameter_map import Conversion
from statsscale._reports.cells import small_cells
from statsscale._statsmodels.families.influence import Equations
from statsscale._statsmodels.reading.fit import Fit
from statsscale._transforms.moments import Weights
from statsscale._typing import Array
from statsscale._units.standard_units import Learnt

_ALONE = 1 - 1e-7  # a leverage above this means that the rest lose rank


def obstacle(fit: Fit, learnt: Sequence[Learnt]) -> str | None:
    """Say why the jackknife does not apply, if it does not."""
    if any(each.options.uses_quantiles for each in learnt):
        return "it is inconsistent for a median, MAD or IQR"
    if cause := fit.family.influence.obstacle(fit.source):
        return cause
    if fit.estimates.cov is None:
        return "the fit is penalised or constrained"
    if (clusters := fit.family.influence.clusters(fit.source)) is None:
        return None
    if np.ndim(clusters := np.squeeze(np.asarray(clusters))) > 1:
        return "the fit has two-way clusters"
    return "the fit has a single group" if (clusters == clusters[0]).all() else None


def standard_errors(
    fit: Fit, conversion: Conversion, learnt: Sequence[Learnt], fixed: Array
) -> tuple[Array, Array]:
    """Return each converted parameter's standard error and degrees of freedom.

    `fixed` are the errors with the moments taken as known. Parameters that owe nothing to an
    estimated constant keep them.
    """
    learnt = [each for each in learnt if each.seen is not None]
    influence, params = fit.family.influence, fit.estimates.values[:, None]
    is_joint = any(each.input.part == "response" for each in learnt)
    needs_rows = is_joint or influence.is_sandwich(fit.source)
    equations = influence.equations(fit.source) if needs_rows else None
    clusters, beta = influence.clusters(fit.source), conversion.apply(params, 1)
    by_model = np.zeros(len(fit.model.endog), bool)
    for rows, _ in small_cells(fit) if is_joint and clusters is None else ():
        by_model |= rows

    count, sums = 0.0, np.zeros((4, len(beta)))
    for at in _blocks(len(by_model), clusters, max(len(params), len(beta))):
        deletions = _Deletions(at, fit.weights)
        change = np.zeros((len(params), len(deletions.counts)))
        if equations is not None:
            change[: len(equations.inverse)] = _change(equations, deletions, is_joint, by_model)
        moved = params + change if is_joint else np.broadcast_to(params, change.shape)
        moves = conversion.apply(moved, 1, _without(learnt, deletions))
        moves -= beta
        counted = moves if fit.weights is None else moves * deletions.counts
        count += deletions.counts.sum()
        sums[:2] += counted.sum(axis=1), np.einsum("ij,ij->i", counted, moves)
        if equations is not None and not is_joint:
            others = conversion.apply(change)
            sums[2:] += others @ deletions.counts, np.einsum("ij,ij->i", counted, others)

    total, squares, others, products = sums
    variance = squares - total**2 / count + 2 * (products - total * others / count)
    variance *= (count - 1) / count
    if equations is not None and is_joint:
        variance *= influence.inflation(fit.source)
        variance = with_model_variance(fit, conversion, equations, variance, by_model, clusters)
        variance[len(conversion.main.target.names) :] += (
            fixed[len(conversion.main.target.names) :] ** 2
        )
    else:
        variance += fixed**2
    depends = _depends(conversion, learnt, len(params))
    df = np.where(depends & (clusters is not None), count - 1, fit.estimates.df)
    return np.where(depends, np.sqrt(np.maximum(variance, 0)), fixed), df


def with_model_variance(
    fit: Fit,
    conversion: Conversion,
    equations: Equations,
    variance: Array,
    rows: Array,
    clusters: Any,
) -> Array:
    """Add the model's variance for `rows`; or, for cells in few clusters, take it if it is more."""
    estimates, inverse, size = fit.estimates, equations.inverse, len(equations.inverse)
    cov = estimates.covariance("for an interval")[:size, :size]
    if fit.family.influence.is_sandwich(fit.source) and estimates.model_cov is not None:
        cov = estimates.model_cov[:size, :size]
    few = [variables for _, variables in small_cells(fit, clusters)] if clusters is not None else []
    if not (few or rows.any()):
        return variance
    matrix = conversion.matrix[:, :size]
    if clusters is None:
        left, right, _ = equations.at(np.flatnonzero(rows))
        if right is None:
            return variance
        return variance + np.einsum("ij,ij->i", matrix @ cov @ right.T, matrix @ inverse @ left.T)
    # The columns that involve those factors or dummies, and the intercept, which is one such cell.
    is_local = np.zeros(len(variance), bool)
    for j, origin in enumerate(conversion.main.origins):
        used = {name for piece in origin.pieces for name in piece.factor.variables}
        is_local[j] = not origin.pieces or bool(used & set().union(*few))
    return np.where(
        is_local, np.fmax(variance, np.einsum("ij,ij->i", matrix @ cov, matrix)), variance
    )


def cluster_changes(equations: Equations, numbers: Array) -> Array:
    """Return a column of changes in the parameters for each cluster, in the order of `numbers`."""
    changes = np.empty((len(equations.inverse), numbers.max() + 1))
    for at in _blocks(len(numbers), numbers, len(changes)):
        deletions = _Deletions(at, None)
        firsts = deletions.rows[:: deletions.members]
        changes[:, numbers[firsts]] = _change(equations, deletions, True, np.zeros(0, bool))
    return changes


def _blocks(size: int, clusters: Any, width: int) -> Iterator[slice | Array]:
    """Yield runs of single rows, or matrices that hold a cluster's row numbers in each row."""
    # Each block pays once for each column's algebra, so a wide design needs long blocks too.
    step = block_length(width, max(min(size // 8, 4096), 256))
    if clusters is None:
        yield from (slice(start, min(start + step, size)) for start in range(0, size, step))
        return
    codes = pd.factorize(np.ravel(clusters), size_hint=1024)[0]
    sizes = np.bincount(codes)
    order, starts = np.argsort(codes, kind="stable"), np.cumsum(sizes) - sizes
    del codes
    for members in np.unique(sizes):
        firsts, together = starts[sizes == members], max(step // members, 1)
        for start in range(0, len(firsts), together):
            yield order[firsts[start : start + together, None] + np.arange(members)]


class _Deletions:
    """A block of deletions. Each leaves out one observation of a row, or a whole cluster.

    Attributes
    ----------
    rows, members
        The block's rows, and the size of its clusters; that is None if rows are left out singly.
    counts, fraction
        For a row with a frequency: the number of its observations, and the share that one is.
    weight, squares
        For each row, the weight that goes with it, and the sum of those weights' squares.
    """

    def __init__(self, at: slice | Array, weights: Weights | None) -> None:
        self.rows: Any = at if isinstance(at, slice) else at.ravel()
        self.members = None if isinstance(at, slice) else at.shape[1]
        self.counts = np.ones(at.stop - at.start if isinstance(at, slice) else len(at))
        self.fraction: Any = 1.0
        if weights is not None and self.members is None:
            self.counts = weights.draws[at]
            self.fraction = 1 / np.maximum(self.counts, 1)
        self.weight: Any = 1.0 if weights is None else weights.total[self.rows] * self.fraction
        self.squares: Any = 1.0 if weights is None else weights.squares[self.rows] * self.fraction

    def total(self, values: Any) -> Any:
        """Add up a value for each row into one for each deletion."""
        if self.members is None:
            return values
        if np.ndim(values) == 0:
            return values * self.members
        return values.reshape(-1, self.members).sum(axis=1)


def _without(learnt: Sequence[Learnt], deletions: _Deletions) -> Substitute:
    """Put, for each estimated constant, its value with each deletion."""
    moved: dict[Any, tuple[Any, Any]] = {}
    gone, squares_gone = deletions.total(deletions.weight), deletions.total(deletions.squares)
    for each, options, constants, seen in learnt:
        assert seen is not None
        for j, values in enumerate(each.values(deletions.rows).T):
            center, scale = constants.at(j)
            whole, spread = seen.weight[j], seen.spread[j] or 1.0
            scores = (values - seen.mean[j]) / spread
            weighted = scores if np.ndim(deletions.weight) == 0 else scores * deletions.weight
            rest = whole - gone
            shift = deletions.total(weighted) / -rest
            new_center = center + shift * spread if isinstance(options.center, str) else center
            new_scale: Any = scale
            if isinstance(options.scale, str):
                variance = (whole - deletions.total(weighted * scores)) / rest - shift * shift
                kept = seen.unbiased_share(options.ddof)[j]
                kept_without = 1 - options.ddof * (seen.weight_squares[j] - squares_gone) / rest**2
                variance *= kept / kept_without
                new_scale = scale * np.sqrt(np.maximum(variance, 0))
            moved[(each.key, j), center, scale] = new_center, new_scale

    def substitute(scaling: Scaling) -> tuple[Any, Any]:
        return moved.get((scaling.atom, scaling.center, scaling.scale), scaling[1:3])

    return substitute


def _depends(conversion: Conversion, learnt: Sequence[Learnt], size: int) -> Array:
    """Tell which converted parameters move when the estimated constants do."""
    options = {
        (each.input.key, j): each.options for each in learnt for j in range(each.input.width)
    }
    nudges = {atom: np.array([0, 0.1 + 0.5 / (i + 1)]) for i, atom in enumerate(options)}

    def nudged(scaling: Scaling) -> tuple[Any, Any]:
        center, scale, atom = scaling.center, scaling.scale, scaling.atom
        if atom not in options:
            return center, scale
        nudge, own = nudges[atom], options[atom]
        moves_center, moves_scale = isinstance(own.center, str), isinstance(own.scale, str)
        return center + scale * nudge * moves_center, scale * (1 + nudge * moves_scale)

    params = np.tile(np.sqrt(np.arange(2, size + 2))[:, None], 2)
    before, after = conversion.apply(params, 1, nudged).T
    return ~np.isclose(before, after, 1e-12, 0)


def _change(equations: Equations, deletions: _Deletions, exact: bool, by_model: Array) -> Array:
    """Return the change in the parameters under each deletion, with a column for each.

    If `exact`, it is so for least squares; otherwise it is the first-order one. Rows marked in
    `by_model` change nothing, and those with a leverage of 1 are marked there too.
    """
    left, right, residuals = equations.at(deletions.rows)
    inverse = equations.inverse
    if deletions.members is None:
        pull, size = inverse @ left.T, residuals * -deletions.fraction
        if exact and right is not None:
            leverage = np.einsum("ij,ji->j", pull, right) * deletions.fraction
            by_model[deletions.rows] |= leverage > _ALONE
            size = size / np.where(by_model[deletions.rows], np.inf, 1 - leverage)
        pull *= size
        return pull

    shape = len(deletions.counts), deletions.members, -1
    pull, residuals = (left @ inverse.T).reshape(shape).swapaxes(1, 2), residuals.reshape(shape)
    if not exact or right is None:
        changes = -(pull @ residuals)[..., 0].T
    else:
        right = right.reshape(shape)
        by_row = deletions.members < len(inverse)  # solve whichever system is smaller
        hat = right @ pull if by_row else pull @ right
        # The rest lose rank if the cluster has a dummy of its own. The residuals have no share in
        # that direction, so a trace of ridge leaves every other coefficient exact.
        rest = (1 + 1e-10) * np.eye(hat.shape[1]) - hat
        solved = np.linalg.solve(rest, residuals if by_row else pull @ residuals)
        changes = -(pull @ solved if by_row else solved)[..., 0].T
    if equations.follow is None:
        return changes
    return equations.follow(changes, deletions.rows[:: deletions.members])
