"""What lets one function serve on its own, and keep its constants under patsy and formulaic."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from statsscale._errors import StatsScaleError
from statsscale._transforms.callstack import calling_term, is_called_by_group, link_sibling_factors

Function = TypeVar("Function", bound=Callable[..., Any])


class Transform(ABC):
    """patsy's protocol for stateful transforms. Its methods take the function's arguments.

    Once it has learnt, its attributes are plain data, which are saved as they are.
    """

    @abstractmethod
    def see(self, term: str | None, *args: Any, **keywords: Any) -> None:
        """Take in one chunk of rows."""

    @abstractmethod
    def learn(self) -> None:
        """Settle the constants, once all the chunks have been seen."""

    @abstractmethod
    def transform(self, *args: Any, **keywords: Any) -> Any: ...

    @staticmethod
    def needs_state(*args: Any, **keywords: Any) -> bool:
        return True

    @classmethod
    def alone(cls, *args: Any, **keywords: Any) -> Any:
        """Learn from some rows, and transform those."""
        transform = cls()
        transform.see(None, *args, **keywords)
        transform.learn()
        return transform.transform(*args, **keywords)

    @classmethod
    def refuse_by_group(cls, term: str | None, *args: Any, **keywords: Any) -> None:
        if is_called_by_group() and cls.needs_state(*args, **keywords):
            raise StatsScaleError(
                f"Cannot evaluate {term} in vc_formula: statsmodels would learn its constants anew "
                "in each group. Build the model with statsscale.api.mixedlm."
            )

    def memorize_chunk(self, *args: Any, **keywords: Any) -> None:
        try:
            term = calling_term()
            self.refuse_by_group(term, *args, **keywords)
            self.see(term, *args, **keywords)
            link_sibling_factors()
        except StatsScaleError as error:
            # patsy turns what is raised here into a PatsyError, but not in `memorize_finish`.
            vars(self).setdefault("_error", error)

    def memorize_finish(self) -> None:
        if "_error" in vars(self):
            raise vars(self)["_error"]
        self.learn()

    @classmethod
    def under_formulaic(cls, call: str, state: dict, *args: Any, **keywords: Any) -> Any:
        """Learn into `state` if it is empty, and then transform by it."""
        transform = cls()
        if not state:
            transform.see(call, *args, **keywords)
            transform.learn()
            state.update(vars(transform), statsscale=True)
        vars(transform).update(state)
        return transform.transform(*args, **keywords)


def how_to_call(name: str) -> str:
    return f"Write {name}(...), after `from statsscale import {name}` or with statsscale.api"


def stateful(kind: type[Transform]) -> Callable[[Function], Function]:
    """Make a function use `kind` in formulas, and refuse a call there that could keep no state."""

    def decorate(alone: Function) -> Function:
        name = alone.__name__

        @functools.wraps(alone)
        def function(*args: Any, **keywords: Any) -> Any:
            if "_state" not in keywords:
                if (term := calling_term()) is not None and kind.needs_state(*args, **keywords):
                    raise StatsScaleError(
                        f"Cannot evaluate {term}: called this way {name} cannot keep its "
                        "constants, so predict would learn them from each new batch. "
                        f"{how_to_call(name)} (under formulaic, repeat no call in one factor)."
                    )
                return alone(*args, **keywords)
            state, spec = keywords.pop("_state"), keywords.pop("_spec")
            del keywords["_context"], keywords["_metadata"]
            call = next(text for text, each in spec.transform_state.items() if each is state)
            if not (state or call.startswith(f"{name}(")):
                raise StatsScaleError(
                    f"Cannot evaluate {call}: under formulaic, predict would not know this name. "
                    f"{how_to_call(name)}."
                )
            kind.refuse_by_group(call, *args, **keywords)
            add_to_formulaic(function)
            return kind.under_formulaic(call, state, *args, **keywords)

        function.__module__ = "statsscale"  # as pickles name it
        # The marks by which patsy and formulaic know a stateful transform.
        vars(function).update(
            __patsy_stateful_transform__=kind,
            __is_stateful_transform__=True,
            get_required_variables=lambda *args, **keywords: (),
        )
        return cast(Function, function)

    return decorate


def add_to_formulaic(function: Any) -> None:
    """Let formulaic's `predict`, which sees only its own table of names, find `function`.

    Found there, it must not learn anew: it might be standing in for a user's own function.
    """
    from formulaic.transforms import TRANSFORMS

    name = function.__name__

    @functools.wraps(function)
    def predicting(x: Any, *args: Any, **keywords: Any) -> Any:
        if "_state" not in keywords and calling_term() is None:
            return np.linspace(1, 2, len(x))  # for a trial run of a call around this one
        if not keywords.get("_state"):
            raise StatsScaleError(
                f"formulaic cannot find the function {name}. If it is your own, make its result a "
                f"column, or use the patsy engine. For statsscale's: {how_to_call(name)}."
            )
        return function(x, *args, **keywords)

    TRANSFORMS.setdefault(name, predicting)
