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
from .labels import encode, join_encoded
from .sources import refuse_too_many_cells
from .streams import open_file
from .unused import IDENTIFIER, NOT_NUMERIC, identifies_rows, no_variables, warn_of_unused


class Loaded(NamedTuple):
    columns: NamedColumns
    variables: list[Any]
    categorical: list[Any]
    unused: dict[Any, str]  # with the reason for each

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
) -> Loaded:
    """The variables asked for, or else the numeric columns that have no other role."""
    categorical = as_names(categorical)
    if is_file(data):
        variables = None if variables is None else as_names(variables)
        file = as_file(data, variables, [*categorical, group, weights, ids])
        file = replace(file, categorical=[*file.categorical, *categorical])
        return load_columns(file, group, weights, ids, remembered=remembered)
    columns = NamedColumns(data.compute() if is_dask(data) else data)
    for name in *categorical, group, weights, ids:
        _ = name is None or columns[name]  # raises if it is not there
    categorical = [name for name in categorical if name != group]
    if variables is not None:
        chosen = as_names([*as_names(variables), *categorical])
        if group in chosen:
            raise DiscrimError(f"Column {group!r} is the group, so it cannot be a variable too.")
        coded = [n for n in chosen if n in categorical or columns.holds_categories(n)]
        try:
            for name in chosen:
                _ = name in coded or columns.table([name])
        except DiscrimError as error:
            raise DiscrimError(f"{error} If it holds categories, name it as categorical.") from None
        return Loaded(columns, chosen, coded, {})
    others = [name for name in columns.names if name not in (group, weights, ids)]
    reasons = {name: None if name in categorical else why_unused(columns, name) for name in others}
    chosen = [name for name, reason in reasons.items() if not reason]
    unused = {name: reason for name, reason in reasons.items() if reason}
    if not chosen:
        if IDENTIFIER in reasons.values() and _differs_in_every_row(columns, group):
            # No rule can be fitted to such groups, and that is the error to report.
            return load_variables(columns, list(filter(columns.holds_numbers, others)), (), group)
        raise no_variables("The table", unused)
    return Loaded(columns, chosen, categorical, unused)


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


def load_columns(
    file: File,
    group: Any = None,
    weights: Any = None,
    ids: Any = None,
    most_rows: int | None = None,
    remembered: Conventions | None = None,
) -> Loaded:
    reading = open_file(file, remembered)
    variables, categorical, unused = reading.choose([group, weights, ids])
    refuse_too_many_cells(n := reading.contents.n, len(variables))
    if most_rows and n > most_rows:
        raise DiscrimError(f"{reading.title} has about {n:,} rows: too many to cluster.")
    readers = {name: "labels" if name in categorical else "numbers" for name in variables}
    for name, reader in (group, "groups"), (weights, "weights"), (ids, "cells"):
        if name is not None:
            readers.setdefault(name, reader)

    def convert_batch(batch: Any) -> list[Any]:
        return [getattr(batch, reader)(name) for name, reader in readers.items()]

    batches = list(reading.map(convert_batch, variables, list(readers), weights))
    if not batches:
        raise DiscrimError(f"{reading.title} has no rows.")
    parts: Sequence[Any] = list(zip(*batches, strict=True))
    columns = {
        name: (join_encoded if reader in ("labels", "groups") else np.concatenate)(pieces)
        for (name, reader), pieces in zip(readers.items(), parts, strict=True)
    }
    origin = reading.origin([*variables, group])
    return Loaded(NamedColumns(columns, origin), variables, categorical, unused)
