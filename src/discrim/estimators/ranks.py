"""Ranks in place of values."""

from typing import Any

from ..fitted.monotone import RanksFit
from .monotone import Monotone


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

    def __init__(self, *, columns: Any = None, missing: str = "raise") -> None:
        self.columns = columns
        self.missing = missing
