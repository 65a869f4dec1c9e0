"""The model behind converted results."""

from operator import attrgetter
from typing import Any

from statsscale._algebra.formula_text import rewrite
from statsscale._engines.arrays import ArrayEngine
from statsscale._fits.conversion import Conversion
from statsscale._fits.copies import Deferring
from statsscale._fits.implied import NotRefittable
from statsscale._fits.model_rows import defer_rows, design_rows
from statsscale._fits.names import rename
from statsscale._fits.rows import with_units
from statsscale._fits.snapshot import SPECS, copy_model
from statsscale._fits.versions import SPEC
from statsscale._syntax.colons import sides
from statsscale._typing import Model, Results


class _Owned(Deferring):
    """Is saved as part of the converted results at `_owner`, from which `_path` leads to it."""

    _owner: Results
    _path: str

    def __reduce_ex__(self, protocol: Any) -> tuple:
        return attrgetter(self._path), (self._owner,)


def convert_model(source: Model, conversion: Conversion, owner: Results) -> Model:
    model = copy_model(source, *[NotRefittable] * bool(conversion.implied), _Owned)
    for owned, path in ((model, "model"), (model.data, "model.data")):
        owned._owner, owned._path = owner, path
    delattr(model.data, SPECS)
    rename(model, source, conversion)
    _describe(model, source, conversion)
    designs = design_rows(model, source, conversion)
    defer_rows(model, source, conversion.factor, conversion.shift, designs)
    return model


def _describe(model: Model, source: Model, conversion: Conversion) -> None:
    """Set the frame, the formula, and the engine's description of the design."""
    target, data = conversion.main.target, model.data
    if data.const_idx is not None:
        data.const_idx = target.intercept_column
    if given := conversion.recipe.given:
        data._defer({"frame": lambda: with_units(source.data.frame, given, raw=True)})
    if isinstance(target.engine, ArrayEngine):  # no formula makes these columns
        for holder in (model, data):
            for name in ("formula", SPEC):
                holder.__dict__.pop(name, None)
        return
    data._defer({SPEC: lambda: target.engine.spec(target), "formula": lambda: model.formula})
    model._defer({SPEC: lambda: getattr(data, SPEC), "formula": lambda: _text(source, conversion)})


def _text(source: Model, conversion: Conversion) -> str:
    is_text = isinstance(source.formula, str)
    left, right = sides(source.formula if is_text else f"{source.endog_names} ~")
    if conversion.response is not None:
        left = rewrite(left, conversion.response)
    return f"{left}~{rewrite(right, conversion.main.steps[0].target)}"
