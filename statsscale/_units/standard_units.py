"""Choosing and learning the constants that standardize a fit."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from statsscale._algebra.design import Constants
from statsscale._algebra.forms import atoms, shared_atoms, whole_powers
from statsscale._conversion.recipe import Recipe
from statsscale._errors import StatsScaleError, require_choice, require_known, spelt_as
from statsscale._statsmodels.reading.fit import Fit
from statsscale._transforms.columns import Columns, by_name
from statsscale._transforms.constants import Options, learn
from statsscale._transforms.moments import Moments, moments
from statsscale._units.inputs import Input, inputs_of, statistics_in, two_values

_TERM = "standardized(), where exclude can leave it raw"


class Learnt(NamedTuple):
    """An input that is standardized: by what rule, to what constants, and from what moments."""

    input: Input
    options: Options
    constants: Constants
    seen: Moments | None


@dataclass(frozen=True)
class StandardUnits:
    """The options of `standardized`, which describes them."""

    response: bool | None = None
    center: Any = True
    scale: Any = True
    ddof: float = 1
    only: Collection[str] | None = None
    exclude: Collection[str] = ()
    binary: str | None = None
    method: str = "inputs"

    def names_in(self, fit: Fit) -> list[str]:
        """List the names by which the options may refer to this fit's inputs."""
        return _names_of(inputs_of(fit, opened_recipe(fit), self.method == "columns"))

    def learn(
        self, fit: Fit, raw: Recipe, elsewhere: Collection[str] = ()
    ) -> tuple[Recipe, list[Learnt]]:
        """Return the recipe for these units, given the fit's `opened_recipe` as `raw`.

        The options may also hold names from `elsewhere`, which are passed over.
        """
        if self.method == "levels":
            raise StatsScaleError(
                "method='levels' gives each level its own SD of the response, so no one fit has "
                "those coefficients. Pass it to coefficients."
            )
        require_choice("method", self.method, ["inputs", "columns"])
        require_choice("binary", self.binary, ["scale", "center", "keep", None])
        inputs = inputs_of(fit, raw, self.method == "columns")
        return self._spelt_as(_names_of(inputs))._learn(fit, raw, inputs, elsewhere)

    def _learn(
        self, fit: Fit, raw: Recipe, inputs: list[Input], elsewhere: Collection[str]
    ) -> tuple[Recipe, list[Learnt]]:
        by_column = self.method == "columns"
        for option in ("center", "scale"):
            require_known(
                by_name(getattr(self, option)) or (),
                [*(each.label for each in inputs), *elsewhere],
                option,
            )
        known = [*_names_of(inputs), *elsewhere]
        require_known(listed(self.only), known, "only")
        require_known(listed(self.exclude), known + _factor_names(fit), "exclude")

        learnt = []
        standard: dict[str, dict[str, Constants]] = {part: {} for part in fit.designs}
        chosen = self._chosen(fit, inputs)
        partners = self._partners(fit, raw, inputs, chosen)
        for each in (*chosen, *partners):
            columns = Columns(np.empty((0, each.width)), [each.label] * each.width, _TERM)
            if (options := self._options(each, columns, each in partners)) is None:
                continue
            seen = weights = None
            if not options.is_fixed:
                weights, columns = fit.weights, replace(columns, values=each.values())
                seen = moments(columns.values, weights)
            standard[each.part][each.key] = each.settled(learn(columns, options, weights, seen))
            learnt.append(Learnt(each, options, standard[each.part][each.key], seen))
        shared = {
            part: [key for key in keys if key in standard[part]]
            for part, keys in (raw.shared or {}).items()
        }
        recipe = replace(raw, standard=standard, by_column=by_column, shared=shared)
        return fit.with_constant(recipe), learnt

    def _spelt_as(self, known: list[str]) -> "StandardUnits":
        """Respell the calls that the options name, which may have been typed with other spaces."""
        changes: dict[str, Any] = {}
        for option, given in vars(self).items():
            if (mapping := by_name(given)) is not None:
                changes[option] = {spelt_as(name, known): each for name, each in mapping.items()}
            elif option in ("only", "exclude") and given is not None:
                changes[option] = [spelt_as(name, known) for name in listed(given)]
        return replace(self, **changes)

    def _chosen(self, fit: Fit, inputs: Sequence[Input]) -> list[Input]:
        exclude = listed(self.exclude)
        only = _names_of(inputs) if self.only is None else listed(self.only)
        response = self.response
        if response is None and self.only is not None:
            response = any(each.is_named(only) for each in inputs if each.part == "response")
        if response:
            fit.require_linear()
        elif response is None:
            response = fit.family.is_linear(fit.model)

        def is_intercept(each: Input) -> bool:
            """Dummies that add up to 1 stand in for the intercept, and centring would lose it."""
            is_share = each.label in fit.raw_recipe.constant_weights.get(each.part, ())
            return is_share and len(np.unique(each.values())) <= 2

        return [
            each
            for each in inputs
            if (response if each.part == "response" else each.is_named(only))
            and not (each.is_named(exclude) or is_intercept(each))
        ]

    def _partners(
        self, fit: Fit, raw: Recipe, inputs: Sequence[Input], chosen: Sequence[Input]
    ) -> list[Input]:
        """List the inputs outside `only` that share a term with one in it, and so are centred.

        Left raw, they would make its coefficient the slope where they are 0.
        """
        if self.only is None or self.method == "columns":
            return []
        named, together = {each.key for each in chosen}, set()
        for part in fit.layout.parts:
            design, units = fit.designs[part], replace(raw, standard={}).units(part)
            for term in design.terms:
                forms = (units.open(f, design.engine) for f in term.factors if f.levels is None)
                keys = {key for form in forms for key in atoms(form)}
                together |= keys if keys & named else set()
        wider = replace(self, only=None, response=False)._chosen(fit, inputs)
        return [each for each in wider if each.key in together - named]

    def _options(self, each: Input, columns: Columns, is_partner: bool) -> Options | None:
        """Settle the centre and the scale of one input, or return None to leave it raw."""
        center, scale = (_option(given, each) for given in (self.center, self.scale))
        binary = self.binary or ("center" if isinstance(scale, str) and scale == "2sd" else "scale")
        is_set = each.label in (by_name(self.scale) or ()) and self.binary is not None
        applies = binary != "scale" and each.part != "response" and each.width == 1 and not is_set
        if applies and (ends := two_values(each.values())):
            center, scale = (
                (center, float(ends[1] - ends[0])) if binary == "center" else (False, False)
            )
        if is_partner:  # a number given for all is meant for those in `only`
            is_own = by_name(self.center) is not None or isinstance(center, bool | str)
            center, scale = center if is_own else True, False
        if center is False and scale is False:
            return None
        return Options.read(columns, center, "sd" if scale is True else scale, self.ddof)


def opened_recipe(fit: Fit) -> Recipe:
    """Return the recipe for raw units, with what decides which expressions are inputs."""
    raw = replace(fit.raw_recipe, statistics=statistics_in(fit))
    designs = {part: fit.designs[part] for part in fit.layout.parts}
    raw = replace(raw, whole={p: whole_powers(each, raw.units(p)) for p, each in designs.items()})
    return replace(raw, shared={p: shared_atoms(each, raw.units(p)) for p, each in designs.items()})


def _names_of(inputs: Sequence[Input]) -> list[str]:
    return [name for each in inputs for name in (each.label, *each.variables)]


def _factor_names(fit: Fit) -> list[str]:
    """Name the factors and their variables. Those that are no inputs are left raw anyway."""
    factors = (factor for design in fit.designs.values() for factor in design.factors)
    return [name for factor in factors for name in (factor.name, *factor.variables)]


def listed(given: Collection[str] | None) -> list[str]:
    if given is None:
        return []
    return [given] if isinstance(given, str) else list(map(str, given))


def _option(given: Any, each: Input) -> Any:
    if (mapping := by_name(given)) is not None:
        given = mapping.get(each.label, True)
    elif each.part == "response" and not isinstance(given, bool | np.bool_):
        given = given if isinstance(given, str) and given != "2sd" else True
    return bool(given) if isinstance(given, np.bool_) else given
