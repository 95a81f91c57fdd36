"""Recognizing queries and Arrow streams by their types, without importing their libraries."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .formats.contents import Contents


class Kind(Enum):
    """The values are what messages call them."""

    POLARS = "the Polars lazy frame"
    DUCKDB = "the DuckDB relation"
    DATASET = "the Arrow dataset"
    SCANNER = "the Arrow scanner"
    CURSOR = "the ADBC cursor"
    STREAM = "the Arrow stream"


@dataclass(eq=False)
class Query:
    """One run of a query or a stream. It is made when first opened, and its rows are then kept."""

    source: Any
    kind: Kind
    needed: Sequence[Any] | None  # the names of the columns to ask for; None for all
    contents: "Contents | None" = None


@functools.lru_cache(256)
def query_kind(cls: type) -> Kind | None:
    def has(*names: str) -> bool:
        return all(hasattr(cls, name) for name in names)

    if has("collect_schema", "collect_batches"):
        return Kind.POLARS
    if cls.__name__ == "DuckDBPyRelation":
        return Kind.DUCKDB
    if has("get_fragments", "scanner"):
        return Kind.DATASET
    if has("projected_schema", "to_reader"):
        return Kind.SCANNER
    if has("adbc_statement", "fetch_record_batch"):
        return Kind.CURSOR
    in_memory = has("__len__", "shape") or has("__len__", "chunks")  # a frame or a series
    return Kind.STREAM if has("__arrow_c_stream__") and not in_memory else None
