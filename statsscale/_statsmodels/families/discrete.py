"""Binary, multinomial and count models."""

import contextlib
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod import families
from statsmodels.genmod.families import links
from statsmodels.genmod.generalized_linear_model import GLM

from statsscale._conversion.layout import Coefficients, Layout, Unitless
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.rules import now, same
from statsscale._statsmodels.families.common_attributes import plus_gained
from statsscale._statsmodels.families.family import Family, refresh_rank
from statsscale._statsmodels.families.influence import Equations, Influence
from statsscale._statsmodels.families.wording import Wording
from statsscale._typing import Array, Model, Results


def quasi_newton_keywords(given: Mapping[str, Any], tolerance: float = 1e-8) -> dict[str, Any]:
    """Run BFGS until its estimates have the digits that Newton's method would give."""
    own = {} if "method" in given else {"method": "bfgs", "gtol": tolerance}
    return {"maxiter": 1000, "disp": 0, **own, **given}


def _by_factor(results: Results) -> Equations:
    """Each row's score is its row of the design times a number, so no second design is needed."""
    exog, factors = results.model.exog, results.model.score_factor(results.params)
    return Equations(results.normalized_cov_params, lambda rows: (exog[rows], None, factors[rows]))


def _trimmed(c: Change, old: Any) -> Array:
    return c.conversion.params(c.old_results.params) == 0


class Discrete(Family):
    main_link = links.Log()
    results_rules = (
        Family.results_rules
        | now("trimmed", _trimmed)
        | now("nnz_params", lambda c, old: np.count_nonzero(~_trimmed(c, old)))
    )
    model_rules = Family.model_rules | same("_check_rank raise_on_perfect_prediction")
    from_working = (
        f"{Family.from_working} resid resid_dev resid_generalized resid_misclassified "
        "resid_pearson resid_response"
    )

    def refresh(self, model: Model) -> None:
        refresh_rank(model)

    def second_attempts(self, model: Model, failed: Results | None) -> list[dict[str, Any]]:
        """BFGS at its own tolerance stops short of a boundary, where errors are still finite."""
        return [*super().second_attempts(model, failed), {"method": "bfgs"}]

    def newton_step(self, results: Results) -> Array | None:
        """A negative binomial's alpha may head for 0, where its derivatives are rounding error."""
        model, params = results.model, results.params.ravel("F")
        has_bound = "GeneralizedPoisson" not in type(model).__name__
        for segment, at in self.layout(model):
            is_alpha = has_bound and isinstance(segment, Unitless)
            if is_alpha and params[at][0] * max(model.endog.mean(), 1) < 1e-5:
                return -np.eye(len(params))[at.start]
        return super().newton_step(results)


class Binary(Discrete):
    models = "Logit Probit"
    influence = Influence(_by_factor)
    results_rules = Discrete.results_rules | same("_separation_etext")

    def link(self, model: Model, part: str = "main") -> Any:
        return model.link


class _Counts(Discrete):
    def second_attempts(self, model: Model, failed: Results | None) -> list[dict[str, Any]]:
        """Newton's first step overflows where a few counts dwarf the rest, but IRLS's does not."""
        attempts = super().second_attempts(model, failed)
        offset = getattr(model, "offset", 0) + getattr(model, "exposure", 0)
        offset = offset + np.zeros(len(model.endog))
        with warnings.catch_warnings(), contextlib.suppress(ValueError):
            warnings.simplefilter("ignore")
            slopes = GLM(model.endog, model.exog, families.Poisson(), offset).fit().params
            start = [
                slopes if isinstance(s, Coefficients) else [0.1] for s, _ in self.layout(model)
            ]
            attempts.append({"start_params": np.concatenate(start)})
        return attempts


class Poisson(_Counts):
    models = "Poisson"
    influence = Influence(_by_factor)


class Dispersed(_Counts):
    models = "NegativeBinomial NegativeBinomialP GeneralizedPoisson"
    model_rules = Discrete.model_rules | same(
        "_transparams parameterization loglike_method hessian score loglikeobs"
    )

    def fit_keywords(self, model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
        return quasi_newton_keywords(given)

    def failure_cause(self, model: Model) -> str:
        return f"no overdispersion (a Poisson model would do), or {super().failure_cause(model)}"


def _cov_names(c: Change, old: pd.MultiIndex) -> pd.MultiIndex:
    outcomes = old.get_level_values(0).unique()
    return pd.MultiIndex.from_product((outcomes, c.family.exog_names(c)), names=old.names)


class Multinomial(Discrete):
    """`params` has a column of coefficients for each outcome but the first."""

    models = "MNLogit"
    main_link = links.Logit()
    wording = Wording(
        "log-odds against the first level of {}",
        predicts_mean=False,
        outcomes=lambda model: model.data.cov_names.get_level_values(0).unique(),
    )
    names_all_parameters = False
    results_rules = Discrete.results_rules | same("J") | now("K", plus_gained)
    model_rules = Discrete.model_rules | same("J _ynames_map wendog") | now("K", plus_gained)
    data_rules = Discrete.data_rules | now("_cov_names", _cov_names)

    def names(self, model: Model) -> list[Any]:
        return list(model.exog_names) * (model.J - 1)

    def layout(self, model: Model) -> Layout:
        return Layout([Coefficients(model.K)] * (model.J - 1))

    def refresh(self, model: Model) -> None:
        model.df_model = float((model.K - 1) * (model.J - 1))
        model.df_resid = len(model.exog) - model.df_model - (model.J - 1)


FAMILIES = [Binary(), Poisson(), Dispersed(), Multinomial()]
