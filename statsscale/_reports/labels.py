"""Words for the reports' numbers, fit for the axis of a paper's figure."""

import ast
import re

import numpy as np

from statsscale._algebra.origins import ColumnOrigin, Piece
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.families.wording import link_name
from statsscale._statsmodels.reading.fit import Fit
from statsscale._syntax.expression import function_name, parse, variable_name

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
                is_scaled = any(getattr(each, "value", None) is True for each in flags)
                return f"{of}{', scaled' * is_scaled} within {groups}"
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
        return readable(piece.name) + piece.label
    matrix, levels = piece.coding.matrix, piece.factor.levels or ()
    column = matrix[:, list(piece.coding.labels).index(piece.label)]
    name, unmarked = readable(piece.name), np.flatnonzero(~matrix.any(axis=1))
    if not (sorted(set(column)) == [0, 1] and column.sum() == 1):
        return f"{name}: contrast {piece.label.strip('[]')}"
    level = levels[column.argmax()]
    if tuple(levels) == (False, True) and level:
        return name
    return f"{name}: {level}" + (f" vs {levels[unmarked[0]]}" if len(unmarked) == 1 else "")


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
    mean = fit.family.wording.mean(fit.source) if fit.family.wording.mean else "{}"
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
