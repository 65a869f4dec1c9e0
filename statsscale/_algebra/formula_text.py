"""Writing the formula of a converted fit."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from statsscale._algebra.design import Engine, Factor
from statsscale._algebra.target import Target
from statsscale._syntax.tokens import tokens


def rewrite(text: str, target: Target, absorbs_constant: bool = False) -> str:
    """Rewrite one side of a formula as it was typed, or else list the target's terms.

    The terms are listed if the target gained some, or if the fit dropped some from the text.
    """
    source = target.source
    fitted = sum(bool(term.factors) for term in source.terms), source.intercept_column is not None
    count, has_intercept = fitted
    if target.units.opening != "nothing":
        count, has_intercept = target.engine.count_terms(text)
    is_as_typed = count == fitted[0] and (absorbs_constant or has_intercept == fitted[1])
    if is_as_typed and not target.added and len(target.counterparts) == len(source.terms):
        rewritten, found = _substitute(text, target)
        if found >= set(target.changed):
            return rewritten
    terms = [[target.spellings.get(f, f.code) for f in t.factors] for t in target.design.terms]
    if absorbs_constant:  # the text keeps the intercept that it had
        terms = [term for term in terms if term]
        if has_intercept:
            terms.insert(0, [])
    return " " + list_terms(terms, target.engine)


def list_terms(terms: Iterable[Sequence[str]], engine: Engine) -> str:
    """Write a right-hand side from the code of each term's factors; the intercept has none."""
    joined = [":".join(map(engine.in_formula, codes)) for codes in terms]
    listed = [term for term in joined if term]
    return " + ".join(listed or ["1"] if "" in joined else ["0", *listed])


def _substitute(text: str, target: Target) -> tuple[str, set[Factor]]:
    matches = list(tokens(text))
    words = _words(text)
    spellings = [(_words(factor.code), factor) for factor in target.source.factors]
    spellings.sort(key=lambda spelling: -len(spelling[0]))
    pieces, found, position, i = [], set(), 0, 0
    while i < len(words):
        spelling, factor = next(
            (each for each in spellings if words[i : i + len(each[0])] == each[0]), ([""], None)
        )
        if factor is not None and factor in target.changed:
            start, end = matches[i].start(), matches[i + len(spelling) - 1].end()
            typed = replace(factor, code=text[start:end])
            parts = target.pieces(target.units.open(typed, target.engine))
            codes = (target.units.code(part, typed.code, spelled=True) for part in parts)
            pieces += [text[position:start], ":".join(codes)]
            position = end
            found.add(factor)
        i += len(spelling)
    return "".join(pieces) + text[position:], found


def _words(text: str) -> Sequence[str]:
    return [match.group().replace('"', "'") for match in tokens(text)]
