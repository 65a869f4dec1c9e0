"""A private copy of a fit, so that nothing we do changes the user's, nor they ours."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.model import Model as BaseModel
from statsmodels.base.wrapper import ResultsWrapper

from statsscale._engines import in_column_order, saveable
from statsscale._engines.choice import sorts_terms
from statsscale._errors import StatsScaleError
from statsscale._statsmodels.attributes.copies import shallow_copy
from statsscale._statsmodels.attributes.rules import as_plain
from statsscale._statsmodels.families import nearest_family
from statsscale._statsmodels.families.unsupported import advice
from statsscale._statsmodels.kept import KEPT_SPECS
from statsscale._statsmodels.versions import SPEC_ATTRIBUTE
from statsscale._typing import Model, Results


def unwrap(results: Any) -> Results:
    inner = results._results if isinstance(results, ResultsWrapper) else results
    if isinstance(inner, BaseModel):
        raise StatsScaleError(
            f"This {type(inner).__name__} model has not been fitted. Pass what its fit() returns."
        )
    if not isinstance(getattr(inner, "__dict__", {}).get("model"), BaseModel):
        raise StatsScaleError(
            f"Expected the results of a statsmodels model, not a {type(inner).__name__}. "
            + advice(inner)
        )
    return inner


def snapshot(results: Results) -> Results:
    copy = shallow_copy(results)
    vars(copy).update(params=np.array(results.params), model=model_snapshot(results.model))
    return copy


def model_snapshot(original: Model) -> Model:
    family = nearest_family(original)
    model = family.copy_model(as_plain(original))
    vars(model.data).setdefault(KEPT_SPECS, {})
    if isinstance(getattr(model.data, "frame", None), pd.DataFrame):
        model.data.frame = model.data.frame.copy(deep=False)
    order_specs(model)
    if (spec := vars(model).get(family.spec_attribute)) is not None:
        setattr(model, family.spec_attribute, saveable(spec, column_dtypes(model) or ()))
    return model


def order_specs(model: Model) -> None:
    """Make the description of a model's design list its terms in the order of its columns."""
    for holder in (model, model.data):
        if SPEC_ATTRIBUTE in vars(holder) and isinstance(model.data.orig_exog, pd.DataFrame):
            spec = in_column_order(
                vars(holder)[SPEC_ATTRIBUTE], model.data.orig_exog.columns, sorts_terms()
            )
            setattr(holder, SPEC_ATTRIBUTE, spec)


def column_dtypes(model: Model) -> dict[Hashable, Any] | None:
    frame: Any = getattr(model.data, "frame", None)
    if hasattr(frame, "dtypes"):
        return dict(zip(frame.columns, frame.dtypes, strict=True))
    if hasattr(frame, "items"):
        return {name: getattr(column, "dtype", None) for name, column in frame.items()}
    return None
