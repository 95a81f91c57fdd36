"""Labelled rows that can be read again and again, a chunk at a time."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..rows.class_means import ClassSizes
from ..rows.table import Missing, Table
from ..runtime.arrays import Flags, to_host
from ..runtime.errors import DiscrimError
from .labelled import LabelledRows, classes_to_keep, join_labels, no_rows
from .labels import places_in, sorted_classes
from .sample import FEWEST_ROWS, MOST_ROWS, Sample, merge_samples
from .summary import ChunkLabels, DataSummary, LabelCounts

type Work[T] = Callable[[LabelledRows, Any], T]
ByChunk = Mapping[int, Any] | None  # an argument for each chunk, by its key

MOST_CELLS_IN_MEMORY = 2**30


class Source:
    """Labelled rows in chunks. A later chunk has a larger key, and empty chunks are skipped.

    It remembers its summary, so that several fits share one pass. With `missing` set to "drop",
    its results leave out a class that has no complete row.
    """

    in_memory: LabelledRows | None = None  # all the rows, if they need not be read
    known_summary: DataSummary | None = None
    known_sample: Sample | None = None

    def __init__(self, missing: Missing) -> None:
        self.missing = missing

    def map[T](self, work: Work[T], each: ByChunk = None) -> Iterator[T]:
        """`work(chunk, each[key])`, or with no `each`, `work(chunk, key)`, in the chunks' order."""
        raise NotImplementedError

    def reduce[T](self, work: Work[T], merge: Callable[[T, T], T], each: ByChunk = None) -> T:
        results = self.map(work, each)
        if (first := next(results, None)) is None:
            raise no_rows()
        return functools.reduce(merge, results, first)

    def reduce_and_sample[T](self, work: Work[T], merge: Callable[[T, T], T]) -> T:
        """`reduce`, which also takes the `sample`."""
        both = (
            functools.partial(_with_sample, work, self._sampled_rows()),
            functools.partial(_merge_both, merge),
        )
        result: T
        result, self.known_sample = self.reduce(*both)
        return result

    def _sampled_rows(self) -> tuple[int, int]:
        """The fewest of the first chunk, which may be the only one, and of each later one."""
        return MOST_ROWS, FEWEST_ROWS

    def sample(self, fewest: int = FEWEST_ROWS) -> Sample | None:
        """With no new pass, if the source has been summarized or gathered."""
        if self.known_sample is None and self.in_memory is not None:
            return Sample.of(self.in_memory, fewest)
        return self.known_sample

    def summary(self, pooled: bool) -> DataSummary:
        known = self.known_summary
        if known is None or (known.scatter.is_pooled and not pooled):
            known = self.known_summary = self._without_empty_classes(self._summarize(pooled))
        if pooled and not known.scatter.is_pooled:
            return known._replace(scatter=known.scatter.pooled())
        return known

    def _summarize(self, pooled: bool) -> DataSummary:
        if self.in_memory is not None:  # its labels may stay on their device
            return DataSummary.of(pooled, self.in_memory, 0)
        return self.reduce_and_sample(functools.partial(DataSummary.of, pooled), DataSummary.merged)

    def _without_empty_classes(self, found: DataSummary) -> DataSummary:
        if not found.classes.shape[0]:
            raise no_rows()
        if self.missing == "raise":
            return found
        kept = classes_to_keep(found.classes, to_host(found.scatter.present))
        if len(kept) == found.scatter.n_classes:
            return found
        s = found.scatter.only_classes(kept)
        return found._replace(scatter=s, classes=to_host(found.classes)[kept])

    def _classes(self, chunks: Iterable[tuple[NDArray[Any], Flags]]) -> NDArray[Any]:
        """From the classes of each chunk, and which of them have a row to fit there."""
        chunks = [(classes, present) for classes, present in chunks if len(classes)]
        if not chunks:
            raise no_rows()
        every = sorted_classes([own for own, _ in chunks]) if chunks[1:] else chunks[0][0]
        anywhere = np.zeros(len(every), bool)
        for own, present in chunks:
            anywhere[places_in(every, own[present])] = True
        return every[classes_to_keep(every, anywhere)]

    def label_counts(self, by_row: bool) -> LabelCounts:
        chunks = self.reduce(functools.partial(ChunkLabels.of, by_row), operator.or_)
        return LabelCounts(self._classes((x.classes, x.present) for x in chunks.values()), chunks)

    def gathered(self) -> LabelledRows:
        """All the rows at once, with their labels on the host."""
        chunks = [self.in_memory.to_host()] if self.in_memory is not None else self._copies()
        classes = self._classes((chunk.classes, chunk.present()) for chunk in chunks)
        table = chunks[0].table
        if self.in_memory is None:
            table = table.joined([chunk.table for chunk in chunks[1:]])
        labels = join_labels([chunk.with_classes(classes).labels() for chunk in chunks])
        incomplete = sum(chunk.n_incomplete for chunk in chunks)
        self.in_memory = LabelledRows(table, classes, *labels, incomplete, chunks[0].conventions)
        return self.in_memory

    def _copies(self) -> list[LabelledRows]:
        def copy(chunk: LabelledRows, _: int) -> LabelledRows:
            return chunk._replace(table=chunk.table.joined([]))

        chunks, n = [], 0
        for chunk in self.map(copy):
            chunks.append(chunk)
            refuse_too_many_cells(n := n + chunk.table.n, chunk.table.p)
        return chunks

    def class_sizes(self) -> ClassSizes:
        """With no new pass, if the source has been summarized or gathered."""
        return self.known_summary.scatter if self.known_summary else self.gathered().sizes()


def _with_sample[T](
    work: Work[T], fewest: tuple[int, int], chunk: LabelledRows, key: int
) -> tuple[T, Sample | None]:
    return work(chunk, key), Sample.of(chunk, fewest[bool(key)])


def _merge_both[T](merge: Callable[[T, T], T], these: Any, those: Any) -> tuple[T, Sample | None]:
    return merge(these[0], those[0]), these[1] and those[1] and merge_samples(these[1], those[1])


class Changed(Source):
    """Another source, with a function applied to the table of each chunk."""

    def __init__(self, whole: Source, change: Callable[[Table], Table]) -> None:
        super().__init__(whole.missing)
        self._whole, self._change = whole, change

    def map[T](self, work: Work[T], each: ByChunk = None) -> Iterator[T]:
        return self._whole.map(functools.partial(_on_changed, work, self._change), each)


def _on_changed[T](
    work: Work[T], change: Callable[[Table], Table], chunk: LabelledRows, argument: Any
) -> T:
    return work(chunk._replace(table=change(chunk.table)), argument)


class SomeColumns(Changed):
    """Another source on some of its columns. Its summary is a part of that source's."""

    def __init__(self, whole: Source, places: Sequence[int]) -> None:
        super().__init__(whole, only_columns(places))
        if (known := whole.known_summary) is not None:
            s, columns = known.scatter.with_columns(places), known.columns.subset(places)
            self.known_summary = known._replace(scatter=s, columns=columns)
            self.known_sample = (sample := whole.sample()) and sample.with_columns(places)


def only_columns(places: Sequence[int]) -> Callable[[Table], Table]:
    return operator.methodcaller("subset", columns=np.array(places, np.intp))


def refuse_too_many_cells(n: int, p: int) -> None:
    if n * p > MOST_CELLS_IN_MEMORY:
        raise DiscrimError(
            f"This method needs all rows in memory, and {n:,} rows of {p:,} columns exceed the "
            f"limit of {MOST_CELLS_IN_MEMORY:,} cells. Fitting LDA or QDA has no such limit."
        )


def argument(each: ByChunk, key: int) -> Any:
    if each is not None and key not in each:
        raise DiscrimError("The source gave different chunks when it was read again.")
    return key if each is None else each[key]


class InMemory(Source):
    in_memory: LabelledRows

    def __init__(self, data: LabelledRows) -> None:
        super().__init__(data.table.missing)
        self.in_memory = data

    def map[T](self, work: Work[T], each: ByChunk = None) -> Iterator[T]:
        yield work(self._with_labels_on_host, argument(each, 0))

    @functools.cached_property
    def _with_labels_on_host(self) -> LabelledRows:
        return self.in_memory.to_host()
