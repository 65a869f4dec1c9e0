"""Splitting a formula into tokens, in either engine's syntax or with colons that Python rejects."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<string>'{3}(?:\\.|[^\\])*?'{3}|"{3}(?:\\.|[^\\])*?"{3}
                  |'(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*")
       |(?P<quoted_name>`[^`]*`)
       |(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
       |(?P<name>\w+)
       |:=|//|[=!<>]=|\S""",
    re.VERBOSE | re.DOTALL,
)


class Bracket(NamedTuple):
    """An open bracket. `owner` is the name just before it, with a leading dot if it has one."""

    opener: str
    owner: str
    start: int  # of the owner, or else of the bracket


def tokens(text: str) -> Iterator[re.Match[str]]:
    return _TOKEN.finditer(text)


def nested_tokens(text: str) -> Iterator[tuple[re.Match[str], tuple[Bracket, ...]]]:
    """Pair each token with the brackets around it, outermost first. A bracket is inside itself."""
    around: tuple[Bracket, ...] = ()
    previous, owner, start = "", "", 0
    for match in tokens(text):
        token = match.group()
        if token in ("(", "[", "{"):
            around += (Bracket(token, owner, start if owner else match.start()),)
        yield match, around
        if token in (")", "]", "}"):
            around = around[:-1]
        if match.lastgroup != "name":
            owner = ""
        elif previous == ".":
            owner = f".{token}"
        else:
            owner = token
        previous, start = token, match.start()


def sides(formula: str) -> tuple[str, str]:
    """Split a two-sided formula at its tilde."""
    tilde = next(match for match in tokens(formula) if match.group() == "~")
    return formula[: tilde.start()], formula[tilde.end() :]
