"""Shallow copies of statsmodels objects, extended to build some attributes only when asked."""

from collections.abc import Callable, Mapping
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
    base: Any = type(original)
    twin: Any = object.__new__(_extended(base, *mixins) if mixins else base)
    for name, value in original.__dict__.items():
        if isinstance(value, MethodType) and value.__self__ is original:
            value = MethodType(value.__func__, twin)
        elif type(value) in (list, dict):
            value = value.copy()
        twin.__dict__[name] = value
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


class Deferring:
    """Builds the attributes named in `_deferred` on first use."""

    _deferred: dict[str, Callable[[], Any]]

    def _defer(self, builders: Mapping[str, Callable[[], Any]]) -> None:
        """Replace those attributes that this object has and `builders` names."""
        present = {name: build for name, build in builders.items() if name in self.__dict__}
        self._deferred = self.__dict__.get("_deferred", {}) | present
        for name in present:
            del self.__dict__[name]

    def __getattr__(self, name: str) -> Any:
        if name not in self.__dict__.get("_deferred", ()):
            return object.__getattribute__(self, name)  # raises the original error
        return self.__dict__.setdefault(name, self._deferred[name]())

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.__dict__.get("_deferred", ())})

    def __copy__(self) -> Any:
        return shallow_copy(self)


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
        if self.name not in instance._cache:
            instance._cache[self.name] = self.compute(instance, self.name)
        return instance._cache[self.name]

    def __set__(self, instance: Any, value: Any) -> None:
        instance._cache[self.name] = value


def cached(method: Callable[[Any], Any]) -> Cached:
    return Cached(lambda instance, name: method(instance))


def from_working() -> Cached:
    """Make a property that is the same as on the object's `_working` counterpart."""
    return Cached(lambda instance, name: getattr(instance._working, name))
