"""How each group sways a mixed model's fixed effects, whose equations are X'V⁻¹r = 0."""

import numpy as np
import scipy.linalg
import scipy.sparse

from statsscale._statsmodels.families.influence import Equations
from statsscale._statsmodels.families.mixed_fitting import group_sums, in_runs
from statsscale._typing import Array, Model, Results


def group_numbers(model: Model) -> Array:
    """Number each row's group, in the order that `group_sums` has them."""
    order, starts = in_runs(np.asarray(model.groups), model.n_groups)
    numbers = np.empty(len(model.endog), int)
    numbers[order] = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(numbers)))
    return numbers


def mixed_equations(results: Results) -> Equations:
    model = results.model
    residuals = model.endog - model.exog @ results.fe_params
    if model.k_vc:
        return Equations.of(_with_components(results), model.exog, residuals)

    sums, group, p = group_sums(model, results.reml), group_numbers(model), model.k_fe
    variances, axes = np.linalg.eigh(np.asarray(results.cov_re) / results.scale)
    root = axes * np.sqrt(variances.clip(0))
    effects, left = sums.solved(root)[0][:, model.k_re : -1], np.array(model.exog, dtype=float)
    for z, by_group in zip(model.exog_re.T, effects, strict=True):
        left -= z[:, None] * by_group.T[group]
    equations = Equations.of(left, model.exog, residuals)

    # Without a group the variances move too, and they weigh the others anew. That matters most
    # where a slope between groups differs from that within them.
    profile = sums.profile(root)
    cross = profile.hessian[p:, :p]
    rates = -np.linalg.solve(profile.hessian[:p, :p], cross.T)
    information = -(profile.hessian[p:, p:] + cross @ rates)
    if results.freepat is not None or not _is_interior(information, profile.gradient):
        return equations
    scores = sums.scores(root, np.bincount(group, residuals**2), np.bincount(group))[0]

    def follow(changes: Array, rows: Array) -> Array:
        pull = cross @ changes - scores[:, group[rows]]
        return changes + rates @ np.linalg.solve(information, pull)

    return equations._replace(follow=follow)


def _is_interior(information: Array, gradient: Array) -> bool:
    """On a boundary the variances stay put, though the likelihood slopes."""
    try:
        return bool(
            np.linalg.norm(np.linalg.solve(np.linalg.cholesky(information), gradient)) < 0.05
        )
    except np.linalg.LinAlgError:
        return False


def _with_components(results: Results) -> Array:
    """Return V⁻¹X by Woodbury's identity, a group at a time."""
    model, left = results.model, np.array(results.model.exog, dtype=float)
    for i, group in enumerate(model.group_labels):
        z, at = model._aex_r[i], model.row_indices[group]
        z = z.toarray() if scipy.sparse.issparse(z) else z
        components = np.diag(model._expand_vcomp(results.vcomp, i))
        cov = scipy.linalg.block_diag(results.cov_re, components) / results.scale
        inner = np.eye(len(cov)) + z.T @ z @ cov
        left[at] -= z @ (cov @ np.linalg.solve(inner, z.T @ left[at]))
    return left
