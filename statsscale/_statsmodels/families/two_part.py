"""Models with a second design: zero-inflated counts, and beta regression with its precision."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from statsmodels.tools.numdiff import approx_fprime

from statsscale._algebra.columns import column_design
from statsscale._algebra.design import Design
from statsscale._conversion.layout import Coefficients, Layout, Unitless
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.copies import Overrides, cached, shallow_copy
from statsscale._statsmodels.attributes.rules import design, now, same
from statsscale._statsmodels.families.common_attributes import (
    GENERIC_RESULTS,
    inner_model,
    plus_gained,
)
from statsscale._statsmodels.families.discrete import Discrete, quasi_newton_keywords
from statsscale._statsmodels.families.family import Family, refresh_rank
from statsscale._statsmodels.families.wording import Wording
from statsscale._statsmodels.kept import bases_of
from statsscale._transforms.columns import as_pandas
from statsscale._typing import Model, Results

RESULT_CLASSES = "result_class result_class_wrapper result_class_reg result_class_reg_wrapper"


class _ConvertedInflated(Overrides):
    @cached
    def fittedvalues(self: Any) -> Any:
        """statsmodels takes the leading parameters here, whichever part's, so this has units."""
        return self.model.exog @ self.params[: self.model.exog.shape[1]]


class ZeroInflated(Discrete):
    models = "ZeroInflatedPoisson ZeroInflatedGeneralizedPoisson ZeroInflatedNegativeBinomialP"
    matrices: Mapping[str, str] = {"main": "exog", "inflation": "exog_infl"}
    wording = Wording("linear predictor of the count part of {}", predicts_mean=False)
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
        """`predict` swaps the inner model's data, and leaves them swapped if it fails."""
        copy = super().copy_model(model)
        if "model_main" in vars(model):
            copy.model_main = shallow_copy(model.model_main)
        return copy

    def link(self, model: Model, part: str = "main") -> Any:
        return super().link(model) if part == "main" else model.model_infl.link

    def fit_keywords(self, model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
        return quasi_newton_keywords(given)

    def finish_fit(self, results: Results) -> None:
        """statsmodels' Hessian overflows where a mean is in the hundreds; its score does not."""
        if results.normalized_cov_params is None and not self.influence.is_sandwich(results):
            hessian = approx_fprime(results.params, results.model.score, centered=True)
            results.normalized_cov_params = np.linalg.inv(-(hessian + hessian.T) / 2)

    def refresh(self, model: Model) -> None:
        refresh_rank(model)
        refresh_rank(model.model_main)

    def failure_cause(self, model: Model) -> str:
        return f"no excess of zeros, no overdispersion, or {super().failure_cause(model)}"


class Beta(Family):
    models = "BetaModel"
    matrices: Mapping[str, str] = {"main": "exog", "precision": "exog_precision"}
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

    def fit_keywords(self, model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
        return quasi_newton_keywords(given)

    def failure_cause(self, model: Model) -> str:
        return "a precision without bound, as some rows are fitted exactly"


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
