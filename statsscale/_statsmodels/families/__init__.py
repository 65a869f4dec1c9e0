"""One file for each group of model families, with all that is particular to it.

`family.Family` says what a family has to declare. To add one, list it in `FAMILIES`.
"""

from statsscale._errors import StatsScaleError
from statsscale._statsmodels.families import (
    bayes,
    discrete,
    gam,
    glm,
    least_squares,
    mixed,
    ordinal,
    robust,
    survival,
    truncated,
    two_part,
)
from statsscale._statsmodels.families.family import Family
from statsscale._statsmodels.families.unsupported import advice
from statsscale._typing import Model

FAMILIES = {
    name: family
    for module in (
        bayes,
        discrete,
        gam,
        glm,
        least_squares,
        mixed,
        ordinal,
        robust,
        survival,
        truncated,
        two_part,
    )
    for family in module.FAMILIES
    for name in family.models.split()
}


def _own_family(kind: type) -> Family | None:
    is_known = kind.__module__.partition(".")[0] in ("statsmodels", "statsscale")
    return FAMILIES.get(kind.__name__) if is_known else None


def family_of(model: Model) -> Family:
    """Look up the exact class: a subclass may lay out its parameters in any way."""
    if (family := _own_family(type(model))) is None:
        raise StatsScaleError(f"{type(model).__name__} models are not supported. {advice(model)}")
    family.require_supported(model)
    return family


def nearest_family(model: Model) -> Family:
    """Look up the class or else its bases, for work that converts nothing."""
    return next(filter(None, map(_own_family, type(model).__mro__)), Family())
