"""From patsy's DesignInfo to a Design, and back."""

import ast
import inspect
from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from functools import cached_property, lru_cache
from numbers import Real
from types import ModuleType
from typing import Any

import numpy as np
import patsy
import patsy.builtins
from patsy.contrasts import code_contrast_matrix
from patsy.redundancy import pick_contrasts_for_term
from patsy.state import Center, Standardize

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
from statsscale._engines.group_calls import with_scalings_outside
from statsscale._engines.patsy_factor import (
    SKIPPING,
    ScaleFactor,
    environment,
    fresh_state,
    model_description,
    stateful_calls,
)
from statsscale._engines.patsy_saving import SavedDesignInfo
from statsscale._errors import StatsScaleError
from statsscale._syntax.expression import (
    first_argument,
    function_name,
    is_raw_poly,
    key,
    parse,
    variables_in,
)
from statsscale._transforms.callstack import SIBLINGS
from statsscale._transforms.poly import Poly
from statsscale._transforms.scale import Scale
from statsscale._transforms.within import GroupTransform, Within
from statsscale._typing import Array


def read(
    info: patsy.DesignInfo, dtypes: Mapping[Hashable, Any] | None, opens_groups: bool
) -> Design:
    engine = PatsyEngine(info, dtypes)
    factors = {native: _read_factor(each) for native, each in info.factor_infos.items()}
    for native, each in info.factor_infos.items():
        transforms = _transforms(each, GroupTransform)
        engine.group_calls |= transforms.keys()
        if opens_groups:
            states = {c: vars(t) | {"is_within": type(t) is Within} for c, t in transforms.items()}
            factors[native], derived = with_scalings_outside(factors[native], states)
            for call, (original, state) in derived.items():
                engine.derived[call] = copy(transforms[original])
                engine.derived[call].table = state["table"]
            engine.group_calls |= derived.keys()
    terms = []
    for term, subterms in info.term_codings.items():
        blocks = []
        for subterm in subterms:
            coded = subterm.contrast_matrices.items()
            codings = {factors[native]: _coding(contrast) for native, contrast in coded}
            engine.codings.update({(f, coding.full): coding for f, coding in codings.items()})
            blocks.append(Block(tuple(factors[native] for native in subterm.factors), codings))
        terms.append(Term(tuple(factors[native] for native in term.factors), blocks))
    return Design(terms, engine)


def response_info(info: patsy.DesignInfo, name: str) -> patsy.DesignInfo | None:
    """Rebuild the description of the response `name` from what our `scale` left in `info`."""
    for each in info.factor_infos.values():
        for factor, state in each.state.get(SIBLINGS, {}).items():
            if factor.name() == name:
                infos = {factor: patsy.FactorInfo(factor, "numerical", state, num_columns=1)}
                codings = OrderedDict({patsy.Term([factor]): [patsy.SubtermInfo([factor], {}, 1)]})
                return patsy.DesignInfo([name], infos, codings)
    return None


def _coding(contrast: patsy.ContrastMatrix) -> Coding:
    levels, columns = contrast.matrix.shape
    return Coding(contrast.matrix, contrast.column_suffixes, full=columns >= levels)


def _read_factor(info: patsy.FactorInfo) -> Factor:
    name = info.factor.name()
    if not isinstance(info.factor, patsy.EvalFactor):
        raise StatsScaleError(f"Cannot read the term {name}: it has no code. Use a formula string.")
    if info.type == "categorical":
        return Factor(name, name, levels=info.categories)
    constants = {}
    for call, slot in stateful_calls(info.factor, info.state):
        found = _constants(info.state["transforms"][slot], call, info.state["eval_env"])
        if found is not None:
            constants[key(call)] = found
    labels = [f"[{j}]" for j in range(info.num_columns)] if info.num_columns > 1 else [""]
    polynomials = {
        call: each for call, each in _transforms(info, Poly).items() if "norms" in vars(each)
    }
    recurrences = {call: Recurrence(each.centers, each.norms) for call, each in polynomials.items()}
    return Factor(name, name, labels, None, constants, info.state.get("floats", ()), recurrences)


def _transforms(info: patsy.FactorInfo, kind: type) -> dict[str, Any]:
    """Return a factor's transforms of one `kind`, under the keys of their calls."""
    held = info.state["transforms"]
    calls = stateful_calls(info.factor, info.state)
    return {key(call): held[slot] for call, slot in calls if isinstance(held[slot], kind)}


def _constants(transform: Any, call: ast.Call, env: patsy.EvalEnvironment) -> Constants | None:
    if type(transform) is Scale:
        return transform.constants
    if type(transform) in (Center, SKIPPING[Center]):
        return Constants.of(transform._sum / transform._count)
    if type(transform) not in (Standardize, SKIPPING[Standardize]):
        return None
    keywords = {str(keyword.arg): keyword.value for keyword in call.keywords}
    nodes = inspect.signature(Standardize().transform).bind(*call.args, **keywords).arguments
    options = {name: env.eval(key(node)) for name, node in nodes.items() if name != "x"}
    sd = np.sqrt(transform.current_M2 / (transform.current_n - options.get("ddof", 0)))
    return Constants.of(
        transform.current_mean if options.get("center", True) else None,
        sd if options.get("rescale", True) else None,
    )


@lru_cache(maxsize=4096)
def _native(code: str) -> ScaleFactor:
    return ScaleFactor(code)


class PatsyEngine(Engine):
    booleans_are_factors = True

    def __init__(self, info: patsy.DesignInfo, dtypes: Mapping[Hashable, Any] | None) -> None:
        super().__init__(dtypes)
        self._infos = {factor.name(): each for factor, each in info.factor_infos.items()}
        self.codings: dict[tuple[Factor, bool], Coding] = {}

    @cached_property
    def names(self) -> dict[str, Any]:
        """The caller's names that the design uses."""
        spaces = (environment(info.factor, info.state) for info in self._infos.values())
        return {name: value for space in spaces for name, value in space.items()}

    def _eval(self, node: ast.expr) -> Any:
        return patsy.EvalEnvironment([self.names, vars(patsy.builtins)]).eval(key(node))

    def name(self, code: str) -> str:
        return _native(code).name()

    @cached_property
    def _poly_names(self) -> set[str | None]:
        calls = (call for info in self._infos.values() for call in _transforms(info, Poly))
        return {function_name(parse(call).tree) for call in calls}

    def lists_powers(self, call: ast.Call) -> bool:
        return is_raw_poly(call) and function_name(call) in self._poly_names

    def count_terms(self, text: str) -> tuple[int, bool]:
        terms = model_description(text).rhs_termlist
        return sum(bool(term.factors) for term in terms), patsy.INTERCEPT in terms

    def scalar(self, node: ast.expr, certain: bool = False) -> float | None:
        names = variables_in(node)
        if any(name in (self.dtypes or {}) for name in names):
            return None
        # Without the frame, a number among the caller's names may be hidden by a column.
        kinds = (ModuleType, Real) if certain or self.dtypes is not None else ModuleType
        if not all(isinstance(self.names.get(name), kinds) for name in names):
            return None
        value = self._eval(node)
        return float(value) if isinstance(value, Real) else None

    def arrange(self, terms: Sequence[tuple[Factor, ...]]) -> Design:
        arranged = []
        for group in grouped_by_numeric_part(terms):
            used: set = set()
            for factors in group:
                numeric = {factor for factor in factors if factor.levels is None}
                blocks = [
                    Block(
                        tuple(f for f in factors if f in numeric or f in chosen),
                        {f: self._coded(f, full) for f, full in chosen.items()},
                    )
                    for chosen in pick_contrasts_for_term(Term(factors, ()), numeric, used)
                ]
                arranged.append(Term(factors, blocks))
        return Design(arranged, self)

    def _coded(self, factor: Factor, full: bool) -> Coding:
        if (factor, full) not in self.codings:
            contrast = self._contrast(parse(factor.code).tree)
            coded = code_contrast_matrix(full, factor.levels, contrast, default=patsy.Treatment)
            self.codings[factor, full] = _coding(coded)
        return self.codings[factor, full]

    def _contrast(self, node: ast.expr) -> Any:
        if not (isinstance(node, ast.Call) and function_name(node) == "C"):
            return None
        given = node.args[1:2] + [k.value for k in node.keywords if k.arg == "contrast"]
        return self._eval(given[0]) if given else self._contrast(first_argument(node))

    def spec(self, design: Design) -> patsy.DesignInfo:
        infos = {factor: self._factor_info(factor) for factor in design.factors}
        native = {factor: info.factor for factor, info in infos.items()}

        def subterm(block: Block) -> patsy.SubtermInfo:
            contrasts = {
                native[factor]: patsy.ContrastMatrix(coding.matrix, coding.labels)
                for factor, coding in block.codings.items()
            }
            return patsy.SubtermInfo([native[f] for f in block.factors], contrasts, block.width)

        codings = OrderedDict(
            (patsy.Term([native[f] for f in term.factors]), list(map(subterm, term.blocks)))
            for term in design.terms
        )
        return SavedDesignInfo(design.names, {i.factor: i for i in infos.values()}, codings)

    def _factor_info(self, factor: Factor) -> patsy.FactorInfo:
        if factor.name in self._infos and not factor.floats and not factor.constants:
            return self._infos[factor.name]
        learnt = self.derived | {
            key(call): info.state["transforms"][slot]
            for info in self._infos.values()
            for call, slot in stateful_calls(info.factor, info.state)
        }
        learnt.update({call: Scale(values) for call, values in factor.constants.items()})
        native = _native(factor.code)
        state = fresh_state(native, self.names, factor.floats)
        for call, slot in list(stateful_calls(native, state)):
            if not self.lists_powers(call):  # which learns nothing
                state["transforms"][slot] = learnt[key(call)]
        if factor.levels is not None:
            return patsy.FactorInfo(native, "categorical", state, categories=factor.levels)
        return patsy.FactorInfo(native, "numerical", state, num_columns=len(factor.labels))

    def evaluate(self, design: Design, frame: Any) -> Array:
        [built] = patsy.build_design_matrices([self.spec(design)], frame, return_type="dataframe")
        return np.asarray(built.reindex(frame.index))
