"""Truncated count models, and the hurdle model that is made of two."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg

from statsscale._conversion.layout import Coefficients, Layout, Unitless
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.copies import Overrides, cached
from statsscale._statsmodels.attributes.rules import design, now, same, withheld
from statsscale._statsmodels.families.common_attributes import inner_model, plus_gained
from statsscale._statsmodels.families.discrete import Discrete, Dispersed
from statsscale._statsmodels.families.family import refresh_rank
from statsscale._statsmodels.families.two_part import RESULT_CLASSES
from statsscale._statsmodels.families.wording import Wording
from statsscale._typing import Array, Model, Results


class _AboveZero(Dispersed):
    def intercept_only_start(self, null: Model) -> Array | None:
        """statsmodels' start ignores the truncation, and so its alpha can be negative."""
        level = np.log(null.endog.mean())
        return np.array([level if isinstance(s, Coefficients) else 1 for s, _ in self.layout(null)])


class Truncated(_AboveZero):
    """`model.exog` has only the rows above the truncation point; `model.data` has all."""

    models = "TruncatedLFPoisson TruncatedLFNegativeBinomialP"
    keeps_rows = False
    wording = Wording("linear predictor of the count part of {}", predicts_mean=False)
    model_rules = (
        Discrete.model_rules
        | same(f"_null_drop_keys model_dist trunc truncation {RESULT_CLASSES}")
        | design("model_main", lambda c, old: inner_model(c, old, c.matrix("main")))
    )

    def is_fitted(self, model: Model) -> Any:
        return model.data.endog > model.truncation


def _half(c: Change, old: Model, rows: Any) -> Model:
    half = inner_model(c, old, c.matrix("main"))
    half.exog = half.exog[rows]
    half.model_main = inner_model(c, old.model_main, half.exog)
    return half


def _halves(results: Results) -> list[Results]:
    return [results.results_zero._results, results.results_count._results]


class _ConvertedHurdle(Overrides):
    @cached
    def bse(self: Any) -> Array:
        """statsmodels takes these from the two halves' own results."""
        if self.normalized_cov_params is None:
            return np.full(len(self.params), np.nan)
        return np.sqrt(np.diag(self.cov_params()))


class Hurdle(_AboveZero):
    """Both halves have the same design, and each is followed by its alpha if it has one.

    statsmodels fits them on bare arrays, so it names their coefficients const, x1, x2 and so on.
    They stand in the order of the design's columns, whose names are on the passed matrix.
    """

    models = "HurdleCountModel"
    wording = Wording(
        "linear predictor of {}",
        predicts_mean=False,
        outcomes=lambda model: pd.Index(["zero", "count"], name="part"),
    )
    results_rules = Discrete.results_rules | withheld("results_zero results_count")
    model_rules = (
        Discrete.model_rules
        | same(f"k_extra1 k_extra2 {RESULT_CLASSES}")
        | now("k_exog", plus_gained)
        | design("model1", lambda c, old: _half(c, old, slice(None)))
        | design("model2", lambda c, old: _half(c, old, c.old_model.endog > 0))
    )
    mixins = (_ConvertedHurdle,)

    def names(self, model: Model) -> list[Any]:
        return [f"zm_{name}" for name in model.model1.exog_names] + model.model2.exog_names

    def layout(self, model: Model) -> Layout:
        width = len(model.model2.exog_names) - model.model2.k_extra
        zero = Coefficients(width, prefix="zm_"), Unitless(model.model1.k_extra)
        return Layout([*zero, Coefficients(width), Unitless(model.model2.k_extra)])

    def column_names(self, model: Model, part: str) -> list[Any]:
        numbered = super().column_names(model, part)
        return list(getattr(model.data.orig_exog, "columns", numbered))

    def converted_names(self, change: Change) -> list[Any]:
        if not change.gained():
            return self.names(change.old_model)
        constant, halves = change.conversion.main.target.intercept_column, change.old_model
        numbered = [f"x{j + 1}" for j in range(len(change.column_names()) - (constant is not None))]
        if constant is not None:
            numbered.insert(constant, "const")
        zero = [f"zm_{name}" for name in numbered + ["alpha"] * halves.model1.k_extra]
        return zero + numbered + ["alpha"] * halves.model2.k_extra

    def refresh(self, model: Model) -> None:
        for each in (model, model.model1, model.model2):
            refresh_rank(each)

    def intercept_only(self, model: Model) -> Model:
        keywords: dict[str, Any] = {}
        for half, kind, power in ((model.model1, "zerodist", "pzero"), (model.model2, "dist", "p")):
            if half.k_extra:
                keywords |= {kind: "negbin", power: half.model_main.parameterization}
        return type(model)(model.endog, np.ones((len(model.endog), 1)), **keywords)

    def inverse_information(self, results: Results) -> Array:
        return scipy.linalg.block_diag(
            *(Truncated().inverse_information(half) for half in _halves(results))
        )

    def score(self, results: Results) -> Array:
        return np.concatenate([half.model.score(half.params) for half in _halves(results)])


FAMILIES = [Truncated(), Hurdle()]
