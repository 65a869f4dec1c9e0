"""Pickling fits whose formulas use statsscale.

statsmodels drops a design's description when it pickles, and evaluates the formula again on
loading, which would find the engine's own `scale`. These reducers keep the description instead.
For any other object they give what pickle would have used without them.
"""

import copyreg
from typing import Any

import patsy
from statsmodels.base import data as statsmodels_data

from statsscale._conversion.basis import Basis
from statsscale._engines import saveable, uses_statsscale
from statsscale._statsmodels.kept import BASES, KEPT_SPECS
from statsscale._statsmodels.reading.designs import known_specs
from statsscale._statsmodels.versions import SPEC_ATTRIBUTE
from statsscale._storage import restorer, stored


def _reduce_data(data: Any) -> Any:
    attributes = dict(vars(data))
    specs = known_specs(data)
    every = [attributes.get(SPEC_ATTRIBUTE), *specs.values()]
    if KEPT_SPECS not in attributes and not any(map(uses_statsscale, every)):
        return object.__reduce_ex__(data, 2)
    hidden = getattr(attributes.get("frame"), "columns", ())
    attributes[KEPT_SPECS] = {part: saveable(spec, hidden) for part, spec in specs.items()}
    if BASES in attributes:
        attributes[BASES] = {part: tuple(basis) for part, basis in attributes[BASES].items()}
    if SPEC_ATTRIBUTE in attributes:
        attributes[SPEC_ATTRIBUTE] = saveable(attributes[SPEC_ATTRIBUTE], hidden)
    return stored("data", {"class": type(data).__name__, "attributes": attributes})


@restorer("data")
def _restore_data(state: dict[str, Any]) -> Any:
    data = object.__new__(getattr(statsmodels_data, state["class"]))
    renamed = dict.fromkeys(["design_info", "model_spec"], SPEC_ATTRIBUTE)  # by statsmodels 0.15
    vars(data).update({renamed.get(name, name): v for name, v in state["attributes"].items()})
    if BASES in vars(data):
        vars(data)[BASES] = {part: Basis(*saved) for part, saved in vars(data)[BASES].items()}
    return data


def _reduce_design_info(info: patsy.DesignInfo) -> Any:
    return saveable(info).__reduce__() if uses_statsscale(info) else object.__reduce_ex__(info, 2)


def register() -> None:
    copyreg.pickle(patsy.DesignInfo, _reduce_design_info)
    for plain in (statsmodels_data.ModelData, *statsmodels_data.ModelData.__subclasses__()):
        if plain.__module__ == statsmodels_data.__name__:
            copyreg.pickle(plain, _reduce_data)
