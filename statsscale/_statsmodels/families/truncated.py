"""Truncated count models, and the hurdle model that is made of two."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln
from statsmodels.genmod.families import links

from statsscale._conversion.layout import Coefficients, Layout, Unitless
from statsscale._likelihood import densities
from statsscale._likelihood.likelihood import Likelihood
from statsscale._likelihood.rows import RowLikelihood
from statsscale._likelihood.smooth import Smooth, exp, log, log_complement
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.copies import Overrides, cached
from statsscale._statsmodels.attributes.rules import design, now, same, withheld
from statsscale._statsmodels.families.common_attributes import inner_model, plus_gained
from statsscale._statsmodels.families.counts import count_parts, log_factorials
from statsscale._statsmodels.families.discrete import Discrete
from statsscale._statsmodels.families.fitting import (
    Fitting,
    Found,
    Keywords,
    named_method,
    refresh_rank,
    results_at,
    standing_in,
)
from statsscale._statsmodels.families.response import Response
from statsscale._statsmodels.families.two_part import RESULT_CLASSES
from statsscale._statsmodels.families.wording import Wording
from statsscale._typing import Array, Model, Results


def _truncated_likelihood(model: Model, keywords: Keywords) -> Likelihood:
    counts, predictors = count_parts(model.model_main, model)
    density = partial(densities.truncated, counts, int(model.truncation))
    return RowLikelihood(density, [model.endog], predictors, -log_factorials(model))


def _truncated_mean(model: Model) -> Callable[..., list[Smooth]]:
    counts, at = count_parts(model.model_main, model)[0], int(model.truncation)
    return lambda eta, *alpha: [_mean_above(counts, at, eta, *alpha)]


def _mean_above(counts: densities.Density, at: int, eta: Smooth, *alpha: Smooth) -> Smooth:
    mean, predictors = exp(eta), [eta, *map(log, alpha)]
    for k in range(1, at + 1):
        mean -= k * exp(counts(k, *predictors) - gammaln(k + 1))
    if at < 0:
        return mean
    return mean * exp(log_complement(densities.at_most(counts, at, *predictors)) * -1)


def score_obs(model: Model, params: Array) -> Array:
    """Stand in for the model's method, which logs the exposure twice and forgets `p`."""
    likelihood = _truncated_likelihood(model, {})
    return likelihood.scores(likelihood.point(np.asarray(params)))


def _get_predict_arrays(model: Model, *args: Any, **keywords: Any) -> tuple[Array, Any, float]:
    """Move the exposure into the offset, as the negative binomial fails on an array of them."""
    exog, offset, log_exposure = type(model)._get_predict_arrays(model, *args, **keywords)
    return exog, offset + log_exposure, 0.0


def _refresh_truncated(model: Model) -> None:
    refresh_rank(model)
    if hasattr(model, "exposure"):  # statsmodels hands the inner model its log, to be logged again
        model.model_main.exposure = model.exposure


class Truncated(Discrete):
    """`model.exog` has only the rows above the truncation point; `model.data` has all."""

    models = "TruncatedLFPoisson TruncatedLFNegativeBinomialP"
    keeps_rows = False
    fitting = Fitting(_truncated_likelihood, refresh=_refresh_truncated)
    wording = Wording(
        "linear predictor of the count part of {}",
        mean=lambda results: f"{{}}, given that it is above {results.model.truncation}",
        ratio=lambda model: "rate ratio before truncation",
    )
    response = Response(_truncated_mean, links.Log(), lowest=lambda model: model.truncation + 1)
    model_rules = (
        Discrete.model_rules
        | same(f"_null_drop_keys model_dist trunc truncation {RESULT_CLASSES}")
        | same("score_obs _get_predict_arrays")
        | design("model_main", lambda c, old: inner_model(c, old, c.matrix("main")))
    )

    def is_fitted(self, model: Model) -> Any:
        return model.data.endog > model.truncation

    def copy_model(self, model: Model) -> Model:
        copy = super().copy_model(model)
        if hasattr(model, "truncation"):  # and not its inner model
            for method in (score_obs, _get_predict_arrays):  # pickle saves only their names
                setattr(copy, method.__name__, MethodType(method, copy))
        return copy


def _half(c: Change, old: Model, rows: Any) -> Model:
    half = inner_model(c, old, c.matrix("main"))
    half.exog = half.exog[rows]
    half.model_main = inner_model(c, old.model_main, half.exog)
    return half


def _hurdle_likelihood(model: Model, keywords: Keywords) -> Likelihood:
    zeros, first = count_parts(model.model1.model_main, model)
    counts, second = count_parts(model.model2.model_main, model)
    share_of_zeros = np.clip(np.mean(model.endog == 0), 0.001, 0.999)
    first[0] = replace(first[0], start=np.log(-np.log(share_of_zeros)))
    density = partial(densities.hurdle, zeros, counts, len(first))
    return RowLikelihood(density, [model.endog], first + second, -log_factorials(model))


def _hurdle_mean(model: Model) -> Callable[..., list[Smooth]]:
    zeros, counts = (
        count_parts(each.model_main, model)[0] for each in (model.model1, model.model2)
    )
    split = 1 + model.model1.k_extra

    def mean(*parts: Smooth) -> list[Smooth]:
        at_zero = zeros(0, parts[0], *map(log, parts[1:split]))
        return [exp(log_complement(at_zero)) * _mean_above(counts, 0, *parts[split:])]

    return mean


def _from_halves(
    model: Model, fit_half: Callable[[Model, slice], Results], **keywords: Any
) -> Results:
    """Let statsmodels join two fits of our own, since 0.14 hands each half the whole start."""
    split = model.exog.shape[1] + model.model1.k_extra
    zero, count = fit_half(model.model1, slice(split)), fit_half(model.model2, slice(split, None))
    with (
        standing_in(model.model1, fit=lambda **_: zero),
        standing_in(model.model2, fit=lambda **_: count),
    ):
        return model.fit(**keywords)


def _hurdle_results(model: Model, found: Found, keywords: Keywords) -> Results:
    def fit_half(half: Model, at: slice) -> Results:
        own = found._replace(params=found.params[at], information=found.information[at, at])
        return results_at(half, own, {})

    return _from_halves(model, fit_half, **keywords)


def _run_hurdle(model: Model, keywords: Keywords) -> Results:
    def fit_half(half: Model, at: slice) -> Results:
        return named_method(half, keywords | {"start_params": keywords["start_params"][at]})

    return _from_halves(model, fit_half)


def _refresh_hurdle(model: Model) -> None:
    for each in (model, model.model1, model.model2):
        refresh_rank(each)


class _ConvertedHurdle(Overrides):
    @cached
    def bse(self: Any) -> Array:
        """statsmodels takes these from the two halves' own results."""
        if self.normalized_cov_params is None:
            return np.full(len(self.params), np.nan)
        return np.sqrt(np.diag(self.cov_params()))


class Hurdle(Discrete):
    """Both halves have the same design, and each is followed by its alpha if it has one.

    statsmodels fits them on bare arrays, so it names their coefficients const, x1, x2 and so on.
    They stand in the order of the design's columns, whose names are on the passed matrix.
    """

    models = "HurdleCountModel"
    fitting = Fitting(_hurdle_likelihood, _hurdle_results, _run_hurdle, _refresh_hurdle)
    wording = Wording(
        "linear predictor of each part of {}",
        ratio=lambda model: "rate ratio within the zero part or the count part",
        outcomes=lambda model: pd.Index(["zero", "count"], name="part"),
        parts={"zm_": ("zero part", "rate ratio"), "": ("count part", "rate ratio")},
    )
    response = Response(_hurdle_mean, links.Log())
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
        numbered = [f"x{j + 1}" for j in range(len(change.column_names()))]
        if constant is not None:
            numbered = [*numbered[:constant], "const", *numbered[constant:-1]]
        zero = [f"zm_{name}" for name in numbered + ["alpha"] * halves.model1.k_extra]
        return zero + numbered + ["alpha"] * halves.model2.k_extra


FAMILIES = [Truncated(), Hurdle()]
