"""Fitting LDA or QDA a chunk at a time."""

from typing import Any, cast

import numpy as np

from ..data.columns import ColumnMatcher, Columns
from ..data.conventions import Conventions
from ..data.labelled import merge_by_label
from ..data.labels import encode
from ..data.sources import Source
from ..data.summary import DataSummary, common_columns
from ..registry import Kind, kind_of
from ..runtime.arrays import is_foreign, to_device, to_host
from ..runtime.errors import TOO_LITTLE_DATA, DiscrimError, quietly
from .normal import NormalFit
from .state import Settings
from .unsolved import Unsolved


def fit_more(
    record: type[NormalFit],
    settings: Settings,
    earlier: NormalFit | Unsolved | None,
    source: Source,
    classes: Any,
) -> NormalFit | Unsolved:
    """The fit to the earlier rows and those of the source. `classes` may declare all the labels."""
    if earlier and source.in_memory is not None and not source.in_memory.table.n:
        return earlier
    with quietly():  # a class with no complete row in this chunk may have one in the next
        new = source.summary(record.pooled)
    parts = [(new.classes, new.scatter)]
    conventions = source.conventions
    if earlier is not None:
        ColumnMatcher(earlier.columns, (), earlier.kind.name).require_width(new.scatter.n_columns)
        columns = common_columns(earlier.columns.names, new.columns)
        new = new._replace(columns=columns, n_incomplete=earlier.n_incomplete + new.n_incomplete)
        no_rows_to_fit = source.missing == "drop" and not to_host(new.scatter.present).any()
        parts = [(earlier.classes, earlier.scatter), *([] if no_rows_to_fit else parts)]
        conventions = conventions or earlier.columns.conventions
    declared = [] if classes is None else [to_host(encode(classes).classes)]
    every, s = merge_by_label(parts, declared)
    if declared and (others := np.setdiff1d(to_host(new.classes), declared[0]).tolist()):
        raise DiscrimError(f"y holds labels that are not in classes: {others}.")
    every = to_device(every, new.classes) if is_foreign(new.classes) else every
    return rule_or_cause(record, settings, new._replace(scatter=s, classes=every), conventions)


def rule_or_cause(
    record: type[NormalFit], settings: Settings, found: DataSummary, conventions: Conventions | None
) -> NormalFit | Unsolved:
    try:
        return record.from_summary(settings, found, conventions)
    except DiscrimError as error:
        if error.status not in TOO_LITTLE_DATA:
            raise
        columns = Columns(found.scatter.n_columns, found.columns, conventions)
        seen = found.classes, found.n_incomplete, found.scatter
        name = cast(Kind, kind_of(record)).name
        return Unsolved(columns, settings, name, *seen, error.with_traceback(None))
