"""Giving a converted model its names, and the counts that go with them."""

import pandas as pd

from statsscale._fits.conversion import Conversion
from statsscale._fits.parts import column_names
from statsscale._typing import Model, Results


def rename(model: Model, source: Model, conversion: Conversion) -> None:
    data = model.data
    data._cache = {"ynames": source.data.ynames, "row_labels": source.data.row_labels}
    if conversion.response is not None:
        data.ynames = conversion.response.design.names[0]

    names = {part: _part_names(source, conversion, part) for part in conversion.maps}
    if "inflation" in names:
        model.k_extra += len(names["inflation"]) - model.k_inflate
        model.k_exog += len(names["main"]) - len(conversion.main.source.names)
        model.k_inflate = len(names["inflation"])
        names["inflation"] = [f"inflate_{name}" for name in names["inflation"]]
    if "precision" in names and source.exog_names[-1] != "precision":
        numbered = source.exog_names[-1].rpartition("-")[2].isdigit()
        labels = range(1, len(names["precision"]) + 1) if numbered else names["precision"]
        names["precision"] = [f"precision-{label}" for label in labels]
    random = names.pop("random", None)
    used = sum(len(conversion.maps[part].source.names) for part in names)
    data.xnames = [name for each in names.values() for name in each] + source.exog_names[used:]

    gained = len(data.xnames) - len(source.exog_names)
    for count in {"K", "k_fe", "k_params", "k_vars", "nparams"} & vars(model).keys():
        setattr(model, count, getattr(model, count) + gained)
    if hasattr(model, "exog_vc"):
        if random is not None and conversion.maps["random"].changes:
            data.exog_re_names = random
            data.exog_re_names_full = model._make_param_names(random)[2]
            extra = data.exog_re_names_full + source.data.param_names[source.k_params :]
        else:
            extra = source.data.param_names[source.k_fe :]
        data.param_names = data.xnames + extra
    elif data._param_names:
        data.param_names = None
    if isinstance(data._cov_names, pd.MultiIndex):
        outcomes = data._cov_names.get_level_values(0).unique()
        data.cov_names = pd.MultiIndex.from_product(
            (outcomes, data.xnames), names=data._cov_names.names
        )


def _part_names(source: Model, conversion: Conversion, part: str) -> list:
    """Name the converted columns; those that the user or statsmodels renamed stay so."""
    each = conversion.maps[part]
    renamed = dict(zip(each.source.names, column_names(source, part), strict=True))
    return [renamed.get(name, name) for name in each.target.names]


def flat_names(results: Results) -> list[str]:
    """Name each parameter as hypotheses do."""
    names = results.model.data.cov_names
    return [f"y{i}_{name}" for i, name in names] if results.params.ndim == 2 else list(names)
