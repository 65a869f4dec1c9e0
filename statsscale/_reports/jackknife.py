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

from collections.abc import Sequence
from typing import Any

import numpy as np

from statsscale._algebra.units import Scaling, Substitute
from statsscale._conversion.parameter_map import Conversion
from statsscale._reports.cells import small_cells
from statsscale._reports.deletions import Changes, Deletions, blocks, moments_left
from statsscale._statsmodels.families.influence import Equations
from statsscale._statsmodels.reading.fit import Fit
from statsscale._typing import Array
from statsscale._units.standard_units import Learnt

_SAME = 1e-12  # a parameter that changes by a smaller share when the constants do is free of them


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
    influence = fit.family.influence
    is_joint = any(each.input.part == "response" for each in learnt)
    needs_rows = is_joint or influence.is_sandwich(fit.source)
    equations = influence.equations(fit.source) if needs_rows else None
    clusters = influence.clusters(fit.source)
    by_model = np.zeros(len(fit.model.endog), bool)
    if is_joint and clusters is None:
        for rows, _ in small_cells(fit):
            by_model |= rows

    variance, count = _variance(fit, conversion, learnt, equations, by_model, is_joint)
    if equations is not None and is_joint:
        variance *= influence.inflation(fit.source)
        variance = with_model_variance(fit, conversion, equations, variance, by_model, clusters)
        others = slice(len(conversion.main.target.names), None)
        variance[others] += fixed[others] ** 2
    else:
        variance += fixed**2
    depends = _depends(conversion, learnt, len(fit.estimates.values))
    df = np.where(depends & (clusters is not None), count - 1, fit.estimates.df)
    return np.where(depends, np.sqrt(np.maximum(variance, 0)), fixed), df


def _variance(
    fit: Fit,
    conversion: Conversion,
    learnt: Sequence[Learnt],
    equations: Equations | None,
    by_model: Array,
    is_joint: bool,
) -> tuple[Array, float]:
    """Return the jackknife variance of the converted parameters, and the number of deletions.

    If it `is_joint`, the coefficients move with the moments, except under the rows `by_model`.
    Otherwise it is that of the moments alone, plus the cross term if there are `equations`.
    """
    params, clusters = fit.estimates.values[:, None], fit.family.influence.clusters(fit.source)
    beta = conversion.apply(params, 1)
    changes = None if equations is None else Changes(equations, len(by_model), exact=is_joint)
    count, sums = 0.0, np.zeros((4, len(beta)))
    for at in blocks(len(by_model), clusters, max(len(params), len(beta))):
        deletions = Deletions(at, fit.weights)
        change = np.zeros((len(params), len(deletions.counts)))
        if changes is not None:
            change[: len(changes.inverse)] = changes.under(deletions, by_model)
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
    return variance * ((count - 1) / count), count


def with_model_variance(
    fit: Fit,
    conversion: Conversion,
    equations: Equations,
    variance: Array,
    rows: Array,
    clusters: Any,
) -> Array:
    """Return `variance` with the model's own for the cells that are too small to jackknife."""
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


def _without(learnt: Sequence[Learnt], deletions: Deletions) -> Substitute:
    """Return the leave-one-out centres and scales, as a substitute for the estimated ones."""
    moved: dict[Any, tuple[Any, Any]] = {}
    gone, squares_gone = deletions.total(deletions.weight), deletions.total(deletions.squares)
    for each, options, constants, seen in learnt:
        assert seen is not None
        for j, values in enumerate(each.values(deletions.rows).T):
            center, scale = constants.at(j)
            whole, spread = seen.weight[j], seen.spread[j] or 1.0
            scores = (values - seen.mean[j]) / spread
            weighted = scores if np.ndim(deletions.weight) == 0 else scores * deletions.weight
            shift, variance = moments_left(
                whole, gone, deletions.total(weighted), deletions.total(weighted * scores)
            )
            new_center = center + shift * spread if isinstance(options.center, str) else center
            new_scale: Any = scale
            if isinstance(options.scale, str):
                rest = whole - gone
                kept = seen.unbiased_share(options.ddof)[j]
                kept_without = 1 - options.ddof * (seen.weight_squares[j] - squares_gone) / rest**2
                new_scale = scale * np.sqrt(variance * (kept / kept_without))
            moved[(each.key, j), center, scale] = new_center, new_scale

    def substitute(scaling: Scaling) -> tuple[Any, Any]:
        return moved.get((scaling.atom, scaling.center, scaling.scale), scaling[1:3])

    return substitute


def _depends(conversion: Conversion, learnt: Sequence[Learnt], size: int) -> Array:
    """Tell which converted parameters move when the estimated constants do."""
    options = {
        (each.input.key, j): each.options for each in learnt for j in range(each.input.width)
    }
    # Each constant gets its own nudge, and each parameter its own value, so that nothing cancels.
    nudges = {atom: np.array([0, 0.1 + 0.5 / (i + 1)]) for i, atom in enumerate(options)}

    def nudged(scaling: Scaling) -> tuple[Any, Any]:
        center, scale, atom = scaling.center, scaling.scale, scaling.atom
        if atom not in options:
            return center, scale
        nudge, own = nudges[atom], options[atom]
        return (
            center + scale * nudge if isinstance(own.center, str) else center,
            scale * (1 + nudge) if isinstance(own.scale, str) else scale,
        )

    params = np.tile(np.sqrt(np.arange(2, size + 2))[:, None], 2)
    before, after = conversion.apply(params, 1, nudged).T
    return ~np.isclose(before, after, _SAME, 0)
