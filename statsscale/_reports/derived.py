"""Refusing to move a variable when another column of the data was worked out from it.

With ``exper`` and ``expersq`` as two columns, the formula does not say that one is the other's
square, so a slope in ``exper`` would leave half of it out. Only the values can tell.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from statsscale._errors import StatsScaleError
from statsscale._reports.predictor import Predictor
from statsscale._statsmodels.reading import rows
from statsscale._transforms.columns import as_pandas, read_columns, with_units
from statsscale._typing import Array

_SAMPLE_ROWS = 200
_EXACT = 1e-4  # of the term's own part: what a file's six or so digits leave unexplained
_NEW = 1e-8  # a term with less of its own, per row, is one of its lower-order terms
_NEEDED = 1e-9  # a column with a smaller share in the term is only a lower-order one
_DECIMALS = 10.0 ** -np.arange(9)  # the units that a column may have been rounded to
_ROUNDED = 0.75  # in those units: half of one, and the error of the fitted multiples
_CLEAR = 3  # in those units: the least that a term's own part must be to show through the rounding
_OF_VALUE, _OF_UNIT = 1e-12, 1e-6  # how far a decimal held in binary is from a whole count of units


def numeric_columns(predictor: Predictor) -> dict[str, Array]:
    """Return the raw values of a design's numeric variables, and each level's indicator."""
    model, design = predictor.fit.model, predictor.design
    if (matrix := rows.fitted_matrix(model, predictor.part)) is None:
        return {}
    columns = {}
    for name in dict.fromkeys(predictor.known):
        if (values := _values_of(predictor, name, len(matrix))) is not None:
            columns[name] = values
    for block, at in design.columns.items():
        if len(block.factors) == len(block.codings) == 1 and len(block.factors[0].variables) == 1:
            columns |= {design.names[j]: matrix[:, j] for j in at.ravel()}
    return columns


def _values_of(predictor: Predictor, name: str, count: int) -> Array | None:
    """Read a variable as cheaply as can be: its values can only cause a refusal."""
    model = predictor.fit.model
    if any(name in f.variables and f.levels is not None for f in predictor.design.factors):
        return None
    with suppress(StatsScaleError):  # it holds text, or the frame has been edited
        if name in predictor.closed or predictor.has_column(name):
            return predictor.observed(name).to_numpy(float)
        if name in (predictor.design.engine.dtypes or ()):
            frame = with_units(
                as_pandas(model.data.frame)[[name]], predictor.target.units.prescaled, raw=True
            )
            values = read_columns(frame[name]).values[rows.kept_rows(model), 0].astype(float)
            return values if len(values) == count else None
    return None


def require_free(
    name: str, columns: Mapping[str, Array], among: Collection[str] | None = None
) -> None:
    """Refuse to vary `name` if another of the `columns`, or of those `among`, follows from it."""
    if name not in columns:
        return
    others = {n: v for n, v in columns.items() if n != name and (among is None or n in among)}
    for made, term in made_from(columns[name], others):
        raise StatsScaleError(
            f"Cannot vary {name!r} alone: the column {made!r} is worked out from it. Write "
            f"{term.format(name)} in the formula, in place of that column."
        )


class _Term(NamedTuple):
    """A power of a variable, its log (the power 0), or its product with a `partner`."""

    power: int = 1
    partner: str | None = None

    @property
    def text(self) -> str:
        if self.partner is not None:
            return "{}:" + self.partner.replace("{", "{{").replace("}", "}}")
        return f"I({{}} ** {self.power})" if self.power else "np.log({})"

    def values(self, x: Array, beside: Array | None) -> Array:
        if beside is not None:
            return x * beside
        return x**self.power if self.power else np.log(x)

    def basis(self, x: Array, beside: Array | None) -> list[Array]:
        """List its lower-order terms and then itself, in standard units."""
        z = _standard(x)
        if beside is not None:
            return [z, _standard(beside), z * _standard(beside)]
        return [z**n for n in range(1, self.power + 1)] if self.power else [np.log(x)]


def made_from(x: Array, others: Mapping[str, Array]) -> Iterator[tuple[str, str]]:
    """Yield each of `others` that is a term in `x`, and that term's code with {} for `x`."""
    if not others:
        return
    names, sample = list(others), slice(None, None, len(x) // _SAMPLE_ROWS + 1)
    sampled = np.column_stack([column[sample] for column in others.values()])
    units = _last_decimals(sampled)
    terms = [_Term(power) for power in (2, 3, 0) if len(np.unique(x[sample])) > 2]
    for term in terms + [_Term(partner=name) for name in names]:
        beside = None if term.partner is None else others[term.partner]
        in_sample = _follows(
            sampled, units, term, x[sample], None if beside is None else beside[sample]
        )
        for j in np.flatnonzero(in_sample):
            if _follows(others[names[j]][:, None], units[[j]], term, x, beside)[0]:
                yield names[j], term.text


def _standard(x: Array) -> Array:
    return (x - x.mean()) / (x.std() or 1)


def _last_decimals(columns: Array) -> Array:
    """Return the unit of each column's last decimal, or 0 if it has many, or only two values."""
    counts = columns[:, :, None] / _DECIMALS
    is_whole = np.isclose(counts, np.round(counts), rtol=_OF_VALUE, atol=_OF_UNIT).all(axis=0)
    is_varied = (np.diff(np.sort(columns, axis=0), axis=0) > 0).sum(axis=0) > 1
    return np.where(is_whole.any(axis=1) & is_varied, _DECIMALS[is_whole.argmax(axis=1)], 0)


def _follows(columns: Array, units: Array, term: _Term, x: Array, beside: Array | None) -> Array:
    """Tell which columns are the `term`, or a multiple of it plus its lower-order ones."""
    with np.errstate(all="ignore"):
        matrix = np.column_stack([np.ones(len(x)), *term.basis(x, beside)])
    if len(x) < matrix.shape[1] + 3 or not np.isfinite(matrix).all():
        return np.zeros(columns.shape[1], bool)
    directions, triangle = np.linalg.qr(matrix)
    shares = directions.T @ columns
    misses, own = columns - directions @ shares, abs(shares[-1])
    is_new = abs(triangle[-1, -1]) > _NEW * np.sqrt(len(x))
    is_needed = own > _NEEDED * np.linalg.norm(columns, axis=0)

    exact = term.values(x, beside)[:, None]
    is_equal = (abs(columns - exact) <= units / 2 + _NEW * abs(exact)).all(axis=0)
    is_exact = np.linalg.norm(misses, axis=0) < _EXACT * own
    is_rounded = (abs(misses).max(axis=0) < _ROUNDED * units) & (
        own > _CLEAR * units * np.sqrt(len(x))
    )
    # Any function of a variable with few values is some polynomial in it.
    if beside is None and len(np.unique(x[:1000])) <= matrix.shape[1]:
        return is_equal & is_needed & is_new
    return (is_equal | is_exact | is_rounded) & is_needed & is_new
