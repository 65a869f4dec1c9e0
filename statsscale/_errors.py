"""The package's errors, and help with wording them."""

import re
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
            if nearest:
                hint = f"Did you mean {nearest[0]!r}?"
            elif len(texts) > 12:
                hint = f"It has {', '.join(texts[:12])}, ...."
            else:
                hint = f"It has {', '.join(texts)}." if texts else "Leave it out."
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


def spline_advice(names: Iterable[object]) -> str | None:
    """If one of these columns is of a spline whose basis spans the constant, say how to mend it."""
    for name in map(str, names):
        term = re.sub(r"\[[^]]*\]$", "", name)
        if re.match(r"(cr|cc|cs|te)\(", term) and "constraints" not in term:
            return f'The basis of {term} spans the constant. Add constraints="center" to it.'
        if re.match(r"bs\(.*include_intercept ?= ?True", term):
            return f"The basis of {term} spans the constant. Leave out include_intercept."
    return None
