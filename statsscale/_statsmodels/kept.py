"""What this package keeps on a model's data, each by part. Saved files hold these names."""

from typing import Any

from statsscale._conversion.basis import Basis

KEPT_SPECS = "statsscale_specs"  # descriptions of designs, which statsmodels would lose
BASES = "statsscale_bases"


def bases_of(model: Any) -> dict[str, Basis]:
    return vars(model.data).get(BASES, {})


def keep_bases(model: Any, bases: dict[str, Basis]) -> None:
    vars(model.data)[BASES] = bases
