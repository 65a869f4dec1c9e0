"""`predictions`: the fitted response along a variable, or its contrast with one value."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod import families

from statsscale._conversion.estimates import critical_value
from statsscale._errors import StatsScaleError, require_known, spelt_as
from statsscale._reports import labels
from statsscale._reports.points import Points
from statsscale._reports.predictor import Predictor
from statsscale._reports.slopes import by_outcome, variable_of
from statsscale._statsmodels.reading.fit import Fit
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
) -> pd.DataFrame:
    """Predict the response along a raw variable, with confidence intervals.

    Parameters
    ----------
    results : statsmodels results
        Any fit that `slopes` takes. Where its family has no single predicted response, the linear
        predictor is given.
    variable : str
        It runs over its levels, or over its observed range in 101 steps.
    by : str, optional
        A variable that stands at each of its levels, each over that level's own range; or at its
        mean and one SD either side.
    at : mapping, optional
        A value or a list of values for any variable, `variable` included, and for ``"exposure"``
        or ``"offset"``. Others stand at their mean or their reference level; the exposure is 1,
        and the offset 0.
    level : float, default 0.95
        The confidence level.
    reference : optional
        A value of `variable`. Give the difference in the linear predictor from the same point at
        that value, with the interval of the difference.
    exponentiate : bool, default False
        With `reference`, give an odds, rate or hazard ratio. Without it, give the geometric mean
        that a linear model of ``np.log(y)`` predicts.

    Returns
    -------
    DataFrame
        A row for each point: the variables, ``prediction``, ``ci_lower`` and ``ci_upper``.
        ``attrs["label"]`` says what the predictions are.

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
    return Predictions(Fit(results), variable, by, at, level, reference, exponentiate).table


class Predictions:
    """The table of `predictions`, which has `x` for each of `lines` and each outcome in turn."""

    def __init__(
        self,
        fit: Fit,
        variable: str,
        by: str | None,
        at: Any,
        level: float,
        reference: Any,
        exponentiate: bool,
    ) -> None:
        self.fit, self.variable, self.reference = fit, variable_of(fit, variable), reference
        self.predictor = predictor = Predictor(fit)
        self.points = points = Points(predictor)
        self.offsets = [
            n
            for n in ("exposure", "offset")
            if np.any(getattr(fit.model, n, None)) and n not in points.known
        ]
        given = points.read(at, self.offsets)
        others = [name for name in points.variables if name != self.variable]
        varied = [] if by is None else [spelt_as(by, others)]
        require_known(varied, others, "by")
        for name in (self.variable, *varied):
            predictor.require_free(name)

        usual = {
            n: points.low_to_high(n) if n in varied else [points.typical(n)]
            for n in others
            if n not in given
        }
        self.lines = points.grid(usual | {n: v for n, v in given.items() if n != self.variable})
        own = [name for name in (*varied, *given) if name in self.lines]
        self.grid = points.along(
            self.variable, given, self.lines, lambda line: points.rows_like(line, own)
        )

        margins = critical_value(level, fit.estimates.df) * np.array([0, -1, 1])
        linear = [values[:, None] + errors[:, None] * margins for values, errors in self._linear()]
        self.label, transform = self._meaning(exponentiate)
        named = self.grid.rename(columns={name: f"{name} (at)" for name in COLUMNS})
        with np.errstate(all="ignore"):
            tables = [named.join(pd.DataFrame(transform(each), columns=COLUMNS)) for each in linear]
        self.table = by_outcome(fit, tables)
        self.table.attrs["label"] = self.label

    def _linear(self) -> list[tuple[Array, Array]]:
        points, predictor, grid = self.points, self.predictor, self.grid
        columns = predictor.columns(grid)
        if self.reference is not None:
            if np.ndim(self.reference):
                raise StatsScaleError(f"reference must be one value of {self.variable!r}.")
            base = points.grid({self.variable: [self.reference]}, grid.drop(columns=self.variable))
            return predictor.estimate(columns - predictor.columns(base), "a difference")
        if not self.fit.family.wording.has_level:
            base = points.grid({name: [points.typical(name)] for name in points.variables})
            return predictor.estimate(columns - predictor.columns(base), "a prediction")

        given = {name: grid[name].to_numpy(float) for name in self.offsets if name in grid}
        if not np.all(given.get("exposure", 1) > 0):
            raise StatsScaleError("at['exposure'] must be above 0. Pass the exposure, not its log.")
        shift = np.log(given.get("exposure", 1)) + given.get("offset", 0)
        return [
            (v + shift, errors) for v, errors in predictor.estimate(columns, "a prediction", True)
        ]

    def _meaning(self, exponentiate: bool) -> tuple[str, Any]:
        """Say what is predicted, and return the function from the linear predictor to that."""
        fit, wording = self.fit, self.fit.family.wording
        if self.reference is not None:
            value = f"{self.reference:g}" if isinstance(self.reference, float) else self.reference
            against = f"against {labels.readable(self.variable)} = {value}"
            if exponentiate:
                return f"{labels.sentence(labels.ratio_label(fit))} {against}", np.exp
            return f"Difference in {labels.predictor_label(fit)} {against}", np.asarray
        if exponentiate:
            if (logged := labels.logged_response(fit)) is None:
                raise StatsScaleError(
                    "Without reference, exponentiate is for a linear model of np.log(y). For a "
                    f"ratio, pass a value of {self.variable!r} as reference; or leave it out."
                )
            return f"Predicted {logged}", np.exp
        linear = labels.sentence(labels.predictor_label(fit))
        if not wording.has_level:
            return (
                f"{linear}, relative to the means and reference levels",
                np.asarray,
            )
        if wording.mean is None:
            return linear + self._offsets_text(), np.asarray
        what = wording.mean(fit.source).format(labels.response_label(fit))
        return f"Predicted {what}{self._offsets_text()}", self._through_link

    def _offsets_text(self) -> str:
        texts = []
        for name in self.offsets:
            values = self.lines[name].unique() if name in self.lines else None
            if values is None:
                own = getattr(self.fit.model, "_exposure_name", None) or "exposure"
                texts.append(f" per unit of {own}" if name == "exposure" else " at an offset of 0")
            elif len(values) == 1:
                texts.append(f" at an {name} of {values[0]:,g}")
        return "".join(texts)

    def _through_link(self, linear: Array) -> Array:
        """Apply the inverse link. That of a power turns back or has a pole at 0, so stop there."""
        link = self.fit.family.link(self.fit.model)
        if isinstance(link, families.links.Power) and link.power != 1:
            is_signed = link.power == -1 and isinstance(self.fit.model.family, families.Gaussian)
            side = np.sign(linear[:, :1]) if is_signed else 1
            linear = np.where(side * linear[:, :1] > 0, side * np.maximum(side * linear, 0), np.nan)
        means = link.inverse(linear)
        means[:, 1:] = np.sort(means[:, 1:])
        return means
