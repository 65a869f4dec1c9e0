"""Rewriting `scale(...)` for formulaic, which has no hook for a factor of our own."""

import ast
from keyword import iskeyword

from statsscale._errors import StatsScaleError
from statsscale._syntax.colons import find_scale_calls
from statsscale._syntax.expression import function_name, parse, variable_name


def without_extensions(text: str) -> str:
    """Write ``a:b`` as ``1.0 * a * b``, which cannot overflow, and ``rescale=`` as ``scale=``.

    ``Q("a b")``, which formulaic cannot evaluate inside a transform, goes in backticks.
    """
    for start, end in reversed(find_scale_calls(text).spans):
        text = text[:start] + _rewrite_call(text[start:end]) + text[end:]
    return text


def _rewrite_call(typed: str) -> str:
    expression = parse(typed)

    def operand(node: ast.expr) -> str:
        code = expression.text(node, replace)
        return f"({code})" if isinstance(node, ast.BinOp | ast.Compare | ast.IfExp) else code

    def replace(node: ast.expr) -> str | None:
        if expression.is_colon(node):
            return " * ".join(["1.0", *map(operand, expression.colon_operands(node))])
        if (name := variable_name(node)) and iskeyword(name):
            raise StatsScaleError(
                f"Under formulaic, {typed} cannot read a column named {name!r}, which is a Python "
                "keyword. Rename the column, or use the patsy engine."
            )
        if name and "`" not in name:  # backticks around a plain name make formulaic garble it
            return name if name.isidentifier() else f"`{name}`"
        if not (isinstance(node, ast.Call) and function_name(node) == "scale"):
            return None
        names = [keyword.arg for keyword in node.keywords]
        if "rescale" not in names or "scale" in names or None in names:
            return None
        arguments = [expression.text(argument, replace) for argument in node.args] + [
            f"{'scale' if k.arg == 'rescale' else k.arg}={expression.text(k.value, replace)}"
            for k in node.keywords
        ]
        return f"scale({', '.join(arguments)})"

    return expression.text(expression.tree, replace)
