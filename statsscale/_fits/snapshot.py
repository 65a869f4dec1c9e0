"""A private copy of a fit, so that nothing we do changes the user's, nor they ours."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.model import Model as BaseModel
from statsmodels.base.model import Results as BaseResults
from statsmodels.base.wrapper import ResultsWrapper

from statsscale._engines import saveable
from statsscale._errors import StatsScaleError
from statsscale._fits.copies import shallow_copy
from statsscale._fits.versions import SPEC
from statsscale._typing import Model, Results

# On a model's data: the descriptions of its designs, by part, that statsmodels does not keep.
SPECS = "statsscale_specs"


def unwrap(results: Any) -> Results:
    inner = results._results if isinstance(results, ResultsWrapper) else results
    if isinstance(inner, BaseModel):
        raise StatsScaleError(
            f"This {type(inner).__name__} model has not been fitted. Pass what its fit() returns."
        )
    if not isinstance(inner, BaseResults):
        raise StatsScaleError(
            f"Expected statsmodels results, not a {type(inner).__name__}. For other "
            "coefficients, use Rescaling.from_design(design_info).apply(...)."
        )
    return inner


def snapshot(results: Results) -> Results:
    copy = shallow_copy(results)
    copy.params = np.array(results.params)
    copy.model = model = copy_model(results.model)
    vars(model.data).setdefault(SPECS, {})
    if isinstance(getattr(model.data, "frame", None), pd.DataFrame):
        model.data.frame = model.data.frame.copy(deep=False)
    if SPEC in vars(model):
        setattr(model, SPEC, saveable(getattr(model, SPEC), column_dtypes(model) or ()))
    return copy


def copy_model(model: Model, *mixins: type) -> Model:
    copy = shallow_copy(model, *mixins)
    copy.data = shallow_copy(model.data, *mixins[-1:])
    if "cov_struct" in vars(model):  # it points back at its model, and a fit changes it
        copy.cov_struct = shallow_copy(model.cov_struct)
        copy.cov_struct.model = copy
    return copy


def column_dtypes(model: Model) -> dict[Hashable, Any] | None:
    frame: Any = getattr(model.data, "frame", None)
    if hasattr(frame, "dtypes"):
        return dict(zip(frame.columns, frame.dtypes, strict=True))
    return (
        {n: getattr(c, "dtype", None) for n, c in frame.items()}
        if hasattr(frame, "items")
        else None
    )


def as_pandas(frame: Any) -> pd.DataFrame:
    """View whatever statsmodels takes for data as a pandas frame."""
    if isinstance(frame, pd.DataFrame):
        return frame
    return frame.to_pandas() if hasattr(frame, "to_pandas") else pd.DataFrame(frame)
