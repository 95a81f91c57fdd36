"""Number the distinct values of an array by hashing their bytes, which needs no sort."""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from .jit import kernel, reads, writes

_MIX = np.uint64(0x9E3779B97F4A7C15)


@kernel(lambda word: (reads(word, 2), *[writes(types.intp, 1)] * 3))
def _number_rows(words: Any, slots: Any, firsts: Any, places: Any) -> int:
    """Open addressing. Returns the number of distinct rows, or -1 if `firsts` cannot hold them."""
    count, mask = 0, len(slots) - 1
    for row in range(len(words)):
        code = np.uint64(0)
        for j in range(words.shape[1]):
            code = (code ^ np.uint64(words[row, j])) * _MIX
            code ^= code >> np.uint64(32)
        slot = np.intp((code * _MIX) >> np.uint64(32)) & mask
        while slots[slot] >= 0:
            differences = 0
            for j in range(words.shape[1]):
                differences += words[row, j] != words[firsts[slots[slot]], j]
            if differences == 0:
                break
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            if count == len(firsts):
                return -1
            slots[slot], firsts[count] = count, row
            count += 1
        places[row] = slots[slot]
    return count


def factorize(values: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The row where each distinct value first appears, and each row's index among those."""
    word = np.dtype(f"u{next(size for size in (8, 4, 1) if values.itemsize % size == 0)}")
    raw = values.tobytes() if values.dtype.hasobject else np.ascontiguousarray(values).view("u1")
    words = np.require(np.frombuffer(raw, word), requirements="A").reshape(len(values), -1)
    places = np.empty(len(values), np.intp)
    for room in 1024, 1 << len(values).bit_length():  # a small number of slots stays in cache
        firsts = np.empty(room, np.intp)
        count = _number_rows(word)(words, np.full(4 * room, -1, np.intp), firsts, places)
        if count >= 0:
            break
    return firsts[:count], places
