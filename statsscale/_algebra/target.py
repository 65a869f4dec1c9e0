"""Choosing the design to convert to: each term with its wrappers changed, plus those implied.

The choice goes by *shapes*: monomials with the column numbers of their atoms left out. A term
whose top shape is M and whose categorical variables are G spans M times any function of G,
once the engine has coded it along with the others. So each shape in the expansion of a fitted
term needs a term with that top and at least those variables; where none exists, one is added.

In ``scale(x) * g``, the term ``scale(x):g`` has the shapes x and 1, each with g. The terms ``x:g``
and ``g`` cover them. Without ``g`` in the formula, it would be added.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from math import prod

from statsscale._algebra import polynomial as poly
from statsscale._algebra.design import Constants, Design, Factor, Term
from statsscale._algebra.forms import (
    Atom,
    Form,
    Interaction,
    Powers,
    atom_width,
    atoms,
    unwrapped,
    walk,
)
from statsscale._algebra.units import Substitute, Units, as_numbers, converted
from statsscale._errors import StatsScaleError
from statsscale._syntax.expression import (
    first_argument,
    function_name,
    is_enclosed,
    key,
    parse,
    variable_name,
)

Factors = tuple[Factor, ...]


class Target:
    """The design that `source` converts to in `units`.

    Attributes
    ----------
    polynomials : dict
        The columns of each numeric target factor.
    forms, fitted : dict
        Each numeric source factor opened, and its columns as polynomials in the target's atoms.
    rewritten : dict
        The target factors that take the place of each source factor, or None if none can.
    spellings : dict
        The code of each new factor, with the constants that it gained spelled out.
    booleans : dict
        By atom key, the categorical factors that scaled Boolean variables turn into.
    counterparts : dict
        For each source term, the target term that is its own text rewritten, if any.
    added : list
        The target terms that are no source term's counterpart.
    """

    def __init__(self, source: Design, units: Units, needs_constant: bool = False) -> None:
        self.source, self.units, self.engine = source, units, source.engine
        self.forms: dict[Factor, Form] = {}
        self.polynomials: dict[Factor, list[poly.Polynomial]] = {}
        self.spellings: dict[Factor, str] = {}
        self.booleans: dict[str, Factor] = {}
        self._with_top: dict[poly.Monomial, list[Factor]] = {}
        self._atom_factors: dict[str, tuple[Atom, Factor]] = {}
        for factor in source.factors:
            if factor.levels is not None:
                units.refuse_prescaled_in(parse(factor.code).tree, factor)
                continue
            self.forms[factor] = units.open(factor, self.engine)
            for name, atom in atoms(self.forms[factor]).items():
                self._atom_factors.setdefault(name, (atom, factor))

        self.fitted = self.fitted_columns(as_numbers)
        self._find_booleans()
        self.rewritten = {factor: self._rewrite(factor) for factor in source.factors}
        self.counterparts = {
            t: new for t in source.terms if (new := self._counterpart(t)) is not None
        }
        self.added: list[Factors] = []
        is_response = units.opening == "nothing"  # whose constant goes to the other side
        terms = [*self.counterparts.values()] if is_response else self._choose_terms(needs_constant)
        self.design = self.engine.arrange(terms)

    @cached_property
    def changed(self) -> dict[Factor, Form]:
        return {factor: form for factor, form in self.forms.items() if self.units.changes(form)}

    def fitted_columns(self, substitute: Substitute) -> dict[Factor, list[poly.Polynomial]]:
        """Write the columns of each numeric source factor in the target's atoms."""
        columns = {}
        for factor, form in self.forms.items():
            with _blaming(factor.name):
                labels = enumerate(factor.labels)
                columns[factor] = [
                    self.units.fitted(form, j, substitute, text) for j, text in labels
                ]
        return columns

    def pieces(self, form: Form) -> list[Form]:
        """Split `form` into what will be separate factors."""
        inner = unwrapped(form)
        if isinstance(inner, Interaction) and all(map(atoms, inner.parts)):
            return [piece for part in inner.parts for piece in self.pieces(part)]
        return [form]

    def _would_be_factor(self, atom: Atom) -> bool:
        """Tell whether the engine would code `atom` as categorical, once it is unwrapped."""
        applies = self.engine.booleans_are_factors and self.units.opening != "nothing"
        return applies and atom.key not in self.units.standard and self.engine.is_boolean(atom.core)

    def _find_booleans(self) -> None:
        pieces = [unwrapped(p) for form in self.forms.values() for p in self.pieces(form)]
        in_arithmetic = {name for p in pieces if not isinstance(p, Atom) for name in atoms(p)}
        for name, (atom, holder) in self._atom_factors.items():
            if name not in in_arithmetic and holder in self.changed and self._would_be_factor(atom):
                code = atom.code if is_enclosed(atom.node) else f"I({atom.code})"
                self.booleans[name] = Factor(self.engine.name(code), code, levels=(False, True))

    def _rewrite(self, factor: Factor) -> Factors | None:
        """Change the wrappers of `factor`, unless the result could not stand in for it."""
        if factor.levels is not None:
            return (factor,)
        rewritten = []
        for piece in self.pieces(self.forms[factor]):
            inner = unwrapped(piece)
            if isinstance(inner, Atom) and factor in self.changed and self._would_be_factor(inner):
                rewritten.append(self.booleans.get(inner.key) or self.numeric_power(inner.key, 1))
                continue
            columns = [converted(piece, j) for j in range(len(factor.labels))]
            if not poly.has_one_top(columns[0]):
                return None
            is_standard = not atoms(piece).keys().isdisjoint(self.units.standard)
            if self.units.opening == "inputs" and is_standard and list(columns[0].values()) != [1]:
                return None  # the bare power or product is added in its place
            new = factor
            if factor in self.changed:
                new = self._numeric(partial(self.units.code, piece, factor.code), piece, factor)
                if not self.engine.keeps_state(new.code):
                    return None
            self._register(new, columns)
            rewritten.append(new)
        return tuple(rewritten)

    def _numeric(self, write: Callable[[bool], str], form: Form, holder: Factor) -> Factor:
        constants: dict[str, Constants] = {}
        for name, atom in atoms(form).items():
            kept = (key(call) for call in parse(atom.code).calls)
            found = {call: holder.constants[call] for call in kept if call in holder.constants}
            if name in self.units.standard:
                found[key(parse(self.units.atom_code(atom)).tree)] = self.units.standard[name]
            for call, values in found.items():
                if constants.setdefault(call, values).at(0) != values.at(0):
                    raise StatsScaleError(
                        f"Cannot convert {holder.name}: {call} would stand for two different "
                        "scalings within it. Pass its variable in exclude."
                    )
        floats = [atom.label for atom in atoms(form).values() if variable_name(atom.core)]
        code = write(False)
        labels = self.engine.labels(code, holder.labels)
        if isinstance(form, Atom) and any(isinstance(f, Powers) for f in walk(self.forms[holder])):
            labels = [""]  # one variable, taken out of its list of powers
        factor = Factor(self.engine.name(code), code, labels, None, constants, floats)
        self.spellings[factor] = write(True) if self.units.standard else code
        return factor

    def _counterpart(self, term: Term) -> Factors | None:
        parts = [self.rewritten[factor] for factor in term.factors]
        factors = tuple(factor for part in parts for factor in part or ())
        return factors if all(parts) and len(set(factors)) == len(factors) else None

    def _choose_terms(self, needs_constant: bool) -> list[Factors]:
        spanned: dict[poly.Monomial, list[set[Hashable]]] = {}

        def note(factors: Factors) -> None:
            numeric = (self.polynomials[f] for f in factors if f.levels is None)
            for top in poly.multiply(
                {_shape(poly.leading(p)): 1 for p in each} for each in numeric
            ):
                spanned.setdefault(top, []).append(_groupings(factors))

        for factors in self.counterparts.values():
            note(factors)
        needs = [(term, shape) for term in self.source.terms for shape in self._shapes(term)]
        if needs_constant:
            needs.append((Term((), ()), ()))
        added: dict[Term, list[Factors]] = {}
        for term, shape in needs:
            flags = [self.booleans[name] for (name, _), _ in shape if name in self.booleans]
            top = tuple(entry for entry in shape if entry[0][0] not in self.booleans)
            groupings = _groupings((*term.factors, *flags))
            if not any(groupings <= other for other in spanned.get(top, ())):
                self.added.append(self._spell(shape, term))
                added.setdefault(term, []).append(self.added[-1])
                note(self.added[-1])
        self._refuse_too_many(added)

        terms: list[Factors] = [()] if () in self.added else []
        for term in self.source.terms:
            terms += added.get(term, [])
            terms += [self.counterparts[term]] if term in self.counterparts else []
        unique: dict[frozenset[Factor], Factors] = {}
        for factors in terms:
            unique.setdefault(frozenset(factors), factors)
        return list(unique.values())

    def _shapes(self, term: Term) -> list[poly.Monomial]:
        """List the shapes in the expansion of `term`, by degree and then as its atoms come."""
        numeric = [factor for factor in term.factors if factor.levels is None]
        columns = {factor: list(self.fitted[factor]) for factor in numeric}
        if term in self.counterparts:  # lower monomials of its new columns must be taken back
            for factor in numeric:
                form = self.forms[factor]
                columns[factor] += [converted(form, j) for j in range(len(factor.labels))]
        with _blaming(term_name(term.factors)):
            shapes = poly.multiply(
                {_shape(m): 1 for p in each for m in p} for each in columns.values()
            )
        order = [(name, 0) for factor in numeric for name in atoms(self.forms[factor])]
        return sorted(shapes, key=lambda m: (poly.degree(m), [-dict(m).get(s, 0) for s in order]))

    def _spell(self, shape: poly.Monomial, term: Term) -> Factors:
        """Write `shape` times the categorical factors of `term`, in the order of `term`."""
        powers = {name: n for (name, _), n in shape}
        factors = []
        for factor in term.factors:
            if factor.levels is not None:
                factors.append(factor)
                continue
            names = [name for name in atoms(self.forms[factor]) if name in powers]
            factors += [self.booleans.get(n) or self.numeric_power(n, powers[n]) for n in names]
        return tuple(dict.fromkeys(factors))

    def numeric_power(self, name: str, exponent: int) -> Factor:
        """Find or make the target factor that is a power of the atom with key `name`."""
        atom, holder = self._atom_factors[name]
        columns: list[poly.Polynomial] = [
            {(((name, j), exponent),): 1} for j in range(atom_width(self.forms[holder], holder))
        ]
        for factor in self._with_top.get(poly.leading(columns[0]), ()):
            if self.polynomials[factor] == columns:
                return factor

        def write(spelled: bool) -> str:
            code = self.units.atom_code(atom, spelled)
            operand = code if is_enclosed(parse(code).tree) else f"({code})"
            if exponent > 1:
                return f"I({operand} ** {exponent})"
            if self._would_be_factor(atom):
                return f"I(1.0 * {operand})"
            return code if operand == code else f"I({code})"

        factor = self._numeric(write, atom, holder)
        self._register(factor, columns)
        return factor

    def _register(self, factor: Factor, columns: list[poly.Polynomial]) -> None:
        self.polynomials[factor] = columns
        self._with_top.setdefault(poly.leading(columns[0]), []).append(factor)

    def _refuse_too_many(self, added: dict[Term, list[Factors]]) -> None:
        total = 0
        for term, new in added.items():
            total += sum(prod(len(f.levels or f.labels) for f in factors) for factors in new)
            if total > max(poly.MAX_IMPLIED_COLUMNS, 2 * len(self.source.names)):
                with _blaming(term_name(term.factors)):
                    raise poly.too_many_columns()


def _shape(monomial: poly.Monomial) -> poly.Monomial:
    return tuple(((name, 0), n) for (name, _), n in monomial)


def term_name(factors: Factors, intercept: str = "Intercept") -> str:
    return ":".join(factor.name for factor in factors) or intercept


def grouping(factor: Factor) -> tuple[str, frozenset]:
    """Identify how a categorical factor divides the rows: ``g`` and ``C(g, Sum)`` agree."""
    node = parse(factor.code).tree
    while function_name(node) == "C":
        node = first_argument(node)  # type: ignore[arg-type]
    return variable_name(node) or key(node), frozenset(factor.levels or ())


def _groupings(factors: Factors) -> set[Hashable]:
    return {grouping(factor) for factor in factors if factor.levels is not None}


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except poly.TooLargeError as error:
        raise StatsScaleError(
            f"Cannot convert {name}: {error}. Use a term of lower order, or scale it as a whole."
        ) from None
