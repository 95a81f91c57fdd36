"""The result of a query, or an Arrow stream, as the contents of a file.

It is read once, to its end, on the caller's thread, and every pass reads a copy. A second run may
give other rows, or the same in another order, or none; and a connection has one open result.
"""

import itertools
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ...runtime.errors import DiscrimError
from ..labels import as_text
from ..query import Kind, Query
from .contents import Columns, Contents, arrow_names, batch_rows, distinct_cells, simplified
from .spool import Spool

# Relations may share a connection, where a second query would end the result of the first.
_duckdb_turn = threading.RLock()


def open_query(query: Query) -> Contents:
    if query.contents is None:
        query.contents = _RUNNERS[query.kind](query)
    return query.contents


def _run_polars(query: Query) -> Contents:
    import polars as pl

    names = query.source.collect_schema().names()
    places = _needed_places(query, names)
    frame = query.source.select(pl.nth(places))  # by name, "^a$" would be a pattern
    parts = frame.collect_batches(chunk_size=batch_rows(len(places)))
    batches = (batch for part in parts for batch in part.to_arrow().to_batches())
    schema = frame.clear().collect().to_arrow().schema
    return _contents(Spool(schema, batches, query.kind.value), names, places)


def _run_duckdb(query: Query) -> Contents:
    with _duckdb_turn:
        names = query.source.columns
        places = _needed_places(query, names)
        relation = query.source.project(", ".join(f"#{place + 1}" for place in places))
        # The second is the name before DuckDB 1.5.
        run = getattr(relation, "to_arrow_reader", None) or relation.fetch_arrow_reader
        with run(batch_rows(len(places))) as reader:
            return _contents(Spool(reader.schema, reader, query.kind.value), names, places)


def _run_dataset(query: Query) -> Contents:
    names = query.source.schema.names
    places = _needed_places(query, names)
    scanner = query.source.scanner(
        columns=[names[place] for place in places],
        batch_size=batch_rows(len(places)),
        batch_readahead=1,
        fragment_readahead=1,
        use_threads=False,  # threads would read far ahead of the copying
    )
    with scanner.to_reader() as reader:
        return _contents(Spool(reader.schema, reader, query.kind.value), names, places)


def _needed_places(query: Query, names: Sequence[str]) -> list[int]:
    """Columns with similar names are included, as one of them may be the one that is meant."""
    if not names:
        raise DiscrimError(f"There are no columns in {query.kind.value}.")
    needed = {simplified(as_text(name)) for name in query.needed or ()}
    places = [j for j, name in enumerate(names) if simplified(as_text(name)) in needed]
    return places or list(range(len(names)))


def _contents(spool: Spool, names: Sequence[str], places: Sequence[int]) -> Contents:
    """The spool holds the columns at `places`. The names of the others are for messages."""
    stored = {place: j for j, place in enumerate(places)}

    def read(places: Sequence[int], drop_blank: bool) -> Iterator[Columns]:
        return spool.read([stored[place] for place in places])

    head = [spool.head[stored[j]] if j in stored else pa.nulls(0) for j in range(len(names))]
    names, index = arrow_names(names, spool.schema)
    orders = {
        name: distinct_cells(column.dictionary)
        for name, column in zip(names, head, strict=True)
        if pa.types.is_dictionary(column.type) and column.type.ordered
    }
    return Contents(names, head, spool.n, read, typed=True, row_labels=index, orders=orders)


def _run_cursor(query: Query) -> Contents:
    """A cursor has a new reader after each `execute`."""
    if query.source.description is None:
        raise DiscrimError(f"There is no result in {query.kind.value}: execute a query first.")
    if query.source.rownumber:
        raise DiscrimError(f"Rows were fetched from {query.kind.value} already: execute it again.")
    return _read_stream(query.source.fetch_record_batch(), query.kind)


def _run_stream(query: Query) -> Contents:
    return _read_stream(query.source, query.kind)


@dataclass
class _Use:
    """What we took from a stream that cannot give it again."""

    contents: Contents | None = None  # None unless it was read to its end
    stream: Any = None  # held if it allows no weak reference, so that no other object gets its id


_uses: dict[int, _Use] = {}  # by the id of the stream, for as long as that exists


def _read_stream(stream: Any, kind: Kind) -> Contents:
    """A stream that is used up gives the same rows again, as the steps of a pipeline need."""
    key, use = id(stream), _Use()
    if (earlier := _uses.setdefault(key, use)) is not use:
        if earlier.contents is None:
            raise DiscrimError(
                f"An earlier reading of {kind.value} did not finish, so rows would be lacking. "
                "Create it again."
            )
        return earlier.contents
    try:
        weakref.finalize(stream, _uses.pop, key, None)
    except TypeError:
        use.stream = stream
    reader = _reader(stream, kind)
    if (first := next(reader, None)) is None:  # an empty result looks the same as a used one
        del _uses[key]
        raise DiscrimError(
            f"There are no rows in {kind.value}. If they were read before, create it again."
        )
    spool = Spool(reader.schema, itertools.chain([first], reader), kind.value)
    contents = _contents(spool, reader.schema.names, range(len(reader.schema)))
    if use.stream is None and _is_used_up(stream, kind):
        use.contents = contents
    else:
        del _uses[key]
    return contents


def _reader(stream: Any, kind: Kind) -> pa.RecordBatchReader:
    if isinstance(stream, pa.RecordBatchReader):  # through C, its errors would lose their types
        return stream
    return stream.to_reader() if kind is Kind.SCANNER else pa.RecordBatchReader.from_stream(stream)


def _is_used_up(stream: Any, kind: Kind) -> bool:
    """Some objects start again whenever they are asked for a stream, and may then have new rows."""
    if not isinstance(stream, Iterator):
        with suppress(Exception), _reader(stream, kind) as reader:  # each library has its own error
            return next(reader, None) is None
    return True


_RUNNERS = {
    Kind.POLARS: _run_polars,
    Kind.DUCKDB: _run_duckdb,
    Kind.DATASET: _run_dataset,
    Kind.CURSOR: _run_cursor,
    Kind.SCANNER: _run_stream,
    Kind.STREAM: _run_stream,
}
