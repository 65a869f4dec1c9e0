"""Loading converted results: replaying their recipe, and checking what it gives."""

from typing import Any

import numpy as np

from statsscale._conversion.recipe import Recipe
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.converted.build import assemble
from statsscale._statsmodels.converted.saving import saved_table
from statsscale._statsmodels.reading.fit import Fit
from statsscale._typing import Results

# How far a replayed conversion may lie from the saved one, as other libraries round otherwise.
_SAME = 1e-8  # as a share of a number, or of a coefficient's standard error
_SAME_CORRELATION = 1e-3  # a converted covariance is only promised this many digits


def restore_converted(state: dict[str, Any]) -> Results:
    recipe, previous = (state[n] and Recipe.from_plain(state[n]) for n in ("recipe", "previous"))
    fit = Fit(state["source"])
    results = assemble(fit.source, fit.conversion(recipe), previous)
    if state["table"] is None:
        _finish_format_1(results, state["kept"])
    elif difference := _first_difference(state["table"], saved_table(results)):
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
    if not np.isclose(before, after, _SAME, _SAME * spread, equal_nan=True).all():
        return "coefficients"
    if saved["cov"] is None:
        return None
    allowed = _SAME_CORRELATION * np.outer(spread, spread)
    is_same = replayed["cov"] is not None and not (
        (abs(saved["cov"] - replayed["cov"]) > allowed + _SAME * abs(saved["cov"])).any()
        or (np.isnan(saved["cov"]) != np.isnan(replayed["cov"])).any()
    )
    return None if is_same else "covariances"


def _finish_format_1(results: Results, kept: dict[str, Any]) -> None:
    """Finish loading results that were saved in format 1.

    Format 1 has no table to check, so its cached values count only where nothing else is left.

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
