"""`scale`: one function that serves on its own, under patsy and under formulaic."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from statsscale._algebra.design import Constants
from statsscale._errors import StatsScaleError
from statsscale._transforms.callstack import calling_term, link_sibling_factors
from statsscale._transforms.columns import Columns, like, read_columns
from statsscale._transforms.constants import Options, apply, learn
from statsscale._transforms.moments import Moments, Weights, moments

_IMPORT_IT = "Write scale(...), after `from statsscale import scale` or with statsscale.api"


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
    if "_state" in keywords:
        return _under_formulaic(x, center, scale, ddof, weights, **keywords)
    columns = read_columns(x, calling_term())
    options = _options(columns, center, scale, ddof, **keywords)
    columns.refuse(
        columns.term is not None and not options.is_fixed,
        "called this way it cannot keep its constants, so predict would rescale each new batch",
        _IMPORT_IT + " (under formulaic, write no call twice in one factor)",
    )
    constants = learn(columns, options, _read_weights(weights, x, columns))
    return like(x, apply(constants, columns.values))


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


class PatsyScale:
    """`scale` in the form of patsy's protocol for stateful transforms.

    `labels` are the columns of the frame that it learnt from, if it learnt from one.
    """

    def __init__(self, constants: Constants | None = None, labels: list | None = None) -> None:
        self.constants, self.labels = constants, labels
        self._seen: tuple[Columns, Options, Moments] | None = None
        self._error: StatsScaleError | None = None

    def memorize_chunk(self, x: Any, *args: Any, **keywords: Any) -> None:
        try:
            if self._seen is None and isinstance(x, pd.DataFrame):
                self.labels = list(x.columns)
            columns = read_columns(self._in_order(x), calling_term())
            options = _options(columns, *args, **keywords)
            seen = moments(columns.values)
            if self._seen is None:
                link_sibling_factors()
            else:
                columns.refuse(
                    options.uses_quantiles,
                    "a median, MAD or IQR cannot be merged across chunks",
                    "Work it out first, and pass it as a number",
                )
                seen = self._seen[2] + seen
            self._seen = columns, options, seen
        except StatsScaleError as error:
            # patsy turns what is raised here into a PatsyError, but not in `memorize_finish`.
            self._error = self._error or error

    def memorize_finish(self) -> None:
        if self._error is not None:
            raise self._error
        if self._seen is not None:
            columns, options, seen = self._seen
            self.constants, self._seen = learn(columns, options, seen=seen), None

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


def _under_formulaic(
    x: Any, *args: Any, _state: dict, _spec: Any, _context: Any, _metadata: Any, **keywords: Any
) -> Any:
    call = next(text for text, state in _spec.transform_state.items() if state is _state)

    def transform(values: Any, state: dict) -> Any:
        columns = read_columns(values, call)
        if "center" not in state:
            reason = "under formulaic, predict would not know "
            columns.refuse(not call.startswith("scale("), reason + "this name", _IMPORT_IT)
            columns.refuse("rescale" in keywords, reason + "rescale=", "Write scale= instead")
            state.update(formulaic_state(learn(columns, _options(columns, *args, **keywords))))
        stored = Constants.of(state["center"], state["scale"])
        return apply(stored, columns.values).reshape(np.shape(values))

    if isinstance(x, Mapping):  # a basis, such as a spline's
        return {key: transform(column, _state.setdefault(key, {})) for key, column in x.items()}
    return transform(x, _state)


# The marks by which patsy and formulaic know a stateful transform.
vars(scale).update(
    __patsy_stateful_transform__=PatsyScale,
    __is_stateful_transform__=True,
    get_required_variables=lambda *args, **keywords: (),
)
