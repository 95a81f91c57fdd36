"""What every classifier here does with its rule: label rows, and give their posteriors."""

import copy
import functools
import operator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from ..data.file import as_file, is_file
from ..data.inputs import source_of
from ..data.labelled import LabelledRows
from ..data.labels import decoder, labels_with_gaps, places_in, sorted_classes
from ..normal.move import copied
from ..rows.table import padded
from ..runtime.arrays import Array, is_foreign, is_traced, to_host
from .reader import TableReader, row_by_row


def _holds_foreign(value: Any) -> bool:
    """Arrays of other libraries may be traced or carry gradients, and then cannot be copied."""
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_foreign, value.values() if isinstance(value, dict) else value))
    return is_foreign(value)


class Classifier(ClassifierMixin, TableReader):
    priors: Any
    costs: Any
    _classes: Array
    n_incomplete_: int
    _fitted_settings: dict[str, Any]

    @property
    def rule_(self) -> Any:
        raise NotImplementedError

    @property
    def classes_(self) -> Array:
        return copied(self._classes)

    @classes_.setter
    def classes_(self, classes: Array) -> None:
        self._classes = classes

    @property
    def priors_(self) -> Array:
        return copied(self.rule_.priors)

    def _choose(self, table: Any, decode: Any = None) -> Array:
        """Class codes, or what `decode` makes of them."""
        return self.rule_.classify(table, decode)

    def _posterior_and_codes(self, table: Any) -> tuple[Array, Array]:
        return self.rule_.posterior(table), self._choose(table)

    def _remember_settings(self) -> None:
        """As they are now, since the caller may change them, or change an array in place."""
        self._fitted_settings = {
            name: x
            if x is None or type(x) in (str, bool) or _holds_foreign(x)
            else copy.deepcopy(x)
            for name, x in vars(self).items()
            if name[0] != "_" != name[-1]
        }

    @row_by_row
    def predict(self, X: Any) -> Array:
        """Each row's label: the likeliest, or with `costs` the one of least expected cost.

        With `missing="drop"`, an incomplete row gets NaN among numbers, and else None.
        """
        _, table = self.rule_, self._read_as_fitted(X)  # the first raises unless fitted
        if is_traced(table.data):
            raise TypeError("Under jit no label could mark a bad row: use rule_.classify(X).")
        decode = decoder(self._classes, table.like)
        if self.missing == "raise":
            return self._choose(table, decode)
        codes = self._choose(table)
        if table.xp.any(codes < 0):
            return labels_with_gaps(self.classes_, codes)
        return decode(codes) if decode else codes

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The hit rate. With `missing="drop"`, incomplete rows are left out."""
        _ = self.rule_
        used = None
        if is_file(X) and self._columns is not None:
            used = self._used_columns()
            X = replace(as_file(X), variables=[self._columns[j] for j in used])
        source = source_of(X, y, sample_weight, self._missing_policy(), self._conventions)
        hits, size = source.reduce(functools.partial(self._hits, used), operator.add)
        return float(hits / size)

    def _hits(self, used: list[int] | None, data: LabelledRows, _: int) -> Array:
        table = data.table if used is None else padded(data.table, used, self._columns or ())
        every = sorted_classes([to_host(self.classes_), data.classes])
        codes = to_host(self._choose(self._read_as_fitted(table)))
        hit = places_in(every, self.classes_)[codes] == data.among(every).codes
        weights = np.ones(len(hit), bool) if data.weights is None else data.weights
        return np.array([weights[hit].sum(), weights.sum()], float)

    @row_by_row
    def predict_proba(self, X: Any) -> Array:
        """Posterior probabilities, as rows x classes. Costs never change them."""
        return self.rule_.posterior(X if self._is_plain(X) else self._read_as_fitted(X))

    @row_by_row
    def predict_log_proba(self, X: Any) -> Array:
        """Log posteriors, right even where the posteriors underflow."""
        return self.rule_.log_posterior(self._read_as_fitted(X))
