"""Words for the reports' numbers, fit for the axis of a paper's figure."""

import ast
import re
from collections.abc import Hashable

import numpy as np

from statsscale._algebra.origins import ColumnOrigin, Piece
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.families.wording import link_name
from statsscale._statsmodels.reading.fit import Fit
from statsscale._syntax.expression import (
    first_argument,
    function_name,
    is_raw_poly,
    parse,
    variable_name,
)
from statsscale._typing import Array

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def readable(code: str) -> str:
    """Write a factor's code without the wrappers that only a formula needs."""
    try:
        expression = parse(code)
    except StatsScaleError:  # a bare column's name
        return code

    def reword(node: ast.expr) -> str | None:
        if (name := variable_name(node)) is not None:
            return name
        match node:
            case ast.Call(ast.Name("I" | "C"), [inner, *_]):
                return expression.text(inner, reword)
            case ast.Call(ast.Name("within" | "between" as name), [x, by, *rest], keywords) if (
                not isinstance(by, ast.Constant)
            ):
                groups = " and ".join(expression.text(e, reword) for e in getattr(by, "elts", [by]))
                of = expression.text(x, reword)
                flags = [*rest[:1], *(each.value for each in keywords if each.arg == "scale")]
                if name == "between":
                    return f"{groups} mean of {of}"
                if any(getattr(each, "value", None) is True for each in flags):
                    return f"{of}, scaled within {groups}"
                return f"{of} within {groups}"
            case ast.Attribute(ast.Name("np" | "numpy"), function):
                return function
            case ast.BinOp(ast.Name() | ast.Call() as base, ast.Pow(), ast.Constant(int(power))):
                return expression.text(base, reword) + str(power).translate(_SUPERSCRIPTS)
        return None

    return expression.text(expression.tree, reword)


def column_label(origin: ColumnOrigin) -> str:
    return " \N{MULTIPLICATION SIGN} ".join(map(_piece_label, origin.pieces))


def _piece_label(piece: Piece) -> str:
    if piece.coding is None:
        return _numeric_label(piece)
    name, levels, column = readable(piece.name), piece.factor.levels or (), _contrast(piece)
    if not _is_indicator(column):
        return f"{name}: contrast {piece.label.strip('[]')}"
    level, reference = levels[column.argmax()], reference_level(piece)
    if tuple(levels) == (False, True) and level:
        return name
    return f"{name}: {level}" if reference is None else f"{name}: {level} vs {reference}"


def _numeric_label(piece: Piece) -> str:
    """Label one column of a numeric factor.

    The columns of ``poly(x, 2, raw=True)`` are x and x².
    """
    expression = parse(piece.factor.code)
    call = expression.tree
    if not (isinstance(call, ast.Call) and function_name(call) == "poly" and is_raw_poly(call)):
        return readable(piece.name) + piece.label
    raw = parse(piece.name)
    assert isinstance(raw.tree, ast.Call)
    base, power = raw.text(first_argument(raw.tree)), piece.factor.labels.index(piece.label) + 1
    return readable(base if power == 1 else f"({base}) ** {power}")


def _contrast(piece: Piece) -> Array:
    assert piece.coding is not None
    return piece.coding.matrix[:, list(piece.coding.labels).index(piece.label)]


def _is_indicator(column: Array) -> bool:
    return sorted(set(column)) == [0, 1] and column.sum() == 1


def reference_level(piece: Piece) -> Hashable | None:
    """Return the level that a factor's column is compared with, if there is one."""
    if piece.coding is None:
        return None
    unmarked = np.flatnonzero(~piece.coding.matrix.any(axis=1))
    return (piece.factor.levels or ())[unmarked[0]] if len(unmarked) == 1 else None


def meaning(piece: Piece) -> Hashable:
    """Identify a factor's column across fits, however each of them wrote it."""
    if piece.coding is None or _is_indicator(_contrast(piece)):
        return _piece_label(piece)
    return _piece_label(piece), piece.factor.levels, tuple(_contrast(piece))


def response_code(fit: Fit) -> str:
    """Return the raw response as a formula would have it; of several columns, the first."""
    response, names = fit.conversion(fit.raw_recipe).response, fit.model.endog_names
    return str(
        response.design.names[0] if response else names[0] if isinstance(names, list) else names
    )


def response_label(fit: Fit) -> str:
    """Name the response; for text, the level that is modelled; for counts, their share."""
    code, names = response_code(fit), fit.model.endog_names
    if not isinstance(names, list):
        return readable(code)
    if (level := re.fullmatch(r"(.+?)\[(?:T\.)?(.+)\]", code)) and not level[2].isdigit():
        return f"{readable(level[1])} = {level[2]}"
    first, second = map(readable, names[:2])
    return f"{first} among {first} + {second}"


def predictor_label(fit: Fit) -> str:
    return fit.family.wording.predictor_name(fit.family.link(fit.model)).format(response_label(fit))


def logged_response(fit: Fit) -> str | None:
    """In a linear model of a log, say what the exponential of the predictor is."""
    if link_name(fit.family.link(fit.model)) != "identity" or not fit.family.is_linear(fit.model):
        return None
    match = re.fullmatch(r"(?:np\.|numpy\.)?log\(.+\)", code := response_code(fit))
    tree = parse(code).tree if match else None
    if not (isinstance(tree, ast.Call) and function_name(tree) in ("np.log", "numpy.log", "log")):
        return None
    mean = fit.family.wording.mean(fit.source)
    name = readable(parse(code).text(tree.args[0]))
    return ("geometric mean of {}" if mean == "{}" else mean).format(name)


def ratio_label(fit: Fit) -> str:
    """Name the exponential of a difference in the linear predictor, or refuse if it is no ratio."""
    if logged := logged_response(fit):
        return f"ratio of the {logged}"
    if (ratio := fit.family.wording.ratio_name(fit.model, fit.family.link(fit.model))) is None:
        raise StatsScaleError(
            "exponentiate needs a log, logit or cloglog link, or a linear model of np.log(y). The "
            f"coefficients of this {type(fit.model).__name__} make no ratios. Leave it out."
        )
    return ratio


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def amount(count: float) -> str:
    return "unit" if count == 1 else f"{count:,g} units"
