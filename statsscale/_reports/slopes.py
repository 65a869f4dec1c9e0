"""`slopes`: the slope in one variable, at raw values of the others."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from statsscale._conversion.estimates import table
from statsscale._errors import StatsScaleError, require_known, spelt_as
from statsscale._reports.derived import numeric_columns, require_free
from statsscale._reports.labels import ratio_label, sentence
from statsscale._reports.points import Points
from statsscale._reports.predictor import Predictor, refusal
from statsscale._reports.units_of import unit_of
from statsscale._statsmodels.reading.fit import Fit, require_finite
from statsscale._syntax.expression import parse, variables_in
from statsscale._typing import Array, Results

STATISTICS = ["slope", "se", "pvalue", "ci_lower", "ci_upper"]
_RATIOS = ["slope", "ci_lower", "ci_upper"]


def slopes(
    results: Results,
    variable: str,
    at: Mapping[str, Any] | pd.DataFrame | None = None,
    *,
    level: float = 0.95,
    raw: bool = True,
    per: float = 1,
    exponentiate: bool = False,
) -> pd.DataFrame:
    """Give the slope of the linear predictor in one variable, at values of its moderators.

    Parameters
    ----------
    results : statsmodels results
        Any fit that `unscale` covers: raw, scaled or converted.
    variable : str
        A variable of the formula. For a factor or a Boolean, the slope is each level's
        difference from the reference level.
    at : mapping or DataFrame, optional
        A value or a list of values for each moderator, of which all combinations are taken; or
        a frame with a row for each point. Numeric moderators that it does not name are set to
        their mean and one SD either side, or to each value if they have three or fewer; factors
        are set to each level. Points are in raw units.
    level : float, default 0.95
        The confidence level.
    raw : bool, default True
        If False, the slope is in the units of `results`, such as SDs per SD.
    per : float, default 1
        Give the slope per this many units.
    exponentiate : bool, default False
        Give the slope and its interval as an odds, rate or hazard ratio. ``se`` stays as it is.

    Returns
    -------
    DataFrame
        A row for each point: the moderators, ``slope``, ``se``, ``pvalue``, and the interval
        ``ci_lower`` to ``ci_upper``. A slope that the data do not determine is NaN.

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
    slope = Slope(results, variable, level, raw, per, exponentiate)
    return slope.table(slope.default_points(at))


class Slope:
    """The slope in one variable: what moderates it, and its table at any points."""

    def __init__(
        self,
        results: Results,
        variable: str,
        level: float = 0.95,
        raw: bool = True,
        per: float = 1,
        exponentiate: bool = False,
    ) -> None:
        self.fit, self.level = Fit(results), level
        self.variable = variable_of(self.fit, variable)
        self.predictor = Predictor(self.fit, self.variable)
        self.points = Points(self.predictor)
        self.is_factor = self.variable in self.points.levels
        for factor in (factor for factor in self.predictor.factors if factor.levels is not None):
            if self.variable in self.predictor.variables_of(factor) and not self.is_factor:
                raise refusal(factor.name, f"{self.variable} is categorical there")
        self.unit = 1.0
        if not raw:
            response = self.fit.passed.factor if self.fit.passed else 1
            self.unit = response / self.predictor.conversion.factor
            self.unit *= 1 if self.is_factor else unit_of(self.fit, self.variable)
        if not (isinstance(per, Real) and 0 < per < np.inf) or (self.is_factor and per != 1):
            raise StatsScaleError(
                f"per={per!r} is not valid. Pass a positive number, for a numeric variable."
            )
        self.unit *= per
        self.per: float = per
        self.ratio: str | None = ratio_label(self.fit) if exponentiate else None
        if exponentiate and not raw and response != self.predictor.conversion.factor:
            raise StatsScaleError("A slope in a scaled response makes no ratio. Leave raw=True.")
        columns = numeric_columns(self.predictor)
        require_free(self.variable, columns)
        for name in self.moderators:
            require_free(name, columns, among=self.moderators)

    @cached_property
    def moderators(self) -> list[str]:
        """The variables that the slope depends on; along a curve, the variable itself."""
        is_curved = not (self.is_factor or self.predictor.is_linear_in(self.variable))
        return [name for name in self.points.variables if name != self.variable or is_curved]

    @cached_property
    def compared(self) -> dict[str, list[Any]]:
        """For a factor, the levels to set against its reference."""
        if not self.is_factor:
            return {}
        reference = self.points.reference(self.variable)
        return {
            self.variable: [each for each in self.points.levels[self.variable] if each != reference]
        }

    def default_points(self, at: Any) -> pd.DataFrame:
        start, values = None, {}
        if isinstance(at, pd.DataFrame):
            start = at.rename(columns=lambda name: spelt_as(name, self.points.known))
            start = start[[name for name in start if name in self.points.known] or list(start)]
            require_known(start.columns, self.points.known, "at")
        else:
            values = self.points.read(at)
        given = values if start is None else start
        missing = [name for name in (*self.compared, *self.moderators) if name not in given]
        values |= {
            name: self.compared.get(name) or self.points.low_to_high(name) for name in missing
        }
        return self.points.grid(values, start)

    def estimate(self, points: pd.DataFrame) -> list[tuple[Array, Array]]:
        """Return the slopes and their standard errors, for each outcome."""
        if self.is_factor:
            at_reference = points.assign(**{self.variable: self.points.reference(self.variable)})
            columns = self.predictor.columns(points) - self.predictor.columns(at_reference)
        else:
            columns = self.predictor.columns(points, along=self.variable)
        return self.predictor.estimate(columns * self.unit, f"the slope in {self.variable}")

    def table(self, points: pd.DataFrame) -> pd.DataFrame:
        labels = points.rename(columns={name: f"{name} (at)" for name in STATISTICS})
        found = [table(*each, self.fit.estimates.df, self.level) for each in self.estimate(points)]
        tables = [each.rename(columns={"b": "slope"})[STATISTICS] for each in found]
        stacked = by_outcome(
            self.fit.family.wording.outcomes(self.fit.model),
            [pd.concat([labels, each], axis=1) for each in tables],
        )
        if self.ratio:
            stacked[_RATIOS] = np.exp(stacked[_RATIOS])
            stacked.attrs["label"] = sentence(self.ratio)
        return stacked

    def moderator(self, name: str | None) -> str:
        """Check the moderator that was asked for, or pick the first continuous one."""
        if not self.moderators:
            raise StatsScaleError(
                f"The slope in {self.variable!r} depends on no variable, so it has no moderator. "
                "Use slopes(), or add an interaction."
            )
        if name is None:
            return next(
                (n for n in self.moderators if self.points.choices(n) is None), self.moderators[0]
            )
        name = spelt_as(name, self.moderators)
        require_known([name], self.moderators, "moderator")
        return name

    def own_rows(self, line: pd.DataFrame) -> Any:
        """Pick the fitted rows at the levels of one of `lines`, or at its reference level."""
        rows = self.points.rows_like(line, line.columns)
        if not self.is_factor:
            return rows
        against = line.assign(**{self.variable: self.points.reference(self.variable)})
        return rows | self.points.rows_like(against, line.columns)

    def lines(self, moderator: str, at: Mapping[str, Any]) -> pd.DataFrame:
        """Combine the other moderators: those in `at`, each level, and continuous ones' means."""
        points, others = self.points, [n for n in self.moderators if n != moderator]
        usual = {n: points.choices(n) or [points.typical(n)] for n in others if n not in at}
        return points.grid(self.compared | usual | {n: v for n, v in at.items() if n != moderator})


def variable_of(fit: Fit, variable: object, others: Sequence[str] = ()) -> str:
    """Check that a question about `variable` has an answer, and return its name in the fit.

    It must be in the main design, or among the `others`.
    """
    require_finite(fit.source)
    fit.estimates.covariance("for an interval")
    if str(variable) in fit.family.wording.smoothed(fit.model):
        raise refusal(f"the smooth term in {variable}", "it is no part of the formula")
    design = fit.designs["main"]
    trees = (parse(factor.code).tree for factor in design.factors)
    known = [name for tree in trees for name in variables_in(tree, design.engine.group_calls)]
    known += others
    require_known([name := spelt_as(variable, known)], known, "variable")
    return name


def by_outcome(outcomes: pd.Index | None, tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Stack a table for each outcome, with a first column that names it if there are several."""
    if outcomes is None:
        return tables[0]
    stacked = pd.concat(tables, ignore_index=True)
    name = f"{outcomes.name} (outcome)" if outcomes.name in stacked else outcomes.name or "outcome"
    stacked.insert(0, name, np.repeat(outcomes, list(map(len, tables))))
    return stacked
