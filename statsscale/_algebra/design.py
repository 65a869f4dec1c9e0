"""A design matrix described without its rows, and without a formula engine."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from statsscale._syntax.expression import parse, variable_name, variables_in
from statsscale._typing import Array, Indices


@dataclass(frozen=True, eq=False)
class Constants:
    """What `scale` subtracts and divides by: one number for each column, or one for all."""

    center: Array
    scale: Array

    @classmethod
    def of(cls, center: Any = None, scale: Any = None) -> "Constants":
        center, scale = (0 if center is None else center), (1 if scale is None else scale)
        return cls(np.asarray(center, dtype=float).ravel(), np.asarray(scale, dtype=float).ravel())

    def at(self, column: int) -> tuple[float, float]:
        center, scale = (float(a[column % len(a)]) for a in (self.center, self.scale))
        return center, scale


class Recurrence(NamedTuple):
    """The constants of orthogonal polynomials, as `_transforms.poly` describes them."""

    centers: Sequence[float]
    norms: Sequence[float]


@dataclass(frozen=True, eq=False)
class Coding:
    """A categorical factor's columns: a row of `matrix` per level, a label per column."""

    matrix: Array
    labels: Sequence[str]
    full: bool


@dataclass(frozen=True)
class Factor:
    """One operand of a term; factors with the same name are the same.

    `labels` follow the name in a numeric factor's column names. `levels` is None unless it is
    categorical. `constants` belong to the scaling calls in `code`, each under its `key`,
    and `recurrences` to its orthogonal polynomials.
    `floats` are variables to read as float64, because a `scale` around them used to.
    """

    name: str
    code: str = field(compare=False)
    labels: Sequence[str] = field(default=("",), compare=False)
    levels: tuple[Hashable, ...] | None = field(default=None, compare=False)
    constants: Mapping[str, Constants] = field(default_factory=dict, compare=False)
    floats: Sequence[str] = field(default=(), compare=False)
    recurrences: Mapping[str, Recurrence] = field(default_factory=dict, compare=False)

    @property
    def variables(self) -> list[str]:
        return variables_in(parse(self.code).tree)


@dataclass(frozen=True, eq=False)
class Block:
    """All products of one column of each factor, the first factor's varying fastest."""

    factors: tuple[Factor, ...]
    codings: Mapping[Factor, Coding] = field(default_factory=dict)

    @cached_property
    def labels(self) -> list[Sequence[str]]:
        return [self.codings[f].labels if f in self.codings else f.labels for f in self.factors]

    @property
    def width(self) -> int:
        return prod(map(len, self.labels))

    def strips(self, columns: Indices) -> Iterator[tuple[dict[Factor, int], Indices]]:
        """Yield each choice of numeric columns, with those of the block's `columns` that use it."""
        numeric = [factor for factor in self.factors if factor not in self.codings]
        for choice in product(*(range(len(factor.labels)) for factor in numeric)):
            chosen = dict(zip(numeric, choice, strict=True))
            at: Any = tuple(chosen.get(factor, slice(None)) for factor in self.factors)
            yield chosen, columns[at].ravel(order="F")

    def names(self, intercept: str) -> list[str]:
        pieces = [
            [factor.name + label for label in labels]
            for factor, labels in zip(self.factors, self.labels, strict=True)
        ]
        return [":".join(names[::-1]) or intercept for names in product(*pieces[::-1])]


@dataclass(frozen=True, eq=False)
class Term:
    """A term of the formula. The intercept has no factors."""

    factors: tuple[Factor, ...]
    blocks: Sequence[Block]


@dataclass(frozen=True, eq=False)
class Design:
    terms: Sequence[Term]
    engine: "Engine"

    @cached_property
    def blocks(self) -> list[Block]:
        return [block for term in self.terms for block in term.blocks]

    @cached_property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term.factors))

    @cached_property
    def names(self) -> list[str]:
        return [name for block in self.blocks for name in block.names(self.engine.intercept)]

    @property
    def spans_constant(self) -> bool:
        """Whether it has an intercept, or indicators that add up to one."""
        return any(
            all(f in block.codings and block.codings[f].full for f in block.factors)
            for block in self.blocks
        )

    @cached_property
    def columns(self) -> dict[Block, Indices]:
        """Each block's column numbers, with one axis for each of its factors."""
        columns, start = {}, 0
        for block in self.blocks:
            numbers = np.arange(start, start + block.width)
            columns[block] = numbers.reshape([len(each) for each in block.labels], order="F")
            start += block.width
        return columns

    @property
    def intercept_column(self) -> int | None:
        return next((int(at) for block, at in self.columns.items() if not block.factors), None)


class Engine(ABC):
    """What a formula engine knows about one design, and so about others in its variables."""

    intercept = "Intercept"
    booleans_are_factors = False
    has_formulas = True

    def __init__(self, dtypes: Mapping[Hashable, Any] | None = None) -> None:
        self.dtypes = dtypes  # of the columns of the frame, if that is known
        self.group_calls: set[str] = set()  # the keys of the calls of `within` and `between`
        self.derived: dict[str, Any] = {}  # by key, the states of those that were not typed so

    def name(self, code: str) -> str:
        """Name a factor as the engine would if `code` were typed in a formula."""
        return code

    def labels(self, code: str, labels: Sequence[str]) -> Sequence[str]:
        """Label the columns of the factor `code`, which had `labels` under other wrappers."""
        return labels

    def lists_powers(self, call: ast.Call) -> bool:
        """Tell whether `call` gives a column for each power of its first argument."""
        return False

    def count_terms(self, text: str) -> tuple[int, bool]:
        """Count a right-hand side's terms besides the intercept, and tell whether it has that."""
        raise NotImplementedError

    def keeps_state(self, code: str) -> bool:
        """Tell whether every scaling call in `code` would get its stored constants."""
        return True

    def in_formula(self, code: str) -> str:
        """Write `code` so that a formula reads it as one factor."""
        return code

    def scalar(self, node: ast.expr, certain: bool = False) -> float | None:
        """Evaluate `node` if it is one number; `certain` says that no column is likely there."""
        return None

    def is_boolean(self, node: ast.expr) -> bool:
        dtype = (self.dtypes or {}).get(variable_name(node))
        return isinstance(node, ast.Compare) or "bool" in str(dtype).lower()

    @abstractmethod
    def arrange(self, terms: Sequence[tuple[Factor, ...]]) -> Design:
        """Order and code `terms` as the engine would."""

    def spec(self, design: Design) -> Any:
        """Build the engine's own description of `design`, if it has such a thing."""
        return None

    @abstractmethod
    def evaluate(self, design: Design, frame: Any) -> Array:
        """Build `design` for each row of `frame`; what incomplete rows hold is undefined."""


def grouped_by_numeric_part(terms: Iterable[tuple[Factor, ...]]) -> list[list[tuple[Factor, ...]]]:
    """Order terms as patsy does: by their numeric factors' first appearance, then by size."""
    groups: dict[frozenset[Factor], list[tuple[Factor, ...]]] = {frozenset(): []}
    for term in terms:
        groups.setdefault(frozenset(f for f in term if f.levels is None), []).append(term)
    return [sorted(group, key=len) for group in groups.values()]
