"""A model in orthogonal columns, and the way back to its own."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from statsscale._conversion.basis import Basis
from statsscale._conversion.estimates import moved_by
from statsscale._conversion.layout import Coefficients
from statsscale._errors import StatsScaleError
from statsscale._search.basis import orthogonal_basis
from statsscale._statsmodels.attributes.change import Change
from statsscale._statsmodels.families import family_of
from statsscale._statsmodels.families.fitting import Keywords
from statsscale._statsmodels.kept import keep_bases
from statsscale._statsmodels.reading.fit import basis_conversion
from statsscale._statsmodels.reading.snapshot import model_snapshot
from statsscale._typing import Array, Model

_MOST_NAMED = 8  # parameters in one message
# These describe the parameters one by one, so in other columns they would mean something else.
_TIED_TO_COLUMNS = {"bounds", "constraints", "cov_params_func", "start_direc", "fargs"}


class Problem:
    """A private copy of a model, with orthogonal columns in place of its designs.

    Attributes
    ----------
    model
        That copy.
    keywords
        The user's, with `start_params` and `callback` adapted to it.
    set_aside
        The attributes that no rule covers. One might hold a raw design, so the copy lacks them.
    """

    def __init__(self, model: Model, given: Keywords) -> None:
        self.family = family = family_of(model)
        self.raw = raw = model_snapshot(model)
        self.keywords = {name: value for name, value in given.items() if value is not None}
        if refusal := self._refusal():
            raise StatsScaleError(f"fit_scaled cannot fit this {type(raw).__name__}: {refusal}.")

        layout, bases = family.layout(raw), {}
        matrices = {part: getattr(raw, family.matrices[part]) for part in layout.parts}
        for part in (p for p in layout.parts if p not in family.fitting.raw_parts(self.keywords)):
            matrix = np.asarray(matrices[part]).reshape(len(raw.endog), -1)
            absorbs = part == "main" and layout.absorbs_constant
            weights, columns = orthogonal_basis(matrix, family.column_names(raw, part), absorbs)
            bases[part], matrices[part] = Basis(weights, matrices[part], True), columns
        keep_bases(raw, bases)
        self.conversion = basis_conversion(raw)
        self.model = self._with_columns(matrices)
        unknown = vars(self.model).keys() - family.model_rules.keys()
        self.set_aside = {name: self.model.__dict__.pop(name) for name in unknown}

        if "start_params" in self.keywords:
            start = family.fitting.flat_start(raw, self.keywords["start_params"])
            self.keywords["start_params"] = self._as_fitted(np.asarray(start, dtype=float))
        if callback := self.keywords.get("callback"):
            self.keywords["callback"] = lambda x, *rest: callback(
                self.conversion.params(x) if np.size(x) == layout.size else x, *rest
            )

    def _refusal(self) -> str | None:
        preliminary = self.keywords.get("optim_kwds_prelim", {}).keys() & {"start_params"}
        for name in (_TIED_TO_COLUMNS & self.keywords.keys()) | preliminary:
            return (
                f"{name} is tied to the model's own columns, and others are fitted. Leave it out, "
                "or call model.fit"
            )
        has_several = np.ndim(self.raw.endog) > 1 and self.family.is_linear(self.raw)
        if self.raw.exog is None or has_several:
            return "it needs one response and its design. Build the model again"
        return self.family.fitting.refusal(self.raw, self.keywords)

    def _with_columns(self, matrices: dict[str, Array]) -> Model:
        change = Change(self.family, self.conversion, self.raw, matrices.__getitem__)
        change.model = model = self.family.copy_model(self.raw)
        for name, rule in self.family.model_rules.items():
            if rule.kind == "dropped":
                model.__dict__.pop(name, None)
            elif rule.kind == "design" and (old := vars(model).get(name)) is not None:
                convert = partial(rule.convert, change, old)
                setattr(model, name, _LazyList(convert) if type(old) is list else convert())
        self.family.fitting.refresh(model)
        return model

    def _as_fitted(self, params: Array) -> Array:
        """Turn parameters in the model's units into those of the orthogonal columns."""
        if len(params) != self.conversion.layout.size:
            raise StatsScaleError(
                f"start_params has {len(params)} values, but the model has "
                f"{self.conversion.layout.size} parameters. Pass one for each."
            )
        matrix = self.conversion.matrix[:, :-1]
        sizes = abs(matrix).max(axis=1)
        return np.linalg.solve(matrix / sizes[:, None], params / sizes)

    def require_no_hidden_input(self, params: Array) -> None:
        """Refuse if the model's own likelihood reads what was set aside, which ours cannot.

        A plain read raises an `AttributeError`; one with a default changes the value.
        """
        if not self.set_aside:
            return
        model = self.family.copy_model(self.model)
        without = model.loglike(params)
        for name, value in self.set_aside.items():
            setattr(model, name, value)
            if not np.array_equal(model.loglike(params), without, equal_nan=True):
                raise self.hidden_input(name)

    def hidden_input(self, name: str) -> StatsScaleError:
        return StatsScaleError(
            f"fit_scaled cannot fit this {type(self.raw).__name__}: it reads {name}, which "
            "statsscale does not know. Upgrade statsscale, or call model.fit."
        )

    def names_moved_by(self, directions: Array) -> str:
        """List the model's own parameters that change along `directions`."""
        names = self.family.names(self.raw)
        for segment, at in self.conversion.layout:
            if isinstance(segment, Coefficients):
                columns = self.family.column_names(self.raw, segment.part)
                names[at] = [f"{segment.prefix}{name}" for name in columns]
        is_moved = moved_by(self.conversion.matrix[:, :-1], directions)
        moved = list(dict.fromkeys(str(names[j]) for j in np.flatnonzero(is_moved)))
        if len(moved) > _MOST_NAMED:
            return ", ".join(moved[:_MOST_NAMED]) + f" and {len(moved) - _MOST_NAMED} more"
        return ", ".join(moved)


class _LazyList(Sequence):
    """A list with an array for each group, which takes longer to make than a mixed model to fit."""

    def __init__(self, make: Callable[[], list]) -> None:
        self._make = make

    @cached_property
    def _items(self) -> list:
        return self._make()

    def __getitem__(self, at: Any) -> Any:
        return self._items[at]

    def __len__(self) -> int:
        return len(self._items)

    def __reduce__(self) -> tuple:
        return list, (self._items,)
