"""From formulaic's ModelSpec to a Design, and back."""

import ast
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from keyword import iskeyword
from typing import Any

import formulaic
from formulaic.materializers import FactorValues, FormulaMaterializer
from formulaic.materializers.base import EncodedTermStructure
from formulaic.materializers.types import EvaluatedFactor, ScopedFactor, ScopedTerm
from formulaic.parser import types as native
from formulaic.parser.algos.sanitize_tokens import sanitize_python_code
from formulaic.transforms import TRANSFORMS
from formulaic.utils.code import format_expr, sanitize_variable_names
from formulaic.utils.stateful_transforms import stateful_transform

from statsscale._algebra.design import (
    Block,
    Coding,
    Constants,
    Design,
    Engine,
    Factor,
    Recurrence,
    Term,
    grouped_by_numeric_part,
)
from statsscale._engines.formulaic_saving import build_all_rows
from statsscale._engines.group_calls import with_scalings_outside
from statsscale._errors import StatsScaleError
from statsscale._syntax.expression import (
    function_name,
    is_enclosed,
    is_raw_poly,
    is_scaling_call,
    key,
    parse,
)
from statsscale._syntax.portable import without_extensions
from statsscale._transforms.columns import complete_rows
from statsscale._transforms.scale import formulaic_state
from statsscale._typing import Array

_ONE = native.Factor("1", eval_method="literal")


def read(spec: Any, dtypes: Mapping[Hashable, Any] | None, opens_groups: bool) -> Design:
    engine = FormulaicEngine(spec, dtypes)
    terms = []
    for row in spec.structure:
        if any(scoped.scale != 1 for scoped in row.scoped_terms):
            raise StatsScaleError(f"Cannot convert {row.term}: write its number inside I(...).")
        parts = [f for f in row.term.factors if f.eval_method.value != "literal"]
        factors = {f.expr: engine.read_factor(f, row.columns, opens_groups) for f in parts}
        term = engine.term(factors, row.scoped_terms)
        if Design([term], engine).names != list(row.columns):
            raise StatsScaleError(
                f"Cannot convert {row.term}: its columns are not products of its factors' "
                "columns. Fit this formula with the patsy engine."
            )
        terms.append(term)
    engine.source_terms = [term.factors for term in terms]
    return Design(terms, engine)


def response_design(spec: Any, name: str, dtypes: Mapping[Hashable, Any] | None) -> Design:
    """Describe the response `name`; formulaic gives both sides the state of all transforms."""
    engine = FormulaicEngine(spec, dtypes)
    method = "lookup" if name in (dtypes or ()) else "python"
    return engine.arrange([(engine.read_factor(native.Factor(name, eval_method=method), []),)])


def in_column_order(spec: Any, columns: Sequence[Hashable], maybe_sorted: bool) -> Any:
    position = {name: j for j, name in enumerate(columns)}
    rows = sorted(spec.structure, key=lambda row: [position.get(c, -1) for c in row.columns])
    terms = formulaic.Formula([row.term for row in rows], _ordering="none")
    if maybe_sorted:
        by_name = formulaic.Formula(list(terms), _ordering="sort")
        terms = by_name if str(by_name) == str(terms) else terms
    return spec.update(formula=terms, structure=rows)


def skipping_missing(name: str) -> Any:
    """Wrap one of formulaic's own transforms, so that it learns from the complete rows."""

    def transform(data: Any, *args: Any, _state: dict, **keywords: Any) -> Any:
        if not _state and not isinstance(data, Mapping):
            TRANSFORMS[name](complete_rows(data), *args, _state=_state, **keywords)
        return TRANSFORMS[name](data, *args, _state=_state, **keywords)

    return stateful_transform(transform)


def _calls(code: str) -> Iterator[tuple[ast.Call, str]]:
    """Pair each call with the key under which formulaic would keep its state."""
    expression = parse(code)
    for call in expression.calls:
        text = without_extensions(expression.text(call))
        yield call, format_expr(sanitize_variable_names(text, {}, {}))


def _constants(state: Mapping) -> Constants | None:
    if {"center", "scale", "ddof"} <= state.keys():
        return Constants.of(state["center"], state["scale"])
    nested = [_constants(each) if isinstance(each, Mapping) else None for each in state.values()]
    columns = [each.at(0) for each in nested if each]
    return Constants.of(*zip(*columns, strict=True)) if columns else None


class FormulaicEngine(Engine):
    def __init__(self, spec: Any, dtypes: Mapping[Hashable, Any] | None) -> None:
        super().__init__(dtypes)
        self._spec = spec
        self._codings: dict[tuple[Factor, bool], Coding] = {}
        self._reduced_bases: set[Factor] = set()
        self._typed: dict[str, str] = {}
        self.source_terms: list[tuple[Factor, ...]] = []

    def read_factor(
        self, factor: Any, columns: Sequence[str], opens_groups: bool = False
    ) -> Factor:
        name = code = factor.expr
        if factor.eval_method.value == "lookup" and (not name.isidentifier() or iskeyword(name)):
            code = f"`{name}`"
        states = [(call, self._spec.transform_state.get(slot, {})) for call, slot in _calls(code)]
        groups = {
            key(call): state | {"is_within": function_name(call) == "within"}
            for call, state in states
            if "statsscale" in state and "table" in state
        }
        self.group_calls |= groups.keys()
        if (contrasts := self._spec.factor_contrasts.get(factor)) is not None:
            return Factor(name, code, levels=tuple(contrasts.levels))
        if not self.keeps_state(code):
            raise StatsScaleError(
                f"Cannot convert {name}: formulaic rescales each new batch where a factor repeats "
                "a call. Write the repeat as a power, or use the patsy engine."
            )
        pattern = re.compile(rf"(?:^|:){re.escape(name)}(\[.*?\])(?=:|$)")
        labels = dict.fromkeys(found[1] for c in columns if (found := pattern.search(c)))
        constants = {key(call): held for call, state in states if (held := _constants(state))}
        recurrences = {
            key(call): Recurrence(
                *([state[n][k] for k in sorted(state[n])] for n in ("alpha", "norms2"))
            )
            for call, state in states
            if "norms2" in state
        }
        read = Factor(name, code, list(labels) or [""], None, constants, (), recurrences)
        read, derived = with_scalings_outside(read, groups if opens_groups else {})
        self.derived |= {call: state for call, (_, state) in derived.items()}
        self.group_calls |= derived.keys()
        self._typed[read.code] = code
        return read

    def term(self, factors: Mapping[str, Factor], scoped_terms: Sequence[ScopedTerm]) -> Term:
        blocks = []
        for scoped in scoped_terms:
            reduced = {factors[each.factor.expr]: each.reduced for each in scoped.factors}
            self._reduced_bases.update(f for f in reduced if reduced[f] and f.levels is None)
            codings = {f: self._coded(f, not reduced[f]) for f in reduced if f.levels is not None}
            blocks.append(Block(tuple(reduced), codings))
        return Term(tuple(factors.values()), blocks)

    def _coded(self, factor: Factor, full: bool) -> Coding:
        if (factor, full) not in self._codings:
            state = self._spec.factor_contrasts[factor.name]
            table = state.get_coding_matrix(reduced_rank=not full)
            form = state.contrasts.get_factor_format(state.levels, reduced_rank=not full)
            labels = [form.format(name="", field=column) for column in table.columns]
            self._codings[factor, full] = Coding(table.to_numpy(float), labels, full)
        return self._codings[factor, full]

    def name(self, code: str) -> str:
        tree = parse(code).tree
        if isinstance(tree, ast.Name):
            return tree.id.strip("`")
        return str(sanitize_python_code(without_extensions(code)))

    def labels(self, code: str, labels: Sequence[str]) -> Sequence[str]:
        """Label a factor's columns as formulaic would.

        Orthogonal polynomials count their columns from 1, but only where nothing wraps them.
        """
        tree = parse(code).tree
        if isinstance(tree, ast.Call) and function_name(tree) == "poly":
            first = 0 if is_raw_poly(tree) else 1
            return [f"[{first + j}]" for j in range(len(labels))]
        return labels

    def lists_powers(self, call: ast.Call) -> bool:
        return function_name(call) == "poly" and is_raw_poly(call)

    def count_terms(self, text: str) -> tuple[int, bool]:
        terms = formulaic.Formula(without_extensions(text))
        return sum(term.degree > 0 for term in terms), any(term.degree == 0 for term in terms)

    def keeps_state(self, code: str) -> bool:
        """Tell whether every scaling call in `code` would get its stored constants.

        Of identical calls within one factor, formulaic hands the state to only one.
        """
        calls = [key(call) for call in parse(code).calls if is_scaling_call(call)]
        return len(set(calls)) == len(calls)

    def in_formula(self, code: str) -> str:
        return code if is_enclosed(parse(code).tree) else f"{{{code}}}"

    def arrange(self, terms: Sequence[tuple[Factor, ...]]) -> Design:
        # Keep to whichever of statsmodels' orderings the source is in.
        orders: list[Callable[..., list]] = [_grouped, lambda each: sorted(each, key=len), list]
        if self._spec.formula.ordering.value == "sort":
            orders = [_sorted]
        for order in orders:
            if order(self.source_terms) == self.source_terms:
                break
        arranged = []
        spanned: set[ScopedTerm] = set()
        for factors in order(terms):
            span = FormulaMaterializer._get_scoped_terms_spanned_by_evaled_factors(
                map(_evaluated, factors)
            )
            if self._spec.ensure_full_rank:
                scoped = list(FormulaMaterializer._simplify_scoped_terms(span - spanned))
            else:
                scoped = [ScopedTerm(ScopedFactor(_evaluated(factor)) for factor in factors)]
            spanned.update(span)
            arranged.append(self.term({factor.name: factor for factor in factors}, scoped))
        return Design(arranged, self)

    def spec(self, design: Design) -> Any:
        def scoped(block: Block) -> ScopedTerm:
            reduced = self._reduced_bases | {f for f, c in block.codings.items() if not c.full}
            factors = (ScopedFactor(_evaluated(f), f in reduced) for f in block.factors)
            return ScopedTerm(factors).copy(without_values=True)

        structure = [
            EncodedTermStructure(
                native.Term([_evaluated(factor).factor for factor in term.factors] or [_ONE]),
                list(map(scoped, term.blocks)),
                Design([term], self).names,
            )
            for term in design.terms
        ]
        kept = self._spec.encoder_state
        return self._spec.update(
            formula=formulaic.Formula([row.term for row in structure], _ordering="none"),
            structure=structure,
            transform_state=self._transform_state(design),
            encoder_state={f.name: kept[f.name] for f in design.factors if f.name in kept},
        )

    def _transform_state(self, design: Design) -> dict[str, Any]:
        states: dict[str, Any] = {}
        seen: dict[str, Constants] = {}
        for factor in design.factors:
            # formulaic evaluates a factor by its name, which may hold other calls than its code.
            for call, slot in _calls(self._typed.get(factor.code, factor.code)):
                state = self._spec.transform_state.get(slot, self.derived.get(key(call)))
                if (new := factor.constants.get(key(call))) is not None:
                    if seen.setdefault(slot, new).at(0) != new.at(0):
                        raise StatsScaleError(
                            f"Cannot convert {factor.name}: formulaic would take {slot} for two "
                            "different scalings. Pass its variable in exclude."
                        )
                    if state and "center" not in state:  # a basis, with a state for each column
                        each = (Constants.of(*new.at(j)) for j in range(len(state)))
                        state = dict(zip(state, map(formulaic_state, each), strict=True))
                    else:
                        state = formulaic_state(new)
                if state is not None:
                    states[slot] = state
        return states

    def evaluate(self, design: Design, frame: Any) -> Array:
        names = {name for factor in design.factors for name in factor.floats if name in frame}
        return build_all_rows(self.spec(design), frame.astype(dict.fromkeys(names, float)))


def _grouped(terms: Sequence[tuple[Factor, ...]]) -> list[tuple[Factor, ...]]:
    return [term for group in grouped_by_numeric_part(terms) for term in group]


def _sorted(terms: Sequence[tuple[Factor, ...]]) -> list[tuple[Factor, ...]]:
    within = (tuple(sorted(term, key=lambda factor: factor.name)) for term in terms)
    return sorted(within, key=lambda term: (len(term), [factor.name for factor in term]))


def _evaluated(factor: Factor) -> EvaluatedFactor:
    method = "lookup" if isinstance(parse(factor.code).tree, ast.Name) else "python"
    kind = "numerical" if factor.levels is None else "categorical"
    values = FactorValues({}, kind=kind, spans_intercept=factor.levels is not None)
    return EvaluatedFactor(native.Factor(factor.name, eval_method=method), values, set())
