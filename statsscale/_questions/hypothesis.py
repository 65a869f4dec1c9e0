"""`linear_hypothesis`: a test of C b = d, and the model that it leaves."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import patsy
import scipy.stats
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.regression.linear_model import GLS, WLS

from statsscale._algebra.elimination import Reduced, reduce_rows
from statsscale._errors import StatsScaleError
from statsscale._fits.families import main_positions
from statsscale._fits.inference import Inference, linear_constraints, residual_df
from statsscale._fits.names import flat_names
from statsscale._fits.snapshot import snapshot, unwrap
from statsscale._questions.restricted import combination, fit_restricted
from statsscale._tables import Summary, Tables
from statsscale._typing import Array, Results


def linear_hypothesis(results: Results, hypotheses: Any) -> "HypothesisTest":
    """Test the linear hypotheses ``C b = d`` jointly.

    Unlike ``f_test``, this reduces dependent hypotheses to independent ones, refuses those that
    are contradictory or not estimable, and gives the restricted model.

    Parameters
    ----------
    results : statsmodels results
        Scaled, converted or raw.
    hypotheses : str, list of str, array_like or tuple
        As ``f_test`` takes them: text such as ``"x1 = x2, x3 = 0"``, a matrix ``C``, or the
        pair ``(C, d)``.

    Returns
    -------
    HypothesisTest
        With ``fvalue``, ``pvalue``, ``df_num``, ``df_denom``, ``constraints``, ``params``,
        ``reduced`` and ``summary()``.

    Examples
    --------
    >>> import pandas as pd
    >>> import statsscale.api as smf
    >>> from statsscale import linear_hypothesis
    >>> data = pd.DataFrame(
    ...     {"a": [1, 2, 3, 4, 5, 6], "b": [2, 1, 4, 3, 7, 5], "y": [3, 4, 7, 6, 13, 11]}
    ... )
    >>> test = linear_hypothesis(smf.ols("y ~ a + b", data).fit(), "a = b, 2 * a = 2 * b")
    >>> test.constraints, list(test.reduced.params.index)
    (['a - b = 0'], ['Intercept', 'a + b'])
    """
    return HypothesisTest(unwrap(results), hypotheses)


class HypothesisTest(Tables):
    """The result of `linear_hypothesis`.

    Attributes
    ----------
    fvalue, pvalue, df_num, df_denom
        The Wald statistic over `df_num`, with the fit's own covariance, against the F
        distribution. For least squares with the usual covariance, this is the exact F test.
    constraints : list of str
        The `df_num` independent constraints.
    params : Series
        The estimates under the constraints: exact for least squares, otherwise to first order.
    """

    def __init__(self, results: Results, hypotheses: Any) -> None:
        if not isinstance(results, LikelihoodModelResults):
            raise StatsScaleError(
                "This fit has no covariance to test with. Use an unpenalised fit."
            )
        names = flat_names(results)
        self._readable = reduce_rows(_read(hypotheses, names), readable=True)
        self._is_converted = isinstance(results, Inference) and results._is_as_converted()
        if self._is_converted:
            rows = results._constraints_as_fitted(*self._readable[:2])
            fitted, cov = results._source, results._fitted_cov
        else:
            rows = np.column_stack(self._readable[:2]), None
            fitted = results = results if isinstance(results, Inference) else snapshot(results)
            cov = np.asarray(fitted.cov_params())
        self._results, self._rows = results, rows
        stable = reduce_rows(*rows)
        if not stable.kept:
            raise StatsScaleError("The hypotheses hold whatever the data. Constrain a coefficient.")
        self.constraints = [_equation(self._readable, i, names) for i in stable.kept]
        _require_estimable(fitted, rows[0][stable.kept, :-1], self.constraints)

        estimates = fitted.params.ravel("F")
        misses = stable.matrix @ estimates - stable.values
        self.df_num, self.df_denom = len(misses), residual_df(results)
        self.fvalue = float(misses @ _weighted(stable.matrix, cov, misses) / self.df_num)
        if np.isfinite(self.df_denom):
            self.pvalue = float(scipy.stats.f.sf(self.fvalue, self.df_num, self.df_denom))
        else:
            self.pvalue = float(scipy.stats.chi2.sf(self.fvalue * self.df_num, self.df_num))

        self._is_least_squares = isinstance(fitted.model, GLS | WLS)
        if self._is_least_squares and fitted.normalized_cov_params is not None:
            cov = fitted.normalized_cov_params
        step = np.nan_to_num(cov) @ stable.matrix.T @ _weighted(stable.matrix, cov, misses)
        params = estimates - step
        if self._is_converted:
            params = results._conversion.params(params)
        matrix, values, pivots, _ = self._readable
        params[pivots] = 0
        params[pivots] = values - matrix @ params  # so that they hold exactly
        self.params = pd.Series(params, results.model.data.cov_names)

    @cached_property
    def reduced(self) -> Results | None:
        """The restricted model, fitted; None unless it is least squares with a coefficient left."""
        results = self._results
        if not self._is_least_squares:
            return None
        conversion = results._conversion if self._is_converted else None
        if conversion is None or not (conversion.implied or results.condition_number > 1e8):
            return fit_restricted(results.model, self._readable, results.model.endog_names)
        # The raw columns would give another model, or none in floating point.
        units = np.append(np.ones(self._rows[0].shape[1] - 1), conversion.factor)
        constraints = reduce_rows(self._rows[0] * units, self._rows[1] * units, readable=True)
        response = combination([1, -conversion.shift], [results.model.endog_names, ""])
        return fit_restricted(results._working.model, constraints, response)

    def _tables(self) -> dict[str, pd.DataFrame | None]:
        test = {
            "F": self.fvalue,
            "df_num": self.df_num,
            "df_denom": self.df_denom,
            "p": self.pvalue,
        }
        numbers = range(1, self.df_num + 1)
        return {
            "Hypotheses": pd.DataFrame({"constraint": self.constraints}, numbers),
            f"Wald test, with the {getattr(self._results, 'cov_type', 'fitted')} covariance": (
                pd.DataFrame(test, [""])
            ),
        }

    def summary(self) -> Summary:
        """Tabulate the constraints, the test, and the estimates with and without them."""
        both = {"fitted": self._results.params.ravel("F"), "constrained": self.params}
        return Summary(self._tables() | {"Coefficients": pd.DataFrame(both)})


def _read(hypotheses: Any, names: list[str]) -> Array:
    try:
        rows = np.column_stack(linear_constraints(hypotheses, names))
        if rows.shape[1] != len(names) + 1 or not np.isfinite(rows).all():
            raise ValueError("each row needs a finite number for each coefficient")
    except (patsy.PatsyError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise StatsScaleError(
            f"Cannot read the hypotheses {hypotheses!r}: {cause}. Write them in the coefficients' "
            f"names, exactly as they are spelled: {', '.join(map(str, names[:20]))}."
        ) from error
    return rows


def _equation(constraints: Reduced, i: int, names: list[str]) -> str:
    row = constraints.matrix[i]
    first = row[np.flatnonzero(row)[0]]
    return f"{combination(row / first, names)} = {constraints.values[i] / first + 0:.12g}"


def _weighted(matrix: Array, cov: Array, misses: Array) -> Array:
    """Solve (C V C') x = misses, if each constraint has a variance of its own."""
    used = matrix.any(axis=0)
    matrix, cov = matrix[:, used], cov[np.ix_(used, used)]
    sizes = abs(matrix) @ np.sqrt(abs(np.diag(cov)))
    with np.errstate(all="ignore"):
        scaled = matrix @ cov @ matrix.T / np.outer(sizes, sizes)
    if not (np.isfinite(scaled).all() and np.linalg.eigvalsh(scaled)[0] > 1e-14):
        raise StatsScaleError(
            "The hypotheses cannot be tested: the fit gives some combination of them no variance, "
            "as when it is constrained or penalised, has too few clusters, or is badly scaled. "
            "Test fewer, or fit with scale(...)."
        )
    return np.linalg.solve(scaled, misses / sizes) / sizes


def _require_estimable(results: Results, matrix: Array, constraints: list[str]) -> None:
    """Refuse constraints that differ between coefficients that fit equally well."""
    model = results.model
    if model.exog is None or getattr(model, "rank", None) == model.exog.shape[1]:
        return
    triangle = np.linalg.qr(model.exog, mode="r")
    _, singular, rotation = np.linalg.svd(triangle)
    rank = getattr(model, "rank", None) or (singular > singular[0] * 1e-13).sum()
    blocks = matrix[:, main_positions(results, model.exog.shape[1])]
    leak = np.linalg.norm(blocks @ rotation[rank:].T, axis=(1, 2))
    for i in np.flatnonzero(leak > 1e-8 * np.linalg.norm(matrix, axis=1)):
        raise StatsScaleError(
            f"The hypothesis {constraints[i]} is not estimable: the design's columns are "
            "collinear, so the data do not determine it. Drop a redundant term, or fit with "
            "scale(...) if they are only badly scaled."
        )
