"""Sources that are read a chunk at a time: the user's own chunks, and files."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..rows.table import Missing, Table
from ..runtime.errors import DiscrimError
from .atomic import PathLike
from .conventions import Conventions
from .file import File, as_file
from .frames import read_table
from .labelled import LabelledRows, label
from .labels import OneGroup, as_list
from .raw import RawReader, Reader
from .sources import ByChunk, Source, Work, argument, refuse_too_many_cells
from .unused import warn_of_unused

if TYPE_CHECKING:
    from .formats.reading import Reading

CHUNKS_ARE_READ_AGAIN = (
    "Chunks may be read more than once, so give a list, or a function that returns an "
    "iterator. Each is (X, y) or (X, y, weights)."
)


def read_chunk(place: str, missing: Missing, X: Any, *labels: Any) -> LabelledRows | None:
    """A chunk of (X, y) or (X, y, weights), or None if it is empty."""
    table = read_table(X, missing)
    table.place = place
    return label(table, *labels, partial=True).to_host() if table.n else None


def each_chunk(chunks: Any) -> Iterator[tuple[Any, ...]]:
    """Of a list, or of a function that returns an iterator. A chunk to score may be X alone."""
    if isinstance(chunks, Iterator):
        raise DiscrimError(CHUNKS_ARE_READ_AGAIN)
    every: Iterable[Any] = chunks() if callable(chunks) else chunks
    return (tuple(x) if isinstance(x, tuple | list) else (x,) for x in every)


class Chunks(Source):
    """Each is (X, y) or (X, y, weights). With `one_group`, a chunk needs no y."""

    def __init__(
        self, chunks: Any, missing: Missing, fitted: Reader | None, one_group: bool
    ) -> None:
        super().__init__(missing)
        self._chunks, self._read = chunks, fitted.read if fitted else read_table
        self._no_labels = OneGroup() if one_group else None

    def map[T](self, work: Work[T], each: ByChunk = None) -> Iterator[T]:
        for key, (X, *labels) in enumerate(each_chunk(self._chunks)):
            table, labels = self._read(X, self.missing), labels or [self._no_labels]
            if (chunk := read_chunk(f" of chunk {key}", self.missing, table, *labels)) is not None:
                yield work(chunk, argument(each, key))


def _require_names(group: Any, weights: Any) -> None:
    if not isinstance(group, str | OneGroup) or not isinstance(weights, str | None):
        raise DiscrimError("With a file or a query, y and sample_weight name its columns.")


def _labelled(batch: Any, table: Table, group: Any, weights: Any) -> LabelledRows:
    y = batch.groups(group) if isinstance(group, str) else group
    return label(table, y, None if weights is None else batch.weights(weights), partial=True)


class RawFileSource(Source):
    """A file whose columns have been chosen, and may hold text and gaps."""

    def __init__(
        self, file: File, group: Any, weights: Any, missing: Missing, reader: RawReader
    ) -> None:
        _require_names(group, weights)
        super().__init__(missing)
        self._reading = open_file(file, reader.columns.conventions)
        self._reader, self._group, self._weights = reader, group, weights

    def map[T](self, work: Work[T], each: ByChunk = None) -> Iterator[T]:
        reader, names = self._reader, self._reader.names_in_file(self._reading)

        def run(batch: Any) -> T:
            table = reader.read_batch(batch, names, self.missing)
            chunk = _labelled(batch, table, self._group, self._weights)
            return work(chunk.to_host(), argument(each, batch.start))

        groups = [self._group] if isinstance(self._group, str) else []
        return self._reading.map(run, names, groups, self._weights, reader.texts_among(names))


class FileSource(Source):
    """The group and the weights are columns of the file, given by name."""

    def __init__(
        self,
        file: File,
        group: Any,
        weights: Any,
        missing: Missing,
        remembered: Conventions | None = None,
    ) -> None:
        _require_names(group, weights)
        super().__init__(missing)
        self.reading, self._group, self._weights = open_file(file, remembered), group, weights
        self.variables, categorical, unused = self.reading.choose([group, weights])
        for name in categorical:
            self._require_numbers(name, file)
        warn_of_unused(unused)
        self._conventions = self.reading.conventions([*self.variables, group])
        self._incomplete: dict[int, Counter[Any]] = {}  # by batch, as a batch may be read again

    @property
    def incomplete_by_group(self) -> Counter[Any]:
        """After a pass: how many rows of each group lack a variable."""
        return sum(self._incomplete.values(), Counter())

    def _require_numbers(self, name: str, file: File) -> None:
        """The codes of a nominal variable are used if it is listed, or if there are only two."""
        advice = "Here, put Prepare before the model in a pipeline."
        if self.reading.is_nominal(name) and name not in file.categorical:
            if file.variables is not None or len(self.reading.head(name).drop_null().unique()) <= 2:
                return
            advice += " Or list the variables: if it is among them, its codes are used as numbers."
        raise DiscrimError(
            f"Column {name!r} holds categories. analyze and the command turn those into numbers, "
            f"but fit does not. {advice}"
        )

    def map[T](self, work: Work[T], each: ByChunk = None) -> Iterator[T]:
        def run(batch: Any) -> T:
            table = batch.table(self.variables, self.missing)
            chunk = _labelled(batch, table, self._group, self._weights)
            if chunk.n_incomplete and isinstance(self._group, str):
                classes, codes, *_ = batch.groups(self._group).subset(~table.complete_rows())
                counts = np.bincount(codes[codes >= 0], minlength=len(classes)).tolist()
                by_group = dict(zip(as_list(classes), counts, strict=True))
                self._incomplete[batch.start] = Counter(by_group)
            chunk = chunk._replace(conventions=self._conventions)
            return work(chunk.to_host(), argument(each, batch.start))

        return self.reading.map(run, self.variables, [self._group], self._weights)

    def _copies(self) -> list[LabelledRows]:
        refuse_too_many_cells(self.reading.contents.n, len(self.variables))
        return super()._copies()


def open_file(file: File | PathLike, remembered: Conventions | None = None) -> "Reading":
    """`remembered` says how the file that a model was fitted to was read."""
    from .formats.reading import Reading  # Arrow loads only when there is a file to read

    return Reading(as_file(file), remembered)
