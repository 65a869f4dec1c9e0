"""The transforms that formulas find with no import."""

from collections.abc import Mapping
from typing import Any

from statsscale._transforms.poly import poly
from statsscale._transforms.scale import scale
from statsscale._transforms.within import between, within

FUNCTIONS = {each.__name__: each for each in (scale, within, between, poly)}


def in_scope(names: Mapping[str, Any]) -> dict[str, Any]:
    """Pick those that no function among the caller's `names` hides. None hides `scale`."""
    return {n: f for n, f in FUNCTIONS.items() if f is scale or not callable(names.get(n))}
