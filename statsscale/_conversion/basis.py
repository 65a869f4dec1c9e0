"""The columns that were fitted in place of a design's own."""

from typing import NamedTuple

from statsscale._typing import Array


class Basis(NamedTuple):
    """A fit was not on the columns of `design`, but on ``weights[0] + design @ weights[1:]``.

    `design` is None once the rows have been removed. The fitted columns are either orthogonal
    ones of `fit_scaled`, or the user's own scaled products.
    """

    weights: Array
    design: Array | None
    is_orthogonal: bool
