"""Columns that were scaled before the fit: which they are, and whether the claim is believable.

No formula says how such columns were made, so their values have to. A column that is a product of
scaled ones would be left half converted, and a column that was never scaled would be converted
twice. Both are refused.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations_with_replacement, islice
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from statsscale._algebra.design import Constants
from statsscale._conversion.recipe import Recipe
from statsscale._errors import StatsScaleError, require_known
from statsscale._statsmodels.reading import rows
from statsscale._statsmodels.reading.fit import Fit
from statsscale._transforms.columns import Columns, as_pandas, by_name, read_columns
from statsscale._transforms.constants import read_numbers
from statsscale._transforms.moments import moments
from statsscale._typing import Array
from statsscale._units.inputs import inputs_of

_FIRST_PARTS = ("main", "response")  # whose columns keep their names
_SAMPLE_ROWS = 120
_MAX_PRODUCTS = 50_000  # of one degree above the second
_MAX_DEGREE = 10
_IN_LINE = 1 - 1e-5  # the correlation of a column with its copy, if a file kept three digits
_SAME = 1e-6  # a raw column this near the product of raw columns, as a share, is that product
_NO_SPREAD = 1e-9  # a series whose spread is a smaller share of its size is constant

# A column was never scaled if it is near the raw variable, and clearly farther from its scores.
# The distances are in SDs for a mean, and are log ratios for an SD or an extent.
_NEAR_BOTH_MOMENTS = 1.5  # dropped rows move the moments
_NEAR_ONE_MOMENT = 1e-4  # one alone may be near by chance, so it has to match
_NEAR_EXTENT, _SAME_EXTENT = 2, 1e-6  # likewise, for values beyond and within the scores' reach
_FAR_MOMENTS, _FAR_EXTENT = 0.1, 1e-3  # any nearer to the scores, and the two cannot be told apart


def prescaled_recipe(fit: Fit, center: Any, scale: Any, extents: Any = ()) -> Recipe:
    """Read and check `unscale`'s `center` and `scale`, and return the recipe for raw units.

    `extents` has the `Column.extent` of each variable that a scaler sized by its extremes.
    """
    passed = {"center": _as_mapping("center", center), "scale": _as_mapping("scale", scale)}
    names = passed["center"] | passed["scale"]
    earlier = fit.raw_recipe
    for name in names.keys() & earlier.prescaled.keys():
        raise StatsScaleError(
            f"{name!r} is in raw units already. Leave it out of center and scale."
        )

    columns, aliases = _variables(fit, {**earlier.prescaled, **names})
    factors = (factor for design in fit.designs.values() for factor in design.factors)
    variables = [*columns, *(name for factor in factors for name in factor.variables)]
    # A scaler's constants may cover columns of the frame that this model does not use.
    unused = map(str, getattr(getattr(fit.model.data, "frame", None), "columns", ()))
    known = [*variables, *unused] if names.keys() & set(variables) else variables
    for option, mapping in passed.items():
        require_known(mapping, known, option)
        for name, value in mapping.items():
            read_numbers(Columns(np.empty((0, 1)), [name], "unscale()"), option, value)

    new = {
        name: Constants.of(*(mapping.get(name) for mapping in passed.values())) for name in names
    }
    recipe = fit.with_constant(Recipe({**earlier.prescaled, **new}, aliases=aliases))
    for name in new.keys() & columns.keys():
        is_given = (name in each for each in passed.values())
        if _has_raw_moments(columns[name], new[name], *is_given) or (
            name in extents and _has_raw_extent(columns[name], new[name], *extents[name])
        ):
            raise StatsScaleError(
                f"{name!r} does not look scaled: in the fit it has mean {columns[name].mean():.4g} "
                f"and SD {columns[name].std(ddof=1):.4g}, as the raw variable would under its "
                "constants. Leave it out of center and scale, or fit on the scaled column."
            )
    responses = []
    if "response" in fit.designs:
        responses = [name for f in fit.designs["response"].factors for name in f.variables]
    predictors = {name: values for name, values in columns.items() if name not in responses}
    _refuse_products(predictors, _other_columns(fit, columns), recipe.prescaled)
    return recipe


def _as_mapping(option: str, value: Any) -> dict[str, Any]:
    if value is not None and by_name(value) is None:
        raise StatsScaleError(
            f"{option} must say which variable each number is for. Pass a dict or a Series; or "
            "pass a fitted scikit-learn scaler as scaler."
        )
    return by_name(value) or {}


def _variables(
    fit: Fit, named: Mapping[str, Any]
) -> tuple[dict[str, Array], dict[str, dict[str, str]]]:
    """Return each plain variable's fitted values, and by part the variable in each bare column."""
    columns: dict[str, Array] = {}
    aliases: dict[str, dict[str, str]] = {}
    inputs = [each for each in inputs_of(fit, Recipe()) if each.is_variable]
    for each in sorted(inputs, key=lambda each: each.part not in _FIRST_PARTS):
        name, values = each.label, each.values()[:, 0]
        if each.part not in _FIRST_PARTS and not fit.designs[each.part].engine.has_formulas:
            name = _variable_in(name, _prefix(fit, each.part) + name, values, columns, named)
            aliases.setdefault(each.part, {})[each.label] = name
        columns.setdefault(name, values)
    return columns, aliases


def _prefix(fit: Fit, part: str) -> str:
    segments = fit.layout.coefficients(part)
    return segments[0][0].prefix if segments else f"{part}_"


def _variable_in(
    label: str, parameter: str, values: Array, seen: Mapping[str, Array], named: Mapping[str, Any]
) -> str:
    """Tell which variable a column of a second bare matrix holds.

    statsmodels numbers each matrix on its own, so this column's `label`, such as "x1", may also
    be that of a different column among those `seen`. Its `parameter` name is always its own.
    """
    if parameter in named:
        return parameter
    twins = [name for name, other in seen.items() if np.array_equal(other, values)]
    if label in twins or (label in named and label not in seen):
        return label
    if twins:
        return twins[0]
    return parameter if label in seen else label


def _has_raw_moments(values: Array, constants: Constants, centred: bool, scaled: bool) -> bool:
    """Tell whether a column looks much more like the raw variable than like its scores."""
    seen, (center, scale) = moments(values[:, None]), constants.at(0)
    mean, sd = seen.mean[0], seen.spread[0]
    if not sd > 0:
        return False
    from_raw = from_scores = 0.0  # how far the column is from each
    if centred:
        from_raw += abs(mean - center) / (scale if scaled else sd)
        from_scores += abs(mean) / (1 if scaled else sd)
    if scaled:
        from_raw += min(abs(np.log(each / scale)) for each in (sd, seen.sd(ddof=1)[0]))
        from_scores += abs(np.log(sd))
    near = _NEAR_BOTH_MOMENTS if centred and scaled else _NEAR_ONE_MOMENT
    return from_raw < near and from_scores > max(4 * from_raw, _FAR_MOMENTS)


def _has_raw_extent(values: Array, constants: Constants, measure: Any, scaled: float) -> bool:
    """Tell whether a column's extremes look much more like the raw variable's than like scores'.

    As `_has_raw_moments`. Scores can fall short of their extent, but hardly exceed it.
    """
    size = max(measure(values) / scaled, 1e-300)
    from_raw, from_scores = abs(np.log(size / constants.at(0)[1])), abs(np.log(size))
    near = _NEAR_EXTENT if size > 2 else _SAME_EXTENT
    return bool(from_raw < near and from_scores > max(2 * from_raw, _FAR_EXTENT))


def _other_columns(fit: Fit, used: Mapping[str, Array]) -> dict[str, Array]:
    """Return the frame's other numeric columns, which a product in the model may be made of."""
    if getattr(fit.model.data, "frame", None) is None:
        return {}
    frame, kept = as_pandas(fit.model.data.frame).select_dtypes("number"), rows.kept_rows(fit.model)
    if any(len(kept) != len(values) for values in used.values()):
        return {}
    others = {
        str(n): read_columns(c).values[kept, 0] for n, c in frame.items() if str(n) not in used
    }
    return {name: values for name, values in others.items() if np.isfinite(values).all()}


def _refuse_products(
    predictors: dict[str, Array], others: dict[str, Array], prescaled: Mapping[str, Constants]
) -> None:
    columns = predictors | others
    names, fitted = list(columns), list(columns.values())
    is_scaled = np.array(
        [prescaled.get(name, Constants.of()).at(0) != (0, 1) for name in names], bool
    )

    def raw(j: int, at: Any) -> Array:
        center, scale = prescaled.get(names[j], Constants.of()).at(0)
        return center + scale * fitted[j][at]

    for j, at, factors in _candidate_products(fitted, len(predictors), is_scaled):
        multiplied = np.prod([fitted[i][at] for i in factors], axis=0, dtype=float)
        if not _are_in_line(fitted[j][at], multiplied):
            continue
        if not np.allclose(raw(j, at), np.prod([raw(i, at) for i in factors], axis=0), _SAME, 0):
            product = " * ".join(names[i] for i in factors)
            if not isinstance(at, slice):
                product += " * an indicator"
            raise StatsScaleError(
                f"Cannot convert {names[j]!r}: its values follow {product} as those were scaled, "
                "so it would be left half converted. Write that product in a formula, in place of "
                "the column."
            )


def _candidate_products(
    columns: list[Array], count: int, is_scaled: Array
) -> Iterator[tuple[int, Any, tuple[int, ...]]]:
    """Find which of the first `count` columns follow a product of others, on a sample of rows.

    A column with zeros may be a product with an indicator too, so it is also tried without them.
    """
    if not (count and is_scaled.any()):
        return
    searches: list[tuple[list[int], Any]] = [(list(range(count)), slice(None))]
    for j in range(count):
        at = np.flatnonzero(columns[j])
        if 3 < len(at) < len(columns[j]) - 1 and np.ptp(columns[j][at]):
            searches.append(([j], at))
    for wanted, at in searches:
        positions = np.arange(len(columns[0]))[at]
        picked = np.random.default_rng(0).choice(
            positions, min(len(positions), _SAMPLE_ROWS), replace=False
        )
        sample = np.array([column[picked] for column in columns], dtype=float)
        targets = _unit_length(sample[wanted])
        sample /= np.maximum(abs(sample).max(axis=1, keepdims=True), 1e-300)
        budget = _MAX_PRODUCTS // (1 if isinstance(at, slice) else len(searches))
        for factors in _products(len(columns), 2 if isinstance(at, slice) else 1, budget):
            factors = factors[is_scaled[factors].any(axis=1)]
            close = abs(_unit_length(sample[factors].prod(axis=1)) @ targets.T) > _IN_LINE
            for i, j in zip(*np.nonzero(close), strict=True):
                if wanted[j] not in factors[i]:
                    yield wanted[j], at, tuple(factors[i])


def _products(width: int, lowest: int, budget: int) -> Iterator[Array]:
    """Yield batches of products, each a row of column numbers; past `budget`, only powers."""
    for degree in range(lowest, _MAX_DEGREE + 1):
        if degree > lowest and comb(width + degree - 1, degree) > budget // degree:
            yield np.repeat(np.arange(width)[:, None], degree, axis=1)
            continue
        every = combinations_with_replacement(range(width), degree)
        while batch := list(islice(every, 5000)):
            yield np.array(batch)


def _unit_length(series: Array) -> Array:
    centred = series - series.mean(axis=-1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=-1, keepdims=True)
    varies = lengths > _NO_SPREAD * np.linalg.norm(series, axis=-1, keepdims=True)
    return centred / np.where(varies, lengths, np.inf)


def _are_in_line(first: Array, second: Array) -> bool:
    """Tell whether one is a linear function of the other, to the rounding of a stored file."""
    is_varied = len(pd.unique(first[:10_000])) > 2
    return is_varied and bool(abs(_unit_length(first) @ _unit_length(second)) > _IN_LINE)
