"""The package's one error, and help with wording it."""

from collections.abc import Iterable
from difflib import get_close_matches


class StatsScaleError(ValueError):
    """Raised where statsscale cannot give an exact answer; names the cause and the fix."""

    __module__ = "statsscale"


def require_known(names: Iterable[object], known: Iterable[object], argument: str) -> None:
    """Refuse the first of `names` that is not in `known`, and suggest the nearest that is."""
    choices = dict.fromkeys(known)
    for name in names:
        if name not in choices:
            nearest = get_close_matches(str(name), [str(c) for c in choices], n=1, cutoff=0)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else "Leave it out."
            raise StatsScaleError(
                f"{argument} names {name!r}, which this model does not have. {hint}"
            )
