"""Categorical variables as numbers."""

import copy
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from ..fitted.coder import CoderFit
from ..preprocessing.categories import Coding, Indicators
from ..runtime.arrays import Array
from .expanding import Expanding


@dataclass(eq=False, repr=False)
class Coder(Expanding[CoderFit]):
    """Numbers for categories. Numeric columns pass through.

    Two categories become 0 and 1, ordered ones their mid-ranks, and others their Lancaster-Fisher
    scores: the numbers that tell the groups apart best. Those use the labels, so validate a
    pipeline that includes this step.

    Parameters
    ----------
    categorical
        Columns to code besides those of text or of a categorical type, by name or number.
    ordered
        A mapping from a column to its categories, lowest first. Ordered pandas categoricals and
        Polars enums bring their own.
    nominal
        "scores", or "indicators" for a column of 0 and 1 for each category but the first.
    levels
        A mapping from a column to the categories of its indicators, with the reference first. Every
        fit then gives the same columns. By default they are the categories seen, in sorted order.
    unseen
        A category that the fit did not see gets the column's "mean", with a warning; but if most of
        ten or more rows are unseen, that is an error. "allow" gives the mean to any number of rows,
        and "raise" to none.
    missing
        "raise", or "drop" to fit on the complete rows and let missing values pass through.

    Attributes
    ----------
    codings_
        For each coded column, its `kind`, `categories` and their `values` (or `shares`).
    blocks_
        For each column that became indicators, their numbers in the output, for `Stepwise`.
    """

    record = CoderFit

    categorical: Any = ()
    ordered: Mapping[Any, Any] | None = None
    _: KW_ONLY
    nominal: str = "scores"
    levels: Mapping[Any, Any] | None = None
    unseen: str = "mean"
    missing: str = "raise"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        return self._store(CoderFit.fit(self._settings(), X, y, sample_weight))

    def transform(self, X: Any) -> Array:
        return self.fitted_.transform(X)

    @property
    def codings_(self) -> dict[Any, Coding | Indicators]:
        return copy.deepcopy(self.fitted_.codings)
