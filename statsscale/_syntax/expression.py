"""One factor's code, as a syntax tree that remembers how it was typed."""

import ast
import re
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache

from statsscale._errors import StatsScaleError
from statsscale._syntax.colons import find_scale_calls
from statsscale._syntax.tokens import tokens

Replace = Callable[[ast.expr], str | None]

SCALING_NAMES = ("scale", "standardize", "center")
SCALING_CALL = re.compile(rf"(?<!\w)(?:{'|'.join(SCALING_NAMES)})\(")


class Expression:
    """Python code, plus product colons and formulaic's names in backticks.

    Both extensions are swapped for Python of the same length before parsing, so positions in
    the tree are positions in the typed text, and rewriting leaves the rest as typed.
    """

    def __init__(self, text: str) -> None:
        colons = find_scale_calls(text).colons
        starred = "".join("*" if i in colons else char for i, char in enumerate(text))
        python = starred
        for match in reversed([m for m in tokens(starred) if m.lastgroup == "quoted_name"]):
            stand_in = "_" * len(match.group().encode())
            python = python[: match.start()] + stand_in + python[match.end() :]
        self._typed, self._starred = text.encode(), starred.encode()  # ast counts bytes
        try:
            self.tree = ast.parse(python, mode="eval").body
        except (SyntaxError, ValueError) as error:
            raise StatsScaleError(
                f"The term {text!r} is not valid Python ({error.args[0]}). ':' multiplies only "
                "between terms and inside scale(...); write an odd column name as Q('a name')."
            ) from None
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Name) and self.text(node).startswith("`"):
                node.id = self.text(node)
        self.calls = sorted(
            (node for node in ast.walk(self.tree) if isinstance(node, ast.Call)),
            key=lambda call: call.func.end_col_offset or 0,
        )

    def typed(self, node: ast.expr) -> str:
        return self._typed[node.col_offset : node.end_col_offset].decode()

    def text(self, node: ast.expr, replace: Replace | None = None) -> str:
        """Write `node` as Python, with each outermost node that `replace` rewords replaced."""
        edits = sorted(_edits(node, replace)) if replace else []
        pieces, position = [], node.col_offset
        for start, end, new in edits:
            pieces += [self._starred[position:start].decode(), new]
            position = end
        return "".join(pieces) + self._starred[position : node.end_col_offset].decode()

    def is_colon(self, node: ast.expr) -> bool:
        """Tell whether `node` is a product that was typed with a colon."""
        return (
            isinstance(node, ast.BinOp)
            and b":" in self._typed[node.left.end_col_offset : node.right.col_offset]
        )

    def colon_operands(self, node: ast.expr) -> list[ast.expr]:
        """Split ``a:b:c``, or the ``1.0 * a * b * c`` that stands for it under formulaic."""
        if isinstance(node, ast.BinOp) and self.is_colon(node):
            return self.colon_operands(node.left) + self.colon_operands(node.right)
        first, rest = node, []
        while isinstance(first, ast.BinOp) and isinstance(first.op, ast.Mult):
            rest.append(first.right)
            first = first.left
        return rest[::-1] if len(rest) > 1 and self.text(first) == "1.0" else [node]


def _edits(node: ast.AST, replace: Replace) -> Iterator[tuple[int, int, str]]:
    if isinstance(node, ast.expr) and (new := replace(node)) is not None:
        yield node.col_offset, node.end_col_offset or 0, new
    elif not isinstance(node, ast.JoinedStr):  # whose parts have no reliable positions
        for child in ast.iter_child_nodes(node):
            yield from _edits(child, replace)


@lru_cache(maxsize=16384)
def parse(text: str) -> Expression:
    return Expression(text)


@lru_cache(maxsize=16384)
def key(node: ast.expr) -> str:
    """Spell `node` in a way that ignores spacing, quoting and redundant brackets."""
    return ast.unparse(node)


def function_name(node: ast.expr) -> str | None:
    return key(node.func) if isinstance(node, ast.Call) else None


def first_argument(call: ast.Call) -> ast.expr:
    """Find the data that a transform is applied to."""
    if call.args:
        return call.args[0]
    return next((k.value for k in call.keywords if k.arg in ("x", "data")), call)


def variable_name(node: ast.expr, closed: Collection[str] = ()) -> str | None:
    """Name the variable that `node` is, however it is quoted. The `closed` calls count as such."""
    if closed and key(node) in closed:
        return key(node)
    if isinstance(node, ast.Name):
        return node.id.strip("`")
    match node:
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
            return name
    return None


def variables_in(node: ast.AST, closed: Collection[str] = ()) -> list[str]:
    """Name what `node` reads: variables and modules, but not functions called by a bare name."""
    if isinstance(node, ast.expr) and (name := variable_name(node, closed)) is not None:
        return [name]
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        children.remove(node.func)
    return list(dict.fromkeys(name for child in children for name in variables_in(child, closed)))


def is_enclosed(node: ast.expr) -> bool:
    """Tell whether `node` can stand beside any operator without brackets."""
    return isinstance(node, ast.Name | ast.Call | ast.Attribute | ast.Subscript)


def is_scaling_call(node: ast.expr) -> bool:
    """Tell whether `node` calls something named like a scaling transform."""
    return (function_name(node) or "").rpartition(".")[2] in SCALING_NAMES


def is_raw_poly(poly: ast.Call) -> bool:
    given = poly.args[2:] + [keyword.value for keyword in poly.keywords if keyword.arg == "raw"]
    return any(isinstance(node, ast.Constant) and bool(node.value) for node in given)
