"""`linear_hypothesis`: a test of C b = d, and the model that it leaves."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import patsy
import scipy.stats

from statsscale._algebra.elimination import Reduced, reduce_rows
from statsscale._conversion.estimates import without_trimmed
from statsscale._errors import StatsScaleError, spelt_as
from statsscale._reports.labels import readable
from statsscale._reports.restricted import combination, fit_restricted
from statsscale._statsmodels.families import nearest_family
from statsscale._statsmodels.families.least_squares import LeastSquares
from statsscale._statsmodels.reading.constraints import (
    flat_names,
    linear_constraints,
    require_errors,
)
from statsscale._statsmodels.reading.estimability import is_estimable
from statsscale._statsmodels.reading.fit import estimates_of, require_finite
from statsscale._statsmodels.reading.origin import origin_of
from statsscale._statsmodels.reading.snapshot import snapshot, unwrap
from statsscale._tables import Summary, Tables
from statsscale._typing import Array, Results

_NO_VARIANCE = 1e-14  # a variance below this share of the terms that it sums is rounding error
_ILL_CONDITIONED = 1e8  # beyond this condition number, a refit on raw columns loses half its digits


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
        The Wald statistic over `df_num`, with the fit's own covariance. Where the fit's table uses
        t, it is referred to F, which is exact for least squares with the usual covariance. Where
        the table uses z, `df_denom` is infinite, and the test is that of χ² on `df_num`.
    constraints : list of str
        The `df_num` independent constraints.
    params : Series
        The estimates under the constraints: exact for least squares, otherwise to first order.
    """

    def __init__(self, results: Results, hypotheses: Any) -> None:
        origin = origin_of(results)
        require_finite(origin.source if origin else results)
        self._results = results = results if origin else snapshot(results)
        self._origin = origin if origin and origin.is_unchanged else None
        self._shown = shown = estimates_of(results)
        names = flat_names(shown.names)
        self._readable = reduce_rows(_read(hypotheses, names), readable=True)
        require_errors(self._readable.matrix, shown.covariance("to test with"), names)

        # The test is computed on the side that was fitted, where the covariance is well scaled.
        source, fitted = results, shown
        self._rows: tuple[Array, Any] = np.column_stack(self._readable[:2]), None
        if self._origin:
            source, fitted = self._origin.source, estimates_of(self._origin.source)
            self._rows = self._origin.conversion.constraints_as_fitted(*self._readable[:2])
        stable = reduce_rows(*self._rows)
        if not stable.kept:
            raise StatsScaleError("The hypotheses hold whatever the data. Constrain a coefficient.")
        self.constraints = [_equation(self._readable, i, names) for i in stable.kept]
        _require_estimable(source, self._rows[0][stable.kept, :-1], self.constraints)

        cov = without_trimmed(fitted.covariance("to test with"))
        misses = stable.matrix @ fitted.values - stable.values
        self.df_num, self.df_denom = len(misses), shown.df
        self.fvalue = float(misses @ _weighted(stable.matrix, cov, misses) / self.df_num)
        fitted.combine(stable.matrix, self.constraints.__getitem__)  # refuses if digits are lost
        if np.isfinite(self.df_denom):
            self.pvalue = float(scipy.stats.f.sf(self.fvalue, self.df_num, self.df_denom))
        else:
            self.pvalue = float(scipy.stats.chi2.sf(self.fvalue * self.df_num, self.df_num))

        # The constrained estimates follow the likelihood's curvature, not a robust covariance.
        cov = cov if fitted.model_cov is None else without_trimmed(fitted.model_cov)
        params = fitted.values - cov @ stable.matrix.T @ _weighted(stable.matrix, cov, misses)
        if self._origin:
            params = self._origin.conversion.params(params)
        matrix, values, pivots = self._readable.matrix, self._readable.values, self._readable.pivots
        params[pivots] = 0
        params[pivots] = values - matrix @ params  # so that they hold exactly
        self.params = pd.Series(params, shown.names)

    @cached_property
    def reduced(self) -> Results | None:
        """The restricted model, fitted; None unless it is least squares with a coefficient left."""
        model, origin = self._results.model, self._origin
        if not isinstance(family := nearest_family(model), LeastSquares):
            return None
        if not (
            origin
            and (origin.conversion.implied or self._results.condition_number > _ILL_CONDITIONED)
        ):
            return fit_restricted(
                family, model, self._readable, model.endog_names, model.exog_names
            )
        # The raw columns would give another model, or none in floating point.
        conversion, working = origin.conversion, origin.working().model
        units = np.append(np.ones(self._rows[0].shape[1] - 1), conversion.factor)
        constraints = reduce_rows(self._rows[0] * units, self._rows[1] * units, readable=True)
        response = combination([1, -conversion.shift], [model.endog_names, ""])
        names = working.exog_names
        if conversion.main.basis is not None:
            names = [f"fitted {j}" for j in range(len(names))]
        return fit_restricted(family, working, constraints, response, names)

    def _tables(self) -> dict[str, pd.DataFrame | None]:
        test = {"F": self.fvalue, "df_num": self.df_num, "df_denom": self.df_denom}
        if not np.isfinite(self.df_denom):
            test = {"chi2": self.fvalue * self.df_num, "df": self.df_num}
        numbers = range(1, self.df_num + 1)
        return {
            "Hypotheses": pd.DataFrame({"constraint": self.constraints}, numbers),
            f"Wald test, with the {getattr(self._results, 'cov_type', 'fitted')} covariance": (
                pd.DataFrame(test | {"p": self.pvalue}, [""])
            ),
        }

    def summary(self) -> Summary:
        """Tabulate the constraints, the test, and the estimates with and without them."""
        both = {"fitted": self._shown.values, "constrained": self.params}
        return Summary(self._tables() | {"Coefficients": pd.DataFrame(both)})


def _read(hypotheses: Any, names: list[str]) -> Array:
    try:
        rows = np.column_stack(linear_constraints(_respelt(hypotheses, names), names))
        if rows.shape[1] != len(names) + 1 or not np.isfinite(rows).all():
            raise ValueError("each row needs a finite number for each coefficient")
    except (patsy.PatsyError, TypeError, ValueError) as error:
        if isinstance(hypotheses, str) and (terms := _terms_of(hypotheses, names)):
            raise StatsScaleError(
                f"{terms[0]} is a term with a coefficient for each level or column. To test them "
                "jointly, use the fit's wald_test_terms()."
            ) from None
        cause = str(error).partition("\n")[0]
        raise StatsScaleError(
            f"Cannot read the hypotheses {hypotheses!r}: {cause}. Write them in the coefficients' "
            f"names, exactly as they are spelled: {', '.join(map(str, names[:20]))}."
        ) from error
    return rows


def _respelt(hypotheses: Any, names: list[str]) -> Any:
    """Spell calls as the coefficients' `names` do, if only their spaces and quotes differ."""
    if isinstance(hypotheses, list):
        return [_respelt(each, names) if isinstance(each, str) else each for each in hypotheses]
    if isinstance(hypotheses, Mapping):
        return {_respelt(text, names): value for text, value in hypotheses.items()}
    calls = sorted((name for name in map(str, names) if "(" in name), key=len, reverse=True)
    if not (isinstance(hypotheses, str) and calls):
        return hypotheses

    def loosely(name: str) -> str:
        letters = ("['\"]" if c in "'\"" else re.escape(c) for c in name if not c.isspace())
        return r"\s*".join(letters)

    pattern = "|".join(map(loosely, calls))
    return re.sub(pattern, lambda match: spelt_as(match.group(), calls), hypotheses)


def _terms_of(hypothesis: str, names: list[str]) -> list[str]:
    """List the terms of several columns that `hypothesis` names as a whole."""
    named = re.sub(r"\s*=\s*0$", "", hypothesis.strip())
    terms = (re.sub(r"\[[^]]*\]", "", str(name)) for name in names if "[" in str(name))
    return [term for term in terms if named in (term, readable(term))]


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
    if not (np.isfinite(scaled).all() and np.linalg.eigvalsh(scaled)[0] > _NO_VARIANCE):
        raise StatsScaleError(
            "The hypotheses cannot be tested: the fit gives some combination of them no variance, "
            "as when it is constrained or penalised, has too few clusters, or is badly scaled. "
            "Test fewer, or use fit_scaled(model)."
        )
    return np.linalg.solve(scaled, misses / sizes) / sizes


def _require_estimable(results: Results, matrix: Array, constraints: list[str]) -> None:
    """Refuse constraints that differ between coefficients that fit equally well."""
    model, family = results.model, nearest_family(results.model)
    if np.ndim(getattr(model, family.matrices["main"], ())) != 2:
        return
    for segment, at in family.layout(model).coefficients():
        if segment.size != getattr(model, family.matrices["main"]).shape[1]:
            return  # a class whose layout is not known
        for i in np.flatnonzero(~is_estimable(model, matrix[:, at])):
            raise StatsScaleError(
                f"The hypothesis {constraints[i]} is not estimable: the design's columns are "
                "collinear, so the data do not determine it. Drop a redundant term, or use "
                "fit_scaled(model) if they are only badly scaled."
            )
