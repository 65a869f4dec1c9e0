"""Finding the colons that stand for a product: those in round brackets inside ``scale(...)``."""

import keyword
from collections import defaultdict
from dataclasses import dataclass

from statsscale._errors import StatsScaleError
from statsscale._syntax.tokens import Bracket, nested_tokens

# Beside these, `a + b:c` could be read as `(a + b):c` or as `a + (b:c)`.
_LOOSE_OPERATORS = {*"+-<>&|^%@", "//", "==", "!=", "<=", ">=", "if", "and", "or", "in", "is"}


@dataclass
class _Argument:
    """What has been seen so far of the current argument within one pair of brackets."""

    lambdas: int = 0
    has_colon: bool = False
    loose_operator: str | None = None


@dataclass(frozen=True)
class ScaleCalls:
    """Where the outermost ``scale(...)`` calls of a text are, and the product colons in them."""

    spans: list[tuple[int, int]]
    colons: list[int]


def find_scale_calls(text: str) -> ScaleCalls:
    found = ScaleCalls([], [])
    if "scale" not in text:
        return found
    arguments: dict[Bracket, _Argument] = defaultdict(_Argument)
    after_value = False
    for match, around in nested_tokens(text):
        call = next((each for each in around if each[:2] == ("(", "scale")), None)
        if call is None:
            continue
        token, seen = match.group(), arguments[around[-1]]
        if token in (")", "]", "}") and around[-1] is call:
            found.spans.append((call.start, match.end()))
        elif token == "lambda":
            seen.lambdas += 1
        elif token == ":" and seen.lambdas:
            seen.lambdas -= 1
        elif token == ":" and around[-1].opener == "(":
            seen.has_colon = True
            found.colons.append(match.start())
        elif token == ",":
            seen.has_colon, seen.loose_operator = False, None
        elif token in _LOOSE_OPERATORS and after_value:
            seen.loose_operator = token
        if seen.has_colon and (op := seen.loose_operator):
            raise StatsScaleError(
                f"In {text!r}, ':' beside {op!r} inside scale(...) can be read in two ways. "
                f"Add brackets: scale((a {op} b):c) or scale(a {op} (b:c))."
            )
        after_value = token in ")]}" or bool(match.lastgroup and not keyword.iskeyword(token))
    return found
