"""Timing several ways of doing one job, side by side."""

import time
import timeit
import tracemalloc
from collections.abc import Callable


def best_times(ways: dict[str, Callable], budget: float = 2.0, least: int = 5) -> dict[str, float]:
    """Give each way at `least` so many turns, or more within `budget` seconds; keep the best.

    A turn repeats a way for 50 ms, so that none pays for the memory that another has just freed.
    """
    times, start, turns = {name: [] for name in ways}, time.perf_counter(), 0
    while turns < least or time.perf_counter() - start < budget:
        turns += 1
        for name, way in ways.items():
            turn = []
            while sum(turn) < 0.05:
                turn.append(timeit.timeit(way, number=1))
            times[name] += turn
    return {name: min(each) for name, each in times.items()}


def peak_bytes(work: Callable) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def race(
    work: str, target: float, ours: Callable, peers: dict[str, Callable], turns: int = 5
) -> None:
    """Print a row of a Markdown table: how many times faster we are than the fastest peer."""
    times = best_times({"statsscale": ours, **peers}, least=turns)
    own, peer = times.pop("statsscale"), min(times, key=times.get)
    ratio = times[peer] / own
    verdict = "" if ratio >= target else " (missed)"
    cells = [work, milliseconds(own), f"{peer}, {milliseconds(times[peer])}", _rounded(ratio)]
    print(f"| {' | '.join(cells)} | {_rounded(target)}{verdict} |", flush=True)


def _rounded(ratio: float) -> str:
    return f"{ratio:,.0f}" if ratio >= 100 else f"{round(ratio, 2):.3g}"


def print_race_header() -> None:
    print("| work | statsscale, ms | fastest peer, ms | times faster | target |")
    print("| --- | ---: | ---: | ---: | ---: |")


def milliseconds(seconds: float) -> str:
    value = seconds * 1000
    return f"{value:,.0f}" if value >= 100 else f"{value:.2g}" if value < 10 else f"{value:.0f}"
