"""What every estimator here does with tables: read them, and hold them to the fitted columns."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator

from ..core.status import DiscrimError, check_choice
from ..core.table import Table
from ..data.frames import read_table
from ..data.labelled import check_same_columns


class TableReader(BaseEstimator):
    missing: str
    n_features_in_: int
    _columns: Sequence[Any] | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "drop"
        tags.target_tags.required = True
        return tags

    def _missing_policy(self) -> Literal["raise", "allow"]:
        check_choice("missing", self.missing, ("raise", "drop"))
        return "raise" if self.missing == "raise" else "allow"

    def _read(self, X: Any) -> Table:
        return read_table(X, self._missing_policy())

    def _read_as_fitted(self, X: Any) -> Table:
        table = self._read(X)
        if table.names is not None and self._columns is not None:
            check_same_columns(self._columns, table.names)
        if table.p != self.n_features_in_:
            raise DiscrimError(
                f"X has {table.p} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return table

    def _remember_columns(self, count: int, names: Sequence[Any] | None) -> None:
        self.n_features_in_, self._columns = count, names
        self.__dict__.pop("feature_names_in_", None)
        if names is not None and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
