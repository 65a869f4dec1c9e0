"""Putting converted results together from a family's rules."""

from functools import partial
from typing import Any

from statsmodels.base.model import LikelihoodModelResults

from statsscale._conversion.parameter_map import Conversion
from statsscale._conversion.recipe import Recipe
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.copies import from_working, overriding
from statsscale._statsmodels.attributes.rules import in_old_units
from statsscale._statsmodels.converted.checks import refuse_hidden_scaling, require_representable
from statsscale._statsmodels.converted.converted import Converted, Owned
from statsscale._statsmodels.converted.implied import ImpliedModel, ImpliedResults, ReadsDesigns
from statsscale._statsmodels.converted.inference import Inference
from statsscale._statsmodels.converted.influence import Influence
from statsscale._statsmodels.converted.null_fit import NullFit
from statsscale._statsmodels.converted.predictions import FittedValues, Predictions, ScaledColumns
from statsscale._statsmodels.converted.remaking import remake_results
from statsscale._statsmodels.converted.removal import RemovingData, WithoutData
from statsscale._statsmodels.converted.saving import Saved
from statsscale._statsmodels.converted.undetermined import UndeterminedMargins
from statsscale._statsmodels.families import family_of
from statsscale._statsmodels.kept import is_fitted_scaled
from statsscale._statsmodels.reading import rows
from statsscale._statsmodels.reading.fit import Fit
from statsscale._typing import Results


def convert(fit: Fit, conversion: Conversion, check_digits: bool = True) -> Results:
    """Build and check the results of `conversion`, wrapped as those that were passed."""
    refuse_hidden_scaling(fit, conversion)
    results = assemble(fit.source, conversion, fit.passed.own_recipe if fit.passed else None)
    if check_digits:
        require_representable(fit, conversion, results)
    if fit.wrapper is None:
        return results
    wrapped, rules = type(fit.wrapper)(results), fit.family.results_rules
    # statsmodels sets a few attributes on the wrapper itself.
    for name, value in vars(fit.wrapper).items():
        if name in rules and rules[name].kind == "same":
            setattr(wrapped, name, value)
        elif name not in rules and not name.startswith("_"):  # the user's
            results._withheld[name] = in_old_units(name)
    return wrapped


def assemble(source: Results, conversion: Conversion, previous: Recipe | None) -> Results:
    """Build converted results; `previous` made the results that they were converted from."""
    model, family = source.model, family_of(source.model)
    implied = bool(conversion.implied)
    as_fitted = family.from_working
    of_model: list[type] = [Owned]
    if implied:
        as_fitted += " fvalue f_pvalue"
        of_model = [ImpliedModel, overriding("predict loglike loglikeobs", ReadsDesigns), Owned]
    mixins: dict[type, Any] = {
        UndeterminedMargins: conversion.undetermined is not None,
        ImpliedResults: implied,
        overriding(family.reads_design, ReadsDesigns): implied,
        **dict.fromkeys(family.mixins, True),
        NullFit: is_fitted_scaled(model) and family.fitting.fits_null,
        overriding(as_fitted, from_working): True,
        FittedValues: not family.absorbs_constant,
        ScaledColumns: conversion.recipe.by_column and hasattr(model, "formula"),
        WithoutData: model.exog is None,
        Inference: isinstance(source, LikelihoodModelResults),
        **dict.fromkeys([Predictions, Influence, RemovingData, Saved, Converted], True),
    }
    change = Change(family, conversion, model, partial(rows.converted_matrix, model, conversion))
    results = remake_results(
        source, change, [each for each in mixins if mixins[each]], of_model, [Owned]
    )
    results._start(previous, assemble)
    return results
