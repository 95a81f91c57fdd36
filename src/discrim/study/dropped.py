"""Whether the rows that are left out for missing values come more from one group."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Floats

_LEAST_ODDS_RATIO = 1.2  # in a large table, a difference too small to matter is significant
TO_FILL = 'missing="fill" (--missing fill)'


class Dropped(NamedTuple):
    """The numbers of rows of each group."""

    groups: Sequence[Any]
    left_out: Floats
    kept: Floats

    def tied_group(self, alpha: float) -> int | None:
        """A group that lost more than its share: by Fisher's exact test, with Bonferroni's level.

        The test is exact because a few rows left out of a small group would mislead a chi-square.
        """
        out, kept = self.left_out.round(), self.kept.round()
        matters = out * (kept.sum() - kept) > _LEAST_ODDS_RATIO * kept * (out.sum() - out)
        if not matters.any():
            return None
        from scipy.stats import hypergeom  # slow to load

        sizes = out + kept
        p = hypergeom.sf(out - 1, sizes.sum(), sizes, out.sum())
        tied = matters & (p < alpha / np.count_nonzero(sizes))
        excess = out / out.sum() - kept / kept.sum()
        return int(np.argmax(excess * tied)) if tied.any() else None

    def caution(self, alpha: float, quoted: Callable[[Any], str]) -> str:
        """Empty, unless leaving out is tied to the group."""
        if (code := self.tied_group(alpha)) is None:
            return ""
        out, kept = (x[code] / x.sum() for x in (self.left_out, self.kept))
        digits = 0 if out - kept > 0.05 else 2
        return (
            f"Missing values are tied to the group: {out:.{digits}%} of the rows left out are "
            f"{quoted(self.groups[code])}, against {kept:.{digits}%} of the rest. The results hold "
            f"only for complete rows, and the others get no score. To use them, set {TO_FILL}."
        )
