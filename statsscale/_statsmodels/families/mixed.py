"""MixedLM. Its parameters are the fixed effects, then `cov_re` and `vcomp`, each over `scale`."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
from statsmodels.genmod.families import links
from statsmodels.regression.mixed_linear_model import MixedLMParams

from statsscale._conversion.layout import Coefficients, Covariance, Layout, Unitless
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.copies import Cached, Overrides, cached
from statsscale._statsmodels.attributes.rules import (
    WITHHOLD,
    design,
    dropped,
    in_response_units,
    later,
    now,
    same,
    withheld,
)
from statsscale._statsmodels.families.common_attributes import plus_gained
from statsscale._statsmodels.families.family import Family
from statsscale._statsmodels.families.influence import Influence, model_groups
from statsscale._statsmodels.families.mixed_fitting import MIXED_FITTING
from statsscale._statsmodels.families.mixed_groups import RandomEffects
from statsscale._statsmodels.families.mixed_influence import mixed_equations
from statsscale._statsmodels.families.wording import Wording
from statsscale._statsmodels.kept import WHOLE_COMPONENTS
from statsscale._typing import Array, Model, Results


def _random_matrix(c: Change) -> Array:
    """The map of the random effects, in a response that keeps its units."""
    return c.conversion.maps["random"].matrix if c.old_model.k_re else np.zeros((0, 0))


def _random_changes(c: Change) -> bool:
    return bool(c.old_model.k_re) and c.conversion.maps["random"].changes


def _cov_re(c: Change, old: Any) -> Array:
    return _random_matrix(c) @ np.asarray(old) @ _random_matrix(c).T


def _unpacked(c: Change, old: Any = None) -> MixedLMParams:
    params, model = c.conversion.params(c.old_results.params), c.model
    return MixedLMParams.from_packed(params, model.k_fe, model.k_re, use_sqrt=False, has_fe=True)


def _free_pattern(c: Change, old: MixedLMParams) -> Any:
    """A pattern of fixed parameters still holds only if the map does not mix them with others."""
    fixed = old.get_packed(use_sqrt=False, has_fe=True) == 0
    mixes = c.gained() or c.conversion.matrix[fixed][:, np.append(~fixed, True)].any()
    return WITHHOLD if mixes else old


def _criterion(results: Any, name: str) -> float:
    source = results._change.old_results
    if np.isnan(getattr(source, name)):  # as under REML
        return np.nan
    return float(getattr(source, name) - 2 * (results.llf - source.llf))


def _effects_map(results: Any, labels: pd.Index) -> tuple[Array, list[str]]:
    """The map of one group's random effects, which end with any variance components."""
    change, count = results._change, results.k_re
    matrix = scipy.linalg.block_diag(_random_matrix(change), np.eye(len(labels) - count))
    return matrix * change.factor, [*results.model.data.exog_re_names[:count], *labels[count:]]


class _ConvertedMixed(Overrides):
    aic = Cached(_criterion)
    bic = Cached(_criterion)

    @cached
    def llf(self: Any) -> float:
        """The log-likelihood in the converted units.

        A likelihood is a density in the response, and REML's depends on the basis of X too.
        """
        conversion, source = self._change.conversion, self._change.old_results
        reml = getattr(source, "reml", source.model.reml)  # fit_regularized leaves it out
        count = source.nobs - source.k_fe if reml else source.nobs
        llf = source.llf - count * np.log(conversion.factor)
        if reml and conversion.main.is_square and not conversion.implied:
            llf += np.linalg.slogdet(conversion.main.matrix)[1]
        return float(llf)

    @cached
    def random_effects(self: Any) -> dict[Any, pd.Series]:
        change, model = self._change, self._change.old_model
        predicted, components = RandomEffects(change.old_results), model.exog_vc
        of_z, names = predicted.of_z @ _random_matrix(change).T, self.model.data.exog_re_names
        by_group = zip(of_z, *predicted.of_components, strict=True)
        labels, ends = [], [0]
        for i in range(model.n_groups):
            labels += names
            for name, columns in zip(components.names, components.colnames, strict=True):
                labels += [f"{name}[{column}]" for column in columns[i]]
            ends.append(len(labels))
        # Slicing one Series is much faster than making one for each group.
        whole = pd.Series(np.concatenate(list(chain(*by_group))) * change.factor, labels)
        pieces = (whole.iloc[start:end] for start, end in pairwise(ends))
        return dict(zip(model.group_labels, pieces, strict=True))

    @cached
    def fittedvalues(self: Any) -> Array:
        return self._change.response(RandomEffects(self._change.old_results).fitted)

    @cached
    def resid(self: Any) -> Array:
        source = self._change.old_results
        return (source.model.endog - RandomEffects(source).fitted) * self._change.factor

    @cached
    def random_effects_cov(self: Any) -> dict[Any, pd.DataFrame]:
        converted = {}
        for group, cov in self._change.old_results.random_effects_cov.items():
            matrix, names = _effects_map(self, cov.index)
            converted[group] = pd.DataFrame(matrix @ cov.to_numpy() @ matrix.T, names, names)
        return converted


def _random_names(c: Change, old: list[str]) -> list[str]:
    if not _random_changes(c):
        return list(old)
    each = c.conversion.maps["random"]
    kept = dict(zip(each.source.names, old, strict=True))
    return [kept.get(name, name) for name in each.target.names]


def _triangle_names(c: Change, old: list[str]) -> list[str]:
    if not _random_changes(c):
        return list(old)
    return c.old_model._make_param_names(_random_names(c, c.old_model.data.exog_re_names))[2]


def _by_group(part: str) -> Callable[[Change, Any], list[Array]]:
    return lambda c, old: c.model.group_list(c.matrix(part))


def _with_components(c: Change, old: list[Any]) -> list[Any]:
    """Return each group's random design, followed by its variance components."""
    model = c.family.copy_model(c.old_model)
    if model.k_re:
        model.exog_re_li = model.group_list(c.matrix("random"))
    return [model._augment_exog(i) for i in range(model.n_groups)]


def _penalty_obstacle(results: Results) -> str | None:
    model = results.model
    is_penalised = model.fe_pen or model.cov_pen or "reml" not in vars(results)
    return "the fit is penalised" if is_penalised else None


class Mixed(Family):
    models = "MixedLM"
    wording = Wording(variances=lambda results: results.params[results.k_fe :] * results.scale)
    fitting = MIXED_FITTING
    main_link = links.Identity()
    influence = Influence(mixed_equations, model_groups, obstacle=_penalty_obstacle)
    names_all_parameters = False
    matrices: Mapping[str, str] = {"main": "exog", "random": "exog_re"}
    results_rules = (
        Family.results_rules
        | same("k_re k_re2 k_vc reml use_sqrt")
        | now("k_fe", plus_gained)
        | now("params_object", _unpacked)
        | now("fe_params", lambda c, old: _unpacked(c).fe_params)
        | now("cov_re_unscaled", _cov_re)
        | now("cov_re", lambda c, old: c.times_factor(_cov_re(c, old), 2))
        | now("vcomp", in_response_units(2))
        | now("freepat", _free_pattern)
        | withheld("cov_pen hist")
        | dropped("_summary_cache")
    )
    model_rules = (
        Family.model_rules
        | same("groups group_labels row_indices n_groups n_totobs exog_vc k_re k_re2 k_vc")
        | same("reml use_sqrt _cov_sing _lin _quad")
        | now("k_fe k_params", plus_gained)
        | now("_freepat", _free_pattern)
        | later("endog_li", lambda c, old: list(map(c.response, old)))
        | design("exog_li", _by_group("main"))
        | design("exog_re", lambda c, old: c.matrix("random"))
        | design("exog_re_li", _by_group("random"))
        | design("exog_re2_li", lambda c, old: [x.T @ x for x in _by_group("random")(c, old)])
        | design("_aex_r", _with_components)
        | design("_aex_r2", lambda c, old: [x.T @ x for x in _with_components(c, old)])
        | withheld("cov_pen fe_pen re_pen")
        | dropped("_endex_li")
    )
    data_rules = (
        Family.data_rules
        | same(f"vcomp_names {WHOLE_COMPONENTS}")
        | now("_param_names", lambda c, old: list(c.names))
        | now("exog_re_names", _random_names)
        | now("exog_re_names_full", _triangle_names)
        | design("exog_re", lambda c, old: c.matrix("random"))
    )
    from_working = "df_modelwc"
    reads_design = "bse_fe bse_re"
    mixins = (_ConvertedMixed,)

    def names(self, model: Model) -> list[Any]:
        return [*model.exog_names, *model.data.param_names[model.k_fe :]]

    def layout(self, model: Model) -> Layout:
        return Layout(
            [Coefficients(model.k_fe), Covariance(model.k_re2, "random"), Unitless(model.k_vc)]
        )

    def column_names(self, model: Model, part: str) -> list[Any]:
        return list(model.exog_names if part == "main" else model.data.exog_re_names)

    def as_passed(self, model: Model, part: str) -> Any:
        return model.data.orig_exog if part == "main" else model.data.exog_re

    def unconverted_columns(self, model: Model) -> dict[str, Sequence[str]]:
        components = zip(model.exog_vc.names, model.exog_vc.colnames, strict=True)
        return {
            f"the variance component {name!r}": list(set().union(*groups))
            for name, groups in components
        }

    def is_linear(self, model: Model) -> bool:
        return True

    def converted_names(self, change: Change) -> list[Any]:
        names, start = super().converted_names(change), len(change.column_names())
        if _random_changes(change):
            names[start : start + change.old_model.k_re2] = _triangle_names(change, [])
        return names


FAMILIES = [Mixed()]
