"""How each model class lays out its parameters, and what it is invariant to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from statsmodels.genmod import cov_struct, families

from statsscale._errors import StatsScaleError
from statsscale._typing import Indices, Model, Results

# The model attribute that holds each part's design matrix.
MATRICES = {
    "main": "exog",
    "inflation": "exog_infl",
    "precision": "exog_precision",
    "random": "exog_re",
}


def _is_gaussian(model: Model) -> bool:
    return isinstance(model.family, families.Gaussian) and isinstance(
        model.family.link, families.links.Identity
    )


@dataclass(frozen=True)
class Family:
    """What converting needs to know about a model class.

    Attributes
    ----------
    parts
        The designs whose coefficients open `params`, in order; the rest have no units. "random"
        stands for the lower triangle of the random effects' covariance.
    constant
        Where a constant added to the linear predictor goes: to the "intercept", nowhere
        ("absorbed"), or to the first "threshold".
    is_linear
        Whether a model is equivariant to a shift and a scaling of its response.
    scale_power, cov_power
        The power of the response's unit in `results.scale`, and in what
        `normalized_cov_params` leaves out of the covariance.
    """

    parts: tuple[str, ...] = ("main",)
    constant: Literal["intercept", "absorbed", "threshold"] = "intercept"
    is_linear: Callable[[Model], bool] = lambda model: False
    scale_power: int = 2
    cov_power: int = 2

    def converted_scale(self, scale: Any, factor: float) -> Any:
        """Give `results.scale` for a response that is `factor` times as large."""
        return scale * np.float64(factor) ** self.scale_power

    @property
    def predicts_from_main(self) -> bool:
        """Whether a prediction depends on nothing converted but ``exog @ params``."""
        return self.constant == "intercept" and not {"inflation", "precision"} & set(self.parts)


def _always(model: Model) -> bool:
    return True


_FAMILIES = {
    name: family
    for names, family in [
        ("OLS WLS GLS GLSAR AR1GLS ReplicatesGLS", Family(is_linear=_always)),
        ("RLM", Family(is_linear=_always, scale_power=1)),
        ("QuantReg", Family(is_linear=_always, scale_power=0, cov_power=0)),
        ("GLM GEE", Family(is_linear=_is_gaussian)),
        ("MixedLM", Family(("main", "random"), is_linear=_always)),
        ("Logit Probit MNLogit Poisson GeneralizedPoisson", Family()),
        ("NegativeBinomial NegativeBinomialP", Family()),
        ("ZeroInflatedPoisson ZeroInflatedGeneralizedPoisson", Family(("inflation", "main"))),
        ("ZeroInflatedNegativeBinomialP", Family(("inflation", "main"))),
        ("BetaModel", Family(("main", "precision"))),
        ("PHReg ConditionalLogit ConditionalPoisson", Family(constant="absorbed")),
        ("OrderedModel", Family(constant="threshold")),
    ]
    for name in names.split()
}

# Their parameters are correlations; the others hold variances, in the response's units.
_UNIT_FREE_DEPENDENCE = (
    cov_struct.Independence,
    cov_struct.Exchangeable,
    cov_struct.Autoregressive,
    cov_struct.Stationary,
    cov_struct.Unstructured,
)


def family_of(model: Model) -> Family:
    """Look up the exact class: a subclass may lay out its parameters in any way."""
    name, package = type(model).__name__, type(model).__module__.partition(".")[0]
    if name not in _FAMILIES or package not in ("statsmodels", "statsscale"):
        raise StatsScaleError(
            f"Cannot convert a {name} fit: the layout of its parameters is not known. Use "
            "Rescaling.from_design(design_info).apply(...) on its coefficients."
        )
    if name == "GEE" and model.constraint is not None:
        raise StatsScaleError(
            "Cannot convert a GEE fit with a constraint: statsmodels replaces its design. "
            "Write the constraint into the formula."
        )
    return _FAMILIES[name]


def outcome_count(results: Results) -> int:
    """Count the sets of main coefficients; only a multinomial fit has several."""
    return results.params.shape[1] if results.params.ndim == 2 else 1


def main_positions(results: Results, width: int) -> Indices:
    """Place the `width` main coefficients in the flat parameters, with a row for each outcome."""
    positions = np.arange(outcome_count(results) * width).reshape(-1, width)
    return positions + getattr(results.model, "k_inflate", 0)


def require_equivariance(model: Model, response: str) -> None:
    name = type(model).__name__
    if not family_of(model).is_linear(model):
        cause = f"this {name} is not linear in it, so that would be another model"
    elif not isinstance(getattr(model, "cov_struct", None), (*_UNIT_FREE_DEPENDENCE, type(None))):
        cause = f"the variances in its {type(model.cov_struct).__name__} cannot be converted"
    else:
        return
    raise StatsScaleError(
        f"Cannot change the units of the response {response}: {cause}. Leave the response raw "
        "in the formula, and pass response=False to standardized."
    )
