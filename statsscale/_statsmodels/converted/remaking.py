"""Remaking results, their model and its data by their family's rules."""

from typing import Any

import numpy as np

from statsscale._conversion.parameter_map import Conversion
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.rules import dropped, fill, remake, same
from statsscale._statsmodels.families import family_of
from statsscale._statsmodels.versions import SPEC_ATTRIBUTE
from statsscale._typing import Results


def working_fit(source: Results, conversion: Conversion) -> Results:
    """Return `source` with its response multiplied as in `conversion`, and its own columns."""
    if conversion.factor == 1:
        return source
    model, family = source.model, family_of(source.model)
    change = Change(
        family,
        conversion.of_response_alone(),
        model,
        lambda part: getattr(model, family.matrices[part]),
    )
    return remake_results(source, change, [*family.working_mixins], [], [])


def remake_results(source: Results, change: Change, *mixins: list[Any]) -> Results:
    family, main = change.family, change.conversion.main
    descriptions = f"formula {SPEC_ATTRIBUTE} {family.formula_attribute} {family.spec_attribute}"
    own = same(descriptions)
    if change.conversion.own_recipe is not None:
        own = {} if main.target.engine.has_formulas else dropped(descriptions)
    olds = source, source.model, source.model.data
    rules = family.results_rules, family.model_rules | own, family.data_rules | own
    results, model, data = news = [
        remake(old, each, change, *extra)
        for old, each, extra in zip(olds, rules, mixins, strict=True)
    ]
    change.old_results, change.results, change.model, model.data = source, results, model, data
    results._change = model._change = data._change = change
    results._cache, change.names = {}, family.converted_names(change)
    with np.errstate(over="ignore", under="ignore"):
        for new, old, each in reversed(list(zip(news, olds, rules, strict=True))):
            fill(new, old, each, change)
    return results
