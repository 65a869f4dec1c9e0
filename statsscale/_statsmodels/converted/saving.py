"""Saving converted results as the original fit and a recipe, and checking the replay."""

from types import MethodType
from typing import Any

import numpy as np

from statsscale._conversion.recipe import Recipe
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.attributes.rules import BOOKKEEPING
from statsscale._statsmodels.converted import build
from statsscale._statsmodels.reading.fit import Fit
from statsscale._storage import restorer, stored
from statsscale._typing import Results

_BOOKKEEPING = BOOKKEEPING | {"_previous", "_at_first", "_working", "rescaling"}


class Saved:
    def __reduce_ex__(self: Any, protocol: Any) -> tuple:
        change = self._change
        state = {
            "source": change.old_results,
            "recipe": change.conversion.own_recipe and change.conversion.recipe.to_plain(),
            "previous": self._previous and self._previous.to_plain(),
            "table": _table(self),
        }
        edits = [_edits(each) for each in (self, self.model, self.model.data)]
        edits[0] |= {n: vars(self).get(n) for n in self._at_first if not self._still_has(n)}
        return *stored("converted", state), edits

    def __setstate__(self: Any, edits: list[dict[str, Any]]) -> None:
        for holder, each in zip((self, self.model, self.model.data), edits, strict=True):
            vars(holder).update(each)


def _edits(remade: Any) -> dict[str, Any]:
    """Collect what replaying would not give back. Lists and dicts may have changed in place."""
    return {
        name: value
        for name, value in vars(remade).items()
        if name not in _BOOKKEEPING
        and not isinstance(value, MethodType)
        and (
            name not in remade._made
            or value is not remade._made[name]
            or (isinstance(value, list | dict) and name not in remade._later)
        )
    }


def _table(results: Results) -> dict[str, Any]:
    """Give the names, coefficients and covariance as they were converted."""
    first = results._at_first
    is_own = first["cov_params_default"] is not None
    cov = first["cov_params_default" if is_own else "normalized_cov_params"]
    change = results._change
    response = change.conversion.response.design.names if change.conversion.response else []
    names = [str(name) for name in (*change.names, *response)]
    return {"names": names, "params": first["params"], "cov": cov}


@restorer("converted")
def _restore(state: dict[str, Any]) -> Results:
    recipe, previous = (state[n] and Recipe.from_plain(state[n]) for n in ("recipe", "previous"))
    fit = Fit(state["source"])
    results = build.assemble(fit.source, fit.conversion(recipe), previous)
    if state["table"] is None:
        _finish_format_1(results, state["kept"])
    elif difference := _first_difference(state["table"], _table(results)):
        raise StatsScaleError(
            f"These saved results do not convert as they did when they were saved: their "
            f"{difference} differ. Load them with the releases of statsscale and statsmodels that "
            "saved them."
        )
    return results


def _first_difference(saved: dict[str, Any], replayed: dict[str, Any]) -> str | None:
    if saved["names"] != replayed["names"]:
        return "names"
    spread = 0 if saved["cov"] is None else np.nan_to_num(np.sqrt(abs(np.diag(saved["cov"]))))
    before, after = [np.ravel(each["params"], "F") for each in (saved, replayed)]
    if not np.isclose(before, after, 1e-8, 1e-8 * spread, equal_nan=True).all():
        return "coefficients"
    if saved["cov"] is None:
        return None
    allowed = 1e-3 * np.outer(spread, spread)
    is_same = replayed["cov"] is not None and np.allclose(
        saved["cov"], replayed["cov"], 0, allowed, equal_nan=True
    )
    return None if is_same else "covariances"


def _finish_format_1(results: Results, kept: dict[str, Any]) -> None:
    """Format 1 has no table to check, so its cached values count only where nothing else is left.

    It also carried over what the user had set on the original fit.
    """
    change = results._change
    if change.old_model.exog is not None and "params" not in kept:
        kept = {"_use_t": kept["_use_t"]} if "_use_t" in kept else {}
    for new, old, rules in [
        (results, change.old_results, change.family.results_rules),
        (results.model, change.old_model, change.family.model_rules),
    ]:
        vars(new).update(
            {n: vars(old)[n] for n in new._withheld if n not in rules and "design_info" not in n}
        )
    results.__dict__.update(kept)
