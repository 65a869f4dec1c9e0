"""Cox's partial likelihood, from cumulative sums over the event times.

The event times of all strata stand in one list, and each row is at risk over one span of it. With H
for a row's cumulative hazard and w for its hazard ratio, the information is ``X' diag(w H) X`` less
the outer products of the risk sets' means. So nothing has the size of rows by columns squared.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from statsscale._likelihood.likelihood import Boundary, Height, Likelihood
from statsscale._typing import Array, Indices

_BAND = 12.0  # numbers whose logs differ by less can share a running sum, and keep eleven digits
_WIDEST = 1200.0  # log hazards that differ by much more cannot both be raised to a float


class _Spans:
    """Sums over the spans from `firsts` to `ends`, which lie in a list of `count` event times.

    A running sum adds each row where its span begins and takes it out where it ends. What is left
    of a large number could then swamp a small one, so numbers of unlike sizes are summed apart.
    """

    def __init__(self, firsts: Indices, ends: Indices, count: int) -> None:
        # Time runs backwards here, so that with no strata or late entry nothing is taken out.
        places = count - np.column_stack([ends, firsts]).ravel()
        signs, starts = np.tile([1.0, -1.0], len(ends)), np.arange(0, len(places) + 1, 2)
        self._steps = scipy.sparse.csc_array((signs, places, starts), (count + 1, len(ends)))

    def by_time(self, values: Array, logs: Array) -> Array:
        """Sum the `values` of the rows at risk at each time. `logs` are those of their sizes."""
        bands = list(_bands(logs))
        if len(bands) == 1:
            return self._running(values)
        total: Any = 0
        for is_in in bands:
            is_any_at_risk = self._running(is_in.astype(float)) > 0
            total += self._running(values * is_in[:, None]) * is_any_at_risk[:, None]
        return total

    def by_row(self, values: Array, logs: Array) -> Array:
        """Sum the `values` of the times at which each row is at risk."""
        total: Any = 0
        for is_in in _bands(logs):
            running = np.zeros((len(values) + 1, values.shape[1]))
            np.cumsum((values * is_in[:, None])[::-1], axis=0, out=running[1:])
            total -= self._steps.T @ running
        return total

    def _running(self, values: Array) -> Array:
        return np.cumsum((self._steps @ values)[:-1], axis=0)[::-1]


def _bands(logs: Array) -> Iterator[Array]:
    """Mark in turn the largest numbers that are left, and all those near them in size."""
    left = np.ones(len(logs), bool)
    while left.any():
        is_below = logs < logs.max(where=left, initial=-np.inf) - _BAND
        yield left & ~is_below
        left &= is_below


class _Terms(NamedTuple):
    """Each row's log hazard and hazard, and each term's total hazard and weighted mean row."""

    logs: Array
    hazards: Array
    totals: Array
    means: Array


class CoxLikelihood(Likelihood):
    """The likelihood of a `PHReg`, whose `surv` has the rows at risk, sorted by stratum and time.

    It has a term for each event time. Under Efron's method it has one for each of the events tied
    there, each of which takes a further share of those rows out of the risk set.
    """

    def __init__(self, surv: Any, ties: str) -> None:
        time, entry = np.concatenate(surv.time_s), np.concatenate(surv.entry_s)
        self.order = np.concatenate(surv.stratum_rows)
        self.offset = 0 if surv.offset_s is None else np.concatenate(surv.offset_s)
        self.is_event = np.concatenate(surv.status_s) == 1
        self.x = np.concatenate(surv.exog_s).astype(float, copy=False)
        self.x -= np.ones(len(time)) @ self.x / len(time)
        self._ones_and_x = np.ascontiguousarray(np.column_stack([np.ones(len(time)), self.x]))
        self.rows, self.starts = len(time), [np.zeros(self.x.shape[1])]
        self._sizes = np.array(list(map(len, surv.time_s)))
        self._strata = self._sizes.cumsum() - self._sizes

        # Complex numbers sort by their real part, and then by their imaginary one.
        exits = np.repeat(np.arange(len(self._sizes), dtype=complex), self._sizes)
        entries = exits.copy()
        exits.imag, entries.imag = time, entry
        self._events = np.flatnonzero(self.is_event)
        event_times = exits[self._events]
        self._ties = np.flatnonzero(np.append(True, event_times[1:] != event_times[:-1]))
        times, self._deaths = event_times[self._ties], np.diff(self._ties, append=len(event_times))
        firsts, ends = np.searchsorted(times, entries), np.searchsorted(times, exits, "right")
        self._spans = _Spans(firsts, ends, len(times))

        self._shares: Array | None = None
        self._counts = self._deaths.astype(float)
        if ties == "efron" and len(times) < len(event_times):
            ranks = np.arange(len(event_times)) - self._by_event(self._ties)
            self._shares, self._counts = ranks / self._by_event(self._deaths), np.ones(len(ranks))

    def at(self, point: Array) -> Height:
        logs, hazards, totals, means = self._terms(point)
        expected = (
            hazards * self._accumulated(self._counts[:, None] / totals[:, None], totals)[:, 0]
        )
        value = logs[self._events].sum() - self._counts @ np.log(totals)
        information = (self.x.T * expected) @ self.x - (means.T * self._counts) @ means
        return Height(point, value, (self.is_event - expected) @ self.x, information)

    def score_residuals(self, point: Array, rows: int) -> Array:
        """Return each of the model's `rows`' share of the score; 0 if it is never at risk."""
        _, hazards, totals, means = self._terms(point)
        steps = np.column_stack([np.ones(len(means)), means]) * (self._counts / totals)[:, None]
        sums = self._accumulated(steps, totals)
        own = hazards[:, None] * (sums[:, 1:] - self.x * sums[:, :1])
        if self._shares is not None:
            means = np.add.reduceat(means, self._ties) / self._deaths[:, None]
        own[self._events] += self.x[self._events] - self._by_event(means)
        residuals = np.zeros((rows, len(point)))
        residuals[self.order] = own
        return residuals

    def boundaries(self, point: Array) -> list[Boundary]:
        if 2 * self._log_hazards(point).max() < _WIDEST:
            return []
        text = (
            "the estimates of {} grow until the hazards overflow. That is separation: their "
            "columns predict the order of the events perfectly, so drop those terms"
        )
        return [Boundary(range(len(point)), text)]

    def _log_hazards(self, point: Array) -> Array:
        """Centre each stratum's between its highest and its events' lowest, which both count."""
        logs = self.x @ point + self.offset
        lowest = np.minimum.reduceat(np.where(self.is_event, logs, np.inf), self._strata)
        return logs - np.repeat((np.maximum.reduceat(logs, self._strata) + lowest) / 2, self._sizes)

    def _terms(self, point: Array) -> _Terms:
        logs = self._log_hazards(point)
        hazards = np.exp(logs)
        weighted = self._ones_and_x * hazards[:, None]
        sums = self._spans.by_time(weighted, np.maximum(logs, -_WIDEST))
        if self._shares is not None:
            tied = np.add.reduceat(weighted.take(self._events, axis=0), self._ties)
            sums = self._by_event(sums) - self._shares[:, None] * self._by_event(tied)
        return _Terms(logs, hazards, sums[:, 0], sums[:, 1:] / sums[:, :1])

    def _accumulated(self, steps: Array, totals: Array) -> Array:
        """Sum for each row the `steps` of the terms that it is at risk in, by its share in each."""
        if self._shares is None:
            return self._spans.by_row(steps, -np.log(totals))
        sums = self._spans.by_row(np.add.reduceat(steps, self._ties), -np.log(totals[self._ties]))
        taken_out = np.add.reduceat(steps * self._shares[:, None], self._ties)
        sums[self._events] -= self._by_event(taken_out)
        return sums

    def _by_event(self, by_time: Array) -> Array:
        return np.repeat(by_time, self._deaths, axis=0)
