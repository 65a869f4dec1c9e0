"""Saving converted results as the original fit and a recipe."""

from types import MethodType
from typing import Any

from statsscale._statsmodels.attributes.rules import BOOKKEEPING
from statsscale._storage import stored
from statsscale._typing import Results

_BOOKKEEPING = BOOKKEEPING | {"_previous", "_at_first", "_assemble", "_working", "rescaling"}


class Saved:
    def __reduce_ex__(self: Any, protocol: Any) -> tuple:
        change = self._change
        state = {
            "source": change.old_results,
            "recipe": change.conversion.own_recipe and change.conversion.recipe.to_plain(),
            "previous": self._previous and self._previous.to_plain(),
            "table": saved_table(self),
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


def saved_table(results: Results) -> dict[str, Any]:
    """Return the names, coefficients and covariance as they were converted."""
    first = results._at_first
    is_own = first["cov_params_default"] is not None
    cov = first["cov_params_default" if is_own else "normalized_cov_params"]
    change = results._change
    response = change.conversion.response.design.names if change.conversion.response else []
    names = [str(name) for name in (*change.names, *response)]
    return {"names": names, "params": first["params"], "cov": cov}
