"""``method="levels"``: each beta in the SDs of its own level (Hoffman 2015).

The response's SDs between and within groups come from the model with only a random intercept. The
intervals are a jackknife's over groups. Without a group, the inputs' moments are had exactly, and
the variances of both models to first order.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from statsscale._algebra.design import Block, Constants
from statsscale._algebra.polynomial import degree
from statsscale._algebra.units import Scaling
from statsscale._conversion.parameter_map import Conversion
from statsscale._conversion.recipe import Recipe
from statsscale._errors import StatsScaleError
from statsscale._likelihood.climb import search
from statsscale._likelihood.group_sums import GroupSums
from statsscale._likelihood.mixed import MixedLikelihood
from statsscale._reports import jackknife
from statsscale._reports.deletions import Changes, moments_left
from statsscale._statsmodels.families.mixed import Mixed
from statsscale._statsmodels.families.mixed_groups import Runs
from statsscale._statsmodels.reading.fit import Fit
from statsscale._statsmodels.reading.rows import converted_matrix
from statsscale._typing import Array
from statsscale._units.inputs import Input
from statsscale._units.standard_units import StandardUnits

# Shares of an input's variance that lie within groups.
_ROUNDING = 1e-6  # less is a slip, or the rounding of a group's value: the input is at level 2
_IN_DOUBT = 1e-3  # up to this, it may be either that or a true variation from row to row


class _Jackknifed(NamedTuple):
    """An estimate from all the groups, and without each of them."""

    whole: float
    without: Array


class Levels:
    """The conversion that standardizes a mixed model's inputs, and each column's level and SD.

    Level 1 is that of the rows, and level 2 that of the groups.
    """

    def __init__(self, fit: Fit, units: StandardUnits, raw: Recipe, elsewhere: Any) -> None:
        _require_two_levels(fit, units)
        runs = Runs(fit.model)
        self.fit, self.group, self.sizes = fit, runs.numbers, runs.sizes
        self._moved: dict[Any, tuple[Any, Any]] = {}
        self._varying: set[str] = set()  # the keys of the inputs at level 1
        recipe, learnt = replace(units, method="inputs", response=False).learn(fit, raw, elsewhere)
        self.learnt, standard = [each for each in learnt if each.input.part == "main"], {}
        for each in self.learnt:
            moments = [self._moments(x, each.input) for x in each.input.values().T]
            centers, scales = zip(*moments, strict=True)
            if not isinstance(each.options.scale, str):  # a binary input, or one only centred
                scales = tuple(_Jackknifed(size, size) for size in each.constants.scale)
            standard[each.input.key] = Constants.of(
                *([e.whole for e in side] for side in (centers, scales))
            )
            for j, (center, scale) in enumerate(zip(centers, scales, strict=True)):
                self._moved[each.input.key, j] = center.without, scale.without
        self.conversion: Conversion = fit.conversion(replace(recipe, standard={"main": standard}))

        design, matrix = (
            self.conversion.main.target,
            converted_matrix(fit.model, self.conversion, "main"),
        )
        self.levels = np.full(len(design.names), np.nan)
        for block, at in design.columns.items():
            if block.factors:
                self.levels[at] = self._level_of(block, at.ravel(), matrix)
        self.within, self.between = _response_sds(runs, self.conversion.factor)
        if self.between is None and (self.levels == 2).any():
            raise StatsScaleError(
                f"{design.names[np.argmax(self.levels == 2)]} has no beta at the level of groups: "
                "the response has no variance between them. Use the default method."
            )

    def _share_within(self, x: Array) -> float:
        gaps = x - x.mean()
        within = gaps - (np.bincount(self.group, gaps) / self.sizes)[self.group]
        return float(within @ within / (gaps @ gaps or 1))

    def _level_of(self, block: Block, columns: Array, matrix: Array) -> int:
        """Return the level of a block of columns. A product is at level 1 if any factor is."""
        origin = self.conversion.main.origins[columns[0]]
        if any(key in self._varying for (key, _), _ in origin.monomial):
            return 1
        share = max(self._share_within(matrix[:, j]) for j in columns)
        if len(block.factors) == 1 and degree(origin.monomial) < 2:
            return _level(share, block.factors[0].name)
        return 1 if share > _IN_DOUBT else 2

    def _moments(self, x: Array, of: Input) -> tuple[_Jackknifed, _Jackknifed]:
        """Return an input's centre and its SD at its own level."""
        means = np.bincount(self.group, x) / self.sizes
        if _level(self._share_within(x), of.label) == 2:
            return _mean_and_sd(means, np.arange(len(means)))
        self._varying.add(of.key)
        return _mean_and_sd(x, self.group)[0], _mean_and_sd(x - means[self.group], self.group)[1]

    def _divisors(self, which: int) -> Array:
        """Return each column's SD of the response: the whole one, or those without each group."""
        sds = {1: self.within, 2: self.between}
        blank = np.nan * self.within[which]
        return np.array(
            [each[which] if (each := sds.get(level)) else blank for level in self.levels]
        )

    def scaled(self, values: Array) -> Array:
        """Divide converted coefficients or their errors. Only slopes have a beta."""
        slopes = values[: len(self.levels)] / self._divisors(0)
        return np.append(slopes, np.full(len(values) - len(slopes), np.nan))

    def standard_errors(self) -> tuple[Array, float]:
        fit, count, size = self.fit, len(self.sizes), len(self.levels)
        equations = fit.family.influence.equations(fit.source)
        moved = np.tile(fit.estimates.values[:, None], count)
        moved[: len(equations.inverse)] += Changes(
            equations, len(self.group), exact=True
        ).of_clusters(self.group)

        def substitute(scaling: Scaling) -> tuple[Any, Any]:
            return self._moved.get(scaling.atom, (scaling.center, scaling.scale))

        betas = self.conversion.apply(moved, 1, substitute)[:size] / self._divisors(1)
        variance = np.zeros(self.conversion.target_layout.size)
        variance[:size] = betas.var(axis=1) * (count - 1) * self._divisors(0) ** 2
        no_rows = np.zeros(0, bool)
        variance = jackknife.with_model_variance(
            fit, self.conversion, equations, variance, no_rows, self.group
        )
        return self.scaled(np.sqrt(variance)), count - 1


def _mean_and_sd(x: Array, group: Array) -> tuple[_Jackknifed, _Jackknifed]:
    mean, spread, sizes = x.mean(), x.std(), np.bincount(group)
    scores, rest = (x - mean) / spread, len(x) - sizes
    shift, variance = moments_left(
        len(x), sizes, np.bincount(group, scores), np.bincount(group, scores**2)
    )
    sds = spread * np.sqrt(variance * rest / (rest - 1))
    return _Jackknifed(mean, mean + shift * spread), _Jackknifed(x.std(ddof=1), sds)


def _level(share_within: float, name: str) -> int:
    if share_within < _ROUNDING:
        return 2
    if share_within > _IN_DOUBT:
        return 1
    raise StatsScaleError(
        f"Cannot tell the level of {name}: only {share_within:.1e} of its variance lies within "
        f"groups. Write between({name}, groups) if it describes the groups, or "
        f"within({name}, groups) for its variation inside them."
    )


def _require_two_levels(fit: Fit, units: StandardUnits) -> None:
    model = fit.model
    if not isinstance(fit.family, Mixed):
        fault = f"a {type(model).__name__} has no variances by level. Fit a mixedlm"
    elif model.k_vc:
        fault = "variance components make more levels than two. Leave out vc_formula"
    elif model.exog is not None and not 2 < model.n_groups < len(model.endog):
        fault = "it needs three groups or more, and more rows than groups. Add data"
    elif not (units.center is units.scale is True and units.ddof == 1 and units.response is None):
        fault = "it chooses the centres and SDs itself. Leave out center, scale, ddof and response"
    else:
        return
    raise StatsScaleError(f"Cannot use method='levels': {fault}, or use the default method.")


def _response_sds(runs: Runs, factor: float) -> tuple[_Jackknifed, _Jackknifed | None]:
    """Fit a random intercept by REML; return the SD within groups, and any between them."""
    y, ones = runs.model.endog, np.ones((len(runs.numbers), 1))
    sums = GroupSums(y[runs.order], ones, ones, runs.starts, reml=True)
    likelihood = MixedLikelihood(sums)
    with np.errstate(all="ignore"):
        point = search(likelihood, likelihood.at(likelihood.starts[0]), 100).height.point
    profile, root = likelihood.profile(point), np.sqrt(likelihood.variances(point)[0])
    squares = np.bincount(runs.numbers, (y - profile.effects) ** 2)
    [score], of_scale, [rate] = sums.scores(root, np.zeros(0), squares, runs.sizes)

    is_singular = bool(likelihood.boundaries(point))
    ratio_change = 0 if is_singular else score / profile.hessian[1, 1]
    log_change = -2 * of_scale / sums.count - rate * ratio_change
    sd = factor * np.sqrt(profile.scale)
    within = _Jackknifed(sd, sd * np.exp(log_change / 2))
    if is_singular:
        return within, None
    # On the log scale, so that no variance is left below 0.
    ratios = root.item() * np.exp(ratio_change / root.item() ** 2 / 2)
    return within, _Jackknifed(sd * root.item(), within.without * ratios)
