"""Remaking an object attribute by attribute, so that what has no rule is withheld.

A family lists a `Rule` for each attribute that statsmodels stores. An attribute that nobody
thought of may be in the old units, so reading it raises an error instead.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

from statsscale._errors import WithheldError
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.attributes.copies import (
    blank,
    detached,
    overriding,
    plain_class,
    shallow_copy,
)
from statsscale._storage import restorer, stored

Convert: TypeAlias = Callable[[Change, Any], Any]

# What a rule returns for an attribute that it cannot convert in this case.
WITHHOLD: Any = object()
BOOKKEEPING = {"_made", "_later", "_withheld", "_change"}


class Rule(NamedTuple):
    """How an attribute gets its new value: `convert` is given the change and the old value.

    None stays None. The kinds are:

    same      It has no units.
    now       It is converted at once.
    later     It is converted when first read, as it has a row per observation.
    design    As "later", and it holds a design matrix, so it is withheld if terms are implied.
    withheld  It is known to be in the old units.
    dropped   It is a cache, which statsmodels will fill again.
    """

    kind: Literal["same", "now", "later", "design", "withheld", "dropped"]
    convert: Convert = lambda change, old: old


Rules: TypeAlias = dict[str, Rule]


def _rules(kind: Any, names: str, *convert: Convert) -> Rules:
    return dict.fromkeys(names.split(), Rule(kind, *convert))


same = partial(_rules, "same")
now = partial(_rules, "now")
later = partial(_rules, "later")
design = partial(_rules, "design")
withheld = partial(_rules, "withheld")
dropped = partial(_rules, "dropped")


def in_response_units(power: float) -> Convert:
    """Convert a quantity whose unit is this power of the response's."""
    return lambda change, old: change.times_factor(old, power)


def unless_response_changes(change: Change, old: Any) -> Any:
    return old if change.factor == 1 else WITHHOLD


def in_old_units(name: str) -> str:
    return (
        f"{name} is withheld from converted results, as it would be in the units of the original "
        "fit. Read it from the original fit."
    )


class Remade:
    """An object whose attributes were set by rules. What the user sets on it is theirs."""

    _made: dict[str, Any]  # what the rules gave, to tell it from what the user has set since
    _later: dict[str, Callable[[], Any]]
    _withheld: dict[str, str]  # the reason for each

    def __getattr__(self, name: str) -> Any:
        if name in self.__dict__.get("_withheld", ()):
            raise WithheldError(self._withheld[name])
        if name not in self.__dict__.get("_later", ()):
            return self.__getattribute__(name)  # raises the original error
        return self.__dict__.setdefault(name, self._made.setdefault(name, self._later[name]()))

    def __dir__(self) -> list[str]:
        return sorted(
            {*super().__dir__(), *self._later} - (self._withheld.keys() - vars(self).keys())
        )

    def __copy__(self) -> Any:
        return shallow_copy(self)


class _PastDefault:
    """Sends a read to `Remade.__getattr__`, where a class attribute would answer it instead."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else instance.__getattr__(self.name)


def remake(old: Any, rules: Mapping[str, Rule], change: Change, *mixins: type) -> Any:
    """Start a copy of `old` by `rules`; `fill` finishes it. Its class gains `mixins`."""
    absent = (
        n
        for n in vars(old)
        if rules.get(n, Rule("withheld")).kind in ("later", "design", "withheld")
    )
    new = blank(type(old), overriding(" ".join(absent), _PastDefault), *mixins, Remade)
    new._made, new._later, new._withheld = {}, {}, {}
    for name, value in vars(old).items():
        kind, convert = rules.get(name, Rule("withheld"))
        if kind == "same" or (value is None and kind != "dropped"):
            new.__dict__[name] = new._made[name] = detached(value, old, new)
        elif kind == "withheld":
            new._withheld[name] = in_old_units(name)
        elif kind in ("later", "design"):
            new._later[name] = partial(_convert_later, old, name, convert, change)
            if kind == "design" and change.conversion.implied:
                new._withheld[name] = would_free(name, change.conversion.implied)
    return new


def fill(new: Any, old: Any, rules: Mapping[str, Rule], change: Change) -> None:
    """Convert the attributes that are due at once. Their rules may read the new objects."""
    for name, value in vars(old).items():
        if value is not None and name in rules and rules[name].kind == "now":
            if (converted := rules[name].convert(change, value)) is WITHHOLD:
                new._withheld[name] = in_old_units(name)
            else:
                new.__dict__[name] = new._made[name] = converted


def _convert_later(old: Any, name: str, convert: Convert, change: Change) -> Any:
    value = vars(old)[name]  # remove_data() may have taken it since
    return None if value is None else convert(change, value)


def would_free(what: str, implied: list[str]) -> str:
    return (
        f"{what} is withheld: using it would treat {', '.join(implied)} as free, but the fit only "
        "implies those terms. Use the original fit, or add the terms to the formula."
    )


def unlocked(remade: Any) -> Any:
    """Return a twin that has its design matrices, for code that is known not to refit on them."""
    twin = shallow_copy(remade)
    twin._withheld = {n: why for n, why in remade._withheld.items() if n not in remade._later}
    if "_cache" in vars(remade):
        twin._cache = remade._cache
    return twin


def as_plain(anything: Any) -> Any:
    """Return a remade object in statsmodels' own class, with all that it does not withhold."""
    if not isinstance(anything, Remade):
        return anything
    plain = blank(plain_class(anything))
    names = (
        vars(anything).keys() | anything._later.keys() - anything._withheld.keys()
    ) - BOOKKEEPING
    vars(plain).update(
        {n: as_plain(detached(getattr(anything, n), anything, plain)) for n in names}
    )
    return plain


class _WithheldKeyError(WithheldError, KeyError):
    __str__ = ValueError.__str__


class Record(dict):
    """A dict from which the entries in `withheld` were left out."""

    def __init__(self, entries: Mapping[str, Any], withheld: list[str]) -> None:
        super().__init__(entries)
        self.withheld = withheld

    def __missing__(self, key: str) -> Any:
        raise _WithheldKeyError(in_old_units(repr(key))) if key in self.withheld else KeyError(key)

    def __reduce__(self) -> tuple:
        return stored("record", {"entries": dict(self), "withheld": self.withheld})


restorer("record")(lambda state: Record(**state))


def record(rules: Rules) -> Convert:
    """Convert a dict entry by entry, by `rules` of the kinds "same" and "now"."""

    def convert(change: Change, old: Mapping[str, Any]) -> Record:
        new = {
            key: value if value is None else rules[key].convert(change, value)
            for key, value in old.items()
            if key in rules or value is None
        }
        kept = {key: value for key, value in new.items() if value is not WITHHOLD}
        return Record(kept, [key for key in old if key not in kept])

    return convert
