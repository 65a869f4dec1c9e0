"""Standard errors of predictions and marginal effects, where some parameters have none.

An error is NaN exactly where its quantity changes along a direction that the data do not determine.
statsmodels keeps its derivatives to itself, so it is asked three times: under the fit's covariance,
under one that holds only those directions, and under one that holds all directions alike.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from statsscale._conversion.estimates import MOVED
from statsscale._statsmodels.attributes.copies import Overrides, plain_class, shallow_copy
from statsscale._statsmodels.converted.implied import with_designs
from statsscale._typing import Array, Results

# Where statsmodels' answers keep their errors, and the power of the error that each is.
_ERRORS = {"var_pred": 2, "linpred_se": 1, "margeff_se": 1, "standard_errors": 1}


def with_errors_where_determined(
    ask: Callable[[Results], Any], results: Results, cov: Array, flat: Array, matrix: Array
) -> Any:
    """Return ``ask(results)``, whose parameters are `matrix` times the fitted ones.

    The fitted ones have the finite covariance `cov`, and no errors along the columns of `flat`.
    """

    def errors_under(fitted_cov: Array) -> Any:
        twin = shallow_copy(results)
        twin.cov_params_default = matrix @ fitted_cov @ matrix.T
        with np.errstate(invalid="ignore"):  # rounding can leave a variance of 0 below 0
            return ask(twin)

    answers = [errors_under(each) for each in (cov, flat @ flat.T, np.eye(len(cov)))]
    for own, along_flat, along_all in zip(*map(_holders, answers), strict=True):
        for name in (name for name in _ERRORS if vars(own).get(name) is not None):
            is_moved = getattr(along_flat, name) > MOVED ** _ERRORS[name] * getattr(along_all, name)
            setattr(own, name, getattr(own, name) + np.where(is_moved, np.nan, 0))
    return answers[0]


def _holders(answer: Any) -> Iterator[Any]:
    """Yield the answer and any prediction within it, if they are more than bare numbers."""
    if _ERRORS.keys() & getattr(answer, "__dict__", {}).keys():
        yield answer
        yield from _holders(vars(answer).get("linpred"))


def asked_in_own_units(results: Any, ask: Callable[[Results], Any]) -> Any:
    """Run one of statsmodels' own methods on converted `results`."""
    conversion, source = results._change.conversion, results._change.old_results
    if conversion.undetermined is None or not results._is_unchanged():
        return ask(with_designs(results))
    return with_errors_where_determined(
        ask,
        with_designs(results),
        source.cov_params(),
        conversion.undetermined,
        conversion.matrix[:, :-1],
    )


class UndeterminedMargins(Overrides):
    def get_margeff(self: Any, *args: Any, **keywords: Any) -> Any:
        native = plain_class(self).get_margeff
        margins = asked_in_own_units(self, lambda twin: native(twin, *args, **keywords))
        if (cov := vars(margins).get("margeff_cov")) is not None:
            is_unknown = np.isnan(np.ravel(margins.margeff_se, "F"))
            margins.margeff_cov = np.where(is_unknown | is_unknown[:, None], np.nan, cov)
        margins.results = with_designs(self)
        return margins
