"""What fills the gaps of a column of numbers, and whether they get an indicator."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Floats

GAP = "(missing)"
PARTS = "value", "gap"
# The chance that any gap gets an indicator when none is tied to the groups. It is small, so that
# choosing indicators by the groups hardly changes the level of a later test.
_LEVEL = 0.005


class Filling(NamedTuple):
    """A column of numbers, with its mean in the gaps."""

    mean: float
    gap_share: float  # of the fitted rows
    parts: list[str]  # its outputs: the "value", and 1 for a "gap". Empty if it is not used

    @property
    def kind(self) -> str:
        return "numbers"

    def __str__(self) -> str:
        marked = ", and marked by an indicator" if "gap" in self.parts else ""
        return f"gaps filled with {self.mean:.6g}{marked}" if self.parts else "not used"

    def names(self, column: Any) -> list[Any]:
        return [column if part == "value" else f"{column}={GAP}" for part in self.parts]

    def keeping(self, outputs: Sequence[int]) -> "Filling":
        return self._replace(parts=[self.parts[i] for i in outputs])


UNUSED = Filling(0.0, 0.0, [])


def gaps_are_tied_to_groups(gaps: Floats, sizes: Floats) -> Any:
    """For each column, by a G test with Bonferroni's correction. `gaps` is groups x columns."""
    return p_of_equal_shares(gaps, sizes) < _LEVEL / max(int(gaps.any(axis=0).sum()), 1)


def p_of_equal_shares(counts: Floats, sizes: Floats) -> Floats:
    """The G test that each column's count is the same share of every group."""
    from scipy.special import chdtrc, rel_entr  # scoring needs no SciPy

    counts, sizes = counts[sizes > 0], sizes[sizes > 0, None]
    observed = np.stack([counts, np.maximum(sizes - counts, 0)])
    expected = observed.sum(axis=1, keepdims=True) * sizes / sizes.sum()
    statistic = 2 * rel_entr(observed, expected).sum(axis=(0, 1))
    return np.asarray(chdtrc(len(sizes) - 1, np.maximum(statistic, 0)))
