"""Building a mixed model's `vc_formula` from all its rows at once.

statsmodels builds it group by group, which is slow, and learns other constants in each.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import patsy
import scipy.sparse
from statsmodels.regression.mixed_linear_model import MixedLM, VCSpec

from statsscale._errors import StatsScaleError
from statsscale._statsmodels.kept import WHOLE_COMPONENTS
from statsscale._syntax.expression import first_argument, function_name, parse, variable_name
from statsscale._typing import Array, Indices, Model

# Builds a one-sided formula on a frame.
Build = Callable[[str, pd.DataFrame], pd.DataFrame]
# A group's column names, and its matrix.
Block = tuple[list[str], Array]


def with_components(arguments: Mapping[str, Any], build: Build) -> Model:
    """Do what ``MixedLM.from_formula`` does with these `arguments`, whose data are a frame."""
    keywords = {n: v for n, v in arguments.items() if n != "kwargs"} | arguments["kwargs"]
    frame, texts = keywords["data"].reset_index(drop=True), keywords["vc_formula"]
    groups = keywords["groups"]
    codes = pd.factorize(np.asarray(frame[groups] if isinstance(groups, str) else groups), True)[0]
    if codes.min() < 0:
        raise StatsScaleError("Some rows have no group. Pass missing='drop'.")
    members = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])

    spec = VCSpec(sorted(texts), [], [])
    for name in spec.names:
        names, matrices = zip(*_blocks(texts[name], frame, codes, members, build), strict=True)
        spec.colnames.append(list(names))
        is_sparse = keywords.get("use_sparse")
        spec.mats.append([scipy.sparse.csr_matrix(m) if is_sparse else m for m in matrices])

    class WithOurComponents(MixedLM):
        def __new__(cls, *args: Any, **given: Any) -> Any:
            return MixedLM(*args, **given | {"exog_vc": spec})

    model = WithOurComponents.from_formula(**keywords | {"vc_formula": {}})
    vars(model.data)[WHOLE_COMPONENTS] = True
    return model


def _blocks(
    text: str, frame: pd.DataFrame, codes: Indices, members: list[Indices], build: Build
) -> list[Block]:
    """`codes` number each row's group, and `members` has each group's rows."""

    def built(formula: str, rows: pd.DataFrame) -> pd.DataFrame:
        matrix = build(formula, rows)
        if len(matrix) != len(rows):
            raise _missing(text)
        return matrix

    terms = _terms(text)
    every = [code for term in terms for code in term]
    factors = {code: column for code in every if (column := _factor(code, frame)) is not None}
    if factors and len(terms) == 1:
        numeric = [code for code in every if code not in factors]
        values = built(f"0 + {':'.join(numeric)}" if numeric else "1", frame)
        if values.shape[1] == 1:
            return _indicators(text, every, factors, values.to_numpy(float)[:, 0], codes, members)
    if factors and all(code in factors or code in frame for code in every):
        # There is nothing to learn, and each group keeps a reference level of its own.
        matrices = (built(text, frame.iloc[rows]) for rows in members)
        return [(list(each.columns), each.to_numpy(float)) for each in matrices]
    whole = built(text, frame)
    names, values = whole.columns.to_numpy(object), whole.to_numpy(float)
    blocks = []
    for rows in members:
        block = values[rows]
        used = block.any(axis=0) if factors else slice(None)
        blocks.append((list(names[used]), block[:, used]))
    return blocks


def _terms(text: str) -> list[list[str]]:
    """List the codes of each term's factors. There are none if only formulaic can read `text`."""
    try:
        terms = patsy.ModelDesc.from_formula(str(text)).rhs_termlist
    except patsy.PatsyError:
        return []
    return [[factor.code for factor in term.factors] for term in terms]


def _factor(code: str, frame: pd.DataFrame) -> pd.Series | None:
    """Return the column, if `code` is ``C(column)`` or names one of text or categories."""
    tree: Any = parse(code).tree
    is_marked = function_name(tree) == "C" and len(tree.args) + len(tree.keywords) == 1
    column = frame.get(variable_name(first_argument(tree) if is_marked else tree))
    return column if column is not None and (is_marked or column.dtype.kind in "OU") else None


def _indicators(
    text: str,
    term: list[str],
    factors: dict[str, pd.Series],
    values: Array,
    codes: Indices,
    members: list[Indices],
) -> list[Block]:
    """Give each group a column of `values` for each combination of levels that occurs in it."""
    cells, labels = codes, {}
    for code, column in reversed(factors.items()):  # the first factor varies fastest
        numbers, levels = pd.factorize(column, sort=True)
        if numbers.min() < 0:
            raise _missing(text)
        cells = np.unique(cells * len(levels) + numbers, return_inverse=True)[1]
        labels[code] = np.array([f"{code}[{level}]" for level in levels], object)[numbers]
    sample = np.empty(cells.max() + 1, np.intp)  # a row of each cell
    sample[cells] = np.arange(len(cells))
    pieces = (labels[code][sample] if code in labels else [code] * len(sample) for code in term)
    names = list(map(":".join, zip(*pieces, strict=True)))

    blocks, ends = [], np.bincount(codes[sample]).cumsum().tolist()
    for rows, start, end in zip(members, [0, *ends], ends, strict=False):
        matrix = np.zeros((len(rows), end - start))
        matrix[np.arange(len(rows)), cells[rows] - start] = values[rows]
        blocks.append((names[start:end], matrix))
    return blocks


def _missing(text: str) -> StatsScaleError:
    return StatsScaleError(
        f"The variance component {text!r} is missing in some rows. Pass missing='drop'."
    )
