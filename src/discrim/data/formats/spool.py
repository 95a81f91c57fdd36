"""Arrow batches, copied to a temporary file so that they can be read again and again."""

import errno
import mmap
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from ...runtime.errors import DiscrimError
from ...runtime.terminal import progress
from .contents import Columns, batch_rows

_HEAD_ROWS = 1024
_MOST_PIECES = 1024  # a waiting batch takes some kilobytes, even if it has one row


class Spool:
    """The file has no name, so the system removes it when it is closed or the process ends.

    Each batch is an IPC stream of its own, as their dictionaries may differ.
    """

    def __init__(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch], title: str) -> None:
        self.schema = pa.schema([f.with_type(_usual(f.type)) for f in schema], schema.metadata)
        self.n = 0
        self.head: Columns = [pa.nulls(0, field.type) for field in self.schema]
        self._extents: list[tuple[int, int]] = []  # the start and the length of each batch
        self._file = tempfile.TemporaryFile(prefix="discrim-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        usual = (x if x.schema == self.schema else x.cast(self.schema) for x in batches)
        try:
            for batch in progress(_regrouped(usual, batch_rows(len(schema))), title, None, len):
                self._append(batch)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise DiscrimError(
                f"There is no room in {tempfile.gettempdir()} for a copy of {title}. Set TMPDIR to "
                "another folder, or select fewer columns."
            ) from None

    def _append(self, batch: pa.RecordBatch) -> None:
        if not self.n:
            self.head = batch[:_HEAD_ROWS].columns
        start = self._file.tell()
        start += -start % mmap.ALLOCATIONGRANULARITY  # a mapping can start only there
        self._file.seek(start)
        with pa.ipc.new_stream(self._file, self.schema) as writer:
            writer.write_batch(batch)
        self._file.flush()
        self._extents.append((start, self._file.tell() - start))
        self.n += len(batch)

    def read(self, places: Sequence[int]) -> Iterator[Columns]:
        stored = (self._load(start, length, places) for start, length in self._extents)
        return (batch.columns for batch in _regrouped(stored, batch_rows(len(places))))

    def _load(self, start: int, length: int, places: Sequence[int]) -> pa.RecordBatch:
        """With a mapping, only these columns are read, and readers share no position in the file.

        They are copied, as a mapping holds a file descriptor while it is in use.
        """
        mapped = mmap.mmap(self._file.fileno(), length, access=mmap.ACCESS_READ, offset=start)
        batch = pa.ipc.open_stream(pa.py_buffer(mapped)).read_next_batch()
        return batch.select(places).copy_to(pa.default_cpu_memory_manager())


def _usual(kind: pa.DataType) -> pa.DataType:
    """Many of Arrow's functions take no views. Joined dictionaries may outgrow a small index."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _usual(kind.value_type), kind.ordered)
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(
        kind, kind
    )


def _regrouped(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """Batches of exactly `rows`, but the last, so that no result depends on the given sizes."""
    waiting, count = [], 0
    for batch in batches:
        while len(batch):
            waiting.append(piece := batch[: rows - count])
            batch, count = batch[len(piece) :], count + len(piece)
            if count == rows:
                yield from _joined(waiting)
                waiting, count = [], 0
            elif len(waiting) == _MOST_PIECES:
                waiting = _joined(waiting)
    yield from _joined(waiting)


def _joined(pieces: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    return list(pa.Table.from_batches(pieces).combine_chunks().to_batches()) if pieces else []
