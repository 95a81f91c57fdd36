"""Which two classes each row's log odds compare."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..data.labels import as_list
from ..fitted.classifier import FittedClassifier
from ..normal.decision import code_of
from ..rows.table import Table
from ..runtime.arrays import Floats, Indices
from ..runtime.errors import DiscrimError


class Pairs(NamedTuple):
    """The codes of two classes. Each array has a code for each row, or one for all the rows."""

    target: Indices
    against: Indices

    def of_rows(self, rows: slice) -> "Pairs":
        return Pairs(*(codes if len(codes) == 1 else codes[rows] for codes in self))

    def difference(self, by_class: Floats) -> Floats:
        """The target's column less the other class's, with a column for each row or one for all."""
        if by_class.shape[1] == 2:
            return (by_class[:, 1:] - by_class[:, :1]) * (self.target - self.against)
        return by_class.take(self.target, axis=1) - by_class.take(self.against, axis=1)

    def difference_at(self, by_class: Floats, places: Indices) -> Floats:
        """The same, of one row of the matrix for each row."""
        starts = places * by_class.shape[1]
        return np.asarray(
            by_class.take(starts + self.target) - by_class.take(starts + self.against)
        )

    def by_class(self) -> Iterator[tuple[int, Any, Indices]]:
        """Each class, the rows that compare it, and for those 1 if it is the target, or else -1."""
        for code in np.union1d(*self).tolist():
            signs = (self.target == code).astype(np.intp) - (self.against == code)
            rows = slice(None) if signs.all() else np.flatnonzero(signs)
            yield code, rows, signs[rows]


class PairChoice(NamedTuple):
    """The classes that the user named. None stands for a class that depends on the row."""

    target: int | None
    against: int | None

    @classmethod
    def of(cls, final: FittedClassifier, **labels: Any) -> "PairChoice":
        """`labels` are the target and the other class, under the user's names for the settings."""
        classes = as_list(final.host_classes)
        codes = (None if x is None else code_of(x, classes, name) for name, x in labels.items())
        target, against = (*codes, None)[:2]
        if target is not None and target == against:
            raise DiscrimError(f"target and against are both {classes[target]!r}.")
        if len(classes) == 2 and target is not None:
            against = 1 - target
        elif len(classes) == 2 and against is not None:
            target = 1 - against
        return cls(target, against)

    @property
    def is_fixed(self) -> bool:
        return None not in self

    def pairs(self, final: FittedClassifier, rows: Table, assigned: Indices) -> Pairs:
        """The target is by default the assigned class. The other is the likeliest that is left."""
        target, against = (None if code is None else np.array([code]) for code in self)
        if against is None:
            target = np.maximum(assigned, 0) if target is None else target
            return Pairs(target, _likeliest_except(target, final, rows))
        return Pairs(_likeliest_except(against, final, rows) if target is None else target, against)


def _likeliest_except(codes: Indices, final: FittedClassifier, table: Table) -> Indices:
    if (k := len(final.host_classes)) == 2:
        return 1 - codes
    codes, likeliest = np.broadcast_to(codes, table.n), np.empty(table.n, np.intp)
    for rows in table.spans(k):
        # Posteriors could all be 0. Their logarithms are -inf only for a prior of 0.
        logs = np.nan_to_num(final.rule.log_posterior(table.span(rows, np.float64)), copy=False)
        np.put_along_axis(logs, codes[rows, None], -np.inf, axis=1)
        likeliest[rows] = logs.argmax(axis=1)
    return likeliest
