"""One call of a model's `fit`, and whether it really reached a maximum."""

import contextlib
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from statsmodels.tools.sm_exceptions import (
    ConvergenceWarning,
    IterationLimitWarning,
    PerfectSeparationError,
)

from statsscale._statsmodels.families.family import Family
from statsscale._statsmodels.families.wording import link_name
from statsscale._statsmodels.reading.snapshot import unwrap
from statsscale._typing import Array, Model, Results

# A step is negligible below this, in standard errors and in the linear predictor.
_NEGLIGIBLE = 1e-2
# Under these, the linear predictor has the response's units, so no size of step is large in itself.
_LINKS_WITH_UNITS = "identity power inversepower inverse_power inversesquared inverse_squared sqrt"
# How statsmodels words a ValueError that is about the numbers.
_NUMERICAL = re.compile(r"(?i)\b(nans?|infs?|covariance of)\b")


@dataclass
class Attempt:
    """What came of a fit. `results` is None if it raised `error`, or a number is not finite.

    `unsettled` is the direction in which the fitted parameters would still move, if known.
    """

    results: Results | None = None
    wrapper: type | None = None
    objective: float = -np.inf
    converged: bool = False
    has_errors: bool = False
    unsettled: Array | None = None
    error: str = "the log-likelihood or a coefficient is not finite"
    caught: list[warnings.WarningMessage] = field(default_factory=list)

    def beats(self, other: "Attempt") -> bool:
        """Prefer the higher objective; between near equals, convergence, and then finite errors."""
        ours, theirs = ((each.converged, each.has_errors) for each in (self, other))
        margin = 1e-6 if ours == theirs else -5e-3 if ours > theirs else 5e-3
        return self.objective > other.objective + margin


def attempt(family: Family, model: Model, keywords: dict[str, Any]) -> Attempt:
    """Fit `model`, keeping its warnings back."""
    made = Attempt()
    with warnings.catch_warnings(record=True) as made.caught:
        warnings.simplefilter("always")
        try:
            fitted = model.fit(**keywords)
        except (ValueError, ArithmeticError, PerfectSeparationError) as error:
            if type(error) is ValueError and not _NUMERICAL.search(str(error)):
                raise  # about the keywords, not the numbers
            return Attempt(error=f"statsmodels stopped with {str(error)!r}")
    if fitted is None:
        return made
    results = unwrap(fitted)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        objective = family.objective(results)
        if np.isfinite(objective) and np.isfinite(results.params).all():
            made.results, made.objective = results, objective
            made.wrapper = None if fitted is results else type(fitted)
            with contextlib.suppress(np.linalg.LinAlgError):
                family.finish_fit(results)
            cov = family.covariance(results)
            made.has_errors = cov is not None and bool((np.diag(cov) >= 0).all())
            _judge(family, made)
    return made


def _judge(family: Family, made: Attempt) -> None:
    """Take a Newton step's word for convergence, since an optimiser's own test is easily met."""
    results: Results = made.results
    try:
        step = family.newton_step(results)
    except np.linalg.LinAlgError:
        return
    if step is None:
        gave_up = any(
            issubclass(each.category, ConvergenceWarning | IterationLimitWarning)
            for each in made.caught
        )
        made.converged = bool(getattr(results, "converged", not gave_up))
        return
    cov = family.model_covariance(results)
    cov = family.inverse_information(results) if cov is None else cov
    if not (np.isfinite(step).all() and np.isfinite(cov).all()):
        return
    variances, directions = np.linalg.eigh((cov + cov.T) / 2)
    is_bounded = link_name(family.link(results.model)) not in _LINKS_WITH_UNITS.split()
    if variances[0] < -1e-12 * variances[-1] or (is_bounded and variances[-1] > 1e7):
        made.unsettled = directions[:, np.argmax(abs(variances))]  # flat, or no maximum at all
        return
    allowed = _NEGLIGIBLE * np.sqrt(abs(np.diag(cov))) + 1e-10 * abs(results.params).max()
    made.converged = bool((abs(step) <= allowed).all()) and not (
        is_bounded and _moves_rows(family, results.model, step)
    )
    made.unsettled = step


def _moves_rows(family: Family, model: Model, step: Array) -> bool:
    """Under separation the step is tiny in standard errors, but moves some rows a long way."""
    for part, name in family.matrices.items():
        for _, at in family.layout(model).coefficients(part):
            matrix = getattr(model, name)
            could = np.sqrt(matrix.size) * np.linalg.norm(step[at]) > _NEGLIGIBLE
            if could and abs(matrix @ step[at]).max() > _NEGLIGIBLE:
                return True
    return False
