"""Models with a second design: zero-inflated counts, and beta regression with its precision."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from statsmodels.genmod.families import links

from statsscale._algebra.columns import column_design
from statsscale._algebra.design import Design
from statsscale._conversion.layout import Coefficients, Layout, Unitless
from statsscale._errors import StatsScaleError
from statsscale._likelihood import densities
from statsscale._likelihood.likelihood import Boundary, Likelihood
from statsscale._likelihood.rows import Predictor, RowLikelihood
from statsscale._likelihood.smooth import Smooth, exp
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.copies import Overrides, cached, shallow_copy
from statsscale._statsmodels.attributes.rules import design, now, same
from statsscale._statsmodels.families.common_attributes import (
    GENERIC_RESULTS,
    inner_model,
    plus_gained,
)
from statsscale._statsmodels.families.counts import count_parts, log_factorials
from statsscale._statsmodels.families.discrete import Discrete, binary_density
from statsscale._statsmodels.families.family import Family
from statsscale._statsmodels.families.fitting import Fitting, Keywords, refresh_rank
from statsscale._statsmodels.families.response import Response
from statsscale._statsmodels.families.wording import Wording
from statsscale._statsmodels.kept import bases_of
from statsscale._transforms.columns import as_pandas
from statsscale._typing import Array, Model

RESULT_CLASSES = "result_class result_class_wrapper result_class_reg result_class_reg_wrapper"
# Expected numbers of excess zeros, in all the rows together.
_NO_INFLATION = 1e-5  # with fewer, the inflation is at 0
_START_WITHOUT = 1e-9  # well within that


class _ConvertedInflated(Overrides):
    @cached
    def fittedvalues(self: Any) -> Any:
        """statsmodels takes the leading parameters here, whichever part's, so this has units."""
        return self.model.exog @ self.params[: self.model.exog.shape[1]]


class _InflatedLikelihood(RowLikelihood):
    def __init__(self, model: Model, keywords: Keywords) -> None:
        counts, predictors = count_parts(model.model_main, model)
        self.link = model.model_infl.link
        self.zeros = np.clip(np.mean(model.endog == 0), 0.01, 0.99)  # only for starts
        inflation = Predictor(model.exog_infl, self.link(self.zeros / 2))
        density = partial(densities.inflated, counts, binary_density(model.model_infl))
        super().__init__(density, [model.endog], [inflation, *predictors], -log_factorials(model))

    def restarts(self, point: Array, is_interior: bool) -> Iterable[Array]:
        """List starts with other shares of excess zeros.

        Either part can explain the zeros, so try no inflation, a little, and all of them.
        """
        yield from super().restarts(point, is_interior)
        for share, base in [
            (_START_WITHOUT / self.rows, point),
            (self.zeros / 50, point),
            (self.zeros, self.starts[0]),
        ]:
            start = base.copy()
            start[self.places[0]] = self.predictors[0].at_level(self.link(share))
            yield start

    def boundaries(self, point: Array) -> list[Boundary]:
        found, inflation = super().boundaries(point), self.predictors[0]
        largest = self.link.inverse(inflation.values(point[self.places[0]]).max())
        if largest < _NO_INFLATION / self.rows:
            text = "the inflation ({}) is at 0, as there are no excess zeros"
            found.append(Boundary(range(inflation.width), text))
        return found


def _inflated_mean(model: Model) -> Callable[..., list[Smooth]]:
    extra_zero = binary_density(model.model_infl)
    return lambda zeta, eta, *alpha: [exp(eta + extra_zero(0, zeta))]


def _refresh_inflated(model: Model) -> None:
    refresh_rank(model)
    refresh_rank(model.model_main)


class ZeroInflated(Discrete):
    models = "ZeroInflatedPoisson ZeroInflatedGeneralizedPoisson ZeroInflatedNegativeBinomialP"
    matrices: Mapping[str, str] = {"main": "exog", "inflation": "exog_infl"}
    fitting = Fitting(_InflatedLikelihood, refresh=_refresh_inflated)
    wording = Wording(
        "linear predictor of the count part of {}",
        ratio=lambda model: "rate ratio of the count part",
        parts={"": ("count part", "rate ratio"), "inflate_": ("inflation part", "odds ratio")},
    )
    response = Response(_inflated_mean, links.Log())
    model_rules = (
        Discrete.model_rules
        | same(f"_hessian_inflate _no_exog_infl _null_drop_keys {RESULT_CLASSES}")
        | same("distribution infl inflation")
        | now("k_exog", plus_gained)
        | now("k_extra k_inflate", lambda c, old: old + c.gained("inflation"))
        | design("exog_infl", lambda c, old: c.matrix("inflation"))
        | design("model_main", lambda c, old: inner_model(c, old, c.matrix("main")))
        | design(
            "model_infl", lambda c, old: inner_model(c, old, c.matrix("inflation"), "inflation")
        )
    )

    mixins = (_ConvertedInflated,)

    def layout(self, model: Model) -> Layout:
        inflation = Coefficients(model.k_inflate, "inflation", "inflate_")
        main = Coefficients(len(model.exog_names) - model.k_extra)
        return Layout([inflation, main, Unitless(model.k_extra - model.k_inflate)])

    def as_passed(self, model: Model, part: str) -> Any:
        return (model if part == "main" else model.model_infl).data.orig_exog

    def copy_model(self, model: Model) -> Model:
        """Copy the model with its inner models.

        `predict` swaps the inner model's data, and leaves them swapped if it fails.
        """
        copy = super().copy_model(model)
        if "model_main" in vars(model):
            copy.model_main = shallow_copy(model.model_main)
        return copy

    def link(self, model: Model, part: str = "main") -> Any:
        return super().link(model) if part == "main" else model.model_infl.link


def _beta_likelihood(model: Model, keywords: Keywords) -> Likelihood:
    def inverse(link: Any, eta: Smooth) -> Smooth:
        at = eta.value
        return eta.through(link.inverse(at), link.inverse_deriv(at), link.inverse_deriv2(at))

    def density(y: Array, *etas: Smooth) -> Smooth:
        mean, precision = inverse(model.link, etas[0]), inverse(model.link_precision, etas[1])
        is_valid = mean.value.min() > 0 and mean.value.max() < 1 and precision.value.min() > 0
        return densities.beta(y, mean, precision) + (0 if is_valid else np.nan)

    y, link = model.endog, model.link_precision
    precision = max(y.mean() * (1 - y.mean()) / max(y.var(), 1e-12) - 1, 0.1)
    predictors = [
        Predictor(model.exog, model.link(y.mean())),
        Predictor(
            model.exog_precision, link(precision), unit=abs(link.deriv(precision) * precision)
        ),
    ]
    likelihood = RowLikelihood(density, [y], predictors)
    likelihood.is_discrete = False
    return likelihood


class Beta(Family):
    models = "BetaModel"
    matrices: Mapping[str, str] = {"main": "exog", "precision": "exog_precision"}
    fitting = Fitting(_beta_likelihood, refresh=lambda model: None)
    wording = Wording(parts={"precision-": ("precision", None)})
    results_rules = GENERIC_RESULTS | same("df_lr_null df_resid_null k_null")
    model_rules = (
        Family.model_rules
        | same("_null_drop_keys hess_type link link_precision results_class results_class_wrapper")
        | now("nparams", lambda c, old: len(c.names))
        | design("exog_precision", lambda c, old: c.matrix("precision"))
    )
    from_working = f"{Family.from_working} resid resid_pearson fitted_precision"

    def layout(self, model: Model) -> Layout:
        precision = Coefficients(model.exog_precision.shape[1], "precision", "precision-")
        return Layout([Coefficients(len(model.exog_names) - precision.size), precision])

    def as_passed(self, model: Model, part: str) -> Any:
        return model.data.orig_exog if part == "main" else _precision_columns(model)

    def describe_columns(self, model: Model, part: str, intercept: int | None) -> Design | None:
        is_numbered = part == "precision" and self.column_names(model, part)[0] == "1"
        has_formula = hasattr(model, "formula")
        return _identify_precision(model, intercept) if is_numbered and has_formula else None

    def link(self, model: Model, part: str = "main") -> Any:
        return model.link if part == "main" else None

    def converted_names(self, change: Change) -> list[Any]:
        """Columns that statsmodels only numbered are numbered again."""
        names, count = super().converted_names(change), len(change.column_names("precision"))
        if self.column_names(change.old_model, "precision")[0] == "1":
            names[-count:] = [f"precision-{j + 1}" for j in range(count)]
        return names


def _precision_columns(model: Model) -> Any:
    bases = bases_of(model)
    return bases["precision"].design if "precision" in bases else model.exog_precision


def _identify_precision(model: Model, intercept: int | None) -> Design:
    """Identify the columns of a precision formula, of which statsmodels keeps only numbers."""
    frame = as_pandas(model.data.frame).select_dtypes("number")
    names, indicators = [], {}
    for j, column in enumerate(np.asarray(_precision_columns(model)).T):
        equal = [name for name, values in frame.items() if np.array_equal(values, column)]
        if np.isin(column, (-1, 0, 1)).all() and not equal:
            equal = [f"precision-{j + 1}"]
            indicators[equal[0]] = "bool"
        if not equal:
            raise StatsScaleError(
                f"Cannot convert precision-{j + 1}: statsmodels kept neither the precision formula "
                "nor its constants, so its units are unknown. Pass exog_precision as a DataFrame "
                "from patsy.dmatrix(..., return_type='dataframe')."
            )
        names.append(equal[0] if j != intercept else "Intercept")
    identified = column_design(names, intercept)
    identified.engine.dtypes = indicators
    return identified


FAMILIES = [ZeroInflated(), Beta()]
