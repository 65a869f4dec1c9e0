"""GLM and GEE."""

from numbers import Real
from typing import Any

import numpy as np
from statsmodels.genmod import cov_struct, families

from statsscale._errors import StatsScaleError
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.copies import Overrides, shallow_copy
from statsscale._statsmodels.attributes.rules import (
    design,
    dropped,
    in_response_units,
    later,
    now,
    same,
    withheld,
)
from statsscale._statsmodels.families.common_attributes import converted_cov, converted_scale
from statsscale._statsmodels.families.family import Family
from statsscale._statsmodels.families.glm_fitting import GEE_FITTING, GLM_FITTING, gee_weights
from statsscale._statsmodels.families.influence import (
    Equations,
    Influence,
    fixed_scale,
    model_groups,
    scaling_factor,
)
from statsscale._statsmodels.families.wording import Wording, link_name
from statsscale._transforms.moments import Weights
from statsscale._typing import Array, Model, Results

_COUNTS = families.Poisson, families.NegativeBinomial


def _fixed_scale(c: Change, old: Any) -> Any:
    """`scaletype` is the name of an estimator, or the number that the user fixed the scale at."""
    return old if isinstance(old, str) else float(converted_scale(c, old))


def _glm_equations(results: Results) -> Equations:
    model, mu = results.model, results.mu
    weights = model.iweights * model.n_trials * model.family.weights(mu)
    residuals = model.family.link.deriv(mu) * (model.endog - mu)

    def at(rows: Any) -> tuple[Array, Array, Array]:
        return model.exog[rows] * weights[rows, None], model.exog[rows], residuals[rows]

    return Equations(results.normalized_cov_params, at)


def _inflation(results: Results) -> float:
    """GEE has a factor of its own, and either may have been given its scale."""
    model, given = results.model, fixed_scale(results)
    factor = scaling_factor(results) * getattr(model, "scaling_factor", 1)
    if isinstance(model.scaletype, Real) and results.cov_type in ("nonrobust", "naive"):
        given = results.scale
    if given is None:
        return factor
    misses = model.endog - model.exog @ results.params - model._offset_exposure
    return float(factor * given * results.df_resid / np.sum(model.iweights * misses**2))


def _mean_name(results: Results) -> str:
    model = results.model
    if not isinstance(model.family, families.Binomial):
        return "{}"
    is_binary = np.all(model.n_trials == 1) and np.all(model.endog % 1 == 0)
    return "probability of {}" if is_binary else "proportion of {}"


def _ratio_name(model: Model) -> str | None:
    if link_name(model.family.link) != "log" or isinstance(model.family, _COUNTS):
        return None
    return "risk ratio" if isinstance(model.family, families.Binomial) else "ratio of means"


class GLM(Family):
    models = "GLM"
    wording = Wording(mean=_mean_name, ratio=_ratio_name)
    fitting = GLM_FITTING
    influence = Influence(_glm_equations, inflation=_inflation)
    results_rules = (
        Family.results_rules
        | same("family _data_attr_model _freq_weights _iweights _n_trials _var_weights")
        | later("_endog", lambda c, old: c.response(old))
        | withheld("results_wls")
        | dropped("_summary_statistics_cache")
    )
    model_rules = (
        Family.model_rules
        | same("family freq_weights var_weights iweights weights n_trials wnobs _optim_hessian")
        | same("_has_exposure _has_offset _has_freq_weights _has_var_weights")
        | same("_exposure_name _offset_name _freq_weights_name _var_weights_name")
        | now("scale", converted_scale)
        | now("scaletype", _fixed_scale)
        | later("offset _offset_exposure", in_response_units(1))
        | later("mu", lambda c, old: c.response(old))
        | design("_tmp_like_exog", lambda c, old: np.empty((len(old), old.shape[1] + c.gained())))
    )
    from_working = (
        "llf llnull deviance null_deviance pearson_chi2 resid_response resid_pearson resid_deviance"
    )

    def weights(self, model: Model) -> Weights | None:
        return Weights.of(model.var_weights, model.freq_weights, model.n_trials)

    def rank(self, model: Model) -> int | None:
        return int(model.df_model) + 1

    def is_linear(self, model: Model) -> bool:
        is_gaussian = isinstance(model.family, families.Gaussian)
        return is_gaussian and link_name(model.family.link) == "identity"

    def link(self, model: Model, part: str = "main") -> Any:
        return model.family.link


# Their parameters are correlations; the others hold variances, in the response's units.
_UNIT_FREE_DEPENDENCE = (
    cov_struct.Independence,
    cov_struct.Exchangeable,
    cov_struct.Autoregressive,
    cov_struct.Stationary,
    cov_struct.Unstructured,
)


def _own_structure(model: Model, structure: Any) -> Any:
    """Copy a dependence structure, which points back at its model and which a fit changes."""
    copy = shallow_copy(structure)
    copy.model = model
    return copy


def _cached_means(c: Change, old: list) -> list:
    return [(c.response(mean), c.response(linear)) for mean, linear in old]


class _ConvertedGEE(Overrides):
    def qic(self: Any, *args: Any, **keywords: Any) -> Any:
        return self._working.qic(*args, **keywords)


def _gee_equations(results: Results) -> Equations:
    model = results.model
    linear = model.exog @ results.params + model._offset_exposure
    mu, slopes = model.family.link.inverse(linear), model.mean_deriv(model.exog, linear)
    spread, left = np.sqrt(model.family.variance(mu)), np.empty_like(slopes)
    for i, label in enumerate(model.group_labels):
        at = model.group_indices[label]
        [left[at]] = model.cov_struct.covariance_matrix_solve(mu[at], i, spread[at], [slopes[at]])
    weights = gee_weights(model)
    return Equations.of(left, slopes * weights[:, None], (model.endog - mu) * weights)


class GEE(GLM):
    models = "GEE"
    fitting = GEE_FITTING
    influence = Influence(
        _gee_equations,
        model_groups,
        inflation=_inflation,
        is_sandwich=lambda results: results.cov_type != "naive",
        obstacle=lambda results: None if "cov_naive" in vars(results) else "the fit is penalised",
    )
    results_rules = (
        GLM.results_rules
        | same("_props ctol first_dep_update maxiter params_niter")
        | now("cov_robust cov_naive cov_robust_bc", converted_cov)
        | now("cov_struct", lambda c, old: c.model.cov_struct)
        | withheld("score_norm")
    )
    model_rules = (
        GLM.model_rules
        | same("groups group_indices group_labels num_group time time_li weights_li constraint")
        | same("dep_data update_dep ddof_scale scaling_factor _groups_name _dep_data_names")
        | now("cov_struct", lambda c, old: _own_structure(c.model, old))
        | now("_fit_history fit_history", lambda c, old: type(old)(list))
        | later("cached_means", _cached_means)
        | later("endog_li", lambda c, old: list(map(c.response, old)))
        | later("offset_li", lambda c, old: [c.times_factor(each, 1) for each in old])
        | design("exog_li", lambda c, old: c.model.cluster_list(c.matrix("main")))
    )
    mixins = (_ConvertedGEE,)

    def require_supported(self, model: Model) -> None:
        if model.constraint is not None:
            raise StatsScaleError(
                "Cannot convert a GEE fit with a constraint: statsmodels replaces its design. "
                "Write the constraint into the formula."
            )

    def weights(self, model: Model) -> Weights | None:
        return Weights.of(model.weights)

    def rank(self, model: Model) -> int | None:
        return None

    def copy_model(self, model: Model) -> Model:
        copy = super().copy_model(model)
        copy.cov_struct = _own_structure(copy, model.cov_struct)
        return copy

    def response_obstacle(self, model: Model) -> str | None:
        if self.is_linear(model) and not isinstance(model.cov_struct, _UNIT_FREE_DEPENDENCE):
            return f"the variances in its {type(model.cov_struct).__name__} cannot be converted"
        return super().response_obstacle(model)

    def model_covariance(self, results: Results) -> Array | None:
        return vars(results).get("cov_naive")


FAMILIES = [GLM(), GEE()]
