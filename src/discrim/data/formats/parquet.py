"""A Parquet file, or a folder of them, with `name=value` folders as columns."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow import dataset, parquet

from ...runtime.errors import DiscrimError
from .contents import Columns, Contents, arrow_names, batch_rows


def open_parquet(path: Path) -> Contents:
    folder = _dataset(path)
    parts = sorted(folder.get_fragments(), key=lambda part: _natural_order(part.path))
    if not parts:
        raise DiscrimError(f"The folder {path} holds no Parquet file.")
    # A column that is empty in one file has its type only in the others.
    schemas = [folder.schema, *(part.physical_schema for part in parts)]
    fields = list(pa.unify_schemas(schemas, promote_options="permissive"))

    def read(places: Sequence[int], drop_blank: bool, rows: int | None = None) -> Iterator[Columns]:
        for part in parts:
            yield from _stream(part, [fields[j] for j in places], rows or batch_rows(len(places)))

    empty = [pa.array([], field.type) for field in fields]
    head = next(read(range(len(fields)), False, 1024), empty)
    for j, column in enumerate(head):  # labels are quicker to read as they are stored
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            coded = column.cast(pa.string()).dictionary_encode()
            if 8 * len(coded.dictionary) < len(column):
                head[j], fields[j] = coded, fields[j].with_type(coded.type)
    names, index = arrow_names([field.name for field in fields], parts[0].physical_schema)
    return Contents(names, head, folder.count_rows(), read, typed=True, row_labels=index)


def _dataset(path: Path) -> dataset.Dataset:
    """Only the folders within `path` give columns, not the folders above it."""
    if not path.is_dir():
        return dataset.dataset(path, format="parquet")
    folder = dataset.dataset(path, format="parquet", partitioning="hive")
    within = (Path(name).relative_to(path).as_posix() for name in folder.files)
    codes = {key for name in within for key in re.findall(r"([^/]+)=0\d+/", name)}
    if not codes:
        return folder
    keys = [f.with_type(pa.string()) if f.name in codes else f for f in folder.partitioning.schema]
    partitioning = dataset.HivePartitioning(pa.schema(keys))  # which keeps leading zeros
    return dataset.dataset(path, format="parquet", partitioning=partitioning)


def _delta_encoded(part: dataset.Fragment, names: Sequence[str]) -> set[str]:
    """Arrow cannot read such columns as dictionaries."""
    if not names:
        return set()
    metadata = part.metadata
    places = [j for j, column in enumerate(metadata.schema) if column.path in names]
    groups = map(metadata.row_group, range(metadata.num_row_groups) if places else ())
    chunks = (group.column(j) for group in groups for j in places)
    return {c.path_in_schema for c in chunks if any("DELTA" in name for name in c.encodings)}


def _natural_order(name: str) -> list[int | str]:
    """part.2 comes before part.10."""
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"(\d+)", name))]


def _stream(part: dataset.Fragment, fields: Sequence[pa.Field], rows: int) -> Iterator[Columns]:
    """Read page by page. A dataset's own scanner would read whole row groups far ahead."""
    keys = dataset.get_partition_keys(part.partition_expression)
    stored = set(part.physical_schema.names)
    names = list(dict.fromkeys(field.name for field in fields if field.name in stored))
    coded = [f.name for f in fields if pa.types.is_dictionary(f.type) and f.name in stored]
    coded = list(set(coded) - _delta_encoded(part, coded))
    settings = {"buffer_size": 2**18, "pre_buffer": False, "read_dictionary": coded}
    with parquet.ParquetFile(part.path, **settings) as file:
        for batch in file.iter_batches(rows, columns=names, use_threads=False):
            yield [
                batch[field.name].cast(field.type)
                if field.name in stored
                else pa.repeat(keys.get(field.name), len(batch)).cast(field.type)
                for field in fields
            ]
