"""Scoring one file into another."""

import functools
import threading
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..data.atomic import PathLike
from ..data.file import File, as_file
from ..data.frames import NamedColumns, read_table
from ..data.labels import as_list
from ..data.loading import as_names
from ..estimators.coder import Coder, MostlyUnseen, is_most
from ..rows.table import Table, padded
from ..runtime.errors import DiscrimError
from .pipelines import Parts, fitted_steps


class Scored(NamedTuple):
    rows: int
    incomplete: int  # these have empty results


def score_file(
    model: Any,
    source: File | PathLike,
    output: PathLike | BinaryIO,
    ids: str | Sequence[str] = (),
    *,
    scores: bool = False,
    typicality: bool = False,
    verbatim: bool = False,
) -> Scored:
    """Write `predicted` and each `p_<class>` for every row of `source`, in order.

    Columns are matched by name, and read with the missing codes and value labels of the fitted
    file. An incomplete row gets empty results. CSV and Parquet stream in bounded memory, and the
    output takes the place of an older file only once it is whole.

    Parameters
    ----------
    output
        A .csv, .tsv, .parquet or .xlsx path; or a binary stream, which gets CSV.
    ids
        Columns to carry through as they are.
    scores, typicality
        Add the canonical scores, `score_1` and on (LDA); or `typicality_<class>` (LDA and QDA).
    verbatim
        Unless this is set, CSV text that a spreadsheet would run as a formula gets an apostrophe.
    """
    from ..data.formats.annotating import annotate

    parts = Parts.of(model, missing="drop", used_only=True)
    reading = as_file(source).open(parts.conventions)
    kind = type(parts.classifier).__name__
    if scores and not hasattr(parts.classifier, "transform"):
        raise DiscrimError(f"Canonical scores need LDA, and this model is {kind}.")
    if typicality and not hasattr(parts.classifier, "typicality"):
        raise DiscrimError(f"Typicality needs LDA or QDA, and this model is {kind}.")
    names = parts.names or [
        fitted_steps(model)[0]._columns_in(reading, as_names(ids))[j] for j in parts.places
    ]
    job = _Job(parts, reading, list(names), scores, typicality)
    return Scored(*annotate(reading, names, as_names(ids), job.results, output, verbatim))


class _Job:
    def __init__(
        self, parts: Parts, reading: Any, names: list[Any], scores: bool, typicality: bool
    ) -> None:
        self.parts, self.reading, self.names = parts, reading, names
        self.scores, self.typicality = scores, typicality
        self._judging = threading.Lock()

    def _rows(self, batch: Any) -> Table:
        steps, final = self.parts.transformers, self.parts.classifier
        if steps and isinstance(steps[0], Coder):
            rows, steps = self._coded(steps[0], batch), steps[1:]
        else:
            rows = batch.table(self.names, "drop")
        for step in steps:
            rows = step.transform(rows)
        names = final._columns or range(final.n_features_in_)
        table = padded(read_table(rows, "drop"), self.parts.used, names)
        table.names = final._columns
        return table

    def _coded(self, coder: Coder, batch: Any) -> Any:
        columns = NamedColumns(
            {
                name: batch.labels(name, known=found.categories) if found else batch.numbers(name)
                for name, found in zip(self.names, coder._fitted, strict=True)
            }
        )
        try:
            return coder.transform(columns)
        except MostlyUnseen:  # a sorted file may have them all in this batch
            with self._judging:
                if coder.unseen == "mean" and self._is_mostly_unseen(coder):
                    raise
                coder.unseen = "allow"
            return coder.transform(columns)

    def _is_mostly_unseen(self, coder: Coder) -> bool:
        """Whether some column is so over the whole file."""
        coded = [j for j, found in enumerate(coder._fitted) if found]

        def count(batch: Any) -> Any:
            each = (batch.labels(self.names[j], known=coder._fitted[j].categories) for j in coded)
            return np.array(list(map(coder._count_unseen, coded, each)))

        counts = functools.reduce(np.add, self.reading.map(count, self.names))
        return any(is_most(*pair) for pair in counts)

    def results(self, batch: Any) -> list[tuple[str, Any]]:
        from ..data.formats.annotating import classification

        model: Any = self.parts.classifier
        rows, more = self._rows(batch), {}
        if self.scores:
            values = np.asarray(model.transform(rows))
            more["score"] = list(range(1, values.shape[1] + 1)), values
        if self.typicality:
            more["typicality"] = as_list(model.classes_), model.typicality(rows)
        posterior, codes = model._posterior_and_codes(rows)
        return classification(model.classes_, posterior, codes, **more)
