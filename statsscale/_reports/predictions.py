"""`predictions`: the fitted response along a variable, or its contrast with one value."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from statsscale._conversion.estimates import critical_value
from statsscale._errors import StatsScaleError, require_known, spelt_as
from statsscale._reports import labels
from statsscale._reports.bare_matrix import BareMatrix
from statsscale._reports.derived import numeric_columns, require_free
from statsscale._reports.interval_scale import IntervalScale
from statsscale._reports.means import Means, Part, at_a_time
from statsscale._reports.points import Points
from statsscale._reports.predictor import Predictor
from statsscale._reports.slopes import by_outcome, variable_of
from statsscale._statsmodels.reading.fit import Fit
from statsscale._statsmodels.reading.rows import agree
from statsscale._typing import Array, Results

COLUMNS = ["prediction", "ci_lower", "ci_upper"]


def predictions(
    results: Results,
    variable: str,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    *,
    level: float = 0.95,
    reference: Any = None,
    exponentiate: bool = False,
    average: bool = False,
) -> pd.DataFrame:
    """Predict the response along a raw variable, with confidence intervals.

    Parameters
    ----------
    results : statsmodels results
        Any fit that `slopes` takes. A zero-inflated, hurdle or truncated model gives its expected
        count, and an ordered or multinomial one the probability of each outcome. Cox and
        conditional models give their linear predictor, relative to the means and reference levels.
    variable : str
        It runs over its levels, or over its observed range in 101 steps.
    by : str, optional
        A variable that is set to each of its levels, each over that level's own range; or to its
        mean and one SD either side.
    at : mapping, optional
        A value or a list of values for any variable, `variable` included, and for ``"exposure"``
        or ``"offset"``. Others are held at their mean or their reference level; the exposure is
        1, and the offset 0.
    level : float, default 0.95
        The confidence level.
    reference : optional
        A value of `variable`. Give the difference in the linear predictor from the same point at
        that value, with the interval of the difference.
    exponentiate : bool, default False
        With `reference`, give an odds, rate or hazard ratio. Without it, give the geometric mean
        that a linear model of ``np.log(y)`` predicts.
    average : bool, default False
        Average the prediction over the fitted rows, under the fit's weights, as Stata's
        ``margins, at()`` does. Variables that are not named keep each row's own values, as do the
        exposure and the offset. `by` sets every row to each of its values.

    Returns
    -------
    DataFrame
        A row for each point: the variables, ``prediction``, ``ci_lower`` and ``ci_upper``.
        ``attrs["label"]`` says what the predictions are, ``attrs["held"]`` maps each variable
        that is held fixed to its value, and ``attrs["average"]`` says whether they are averaged.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> import statsscale.api as smf
    >>> from statsscale import predictions
    >>> states = sm.datasets.statecrime.load_pandas().data
    >>> fit = smf.ols("murder ~ poverty", states).fit()
    >>> predictions(fit, "poverty", at={"poverty": [10, 20]}).prediction.round(1).tolist()
    [2.5, 8.8]
    """
    return Predictions(Fit(results), variable, by, at, reference, average).table(
        level, exponentiate
    )


class Predictions:
    """The points at which `predictions` is asked, and its table there.

    Attributes
    ----------
    lines, grid
        The values of the other variables; and for each of those rows in turn, `variable`'s.
    outcomes
        A named index of the outcomes, for each of which the table has the `grid`; or None.
    """

    def __init__(
        self, fit: Fit, variable: str, by: str | None, at: Any, reference: Any, average: bool
    ) -> None:
        if average and reference is not None:
            raise StatsScaleError(
                "reference gives a contrast of the linear predictor, which is not averaged. Leave "
                "out reference or average."
            )
        self.fit, self.reference, self.average = fit, reference, average
        self.response = fit.family.response if reference is None else None
        self.outcomes = (self.response or fit.family.wording).outcomes(fit.model)
        self.predictor, self._scale = Predictor(fit), IntervalScale(fit)
        self.parts = self._parts()
        self.points = points = Points(self.predictor, *list(self.parts.values())[1:])
        self.variable = variable_of(fit, variable, points.known)
        self.offsets = [
            n
            for n in ("exposure", "offset")
            if np.any(getattr(fit.model, n, None)) and n not in points.known
        ]
        given = points.read(at, self.offsets)
        others = [name for name in points.variables if name != self.variable]
        varied = [] if by is None else [spelt_as(by, others)]
        require_known(varied, others, "by")
        self._require_free([self.variable, *varied], list(given))

        usual = {n: points.low_to_high(n) for n in varied if n not in given}
        if not average:
            usual = {n: usual.get(n) or [points.typical(n)] for n in others if n not in given}
        self.lines = points.grid(usual | {n: v for n, v in given.items() if n != self.variable})
        own = [name for name in (*varied, *given) if name in self.lines]
        self.grid = points.along(
            self.variable, given, self.lines, lambda line: points.rows_like(line, own)
        )

    def _parts(self) -> dict[str, Part]:
        """Describe the main design, and any other that the response depends on."""
        parts: dict[str, Part] = {"main": self.predictor}
        if self.response is None:
            return parts
        for name in (name for name in self.fit.layout.parts if name != "main"):
            if self.fit.designs[name].engine.has_formulas:
                parts[name] = other = Predictor(self.fit, part=name)
                _require_same_values(self.predictor, other)
            else:
                parts[name] = BareMatrix(self.predictor, name)
        return parts

    def _require_free(self, varied: list[str], given: list[str]) -> None:
        """Refuse to vary a variable while a column that was made from it is held fixed."""
        columns: dict[str, Array] = {}
        for part in (part for part in self.parts.values() if isinstance(part, Predictor)):
            columns |= numeric_columns(part)
        for name in varied + given:
            for bare in (part for part in self.parts.values() if isinstance(part, BareMatrix)):
                bare.require_free(name, {n: v for n, v in columns.items() if n != name})
            if name in varied:
                require_free(name, columns)

    @property
    def held(self) -> dict[str, Any]:
        """The variables that have one value throughout, if that value bears on the result."""
        single = [name for name, values in self.lines.items() if values.nunique() == 1]
        if self.reference is not None:
            moderators = Predictor(self.fit, self.variable).variables
            single = [name for name in single if name in moderators]
        return {name: self.lines[name].tolist()[0] for name in single}

    def table(self, level: float, exponentiate: bool) -> pd.DataFrame:
        label = self._label(exponentiate)
        margins = critical_value(level, self.fit.estimates.df) * np.array([0, -1, 1])
        with np.errstate(all="ignore"):
            found = [self._interval(*each, margins, exponentiate) for each in self._estimates()]
        named = self.grid.rename(columns={name: f"{name} (at)" for name in COLUMNS})
        tables = [named.join(pd.DataFrame(each, columns=COLUMNS)) for each in found]
        table = by_outcome(self.outcomes, tables)
        table.attrs = {"label": label, "held": self.held, "average": bool(self.average)}
        return table

    @property
    def _is_relative(self) -> bool:
        return self.reference is not None or not self.fit.family.wording.has_level

    def _estimates(self) -> list[tuple[Array, Array]]:
        """Return values and their errors for each outcome, on the scale of their interval."""
        points, predictor, grid = self.points, self.predictor, self.grid
        if self.reference is not None:
            if np.ndim(self.reference):
                raise StatsScaleError(f"reference must be one value of {self.variable!r}.")
            base = points.grid({self.variable: [self.reference]}, grid.drop(columns=self.variable))
            return predictor.estimate(self._columns() - predictor.columns(base), "a difference")
        if self._is_relative:
            base = points.grid({name: [points.typical(name)] for name in points.variables})
            return predictor.estimate(self._columns() - predictor.columns(base), "a prediction")
        if self.response is None and not self.average:
            [(values, errors)] = predictor.estimate(self._columns(), "a prediction", is_level=True)
            return [(values + self._given_offsets(), errors)]
        return self._means()

    def _columns(self) -> Array:
        """Return the main design at each point, or its average there."""
        if not self.average:
            return self.predictor.columns(self.grid)
        weights = None if self.fit.weights is None else self.fit.weights.total
        averages = []
        for at in at_a_time(self.parts, self.grid):
            of_points, of_rows = self.predictor.split(self.grid[at].reset_index(drop=True))
            averages.append(of_points * np.average(of_rows, axis=0, weights=weights))
        return np.vstack(averages)

    def _given_offsets(self) -> Array:
        given = {
            name: self.grid[name].to_numpy(float) for name in self.offsets if name in self.grid
        }
        if not np.all(given.get("exposure", 1) > 0):
            raise StatsScaleError("at['exposure'] must be above 0. Pass the exposure, not its log.")
        return np.log(given.get("exposure", np.ones(len(self.grid)))) + given.get("offset", 0)

    def _means(self) -> list[tuple[Array, Array]]:
        model, conversion = self.fit.model, self.predictor.conversion
        function = self.response.means(model) if self.response else self._scale.mean
        means = Means(self.fit, self.parts, function)
        given = self._given_offsets() / conversion.factor
        if self.average:
            own = [
                np.asarray(getattr(model, name)) for name in self.offsets if name not in self.grid
            ]
            found = means.averaged(self.grid, given, sum(own, np.zeros(len(model.endog))))
        else:
            found = means.at(self.grid, given)
        factor, shift = conversion.factor, conversion.shift
        return [self._scale.of_means(v * factor + shift, errors * factor) for v, errors in found]

    def _interval(self, values: Array, errors: Array, margins: Array, exponentiate: bool) -> Array:
        linear = values[:, None] + np.where(margins, errors[:, None] * margins, 0)
        if exponentiate:
            return np.exp(linear)
        return linear if self._is_relative else self._scale.to_means(linear)

    def _label(self, exponentiate: bool) -> str:
        fit, opening = self.fit, "Average predicted" if self.average else "Predicted"
        if self.reference is not None:
            value = f"{self.reference:g}" if isinstance(self.reference, float) else self.reference
            against = f"against {labels.readable(self.variable)} = {value}"
            if exponentiate:
                return f"{labels.sentence(labels.ratio_label(fit))} {against}"
            return f"Difference in {labels.predictor_label(fit)} {against}"
        if exponentiate:
            if (logged := labels.logged_response(fit)) is None:
                raise StatsScaleError(
                    "Without reference, exponentiate is for a linear model of np.log(y). For a "
                    f"ratio, pass a value of {self.variable!r} as reference; or leave it out."
                )
            return f"Predicted {logged}"
        if self._is_relative:
            what = labels.predictor_label(fit)
            what = f"Average {what}" if self.average else labels.sentence(what)
            return f"{what}, relative to the means and reference levels"
        what = fit.family.wording.mean(fit.source).format(labels.response_label(fit))
        return f"{opening} {what}{self._offsets_text()}"

    def _offsets_text(self) -> str:
        texts = []
        for name in self.offsets:
            values = self.lines[name].unique() if name in self.lines else None
            if values is None and not self.average:
                own = getattr(self.fit.model, "_exposure_name", None) or "exposure"
                is_rate = name == "exposure" and not self._scale.lowest
                usual = " at an exposure of 1" if name == "exposure" else " at an offset of 0"
                texts.append(f" per unit of {own}" if is_rate else usual)
            elif values is not None and len(values) == 1:
                texts.append(f" at an {name} of {values[0]:,g}")
        return "".join(texts)


def _require_same_values(main: Predictor, other: Predictor) -> None:
    """Refuse a variable that has different values in two parts of the model.

    A second formula may have been built on another frame, such as one of z-scores.
    """
    ours, theirs = numeric_columns(main), numeric_columns(other)
    for name in ours.keys() & theirs.keys() & set(other.variables):
        if not agree(theirs[name][:, None], ours[name][:, None]):
            raise StatsScaleError(
                f"{name!r} has other values in the {other.part} design than in the main one. Build "
                "both from one frame, with any scale(...) in their formulas."
            )
