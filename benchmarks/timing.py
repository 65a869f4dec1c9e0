"""Timing several ways of doing one job, side by side."""

import gc
import time
from collections.abc import Callable


def best_times(ways: dict[str, Callable], budget: float = 2.0) -> dict[str, float]:
    """Run the ways in turn, 3 times or until `budget` seconds have passed, and keep each best."""
    best, start = dict.fromkeys(ways, float("inf")), time.perf_counter()
    for turn in range(200):
        if turn >= 3 and time.perf_counter() - start > budget:
            break
        for name, way in ways.items():
            gc.collect(0)
            before = time.perf_counter()
            way()
            best[name] = min(best[name], time.perf_counter() - before)
    return best


def race(work: str, target: float, ours: Callable, peers: dict[str, Callable]) -> None:
    """Print a row of a Markdown table: how many times faster we are than the fastest peer."""
    times = best_times({"statsscale": ours, **peers})
    own, peer = times.pop("statsscale"), min(times, key=times.get)
    ratio = times[peer] / own
    verdict = "" if ratio >= target else " (missed)"
    cells = [work, milliseconds(own), f"{peer}, {milliseconds(times[peer])}", f"{ratio:.3g}"]
    print(f"| {' | '.join(cells)} | {target:.2g}{verdict} |", flush=True)


def milliseconds(seconds: float) -> str:
    value = seconds * 1000
    return f"{value:,.0f}" if value >= 100 else f"{value:.2g}" if value < 10 else f"{value:.0f}"
