"""Cutting rows into blocks that stay in the cache."""

from collections.abc import Iterator

_BLOCK_SIZE = 131_072  # values: a megabyte of floats, which fits in the processor's cache


def block_length(n_columns: int, least: int) -> int:
    """Count the rows whose values fit in the cache, but give at `least` so many."""
    return max(_BLOCK_SIZE // max(n_columns, 1), least)


def row_blocks(n_rows: int, n_columns: int, least: int = 16) -> Iterator[slice]:
    step = block_length(n_columns, least)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
