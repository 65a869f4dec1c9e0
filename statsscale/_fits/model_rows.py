"""The attributes of a converted model that have a row per observation, built on demand."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.duration.hazard_regression import PHSurvivalTime

from statsscale._fits.conversion import Conversion
from statsscale._fits.copies import shallow_copy
from statsscale._fits.families import MATRICES, family_of
from statsscale._fits.versions import SPEC
from statsscale._typing import Array, Model

Builders = dict[str, Callable[[], Any]]


def defer_rows(
    model: Model, source: Model, factor: float, shift: float = 0, designs: Builders | None = None
) -> None:
    """Arrange for what has a row per observation to be rebuilt when it is asked for."""
    builders = designs or {}
    if factor != 1 or shift != 0:
        builders = builders | _response_rows(model, source, factor, shift)
    for name in ("_endex_li", "_wendog_xprod", "_wexog_xprod", "_wexog_x_wendog"):
        model.__dict__.pop(name, None)  # MixedLM and OLS rebuild these caches themselves

    def unless_removed(holder: Any, name: str, build: Callable[[], Any]) -> Callable[[], Any]:
        return lambda: None if source.exog is None or getattr(holder, name) is None else build()

    for target, holder, prefix in ((model, source, ""), (model.data, source.data, "data.")):
        own = {n.removeprefix(prefix): b for n, b in builders.items() if n.startswith(prefix)}
        target._defer({name: unless_removed(holder, name, build) for name, build in own.items()})


def _like(original: Any, values: Array, names: Any) -> Any:
    if isinstance(original, pd.DataFrame):
        table = values.reshape(len(values), -1)
        return pd.DataFrame(table, original.index, np.atleast_1d(names).tolist(), copy=False)
    if isinstance(original, pd.Series) and values.size == len(values):
        return pd.Series(values.ravel(), original.index, name=np.atleast_1d(names)[0])
    return values


def _by_group(model: Model, values: Array) -> list[Array]:
    return model.group_list(values) if hasattr(model, "group_list") else model.cluster_list(values)


def _singular_values(model: Model) -> Array:
    """The smallest may be lost in rounding, but its inverse is the largest of the inverse."""
    values = np.linalg.svd(model.wexog, compute_uv=False)
    if model.rank == len(values) and values[-1] < 1e-8 * values[0]:
        values[-1] = np.linalg.norm(model.normalized_cov_params, 2) ** -0.5
        values = np.maximum(values, values[-1])
    return values


def _response_rows(model: Model, source: Model, factor: float, shift: float) -> Builders:
    def scaled(name: str) -> Callable[[], Any]:
        return lambda: getattr(source, name) * factor

    if "scale" in vars(source):
        model.scale = family_of(source).converted_scale(source.scale, factor)
    if vars(source).get("cached_means"):
        model.cached_means = [(mean * factor + shift,) * 2 for mean, _ in source.cached_means]
    return {
        "endog": lambda: source.endog * factor + shift,
        "data.endog": lambda: model.endog,
        "data.orig_endog": lambda: _like(source.data.orig_endog, model.endog, model.endog_names),
        "wendog": lambda: model.whiten(model.endog),
        "endog_li": lambda: _by_group(model, model.endog),
        "mu": lambda: source.mu * factor + shift,
        "offset": scaled("offset"),
        "_offset_exposure": scaled("_offset_exposure"),
        "offset_li": lambda: [each * factor for each in source.offset_li],
    }


def design_rows(model: Model, source: Model, conversion: Conversion) -> Builders:
    main = conversion.main

    def matrix(part: str) -> Callable[[], Any]:
        return lambda: conversion.maps[part].converted_matrix(source, part)

    def converted(coefficients: Array) -> Array:
        return main.apply(coefficients)[0]

    def labelled() -> Any:
        table = _like(source.data.orig_exog, model.exog, main.target.names)
        if SPEC in dir(model.data) and hasattr(source.data.orig_exog, "design_info"):
            table.design_info = getattr(model.data, SPEC)
        return table

    def inner_model(name: str, part: str) -> Model:
        inner = shallow_copy(getattr(source, name))
        inner.data = shallow_copy(inner.data)
        inner.exog = inner.data.exog = inner.data.orig_exog = getattr(model, MATRICES[part])
        each = conversion.maps[part]
        inner.data.xnames = each.target.names + inner.exog_names[len(each.source.names) :]
        return inner

    def in_groups() -> list[Array]:
        positions = pd.Series(np.arange(len(model.exog))).groupby(
            np.asarray(model.groups), sort=False
        )
        return [model.exog[at] for _, at in positions if np.std(model.endog[at]) != 0]

    builders: Builders = {MATRICES[part]: matrix(part) for part in conversion.maps}
    if "random" in conversion.maps and conversion.maps["random"].changes:
        builders |= {
            "data.exog_re": lambda: model.exog_re,
            "exog_re_li": lambda: _by_group(model, model.exog_re),
            "exog_re2_li": lambda: [x.T @ x for x in model.exog_re_li],
            "_aex_r": lambda: [model._augment_exog(i) for i in range(model.n_groups)],
            "_aex_r2": lambda: [x.T @ x for x in model._aex_r],
        }
    return builders | {
        "data.exog": lambda: model.exog,
        "data.orig_exog": labelled,
        "wexog": lambda: model.whiten(model.exog),
        "pinv_wexog": lambda: converted(source.pinv_wexog),
        "normalized_cov_params": lambda: converted(converted(source.normalized_cov_params).T),
        "wexog_singular_values": lambda: _singular_values(model),
        "exog_Q": lambda: np.linalg.qr(model.wexog)[0],
        "exog_R": lambda: np.linalg.qr(model.wexog, mode="r"),
        "effects": lambda: np.linalg.qr(model.wexog)[0].T @ model.wendog,
        "_tmp_like_exog": lambda: np.empty_like(model.exog),
        "exog_li": lambda: _by_group(model, model.exog),
        "model_main": lambda: inner_model("model_main", "main"),
        "model_infl": lambda: inner_model("model_infl", "inflation"),
        "_exog_grp": in_groups,
        "_xy": lambda: list(map(np.dot, model._endog_grp, model._exog_grp)),
        "surv": lambda: PHSurvivalTime(
            model.endog, model.status, model.exog, model.strata, model.entry, model.offset
        ),
    }
