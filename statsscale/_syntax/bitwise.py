"""Refusing R's ``^`` and lme4's ``|``, which Python would take for bitwise operations."""

from typing import Any, NoReturn

import pandas as pd

from statsscale._errors import StatsScaleError
from statsscale._syntax.tokens import nested_tokens


def refuse_bitwise(text: str, data: Any = (), is_python: bool = True) -> None:
    """Refuse either operator beside a number, or beside a column of `data` with other than 0 and 1.

    Unless the whole text `is_python`, only calls and braces are, as under formulaic.
    """
    if "^" not in text and "|" not in text:
        return
    scanned = list(nested_tokens(text))
    words = ["", *(match.group() for match, _ in scanned), "", ""]
    for i, (match, around) in enumerate(scanned[1:-1], 1):
        operator = match.group()
        if operator not in ("^", "|"):
            continue
        if not (is_python or any(each.owner or each.opener == "{" for each in around)):
            if operator == "|" and around:
                _refuse(operator, text)
            continue
        operands = [scanned[i - 1][0]] if words[i - 1] != "." else []
        if words[i + 3] not in ("(", "[", "."):
            operands.append(scanned[i + 1][0])
        for operand in operands:
            name = operand.group().strip("`")
            if operand.lastgroup == "number" or name == "|" or _is_not_binary(name, data):
                _refuse(operator, text)


def _is_not_binary(name: str, data: Any) -> bool:
    return name in data and not set(pd.Series(data[name]).dropna().unique()) <= {0, 1}


def _refuse(operator: str, text: str) -> NoReturn:
    if operator == "^":
        fix = "For a power, write I(x ** 2); for all two-way interactions, (a + b + c) ** 2"
    else:
        fix = (
            "For random effects such as (x | g), use mixedlm with groups='g' and re_formula='x'; "
            "for a logical or, compare first, as in I((a == 1) | (b == 1))"
        )
    raise StatsScaleError(
        f"In {text!r}, Python would read {operator} as a bitwise operation. {fix}."
    )
