"""Which columns of a raw table are variables, and which of those hold categories."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..runtime.errors import DiscrimError
from .columns import Columns
from .file import File, as_file, is_file, with_variables
from .frames import NamedColumns, is_dask
from .inputs import is_streamed
from .loading import as_names, what_column_holds, why_raw_unused
from .raw import columns_of
from .streams import each_chunk, open_file
from .texts import Holds
from .unused import no_variables, warn_of_unused


class RawChoice(NamedTuple):
    X: Any  # in a form that can be read again
    columns: Columns
    used: list[int]
    categorical: dict[int, bool]  # whether the cells of each are text, and not numbers


def choose_raw(X: Any, y: Any, weights: Any, variables: Any, categorical: Any) -> RawChoice:
    """y and `weights` may be the names of columns, which are then not variables."""
    roles = [x if isinstance(x, str) else None for x in (y, weights)]
    variables, categorical = (
        variables if variables is None else as_names(variables),
        as_names(categorical),
    )
    if is_file(X):
        return _in_file(with_variables(X, variables), roles, categorical)
    if not is_streamed(X, y):
        X = columns_of(X)
    frames = _frames(X, y)
    if (frame := next(frames, None)) is None:
        raise DiscrimError("There are no rows to fit (0 samples).")
    for name in filter(None, roles):
        _ = frame[name]  # raises if it is not there
    names = [name for name in frame.names if name not in roles or name is None]
    columns = Columns(len(names), names if frame.has_names else None, frame.origin.conventions)
    listed = {columns.number_of(x, "categorical") for x in categorical}
    asked = {columns.number_of(x, "variables") for x in variables or ()} | listed
    candidates = range(len(names)) if variables is None else sorted(asked)
    holds = _what_columns_hold(frame, frames, [names[j] for j in candidates])
    used, kinds, unused = [], {}, {}
    for j, (kind, is_text) in zip(candidates, holds, strict=True):
        if j not in asked and (reason := why_raw_unused(frame, names[j], kind, is_text)):
            unused[names[j]] = reason
            continue
        used.append(j)
        if j in listed or kind is not Holds.NUMBERS:
            kinds[j] = is_text
    if not used:
        raise no_variables("The table", unused)
    warn_of_unused(unused)
    return RawChoice(X, columns, used, kinds)


def _in_file(file: File, roles: list[Any], categorical: list[Any]) -> RawChoice:
    file = as_file(replace(file, categorical=[*file.categorical, *categorical]), None, roles)
    reading = open_file(file)
    names, coded, unused = reading.choose(roles, with_text=True)
    warn_of_unused(unused)
    columns = Columns(len(names), names, reading.conventions([*names, roles[0]]))
    kinds = {j: reading.has_words(name) for j, name in enumerate(names) if name in coded}
    return RawChoice(file, columns, list(range(len(names))), kinds)


def _frames(X: Any, y: Any) -> Iterator[NamedColumns]:
    """The table, or each of its chunks that has rows."""
    if is_dask(X):
        from .dask_collections import each_partition

        parts = each_partition(X)
    else:
        parts = (chunk[0] for chunk in each_chunk(X)) if is_streamed(X, y) else iter([X])
    return (frame for frame in map(columns_of, parts) if frame.shape[0])


def _what_columns_hold(
    frame: NamedColumns, later: Iterator[NamedColumns], names: Sequence[Any]
) -> list[tuple[Holds | None, bool]]:
    """Later chunks are read only while some column has been empty."""
    found = {name: what_column_holds(frame, name) for name in names}
    while (empty := [x for x in names if found[x] is None]) and (chunk := next(later, None)):
        found |= {name: what_column_holds(chunk, name) for name in empty if name in chunk.names}
    return [found[name] or (Holds.NUMBERS, False) for name in names]
