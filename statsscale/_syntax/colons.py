"""Finding the colons that stand for a product: those in round brackets inside ``scale(...)``."""

import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass

from statsscale._errors import StatsScaleError

_TOKEN = re.compile(
    r"""(?P<string>'{3}(?:\\.|[^\\])*?'{3}|"{3}(?:\\.|[^\\])*?"{3}
                  |'(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*")
       |(?P<quoted_name>`[^`]*`)
       |(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
       |(?P<name>\w+)
       |:=|//|[=!<>]=|\S""",
    re.VERBOSE | re.DOTALL,
)
# Beside these, `a + b:c` could be read as `(a + b):c` or as `a + (b:c)`.
_LOOSE_OPERATORS = {*"+-<>&|^%@", "//", "==", "!=", "<=", ">=", "if", "and", "or", "in", "is"}


def tokens(text: str) -> Iterator[re.Match[str]]:
    """Split a formula, in either engine's syntax or with colons that Python would reject."""
    return _TOKEN.finditer(text)


@dataclass
class _Bracket:
    opener: str
    in_scale: bool
    scale_start: int | None = None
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
    stack = [_Bracket("", in_scale=False)]
    seen = ["", ""]
    previous_start, after_value = 0, False
    for match in tokens(text):
        token, top = match.group(), stack[-1]
        if token in ("(", "[", "{"):
            opens = token == "(" and seen[-1] == "scale" and seen[-2] != "." and not top.in_scale
            stack.append(_Bracket(token, top.in_scale or opens, previous_start if opens else None))
        elif token in (")", "]", "}") and len(stack) > 1:
            if stack.pop().scale_start is not None:
                found.spans.append((top.scale_start or 0, match.end()))
        elif token == "lambda":
            top.lambdas += 1
        elif token == ":" and top.lambdas:
            top.lambdas -= 1
        elif token == ":" and top.in_scale and top.opener == "(":
            top.has_colon = True
            found.colons.append(match.start())
        elif token == ",":
            top.has_colon, top.loose_operator = False, None
        elif token in _LOOSE_OPERATORS and after_value:
            top.loose_operator = token
        if top.has_colon and top.loose_operator:
            op = top.loose_operator
            raise StatsScaleError(
                f"In {text!r}, ':' beside {op!r} inside scale(...) can be read in two ways. "
                f"Add brackets: scale((a {op} b):c) or scale(a {op} (b:c))."
            )
        seen.append(token)
        previous_start = match.start()
        after_value = token in ")]}" or bool(match.lastgroup and not keyword.iskeyword(token))
    return found


def sides(formula: str) -> tuple[str, str]:
    """Split a two-sided formula at its tilde."""
    tilde = next(match for match in tokens(formula) if match.group() == "~")
    return formula[: tilde.start()], formula[tilde.end() :]
