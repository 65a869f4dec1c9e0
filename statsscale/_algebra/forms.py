"""Opening a numeric factor: from its code to sums, products and powers of atoms."""

import ast
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import reduce
from operator import add, or_
from typing import Literal, TypeAlias

from statsscale._algebra.design import Constants, Design, Engine, Factor, Recurrence
from statsscale._errors import StatsScaleError
from statsscale._syntax.expression import (
    first_argument,
    function_name,
    is_enclosed,
    key,
    parse,
    variable_name,
)

# How far to open the parts that hold nothing scaled:
#   "monomials"  products, quotients and powers of anything, so that I(x ** 2) is known for x²
#   "inputs"     the same but for quotients; x / 10 or x - 40 only if x is among the `shared`
#   "variables"  products and powers of plain variables only
#   "nothing"    no arithmetic at all, scaled or not
Opening: TypeAlias = Literal["monomials", "inputs", "variables", "nothing"]

_POWER_FUNCTIONS = {"np.power", "numpy.power", "np.pow", "pow"}
_SQUARE_FUNCTIONS = {"np.square", "numpy.square"}


@dataclass(frozen=True, eq=False)
class Form:
    node: ast.expr


@dataclass(frozen=True, eq=False)
class Atom(Form):
    """An expression that is not opened. `core` is `node` without any ``I(...)`` around it."""

    core: ast.expr
    code: str

    @property
    def key(self) -> str:
        name = variable_name(self.core)
        return key(self.core) if name is None else variable_key(name)

    @property
    def label(self) -> str:
        return variable_name(self.core) or self.code


@dataclass(frozen=True, eq=False)
class Number(Form):
    value: float


@dataclass(frozen=True, eq=False)
class Operation(Form):
    parts: tuple[Form, ...]


class Sum(Operation):
    pass


class Product(Operation):
    pass


class Interaction(Product):
    """A product typed with colons, which becomes several factors once its `scale` is removed."""


@dataclass(frozen=True, eq=False)
class Power(Operation):
    exponent: int


class Powers(Operation):
    """A column for each power of its part, from the first up."""


@dataclass(frozen=True, eq=False)
class Orthogonal(Powers):
    """A column for each orthogonal polynomial of its part. It converts to the plain powers."""

    recurrence: Recurrence
    function: str


@dataclass(frozen=True, eq=False)
class Scaled(Operation):
    constants: Constants
    label: str
    code: str


def walk(form: Form) -> Iterator[Form]:
    yield form
    if isinstance(form, Operation):
        for part in form.parts:
            yield from walk(part)


def atoms(form: Form) -> dict[str, Atom]:
    return {each.key: each for each in walk(form) if isinstance(each, Atom)}


def unwrapped(form: Form) -> Form:
    return unwrapped(form.parts[0]) if isinstance(form, Scaled) else form


def variable_key(name: str) -> str:
    """Return the key of the atom that is the plain variable `name`. Saved recipes hold it."""
    return f"Q({name!r})"


def atom_width(form: Form, factor: Factor) -> int:
    """Count the columns of each atom in `form`, which is `factor` opened."""
    return 1 if any(isinstance(each, Powers) for each in walk(form)) else len(factor.labels)


@dataclass(frozen=True)
class OpeningRule:
    """How far to open a factor.

    Attributes
    ----------
    prescaled
        The variables that were scaled before the fit.
    opens_powers, opens_orthogonal
        Whether a call that lists a variable's powers, or its orthogonal polynomials, is opened.
    shared
        The keys of atoms that a design holds in several guises, such as x and ``x / 10``.
    whole
        The keys of the powers that are not opened, unless they hold something scaled.
    statistics
        The values of calls such as ``x.mean()``, by key. They count as numbers.
    """

    prescaled: Mapping[str, Constants] = field(default_factory=dict)
    _: KW_ONLY
    opening: Opening = "monomials"
    opens_powers: bool = True
    opens_orthogonal: bool = True
    shared: Collection[str] = ()
    whole: Collection[str] = ()
    statistics: Mapping[str, float] = field(default_factory=dict)


def open_factor(factor: Factor, engine: Engine, rule: OpeningRule) -> Form:
    opener = _Opener(factor, engine, rule)
    form = opener.open(opener.expression.tree)
    if not atoms(form):
        return opener.atom(form.node)
    if atom_width(form, factor) > 1 and len(atoms(form)) > 1:
        if opener.is_scaled(form):
            raise StatsScaleError(
                f"Cannot convert {factor.name}: it scales one of several variables within a "
                "factor of several columns. Scale each variable alone, and join them with ':'."
            )
        return opener.atom(form.node)
    return form


def _as_inputs(design: Design, rule: OpeningRule) -> Iterator[tuple["_Opener", Form]]:
    rule = replace(rule, opening="inputs", shared=())
    for factor in (factor for factor in design.factors if factor.levels is None):
        opener = _Opener(factor, design.engine, rule)
        yield opener, opener.open(opener.expression.tree)


def shared_atoms(design: Design, rule: OpeningRule) -> list[str]:
    """Return the keys of atoms that stand in `design` in more than one guise."""
    guises = defaultdict(set)
    for opener, form in _as_inputs(design, rule):
        for name, atom in atoms(form).items():
            guises[opener.underlying(atom).key].add(name)
    return [name for name, each in guises.items() if len(each) > 1]


def whole_powers(design: Design, rule: OpeningRule) -> list[str]:
    """Return the keys of the powers that are scaled whole, as opening them would invent a term.

    A power is opened only if its base is a multiple or shift of a variable, or of one of the terms.
    """
    opened, terms, whole = list(_as_inputs(design, rule)), set(), []
    for opener, form in opened:
        terms |= {opener.underlying(atom).key for atom, n in _exponents(form) if n == 1}
    for opener, form in opened:
        for power in (each for each in walk(form) if isinstance(each, Power | Product)):
            bases = [opener.underlying(atom) for atom, n in _exponents(power) if n > 1]
            if not all(variable_name(base.core) or base.key in terms for base in bases):
                whole.append(key(_without_identity(power.node)))
    return whole


def _exponents(form: Form) -> list[tuple[Atom, int]]:
    """Pair each atom with its highest exponent in `form`; in a list of powers, with the first."""

    def count(form: Form) -> Counter:
        if not isinstance(form, Operation):
            return Counter(list(atoms(form)))
        parts = list(map(count, form.parts))
        if isinstance(form, Power):
            return Counter({name: n * form.exponent for name, n in parts[0].items()})
        return reduce(or_ if isinstance(form, Sum) else add, parts)

    return [(atoms(form)[name], n) for name, n in count(form).items()]


def _is_affine(form: Form) -> bool:
    """Tell whether `form` only shifts or multiplies one atom by numbers."""
    inner = list(walk(form))
    return sum(isinstance(f, Atom) for f in inner) == 1 and not any(
        isinstance(f, Power | Powers) for f in inner
    )


class _Opener:
    def __init__(self, factor: Factor, engine: Engine, rule: OpeningRule):
        self.expression = parse(factor.code)
        self.constants, self.recurrences = factor.constants, factor.recurrences
        self.engine, self.rule = engine, rule

    def atom(self, node: ast.expr) -> Atom:
        def keep_colons(part: ast.expr) -> str | None:
            return self.expression.typed(part) if function_name(part) == "scale" else None

        return Atom(node, _without_identity(node), self.expression.text(node, keep_colons))

    def is_scaled(self, form: Form) -> bool:
        return any(
            isinstance(f, Scaled | Orthogonal)
            or (isinstance(f, Atom) and variable_name(f.core) in self.rule.prescaled)
            for f in walk(form)
        )

    def open(self, node: ast.expr, under_scale: bool = False) -> Form:
        core = _without_identity(node)
        if isinstance(core, ast.Call) and key(core) in self.constants:
            argument = first_argument(core)
            label = variable_name(argument) or self.expression.typed(argument)
            constants, code = self.constants[key(core)], self.expression.typed(core)
            return Scaled(node, (self.open(argument, True),), constants, label, code)
        if self.rule.opening == "nothing":
            return self.atom(node)
        if (
            self.rule.opens_orthogonal
            and isinstance(core, ast.Call)
            and key(core) in self.recurrences
        ):
            part = self.open(first_argument(core))
            return Orthogonal(node, (part,), self.recurrences[key(core)], key(core.func))
        if self.rule.opens_powers and isinstance(core, ast.Call) and self.engine.lists_powers(core):
            return Powers(node, (self.open(first_argument(core)),))
        if under_scale and len(operands := self.expression.colon_operands(core)) > 1:
            return Interaction(node, tuple(self.open(operand) for operand in operands))
        if (value := self.number(core)) is not None:
            return Number(node, value)
        form = self.arithmetic(node, core)
        if form is not None and (self.is_scaled(form) or self.is_to_be_opened(form)):
            return form
        return self.atom(node)

    def is_to_be_opened(self, form: Form) -> bool:
        if self.rule.opening == "variables":
            return all(
                isinstance(f, Product | Power) or (isinstance(f, Atom) and variable_name(f.core))
                for f in walk(form)
            )
        if key(_without_identity(form.node)) in self.rule.whole:
            return False
        if _is_affine(form) and not atoms(form).keys().isdisjoint(self.rule.shared):
            return True
        # A hinge, such as (x - 5) * (x > 5), is one input.
        is_hinge = any(isinstance(atom.core, ast.Compare) for atom in atoms(form).values())
        if self.rule.opening == "inputs" and (is_hinge or _is_affine(form)):
            return False
        return not isinstance(form, Sum)

    def underlying(self, atom: Atom) -> Atom:
        """Return what `atom` is a shift or a multiple of, or else itself."""
        form = self.arithmetic(atom.node, atom.core)
        if form is None or not _is_affine(form):
            return atom
        return self.underlying(*atoms(form).values())

    def number(self, node: ast.expr, certain: bool = False) -> float | None:
        match node:
            case ast.Constant(value=int(value) | float(value)):
                return value
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(value) | float(value))):
                return -value
        if self.rule.statistics and key(node) in self.rule.statistics:
            return self.rule.statistics[key(node)]
        return self.engine.scalar(node, certain)

    def arithmetic(self, node: ast.expr, core: ast.expr) -> Form | None:
        match core:
            case ast.BinOp(left, ast.Add(), right):
                return Sum(node, (self.open(left), self.open(right)))
            case ast.BinOp(left, ast.Sub(), right):
                return Sum(node, (self.open(left), self.negative(core, right)))
            case ast.BinOp(left, ast.Mult(), right):
                return Product(node, (self.open(left), self.open(right)))
            case ast.BinOp(left, ast.Div(), right):
                return self.quotient(node, left, right)
            case ast.BinOp(left, ast.Pow(), right):
                return self.power(node, left, self.number(right, certain=True))
            case ast.UnaryOp(ast.USub(), operand):
                return self.negative(node, operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return Product(node, (self.open(operand),))
            case ast.Call(args=[base, n], keywords=[]) if function_name(core) in _POWER_FUNCTIONS:
                return self.power(node, base, self.number(n, certain=True))
            case ast.Call(args=[base], keywords=[]) if function_name(core) in _SQUARE_FUNCTIONS:
                return self.power(node, base, 2)
        return None

    def negative(self, node: ast.expr, operand: ast.expr) -> Form:
        return Product(node, (Number(node, -1), self.open(operand)))

    def power(self, node: ast.expr, base: ast.expr, exponent: float | None) -> Form | None:
        if exponent is None or exponent < 1 or exponent % 1:
            return None
        return Power(node, (self.open(base),), int(exponent))

    def quotient(self, node: ast.expr, left: ast.expr, right: ast.expr) -> Form | None:
        if divisor := self.number(right):
            return Product(node, (self.open(left), Number(right, 1 / divisor)))
        if self.rule.opening != "monomials":
            return None
        typed = self.atom(right).code
        reciprocal = parse(f"1 / {typed}" if is_enclosed(right) else f"1 / ({typed})")
        tree = reciprocal.tree
        return Product(node, (self.open(left), Atom(tree, tree, reciprocal.typed(tree))))


def _without_identity(node: ast.expr) -> ast.expr:
    match node:
        case ast.Call(func=ast.Name(id="I"), args=[inner], keywords=[]):
            return _without_identity(inner)
    return node
