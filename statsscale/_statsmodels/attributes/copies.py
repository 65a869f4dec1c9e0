"""Shallow copies of statsmodels objects, and subclasses that keep the original's name."""

from collections.abc import Callable
from functools import cache
from types import MethodType
from typing import Any, TypeVar

T = TypeVar("T")


class Overrides:
    """A mixin whose members replace those that a class has, and are left out where it has none.

    One mixin can then serve every family, without giving any an attribute that a fit lacks.
    """


def shallow_copy(original: T, *mixins: type) -> T:
    """Copy `original`, its lists and its dicts, but no array; `mixins` extend the copy's class."""
    twin = blank(type(original), *mixins)
    twin.__dict__.update(
        {n: detached(value, original, twin) for n, value in vars(original).items()}
    )
    return twin


def blank(base: type, *mixins: type) -> Any:
    """Make an object with no attributes, whose class is `base` extended by `mixins`."""
    return object.__new__(_extended(base, *mixins) if mixins else base)


def detached(value: Any, original: object, twin: object) -> Any:
    """Return what `twin` should hold for an attribute of `original`, so that they stay apart."""
    if isinstance(value, MethodType) and value.__self__ is original:
        return MethodType(value.__func__, twin)
    return value.copy() if type(value) in (list, dict) else value


def as_subclass(original: Any, subclass: type) -> Any:
    twin = shallow_copy(original)
    twin.__class__ = subclass
    return twin


@cache
def _extended(base: type, *mixins: type) -> type:
    """Subclass `base` under its own name, which summaries print and other packages test.

    statsmodels calls ``self.__class__(...)`` for auxiliary fits, so that makes a plain `base`.
    Earlier mixins take precedence.
    """
    namespace: dict[str, Any] = {
        "__new__": lambda cls, *args, **keywords: base(*args, **keywords),
        "__module__": base.__module__,
        "__doc__": base.__doc__,
        "_plain_class": base,
    }
    for mixin in reversed(mixins):
        members = vars(mixin).items() if issubclass(mixin, Overrides) else ()
        namespace |= {n: v for n, v in members if not n.startswith("__") and hasattr(base, n)}
    inherited = [mixin for mixin in mixins if not issubclass(mixin, Overrides)]
    return type(base.__name__, (*inherited, base), namespace)


def plain_class(instance: Any) -> Any:
    """Return the statsmodels class that `instance` extends, or has."""
    return getattr(instance, "_plain_class", type(instance))


class Cached:
    """A property kept in ``_cache``, where statsmodels looks for it and clears it.

    `compute` gets the object and the property's name, so that one function can serve many.
    """

    def __init__(self, compute: Callable[[Any, str], Any]) -> None:
        self.compute = compute

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        if instance._cache.get(self.name) is None:  # remove_data() leaves None
            instance._cache[self.name] = self.compute(instance, self.name)
        return instance._cache[self.name]

    def __set__(self, instance: Any, value: Any) -> None:
        instance._cache[self.name] = value


def cached(method: Callable[[Any], Any]) -> Cached:
    return Cached(lambda instance, name: method(instance))


@cache
def overriding(names: str, make_member: Callable[[], Any]) -> type:
    """Return a mixin that replaces each of `names` by a new descriptor from `make_member`."""
    return type("Overriding", (Overrides,), {name: make_member() for name in names.split()})


def from_working() -> Cached:
    """Return a property that is read from the object's `_working` counterpart."""
    return Cached(lambda instance, name: getattr(instance._working, name))
