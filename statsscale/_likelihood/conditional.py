"""The likelihoods of conditional logit and Poisson models, given each set's total.

A set's term is the log of its own weight, over the sum of the weights of all the ways to choose its
cases. Sets of about one shape are padded to form a batch, and lie along each array's last axis.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.special

from statsscale._blocks import row_blocks
from statsscale._likelihood.likelihood import Height, Likelihood
from statsscale._typing import Array, Indices

_NEVER = -1e30  # the log weight of padding: -inf, but that differences of it are not NaN
_LEAST_SETS = 16  # in a block, or the loop over its rows would cost more than the arithmetic


class _Batch(NamedTuple):
    """Matched sets of one padded shape.

    `x` has the columns, the rows and the sets as its axes. A set counts `repeats` times.
    """

    x: Array
    offset: Array
    cases: Array
    repeats: Array


class ConditionalLikelihood(Likelihood):
    """The likelihood of a logit or Poisson model, given each matched set's total.

    `sets` numbers each row's set, with -1 for none. Those with a constant `y` are left out.

    For counts, each of a set's events chooses one row by itself.
    """

    def __init__(self, y: Array, x: Array, offset: Array, sets: Indices, is_count: bool) -> None:
        order = np.argsort(sets, kind="stable")[np.count_nonzero(sets < 0) :]
        sizes, sorted_y = np.bincount(sets[order]), y[order]
        starts = sizes.cumsum() - sizes
        totals = np.add.reduceat(sorted_y, starts)
        varies = np.maximum.reduceat(sorted_y, starts) > np.minimum.reduceat(sorted_y, starts)
        self.rows, self.starts = len(y), [np.zeros(x.shape[1])]

        # Choosing the cases is choosing the controls, with the signs changed. Take the fewer.
        is_turned = np.zeros(len(sizes), bool) if is_count else 2 * totals > sizes
        signs, weights = np.ones(len(y)), np.zeros(len(y))
        signs[order] = np.repeat(np.where(is_turned, -1, 1), sizes)
        weights[order] = (sorted_y - np.repeat(is_turned, sizes)) * np.repeat(varies, sizes)
        self._observed, self._constant = weights @ x, weights @ offset

        cases, repeats = np.ones(len(sizes), int), totals.astype(float)
        if not is_count:
            cases = np.where(is_turned, sizes - totals, totals).astype(int)
            repeats = np.ones(len(sizes))
        self._batches = []
        for chosen in _alike(sizes, cases, np.flatnonzero(varies), x.shape[1]):
            places = np.arange(sizes[chosen].max())[:, None]
            is_row = places < sizes[chosen]
            rows = order[np.where(is_row, starts[chosen] + places, 0)]
            columns = x.T.take(rows, axis=1) * signs[rows]
            shifts = np.where(is_row, offset[rows] * signs[rows], _NEVER)
            self._batches.append(_Batch(columns, shifts, cases[chosen], repeats[chosen]))

    def at(self, point: Array) -> Height:
        value, gradient = self._observed @ point + self._constant, self._observed.copy()
        information = np.zeros((len(point),) * 2)
        for x, offset, cases, repeats in self._batches:
            logs = np.tensordot(point, x, 1) + offset
            found = _one_case(logs, x) if cases.max() == 1 else _several_cases(logs, x, cases)
            value -= found.log_total @ repeats
            gradient -= found.mean @ repeats
            weighted = (found.deviations * (found.chances * repeats)).reshape(len(point), -1)
            information += weighted @ found.deviations.reshape(len(point), -1).T
        return Height(point, float(value), gradient, information)


def _alike(sizes: Array, cases: Array, sets: Indices, width: int) -> Iterator[Indices]:
    """Group `sets` whose sizes and numbers of cases are within a factor of 2, in blocks."""
    size_class, case_class = (np.frexp(each[sets] - 1)[1] for each in (sizes, cases))
    kinds = size_class * (case_class.max(initial=0) + 1) + case_class
    for kind in np.unique(kinds):
        chosen = sets[kinds == kind]
        cells = sizes[chosen].max() * cases[chosen].max() * width
        yield from (chosen[at] for at in row_blocks(len(chosen), cells // 4, _LEAST_SETS))


class _Choices(NamedTuple):
    """For each set: the log of its choices' total weight, and the mean sum of the chosen rows.

    That sum's covariance is the outer products of the `deviations`, weighted by the `chances`.
    """

    log_total: Array
    mean: Array
    deviations: Array
    chances: Array


def _one_case(logs: Array, x: Array) -> _Choices:
    highest = logs.max(axis=0)
    chances = np.exp(logs - highest)
    total = chances.sum(axis=0)
    chances /= total
    mean = np.einsum("prs,rs->ps", x, chances)
    return _Choices(highest + np.log(total), mean, x - mean[:, None], chances)


def _several_cases(logs: Array, x: Array, cases: Array) -> _Choices:
    """Sum over every choice of cases, by the recursion of Gail, Lubin and Rubinstein (1981).

    The state is the number of cases still to choose. The variance of the chosen rows' sum is then
    the sum of those of the single decisions, which cannot cancel.
    """
    (width, size, count), most, sets = x.shape, cases.max(), np.arange(len(cases))
    log_totals, means = np.full((most + 1, count), _NEVER), np.zeros((width, most + 1, count))
    log_totals[0] = 0
    takes, deviations = np.empty((size, most, count)), np.empty((width, size, most, count))
    for row in reversed(range(size)):  # the totals and means are those of the rows from here on
        if_taken = logs[row] + log_totals[:-1]
        takes[row] = scipy.special.expit(if_taken - log_totals[1:])
        log_totals[1:] = np.logaddexp(if_taken, log_totals[1:])
        deviations[:, row] = x[:, row, None] + means[:, :-1] - means[:, 1:]
        means[:, 1:] += takes[row] * deviations[:, row]

    states, chances = np.zeros((most + 1, count)), np.empty_like(takes)
    states[cases, sets] = 1
    for row in range(size):
        taken = states[1:] * takes[row]
        chances[row] = taken * (1 - takes[row])
        states[1:] -= taken
        states[:-1] += taken
    return _Choices(log_totals[cases, sets], means[:, cases, sets], deviations, chances)
