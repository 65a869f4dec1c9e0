"""What this package keeps on a model's data. Saved files hold these names."""

from typing import Any

from statsscale._conversion.basis import Basis
from statsscale._typing import Array

KEPT_SPECS = "statsscale_specs"  # descriptions of designs, which statsmodels would lose
BASES = "statsscale_bases"
UNDETERMINED = "statsscale_undetermined"
WHOLE_COMPONENTS = "statsscale_whole_components"  # set if vc_formula was built from all the rows


def bases_of(model: Any) -> dict[str, Basis]:
    return vars(model.data).get(BASES, {})


def is_fitted_scaled(model: Any) -> bool:
    return any(basis.is_orthogonal for basis in bases_of(model).values())


def keep_bases(model: Any, bases: dict[str, Basis]) -> None:
    vars(model.data)[BASES] = bases


def undetermined_of(model: Any) -> Array | None:
    """Return the directions among the fitted parameters in which a search found no error."""
    return vars(model.data).get(UNDETERMINED)
