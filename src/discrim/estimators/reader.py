"""What every estimator here does with tables: read them, and hold them to the fitted columns."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ..data.conventions import Conventions
from ..data.file import as_file, is_file
from ..data.frames import read_table
from ..data.inputs import is_dask
from ..data.labelled import check_same_columns
from ..rows.table import Ranges, Table, padded, with_gaps
from ..runtime.errors import DiscrimError, Names, check_choice

Method = TypeVar("Method", bound=Callable[..., Any])


def row_by_row(method: Method) -> Method:
    """Let a method that scores a table take a file too, or a Dask collection, which stays lazy."""

    @functools.wraps(method)
    def run(self: "TableReader", X: Any, *more: Any, **named: Any) -> Any:
        if type(X) is np.ndarray or not (is_file(X) or is_dask(X)):
            return method(self, X, *more, **named)
        check_is_fitted(self)
        score = _Scorer(self, method.__name__, more, named)
        return (self._over_file if is_file(X) else self._over_partitions)(score, X)

    return cast(Method, run)


@dataclass(frozen=True)
class _Scorer:
    """A method with its options, in a form that can be sent to a Dask worker."""

    model: Any
    method: str
    more: tuple[Any, ...]
    named: dict[str, Any]

    def __call__(self, X: Any) -> Any:
        return getattr(self.model, self.method)(X, *self.more, **self.named)


def column_number(column: Any, names: Names, p: int, setting: str) -> int:
    if names.columns is not None and column in names.columns:
        return list(names.columns).index(column)
    if isinstance(column, Integral) and 0 <= int(column) < p:
        return int(column)
    raise DiscrimError(f"{setting} names {column!r}, which is not a column.")


class TableReader(BaseEstimator):
    missing: str
    n_features_in_: int
    _columns: Sequence[Any] | None
    _conventions: Conventions | None = None  # of the file that it was fitted to

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "drop"
        tags.target_tags.required = True
        return tags

    def _missing_policy(self) -> Literal["raise", "drop"]:
        check_choice("missing", self.missing, ("raise", "drop"))
        return "raise" if self.missing == "raise" else "drop"

    def _read(self, X: Any) -> Table:
        return read_table(X, self._missing_policy())

    def _read_as_fitted(self, X: Any) -> Table:
        table = self._read(X)
        if table.names is not None and self._columns is not None:
            check_same_columns(self._columns, table.names)
        self._require_width(table.p)
        # A `Table` comes from a file, whose reader has seen to the codes.
        return table if self._conventions is None or table is X else with_gaps(table, self._gaps())

    def _gaps(self) -> Ranges:
        """The numbers that meant "missing" in the fitted file. They do so wherever they come."""
        if self._conventions is None:
            return {}
        each = map(self._conventions.numeric_gaps, self._columns or ())
        return {j: ranges for j, ranges in enumerate(each) if ranges}

    def _is_plain(self, X: Any) -> bool:
        """Whether a rule can take X as it is, which saves a third of the time for one row."""
        plain = type(X) is np.ndarray and self.missing == "raise" and self._conventions is None
        return plain and X.shape[1:] == (self.n_features_in_,)

    def _require_width(self, p: int) -> None:
        if p != self.n_features_in_:
            raise DiscrimError(
                f"X has {p} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )

    def _used_columns(self) -> list[int]:
        """The columns that can change a result. A file need not have the others."""
        return list(range(self.n_features_in_))

    def _remember_columns(
        self, count: int, names: Sequence[Any] | None, conventions: Conventions | None = None
    ) -> None:
        self.n_features_in_, self._columns, self._conventions = count, names, conventions
        self.__dict__.pop("feature_names_in_", None)
        if names is not None and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)

    def _columns_in(self, reading: Any, ids: Sequence[Any] = ()) -> Sequence[Any]:
        """A file's columns are matched by name, or else taken as they come."""
        if self._columns is not None:
            return self._columns
        names: list[str] = reading.by_position(self.n_features_in_, ids)
        if len(names) != self.n_features_in_:
            raise DiscrimError(
                f"The model has {self.n_features_in_} columns with no names, and {reading.title} "
                f"has {len(names)} numeric ones. Name the variables, in the model's order."
            )
        if all(re.fullmatch(r"-?[\d.,]+", name) for name in names) and not reading.file.variables:
            raise DiscrimError(
                f"{reading.title} seems to have no header: add one, or name the variables."
            )
        return names

    def _over_file(self, score: _Scorer, path: Any) -> Any:
        reading = as_file(path).open(self._conventions)
        names, used = self._columns_in(reading), self._used_columns()
        needed = [names[j] for j in used]

        def work(batch: Any) -> Any:
            return score(padded(batch.table(needed, self._missing_policy()), used, names))

        results = list(reading.map(work, needed))
        return np.concatenate(results) if results else score(np.empty((0, len(names))))

    def _fitted_columns_of(self, X: Any) -> Any:
        if self._columns is not None and set(self._columns) <= set(getattr(X, "columns", ())):
            return X[list(self._columns)]
        self._read_as_fitted(X._meta if hasattr(X, "columns") else np.empty((0, *X.shape[1:])))
        return X

    def _over_partitions(self, score: _Scorer, X: Any) -> Any:
        from ..data.dask_collections import map_lazily

        X, method = self._fitted_columns_of(X), score.method
        dtype = self._read(X._meta if hasattr(X, "columns") else np.empty((0, 1), X.dtype)).dtype
        # An incomplete row shows the type that labels take where some are missing.
        gap = np.full((int(self.missing == "drop"), self.n_features_in_), np.nan, dtype)
        names = self.get_feature_names_out() if method == "transform" else list(self.classes_)
        return map_lazily(score, X, np.asarray(score(gap)), names)
