"""`johnson_neyman`: where along a moderator a slope differs from zero."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from statsscale._conversion.estimates import critical_value
from statsscale._errors import StatsScaleError
from statsscale._reports.slopes import Slope, by_outcome
from statsscale._typing import Array, Results

_COLUMNS = ["lower", "upper", "sign", "share"]


def johnson_neyman(
    results: Results,
    variable: str,
    moderator: str | None = None,
    at: Mapping[str, Any] | None = None,
    *,
    level: float = 0.95,
) -> pd.DataFrame:
    """Find the stretches of a moderator along which a slope's interval excludes zero.

    Parameters
    ----------
    results : statsmodels results
        Any fit that `slopes` takes.
    variable : str
        The variable whose slope is tested, as in `slopes`.
    moderator : str, optional
        A continuous variable that the slope depends on; by default the first. Along a curve, it
        may be `variable` itself.
    at : mapping, optional
        Values of further moderators. By default continuous ones stand at their mean, and each
        level of the others gets rows of its own.
    level : float, default 0.95
        The confidence level, at each point separately.

    Returns
    -------
    DataFrame
        A row for each stretch of the moderator's observed range, in raw units: any further
        moderators, ``lower``, ``upper``, ``sign`` (1, -1, or 0 where the interval holds zero) and
        ``share``, the share of the fitted rows that lie in it.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> import statsscale.api as smf
    >>> from statsscale import johnson_neyman
    >>> states = sm.datasets.statecrime.load_pandas().data
    >>> fit = smf.ols("murder ~ poverty * urban", states).fit()
    >>> johnson_neyman(fit, "poverty")["sign"].tolist()
    [0, 1]
    """
    slope = Slope(results, variable, level)
    moderator, given = slope.moderator(moderator), slope.points.read(at)
    if slope.points.choices(moderator) is not None:
        raise StatsScaleError(
            f"{moderator!r} is not continuous, so it has no stretches. Use slopes(), which gives "
            "the slope at each of its values."
        )
    if moderator in given:
        raise StatsScaleError(f"{moderator!r} runs over its observed range. Leave it out of at.")
    lines = slope.lines(moderator, given)
    observed = slope.predictor.observed(moderator).to_numpy(float)
    counts = None if slope.fit.weights is None else slope.fit.weights.counts

    tables = []
    for outcome in stretches(slope, moderator, lines, *slope.points.ends(moderator)):
        rows: list[tuple] = []
        for i, (cuts, signs) in enumerate(outcome):
            below = [np.average(observed <= cut, weights=counts) for cut in cuts[1:]]
            rows += zip([i] * len(signs), cuts, cuts[1:], signs, np.diff([0, *below]), strict=False)
        table = pd.DataFrame(rows, columns=["line", *_COLUMNS])
        labels = lines.iloc[table.pop("line")].reset_index(drop=True)
        tables.append(
            pd.concat([labels.rename(columns={n: f"{n} (at)" for n in _COLUMNS}), table], axis=1)
        )
    return by_outcome(slope.fit, tables)


def stretches(
    slope: Slope, moderator: str, lines: pd.DataFrame, low: float, high: float
) -> list[list[tuple[Array, list[Any]]]]:
    """For each outcome and line, give the ends of the stretches from `low` to `high`, and signs.

    The signs are read on a grid, and each change is then narrowed down to rounding error.
    """
    critical, count = critical_value(slope.level, slope.fit.estimates.df), len(lines)

    def estimate(line: Array, x: Array) -> tuple[Array, Array]:
        """Return the slopes and their margins: the axes are the outcome, and those of `x`."""
        points = lines.iloc[np.repeat(line, x.shape[1])].reset_index(drop=True)
        found: Array = np.array(slope.estimate(points.assign(**{moderator: x.ravel()})))
        return found[:, 0].reshape(-1, *x.shape), critical * found[:, 1].reshape(-1, *x.shape)

    def signs(line: Array, x: Array) -> Array:
        values, margins = estimate(line, x)
        return np.nan_to_num(np.sign(values) * (abs(values) > margins), nan=2)  # 2: not estimable

    # For a linear interaction slope² - margin² is a parabola. With its vertex on the grid, and the
    # slope's own change of sign, no stretch is too narrow to be seen.
    every = np.arange(count)
    values, margins = estimate(every, np.tile([low, (low + high) / 2, high], (count, 1)))
    left, middle, right = np.moveaxis(values**2 - margins**2, -1, 0)
    with np.errstate(all="ignore"):
        vertices = np.nan_to_num((left - right) / (2 * (left - 2 * middle + right))).clip(-1, 1)
    observed = slope.predictor.observed(moderator).to_numpy(float)
    common = [*np.linspace(low, high, 257), *observed[:: len(observed) // 128 + 1]]
    grid = np.hstack([np.tile(common, (count, 1)), (low + high + vertices.T * (high - low)) / 2])
    grid = np.sort(grid.clip(low, high))

    found = []
    for outcome, on_grid in enumerate(signs(every, grid)):
        line, x, seen = every, grid, on_grid
        for _ in range(9):  # each narrows the brackets 64 times
            i, j = np.nonzero(np.diff(seen))
            line = line[i]
            ends = np.stack([x[i, j], x[i, j + 1]])
            sides = (seen[i, j], seen[i, j + 1])
            if not len(line):
                break
            x = np.linspace(ends[0], ends[1], 65, axis=1)
            seen = signs(line, x)[outcome]
            seen[:, 0], seen[:, -1] = sides
        found.append(
            [
                _merged(low, high, on_grid[k, 0], ends[0, line == k], sides[1][line == k])
                for k in every
            ]
        )
    return found


def _merged(
    low: float, high: float, first: float, cuts: Array, after: Array
) -> tuple[Array, list[Any]]:
    """Leave out the slivers that rounding makes around a boundary."""
    edges, signs = np.array([low, *cuts, high]), np.array([first, *after])
    is_wide = np.diff(edges) > 1e-9 * (high - low)
    starts, signs = edges[:-1][is_wide], signs[is_wide]
    is_new = np.diff(signs, prepend=np.nan) != 0
    readable = [np.nan if sign == 2 else int(sign) for sign in signs[is_new]]
    return np.array([low, *starts[is_new][1:], high]), readable
