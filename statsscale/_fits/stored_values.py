"""Converting what a results object holds outside its cache."""

from collections.abc import Callable
from typing import Any

import numpy as np

from statsscale._fits.families import family_of
from statsscale._fits.names import flat_names
from statsscale._typing import Array, Results

_COVARIANCES = ("cov_params_default", "cov_robust", "cov_naive", "cov_robust_bc")


def is_left_behind(name: str) -> bool:
    """Tell whether an attribute is one that methods leave on the results as they are called."""
    return name.startswith("_summary") or name in ("_cache", "diagn", "res_null")


def convert_values(
    results: Results,
    source: Results,
    factor: float,
    params: Callable[[Array], Array],
    cov: Callable[[Array], Array],
) -> None:
    """Fill in `results`, a copy of `source` whose response is `factor` times as large."""
    held, model, family = results.__dict__, results.model, family_of(source.model)
    for name in list(filter(is_left_behind, held)):
        del held[name]
    held["_cache"] = {}

    results.params = params(source.params)
    for name in _COVARIANCES:
        if held.get(name) is not None:
            held[name] = cov(held[name])
    if held.get("normalized_cov_params") is not None:
        root = factor ** (family.cov_power / 2)
        results.normalized_cov_params = cov(source.normalized_cov_params) / root / root
    if "scale" in held and factor != 1:
        held["scale"] = family.converted_scale(held["scale"], factor)
    for name, power in {"sparsity": 1, "bandwidth": 1, "vcomp": 2}.items():
        if name in held and factor != 1:
            held[name] = held[name] * np.float64(factor) ** power
    if held.get("cov_type") in ("fixed scale", "fixed_scale"):
        results.cov_kwds["scale"] *= factor**2

    def history(record: dict[str, Any]) -> dict[str, Any]:
        steps = [p for p in record["params"] if np.shape(p) == np.shape(source.params)]
        kept = {n: v for n, v in record.items() if n in ("iteration", "rho") or factor == 1}
        return {n: v for n, v in kept.items() if n != "score"} | {
            "params": list(map(params, steps))
        }

    for name in ("history", "fit_history"):
        if "params" in (held.get(name) or ()):
            held[name] = history(held[name])
    for name in ("mle_retvals", "mle_settings"):  # the optimiser's vectors are in the old units
        if held.get(name):
            held[name] = {n: v for n, v in held[name].items() if not isinstance(v, np.ndarray)}
    if "trimmed" in held:
        results.trimmed = results.params == 0
        results.nnz_params = int((~results.trimmed).sum())
    for name in {"K", "k_fe", "cov_struct"} & held.keys():
        held[name] = getattr(model, name)
    if "params_object" in held:
        _unpack_mixed(results, source, factor, params)

    results._defer(
        {
            "endog": lambda: model.endog,
            "_endog": lambda: model.endog,
            "exog": lambda: model.exog,
            "het_scale": lambda: source.het_scale * factor**2,
            "constraints": lambda: _constraints(source.constraints, params, source, results),
        }
    )
    if held.get("_wexog_singular_values") is not None:
        results._defer({"_wexog_singular_values": lambda: model.wexog_singular_values})


def _constraints(fitted: Any, convert: Callable, source: Results, results: Results) -> Any:
    """Write the constraints of ``fit_constrained`` in the converted coefficients."""
    offset = convert(np.zeros(len(source.params)))
    matrix = np.array([convert(unit) - offset for unit in np.eye(len(source.params))])
    sizes = abs(matrix).max(axis=0, initial=1e-300)
    left = np.linalg.lstsq(matrix / sizes, fitted.coefs.T, rcond=1e-15)[0].T / sizes
    right = fitted.constants + (left @ offset).reshape(np.shape(fitted.constants))
    return type(fitted)(left, right, flat_names(results))


def _unpack_mixed(results: Results, source: Results, factor: float, convert: Callable) -> None:
    def unpacked(params: Array) -> Any:
        sizes = results.k_fe, results.k_re
        return source.params_object.from_packed(params, *sizes, use_sqrt=False, has_fe=True)

    results.params_object = unpacked(results.params)
    results.fe_params = results.params_object.fe_params
    results.cov_re_unscaled = results.params_object.cov_re
    with_cov_re = source.params.copy()
    triangle = np.asarray(source.cov_re)[np.tril_indices(source.k_re)]
    with_cov_re[source.k_fe : source.k_fe + source.k_re2] = triangle
    results.cov_re = unpacked(convert(with_cov_re)).cov_re * factor**2
    results.hist = None
