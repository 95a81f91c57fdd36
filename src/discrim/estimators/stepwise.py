"""Stepwise selection of variables, as a transformer."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.feature_selection import SelectorMixin

from ..data.columns import Columns
from ..data.frames import NamedColumns
from ..data.inputs import source_of, used_columns_of
from ..data.summary import DataSummary
from ..fitted.selection import SelectionFit
from ..rows.sums import Scatter
from ..rows.table import as_matrix
from ..runtime.arrays import Array, Flags, Indices, is_foreign
from ..runtime.errors import warn
from ..selection.search import Step, Variables
from .base import Estimator, FloatTransformer


@dataclass(eq=False, repr=False)
class Stepwise(SelectorMixin, FloatTransformer, Estimator[SelectionFit]):
    """Stepwise discriminant analysis, as in SPSS and SAS's STEPDISC.

    Each step removes the variable with the smallest F-to-remove, if that fails its limit. Otherwise
    the best by the criterion enters, among those that pass the limits. After a search the p-values
    are only nominal. For an unbiased error rate, validate a pipeline that includes the search.

    Parameters
    ----------
    direction
        "both", "forward" or "backward".
    criterion
        "wilks", "unexplained", "mahalanobis", "smallest_f" or "rao"; or "loo_error", the linear
        rule's leave-one-out error, which takes the place of the F and p limits.
    p_enter, p_remove, f_enter, f_remove
        The limits. F limits, if given, are used instead of the p-values.
    max_features
        Entry stops at this many, and backward elimination goes on until it is reached. By default,
        if the columns are more than half of n - k, entry stops at a third of it, with a warning.
    tolerance
        The least share of a variable's within-class variance that the selected ones do not explain.
    min_gain
        What a variable must add to Rao's V, or take off the leave-one-out error.
    forced
        Columns, by name or number, that enter first and are never removed.
    blocks
        A mapping from a name to columns that enter and leave together, such as the indicators of a
        category (`Coder.blocks_`). With blocks, "wilks" compares variables by their p-values.
        Here and in `forced`, "job=*" stands for whatever columns are named "job" or "job=...". Use
        that after `Prepare`, whose indicators can differ between training sets.
    degrees
        A mapping from a column to the degrees of freedom that it costs, where that is not 1. The
        Lancaster-Fisher scores of m categories cost m - 1.
    priors, missing
        As in `LDA`. The priors matter to "loo_error" only.

    Attributes
    ----------
    selected_
        Column numbers, in order of entry. `transform` keeps the table's own order.
    steps_
        A named tuple for each step; `pandas.DataFrame(steps_)` is the table.
    variables_
        Before the first step and after each: for every column, whether it is in, its F-to-remove or
        F-to-enter, p-value and tolerance, and the criterion if it were to move.
    """

    record = SelectionFit

    direction: str = "both"
    criterion: str = "wilks"
    p_enter: float = 0.05
    p_remove: float = 0.10
    max_features: int | None = None
    _: KW_ONLY
    f_enter: float | None = None
    f_remove: float | None = None
    tolerance: float = 0.001
    min_gain: float = 0.0
    forced: Sequence[Any] = ()
    blocks: Mapping[Any, Sequence[Any]] | None = None
    degrees: Mapping[Any, int] | None = None
    priors: Any = None
    missing: str = "raise"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Search the columns of X, which may be anything that `LDA` takes, or a `Scatter`."""
        if isinstance(X, Scatter):
            found = DataSummary(X, np.arange(X.n_classes), Columns(X.n_columns), 0, {})
            fitted = SelectionFit.from_summary(self._settings(), found)
        else:
            source = source_of(X, y, sample_weight, self.missing)
            fitted = SelectionFit.fit(self._settings(), source)
        if not fitted.selected:
            warn("No variable met the limits, so none is selected.")
        return self._store(fitted)

    def transform(self, X: Any) -> Array:
        """The selected columns. A file or a Dask collection stays one."""
        fitted = self.fitted_
        if (unread := used_columns_of(X, fitted.matcher)) is not None:
            return unread
        return fitted.transform(fitted.matcher.read(X, fitted.missing))

    def inverse_transform(self, X: Any) -> Array:
        """The selected columns in their places, with 0 in the others."""
        return self.fitted_.padded(as_matrix(X)) if is_foreign(X) else super().inverse_transform(X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """If y names a column of a frame, the result keeps that column for the next step."""
        self.fit(X, y, sample_weight)
        if not (isinstance(y, str) and NamedColumns.can_hold(X) and self.fitted_.selected):
            return self.transform(X)
        frame = NamedColumns(X)
        frame.variables = self.fitted_.matcher.used_names
        return frame

    @property
    def selected_(self) -> Indices:
        return np.array(self.fitted_.selected, np.intp)

    @property
    def steps_(self) -> list[Step]:
        return list(self.fitted_.steps)

    @property
    def variables_(self) -> list[Variables]:
        return copy.deepcopy(self.fitted_.tables)

    def _get_support_mask(self) -> Flags:
        return np.isin(np.arange(self.fitted_.columns.width), self.selected_)
