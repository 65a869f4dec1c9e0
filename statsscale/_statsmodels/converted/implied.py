"""Results with implied terms.

Their design has more columns than were free, so anything that refits on it or inverts its Hessian
would describe another model. Its matrices are therefore withheld, and lent only to the members
that are known to do neither.
"""

import inspect
from typing import Any, NoReturn

from statsscale._errors import StatsScaleError
from statsscale._statsmodels.attributes.copies import Overrides, plain_class
from statsscale._statsmodels.attributes.notes import annotate
from statsscale._statsmodels.attributes.rules import unlocked, would_free


def with_designs(remade: Any) -> Any:
    """Return a twin of converted results, or of their model, that has its design matrices."""
    if not remade._change.conversion.implied:
        return remade
    twin = unlocked(remade)
    for name in {"model", "data"} & vars(twin).keys():
        setattr(twin, name, with_designs(getattr(twin, name)))
    return twin


class ReadsDesigns:
    """statsmodels' own method or property, run on a twin that has the design matrices."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        native = inspect.getattr_static(plain_class(instance), self.name)
        return native.__get__(with_designs(instance), owner)


def _refuse_refit(model: Any, *args: Any, **keywords: Any) -> NoReturn:
    raise StatsScaleError(would_free("Refitting", model._change.conversion.implied))


class ImpliedModel(Overrides):
    fit = fit_constrained = fit_regularized = fit_map = fit_vb = iterative_fit = _refuse_refit


def _annotated(name: str) -> Any:
    def summary(results: Any, *args: Any, **keywords: Any) -> Any:
        twin, change = with_designs(results), results._change
        plain = getattr(plain_class(results), name)(twin, *args, **keywords)
        caches = (n for n, rule in change.family.results_rules.items() if rule.kind == "dropped")
        vars(results).update({n: vars(twin)[n] for n in caches if n in vars(twin)})

        notes = [
            "Implied by the change of units, not estimated freely: "
            f"{', '.join(change.conversion.implied)}. The covariance is singular, and the degrees "
            "of freedom are those of the original fit."
        ]
        if change.conversion.has_fixed_constant:
            notes.append(
                "The constant has no standard error: it holds the centre of the response, which "
                "the fit took as known."
            )
        return annotate(plain, notes)

    return summary


class ImpliedResults(Overrides):
    summary, summary2 = _annotated("summary"), _annotated("summary2")
