"""Fitting LDA or QDA a chunk at a time."""

from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from ..data.labelled import merge_by_label
from ..data.labels import encode
from ..data.sample import Sample
from ..data.sources import Source
from ..data.summary import DataSummary
from ..registry import Kind, kind_named, kind_of
from ..rows.sums import Scatter, belongs_on_host, on_host
from ..runtime.arrays import Array, is_foreign, is_on_another_gpu, to_device, to_host
from ..runtime.errors import TOO_LITTLE_DATA, DiscrimError, Status, quietly
from .base import Fitted, Settings, State, Stored
from .normal import NormalFit
from .normal_state import scatter_state, stored_scatter
from .training import Sampled


@dataclass(frozen=True, eq=False, repr=False)
class PendingFit(Fitted):
    """The rows that `partial_fit` has seen, while they are too few for a rule."""

    estimator: str
    classes: Array
    n_incomplete: int
    scatter: Scatter
    cause: DiscrimError

    @property
    def kind(self) -> Kind:
        return kind_named(self.estimator)

    def to_device(self, like: Array) -> Self:
        return replace(self, scatter=self.scatter.to_device(like))

    def state(self, keep_rows: bool) -> State:
        state = {"classes": self.classes, "n_incomplete": self.n_incomplete}
        cause = {"no_rule": str(self.cause), "status": int(self.cause.status)}
        return state | scatter_state(self.scatter) | cause

    @classmethod
    def from_state(cls, stored: Stored) -> "PendingFit":
        state = stored.state
        s = stored_scatter(stored, pooled=kind_named(stored.estimator).record_class().pooled)
        cause = DiscrimError(str(state["no_rule"]), Status(state["status"]))
        columns = stored.fitted_columns(s.n_columns)
        classes, incomplete = stored.classes(), int(state["n_incomplete"])
        return cls(columns, stored.settings, stored.estimator, classes, incomplete, s, cause)


def fit_more(
    record: type[NormalFit],
    settings: Settings,
    earlier: NormalFit | PendingFit | None,
    source: Source,
    classes: Any,
) -> NormalFit | PendingFit:
    """The fit to the earlier rows and those of the source. `classes` may declare all the labels."""
    if earlier and source.in_memory is not None and not source.in_memory.table.n:
        return earlier
    with quietly():  # a class with no complete row in this chunk may have one in the next
        new = source.summary(record.pooled)
    parts = [(new.classes, new.scatter)]
    if earlier is not None:
        earlier.matching(()).require_width(new.scatter.n_columns)
        columns = earlier.columns.merged(new.columns)
        new = new._replace(columns=columns, n_incomplete=earlier.n_incomplete + new.n_incomplete)
        no_rows_to_fit = source.missing == "drop" and not to_host(new.scatter.present).any()
        old, new = _ready_to_merge(earlier.scatter, new)
        parts = [(earlier.classes, old), *([] if no_rows_to_fit else parts)]
    declared = [] if classes is None else [to_host(encode(classes).classes)]
    every, s = merge_by_label(parts, declared)
    if declared and (others := np.setdiff1d(to_host(new.classes), declared[0]).tolist()):
        raise DiscrimError(f"y holds labels that are not in classes: {others}.")
    every = to_device(every, new.classes) if is_foreign(new.classes) else every
    found = new._replace(scatter=s, classes=every)
    fitted = fit_or_postpone(record, settings, found, source.sample())
    if earlier is not None and isinstance(own := fitted.training, Sampled):
        # `replace` would lose what the record has copied from its device.
        vars(fitted)["training"] = earlier.training and own.after(earlier.training)
    return fitted


def _ready_to_merge(old: Scatter, new: DataSummary) -> tuple[Scatter, DataSummary]:
    """The model stays on its device, unless that is a GPU other than the current one."""
    if is_on_another_gpu(old.weights):
        return old.to_host(), new
    if not is_foreign(old.weights):
        return old, new._replace(like=None)
    leaves = belongs_on_host(old.n_columns, vars(old), vars(new.scatter))
    return on_host(old) if leaves else old, new._replace(like=to_device(np.empty(0), old.weights))


def fit_or_postpone(
    record: type[NormalFit], settings: Settings, found: DataSummary, sample: Sample | None = None
) -> NormalFit | PendingFit:
    try:
        return record.from_summary(settings, found, sample)
    except DiscrimError as error:
        if error.status not in TOO_LITTLE_DATA:
            raise
        seen = found.classes, found.n_incomplete, found.scatter
        name = cast(Kind, kind_of(record)).name
        cause, training = error.with_traceback(None), sample and Sampled(sample)
        pending = PendingFit(found.columns, settings, name, *seen, cause, training=training)
        return pending if found.like is None else pending.to_device(found.like)
