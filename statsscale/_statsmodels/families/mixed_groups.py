"""A mixed model's rows, group by group, and the random effects that a fit predicts for them."""

from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from statsscale._conversion.estimates import diagonal_roots
from statsscale._likelihood.group_sums import GroupSums
from statsscale._typing import Array, Indices, Model, Results


class Runs:
    """An `order` of a model's rows in which each group is one run, and the runs' `starts`.

    With variance components, or `by_label`, the groups stand in the order of their labels.
    """

    order: Any
    starts: Indices

    def __init__(self, model: Model, by_label: bool = False) -> None:
        self.model, groups = model, np.asarray(model.groups)
        if by_label or model.k_vc:
            rows = [model.row_indices[label] for label in model.group_labels]
            self.order = np.fromiter(chain.from_iterable(rows), np.intp, model.n_totobs)
            self.sizes = np.array(list(map(len, rows)))
        elif len(ends := np.flatnonzero(groups[1:] != groups[:-1]) + 1) + 1 == model.n_groups:
            self.order, self.sizes = slice(None), np.diff(ends, prepend=0, append=len(groups))
        else:
            codes = pd.factorize(groups, size_hint=model.n_groups)[0]
            narrow = codes.astype(np.min_scalar_type(model.n_groups))  # which sorts faster
            self.order, self.sizes = np.argsort(narrow, kind="stable"), np.bincount(codes)
        self.starts = self.sizes.cumsum() - self.sizes

    @cached_property
    def numbers(self) -> Indices:
        """The number of each row's group."""
        return self.restored(np.repeat(np.arange(len(self.sizes)), self.sizes))

    def restored(self, ordered: Array) -> Array:
        """Put rows back in the model's own order."""
        rows = np.empty_like(ordered)
        rows[self.order] = ordered
        return rows

    def sums(self, reml: bool) -> GroupSums:
        model, order = self.model, self.order
        z = model.exog_re if model.k_re else np.zeros((model.n_totobs, 0))
        x, z = (each.T[:, order].T for each in (model.exog, z))
        return GroupSums(model.endog[order], x, z, self.starts, reml, model.exog_vc.mats)


def roots_of(results: Results) -> tuple[Array, Array]:
    """Return a square root of a fit's `cov_re`, and its components' SDs, in SDs of the errors."""
    cov = np.asarray(results.cov_re) / results.scale
    sds = diagonal_roots(cov)
    variances, axes = np.linalg.eigh(cov / np.outer(sds, sds))
    return sds[:, None] * axes * np.sqrt(variances.clip(0)), np.sqrt(results.vcomp / results.scale)


class RandomEffects:
    """The best linear unbiased predictions, from the lists that outlive ``remove_data()``.

    Attributes
    ----------
    of_z
        A row for each group, in the order of their labels.
    of_components
        For each component, an array for each group.
    fitted
        The fixed and the random effects together, for each row.
    """

    def __init__(self, results: Results) -> None:
        model, self._runs = results.model, Runs(results.model, by_label=True)
        self._fixed = np.concatenate(list(model.exog_li)) @ np.asarray(results.fe_params)
        residuals, nothing = np.concatenate(model.endog_li) - self._fixed, np.zeros((model.nobs, 0))
        self._z = np.concatenate(list(model.exog_re_li)) if model.k_re else nothing
        sums = GroupSums(residuals, nothing, self._z, self._runs.starts, False, model.exog_vc.mats)
        of_z, of_columns = sums.predicted(*roots_of(results))
        self.of_z, self._of_columns = of_z[:, 0].T, of_columns[:, 0]
        self._components = sums.components

    @property
    def of_components(self) -> list[list[Array]]:
        firsts, widths = self._components.firsts, self._components.widths
        return [
            [self._of_columns[start:end] for start, end in zip(starts, ends, strict=True)]
            for starts, ends in zip(firsts, firsts + widths, strict=True)
        ]

    @property
    def fitted(self) -> Array:
        by_row = np.repeat(self.of_z, self._runs.sizes, axis=0)
        fitted = self._fixed + np.einsum("ij,ij->i", self._z, by_row)
        if self._components.matrix is not None:
            fitted += self._components.matrix @ self._of_columns
        return self._runs.restored(fitted)
