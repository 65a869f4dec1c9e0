"""The package's errors, and help with wording them."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class StatsScaleError(ValueError):
    """Raised where statsscale cannot give an exact answer; names the cause and the fix."""

    __module__ = "statsscale"


class WithheldError(StatsScaleError, AttributeError):
    """Raised on reading an attribute that converted results do not have in their own units."""


def require_choice(argument: str, value: object, choices: Sequence[object]) -> None:
    if not (isinstance(value, str | None) and value in choices):
        *others, last = (repr(each) for each in choices if each is not None)
        raise StatsScaleError(
            f"{argument}={value!r} is not known. Pass {', '.join(others)} or {last}."
        )


def require_known(names: Iterable[object], known: Iterable[object], argument: str) -> None:
    """Refuse the first of `names` that is not in `known`, and suggest a near one that is."""
    choices = dict.fromkeys(known)
    for name in names:
        if name not in choices:
            texts = list(map(str, choices))
            nearest = get_close_matches(str(name), texts, n=1, cutoff=0.6)
            hint = (
                f"It has {', '.join(texts[:12])}{', ...' * (len(texts) > 12)}."
                if texts
                else "Leave it out."
            )
            hint = f"Did you mean {nearest[0]!r}?" if nearest else hint
            raise StatsScaleError(
                f"{argument} names {name!r}, which this model does not have. {hint}"
            )


def spelt_as(name: object, known: Iterable[str]) -> str:
    """Return the one of `known` that is the call `name` but for spaces and quotes, or `name`."""

    def squeezed(text: str) -> str:
        return "".join(text.split()).replace('"', "'")

    text, calls = str(name), [each for each in known if "(" in each]
    return (
        text if text in calls else next((c for c in calls if squeezed(c) == squeezed(text)), text)
    )
