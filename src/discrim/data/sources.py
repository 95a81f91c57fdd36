"""Labelled rows that can be read again and again, a chunk at a time."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..rows.sums import Scatter
from ..rows.table import Table
from ..runtime.arrays import to_host
from ..runtime.errors import DiscrimError, Names
from .conventions import Conventions
from .file import File
from .frames import read_table
from .labelled import LabelledRows, check_same_columns, label, merge_by_label, no_rows
from .labels import as_list, sorted_classes
from .unused import mention_unused as mention_unused

T = TypeVar("T")
Missing = Literal["raise", "drop"]
Work = Callable[[LabelledRows, Any], T]

MOST_CELLS_IN_MEMORY = 2**30


class Source:
    """Chunks have keys that rise with their order. Those with no rows are passed over."""

    conventions: Conventions | None = None  # those of a file

    def map(self, work: Work[T], each: Mapping[int, Any] | None = None) -> Iterator[T]:
        """`work(chunk, each[key])`, or with no `each`, `work(chunk, key)`, in the chunks' order."""
        raise NotImplementedError

    def reduce(
        self, work: Work[T], merge: Callable[[T, T], T], each: Mapping[int, Any] | None = None
    ) -> T:
        results = self.map(work, each)
        if (first := next(results, None)) is None:
            raise no_rows()
        return functools.reduce(merge, results, first)

    def gathered(self) -> LabelledRows:
        """All the rows at once, for methods that keep them."""

        def copy(chunk: LabelledRows, _: int) -> LabelledRows:
            table = chunk.table
            rows = to_host(table.read(slice(0, table.n), table.dtype))
            return chunk._replace(table=Table(rows, table.names, table.missing))

        chunks, n = [], 0
        for chunk in self.map(copy):
            chunks.append(chunk)
            refuse_too_many_cells(n := n + chunk.table.n, chunk.table.p)
        if not chunks:
            raise no_rows()
        classes, first = sorted_classes([c.classes for c in chunks]), chunks[0].table
        table = Table(np.concatenate([c.table.data for c in chunks]), first.names, first.missing)
        labels = join_labels([chunk.among(classes).labels() for chunk in chunks])
        return LabelledRows(table, classes, *labels, sum(chunk.n_incomplete for chunk in chunks))


def refuse_too_many_cells(n: int, p: int) -> None:
    if n * p > MOST_CELLS_IN_MEMORY:
        raise DiscrimError(
            f"This holds all the rows in memory, and {n:,} rows of {p:,} columns are past the "
            f"limit of {MOST_CELLS_IN_MEMORY:,} cells. Fitting LDA or QDA has no such limit."
        )


def join_labels(
    parts: Sequence[tuple[NDArray[Any], NDArray[Any] | None]],
) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Chunks' codes and weights, end to end."""
    codes = np.concatenate([codes for codes, _ in parts])
    if all(weights is None for _, weights in parts):
        return codes, None
    return codes, np.concatenate([np.ones(len(c)) if w is None else w for c, w in parts])


def argument(each: Mapping[int, Any] | None, key: int) -> Any:
    if each is not None and key not in each:
        raise DiscrimError("The source gave other chunks when it was read again.")
    return key if each is None else each[key]


class InMemory(Source):
    def __init__(self, data: LabelledRows) -> None:
        self.data = data

    def map(self, work: Work[T], each: Mapping[int, Any] | None = None) -> Iterator[T]:
        yield work(self.data, argument(each, 0))

    def gathered(self) -> LabelledRows:
        return self.data


def read_chunk(place: str, missing: Missing, X: Any, *labels: Any) -> LabelledRows | None:
    """A chunk of (X, y) or (X, y, weights), or None if it is empty."""
    table = read_table(X, missing)
    table.place = place
    return label(table, *labels, partial=True).to_host() if table.n else None


class Chunks(Source):
    """A list of (X, y) or (X, y, weights), or a function that returns an iterator of them."""

    def __init__(self, chunks: Any, missing: Missing) -> None:
        self._chunks, self._missing = chunks, missing

    def map(self, work: Work[T], each: Mapping[int, Any] | None = None) -> Iterator[T]:
        chunks: Iterable[Any] = self._chunks() if callable(self._chunks) else self._chunks
        for key, parts in enumerate(chunks):
            if (chunk := read_chunk(f" of chunk {key}", self._missing, *parts)) is not None:
                yield work(chunk, argument(each, key))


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
        if not isinstance(group, str) or not isinstance(weights, str | None):
            raise DiscrimError("With a file, y and sample_weight are the names of its columns.")
        self.reading = file.open(remembered)
        self._group, self._weights, self._missing = group, weights, missing
        self.variables, categorical, passed_over = self.reading.choose([group, weights])
        for name in categorical:
            self._require_numbers(name, file)
        mention_unused(passed_over)
        self.conventions = self.reading.conventions([*self.variables, group])

    def _require_numbers(self, name: str, file: File) -> None:
        """The codes of a nominal variable will do if it is asked for, or if there are only two."""
        advice = "Here, read the file into a frame and use a Coder."
        if self.reading.is_nominal(name) and name not in file.categorical:
            if file.variables is not None or len(self.reading.head(name).drop_null().unique()) <= 2:
                return
            advice += " Or list the variables: if it is among them, its codes are used as numbers."
        raise DiscrimError(
            f"Column {name!r} holds categories, which analyze and the command line code by "
            f"themselves. {advice}"
        )

    def map(self, work: Work[T], each: Mapping[int, Any] | None = None) -> Iterator[T]:
        def run(batch: Any) -> T:
            table = batch.table(self.variables, self._missing)
            weights = None if self._weights is None else batch.weights(self._weights)
            chunk = label(table, batch.groups(self._group), weights, partial=True)
            return work(chunk.to_host(), argument(each, batch.start))

        return self.reading.map(run, self.variables, [self._group], self._weights)

    def gathered(self) -> LabelledRows:
        refuse_too_many_cells(self.reading.contents.n, len(self.variables))
        return super().gathered()


class DataSummary(NamedTuple):
    """What one pass finds. Those of two chunks add up, and only this travels between machines."""

    scatter: Scatter
    classes: NDArray[Any]
    columns: Sequence[Any] | None
    one_copy: bool  # whether the weights are all whole, and so stand for repeated rows
    n_incomplete: int
    sizes: dict[int, int]  # each chunk's rows, by its key
    notes: dict[int, Any]

    @classmethod
    def of(cls, chunk: LabelledRows, s: Scatter, key: int = 0) -> "DataSummary":
        table, whole = chunk.table, are_whole(chunk.weights)
        return cls(s, chunk.classes, table.names, whole, chunk.n_incomplete, {key: table.n}, {})

    @property
    def names(self) -> Names:
        return Names(self.columns, as_list(self.classes))

    @property
    def n(self) -> int:
        return sum(self.sizes.values())

    def starts(self) -> dict[int, int]:
        """The number of each chunk's first row."""
        return dict(zip(self.sizes, np.cumsum([0, *self.sizes.values()]).tolist(), strict=False))


def survey(
    source: Source, pooled: bool, note: Callable[[LabelledRows], Any] | None = None
) -> DataSummary:
    """The scatter of a source, and whatever `note` makes of each chunk."""
    found = source.reduce(functools.partial(_survey_of, pooled, note), _both)
    if not len(found.classes):
        raise no_rows()
    return found


def _survey_of(pooled: bool, note: Any, chunk: LabelledRows, key: int) -> DataSummary:
    found = DataSummary.of(chunk, chunk.scatter(pooled), key)
    return found._replace(notes={key: note(chunk)}) if note else found


def _both(a: DataSummary, b: DataSummary) -> DataSummary:
    if a.columns is not None and b.columns is not None:
        check_same_columns(a.columns, b.columns)
    labelled = [(part.classes, part.scatter) for part in (a, b) if len(part.classes)]
    classes, s = merge_by_label(labelled) if labelled else (a.classes, a.scatter)
    summary = s, classes, a.columns or b.columns, a.one_copy and b.one_copy
    return DataSummary(
        *summary, a.n_incomplete + b.n_incomplete, a.sizes | b.sizes, a.notes | b.notes
    )


def are_whole(weights: NDArray[Any] | None) -> bool:
    return weights is None or weights.dtype.kind != "f" or bool((weights == weights.round()).all())
