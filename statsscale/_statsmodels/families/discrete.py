"""Binary, multinomial and count models."""

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.discrete.discrete_model import Probit
from statsmodels.genmod.families import links

from statsscale._conversion.layout import Coefficients, Layout
from statsscale._likelihood import densities
from statsscale._likelihood.likelihood import Likelihood
from statsscale._likelihood.rows import Predictor, RowLikelihood
from statsscale._likelihood.smooth import Smooth, exp
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.rules import now, same
from statsscale._statsmodels.families.common_attributes import plus_gained
from statsscale._statsmodels.families.counts import count_parts, log_factorials, offset_of
from statsscale._statsmodels.families.family import Family
from statsscale._statsmodels.families.fitting import (
    Fitting,
    Keywords,
)
from statsscale._statsmodels.families.influence import Equations, Influence
from statsscale._statsmodels.families.response import Response
from statsscale._statsmodels.families.wording import Wording
from statsscale._typing import Array, Model, Results


def _by_factor(results: Results) -> Equations:
    """Return the score equations of a model with one linear predictor.

    Each row's score is its row of the design times a number, so no second design is needed.
    """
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


def binary_density(model: Model) -> densities.Density:
    return densities.probit if isinstance(model, Probit) else densities.logit


def _binary_likelihood(model: Model, keywords: Keywords) -> Likelihood:
    y = model.endog
    main = Predictor(model.exog, model.link(np.clip(y.mean(), 0.001, 0.999)), offset_of(model))
    return RowLikelihood(binary_density(model), [y], [main])


def _count_likelihood(model: Model, keywords: Keywords) -> Likelihood:
    density, predictors = count_parts(model, model, keywords.get("use_transparams", False))
    return RowLikelihood(density, [model.endog], predictors, -log_factorials(model))


class Binary(Discrete):
    models = "Logit Probit"
    wording = Wording(mean=lambda results: "probability of {}")
    fitting = Fitting(_binary_likelihood)
    influence = Influence(_by_factor)
    results_rules = Discrete.results_rules | same("_separation_etext")

    def link(self, model: Model, part: str = "main") -> Any:
        return model.link


class Poisson(Discrete):
    models = "Poisson"
    fitting = Fitting(_count_likelihood)
    influence = Influence(_by_factor)


class Dispersed(Discrete):
    models = "NegativeBinomial NegativeBinomialP GeneralizedPoisson"
    fitting = Fitting(_count_likelihood)
    model_rules = Discrete.model_rules | same(
        "_transparams parameterization loglike_method hessian score loglikeobs"
    )


def _cov_names(c: Change, old: pd.MultiIndex) -> pd.MultiIndex:
    outcomes = old.get_level_values(0).unique()
    return pd.MultiIndex.from_product((outcomes, c.family.exog_names(c)), names=old.names)


def _multinomial_likelihood(model: Model, keywords: Keywords) -> Likelihood:
    counts = np.maximum(np.bincount(model.endog, minlength=model.J), 0.5)
    predictors = [Predictor(model.exog, np.log(each / counts[0])) for each in counts[1:]]
    return RowLikelihood(densities.multinomial, [model.endog], predictors)


def _shares(*etas: Smooth) -> list[Smooth]:
    first = densities.multinomial(0, *etas)
    return [exp(first), *(exp(first + eta) for eta in etas)]


def _every_outcome(model: Model) -> pd.Index:
    return pd.Index(list(model._ynames_map.values()), name=model.data.cov_names.names[0])


def _refresh_multinomial(model: Model) -> None:
    model.df_model = float((model.K - 1) * (model.J - 1))
    model.df_resid = len(model.exog) - model.df_model - (model.J - 1)


class Multinomial(Discrete):
    """`params` has a column of coefficients for each outcome but the first."""

    models = "MNLogit"
    fitting = Fitting(_multinomial_likelihood, refresh=_refresh_multinomial)
    main_link = links.Logit()
    response = Response(lambda model: _shares, links.Logit(), outcomes=_every_outcome)
    wording = Wording(
        "log-odds against the first level of {}",
        ratio=lambda model: "odds ratio against the first level",
        mean=lambda results: "probability of each {}",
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


FAMILIES = [Binary(), Poisson(), Dispersed(), Multinomial()]
