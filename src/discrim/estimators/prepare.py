"""A raw table as numbers."""

import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn import get_config

from ..data.inputs import unread
from ..data.unread import Unread
from ..fitted.prepare import DEFAULT_LEVELS, PrepareFit, RawData
from ..preprocessing.gaps import Filling
from ..preprocessing.levels import Levels
from .expanding import Expanding


@dataclass(eq=False, repr=False)
class Prepare(Expanding[PrepareFit]):
    """A raw table in, and numbers out, so that every row can be fitted and scored.

    A gap among numbers gets the column's mean. Booleans are 0 and 1. Text and declared categories
    become indicators of all levels but one. Their rare categories are pooled as one level, which
    new categories join, and their gaps are a level. Where that pool or the gaps are rare too, such
    rows get the column's mean. Ids, dates and empty columns are left out, with a warning.

    X may be a frame, an array, a file, a Dask collection or chunks. For the last three, and for a
    large frame, `transform` gives rows that the next estimator of discrim reads a block at a time.

    Parameters
    ----------
    categorical
        Columns of numbers that are the codes of categories: by name, or in memory by number.
    variables
        The columns to use. By default, all that are not left out as above.
    min_count
        A category with fewer rows is rare. By default 20, or 2% of the rows if that is less.
    max_levels
        Only so many categories of a column, the most frequent, get a level of their own.
    gap_indicators
        Which columns of numbers get an indicator of their gaps: "all" that have a gap, "none", or
        the "informative" ones, whose share of gaps differs between the groups by a strict test.
        With no y, those are the ones whose gaps are not rare.

    Attributes
    ----------
    codings_
        For each column in use: its `mean` and `gap_share`, or its `categories` and `rare` ones.
    blocks_
        For each column that has several outputs, their numbers, for `Stepwise`.
    """

    record = PrepareFit
    missing = "drop"  # of rows with no label; no gap makes a row incomplete

    categorical: Any = ()
    _: KW_ONLY
    variables: Any = None
    min_count: float | None = None
    max_levels: int = DEFAULT_LEVELS
    gap_indicators: str = "informative"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """For a frame or a file, y and `sample_weight` may be the names of its columns."""
        self._fit(X, y, sample_weight)
        return self

    def _fit(self, X: Any, y: Any, weights: Any) -> Any:
        """Gives X in a form that is quick to read again."""
        data = RawData.of(settings := self._settings(), X, y, weights)
        self._store(PrepareFit.fit(settings, data))
        return data.choice.X

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """If y names a column, the result keeps that column for the next step."""
        rows, fitted = self._fit(X, y, sample_weight), self.fitted_
        result = unread(rows, fitted.reader, fitted.names, like=X, holds_labels=isinstance(y, str))
        return self._for_output(result)

    def transform(self, X: Any) -> Any:
        return self._for_output(self.fitted_.transform(X))

    def _for_output(self, rows: Any) -> Any:
        """After `set_output`, scikit-learn makes a frame of the result, which must be an array."""
        own = getattr(self, "_sklearn_output_config", {}).get("transform")
        is_framed = (own or get_config()["transform_output"]) != "default"
        return np.asarray(rows) if is_framed and isinstance(rows, Unread) else rows

    @property
    def codings_(self) -> dict[Any, Filling | Levels]:
        fitted = self.fitted_
        return copy.deepcopy({fitted.input_names[j]: fitted.each[j] for j in fitted.used_columns()})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = True
        return tags
