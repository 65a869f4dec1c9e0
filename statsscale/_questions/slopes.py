"""`slopes`: the slope in one raw variable, at raw values of the others."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
from statsmodels.base.model import LikelihoodModelResults

from statsscale._algebra.target import grouping
from statsscale._errors import StatsScaleError, require_known
from statsscale._fits.convert import Fit
from statsscale._fits.families import main_positions
from statsscale._fits.inference import residual_df
from statsscale._fits.recipe import Recipe
from statsscale._questions.gradient import Gradient
from statsscale._syntax.expression import variables_in
from statsscale._typing import Results

_STATISTICS = ["slope", "se", "pvalue", "ci_lower", "ci_upper"]


def slopes(
    results: Results, variable: str, at: Mapping[str, Any] | pd.DataFrame | None = None
) -> pd.DataFrame:
    """Give the slope of the linear predictor in one variable, at values of its moderators.

    Everything is in raw units, whether the fit is scaled, converted or raw.

    Parameters
    ----------
    results : statsmodels results
        Any fit that `unscale` covers, scaled or not.
    variable : str
        A numeric variable of the formula.
    at : mapping or DataFrame, optional
        A value or a list of values for each moderator, of which all combinations are taken; or
        a frame with a row for each point. Numeric moderators that it does not name stand at
        their mean and one SD either side, and factors at each level.

    Returns
    -------
    DataFrame
        A row for each point: the moderators, ``slope``, ``se``, ``pvalue``, and the 95%
        interval ``ci_lower`` to ``ci_upper``.

    Examples
    --------
    >>> import pandas as pd
    >>> import statsscale.api as smf
    >>> from statsscale import slopes
    >>> data = pd.DataFrame({"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.9, 4.2, 8.8, 16.1, 25.0]})
    >>> fit = smf.ols("y ~ scale(x) + I(scale(x) ** 2)", data).fit()
    >>> slopes(fit, "x", at={"x": [1, 3]})[["x", "slope"]].round(1)
       x  slope
    0  1    2.0
    1  3    6.0
    """
    slope = Slope(results, variable)
    return slope.table(slope.points(at))


class Slope:
    """The slope in one variable: what moderates it, and its table at any points."""

    def __init__(self, results: Results, variable: str) -> None:
        self.fit = fit = Fit(results)
        if not isinstance(fit.source, LikelihoodModelResults):
            raise StatsScaleError("This fit has no covariance for a slope. Use an unpenalised fit.")
        self.conversion = fit.conversion(Recipe(fit.given))
        self.variable = str(variable)
        self.gradient = Gradient(fit.model, self.conversion.main.steps[0].target, self.variable)

    @cached_property
    def moderators(self) -> list[str]:
        gradient = self.gradient
        columns = gradient.target.engine.dtypes or ()
        plain = {gradient.atoms[key].label for key in gradient.atoms.keys() - set(gradient.opaque)}
        names = (name for factor in gradient.factors for name in factor.variables)
        found = dict.fromkeys(n for n in names if n in plain or n in self.levels or n in columns)
        return [name for name in found if name != self.variable or not gradient.is_linear]

    @cached_property
    def levels(self) -> dict[Any, Sequence[Any]]:
        """The levels of each variable that is used as a factor, or holds Booleans."""
        gradient = self.gradient
        coded = {grouping(f)[0]: f.levels for f in gradient.factors if f.levels is not None}
        is_boolean = gradient.target.engine.is_boolean
        flags = {
            atom.label: (False, True) for atom in gradient.atoms.values() if is_boolean(atom.core)
        }
        return {**flags, **coded}

    def default_values(self, name: str) -> Sequence[Any]:
        if name in self.levels:
            return self.levels[name]
        observed = self.gradient.observed(name)
        if observed.dtype.kind not in "fiu":
            return sorted(observed.unique())
        values = observed.mean() + observed.std() * np.array([-1, 0, 1])
        opaque = (self.gradient.atoms[key].core for key in self.gradient.opaque)
        if any(name in variables_in(node) for node in opaque):  # which may be undefined outside
            values = values[(observed.min() <= values) & (values <= observed.max())]
        return values.tolist()

    def points(self, at: Mapping[str, Any] | pd.DataFrame | None) -> pd.DataFrame:
        if not isinstance(at, Mapping | pd.DataFrame | pd.Series | None):
            raise StatsScaleError(
                f"at={at!r} names no variable. Pass a dict, such as {{'x': [1, 2]}}."
            )
        known = [
            name for factor in self.conversion.main.source.factors for name in factor.variables
        ]
        if isinstance(at, pd.DataFrame):
            points = at.rename(columns=str).reset_index(drop=True)
            points = points[[name for name in points if name in known] or list(points)]
        else:
            values = {
                str(n): v if np.ndim(v) else [v] for n, v in ({} if at is None else at).items()
            }
            points = pd.DataFrame(list(product(*values.values())), columns=list(values))
        require_known(points.columns, known, "at")
        for name in self.moderators:
            if name not in points:
                points = points.merge(pd.DataFrame({name: self.default_values(name)}), how="cross")
            elif name in self.levels:
                require_known(points[name], self.levels[name], f"at[{name!r}]")
            elif points[name].isna().any() or (
                points[name].dtype.kind not in "fiub"
                and self.gradient.observed(name).dtype.kind in "fiu"
            ):
                raise StatsScaleError(
                    f"at[{name!r}] holds other values than numbers. Pass numbers."
                )
        if not len(points):
            raise StatsScaleError(
                "at holds no values. Pass at least one for each variable it names."
            )
        return points

    def table(self, points: pd.DataFrame) -> pd.DataFrame:
        source, main = self.fit.source, self.conversion.main
        gradient = self.gradient.at(points)[:, main.padded :] * self.conversion.factor
        used = np.flatnonzero(gradient.any(axis=0))
        gradient, params, cov = gradient[:, used], source.params.ravel("F"), source.cov_params()
        df = residual_df(source) if source.use_t else np.inf
        distribution = scipy.stats.t(df) if np.isfinite(df) else scipy.stats.norm()
        labels = points.rename(columns={name: f"{name} (at)" for name in _STATISTICS})

        tables = []
        for at in main_positions(source, len(main.source.names))[:, used]:
            slope = gradient @ params[at]
            se = np.sqrt(((gradient @ cov[np.ix_(at, at)]) * gradient).sum(axis=1))
            with np.errstate(all="ignore"):
                pvalue = 2 * distribution.sf(abs(slope / se))
            reach = distribution.ppf(0.975) * se
            statistics = [slope, se, pvalue, slope - reach, slope + reach]
            tables.append(labels.assign(**dict(zip(_STATISTICS, statistics, strict=True))))
        if source.params.ndim == 1:
            return tables[0]
        outcomes = source.model.data.cov_names.get_level_values(0).unique()
        return pd.concat(tables, keys=outcomes).reset_index(level=0).reset_index(drop=True)
