"""Shallow copies of statsmodels objects, with attributes that are built only when asked for."""

from collections.abc import Callable, Mapping
from functools import cache
from types import MethodType
from typing import Any, TypeVar

T = TypeVar("T")


def shallow_copy(original: T, *mixins: type) -> T:
    """Copy `original`, its lists and its dicts, but no array; `mixins` extend the copy's class."""
    twin: Any = object.__new__(extended(type(original), *mixins) if mixins else type(original))
    for name, value in vars(original).items():
        if isinstance(value, MethodType) and value.__self__ is original:
            value = MethodType(value.__func__, twin)
        elif type(value) in (list, dict):
            value = value.copy()
        vars(twin)[name] = value
    return twin


@cache
def extended(base: type, *mixins: type) -> type:
    """Subclass `base` under its own name, which summaries print and other packages test.

    statsmodels calls ``self.__class__(...)`` for auxiliary fits, so that makes a plain `base`.
    """
    namespace: dict[str, Any] = {
        "__new__": lambda cls, *args, **keywords: base(*args, **keywords),
        "__module__": base.__module__,
        "__doc__": base.__doc__,
        "_plain_class": base,
    }
    for mixin in reversed(mixins):
        namespace |= {n: v for n, v in getattr(mixin, "_overrides", {}).items() if hasattr(base, n)}
    return type(base.__name__, (*mixins, base), namespace)


class Deferring:
    """Builds the attributes named in `_deferred` on first use."""

    _deferred: dict[str, Callable[[], Any]]

    def _defer(self, builders: Mapping[str, Callable[[], Any]]) -> None:
        """Replace those attributes that this object has and `builders` names."""
        present = {name: build for name, build in builders.items() if name in vars(self)}
        self._deferred = vars(self).get("_deferred", {}) | present
        for name in present:
            del vars(self)[name]

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_deferred", ()):
            return object.__getattribute__(self, name)  # raises the original error
        return vars(self).setdefault(name, self._deferred[name]())

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *vars(self).get("_deferred", ())})

    def __copy__(self) -> Any:
        return shallow_copy(self)


def cached(compute: Callable[[Any], Any], name: str) -> property:
    """A property kept in ``_cache``, where statsmodels looks for it and clears it."""

    def get(self: Any) -> Any:
        if name not in self._cache:
            self._cache[name] = compute(self)
        return self._cache[name]

    return property(get, lambda self, value: self._cache.update({name: value}))
