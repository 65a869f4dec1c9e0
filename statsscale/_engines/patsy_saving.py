"""patsy's DesignInfo, which cannot be pickled, as plain data. docs/saving.md has the format."""

import importlib
from collections import OrderedDict
from types import ModuleType
from typing import Any

import patsy
import patsy.builtins

from statsscale._algebra.design import Constants
from statsscale._engines.patsy_factor import ScaleFactor, environment, fresh_state, remember_levels
from statsscale._storage import restorer, stored
from statsscale._transforms.functions import FUNCTIONS
from statsscale._transforms.scale import Scale

# What formulas call by name, and pickle cannot find by that name.
_WELL_KNOWN = {f"patsy.builtins:{n}": getattr(patsy.builtins, n) for n in patsy.builtins.__all__}
_WELL_KNOWN |= {f"statsscale:{name}": function for name, function in FUNCTIONS.items()}


class SavedDesignInfo(patsy.DesignInfo):
    """A DesignInfo that pickles. `hidden` names need no saving, as columns stand before them."""

    hidden: frozenset = frozenset()

    def __reduce__(self) -> tuple:
        return stored("design", _plain(self))


def _plain(info: SavedDesignInfo) -> dict[str, Any]:
    def subterm(each: patsy.SubtermInfo) -> dict[str, Any]:
        contrasts = each.contrast_matrices.items()
        return {
            "factors": [factor.name() for factor in each.factors],
            "contrasts": {f.name(): (c.matrix, list(c.column_suffixes)) for f, c in contrasts},
            "width": each.num_columns,
        }

    return {
        "columns": info.column_names,
        "factors": [_plain_factor(each, info.hidden) for each in info.factor_infos.values()],
        "terms": [
            ([factor.name() for factor in term.factors], list(map(subterm, subterms)))
            for term, subterms in info.term_codings.items()
        ],
    }


def _plain_factor(info: patsy.FactorInfo, hidden: frozenset) -> dict[str, Any]:
    imports, values = {}, {}
    for name, value in environment(info.factor, info.state).items():
        paths = [path for path, known in _WELL_KNOWN.items() if known is value]
        if paths or isinstance(value, ModuleType):
            imports[name] = paths[0] if paths else value.__name__
        elif name not in hidden or hasattr(value, "__patsy_stateful_transform__"):
            values[name] = value
    return {
        "code": info.factor.name(),
        "extended": isinstance(info.factor, ScaleFactor),
        "width": info.num_columns,
        "levels": info.categories,
        "floats": list(info.state.get("floats", ())),
        "imports": imports,
        "values": values,
        "transforms": list(map(_plain_transform, info.state["transforms"].values())),
    }


def _plain_transform(transform: Any) -> dict[str, Any]:
    if isinstance(transform, Scale) and (constants := transform.constants):
        center, scale = constants.center.tolist(), constants.scale.tolist()
        return {"center": center, "scale": scale, "labels": transform.labels}
    return {"attributes": vars(transform)}


@restorer("design")
def _restore_design(state: dict[str, Any]) -> SavedDesignInfo:
    infos = {each["code"]: _restore_factor(each) for each in state["factors"]}
    factors = {code: info.factor for code, info in infos.items()}

    def subterm(each: dict[str, Any]) -> patsy.SubtermInfo:
        contrasts = {factors[f]: patsy.ContrastMatrix(*c) for f, c in each["contrasts"].items()}
        return patsy.SubtermInfo([factors[f] for f in each["factors"]], contrasts, each["width"])

    codings = OrderedDict(
        (patsy.Term([factors[code] for code in codes]), list(map(subterm, subterms)))
        for codes, subterms in state["terms"]
    )
    info = SavedDesignInfo(state["columns"], {i.factor: i for i in infos.values()}, codings)
    remember_levels(info)
    return info


def _restore_factor(plain: dict[str, Any]) -> patsy.FactorInfo:
    names = dict(plain["values"])
    for name, path in plain["imports"].items():
        names[name] = _WELL_KNOWN.get(path) or importlib.import_module(path)
    factor = (ScaleFactor if plain["extended"] else patsy.EvalFactor)(plain["code"])
    state = fresh_state(factor, names, plain["floats"])
    transforms = state["transforms"]
    for slot, saved in zip(list(transforms), plain["transforms"], strict=True):
        if "attributes" in saved:
            vars(transforms[slot]).update(saved["attributes"])
        else:
            transforms[slot] = Scale(Constants.of(saved["center"], saved["scale"]), saved["labels"])
    kind = "numerical" if plain["levels"] is None else "categorical"
    return patsy.FactorInfo(factor, kind, state, plain["width"], plain["levels"])
