"""From the options of `scale` and the data to a centre and a scale for each column."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from statsscale._algebra.design import Constants
from statsscale._transforms.columns import Columns
from statsscale._transforms.moments import Moments, Weights, moments, quantile, tiles
from statsscale._typing import Array

_MAD_TO_SD = 1.4826  # R's constant, which makes the two equal for normal data
_NAMED = {"center": ("median",), "scale": ("sd", "2sd", "mad", "iqr")}
_NO_FREEDOM = 1e-12  # (n - ddof) / n is 0 below this, which weights can miss by rounding


@dataclass(frozen=True)
class Options:
    """The checked options of `scale`.

    `center` and `scale` are each the name of a statistic or one number per column.
    """

    center: str | Array
    scale: str | Array
    ddof: float

    @classmethod
    def read(cls, columns: Columns, center: Any, scale: Any, ddof: Any) -> "Options":
        if not (isinstance(ddof, Real) and 0 <= float(ddof) < np.inf):
            columns.refuse(True, f"ddof={ddof!r} is not valid", "Pass a number of 0 or more")
        return cls(
            _read_option(columns, "center", center, on="mean", off=0.0),
            _read_option(columns, "scale", scale, on="rms", off=1.0),
            float(ddof),
        )

    @property
    def uses_quantiles(self) -> bool:
        options = (self.center, self.scale)
        return any(isinstance(each, str) and each in ("median", "mad", "iqr") for each in options)

    @property
    def is_fixed(self) -> bool:
        """Whether the constants owe nothing to the data."""
        return not isinstance(self.center, str) and not isinstance(self.scale, str)


def _read_option(columns: Columns, option: str, value: Any, on: str, off: float) -> str | Array:
    width = len(columns.names)
    if isinstance(value, bool | np.bool_):
        return on if value else np.full(width, off)
    if isinstance(value, str) and value in _NAMED[option]:
        return value
    if isinstance(value, Mapping | pd.Series) and all(name in value for name in columns.names):
        value = [value[name] for name in columns.names]
    elif isinstance(value, pd.Series):
        columns.refuse(
            [name not in value for name in columns.names],
            f"the Series given as {option} has no entry for it",
            "Label it by column, or pass an array",
        )
    named = ", ".join(map(repr, _NAMED[option]))
    return read_numbers(columns, option, value, f"True, False, {named} or ")


def read_numbers(columns: Columns, option: str, value: Any, other_choices: str = "") -> Array:
    """Check the numbers given as `option`, "center" or "scale", and return one for each column."""
    numbers, width = np.asarray(value), len(columns.names)
    lowest, wanted = (0, "a positive number") if option == "scale" else (-np.inf, "a finite number")
    if not (
        numbers.dtype.kind in "fiu"
        and numbers.shape in ((), (1,), (width,))
        and ((numbers > lowest) & (numbers < np.inf)).all()
    ):
        each = " (one for all columns, or one for each)" if width > 1 else ""
        columns.refuse(
            True, f"{option}={value!r} is not valid", f"Pass {other_choices}{wanted}{each}"
        )
    return np.full(width, numbers, dtype=float)


def learn(
    columns: Columns, options: Options, weights: Weights | None = None, seen: Moments | None = None
) -> Constants:
    """Work out the constants, from the moments `seen` if these have been taken already."""
    center, scale = options.center, options.scale
    if not isinstance(center, str) and not isinstance(scale, str):
        return Constants(center, scale)

    x = columns.values
    seen = seen or moments(x, weights)
    columns.refuse(seen.weight == 0, "all its values are missing", "Drop it, or fill them in")
    columns.refuse(
        ~np.isfinite(seen.spread), "it holds infinite values", "Drop them, or set them to NaN"
    )
    middle = quantile(x, 0.5, weights) if options.uses_quantiles else seen.mean
    off_center: Array | float = 0.0
    if not (isinstance(center, str) and center == "mean"):
        center = middle if isinstance(center, str) else center
        off_center = (seen.anchor - center) + seen.offset
    else:
        center = seen.mean
    if not isinstance(scale, str):
        return Constants(center, scale)

    kept = seen.unbiased_share(options.ddof)
    columns.refuse(
        (kept < _NO_FREEDOM) & (scale not in ("mad", "iqr")),
        f"it has too few values for a spread with ddof={options.ddof:g}",
        "Add rows, or pass a number as scale",
    )
    spread = np.hypot(seen.spread, off_center) if scale == "rms" else seen.spread
    columns.refuse(
        spread <= np.finfo(float).eps * abs(seen.mean),
        "it is constant",
        "Drop it from the model, or pass scale=False",
    )
    if scale == "mad":
        mad = quantile(abs(x - middle), 0.5, weights)
        columns.refuse(mad == 0, "over half its values are equal, so its MAD is 0", "Use the SD")
        return Constants(center, _MAD_TO_SD * mad)
    if scale == "iqr":
        iqr = quantile(x, 0.75, weights) - quantile(x, 0.25, weights)
        columns.refuse(iqr == 0, "its two quartiles are equal, so its IQR is 0", "Use the SD")
        return Constants(center, iqr)
    return Constants(center, spread / np.sqrt(kept) * (2 if scale == "2sd" else 1))


def apply(constants: Constants, x: Array) -> Array:
    """Return ``(x - center) / scale`` in float64, allocating nothing but the result."""
    out = np.empty_like(x, dtype=float)
    center, scale = constants.center, constants.scale
    # Multiplying is three times as fast, but only dividing keeps 30 / 10 exactly 3.
    mantissas, exponents = np.frexp(scale)
    must_divide = (mantissas.astype(np.float32) == mantissas).any() or (abs(exponents) > 900).any()
    operation, factor = (np.divide, scale) if must_divide else (np.multiply, 1 / scale)
    if x.size < 100_000:  # it is all in the cache
        return operation(np.subtract(x, center, out=out), factor, out=out)
    for source, target, copies in _in_long_rows(x, out):
        centers, factors = (
            np.tile(np.broadcast_to(each, x.shape[1]), copies) for each in (center, factor)
        )
        for rows, at in reversed(list(tiles(source))):  # the last were read last, so are cached
            block = np.subtract(source[rows, at], centers[at], out=target[rows, at])
            operation(block, factors[at], out=block)
    return out


def _in_long_rows(x: Array, out: Array) -> list[tuple[Array, Array, int]]:
    """View several rows as one, since NumPy is slow along rows shorter than its buffer."""
    width = x.shape[1]
    if width < 2 or not x.flags.c_contiguous:
        return [(x, out, 1)]
    copies = np.getbufsize() // width + 1
    end = len(x) - len(x) % copies
    long_x, long_out = (each[:end].reshape(-1, copies * width) for each in (x, out))
    return [(long_x, long_out, copies), (x[end:], out[end:], 1)]
