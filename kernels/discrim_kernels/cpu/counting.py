"""The rows that have each code, in two passes and with no branch to mispredict."""

from typing import Any

from numba import types

from .jit import kernel, reads, writes


@kernel(lambda code: (reads(code, 1), writes(types.intp, 1), writes(types.intp, 1)))
def sort_by_code(codes: Any, ends: Any, rows: Any) -> None:
    """A stable counting sort. `ends` starts as zeros, and gives where each code's rows end."""
    for code in codes:
        ends[code] += 1
    start = 0
    for code in range(len(ends)):
        start, ends[code] = start + ends[code], start
    for row, code in enumerate(codes):
        rows[ends[code]] = row
        ends[code] += 1
