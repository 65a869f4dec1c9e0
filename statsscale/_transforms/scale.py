"""`scale`: one function that serves on its own, under patsy and under formulaic."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from statsscale._algebra.design import Constants
from statsscale._errors import StatsScaleError
from statsscale._transforms.callstack import calling_term
from statsscale._transforms.columns import Columns, like, read_columns
from statsscale._transforms.constants import Options, apply, learn
from statsscale._transforms.moments import Moments, Weights, moments
from statsscale._transforms.stateful import Transform, stateful


def _options(
    columns: Columns,
    center: Any = True,
    scale: Any = True,
    ddof: Any = 1,
    weights: Any = None,
    **keywords: Any,
) -> Options:
    """Check the arguments of a call; `weights` is for those made in a formula."""
    if "rescale" in keywords:
        columns.refuse(scale is not True, "scale and rescale are one option", "Pass only one")
        scale = keywords.pop("rescale")
    columns.refuse("by" in keywords, "there is no option 'by'", "Use within(x, by, scale=True)")
    for keyword in keywords:
        columns.refuse(True, f"there is no option {keyword!r}", "Use center, scale or ddof")
    columns.refuse(
        weights is not None,
        "weights cannot be used in a formula, as predict would demand them",
        "Pass numbers as center and scale, or apply standardized to the weighted fit",
    )
    return Options.read(columns, center, scale, ddof)


def _read_weights(weights: Any, x: Any, columns: Columns) -> Weights | None:
    if weights is None:
        return None
    if isinstance(weights, pd.Series) and isinstance(x, pd.Series | pd.DataFrame):
        columns.refuse(not weights.index.equals(x.index), "weights has another index", "Align them")
    values = read_columns(weights, "weights").values.astype(float)
    columns.refuse(
        values.shape != (len(columns.values), 1)
        or not (np.isfinite(values).all() and (values >= 0).all() and values.any()),
        "its weights are not valid",
        "Pass one finite weight of 0 or more for each row, not all 0",
    )
    return Weights.of(values[:, 0])


class Scale(Transform):
    """The stateful transform behind `scale`.

    `labels` are the columns of the frame that it learnt from, if it learnt from one.
    """

    def __init__(self, constants: Constants | None = None, labels: list | None = None) -> None:
        self.constants, self.labels = constants, labels
        self._seen: tuple[Columns, Options, Moments] | None = None

    def see(self, term: str | None, x: Any, *args: Any, **keywords: Any) -> None:
        if self._seen is None and isinstance(x, pd.DataFrame):
            self.labels = list(x.columns)
        columns = read_columns(self._in_order(x), term)
        options, seen = _options(columns, *args, **keywords), moments(columns.values)
        if self._seen is not None:
            columns.refuse(
                options.uses_quantiles,
                "a median, MAD or IQR cannot be merged across chunks",
                "Work it out first, and pass it as a number",
            )
            seen = self._seen[2] + seen
        self._seen = columns, options, seen

    def learn(self) -> None:
        if self._seen is not None:
            columns, options, seen = self._seen
            self.constants, self._seen = learn(columns, options, seen=seen), None

    @staticmethod
    def needs_state(x: Any, *args: Any, **keywords: Any) -> bool:
        return not _options(read_columns(x, calling_term()), *args, **keywords).is_fixed

    @classmethod
    def under_formulaic(cls, call: str, state: dict, x: Any, *args: Any, **keywords: Any) -> Any:
        if isinstance(x, Mapping):  # a basis, such as a spline's
            states = {key: state.setdefault(key, {}) for key in x}
            return {k: cls.under_formulaic(call, states[k], x[k], *args, **keywords) for k in x}
        columns = read_columns(x, call)
        if "center" not in state:
            reason = "under formulaic, predict would not know rescale="
            columns.refuse("rescale" in keywords, reason, "Write scale= instead")
            state.update(formulaic_state(learn(columns, _options(columns, *args, **keywords))))
        stored = Constants.of(state["center"], state["scale"])
        return apply(stored, columns.values).reshape(np.shape(x))

    def transform(self, x: Any, *args: Any, **keywords: Any) -> Any:
        assert self.constants is not None
        x = self._in_order(x)
        return like(x, apply(self.constants, read_columns(x).values))

    def _in_order(self, x: Any) -> Any:
        if not isinstance(x, pd.DataFrame) or self.labels in (None, list(x.columns)):
            return x
        if set(x.columns) != set(self.labels or ()) or not x.columns.is_unique:
            raise StatsScaleError(
                f"Cannot scale the columns {list(x.columns)} in {calling_term()}: the constants "
                f"are those of {self.labels}. Pass a frame with those columns."
            )
        return x[self.labels]


def formulaic_state(constants: Constants) -> dict[str, Any]:
    """Lay out constants as formulaic's own `scale` does, since `predict` calls that one."""
    return {"center": constants.center, "scale": constants.scale, "ddof": 1, "statsscale": True}


@stateful(Scale)
def scale(
    x: Any,
    center: Any = True,
    scale: Any = True,
    ddof: float = 1,
    weights: Any = None,
    **keywords: Any,
) -> Any:
    """Centre and scale each column, as R's ``scale`` does.

    In a formula it is stateful: ``predict`` reuses the constants of the training data.

    Parameters
    ----------
    x : array_like
        A column or a matrix. Missing values are skipped, and stay missing.
    center : bool, float, array_like or "median", default True
        What to subtract: the mean if True, nothing if False, or a number for each column.
    scale : bool, float, array_like, "sd", "2sd", "mad" or "iqr", default True
        What to divide by. True means the root mean square about the centre, which is the SD if
        the centre is the mean. "sd" and "2sd" are one and two SDs whatever the centre, "mad" is
        1.4826 times the median absolute deviation from the median, and "iqr" is the
        interquartile range.
    ddof : float, default 1
        Sums of squares are divided by ``n - ddof``.
    weights : array_like, optional
        Precision weights, one for each row. Not allowed in a formula.
    **keywords
        ``rescale``, patsy's name for `scale`.

    Returns
    -------
    ndarray, Series or DataFrame
        In float64, with the shape and labels of `x`.

    Raises
    ------
    StatsScaleError
        If a column is constant, all missing, infinite or not numeric, or an option is invalid.

    Examples
    --------
    >>> from statsscale import scale
    >>> scale([1, 2, None, 5, 6]).round(3)
    array([-1.05, -0.63,   nan,  0.63,  1.05])
    >>> scale([30, 40, 70], center=40, scale=10)
    array([-1.,  0.,  3.])
    """
    columns = read_columns(x)
    options = _options(columns, center, scale, ddof, **keywords)
    constants = learn(columns, options, _read_weights(weights, x, columns))
    return like(x, apply(constants, columns.values))
