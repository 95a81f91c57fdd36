"""Stepwise selection of variables, as a transformer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from ..data.conventions import Conventions
from ..data.file import as_file, is_file
from ..data.inputs import is_dask, source_of
from ..data.sources import DataSummary, Source, survey
from ..normal.decision import class_priors
from ..rows.sums import Scatter
from ..runtime.arrays import Array
from ..runtime.errors import Checks, DiscrimError, Names, warn
from ..selection.blocks import Block
from ..selection.search import Plan, Search
from ..selection.validated_error import ValidatedError
from .reader import TableReader, column_number


class Stepwise(SelectorMixin, TableReader):
    """Stepwise discriminant analysis, as in SPSS and SAS's STEPDISC.

    Each step removes the variable with the smallest F-to-remove, if that fails its limit. If none
    goes, the best by the criterion enters, among those that pass the limits. After such a search
    the p-values are only nominal; for an honest error rate, validate a pipeline that includes it.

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
        The least share of a variable's within-class variance that those in must leave unexplained.
    min_gain
        What a variable must add to Rao's V, or take off the leave-one-out error.
    forced
        Columns, by name or number, that go in first and stay.
    blocks
        A mapping from a name to columns that enter and leave together, such as the indicators of a
        category (`Coder.blocks_`). With blocks, "wilks" compares variables by their p-values.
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

    def __init__(
        self,
        direction: str = "both",
        criterion: str = "wilks",
        p_enter: float = 0.05,
        p_remove: float = 0.10,
        max_features: int | None = None,
        *,
        f_enter: float | None = None,
        f_remove: float | None = None,
        tolerance: float = 0.001,
        min_gain: float = 0.0,
        forced: Sequence[Any] = (),
        blocks: Mapping[Any, Sequence[Any]] | None = None,
        degrees: Mapping[Any, int] | None = None,
        priors: Any = None,
        missing: str = "raise",
    ) -> None:
        self.direction = direction
        self.criterion = criterion
        self.p_enter = p_enter
        self.p_remove = p_remove
        self.max_features = max_features
        self.f_enter = f_enter
        self.f_remove = f_remove
        self.tolerance = tolerance
        self.min_gain = min_gain
        self.forced = forced
        self.blocks = blocks
        self.degrees = degrees
        self.priors = priors
        self.missing = missing

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Search the columns of X, which may be anything that `LDA` takes, or a `Scatter`."""
        if isinstance(X, Scatter):
            search, names, conventions = self._search(X, Names()), Names(), None
        else:
            source = source_of(X, y, sample_weight, self._missing_policy())
            found, conventions = survey(source, pooled=True), source.conventions
            search, names = self._search(found.scatter, found.names, (source, found)), found.names
        if not search.selected:
            warn("No variable met the limits, so none is selected.")
        return self._adopt(search, names, conventions)

    def _adopt(self, search: Search, names: Names, conventions: Conventions | None = None) -> Self:
        self._remember_columns(len(search.tables[0].inside), names.columns, conventions)
        self.selected_ = np.array(search.selected, np.intp)
        self.steps_, self.variables_ = search.steps, search.tables
        return self

    def transform(self, X: Any) -> Array:
        """The selected columns. A file or a Dask collection stays one."""
        check_is_fitted(self)
        if is_file(X):
            names = self._columns_in(as_file(X).open(self._conventions))
            return replace(as_file(X), variables=[names[j] for j in np.sort(self.selected_)])
        if is_dask(X):
            X, columns = self._fitted_columns_of(X), np.sort(self.selected_)
            return X.iloc[:, columns] if hasattr(X, "iloc") else X[:, columns]
        table = self._read_as_fitted(X)
        if not len(self.selected_):
            return table.read(slice(0, 0), table.dtype).reshape(table.n, 0)
        chosen = table.subset(columns=np.sort(self.selected_))
        result = chosen.xp.concat([chosen.read(rows, chosen.dtype) for rows in chosen.blocks()])
        if self.missing == "raise" and not chosen.xp.all(chosen.xp.isfinite(result)):
            table.refuse_bad_cell()
        return result

    def _get_support_mask(self) -> NDArray[np.bool]:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.selected_)

    def _search(
        self, s: Scatter, names: Names, rows: tuple[Source, DataSummary] | None = None
    ) -> Search:
        forced = [self.forced] if isinstance(self.forced, str | Integral) else self.forced
        columns = list(
            dict.fromkeys(column_number(name, names, s.n_columns, "forced") for name in forced)
        )
        plan = Plan(
            *(getattr(self, setting) for setting in Plan._fields[:-2]),
            columns,
            self._blocks(names, s.n_columns),
        )  # type: ignore[call-arg]
        plan.check()
        s, error = s.to_host(), None
        checks = Checks(s.status)
        if self.criterion == "loo_error":
            if rows is None:
                raise DiscrimError('criterion="loo_error" needs the rows, not only their scatter.')
            error = ValidatedError(*rows, class_priors(self.priors, s, names, checks))
        search = Search(s, plan, names, error).run()
        if search.saturated:
            warn(search.why_it_stopped())
        return search

    def _blocks(self, names: Names, p: int) -> list[Block]:
        blocks = [
            Block(name, [column_number(column, names, p, "blocks") for column in columns])
            for name, columns in (self.blocks or {}).items()
            if len(columns)
        ]
        for column, degrees in (self.degrees or {}).items():
            if not isinstance(degrees, Integral) or degrees < 1:
                raise DiscrimError(f"degrees must be whole numbers, 1 or more; got {degrees!r}.")
            number = column_number(column, names, p, "degrees")
            name = number if names.columns is None else names.columns[number]
            blocks.append(Block(name, [number], int(degrees)))
        return blocks

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
