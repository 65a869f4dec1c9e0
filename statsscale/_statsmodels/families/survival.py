"""PHReg and the conditional models. A constant drops out of their likelihoods."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModel
from statsmodels.discrete.conditional_models import ConditionalPoisson
from statsmodels.genmod.families import links

from statsscale._errors import StatsScaleError
from statsscale._likelihood.conditional import ConditionalLikelihood
from statsscale._likelihood.cox import CoxLikelihood
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.copies import shallow_copy
from statsscale._statsmodels.attributes.rules import design, now, same
from statsscale._statsmodels.families.common_attributes import plus_gained
from statsscale._statsmodels.families.family import Family
from statsscale._statsmodels.families.fitting import (
    Fitting,
    Found,
    Keywords,
    named_method,
    results_at,
    standing_in,
)
from statsscale._statsmodels.families.influence import Equations, Influence, model_groups
from statsscale._statsmodels.families.wording import Wording
from statsscale._typing import Array, Model, Results


def _survival_times(c: Change, old: Any) -> Any:
    times = shallow_copy(old)
    times.exog_s = [c.matrix("main")[rows] for rows in old.stratum_rows]
    return times


def _groups(results: Results) -> Any:
    return vars(results).get("groups", results.model.groups)


def _cox_likelihood(model: Model, keywords: Keywords | None = None) -> CoxLikelihood:
    if not model.surv.nstrat:
        raise StatsScaleError("Cannot fit this PHReg: it has no events. Give them the status 1.")
    return CoxLikelihood(model.surv, model.ties)


def _inverse_information(results: Results) -> Array:
    """Return the model-based covariance of a Cox fit.

    With groups, `normalized_cov_params` is the robust covariance.
    """
    if _groups(results) is None:
        return results.normalized_cov_params
    return np.linalg.inv(_cox_likelihood(results.model).at(results.params).information)


def _equations(results: Results) -> Equations:
    scores = _cox_likelihood(results.model).score_residuals(results.params, len(results.model.exog))
    return Equations.of_scores(_inverse_information(results), scores)


def _cox_results(model: Model, found: Found, keywords: Keywords) -> Results:
    """Build the results at the maximum; with groups, with the robust covariance.

    statsmodels' score residuals are Breslow's under either method, and NaN if never at risk.
    """

    def sandwich(params: Array) -> Array:
        assert isinstance(found.likelihood, CoxLikelihood)
        codes = pd.factorize(model.groups)[0]
        if codes.min() < 0:
            raise StatsScaleError("Cannot fit this PHReg: some rows have no group. Drop them.")
        scores = found.likelihood.score_residuals(params, len(codes))
        by_group = np.array([np.bincount(codes, column) for column in scores.T])
        changes = np.linalg.solve(found.information, by_group)
        return changes @ changes.T

    with standing_in(model, robust_covariance=sandwich):
        return results_at(model, found, keywords)


def _refresh_hazards(model: Model) -> None:
    rows, columns = model.exog.shape
    model.df_model, model.df_resid = float(columns), float(rows - columns)


def _run_plainly(model: Model, keywords: Keywords) -> Results:
    """Run the named optimiser on the model's likelihood.

    These models' own `fit` needs a Hessian, or passes no options on to the optimiser.
    """
    with standing_in(model, fit=partial(LikelihoodModel.fit, model)):
        return named_method(model, keywords)


class Hazards(Family):
    models = "PHReg"
    fitting = Fitting(_cox_likelihood, _cox_results, _run_plainly, _refresh_hazards)
    absorbs_constant = True
    main_link = links.Log()
    influence = Influence(
        _equations, _groups, is_sandwich=lambda results: _groups(results) is not None
    )
    wording = Wording("log hazard", ratio=lambda model: "hazard ratio", has_level=False)
    results_rules = Family.results_rules | same("covariance_type groups")
    model_rules = (
        Family.model_rules
        | same("entry groups status strata ties")
        | design("surv", _survival_times)
    )
    from_working = "llf martingale_residuals"
    reads_design = (
        "baseline_cumulative_hazard baseline_cumulative_hazard_function get_distribution "
        "schoenfeld_residuals score_residuals weighted_covariate_averages"
    )

    def moves_with_constant(self, arguments: Mapping[str, Any]) -> bool:
        return str(arguments.get("pred_type", "lhr")).lower() in ("lhr", "hr")

    def model_covariance(self, results: Results) -> Array | None:
        return None if self.covariance(results) is None else _inverse_information(results)


def _in_groups(c: Change, old: Any = None) -> list[Array]:
    """Split the design as statsmodels does, leaving out groups whose response is constant."""
    matrix, endog = c.matrix("main"), c.old_model.endog
    groups = np.asarray(c.old_model.groups)
    positions = pd.Series(np.arange(len(matrix))).groupby(groups, sort=False)
    return [matrix[at] for _, at in positions if np.std(endog[at]) != 0]


def _conditional_likelihood(model: Model, keywords: Keywords) -> ConditionalLikelihood:
    if not model._n_groups:
        raise StatsScaleError(
            f"Cannot fit this {type(model).__name__}: its response varies within no group. Check "
            "groups."
        )
    sets = pd.factorize(np.asarray(model.groups))[0]
    offset = np.zeros(len(sets)) + np.asarray(getattr(model, "offset", 0))
    is_count = isinstance(model, ConditionalPoisson)
    return ConditionalLikelihood(model.endog, model.exog, offset, sets, is_count)


class Conditional(Family):
    models = "ConditionalLogit ConditionalPoisson"
    fitting = Fitting(_conditional_likelihood, run=_run_plainly, refresh=lambda model: None)
    absorbs_constant = True
    influence = Influence(clusters=model_groups)
    wording = Wording(has_level=False)
    results_rules = Family.results_rules | same("_group_stats")
    model_rules = (
        Family.model_rules
        | same("groups _endog_grp _groupsize _n1 _n_groups _offset _offset_grp _endofs _sumy")
        | now("K k_params", plus_gained)
        | design("_exog_grp", _in_groups)
        | design("_xy", lambda c, old: list(map(np.dot, c.old_model._endog_grp, _in_groups(c))))
    )

    def link(self, model: Model, part: str = "main") -> Any:
        return links.Logit() if type(model).__name__ == "ConditionalLogit" else links.Log()


FAMILIES = [Hazards(), Conditional()]
