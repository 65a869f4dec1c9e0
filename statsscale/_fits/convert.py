"""Assembling converted results."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.regression.linear_model import RegressionResults

from statsscale._algebra.design import Constants, Design
from statsscale._algebra.expansion import out_of_range
from statsscale._fits.checks import refuse_hidden_scaling
from statsscale._fits.conversion import Conversion, Recipe
from statsscale._fits.copies import shallow_copy
from statsscale._fits.families import family_of, require_equivariance
from statsscale._fits.inference import Inference
from statsscale._fits.influence import Influence
from statsscale._fits.mixed import Mixed
from statsscale._fits.model import convert_model
from statsscale._fits.names import flat_names
from statsscale._fits.notes import Annotated
from statsscale._fits.parts import read_parts
from statsscale._fits.results import Converted, LeastSquares, SamePredictions, WithImpliedTerms
from statsscale._fits.snapshot import snapshot, unwrap
from statsscale._fits.stored_values import convert_values, is_left_behind
from statsscale._rescaling import Rescaling
from statsscale._storage import restorer, stored
from statsscale._typing import Results


class Fit:
    """The original fit behind any results, converted or not, and the `recipe` that made those."""

    def __init__(self, results: Results) -> None:
        self.wrapper = type(results) if isinstance(results, ResultsWrapper) else None
        self.passed = unwrap(results)
        if isinstance(self.passed, Converted):
            self.source, self.recipe = snapshot(self.passed._source), self.passed._conversion.recipe
        else:
            family_of(self.passed.model)
            self.source, self.recipe = snapshot(self.passed), Recipe()
        self.model = self.source.model
        self.family = family_of(self.model)
        self.designs = read_parts(self.model)

    def conversion(self, recipe: Recipe, designs: Mapping[str, Design] | None = None) -> Conversion:
        repeats = self.source.params.shape[1] if self.source.params.ndim == 2 else 1
        return Conversion(self.family, designs or self.designs, recipe, repeats)

    def converted(self, conversion: Conversion) -> Results:
        """Build the results of `conversion`, wrapped as the passed ones were."""
        refuse_hidden_scaling(self.model, conversion)
        if conversion.response is not None:
            require_equivariance(self.model, self.model.endog_names)
        results = _assemble(self.source, conversion)
        if isinstance(self.passed, Converted):
            results._previous = self.passed._conversion.recipe
        return results if self.wrapper is None else self.wrapper(results)


class _Assembled(Converted):
    _previous: Recipe | None = None
    _overrides: Any = {}

    @cached_property
    def rescaling(self) -> Rescaling:
        """The map to these results' parameters from those of the results that were converted."""
        conversion, names = self._conversion, self.model.data.cov_names
        if self._previous is None:
            return Rescaling(conversion, self._source.model.data.cov_names, names)
        fit = Fit(self._source)
        earlier = fit.converted(fit.conversion(self._previous))
        recipe = conversion.recipe
        recipe = recipe if recipe.given != self._previous.given else replace(recipe, given={})
        step = fit.conversion(recipe, earlier._conversion.targets)
        return Rescaling(step, earlier.model.data.cov_names, names, only=conversion)

    def __reduce_ex__(self, protocol: Any) -> tuple:
        state = {
            "source": self._source,
            "recipe": _plain_recipe(self._conversion.recipe),
            "previous": self._previous and _plain_recipe(self._previous),
            "kept": {n: v for n, v in vars(self).items() if is_left_behind(n) or n == "_use_t"},
        }
        return stored("converted", state)


def _remove_data(self: Any) -> None:
    if isinstance(self, LeastSquares):
        self.scale, self.nobs  # noqa: B018  the table needs them
    vars(self).pop("_working", None)
    self._source.remove_data()
    plain = object.__new__(self._plain_class)  # GLM's method fails on a subclass in 0.14
    plain.__dict__ = vars(self)
    plain.remove_data()


def _get_robustcov_results(self: Any, *args: Any, **keywords: Any) -> Results:
    if "scale" in keywords or "fixed" in str((*args, keywords.get("cov_type"))[0]):
        keywords["scale"] = keywords.get("scale", 1.0) / self._conversion.factor**2
    in_place = keywords.pop("use_self", False)
    source = snapshot(self._source)
    source.use_t = self.use_t
    results = _assemble(source.get_robustcov_results(*args, **keywords), self._conversion)
    results._previous = self._previous
    if in_place:
        self.__dict__ = vars(results)
    return self if in_place else results


class _Refitting:
    _overrides = {"remove_data": _remove_data, "get_robustcov_results": _get_robustcov_results}


def _assemble(source: Results, conversion: Conversion) -> Results:
    features = {
        WithImpliedTerms: conversion.implied,
        Annotated: conversion.implied,
        Mixed: "random" in conversion.family.parts,
        LeastSquares: isinstance(source, RegressionResults),
        SamePredictions: conversion.family.predicts_from_main,
        Influence: True,
        _Refitting: True,
        Inference: isinstance(source, LikelihoodModelResults),
        _Assembled: True,
        Converted: True,
    }
    results = shallow_copy(source, *(mixin for mixin, applies in features.items() if applies))
    results._source, results._conversion = source, conversion
    results.model = model = convert_model(source.model, conversion)
    for owned, path in ((model, "model"), (model.data, "model.data")):
        owned._owner, owned._path = results, path
    with np.errstate(over="ignore", under="ignore"):
        convert_values(
            results, source, conversion.family, conversion.factor, conversion.params, conversion.cov
        )
    results._params_at_first = results.params.copy()
    if "constraints" in vars(results):
        results._defer({"constraints": lambda: _constraints(results)})
    _require_in_range(results, source)
    return results


def _constraints(results: Results) -> Any:
    """Write the constraints of ``fit_constrained`` in the converted coefficients."""
    fitted, matrix = results._source.constraints, results._map
    left = (
        fitted.coefs @ np.linalg.pinv(matrix[:, :-1])
        if results._conversion.implied
        else (np.linalg.solve(matrix[:, :-1].T, fitted.coefs.T).T)
    )
    right = fitted.constants + (left @ matrix[:, -1]).reshape(np.shape(fitted.constants))
    return type(fitted)(left, right, flat_names(results))


def _require_in_range(results: Results, source: Results) -> None:
    """Refuse a table in which a number has overflowed, or a variance has vanished."""
    lost = ~np.isfinite(results.params.ravel("F")) & np.isfinite(source.params).all()
    for name in ("cov_params_default", "normalized_cov_params"):
        before, after = vars(source).get(name), vars(results).get(name)
        if before is not None and np.isfinite(before).all():
            spread = np.sqrt(abs(np.diag(before)))[:, None]
            with np.errstate(all="ignore"):
                size = abs(results._conversion.apply(spread))[:, 0]
            lost |= np.isinf(np.diag(after)) | (size > 1e153) | ((size > 0) & (size < 1e-153))
    if lost.any():
        raise out_of_range(flat_names(results)[np.argmax(lost)])


def _plain_recipe(recipe: Recipe) -> dict[str, Any]:
    def plain(constants: Mapping[str, Constants]) -> dict[str, Any]:
        return {name: (c.center.tolist(), c.scale.tolist()) for name, c in constants.items()}

    standard = recipe.standard
    return {
        "given": plain(recipe.given),
        "standard": None if standard is None else {p: plain(c) for p, c in standard.items()},
        "by_column": recipe.by_column,
    }


def _read_recipe(plain: dict[str, Any]) -> Recipe:
    def read(constants: dict[str, Any]) -> dict[str, Constants]:
        return {name: Constants.of(*pair) for name, pair in constants.items()}

    standard = plain["standard"]
    return Recipe(
        read(plain["given"]),
        None if standard is None else {part: read(each) for part, each in standard.items()},
        plain["by_column"],
    )


@restorer("converted")
def _restore(state: dict[str, Any]) -> Results:
    fit = Fit(state["source"])
    results = fit.converted(fit.conversion(_read_recipe(state["recipe"])))
    results._previous = state["previous"] and _read_recipe(state["previous"])
    vars(results).update(state["kept"])
    return results
