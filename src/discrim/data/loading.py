"""The columns of a frame or a file that a study works on, in memory."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..runtime.errors import DiscrimError
from ..runtime.placement import host_argument
from .conventions import Conventions
from .file import File, as_file, is_file
from .frames import NamedColumns, is_dask
from .labels import as_text, encode, join_encoded
from .raw import parsed_numbers
from .sources import refuse_too_many_cells
from .streams import open_file
from .texts import (
    FIRST_CELLS,
    MOST_CELLS,
    Holds,
    join_texts,
    reads_as_number,
    texts_of,
    what_text_holds,
)
from .unused import AUTO, IDENTIFIER, NOT_NUMERIC, identifies_rows, no_variables, warn_of_unused


class Loaded(NamedTuple):
    columns: NamedColumns
    variables: list[Any]
    categorical: list[Any]
    unused: dict[Any, str]  # with the reason for each
    numbered: Sequence[Any] = ()  # for `Prepare`: categories that were numbers, and are now text

    @property
    def conventions(self) -> Conventions | None:
        """None unless the columns were read from a file."""
        return self.columns.origin.conventions


def as_names(names: Any) -> list[Any]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(host_argument(names)))


def load_variables(
    data: Any,
    variables: Any,
    categorical: Any,
    group: Any,
    weights: Any = None,
    ids: Any = None,
    remembered: Conventions | None = None,
    raw: bool = False,
) -> Loaded:
    """The variables asked for, or else the numeric columns that have no other role.

    `AUTO` among the categorical ones adds the columns of text. With `raw`, the cells are read as
    `Prepare` reads them.
    """
    categorical = as_names(categorical)
    if is_file(data):
        variables = None if variables is None else as_names(variables)
        file = as_file(data, variables, [*categorical, group, weights, ids])
        file = replace(file, categorical=[*file.categorical, *categorical])
        return load_columns(file, group, weights, ids, remembered=remembered, raw=raw)
    columns = NamedColumns(data.compute() if is_dask(data) else data)
    if auto := AUTO in categorical and AUTO not in columns.names:
        categorical.remove(AUTO)
    for name in *categorical, group, weights, ids:
        _ = name is None or columns[name]  # raises if it is not there
    categorical = [name for name in categorical if name != group]
    if variables is None:
        loaded = _by_default(columns, categorical, (group, weights, ids), auto, raw)
    else:
        chosen = as_names([*as_names(variables), *categorical])
        if group in chosen:
            raise DiscrimError(f"Column {group!r} is the group, so it cannot be a variable too.")
        loaded = _as_asked(columns, chosen, categorical, auto, raw)
    return _read_as_raw(loaded) if raw else loaded


def _as_asked(
    columns: NamedColumns, chosen: list[Any], listed: list[Any], auto: bool, raw: bool
) -> Loaded:
    def holds_categories(name: Any) -> bool:
        if auto or raw:
            return _holds(columns, name)[0] is not Holds.NUMBERS
        return columns.holds_categories(name)

    coded = [name for name in chosen if name in listed or holds_categories(name)]
    try:
        for name in chosen:
            _ = raw or name in coded or columns.table([name])
    except DiscrimError as error:
        raise DiscrimError(f"{error} If it holds categories, name it as categorical.") from None
    return Loaded(columns, chosen, coded, {})


def _by_default(
    columns: NamedColumns, listed: list[Any], roles: Sequence[Any], auto: bool, raw: bool
) -> Loaded:
    """The first role is the group."""
    group, others = roles[0], [name for name in columns.names if name not in roles]
    holds = {name: _holds(columns, name) for name in others if auto and name not in listed}

    def why(name: Any) -> str | None:
        # Only `Prepare` reads numbers that are stored as text.
        if name in holds and (raw or holds[name][0] is not Holds.NUMBERS):
            return why_raw_unused(columns, name, *holds[name])
        return None if name in listed else why_unused(columns, name)

    reasons = {name: why(name) for name in others}
    chosen = [name for name, reason in reasons.items() if not reason]
    unused = {name: reason for name, reason in reasons.items() if reason}
    if not chosen:
        if IDENTIFIER in reasons.values() and _differs_in_every_row(columns, group):
            # No rule can be fitted to such groups, and that is the error to report.
            return load_variables(columns, list(filter(columns.holds_numbers, others)), (), group)
        raise no_variables("The table", unused, offer_auto=not auto)
    found = [name for name, (kind, _) in holds.items() if kind is Holds.CATEGORIES]
    return Loaded(columns, chosen, [name for name in chosen if name in listed + found], unused)


def _holds(columns: NamedColumns, name: Any) -> tuple[Holds | None, bool]:
    return what_column_holds(columns, name) or (Holds.NUMBERS, False)


def _read_as_raw(loaded: Loaded) -> Loaded:
    """With the categories as text, and the other variables as numbers."""
    columns, coded = loaded.columns, loaded.categorical
    stored_as_text = (
        x for x in loaded.variables if x not in coded and not columns.holds_numbers(x)
    )
    changed: dict[Any, Any] = {name: parsed_numbers(columns, name) for name in stored_as_text}
    numbered = [name for name in coded if not _holds(columns, name)[1]]
    changed |= {name: texts_of(columns[name]) for name in coded}
    return loaded._replace(columns=columns.replacing(changed), numbered=numbered)


def default_variables(frame: NamedColumns, group: Any, weights: Any) -> list[Any]:
    """The numeric variables of a frame that also holds the group, and perhaps the weights."""
    named_weights = weights if isinstance(weights, str) else None
    loaded = load_variables(frame, frame.variables, (), group, named_weights)
    warn_of_unused(loaded.unused)
    return loaded.variables


def _differs_in_every_row(columns: NamedColumns, name: Any) -> bool:
    return name is not None and len(encode(columns[name]).classes) == columns.shape[0]


def why_unused(columns: NamedColumns, name: Any) -> str | None:
    """Why a column of a frame is not a variable by default."""
    if not columns.holds_numbers(name):
        return NOT_NUMERIC
    first_values = functools.partial(columns.numbers, name)
    if name in columns.row_labels or identifies_rows(name, first_values, columns.shape[0]):
        return IDENTIFIER
    return None


def what_column_holds(
    frame: NamedColumns, name: Any, most: int = FIRST_CELLS
) -> tuple[Holds | None, bool] | None:
    """The kind, or None for one that is no variable; and whether the cells are text.

    The result is None if the column is empty.
    """
    if frame.starts_with_numbers(name):
        return Holds.NUMBERS, False
    try:
        cells, count = frame.first_filled(name, most)
    except (TypeError, NotImplementedError):  # lists and the like cannot be counted
        return None, False
    if not count:
        return None
    are_texts = [isinstance(cell, str | bytes) for cell in cells]
    if frame.is_declared_categorical(name):
        return Holds.CATEGORIES, any(are_texts)
    if not any(are_texts):
        return Holds.NUMBERS if frame.holds_numbers(name) else None, False
    kind = what_text_holds(set(map(as_text, cells)), count, all(are_texts), reads_as_number)
    if kind is Holds.NAMES and most < MOST_CELLS:
        return what_column_holds(frame, name, MOST_CELLS)
    return kind, True


def why_raw_unused(frame: NamedColumns, name: Any, kind: Holds | None, is_text: bool) -> str | None:
    """The same as `why_unused`, where text is used too."""
    if kind is Holds.NUMBERS:
        return (
            why_unused(frame, name)
            if frame.has_names and frame.holds_numbers(name) and not is_text
            else None
        )
    return None if kind is Holds.CATEGORIES else NOT_NUMERIC if kind is None else kind.value


def load_columns(
    file: File,
    group: Any = None,
    weights: Any = None,
    ids: Any = None,
    most_rows: int | None = None,
    remembered: Conventions | None = None,
    raw: bool = False,
) -> Loaded:
    reading = open_file(file, remembered)
    with_text = raw and file.variables is not None
    variables, categorical, unused = reading.choose([group, weights, ids], with_text)
    refuse_too_many_cells(n := reading.contents.n, len(variables))
    if most_rows and n > most_rows:
        raise DiscrimError(f"{reading.title} has about {n:,} rows: too many to cluster.")
    of_categories = "texts" if raw else "labels"
    readers = {name: of_categories if name in categorical else "numbers" for name in variables}
    for name, reader in (group, "groups"), (weights, "weights"), (ids, "cells"):
        if name is not None:
            readers.setdefault(name, reader)

    def convert_batch(batch: Any) -> list[Any]:
        return [getattr(batch, reader)(name) for name, reader in readers.items()]

    texts = categorical if raw else ()
    batches = list(reading.map(convert_batch, variables, list(readers), weights, texts))
    if not batches:
        raise DiscrimError(f"{reading.title} has no rows.")
    parts: Sequence[Any] = list(zip(*batches, strict=True))
    joins: dict[str, Any] = {"labels": join_encoded, "groups": join_encoded, "texts": join_texts}
    columns = {
        name: joins.get(reader, np.concatenate)(pieces)
        for (name, reader), pieces in zip(readers.items(), parts, strict=True)
    }
    origin = reading.origin([*variables, group])
    numbered = [name for name in texts if not reading.has_words(name)]
    return Loaded(NamedColumns(columns, origin), variables, categorical, unused, numbered)
