"""How each group sways a mixed model's fixed effects, whose equations are X'V⁻¹r = 0."""

import numpy as np

from statsscale._statsmodels.families.influence import Equations
from statsscale._statsmodels.families.mixed_groups import Runs, roots_of
from statsscale._typing import Array, Results

_LEVEL = 0.05  # the longest Newton step, in standard errors, from a fit that is at a maximum


def mixed_equations(results: Results) -> Equations:
    model, runs, roots = results.model, Runs(results.model), roots_of(results)
    residuals = model.endog - model.exog @ results.fe_params
    sums, group, p = runs.sums(results.reml), runs.numbers, model.k_fe

    # V⁻¹X is X less the random effects that are predicted from it.
    (of_z, of_components), left = sums.predicted(*roots), np.array(model.exog, dtype=float)
    for j, by_group in enumerate(of_z):
        left -= model.exog_re[:, j, None] * by_group[:-1].T[group]
    if model.k_vc:
        left -= runs.restored(sums.components.matrix @ of_components[:, :-1])
    equations = Equations.of(left, model.exog, residuals)

    # Without a group the variances move too, and they weigh the others anew. That matters most
    # where a slope between groups differs from that within them.
    profile = sums.profile(*roots)
    cross = profile.hessian[p:, :p]
    rates = -np.linalg.solve(profile.hessian[:p, :p], cross.T)
    information = -(profile.hessian[p:, p:] + cross @ rates)
    if results.freepat is not None or not _is_interior(information, profile.gradient):
        return equations
    scores = sums.scores(*roots, np.bincount(group, residuals**2), runs.sizes)[0]

    def follow(changes: Array, rows: Array) -> Array:
        pull = cross @ changes - scores[:, group[rows]]
        return changes + rates @ np.linalg.solve(information, pull)

    return equations._replace(follow=follow)


def _is_interior(information: Array, gradient: Array) -> bool:
    """Tell whether the variances are at a maximum inside their range.

    On a boundary the variances stay put, though the likelihood slopes.
    """
    try:
        step = np.linalg.solve(np.linalg.cholesky(information), gradient)
    except np.linalg.LinAlgError:
        return False
    return bool(np.linalg.norm(step) < _LEVEL)
