"""The Bayesian mixed GLMs.

Their priors depend on the units, so what converts is the fitted posterior. Its parameters are the
fixed effects, the log SDs of the random effects, and the random effects themselves.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from statsscale._conversion.layout import Coefficients, Layout, Unitless
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.copies import Overrides, plain_class, shallow_copy
from statsscale._statsmodels.attributes.rules import later, now, same, withheld
from statsscale._statsmodels.families.common_attributes import plus_gained
from statsscale._statsmodels.families.family import Family
from statsscale._statsmodels.families.fitting import Fitting, Keywords
from statsscale._statsmodels.families.influence import Influence
from statsscale._statsmodels.families.wording import Wording
from statsscale._typing import Array, Model, Results


def _square(cov: Array) -> Array:
    """Return the posterior covariance as a matrix.

    Variational Bayes keeps only variances, but converted fixed effects are correlated.
    """
    return np.diag(cov) if cov.ndim == 1 else cov


def _fixed_spread(c: Change, old: Array) -> Array:
    cov, matrix = c.old_results._cov_params, c.conversion.main.matrix
    fixed = _square(cov[(slice(len(old)),) * cov.ndim])
    return np.sqrt(np.diag(matrix @ fixed @ matrix.T))


def _refusal(model: Model, keywords: Keywords) -> str:
    return (
        "its priors depend on the units, so other columns would give another model. Use "
        "scale(...) in its formula, fit it, and pass the results to unscale"
    )


def _leading_cov(results: Results) -> Array:
    count = results.model.k_fep + results.model.k_vcp
    return _square(results._cov_params[(slice(count),) * results._cov_params.ndim])


class _ConvertedBayes(Overrides):
    def summary(self: Any) -> Any:
        """It shows no random effect, so their covariance need not be built."""
        twin, change = shallow_copy(self), self._change
        twin._cov_params = change.conversion.cov(_leading_cov(change.old_results))
        return plain_class(self).summary(twin)


class BayesMixed(Family):
    models = "BinomialBayesMixedGLM PoissonBayesMixedGLM"
    names_all_parameters = False
    fitting = Fitting(refusal=_refusal)
    influence = Influence(obstacle=lambda results: "its priors penalise the fit")
    wording = Wording(
        mean=lambda results: "{} where the random effects are 0", other_label="log SD of {}"
    )
    mixins = (_ConvertedBayes,)
    results_rules = (
        {name: Family.results_rules[name] for name in ("model", "params")}
        | same("vcp_mean vcp_sd vc_mean vc_sd")
        | now("fe_mean", lambda c, old: c.conversion.main.matrix @ old)
        | now("fe_sd", _fixed_spread)
        | later("_cov_params", lambda c, old: c.conversion.cov(_square(old)))
        | withheld("optim_retvals")
    )
    model_rules = (
        Family.model_rules
        | same("exog_vc exog_vc2 family ident k_vc k_vcp vc_names vcp_names vcp_p verbose")
        | now("k_fep", plus_gained)
        | now("fep_names", lambda c, old: c.main_names)
        | now("names", lambda c, old: c.names[: len(old) + c.gained()])
        | withheld("fe_p")  # the prior's SD, per old unit
    )

    def names(self, model: Model) -> list[Any]:
        effects = model.vc_names or [f"RE_{j + 1}" for j in range(model.k_vc)]
        return [*model.fep_names, *model.vcp_names, *effects]

    def labels(self, model: Model) -> Any:
        return self.names(model)

    def layout(self, model: Model) -> Layout:
        return Layout([Coefficients(model.k_fep), Unitless(int(model.k_vcp + model.k_vc))])

    def unconverted_columns(self, model: Model) -> dict[str, Sequence[str]]:
        return {"the random effects": model.vc_names or ()}

    def link(self, model: Model, part: str = "main") -> Any:
        return model.family.link

    def covariance(self, results: Results) -> Array | None:
        return _square(results._cov_params)

    def reported_covariance(self, results: Results) -> Array | None:
        return _leading_cov(results)


FAMILIES = [BayesMixed()]
