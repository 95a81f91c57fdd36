"""The check that scoring makes of a file, from a sample of each batch."""

import threading

import numpy as np

from ..data.raw import RawTable
from ..data.sample import spread_rows
from ..fitted.pipeline import NarrowedModel
from ..runtime.errors import listing, warn
from .columns import WatchedColumns
from .stability import PLAINLY_DIFFERENT

_ROWS_OF_A_BATCH = 1024


class FileCheck:
    """Threads may add batches in any order, as the counts are whole numbers."""

    def __init__(self, model: NarrowedModel) -> None:
        self._columns, self._lock = WatchedColumns.of(model), threading.Lock()
        self._counts = np.zeros(())
        self._rows = self._squared_weights = 0

    def add(self, raw: RawTable) -> None:
        if self._columns is None or not raw.n:
            return
        weight = max(raw.n // _ROWS_OF_A_BATCH, 1)
        size = raw.n // weight
        counts = self._columns.counts_of(raw, spread_rows(raw.n, size) if weight > 1 else None)
        with self._lock:
            self._counts = self._counts + weight * counts
            self._rows += weight * size
            self._squared_weights += weight**2 * size

    def warn_if_different(self, title: str) -> None:
        """Only the whole file is judged, since a batch of a sorted file is not typical of it."""
        if self._columns is None or not self._rows:
            return
        cases = self._counts * (self._rows / self._squared_weights)
        changes = zip(
            self._columns.names, self._columns.changes(cases, PLAINLY_DIFFERENT), strict=True
        )
        if moved := [f"{name!r} ({change})" for name, change in changes if change]:
            warn(
                f"{title} is plainly not like the data that the model was fitted on, in "
                f"{'column' if len(moved) == 1 else 'columns'} {listing(moved)}. The results may "
                "be wrong. Check the units and the coding; drift gives the figures."
            )
