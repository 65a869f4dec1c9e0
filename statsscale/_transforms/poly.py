"""`poly`: R's orthogonal polynomials."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from statsscale._errors import StatsScaleError
from statsscale._transforms.columns import read_one_column
from statsscale._transforms.stateful import Transform, stateful
from statsscale._typing import Array


class Poly(Transform):
    """Orthogonal polynomials, learnt as a three-term recurrence.

    The polynomials are ``p[k + 1] = (x - centers[k]) p[k] - norms[k] / norms[k - 1] p[k - 1]``.

    `norms` are their sums of squares over the training rows, and each is divided by its root.
    """

    centers: list[float]
    norms: list[float]

    @staticmethod
    def needs_state(x: Any, degree: int = 1, raw: bool = False) -> bool:
        return not raw

    def see(self, term: str | None, x: Any, degree: int = 1, raw: bool = False) -> None:
        self.term = term or "poly()"
        if not (isinstance(degree, Integral) and int(degree) >= 1):
            raise StatsScaleError(
                f"Cannot evaluate {self.term}: degree must be a whole number from 1."
            )
        values = read_one_column(x, self.term)
        if not raw:
            self._degree = degree
            vars(self).setdefault("_chunks", []).append(values[~np.isnan(values)])

    def learn(self) -> None:
        if "_chunks" not in vars(self):
            return
        x, degree = np.concatenate(vars(self).pop("_chunks")), vars(self).pop("_degree")
        if (distinct := len(pd.unique(x))) <= degree:
            raise StatsScaleError(
                f"Cannot evaluate {self.term}: degree {degree} needs more than {degree} distinct "
                f"values, and there are {distinct}. Lower the degree."
            )
        self.centers, self.norms, mean = [], [float(len(x))], x.mean()
        before, now = np.zeros(len(x)), np.ones(len(x))
        for k in range(degree):
            self.centers.append(float(mean + (x - mean) @ now**2 / self.norms[k]))
            before, now = now, self._next(k, x, before, now)
            self.norms.append(float(now @ now))

    def transform(self, x: Any, degree: int = 1, raw: bool = False) -> Any:
        values = read_one_column(x, "poly()")
        columns = np.empty((len(values), degree), order="F")
        before, now = np.zeros(len(values)), np.ones(len(values))
        for k in range(degree):
            before, now = now, now * values if raw else self._next(k, values, before, now)
            columns[:, k] = now if raw else now / np.sqrt(self.norms[k + 1])
        if isinstance(x, pd.Series):
            return pd.DataFrame(columns, x.index, range(1, degree + 1), copy=False)
        return columns

    def _next(self, k: int, x: Array, before: Array, now: Array) -> Array:
        return (x - self.centers[k]) * now - self.norms[k] / self.norms[k - 1] * before

    @classmethod
    def under_formulaic(cls, call: str, state: dict, x: Any, *args: Any, **keywords: Any) -> Any:
        """Check the call, and hand it to formulaic's own `poly`, which `predict` will use."""
        from formulaic.transforms import TRANSFORMS

        if not state:
            trial = cls()
            trial.see(call, x, *args, **keywords)
            trial.learn()
        return TRANSFORMS["poly"](read_one_column(x, call), *args, _state=state, **keywords)


@stateful(Poly)
def poly(x: Any, degree: int = 1, raw: bool = False) -> Any:
    """Return orthogonal polynomials of `x`, with the numbers of R's ``poly``.

    In a formula it is stateful: ``predict`` reuses the polynomials of the training data, and
    `unscale` converts the fit to ``poly(x, degree, raw=True)``.

    Parameters
    ----------
    x : array_like
        One column. Missing values are skipped, and stay missing.
    degree : int, default 1
        The highest degree, which must be below the number of distinct values.
    raw : bool, default False
        Give the plain powers of `x` instead.

    Returns
    -------
    ndarray or DataFrame
        A column for each degree from 1 up.

    Examples
    --------
    >>> from statsscale import poly
    >>> poly([1, 2, 3], 2).round(3)
    array([[-0.707,  0.408],
           [ 0.   , -0.816],
           [ 0.707,  0.408]])
    """
    return Poly.alone(x, degree, raw)
