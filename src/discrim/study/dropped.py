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

    def p_values(self) -> Floats:
        """For each group, the chance of leaving out so many of its rows if gaps ignore the groups.

        This is Fisher's one-sided test. Both binomial tails are above its hypergeometric one, so
        the level holds for the smallest counts. They also take counts that are not whole.
        """
        from scipy.special import betainc  # a file with no gaps needs no SciPy

        out, kept = self.left_out, self.kept
        shares = (out + kept) / (out + kept).sum()
        so_many_out = betainc(out, out.sum() - out + 1, shares)
        so_few_kept = betainc(kept.sum() - kept, kept + 1, 1 - shares)
        return np.where(out > 0, np.fmin(so_many_out, so_few_kept), 1)

    def tied_group(self, alpha: float) -> int | None:
        """The group that most clearly lost more than its share, with Bonferroni's correction."""
        out, kept = self.left_out, self.kept
        if not out.any():
            return None
        matters = out * (kept.sum() - kept) > _LEAST_ODDS_RATIO * kept * (out.sum() - out)
        p = np.where(matters, self.p_values(), 1)
        code = int(np.lexsort((kept / kept.sum() - out / out.sum(), p))[0])  # p may underflow
        return code if p[code] < alpha / np.count_nonzero(out + kept) else None

    def caution(self, alpha: float, quoted: Callable[[Any], str]) -> str:
        """Empty, unless leaving out is tied to the group."""
        if (code := self.tied_group(alpha)) is None:
            return ""
        out, kept = (x[code] / x.sum() for x in (self.left_out, self.kept))
        digits = 0 if abs(out - kept) > 0.02 and 0.01 < kept < 0.99 else 2
        return (
            f"Missing values are tied to the group: {out:.{digits}%} of the rows left out are "
            f"{quoted(self.groups[code])}, against {kept:.{digits}%} of the rest. The results hold "
            f"only for complete rows, and the others get no score. To use them, set {TO_FILL}."
        )
