"""Ranks in place of values."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from ..fitted.monotone import RanksFit
from .monotone import Monotone


@dataclass(eq=False, repr=False)
class Ranks(Monotone):
    """Each value's mid-rank among the fitted rows of all groups together.

    A new value's rank is interpolated between its neighbours'. Beyond the ends it is the end's.

    Parameters
    ----------
    columns
        Those to transform, by name or number. The others pass through.
    missing
        "raise", or "drop" to fit on the complete rows and let missing values pass through.
    """

    record = RanksFit

    _: KW_ONLY
    columns: Any = None
    missing: str = "raise"
