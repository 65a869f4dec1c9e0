"""The way in: from any results to the original fit, and from that to converted results."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.regression.linear_model import RegressionResults

from statsscale._algebra.design import Design
from statsscale._errors import StatsScaleError
from statsscale._fits.checks import refuse_hidden_scaling, require_in_range
from statsscale._fits.conversion import Conversion
from statsscale._fits.copies import Cached, Overrides, from_working, shallow_copy
from statsscale._fits.families import family_of, outcome_count, require_equivariance
from statsscale._fits.implied import NoSequentialAnova, WithImpliedTerms
from statsscale._fits.inference import Inference
from statsscale._fits.influence import Influence
from statsscale._fits.least_squares import LeastSquares
from statsscale._fits.mixed import Mixed
from statsscale._fits.model import convert_model
from statsscale._fits.notes import Annotated
from statsscale._fits.parts import read_parts
from statsscale._fits.predictions import SamePredictions, ScaledColumns
from statsscale._fits.recipe import Recipe
from statsscale._fits.results import Converted, RemovingData
from statsscale._fits.snapshot import snapshot, unwrap
from statsscale._fits.stored_values import convert_values, is_left_behind
from statsscale._rescaling import Rescaling
from statsscale._storage import restorer, stored
from statsscale._typing import Results

_SETTABLE = ("params", "scale", "cov_params_default", "cov_type", "cov_kwds")


class Fit:
    """The original fit behind any results.

    Attributes
    ----------
    passed
        The results as they were passed, unwrapped.
    source, model, designs
        A snapshot of the original fit, its model, and its designs by part.
    recipe
        What made `passed` from the original, or None if it is the original.
    """

    def __init__(self, results: Results) -> None:
        self.wrapper = type(results) if isinstance(results, ResultsWrapper) else None
        self.passed = original = unwrap(results)
        self.recipe: Recipe | None = None
        if isinstance(self.passed, Converted):
            if not self.passed._is_as_converted():
                raise StatsScaleError(
                    "The parameters or covariance of these converted results were changed "
                    "afterwards, which would be lost. Make that change on the original fit."
                )
            original, self.recipe = self.passed._source, self.passed._conversion.recipe
        self.given = self.recipe.given if self.recipe else {}
        self.family = family_of(original.model)
        self.source = snapshot(original)
        if hasattr(original, "use_t"):
            self.source.use_t = self.passed.use_t
        self.model = self.source.model
        self.designs = read_parts(self.model)

    def conversion(self, recipe: Recipe, designs: Mapping[str, Design] | None = None) -> Conversion:
        repeats = outcome_count(self.source)
        conversion = Conversion(self.family, designs or self.designs, recipe, repeats)
        if conversion.response is not None:
            require_equivariance(self.model, self.model.endog_names)
        return conversion

    def converted(self, conversion: Conversion) -> Results:
        """Build the results of `conversion`, wrapped as the passed ones were."""
        refuse_hidden_scaling(self.model, conversion)
        results = _assemble(self.source, conversion, self.recipe)
        return results if self.wrapper is None else self.wrapper(results)


def _assemble(source: Results, conversion: Conversion, previous: Recipe | None) -> Results:
    is_regression = isinstance(source, RegressionResults)
    features = {
        WithImpliedTerms: conversion.implied,
        Annotated: conversion.implied,
        NoSequentialAnova: conversion.implied and is_regression,
        Mixed: "random" in conversion.family.parts,
        LeastSquares: is_regression,
        SamePredictions: conversion.family.predicts_from_main,
        ScaledColumns: conversion.recipe.by_column and hasattr(source.model, "formula"),
        Inference: isinstance(source, LikelihoodModelResults),
    }
    mixins = [mixin for mixin, applies in features.items() if applies]
    results = shallow_copy(source, *mixins, Influence, RemovingData, _SameFit, _Replayable)
    results._source, results._conversion, results._previous = source, conversion, previous
    results.model = convert_model(source.model, conversion, results)
    with np.errstate(over="ignore", under="ignore"):
        convert_values(results, source, conversion.factor, conversion.params, conversion.cov)
    results._remember()
    require_in_range(results, source)
    return results


class _SameFit(Overrides):
    llf = from_working()
    bcov_scaled = Cached(lambda self, name: self._conversion.cov(getattr(self._source, name)))

    def get_robustcov_results(self: Any, *args: Any, **keywords: Any) -> Results:
        if (*args, keywords.get("cov_type"))[0] in ("fixed scale", "fixed_scale"):
            keywords["scale"] = keywords.get("scale", 1.0) / self._conversion.factor**2
        in_place = keywords.pop("use_self", False)
        source = snapshot(self._source)
        source.use_t = self.use_t
        robust = source.get_robustcov_results(*args, **keywords)
        results = _assemble(robust, self._conversion, self._previous)
        if in_place:
            self.__dict__ = results.__dict__
        return self if in_place else results


class _Replayable(Converted):
    """Results that can be made again from the original fit and a recipe."""

    _previous: Recipe | None  # what made the results that these were converted from

    @cached_property
    def rescaling(self) -> Rescaling:
        """The map to these results' parameters from those of the results that were converted."""
        conversion, names = self._conversion, self.model.data.cov_names
        if self._previous is None:
            return Rescaling(conversion, self._source.model.data.cov_names, names)
        fit = Fit(self._source)
        earlier = fit.converted(fit.conversion(self._previous))
        given = {n: c for n, c in conversion.recipe.given.items() if n not in self._previous.given}
        step = fit.conversion(replace(conversion.recipe, given=given), earlier._conversion.targets)
        rows = step.rows_of(conversion, len(names))
        return Rescaling(step, earlier.model.data.cov_names, names, rows)

    def __reduce_ex__(self, protocol: Any) -> tuple:
        changed = () if self._is_as_converted() else _SETTABLE
        kept = {
            n: v for n, v in vars(self).items() if is_left_behind(n) or n in ("_use_t", *changed)
        }
        state = {
            "source": self._source,
            "recipe": self._conversion.recipe.to_plain(),
            "previous": self._previous and self._previous.to_plain(),
            "kept": kept,
        }
        return stored("converted", state)


@restorer("converted")
def _restore(state: dict[str, Any]) -> Results:
    fit = Fit(state["source"])
    fit.recipe = state["previous"] and Recipe.from_plain(state["previous"])
    results = fit.converted(fit.conversion(Recipe.from_plain(state["recipe"])))
    results.__dict__.update(state["kept"])
    return results
